"""Excess kurtosis, without the import time of `scipy.stats`."""

import numpy as np

from caretrail.arrays import Array


def compute_excess_kurtosis(second_moment: Array, fourth_moment: Array) -> Array:
    """Return Fisher's kurtosis from central moments, without bias correction. It is NaN without variance."""
    return fourth_moment / np.where(second_moment > 0, second_moment, np.nan) ** 2 - 3
