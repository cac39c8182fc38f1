"""A protocol says how records are scored, ranked and reported, so that this package need know no study.

The command line imports this module when it starts, so it imports no library.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

if TYPE_CHECKING:
    from vct107_bench.results.blocks import Block
    from vct107_bench.results.records import ResultRecord

Weighting = Literal["pooled", "periods", "later_periods", "period_pairs"]
Report = Callable[[Sequence["ResultRecord"]], Iterable["Block"]]


class Term(NamedTuple):
    """A metric in words: its name in a table, a sentence that says what it is, and its unit."""

    title: str
    meaning: str = ""
    unit: str = "%"  # A difference of two accuracies is in "points". A metric in `unscaled` has no unit.


_ACCURACY = Term("accuracy", "The share of the test images that are labelled correctly.")


@dataclass(frozen=True)
class Protocol:
    """The rules by which a study's records are scored, ranked and reported.

    Parameters
    ----------
    name : str
        The value of the records' ``protocol`` field.
    version : int, default=1
        The version that new records carry. Raise it when their scores stop being comparable with older
        ones. Each version gets a leaderboard of its own.
    study : str, optional
        The value of the records' ``study`` field. The registry fills it in.
    metrics : tuple of str, default=("accuracy",)
        The columns of the leaderboard. The first that all entries have ranks them, highest first.
    unscaled : tuple of str, default=()
        The metrics that are shown as they are. All others are fractions, and are shown in percent.
    weighting : {"pooled", "periods", "later_periods", "period_pairs"}, optional
        How the first metric, an accuracy, weighs test images. The leaderboard computes that metric again
        from the stored predictions with these weights, which also give its interval.

        - "pooled": the test images of all periods form one set.
        - "periods": each period weighs the same.
        - "later_periods": each period but the first weighs the same.
        - "period_pairs": each pair of a training and a test period weighs the same, on the classes
          that both have.

        By default, a first metric named "accuracy" is pooled. Any other is taken as it was stored, and its
        interval comes from the seeds.
    ranked : bool, default=True
        Whether the records compare methods, and so get a leaderboard.
    report : callable or str, optional
        A function from records to headings, sentences, tables and plots, or its address as
        ``"module:function"``, which delays the import. By default, the report is a table of the metrics.
    across_datasets : bool, default=False
        Whether `report` gets the records of all datasets at once, rather than one release's at a time.
    title : str, optional
        What the records are about, in a few words, for the heading of their leaderboard. By default, `study`.
    about : str, optional
        A sentence that says what was done, which stands above the tables.
    terms : dict of str to Term, optional
        The metrics in words. One that has none is shown under its name.
    explained : dict of str to str, optional
        A sentence for each name of a method or a setting that needs one.

    Examples
    --------
    >>> protocol = Protocol("few-shot", study="my-study")
    >>> protocol.record_fields
    {'study': 'my-study', 'protocol': 'few-shot', 'protocol_version': 1}
    """

    name: str
    version: int = 1
    _: KW_ONLY
    study: str | None = None
    metrics: tuple[str, ...] = ("accuracy",)
    unscaled: tuple[str, ...] = ()
    weighting: Weighting | None = None
    ranked: bool = True
    report: Report | str | None = None
    across_datasets: bool = False
    title: str = ""
    about: str = ""
    terms: Mapping[str, Term] = field(default_factory=dict, hash=False)
    explained: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.weighting not in (None, *get_args(Weighting)):
            known = ", ".join(get_args(Weighting))
            raise ValueError(f"weighting should be one of {known}, not {self.weighting!r}.")
        if not isinstance(self.metrics, tuple):
            raise TypeError(f"metrics should be a tuple of names, not {self.metrics!r}.")

    def term(self, metric: str) -> Term:
        """Return a metric in words."""
        term = self.terms.get(metric, _ACCURACY if metric == "accuracy" else Term(metric))
        return term._replace(unit="") if metric in self.unscaled else term

    def column(self, metric: str) -> str:
        """Return the name of a metric's column, with its unit."""
        title, _, unit = self.term(metric)
        return f"{title} ({unit})" if unit else title

    @property
    def record_fields(self) -> dict[str, Any]:
        """The fields by which a record names this protocol."""
        return {"study": self.study, "protocol": self.name, "protocol_version": self.version}

    @property
    def image_weighting(self) -> Weighting | None:
        """The weighting in force, or None if the ranking metric cannot be computed from predictions."""
        if self.weighting is None and self.metrics[:1] == ("accuracy",):
            return "pooled"
        return self.weighting


def protocol_of(record: "ResultRecord", protocols: Sequence[Protocol]) -> Protocol:
    """Return the protocol that a record follows, in whichever version.

    A record of an unknown protocol is ranked as its study's others are. One of an unknown study is ranked
    by the first metric that it stores.
    """
    for protocol in protocols:
        if protocol.name == record.protocol and protocol.study in (record.study, None):
            return protocol
    for protocol in protocols:
        if protocol.study == record.study and protocol.ranked:
            return replace(protocol, name=record.protocol, report=None, across_datasets=False, about="")
    return Protocol(record.protocol, record.protocol_version, study=record.study, metrics=())
