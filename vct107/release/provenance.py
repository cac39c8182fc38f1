"""Record how a release was made, so that `remove` can write the release again without a build."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from vct107.encoder.spec import EncoderSpec
from vct107.labels.agreement_report import AgreementReport
from vct107.store.funnel import Funnel, StageCounts
from vct107.workspace.other_columns import name_in_release
from vct107.workspace.recipe import Recipe


@dataclass(frozen=True)
class Provenance:
    """Hold all that the data card tells of how a release was made."""

    recipe: Recipe
    encoder: EncoderSpec
    funnel: Funnel
    labels: list[str]
    periods: list[str]
    inherited_id: str | None = None  # That of the release which was fetched.
    checks: AgreementReport | None = None  # Where people annotated.
    has_own_split: bool = False  # The source says on which side its images are.
    without_images: int = 0  # Rows that came as embeddings alone.
    is_corrected: bool = False  # People struck or relabelled images that had been released.

    @property
    def columns(self) -> list[str]:
        """Return the source's other columns that are published, as the release names them."""
        return [*dict.fromkeys(map(name_in_release, self.recipe.export.columns))]

    def as_json(self) -> dict[str, Any]:
        return {
            "recipe": self.recipe.model_dump(exclude_defaults=True),
            "encoder": asdict(self.encoder),
            "funnel": {name: asdict(counts) for name, counts in self.funnel.items()},
            "labels": self.labels,
            "periods": self.periods,
            "has_own_split": self.has_own_split,
            "without_images": self.without_images,
            "is_corrected": self.is_corrected,
            "inherited_id": self.inherited_id,
            "checks": self.checks and self.checks.model_dump(mode="json"),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Read a stored account. What format 1 did not store has the only value that it could have there."""
        recipe = Recipe.model_validate(stored["recipe"])
        return cls(
            recipe,
            EncoderSpec(**stored["encoder"]),
            {name: StageCounts(**counts) for name, counts in stored["funnel"].items()},
            stored["labels"],
            stored.get("periods", recipe.listed_periods),
            stored["inherited_id"],
            AgreementReport.model_validate(stored["checks"]) if stored.get("checks") else None,
            stored.get("has_own_split", False),
            stored.get("without_images", 0),
            stored.get("is_corrected", False),
        )
