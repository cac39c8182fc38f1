"""A workspace is a recipe, what the stages made of it, the release and the results."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vct107.store.backups import backup_of
from vct107.store.cell import Cell
from vct107.store.locks import Locks
from vct107.utils.checksums import read_checked_json, write_checked_json
from vct107.utils.console import shell_word
from vct107.utils.errors import DamagedError, InputError, check_format_version
from vct107.utils.files import digest, sweep
from vct107.utils.periods import years_in
from vct107.workspace.recipe import RECIPE_FILE, TEST_SHARE, Recipe, read_recipe
from vct107.workspace.release_index import INDEX_FILE

FORMAT_VERSION = 2
BUNDLES = "vct107-bundles"  # In a folder that bundles of annotation work were imported into.


@dataclass(frozen=True)
class WorkspaceFolder:
    """Hold a workspace's folder and recipe. Nothing stored in it names its location, so it can be moved."""

    root: Path
    recipe: Recipe
    from_format_1: bool = False  # It was begun in format 1, and keeps the defaults that it was built with.

    @classmethod
    def open(cls, root: str | os.PathLike[str]) -> "WorkspaceFolder":
        root = Path(root)
        if root.name == RECIPE_FILE:
            root = root.parent
        store = root / "store"
        backup = backup_of(store, root / RECIPE_FILE)
        if not (root / RECIPE_FILE).is_file():
            check_is_no_bundle(root)
            advice = f"Make one with `vct107 init {shell_word(root)}`."
            if backup.exists():
                advice = f"The recipe of its last build is {backup}. Copy that to {root / RECIPE_FILE}."
            raise InputError(f"{root} is not a workspace: it has no {RECIPE_FILE}. {advice}")
        # A recipe without a name keeps that of its release, also in a folder with another name.
        name = _sound_copy(store, "export").get("recipe", {}).get("name")
        recipe = read_recipe(root / RECIPE_FILE, name, backup)
        if marker := _sound_copy(store, "workspace"):
            check_format_version(f"The workspace {root}", marker.get("format_version"), FORMAT_VERSION)
            from_format_1 = marker["format_version"] == 1 or marker.get("from_format_1", False)
        else:  # Only format 1 has no backup of the marker, and no periods in the record of its collection.
            collected = _sound_copy(store, "collect")
            from_format_1 = "cells" in collected and "periods" not in collected
        return cls(root, recipe if from_format_1 else recipe.with_defaults_for_its_data(), from_format_1)

    @property
    def periods(self) -> list[str]:
        """Return the periods that the recipe lists, or else those of the last collection."""
        return self.recipe.listed_periods or self.collected("periods", [])

    @property
    def years(self) -> list[int]:
        return years_in(self.periods)

    @property
    def has_own_split(self) -> bool:
        """Tell whether the source says of some images on which side they are."""
        return bool(self.collected("with_sides", 0))

    @property
    def test_share(self) -> float | None:
        """Return the share to test where the split is sized to the data, and None where the quotas apply."""
        return self.recipe.split.test_share or (TEST_SHARE if self.has_own_split else None)

    @property
    def held_back(self) -> list[str]:
        """Return the classes that were searched in the screening year alone."""
        return list(self.collected("held_back", []))

    def collected(self, key: str, default: Any = None) -> Any:
        """Return one entry of what the last collection recorded."""
        return (self.read_state("collect") or {}).get(key, default)

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def release(self) -> Path:
        return self.root / "release"

    @property
    def results(self) -> Path:
        return self.root / "results"

    def cell(self, label: str, year: int) -> Cell:
        # A label may spell anything, so only its hash goes into a path.
        return Cell(label, year, self.store / "cells" / f"{digest(label)}-{year}")

    def cells(self) -> list[Cell]:
        """Return the cells of the last collection, by label and year."""
        return [self.cell(label, year) for label, year in self.collected("cells", [])]

    def stored_cells(self, label: str | None = None) -> list[Cell]:
        """Return the cells on disk, of one label or of all, even those that have left the source."""
        paths = self.store.glob(f"cells/{digest(label) if label else '[!.]*'}-[12]???")
        return [Cell.in_folder(path, label or "") for path in sorted(paths)]

    def read_state(self, name: str) -> dict[str, Any] | None:
        path = self.store / f"{name}.json"
        return read_checked_json(path) if backup_of(self.store, path).exists() or path.exists() else None

    def write_state(self, name: str, state: dict[str, Any]) -> None:
        write_checked_json(self.store / f"{name}.json", state)

    def write_marker(self) -> None:
        self.write_state("workspace", {"format_version": FORMAT_VERSION, "from_format_1": self.from_format_1})

    @property
    def locks(self) -> Locks:
        return Locks(self.store)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Let no other build start. Shards that have started may be at work."""
        self._check_folders_are_ours()
        self.store.mkdir(exist_ok=True)
        with self.locks.entrance():
            if not _sound_copy(self.store, "collect"):  # Otherwise the repair first looks at the old one.
                self.write_marker()
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Be the only writer."""
        with self.entered():
            self.become_alone()
            yield

    def become_alone(self) -> None:
        """Once entered, wait for all shards and workers, and delete what killed ones left."""
        self.locks.wait_for_others()
        sweep(self.store)
        sweep(self.release)

    def _check_folders_are_ours(self) -> None:
        # Listed before the marker is looked for, which a build beside this one writes first of all.
        theirs = [path for path in self.store.glob("[!.]*") if path.stem not in {"lock", "origin"}]
        if not (self.release / INDEX_FILE).exists():
            theirs += self.release.glob("[!.]*")
        is_ours = (self.store / "workspace.json").exists() or _sound_copy(self.store, "workspace")
        if theirs and not (is_ours or "cells" in _sound_copy(self.store, "collect")):
            raise InputError(
                f"{theirs[0].parent} holds files that vct107 did not make, such as {theirs[0].name}, and a "
                f"build writes there. Rename that folder, or move {RECIPE_FILE} to a folder of its own."
            )


def is_bundle(path: Path) -> bool:
    """Tell whether a path is an annotator's folder, or a zip file as bundles are."""
    return (path / BUNDLES).is_dir() or (path.suffix.lower() == ".zip" and path.is_file())


def check_is_no_bundle(root: Path) -> None:
    """Raise `InputError` for an annotator's folder or a zip file, with the commands that take those."""
    word = shell_word(root)
    if (root / BUNDLES).is_dir():
        raise InputError(
            f"{root} is not a workspace: it holds annotation work that was imported from one. "
            f"`vct107 annotate {word}` serves that work, and `vct107 bundle export {word} verdicts.zip` "
            "writes the verdicts to send back."
        )
    if is_bundle(root):
        raise InputError(
            f"{root} is a zip file, not a workspace. If it is a bundle, `vct107 bundle import DIR {word}` "
            "takes its work into a new folder, or its verdicts into their workspace."
        )


def _sound_copy(store: Path, name: str) -> dict[str, Any]:
    """Return a state or else its backup, or nothing. A damaged workspace must open, to be repaired."""
    path = store / f"{name}.json"
    for copy in (path, backup_of(store, path)):
        with suppress(DamagedError, NotADirectoryError):
            return read_checked_json(copy)
    return {}
