"""Cap the number of embeddings that an audit holds, by a random sample of each period."""

import numpy as np
import pandas as pd

from vct107_bench.auditing.table import Mask
from vct107_bench.data.stores import Texts

MAX_ROWS_PER_PERIOD = 10_000


def is_beyond_sample(ids: Texts, period: Texts, is_labelled: Mask, is_test: Mask) -> Mask:
    """Tell which rows do not fit. Labelled, unlabelled and test rows each have the limit to themselves.

    A hash of its id is a row's lot, so new rows displace few old ones, and none in other periods.
    """
    lots = pd.Series(pd.util.hash_array(ids))
    ranks = lots.groupby([pd.factorize(period)[0], is_labelled, is_test]).rank(method="first")
    return np.asarray(ranks > MAX_ROWS_PER_PERIOD)


def sample_note() -> str:
    return (
        f"To bound memory, a period keeps a random sample of {MAX_ROWS_PER_PERIOD:,} labelled images, "
        "and as many of its test images and of those without a label."
    )
