"""Turn someone's URL release into a workspace with images."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from vct107.encoder.spec import DEFAULT_MODEL
from vct107.pipeline.build import OutstandingError, build
from vct107.pipeline.fetch.report import describe_fetch
from vct107.pipeline.fetch.untrusted_release import ForeignRelease
from vct107.pipeline.status import survey
from vct107.sources.release import ROWS_FILE
from vct107.stages.base import BuildJob
from vct107.store.funnel import STAGE_NAMES
from vct107.utils.console import notice, printable, shell_word
from vct107.utils.errors import InputError, Vct107Error
from vct107.utils.files import write_bytes
from vct107.workspace.folder import WorkspaceFolder, check_is_no_bundle
from vct107.workspace.recipe import RECIPE_FILE
from vct107.workspace.release_index import Release

__all__ = ["fetch"]

# A release may choose among these. Any other name could be a folder here, or weights of the stranger's own.
_TRUSTED_MODELS = {f"facebook/dinov2-{size}" for size in ("small", "base", "large", "giant")}

_RECIPE = """\
# Written by `vct107 fetch`. The release's labels and split stand, so [dedup], [cluster], [label] and
# [split] have no effect here. [download] and [export] work as in any recipe.

name = {name}
periods = {periods}

[source]
kind = "release"
allow_private = false  # whether the release's URLs may lead to private and loopback addresses
keep_changed = false   # whether to use a picture that is no longer the file that was released
# contact = "you@example.org"  # goes into the User-Agent; Wikimedia's hosts need it

[embed]
model = {model}
"""


def fetch(
    release: Path,
    root: Path,
    settings: dict[str, str | bool],
    on_report: Callable[[dict[str, Any]], object] | None = None,
    **flags: bool,
) -> dict[str, Any]:
    """Fetch a release and return the report. `settings` go into the recipe, and `flags` to the build."""
    foreign = ForeignRelease(release)
    _check_apart(foreign.folder, root.resolve())
    if not (root / RECIPE_FILE).exists():
        check_is_no_bundle(root)
        _start(foreign, root)
    elif (WorkspaceFolder.open(root).read_state("origin") or {}).get("id") != foreign.index.id:
        raise InputError(f"{root} is the workspace of another dataset. Name a new folder.")
    _set(root / RECIPE_FILE, settings)
    workspace = WorkspaceFolder.open(root)
    if workspace.recipe.embed.model != foreign.index.model:
        notice(f"This copy embeds with {workspace.recipe.embed.model}, unlike the release. See --model.")
    with suppress(OutstandingError):  # The second half raises it, after embedding what did arrive.
        build(workspace, STAGE_NAMES[:2], quiet=True, embed_follows=True, **flags)
    job = BuildJob(workspace)
    report = describe_fetch(job)
    if on_report:
        on_report(report)
    downloads = survey(job)["download"]
    if private := downloads.rejected.get("private_address"):
        notice(f"{private:,} of the URLs lead to private addresses. If you trust them, add --allow-private.")
    if not (downloads.kept or downloads.pending):
        raise Vct107Error(
            f"No picture of the release arrived. `vct107 status {shell_word(root)} --rejected` says why."
        )
    build(workspace, STAGE_NAMES[2:], **flags)
    return report


def _check_apart(release: Path, root: Path) -> None:
    """Refuse a workspace that overlaps the release.

    Otherwise the stranger's files could pass for our recipe and store, or be written over.
    """
    if root.is_relative_to(release) or any(
        release.is_relative_to(root / name) for name in ("release", "store")
    ):
        raise InputError(f"{root} overlaps the release {release}. Name a new folder beside it.")
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file. Name a folder for the workspace.")


def _start(foreign: ForeignRelease, root: Path) -> None:
    foreign.check_rows()
    index: Release = foreign.index
    foreign.copy_rows(root / "store" / ROWS_FILE)
    write_bytes(root / "store" / "origin.json", index.model_dump_json(indent=1).encode())
    model = index.model if index.model in _TRUSTED_MODELS else DEFAULT_MODEL
    values = {"name": printable(index.name).strip() or "release", "periods": index.periods, "model": model}
    write_bytes(root / RECIPE_FILE, _RECIPE.format(**{key: _toml(v) for key, v in values.items()}).encode())


def _set(recipe: Path, settings: dict[str, str | bool]) -> None:
    """Change values in place, and leave whatever else the user has written."""
    text = recipe.read_text(encoding="utf-8-sig")
    for key, value in settings.items():
        line = re.search(rf'^{key} *= *(true|false|"(?:[^"\\]|\\.)*")', text, re.MULTILINE)
        if line is None:
            raise InputError(f"{recipe} has no line for {key}. Set it there, and leave out its flag.")
        text = text[: line.start(1)] + _toml(value) + text[line.end(1) :]
    write_bytes(recipe, text.encode())


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)  # For these values, JSON is TOML.
