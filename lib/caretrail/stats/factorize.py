"""Numbering of the distinct rows of an integer table, faster than `numpy.unique(axis=0)`."""

from collections.abc import Iterable

import numpy as np

from caretrail.arrays import Array

_MAX_KEY = 1 << 62
_MAX_LOOKUP_ENTRIES_PER_ROW = 8


def factorize_rows(columns: Iterable[Array], row_count: int, *, sort: bool = False) -> tuple[Array, Array]:
    """Return each row's index among the distinct rows, and the first occurrence of each distinct row.

    `columns` hold small non-negative integers. Distinct rows are numbered from 0 in order of appearance,
    or in lexicographic order if `sort` is true.
    """
    keys = np.zeros(row_count, np.int64)
    key_limit = 1
    for column in columns:
        level_count = int(column.max(initial=0)) + 1
        if key_limit * level_count >= _MAX_KEY:
            keys = _factorize_keys(keys, key_limit, sort)
            key_limit = row_count
        keys *= level_count
        keys += column
        key_limit *= level_count
    inverse_index = _factorize_keys(keys, key_limit, sort)
    first_rows = np.empty(inverse_index.max(initial=-1) + 1, np.int64)
    first_rows[inverse_index[::-1]] = np.arange(row_count - 1, -1, -1)  # The last assignment prevails.
    return inverse_index, first_rows


def _factorize_keys(keys: Array, key_limit: int, sort: bool) -> Array:
    if not sort:
        import pandas as pd  # Callers that sort need not pay for this import.

        return pd.factorize(keys)[0]
    if key_limit > _MAX_LOOKUP_ENTRIES_PER_ROW * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    is_present = np.zeros(key_limit, bool)  # A small lookup table is faster than sorting.
    is_present[keys] = True
    return (np.cumsum(is_present) - 1)[keys]
