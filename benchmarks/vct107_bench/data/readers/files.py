"""From lists of image files to a task: checking each file, dropping copies, and holding out splits."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from vct107.sources.labels import case_key
from vct107.utils.console import count, notice, progress, some
from vct107.utils.errors import ImageError, InputError
from vct107.utils.images import open_image
from vct107.utils.threads import map_ahead
from vct107_bench.data.images import NO_TOPIC, LabelledImages
from vct107_bench.data.readers.near_copies import group_names, thumbnail_of
from vct107_bench.data.sampling import hold_out_owners, ranks_within
from vct107_bench.data.stores import ListStore, Reader
from vct107_bench.statistics.owners import owner_codes

_HELD_OUT_FRACTION = 0.2


class ImageFile(NamedTuple):
    """One labelled file, as a reader lists it."""

    id: str  # Its name within the task, such as a relative path.
    label: int
    read: Reader
    sha256: str = ""  # Known once the file has been checked, as the thumbnail is.
    thumbnail: bytes = b""
    owner: str | None = None


def with_eval_as_validation(split_of: dict[str, str]) -> dict[str, str]:
    """Return each name's split, where `eval` is for validation if another name is the test split."""
    evals = [name for name in split_of if "eval" in name.lower() and split_of[name] == "test"]
    has_other_test = [*split_of.values()].count("test") > len(evals)
    return split_of | dict.fromkeys(evals, "validation") if has_other_test else split_of


def table_of(
    name: str,
    classes: list[str],
    train: Sequence[ImageFile],
    validation: Sequence[ImageFile],
    test: Sequence[ImageFile],
) -> LabelledImages:
    """Return the files of three splits as one table, without dates."""
    files = [*train, *validation, *test]
    store = ListStore(
        ids=[file.id for file in files],
        owners=[file.owner for file in files],
        sha256s=[file.sha256 for file in files],
        readers=[file.read for file in files],
    )
    return LabelledImages(
        name=name,
        classes=classes,
        topics=[NO_TOPIC] * len(classes),
        store=store,
        row=np.arange(len(files)),
        label=np.array([file.label for file in files], np.int64),
        split=np.repeat(np.arange(3, dtype=np.int8), [len(train), len(validation), len(test)]),
        period=np.zeros(len(files), np.int64),
        year=np.zeros(len(files), np.int64),
    )


def usable(name: str, files: Sequence[ImageFile]) -> list[ImageFile]:
    """Return the files whose images decode, with their hashes, and report the others.

    Each is decoded once now, so that no broken file stops a training later.
    """

    def check(file: ImageFile) -> ImageFile | str:
        try:
            image = open_image(data := file.read())
        except ImageError as error:
            return f"{file.id} ({error.reason})"
        return file._replace(sha256=hashlib.sha256(data).hexdigest(), thumbnail=thumbnail_of(image))

    results = []
    with progress(f"read {name}", len(files)) as advance:
        for result in map_ahead(check, files, 4):
            results.append(result)
            advance(1)
    if broken := [result for result in results if isinstance(result, str)]:
        notice(f"{name}: passed over {count(len(broken), 'file')}: {some(broken)}.")
    return [result for result in results if isinstance(result, ImageFile)]


def assemble(name: str, classes: list[str], given: Mapping[str, Sequence[ImageFile]]) -> LabelledImages:
    """Build a task from the splits that are `given`, without broken files or exact copies in training.

    A missing split is a fifth of each class's training images, with owners and near copies kept whole.
    A class without a usable image is dropped.
    """
    train, validation, test = (usable(name, given.get(s, [])) for s in ("train", "validation", "test"))
    if given.get("test") and not test:
        raise InputError(f"No image in the test split of {name} is usable.")
    validation, test = (_spelled_as_in_training(files, train, classes) for files in (validation, test))
    train = _drop_duplicates(name, train, {file.sha256 for file in (*validation, *test)})
    if validation and not test:
        notice(f"{name} has no labelled test split, so its validation split serves as one.")
        validation, test = [], validation
    task = table_of(name, classes, *_with_copies_grouped(train, validation, test))
    task = task.of_classes(np.unique(task.label).tolist())
    task = task.with_splits(train=task.train.shuffled())
    if not test:
        kept, held_out = _hold_out(task.train, "test")
        task = task.with_splits(train=kept, test=held_out)
    if not validation:
        kept, held_out = _hold_out(task.train, "validation")
        task = task.with_splits(train=kept, validation=held_out)
    return task


def _spelled_as_in_training(
    files: Sequence[ImageFile], train: Sequence[ImageFile], classes: list[str]
) -> list[ImageFile]:
    """Read `Cat` as `cat` if training has only the latter. Two spellings that both train are two classes."""
    trained = {file.label for file in train}
    by_case = {case_key(classes[label]): label for label in sorted(trained)}
    label_of = [
        label if label in trained else by_case.get(case_key(name), label)
        for label, name in enumerate(classes)
    ]
    return [file._replace(label=label_of[file.label]) for file in files]


def _with_copies_grouped(*splits: Sequence[ImageFile]) -> list[list[ImageFile]]:
    """Give near copies one owner, so that splits and intervals take them as one."""
    files = [file for split in splits for file in split]
    names = group_names(
        ids=[file.id for file in files],
        owners=[file.owner for file in files],
        labels=[file.label for file in files],
        thumbnails=[file.thumbnail for file in files],
    )
    owner_of = {file.id: name for file, name in zip(files, names, strict=True)}
    return [[file._replace(owner=owner_of[file.id]) for file in split] for split in splits]


def _drop_duplicates(name: str, files: Iterable[ImageFile], seen: set[str]) -> list[ImageFile]:
    """Drop the files whose hash is in `seen` or repeats an earlier one's, and add the rest to `seen`."""
    kept, repeats = [], []
    for file in files:
        if file.sha256 in seen:
            repeats.append(file.id)
        else:
            seen.add(file.sha256)
            kept.append(file)
    if repeats:
        notice(f"{name}: left out {count(len(repeats), 'exact copy', 'exact copies')}: {some(repeats)}.")
    return kept


def _hold_out(images: LabelledImages, split: str) -> tuple[LabelledImages, LabelledImages]:
    """Return the images without the first owners who have a fifth of each class, and those owners' images."""
    quota = (np.bincount(images.label) * _HELD_OUT_FRACTION).astype(int)
    if not quota.any():
        return images, images[:0]
    owners = owner_codes(images.owner)
    owners_by_class = [owners[images.label == label] for label in range(len(quota))]
    is_held_out = hold_out_owners(owners_by_class, quota.tolist())[owners]
    if split == "test" and not is_held_out.any():  # A task can do without validation, but not without a test.
        notice(
            f"{images.name} has too few owners or distinct images to hold any out whole. So it is tested on "
            "the owners that it trains on, which says nothing of other owners' images."
        )
        is_held_out = ranks_within(images.label) < quota[images.label]
    elif lacking := sorted({*np.flatnonzero(quota).tolist()} - {*images.label[is_held_out].tolist()}):
        names = some([images.classes[label] for label in lacking])
        notice(f"{images.name}: too few owners or distinct images for a {split} split of: {names}.")
    return images[~is_held_out], images[is_held_out]
