"""The recipe, `vct107.toml`, holds every setting of a build, checked before work starts.

The fields' defaults are the thesis's. `with_defaults_for_its_data` replaces those that suit only a search
that fills every year, except in a workspace that was begun in format 1, which keeps them all.
"""

import re
import tomllib
from collections import Counter
from datetime import date
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    field_validator,
    model_validator,
)

from vct107.encoder.spec import DEFAULT_MODEL, DEVICE_PATTERN, Precision
from vct107.net.settings import NetSettings
from vct107.sources import Source, parse_source
from vct107.sources.query import checked_search
from vct107.sources.release import Fetched
from vct107.utils.errors import InputError
from vct107.utils.images import MAX_MEGABYTES, MAX_MEGAPIXELS
from vct107.utils.periods import in_order, normalise_period, years_in
from vct107.utils.settings import Cosine, Count, Name, PathText, Person, Settings, choices, explain, key_error

RECIPE_FILE = "vct107.toml"

_THESIS_PERIODS = ["2007-2008", "2010-2011", "2013-2014", "2016-2017", "2019-2020"]
TEST_SHARE = 0.2
_MAX_BYTES = 10_000_000
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){100}""")

PeriodRule = Literal["auto", "year", "quarter", "month"]


class ClassSettings(Settings):
    name: Name
    topic: Name | None = None
    definition: str | None = None
    search: Annotated[Name, AfterValidator(checked_search)] | None = None


class DownloadSettings(NetSettings):
    max_megapixels: float = Field(MAX_MEGAPIXELS, gt=0)
    max_megabytes: float = Field(MAX_MEGABYTES, gt=0, le=1000)


class EmbedSettings(Settings):
    model: PathText = DEFAULT_MODEL
    revision: Name | None = None
    precision: Precision = "auto"
    device: str = "auto"

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(DEVICE_PATTERN, device):
            raise ValueError(f"it should be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}")
        return device


class DedupSettings(Settings):
    threshold: Cosine = 0.9
    other_owner_threshold: Cosine | None = None
    leak_threshold: Cosine = 0.95

    @property
    def between_owners(self) -> float:
        """Return the threshold for two owners' images. By default it is never below that for one's."""
        return self.other_owner_threshold or max(0.95, self.threshold)


class ClusterSettings(Settings):
    k: Count = 50
    min_owners: Count = 2


class LabelSettings(Settings):
    mode: Literal["annotate", "trusted"] = "annotate"
    agreement: int = Field(3, ge=1, le=3)
    annotators: list[Person] = Field(default_factory=list)
    lead: Person | None = None  # Who may change anyone's answers. By default the first annotator.
    screening_year: int | None = None
    keep_classes: Count | None = None
    suggestions: bool = True
    noise_sample: int = Field(10, ge=0)

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        names = {name.casefold() for name in self.annotators}
        if self.lead and names and self.lead.casefold() not in names:
            raise key_error("lead", f"{self.lead!r} is not among label.annotators; add the name there")
        if self.mode == "trusted":
            return self
        for name, times in Counter(name.casefold() for name in self.annotators).items():
            if times > 1:
                raise key_error("annotators", f"{name!r} is listed {times} times; keep one")
        if 0 < len(self.annotators) < self.agreement:
            advice = f"add names, or set agreement = {len(self.annotators)}"
            raise key_error("annotators", f"a test photo needs {self.agreement} people; {advice}")
        if self.keep_classes and self.screening_year is None:
            raise key_error("keep_classes", "it needs a screening_year, on which to rank the classes")
        return self


class SplitSettings(Settings):
    test_share: float | None = Field(None, gt=0, le=0.5)  # With it, the two quotas do not apply.
    test_per_year: Count = 40
    min_train_per_year: Count = 100
    owner_disjoint: bool = True

    @property
    def sets_quotas(self) -> bool:
        return bool(self.model_fields_set & {"test_per_year", "min_train_per_year"})

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.test_share is not None and self.sets_quotas:
            problem = "it sizes the split to the data, and test_per_year and min_train_per_year set quotas"
            raise key_error("test_share", f"{problem}; keep one of the two rules")
        return self


def _web_address(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", text):
        raise ValueError(f"it should be a web address that starts with https://, not {text!r}")
    return text


def _iso_date(value: object) -> str:
    """Take a date in quotes, or one of TOML's own."""
    try:
        return date.fromisoformat(str(value).strip()).isoformat()
    except ValueError:
        raise ValueError(f"it should be a date such as 2026-03-31, not {str(value)!r}") from None


WebAddress = Annotated[Name, AfterValidator(_web_address)]


class ExportSettings(Settings):
    pixels: bool = False
    columns: list[Name] = Field(default_factory=list)  # Those of the source's other columns to publish.
    name_annotators: bool = False  # Otherwise the card numbers them.
    # Croissant requires these four of a published dataset.
    url: WebAddress | None = None
    creator: Name | None = None
    date_published: Annotated[str, BeforeValidator(_iso_date)] | None = None
    license: WebAddress | None = None


