"""Search a class's other years only once screening has chosen it."""

from typing import Any, NamedTuple

from vct107.labels.verdict_log import VerdictLog
from vct107.labels.work_index import WorkIndex
from vct107.sources.base import Photo
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.recipe import Recipe


class HeldBack(NamedTuple):
    """These classes are searched in the screening year alone."""

    labels: frozenset[str] = frozenset()
    screening_year: int | None = None

    def covers(self, label: str, year: int) -> bool:
        return label in self.labels and year != self.screening_year

    def covers_photo(self, photo: Photo) -> bool:
        """Tell whether a source has yielded a sound row that it was not asked for."""
        if not self.labels or photo.fault or not photo.uploaded:
            return False
        return self.covers(photo.label, int(photo.uploaded[:4]))

    def as_state(self, recipe: Recipe) -> dict[str, Any]:
        """Return what the record of a collection keeps of it."""
        if not recipe.screens_first:
            return {}
        return {
            "screening_year": self.screening_year,
            "held_back": sorted(self.labels),
            "searched_in_full": sorted({entry.name for entry in recipe.classes} - self.labels),
        }


def to_hold_back(workspace: WorkspaceFolder) -> HeldBack:
    """Return what a collection would hold back now. A class that was once searched in full stays so."""
    recipe = workspace.recipe
    if not recipe.screens_first:
        return HeldBack()
    searched = workspace.collected("searched_in_full")
    if searched is None:
        searched = [label for label, _ in workspace.collected("cells", [])]
    labels = {entry.name for entry in recipe.classes} - {*searched, *_chosen(workspace)}
    return HeldBack(frozenset(labels), recipe.label.screening_year)


def still_holds(state: dict[str, Any], recipe: Recipe) -> bool:
    """Tell whether the recipe still screens as it did when a collection held classes back."""
    if not state.get("held_back"):
        return True
    return recipe.screens_first and recipe.label.screening_year == state["screening_year"]


def chosen_but_held_back(workspace: WorkspaceFolder) -> list[str]:
    """Return the classes that screening has chosen since the last collection."""
    held_back = set(workspace.held_back)
    return [label for label in _chosen(workspace) if label in held_back] if held_back else []


def _chosen(workspace: WorkspaceFolder) -> list[str]:
    if not VerdictLog.exists(workspace.store):
        return []
    with VerdictLog(workspace.store) as log:
        index = WorkIndex(workspace, log)
        chosen = index.work_queue().chosen if index.is_built else []
    # The index may date from before `keep_classes` was lowered.
    return chosen[: workspace.recipe.label.keep_classes]
