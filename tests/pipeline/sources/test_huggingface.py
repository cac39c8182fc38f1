import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.hosts import Answer, picture
from support.workspaces import build, write_recipe
from vct107 import ImageError, InputError
from vct107.sources import hub
from vct107.sources.base import Request, SourceMissingError
from vct107.sources.huggingface import HuggingFace

ROWS = [
    {"id": f"00{n}", "label": ["cat", "NA"][n % 2], "date": f"201{n}-04-03", "site": f"s{n}"}
    for n in range(6)
]
IMAGES = [picture(n, "PNG" if n % 2 else "JPEG") for n in range(6)]
SPLITS = {"train": range(3), "validation": [3], "test": [4, 5]}
SIDES = ["train"] * 4 + ["test"] * 2
COMMIT = "c0ffee" + "0" * 34


def dataset(numbers=range(6)):
    rows = [ROWS[n] | {"image": {"bytes": IMAGES[n], "path": "x.jpg"}} for n in numbers]
    features = dict.fromkeys(ROWS[0], datasets.Value("string"))
    features |= {"label": datasets.ClassLabel(names=["cat", "NA"]), "image": datasets.Image()}
    return datasets.Dataset.from_list(rows, datasets.Features(features))


def parquet(data):
    data.to_parquet(file := io.BytesIO())
    return file.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def shards(folder="data"):
    return {f"{folder}/{name}-00000-of-00001.parquet": parquet(dataset(ns)) for name, ns in SPLITS.items()}


def image_folders():
    files = {}
    for name, numbers in SPLITS.items():
        lines = [",".join([f"{n}.img", *ROWS[n].values()]) for n in numbers]
        files[f"{name}/metadata.csv"] = "\n".join([",".join(["file_name", *ROWS[0]]), *lines])
        files |= {f"{name}/{n}.img": IMAGES[n] for n in numbers}
    return files


def one_metadata_file():
    names = {n: f"{name}/{n}.img" for name, numbers in SPLITS.items() for n in numbers}
    lines = [json.dumps(ROWS[n] | {"file_name": name}) for n, name in names.items()]
    return {"metadata.jsonl": "\n".join(lines)} | {name: IMAGES[n] for n, name in names.items()}


def card(*configs):
    entries = [
        {"config_name": c, "data_files": [{"split": s, "path": f"{c}/{s}-*"} for s in SPLITS]}
        for c in configs
    ]
    return {"README.md": f"---\nconfigs: {json.dumps(entries)}\n---\n"}


def source(path="set", **options):
    return HuggingFace(kind="huggingface", path=path, **options)


def read(root, path="set", **options):
    return list(source(path, **options).photos(Request(root)))


LAYOUTS = {
    "shards": lambda folder: write(folder, shards()),
    "card": lambda folder: write(folder, shards("default") | shards("other") | card("other", "default")),
    "imagefolder": lambda folder: write(folder, image_folders()),
    "one metadata file": lambda folder: write(folder, one_metadata_file()),
    "one metadata file, and a stray folder": lambda folder: write(
        folder, one_metadata_file() | {"audit/report.html": ""}
    ),
    "saved": lambda folder: datasets.DatasetDict({k: dataset(v) for k, v in SPLITS.items()}).save_to_disk(
        folder
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_rows_and_the_original_bytes(tmp_path, layout):
    root = tmp_path / "a [1]"
    LAYOUTS[layout](root / "set")
    photos = read(root)
    assert [(p.id, p.label, p.uploaded, json.loads(p.other_columns)) for p in photos] == [
        (row["id"], row["label"], row["date"], {"site": row["site"]}) for row in ROWS
    ]
    assert [photo.released_side for photo in photos] == SIDES
    assert [int(photo.stamp.split(":")[0]) for photo in photos] == [len(data) for data in IMAGES]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda p: source().read_image(root, p.path, 1), photos[::-1])) == IMAGES[::-1]
    copy = shutil.copytree(root, tmp_path / "copy", copy_function=shutil.copy)
    assert source().stamp(root) == source().stamp(copy) is not None


