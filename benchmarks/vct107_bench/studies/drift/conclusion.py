"""What the drift study found, in plain words."""

from collections.abc import Sequence

from vct107.utils.console import count, some
from vct107_bench.results.blocks import hundredths, with_interval
from vct107_bench.results.classes import in_class_order
from vct107_bench.results.records import ResultRecord
from vct107_bench.studies.drift.points import differs

# The energy distance responds to any change of a distribution, and has no setting.
_PREFERRED = ("energy", "fid", "sinkhorn", "centroid")


def deciding_record(run: Sequence[ResultRecord]) -> ResultRecord:
    """Return the record that the conclusion goes by. The clearest of four would raise more false alarms."""
    return min(run, key=lambda record: (*_PREFERRED, record.method).index(record.method))


def conclusion(record: ResultRecord) -> str:
    """Say which classes drift, and whether their distance grows with time and foretells their loss."""
    points, opening = record.details["classes"], f"By the {record.method} distance,"
    tested = {point["name"] for point in points if point["testable"]}
    if not tested:
        return f"{opening} there are too few owners to tell drift from a change of owners."
    classes = count(len(tested), "class", "classes")
    drifting = in_class_order({point["name"] for point in points if differs(point)})
    if not drifting:
        return (
            f"{opening} no drift is shown in the {classes} tested, since shuffled owners give distances as "
            "large. A drift that is small beside the differences between owners is not ruled out."
        )
    sentences = [f"{opening} drift is shown in {len(drifting):,} of the {classes} tested ({some(drifting)})."]
    if "rho_gap" in record.metrics:
        sentences.append(_trend(record, "rho_gap", "periods that are further apart differ {}"))
    if "rho_loss" in record.metrics:
        sentences.append(_trend(record, "rho_loss", "a class that moves further loses {} accuracy"))
    return " ".join(sentences)


def _trend(record: ResultRecord, metric: str, claim: str) -> str:
    """Say what a correlation shows. `claim` has a gap for "more" or "less"."""
    interval = record.details["intervals"].get(metric)
    rho = with_interval(record.metrics[metric], interval, hundredths)
    if interval and interval[0] > 0:
        return f"{claim.format('more').capitalize()}: the correlation is {rho}."
    if interval and interval[1] < 0:
        return f"{claim.format('less').capitalize()}: the correlation is {rho}."
    return f"It stays open whether {claim.format('more')}: the correlation is {rho}."
