"""Plain pictures whose colour is their class, of which the last year has no labels, and their audit."""

import numpy as np
import pandas as pd
from PIL import Image

import vct107_bench

CLASSES = ["blue", "green", "red"]


def colour_of(picture):
    return ["red", "green", "blue"][np.argmax(picture.convert("RGB").getpixel((0, 0)))]


def write_data(folder):
    rng, rows = np.random.default_rng(0), np.arange(270)
    label, year = rows % 3, rows // 90
    ids = [f"photo-{row}" for row in rows]
    table = pd.DataFrame({"id": ids, "label": np.array(CLASSES)[label], "date": 2020 + year})
    table["path"] = table["id"] + ".png"
    for row in table.itertuples():
        Image.new("RGB", (8 + row.Index, 8), row.label).save(folder / row.path)
    embeddings = rng.normal(size=(len(rows), 12))
    embeddings[rows, label + 3 * year] += 4  # Each year looks new to a probe of the earlier ones.
    np.save(folder / "embeddings.npy", embeddings.astype(np.float32))
    table.to_csv(folder / "truth.csv", index=False)
    table.assign(label=table["label"].where(year < 2)).to_csv(folder / "data.csv", index=False)
    return folder


def audited(folder, **options):
    data, embeddings = folder / "data.csv", folder / "embeddings.npy"
    return vct107_bench.audit(
        data, embeddings=embeddings, periods="year", budget=30, out=folder / "audit", **options
    )