def test_images_outside_the_splits_folders_have_no_side_and_the_splits_can_be_turned_off(tmp_path):
    paths = ["train/a.img", "test/b.img", "extra/c.img"]
    table = "\n".join(["file_name,label,date", *(f"{path},cat,2010" for path in paths)])
    write(tmp_path / "set", {"metadata.csv": table} | dict(zip(paths, IMAGES, strict=False)))
    assert [photo.released_side for photo in read(tmp_path)] == ["train", "test", None]
    assert [photo.released_side for photo in read(tmp_path, columns={"split": ""})] == [None] * 3


def test_one_file_is_one_split_and_a_pattern_takes_several(tmp_path):
    write(tmp_path, shards())
    assert [photo.released_side for photo in read(tmp_path, "data/test-00000-of-00001.parquet")] == [None] * 2
    photos = read(tmp_path, "data/*.parquet")
    assert [photo.released_side for photo in photos] == SIDES
    assert source("data/*.parquet").read_image(tmp_path, photos[5].path, 1) == IMAGES[5]


def test_without_ids_an_image_is_known_by_its_bytes_and_never_read_from_another_row(tmp_path):
    write(tmp_path, {"a.parquet": parquet(dataset().remove_columns("id"))})
    before, stamp = read(tmp_path, "a.parquet"), source("a.parquet").stamp(tmp_path)
    write(tmp_path, {"a.parquet": parquet(dataset(range(5, -1, -1)).remove_columns("id"))})
    assert [(p.id, p.stamp) for p in read(tmp_path, "a.parquet")] == [(p.id, p.stamp) for p in before[::-1]]
    assert (len({photo.id for photo in before}), source("a.parquet").stamp(tmp_path) == stamp) == (6, False)
    with pytest.raises(ImageError, match="has changed"):
        source("a.parquet").read_image(tmp_path, before[0].path, 1)


def test_rows_without_a_label_or_an_image_are_rejected_and_the_card_names_the_classes(tmp_path):
    rows = {"jpg": [IMAGES[0], IMAGES[1], None], "mask": IMAGES[:3], "label": [1, -1, 0], "year": [2010] * 3}
    features = [{"name": "label", "dtype": {"class_label": {"names": {"0": "cat", "1": "dog"}}}}]
    write(tmp_path / "set", {"README.md": f"---\ndataset_info: {json.dumps({'features': features})}\n---\n"})
    pq.write_table(pa.table(rows), tmp_path / "set/a.parquet")
    assert [(p.label, p.fault, p.other_columns) for p in read(tmp_path)] == [
        ("dog", None, None),
        ("", "no_label", None),
        ("cat", "missing_file", None),
    ]


def test_embeddings_follow_the_order_of_the_splits(tmp_path):
    write(tmp_path / "set", shards())
    np.save(tmp_path / "e.npy", np.eye(6))
    photos = read(tmp_path, embeddings="e.npy")
    assert [(photo.id, photo.embedding_row) for photo in photos] == [(f"00{n}", str(n)) for n in range(6)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            lambda: shards("a") | shards("b") | card("a", "b"),
            "several configs. Set source.config to one of: a, b",
        ),
        (lambda: {"set.py": "raise SystemExit", "cat/a.jpg": IMAGES[0]}, "loading scripts are not read"),
        (
            lambda: shards() | {"data/extra-00000-of-00001.parquet": parquet(dataset())},
            "split 'extra' is not",
        ),
        (
            lambda: {"a.parquet": parquet(dataset().remove_columns("date"))},
            "no column is known to hold the date",
        ),
        (lambda: {"a.parquet": "version https://git-lfs"}, "not a readable Parquet file"),
        (lambda: {"state.json": "{}"}, "not all that `save_to_disk` wrote"),
    ],
)
def test_a_dataset_that_cannot_be_read_names_the_cause(tmp_path, files, message):
    write(tmp_path / "set", files())
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_a_dataset_that_is_gone_has_no_stamp(tmp_path):
    assert source("./set").stamp(tmp_path) is None
    with pytest.raises(SourceMissingError):
        read(tmp_path, "./set")