class Recipe(Settings):
    """Hold the settings of a build, as `vct107.toml` gives them."""

    name: Name
    description: str | None = None
    periods: list[str] | PeriodRule = _THESIS_PERIODS
    seed: int = Field(0, ge=0, lt=2**31)
    source: Annotated[SerializeAsAny[Source], BeforeValidator(parse_source)]
    classes: list[ClassSettings] = Field(default_factory=list)
    download: DownloadSettings = DownloadSettings()
    embed: EmbedSettings = EmbedSettings()
    dedup: DedupSettings = DedupSettings()
    cluster: ClusterSettings = ClusterSettings()
    label: LabelSettings = LabelSettings()
    split: SplitSettings = SplitSettings()
    export: ExportSettings = ExportSettings()

    @field_validator("periods", mode="before")
    @classmethod
    def _a_rule_or_a_list(cls, periods: object) -> object:
        if isinstance(periods, list):
            if not periods:
                raise ValueError('it is empty; give it an entry, or write "auto"')
            return in_order(starmap(_listed_period, enumerate(periods)))
        if (rule := str(periods).strip().lower()) not in get_args(PeriodRule):
            raise ValueError(
                f"it should be a list in square brackets, such as [{str(periods)!r}], or a rule. "
                f"{choices(periods, get_args(PeriodRule))}"
            )
        return rule

    @field_validator("classes")
    @classmethod
    def _listed_once(cls, classes: list[ClassSettings]) -> list[ClassSettings]:
        for name, times in Counter(entry.name for entry in classes).items():
            if times > 1:
                raise ValueError(f"{name!r} is listed {times} times; keep one")
        return classes

    @model_validator(mode="after")
    def _something_to_search_for(self) -> Self:
        if not self.source.searches:
            return self
        if not self.classes:
            advice = 'add a [[classes]] table for each, with name = "laptop", say'
            raise key_error("classes", f"the source {self.source.kind} searches for classes; {advice}")
        for entry in self.classes:
            try:
                checked_search(entry.search or entry.name)
            except ValueError as error:
                raise key_error("classes", f"{entry.name!r} needs a `search` text: {error}") from error
        return self

    @model_validator(mode="after")
    def _knows_its_years_where_it_must(self) -> Self:
        if self.source.searches and not self.listed_periods:
            advice = 'list the periods, such as ["2019", "2020-Q1"]'
            raise key_error("periods", f"a search must know its years beforehand; {advice}")
        return self

    @model_validator(mode="after")
    def _screens_one_of_its_years(self) -> Self:
        """Check that the screening year is in a listed period.

        Where the data decides the periods, the build checks this once it has collected.
        """
        is_listed = self.source.searches or "periods" in self.model_fields_set
        years = years_in(self.listed_periods) if is_listed else []
        if self.label.mode == "annotate" and years and self.label.screening_year not in {None, *years}:
            periods = ", ".join(self.listed_periods)
            raise key_error("screening_year", f"it should be a year of {periods}", "label")
        return self

    def with_defaults_for_its_data(self) -> Self:
        """Return the recipe with a split sized to the data, and without a search's limits on own data."""
        if self.is_fetched:
            return self
        changes: dict[str, object] = {}
        if self.split.test_share is None and not self.split.sets_quotas:
            changes["split"] = self.split.model_copy(update={"test_share": TEST_SHARE})
        if not self.source.searches:
            changes["source"] = _unless_set(self.source, "per_year", None)
            changes["cluster"] = _unless_set(self.cluster, "min_owners", 1)
            changes["periods"] = self.periods if "periods" in self.model_fields_set else "auto"
        return self.model_copy(update=changes)

    @property
    def is_fetched(self) -> bool:
        return isinstance(self.source, Fetched)

    @property
    def screens_first(self) -> bool:
        """Tell whether searches wait for screening, which they do if it will leave some class out."""
        keep = self.label.keep_classes or len(self.classes)
        return self.source.searches and self.label.mode == "annotate" and keep < len(self.classes)

    @property
    def net(self) -> NetSettings:
        """Return `[download]`'s settings, with the source's limit for a host unless the recipe sets one."""
        if "per_host" in self.download.model_fields_set:
            return self.download
        return self.download.model_copy(update={"per_host": self.source.per_host})

    @property
    def listed_periods(self) -> list[str]:
        """Return the periods, or none where the data decides them.

        For a search, "auto" means the thesis's.
        """
        if isinstance(self.periods, list):
            return self.periods
        return _THESIS_PERIODS if self.source.searches and self.periods == "auto" else []


def _listed_period(index: int, period: object) -> str:
    try:
        return normalise_period(period)
    except ValueError as error:
        raise key_error(index, str(error)) from error


def _unless_set(settings: Settings, key: str, value: object) -> Settings:
    return settings if key in settings.model_fields_set else settings.model_copy(update={key: value})


def read_recipe(path: Path, default_name: str | None = None, backup: Path | None = None) -> Recipe:
    """Read and check a recipe. If it is no TOML at all, the error points to its `backup`."""
    earlier = f" The recipe of the last build is {backup}." if backup and backup.exists() else ""
    text = _text_of(path, earlier)
    too_deep = InputError(f"{path} is not a recipe: its lists or tables are nested too deeply.")
    if _LONG_DOTTED_KEY.search(text):  # tomllib takes memory by the square of its parts.
        raise too_deep
    try:
        table: dict[str, Any] = tomllib.loads(text)
        return Recipe.model_validate({"name": default_name or path.resolve().parent.name} | table)
    except RecursionError as error:
        raise too_deep from error
    except ValidationError as error:
        raise InputError(explain(error, path, text)) from error
    except ValueError as error:
        # Quoted, the line shows what an editor hides, such as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().split("\n")[-1]
        raise InputError(
            f"{path} is not valid TOML: {error}: {line!r:.200}. Text needs straight quotes, a path needs "
            f"forward slashes, true and false are lower case, and a key or table may appear once.{earlier}"
        ) from error


def _text_of(path: Path, advice_if_damaged: str) -> str:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is larger than {_MAX_BYTES // 10**6} MB, the limit for a recipe.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError as error:
        raise InputError(f"There is no {path}. `vct107 init {path.parent}` writes one.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.{advice_if_damaged}") from error
