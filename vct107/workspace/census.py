"""Count a collection's images of each class, and tell whether a build of them can end in a release."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from vct107.store.packs import ImagePacks
from vct107.utils.console import count, format_table, some
from vct107.utils.periods import years_in
from vct107.utils.settings import choices
from vct107.workspace.folder import WorkspaceFolder
from vct107.workspace.other_columns import names_in
from vct107.workspace.recipe import TEST_SHARE, Recipe

_CLASSES_SHOWN = 50
_COLUMNS = ["period", "owner", "stamp", "url", "released_side", "other_columns"]


@dataclass
class Census:
    """Count the images of each class, by year and by period."""

    periods: list[str]
    by_period: Counter[tuple[str, str]] = field(default_factory=Counter)
    by_year: Counter[tuple[str, int]] = field(default_factory=Counter)
    owners: Counter[tuple[str, int]] = field(default_factory=Counter)  # An ownerless image counts as one.
    with_sides: int = 0
    without_images: int = 0
    columns: set[str] = field(default_factory=set)  # The names of the source's other columns.

    @classmethod
    def of(
        cls, workspace: WorkspaceFolder, periods: list[str], cells: Iterable[tuple[str, int, pa.Table]]
    ) -> "Census":
        """Count the kept rows of each cell, which comes as its label, its year and its table."""
        census = cls(periods)
        has_embeddings = workspace.recipe.source.embeddings_file(workspace.root) is not None
        for label, year, table in cells:
            census.by_period.update((label, period) for period in table["period"].to_pylist())
            census.by_year[label, year] = table.num_rows
            census.owners[label, year] = pc.count_distinct(table["owner"]).as_py() + table["owner"].null_count
            census.with_sides += table.num_rows - table["released_side"].null_count
            if workspace.recipe.export.columns:
                census.columns.update(names_in(table["other_columns"]))
            if has_embeddings:
                no_file = table.filter(pc.field("stamp").is_null() & pc.field("url").is_null())
                stored = ImagePacks(workspace.cell(label, year)).arrivals()
                census.without_images += sum(id not in stored for id in no_file["id"].to_pylist())
        return census

    @classmethod
    def collected(cls, workspace: WorkspaceFolder) -> "Census":
        cells = ((c.label, c.year, c.kept("collect", collect=_COLUMNS)) for c in workspace.cells())
        return cls.of(workspace, workspace.periods, cells)

    @property
    def labels(self) -> list[str]:
        return sorted({label for label, _ in self.by_year})

    def table(self) -> str:
        """Return the images by class and period, as text."""

        def row(name: str, labels: list[str]) -> list[str]:
            images = [sum(self.by_period[label, period] for label in labels) for period in self.periods]
            return [name, *(f"{n:,}" for n in [*images, sum(images)])]

        labels = self.labels
        rows = [row(label, [label]) for label in labels[:_CLASSES_SHOWN]]
        if others := labels[_CLASSES_SHOWN:]:
            rows.append(row(count(len(others), "more class", "more classes"), others))
        header = ["class", *self.periods, "all"]
        return format_table(header, [*rows, row("all", labels)], align="l" + "r" * (len(header) - 1))

    def obstacles(self, workspace: WorkspaceFolder) -> list[str]:
        """Return what rules out a release, each with the settings that would work."""
        recipe = workspace.recipe
        if recipe.is_fetched:
            return []
        found = [*self._of_settings(recipe)]
        has_quotas = recipe.split.test_share is None and not self.with_sides
        if has_quotas and (problem := self._of_quotas(workspace)):
            found.append(problem)
        return found

    def _of_settings(self, recipe: Recipe) -> Iterator[str]:
        if (most := max(self.owners.values(), default=0)) < recipe.cluster.min_owners:
            yield (
                f"No class has more than {count(most, 'owner')} in a year, and cluster.min_owners asks for "
                f"{recipe.cluster.min_owners}. Set cluster.min_owners = 1."
            )
        lacking = f"{count(self.without_images, 'row')} came as embeddings alone"
        if self.without_images and recipe.label.mode == "annotate":
            yield f'Annotators need images, and {lacking}. Set label.mode = "trusted", or add the images.'
        if self.without_images and recipe.export.pixels:
            yield f"export.pixels needs images, and {lacking}. Set it to false, or add the images."
        for name in (name for name in recipe.export.columns if name not in self.columns):
            others = choices(name, sorted(self.columns)) if self.columns else "Take it off the list"
            yield f"export.columns: {name!r} is not among the source's other columns. {others}."
        years = sorted({year for _, year in self.by_year})
        if recipe.label.mode == "annotate" and recipe.label.screening_year not in {None, *years}:
            yield (
                f"No image is of {recipe.label.screening_year}. "
                f"Set label.screening_year to a year that has some, such as {years[-1]}."
            )

    def _of_quotas(self, workspace: WorkspaceFolder) -> str | None:
        recipe, years, labels = workspace.recipe, years_in(self.periods), self.labels
        if workspace.held_back:
            years = [workspace.collected("screening_year")]
        needed = recipe.split.test_per_year + recipe.split.min_train_per_year
        owners = max(recipe.cluster.min_owners, 2 if recipe.split.owner_disjoint else 1)
        full_years = {
            label: [y for y in years if self.by_year[label, y] >= needed and self.owners[label, y] >= owners]
            for label in labels
        }
        if any(full == years for full in full_years.values()):
            return None
        best = max(labels, key=lambda label: len(full_years[label]))
        short = [
            f"{year} ({count(self.by_year[best, year], 'image')} of "
            f"{count(self.owners[best, year], 'owner')})"
            for year in years
            if year not in full_years[best]
        ]
        lines = [
            f"The quotas of [split] keep a class only if it has {needed} images of {count(owners, 'owner')} "
            f"or more in every year, and none has. The nearest, {best!r}, falls short in {some(short)}. "
            "Any one of these would work:",
            f"  Set split.test_share = {TEST_SHARE}, without split.test_per_year and "
            "split.min_train_per_year. The split is then sized to the data, and keeps every class.",
        ]
        if full := full_years[best]:
            kept = sum({*full} <= {*of_label} for of_label in full_years.values())
            periods = ", ".join(f'"{year}"' for year in full)
            lines.append(f"  Set periods = [{periods}], which keeps {count(kept, 'class', 'classes')}.")
        fewest = {label: min(self.by_year[label, year] for year in years) for label in labels}
        if (images := max(fewest.values())) >= 2:
            test = min(recipe.split.test_per_year, max(1, images // 5))
            train = min(recipe.split.min_train_per_year, max(1, images // 2))
            kept = sum(n >= test + train for n in fewest.values())
            lines.append(
                f"  Set split.test_per_year = {test}, split.min_train_per_year = {train}, "
                "split.owner_disjoint = false and cluster.min_owners = 1, which keeps up to "
                f"{count(kept, 'class', 'classes')}."
            )
        return "\n".join(lines)