def hub_of(repos):
    """Answer the three requests by which `huggingface_hub` fetches a dataset."""

    def respond(call):
        parts = unquote(call.path).removeprefix("/api").split("/")
        files, (action, revision, *path) = repos.get("/".join(parts[2:4])), parts[4:] or ["", ""]
        if files is None or revision not in {"main", COMMIT}:
            code = "RepoNotFound" if files is None else "RevisionNotFound"
            return Answer(status=404, headers={"X-Error-Code": code})
        tags = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if action == "resolve":
            return Answer(
                files["/".join(path)], headers={"X-Repo-Commit": COMMIT, "ETag": tags["/".join(path)]}
            )
        tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": tags[name]} for name in files]
        about = {"id": "lab/set", "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return Answer(json.dumps(tree if action == "tree" else about).encode())

    return respond


READ_FROM_HUB = """
import json, sys
from pathlib import Path
from vct107 import InputError
from vct107.sources.base import Request
from vct107.sources.huggingface import HuggingFace

for settings in json.loads(sys.argv[1]):
    source, request = HuggingFace(kind="huggingface", **settings), Request(Path.cwd())
    try:
        photos = list(source.photos(request))
        images = [source.read_image(request.root, photo.path, 1).hex() for photo in photos]
        print(json.dumps([[photo.released_side for photo in photos], images, request.notes[0]]))
    except InputError as error:
        print(json.dumps(str(error)))
"""


def test_a_hub_name_fetches_one_config_and_then_works_offline(tmp_path, server):
    def run(*settings, **more):
        env = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [sys.executable, "-c", READ_FROM_HUB, json.dumps(settings)]
        done = subprocess.run(command, cwd=tmp_path, env=env | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    repos = {
        "lab/set": shards("a") | shards("b") | card("a", "b"),
        "lab/files": image_folders(),
        "lab/outside": {"metadata.csv": "file_name,label,date\n../mine.jpg,cat,2010"},
    }
    server.respond = hub_of(
        {
            repo: {k: v.encode() if isinstance(v, str) else v for k, v in fs.items()}
            for repo, fs in repos.items()
        }
    )
    wanted = {"path": "lab/set", "config": "b"}
    found, files, outside, no_repo, no_revision = run(
        wanted,
        {"path": "lab/files"},
        {"path": "lab/outside"},
        {"path": "lab/none"},
        wanted | {"revision": "v9"},
    )
    assert found[:2] == files[:2] == [SIDES, [data.hex() for data in IMAGES]]
    assert found[2] == f"The source is the dataset lab/set on the Hub, at commit {COMMIT}."
    assert not [call for call in server.log if "/a/" in call.path]
    assert "leads out of the dataset" in outside
    assert "neither a folder nor a dataset on the Hub" in no_repo
    assert "has no revision 'v9'" in no_revision
    cached, never_fetched = run({"path": "lab/files"}, {"path": "lab/new"}, HF_HUB_OFFLINE="1")
    assert (cached, "cannot be reached" in never_fetched) == (files, True)


def test_the_urls_of_a_dataset_on_the_hub_reach_private_addresses_only_on_request(
    tmp_path, server, monkeypatch
):
    server.respond = lambda call: Answer(IMAGES[0])
    pq.write_table(
        pa.Table.from_pylist([ROWS[0] | {"url": f"{server.url}/a.jpg"}]), tmp_path / "train.parquet"
    )
    monkeypatch.setattr(hub, "_snapshot", lambda *_: tmp_path)
    monkeypatch.setattr(hub, "_snapshots", {})
    root = write_recipe(tmp_path / "set", source={"kind": "huggingface", "path": "lab/urls"})
    assert (build(root, "download")["download"]["rejected"], server.log) == ({"private_address": 1}, [])
    assert build(write_recipe(root, source={"allow_private": True}), "download")["download"]["kept"] == 1
