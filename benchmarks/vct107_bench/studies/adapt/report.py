"""Report what each method of domain adaptation gained over plain training."""

from collections.abc import Iterator

import numpy as np

from vct107_bench.results.blocks import Answer, Block, Heading, points
from vct107_bench.results.comparing import Records, compared
from vct107_bench.results.periods import left_out_detail
from vct107_bench.results.records import grouped
from vct107_bench.studies.adapt.protocols import NEXT_DOMAIN


def report(records: Records) -> Iterator[Block]:
    """Yield a comparison with plain training for each backbone and configuration."""
    for alike in grouped(records, lambda r: (r.backbone, r.revision, r.precision, r.settings["plan"])):
        yield Heading(f"What beats plain training? Adapting on {alike[0].dataset}, with {alike[0].backbone}")
        if alike[0].details["is_planted"]:
            yield Answer("The shift is planted: it shows what a method can do, not what your data needs.")
        penalties = {record.settings.get("penalty") for record in alike} - {None}
        yield from compared(
            alike, NEXT_DOMAIN, "plain", ["sees", "penalty"] if len(penalties) > 1 else ["sees"]
        )
        yield from _diagnostics([fit for record in alike for fit in record.details["found"]])
        if timeline := alike[0].details.get("timeline"):
            yield "Each class weighs the same."
            yield from left_out_detail(
                timeline, "A period is tested on those that count in it and before it."
            )


def _diagnostics(fits: list[dict[str, float]]) -> Iterator[str]:
    """Yield sentences about the methods' own diagnostics, averaged over all fits."""

    def mean(name: str) -> float:
        return float(np.mean([fit[name] for fit in fits if name in fit]))

    if any("sample_size" in fit for fit in fits):
        sizes = mean("effective_sample_size"), mean("sample_size")
        yield "Reweighting's effective sample size is {:,.0f} of {:,.0f} images, on average.".format(*sizes)
    if any("bound" in fit for fit in fits):
        yield (
            f"TransBoost keeps {mean('rounds'):.1f} projections on average. Its training error is "
            f"{points(mean('training_error'))}%, under a bound of {points(min(1, mean('bound')))}%."
        )
    if any(fit.get("environments") == 1 for fit in fits):
        yield "For the first target, IRM has a single environment, and so nothing to compare."
