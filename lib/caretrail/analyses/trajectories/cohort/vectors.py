"""Array operations that build history vectors, in the layout of `kernels.histories`."""

from typing import NamedTuple

import numpy as np

from caretrail.arrays import Array
from caretrail.ingest.parsers.follow_up import INFINITE_DAY
from caretrail.kernels.histories import find_later_entries

# Sorting one integer key that packs several fields is far faster than a lexicographic sort.
_FIELD_BITS = 20
_FIELD_MASK = (1 << _FIELD_BITS) - 1
_DAY_BIAS = 1 << (_FIELD_BITS - 1)  # makes days before 1970 non-negative


class GapLimits(NamedTuple):
    """The inclusive limits on the time between consecutive codes of a trajectory, in the unit of `days`."""

    min_gap: int = 1
    max_gap: int = INFINITE_DAY

    def find_successor_ranges(self, offsets: Array, days: Array) -> tuple[Array, Array]:
        """Return, for each entry, the start and the exclusive stop of the entries that may follow it."""
        starts = find_later_entries(offsets, days, self.min_gap)
        return starts, find_later_entries(offsets, days, self.max_gap + 1)


def _pack_keys(patient: Array, middle: Array, low: Array) -> Array:
    return (patient.astype(np.int64, copy=False) << _FIELD_BITS | middle) << _FIELD_BITS | low


def _unpack_keys(keys: Array) -> tuple[Array, Array, Array]:
    upper = keys >> _FIELD_BITS
    return upper >> _FIELD_BITS, upper & _FIELD_MASK, keys & _FIELD_MASK


def find_visits(patient: Array, day: Array) -> tuple[Array, Array]:
    """Return the distinct (patient, day) pairs, sorted."""
    keys = np.sort(patient.astype(np.int64) << _FIELD_BITS | day + _DAY_BIAS)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return keys >> _FIELD_BITS, (keys & _FIELD_MASK) - _DAY_BIAS


def find_onsets(patient: Array, code: Array, day: Array) -> tuple[Array, Array, Array]:
    """Return the distinct (patient, code) pairs, sorted, and the first day of each."""
    keys = np.sort(_pack_keys(patient, code, day + _DAY_BIAS))
    patient, code, day = _unpack_keys(keys[np.diff(keys >> _FIELD_BITS, prepend=-1) != 0])
    return patient, code, day - _DAY_BIAS


def sort_by_day(patient: Array, code: Array, day: Array) -> tuple[Array, Array, Array]:
    """Return the rows as (patient, day, code), sorted by those fields."""
    patient, day, code = _unpack_keys(np.sort(_pack_keys(patient, day + _DAY_BIAS, code)))
    return patient, day - _DAY_BIAS, code


def find_distinct_rows(patient: Array, day: Array, code: Array) -> tuple[Array, Array, Array, Array]:
    """Return the distinct (patient, day, code) rows, sorted, and each input row's index among them."""
    keys, inverse_index = np.unique(_pack_keys(patient, day + _DAY_BIAS, code), return_inverse=True)
    patient, day, code = _unpack_keys(keys)
    return patient, day - _DAY_BIAS, code, inverse_index


def to_offsets(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def expand_ranges(starts: Array, lengths: Array) -> Array:
    """Concatenate the ranges from each start, as for gathering rows of a ragged array."""
    return np.repeat(starts + lengths - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
