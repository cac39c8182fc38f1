"""The reader of class folders: `label/*.jpg`, or the same under `train`, `val` and `test`."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from vct107.sources.folder import files_in
from vct107.sources.splits import split_in_name
from vct107.utils.console import count, notice, some
from vct107.utils.errors import InputError
from vct107.utils.images import MAX_MEGABYTES, read_image_file
from vct107.utils.settings import clean_text
from vct107_bench.data.images import LabelledImages
from vct107_bench.data.readers.files import ImageFile, assemble, with_eval_as_validation

_OUTPUTS = "*/vct107.json", "*/*/*.result.json"  # An adapter and results are no classes.


def read(folder: Path) -> LabelledImages:
    """Read a folder as a task. Files outside any label's folder are skipped, with a notice."""
    output_folders = {
        path.relative_to(folder).parts[0] for pattern in _OUTPUTS for path in folder.glob(pattern)
    }
    paths = [path.relative_to(folder) for path in files_in(folder, set())]
    paths = [path for path in paths if path.parts[0] not in output_folders]
    tops = sorted({path.parts[0] for path in paths if len(path.parts) > 1})
    split_of_folder = with_eval_as_validation({top: split_in_name(top) or "" for top in tops})
    # "train" may also be a class, beside "bus" and "car". A split has folders in it.
    has_splits = any(split_of_folder[path.parts[0]] == "train" for path in paths if len(path.parts) > 2)
    if has_splits and (strays := [top for top, split in split_of_folder.items() if not split]):
        raise InputError(
            f"{folder} has a folder for training, and also {some(strays)}, which could be classes or splits. "
            "Keep only train, val and test there, or only classes without folders inside."
        )
    depth = 1 if has_splits else 0  # Of the labels' folders.
    label_of = {path: clean_text(path.parts[depth]) for path in paths if len(path.parts) > depth + 1}
    if not label_of:
        raise InputError(
            f"{folder} is no workspace, VTAB task or Hugging Face dataset, and holds no label/image.jpg."
        )
    if unlabelled := len(paths) - len(label_of):
        notice(f"{folder}: passed over {count(unlabelled, 'file')} in no label's folder.")
    code_of = {label: code for code, label in enumerate(sorted({*label_of.values()}))}
    splits: dict[str, list[ImageFile]] = defaultdict(list)
    for path, label in label_of.items():
        if any("\ud800" <= letter <= "\udfff" for letter in str(path)):
            raise InputError(f"The name {bytes(folder / path)!r} is not UTF-8. Rename it.")
        read = partial(read_image_file, folder / path, MAX_MEGABYTES)
        split = (has_splits and split_of_folder[path.parts[0]]) or "train"
        splits[split].append(ImageFile(path.as_posix(), code_of[label], read))
    return assemble(folder.resolve().name, list(code_of), splits)
