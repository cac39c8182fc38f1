"""Workspaces of uneven, made-up archives. They bring their own embeddings, so a build needs no model."""

import hashlib

import numpy as np

from support.workspaces import released, write_manifest, write_recipe

QUARTERS = ["2024-Q1", "2024-Q2", "2024-Q3", "2024-Q4", "2025-Q1", "2025-Q2"]
MONTHS = [f"{2024 + n // 12}-{n % 12 + 1:02}" for n in range(18)]


def rows_of(label, dates, each, **columns):
    return [
        {"id": f"{label}-{date}-{n}", "label": label, "date": date} | columns
        for date in dates
        for n in range(each)
    ]


def eighteen_months():
    """Two classes throughout, one that appears late, one that vanishes, and one with a single image."""
    return [
        *rows_of("boat", MONTHS, 10),
        *rows_of("tree", MONTHS, 10),
        *rows_of("late", MONTHS[15:], 10),
        *rows_of("gone", MONTHS[:3], 10),
        *rows_of("rare", ["2024-08"], 1),
    ]


def archive(root, rows, **recipe):
    """Write the rows with an embedding for each, which depends on its `like`, or else its `id`, alone."""
    seeds = (hashlib.sha256(row.get("like", row["id"]).encode()).digest()[:8] for row in rows)
    vectors = [np.random.default_rng(int.from_bytes(seed)).normal(size=64) for seed in seeds]
    write_manifest(root / "rows.csv", [{k: v for k, v in row.items() if k != "like"} for row in rows])
    np.save(root / "vectors.npy", np.array(vectors, np.float32))
    source = {"kind": "manifest", "path": "rows.csv", "embeddings": "vectors.npy"}
    return write_recipe(write_recipe(root, source=source, label={"mode": "trusted"}), **recipe)


def sides(root):
    return {row["id"]: row["split"] for row in released(root)}
