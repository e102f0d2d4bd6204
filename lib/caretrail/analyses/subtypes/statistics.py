"""Exact statistics of numeric columns by subtype (the paper's Table 4)."""

from itertools import pairwise

import numpy as np
import pandas as pd

from caretrail.arrays import Array


def _describe_groups(values: Array, group_index: Array) -> pd.DataFrame:
    """Return a row of statistics for each non-empty group, indexed by group."""
    sizes = np.bincount(group_index)
    groups = np.flatnonzero(sizes)
    if len(groups) > 1:  # NumPy uses a radix sort for keys of up to 16 bits
        values = values[np.argsort(group_index.astype(np.min_scalar_type(len(sizes))), kind="stable")]
    values = values.copy()
    sizes = sizes[groups]
    starts = np.cumsum(sizes) - sizes
    for start, stop in pairwise([*starts.tolist(), len(values)]):
        values[start:stop].sort()  # this also makes the floating-point sums independent of row order
    means = np.add.reduceat(values, starts) / sizes
    squares = np.add.reduceat((values - np.repeat(means, sizes)) ** 2, starts)
    columns = {"known": sizes, "mean": means, "sd": np.sqrt(squares / np.where(sizes > 1, sizes - 1, np.nan))}
    for name, quantile in (("minimum", 0), ("q1", 0.25), ("median", 0.5), ("q3", 0.75), ("maximum", 1)):
        ranks, fractions = np.divmod(quantile * (sizes - 1), 1)
        lower_index = starts + ranks.astype(int)
        lower, upper = values[lower_index], values[lower_index + (fractions > 0)]
        columns[name] = lower + fractions * (upper - lower)
    return pd.DataFrame(columns, groups)


def describe_by_subtype(name: str, values: Array, row_subtypes: Array) -> pd.DataFrame:
    """Return a row for the cohort, and then one per subtype. `row_subtypes` is -1 for an excluded row."""
    is_known = (row_subtypes >= 0) & ~np.isnan(values)
    values, row_subtypes = values[is_known], row_subtypes[is_known]
    by_subtype = _describe_groups(values, row_subtypes)
    overall = _describe_groups(values, np.zeros_like(row_subtypes))
    return pd.concat([overall, by_subtype.assign(subtype=by_subtype.index + 1)]).assign(column=name)
