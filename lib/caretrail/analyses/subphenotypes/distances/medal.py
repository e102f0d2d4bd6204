"""The medication alignment distance, MedAl, summed over features."""

from functools import partial

import numpy as np

from caretrail.analyses.subphenotypes.sequences import Sequences, find_unique_rows
from caretrail.arrays import Array, map_in_threads
from caretrail.errors import InputError, format_setting
from caretrail.kernels.medal import LANE_COUNT, add_submatrix, fill_gap_counts

_MAX_CELLS = 2 * 10**12


def factorize_feature_series(binary: Sequences) -> list[tuple[Array, Array]]:
    """Return each feature's unique time series and inverse index. Raise if there are too many to align."""
    factorized = [find_unique_rows(column[binary.symbols]) for column in binary.slots.T]
    if (cell_count := sum(series.size**2 for series, _ in factorized)) > _MAX_CELLS:
        raise InputError(
            f"MedAl would fill {cell_count:,} cells, and the limit is {_MAX_CELLS:,}. Remove medal from "
            f"{format_setting('compare_with')}, lower {format_setting('sample')}, or raise "
            f"{format_setting('slot_hours')}."
        )
    return factorized


def _fill_block(states: Array, gap_counts: Array, start: int) -> None:
    fill_gap_counts(states, start, min(start + LANE_COUNT, len(states)), gap_counts)


def compute_medal_matrix(binary: Sequences) -> Array:
    """Return the distances, averaged over both orders of each pair and multiplied by 4 to give integers."""
    total = np.zeros((len(binary), len(binary)), np.int32)
    for series, inverse_index in factorize_feature_series(binary):
        states = series.copy()
        states[:, 1:] += 2 * series[:, :-1]
        gap_counts = np.empty((len(series), len(series)), np.int16)
        map_in_threads(partial(_fill_block, states, gap_counts), range(0, len(states), LANE_COUNT))
        add_submatrix(total, gap_counts, inverse_index.astype(np.uint32))
    return total + total.T
