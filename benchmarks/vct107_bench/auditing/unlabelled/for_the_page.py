"""Leaving the images to label in an audit's folder, for `vct107 annotate OUT` to show."""

from collections.abc import Mapping
from pathlib import Path

from vct107.labels.audit_labels import IMAGES_FILE, ImagesToLabel, ListName, read_page_labels
from vct107_bench.auditing.table import AuditTable, Rows
from vct107_bench.auditing.unlabelled.label_files import read_table_lists
from vct107_bench.data.label_lists import key_of

_PIXELS = 640
_MOST_WAITING = 1000  # Of each list, which keeps the file under about 100 MB. The next audit brings more.


def save_for_the_page(
    table: AuditTable, waiting: Mapping[ListName, Rows], commands: Mapping[ListName, str], out: Path
) -> None:
    """Write each list's waiting images, and those that were labelled in the page, which may be corrected."""
    if table.readers is None:
        (out / IMAGES_FILE).unlink(missing_ok=True)
        return
    classes = table.logged.names if table.logged else table.classes
    answered, keys = read_page_labels(out), {}
    rows: dict[str, int] = {}
    sample, chosen, row_of = read_table_lists(table, out)
    listed = {"sample": sample, "chosen": chosen}
    for name, waiting_rows in waiting.items():
        asked = {*table.id[waiting_rows[:_MOST_WAITING]]}
        images = [image for image in listed[name].labels if image in asked or key_of(image) in answered]
        keys[name] = [*map(key_of, images)]
        rows |= {key_of(image): row_of[image] for image in images}
    jpegs = {key: table.jpeg(row, _PIXELS, quality=85) for key, row in rows.items()}
    if any(jpegs.values()):
        ImagesToLabel(sorted(classes), keys, commands, jpegs).write(out)
    else:
        (out / IMAGES_FILE).unlink(missing_ok=True)
