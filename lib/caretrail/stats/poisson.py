"""Exact confidence limits of Poisson counts."""

import numpy as np
from scipy.special import gammaincinv

from caretrail.arrays import Array


def compute_poisson_limits(counts: Array) -> tuple[Array, Array]:
    """Return Garwood's lower and upper 95% limits of each count's mean. Both are NaN for NaN."""
    distinct_counts, inverse_index = np.unique(counts, return_inverse=True)
    lower = np.where(distinct_counts == 0, 0, gammaincinv(np.maximum(distinct_counts, 1), 0.025))
    upper = gammaincinv(distinct_counts + 1, 0.975)
    return lower[inverse_index], upper[inverse_index]
