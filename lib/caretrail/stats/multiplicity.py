"""Multiple-testing correction on the log10 scale, where very small p-values do not underflow."""

import numpy as np

from caretrail.arrays import Array


def compute_log10_q(log10_p: Array, test_count: int) -> Array:
    """Return log10 of the Benjamini-Hochberg q-values of `log10_p`, among `test_count` tests.

    Tests that are not in `log10_p` count as p = 1. Tests are selected by a cut-off on their own counts, so
    correcting for the selected tests alone would be anti-conservative.
    """
    order = np.argsort(log10_p, kind="stable")
    scaled = log10_p[order] + np.log10(max(test_count, 1) / np.arange(1, len(order) + 1))
    adjusted = np.empty(len(log10_p))
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=0)
    return adjusted
