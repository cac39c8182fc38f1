"""Choose which images of a large archive to read, from its list alone.

A stratum is one class of one period, where unlabelled images are a class, and those that the model was
trained on stand apart. So no class is lost, and the archive's counts follow exactly from the sample.
"""

import numpy as np
from numpy.typing import NDArray

from vct107_bench.auditing.findings.scores import own_period, well_labelled
from vct107_bench.auditing.sample import Sample
from vct107_bench.auditing.table import AuditTable, Floats, Mask, Rows
from vct107_bench.data.sampling import ranks_within

_SCORED, _UNLABELLED, _TRAINED_ON = _KINDS = range(3)
_MOST_OF_A_KIND = 1 / 3  # Of all the images, in one period. 10,000 give a loss to about one point.
_FEWEST_OF_A_KIND = 50


def draw_images(table: AuditTable, max_images: int, is_listed: Mask) -> tuple[Mask, Sample]:
    """Return which rows to read, and what they stand for. Those that are listed to be labelled are all read.

    A hash of its id is a row's lot, so a rerun on grown data draws mostly the same rows.
    """
    kind = np.where(table.is_trained_on, _TRAINED_ON, np.where(table.is_labelled, _SCORED, _UNLABELLED))
    shape = len(table.periods), len(_KINDS), len(table.classes) + 1
    stratum = np.ravel_multi_index((table.period, kind, table.label + 1), shape)
    is_kept = is_listed & (kind == _UNLABELLED)
    stratum[is_kept] = np.prod(shape)
    sizes = np.bincount(stratum, minlength=np.prod(shape) + 1)
    drawn = np.append(_allocate(table, sizes[:-1].reshape(shape), max_images), sizes[-1])

    by_lot, rank = np.argsort(table.id.hashes()), np.empty(len(table), np.intp)
    rank[by_lot] = ranks_within(stratum[by_lot])
    is_drawn = rank < drawn[stratum]
    stratum, rank = stratum[is_drawn], rank[is_drawn]
    lot = (rank + 0.5) / sizes[stratum]
    return is_drawn, Sample(sizes[stratum] / drawn[stratum], lot, table.is_trained_on[is_drawn])


def sample_note(n_drawn: int, n_rows: int) -> str:
    return (
        f"A random sample of {n_drawn:,} of the {n_rows:,} images was read, with every class of each period, "
        "and with most from the two periods that are compared. Counts and shares are those of all the "
        "images. A higher --max-images reads more."
    )


def _allocate(table: AuditTable, sizes: NDArray[np.intp], max_images: int) -> NDArray[np.intp]:
    """Return how many rows to draw of each stratum. Both arrays have the shape (periods, kinds, labels)."""
    totals = sizes.sum(axis=2)
    wanted = np.minimum(totals, _MOST_OF_A_KIND * max_images)
    quotas = _shared_out(max_images, wanted.ravel(), _priorities(table, totals > 0).ravel())
    quotas = np.maximum(quotas.reshape(totals.shape), np.minimum(totals, _FEWEST_OF_A_KIND))
    drawn = np.zeros_like(sizes)
    for period, kind in np.argwhere(totals):
        drawn[period, kind] = _by_class(quotas[period, kind], sizes[period, kind])
    return drawn


def _priorities(table: AuditTable, has_rows: Mask) -> Floats:
    """Give each of the verdict's two periods as much as all the rest. The images to label come next."""
    own = own_period(table)
    later = well_labelled(table, [period for period in table.periods_of(table.is_scored) if period > own])
    compared = [own, *later[-1:]]
    n_others = int(has_rows.sum() - has_rows[compared, _SCORED].sum())
    priorities = np.ones(has_rows.shape)
    priorities[[own, -1], _UNLABELLED] = max(1, n_others / 4)
    priorities[compared, _SCORED] = max(1, priorities[has_rows].sum() - has_rows[compared, _SCORED].sum())
    return priorities


def _by_class(quota: float, sizes: Rows) -> Rows:
    """Share half by the classes' sizes, for plain accuracy, and half alike, for the verdict."""
    by_size = sizes * quota / 2 / sizes.sum()
    alike = _shared_out(quota / 2, sizes - by_size, np.ones(len(sizes)))
    return np.asarray(np.minimum(sizes, np.maximum(1, np.round(by_size + alike))).astype(np.intp))


def _shared_out(total: float, wanted: Floats, priorities: Floats) -> Floats:
    """Share a total by priority, and pass on what is more than one wants."""
    order = np.argsort(wanted / priorities)
    levels = (wanted / priorities)[order]
    totals = np.cumsum(wanted[order]) + levels * (priorities.sum() - np.cumsum(priorities[order]))
    return np.asarray(np.minimum(wanted, np.interp(total, [0, *totals], [0, *levels]) * priorities))
