"""The adjusted Rand index (Hubert and Arabie 1985)."""

import numpy as np

from caretrail.arrays import Array


def _count_pairs(counts: Array) -> Array:
    return (counts * (counts - 1) / 2).sum(axis=-1)


def compute_adjusted_rand_index(cell_counts: Array, row_totals: Array, column_totals: Array) -> Array:
    """Return the index from the cells and margins of a contingency table, or 1 where it is 0 / 0.

    Counts lie along the last axis, and any leading axes index separate tables. `cell_counts` may omit
    empty cells, so thousands of clusters need no dense table.
    """
    row_pairs = _count_pairs(row_totals)
    column_pairs = _count_pairs(column_totals)
    all_pairs = _count_pairs(row_totals.sum(axis=-1, keepdims=True))
    expected_pairs = row_pairs * column_pairs / np.maximum(all_pairs, 1)
    max_excess = (row_pairs + column_pairs) / 2 - expected_pairs
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(max_excess > 1e-9, (_count_pairs(cell_counts) - expected_pairs) / max_excess, 1)
