"""Interval arithmetic on follow-up periods, of which a patient may have several."""

from typing import NamedTuple

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.encoding import decode_role

_TIME_BITS = 34


class Periods(NamedTuple):
    """Half-open intervals `[start, stop)`, sorted by `patient` and then by `start`."""

    patient: Array
    start: Array
    stop: Array

    def select_rows(self, mask: Array) -> "Periods":
        return Periods(self.patient[mask], self.start[mask], self.stop[mask])

    def clip_dates(self, min_start: Array, max_stop: Array) -> "Periods":
        """Clip to bounds that are indexed by patient, and drop the periods that become empty."""
        start = np.maximum(self.start, min_start[self.patient])
        stop = np.minimum(self.stop, max_stop[self.patient])
        return Periods(self.patient, start, stop).select_rows(start < stop)

    def select_patients(self, patient_mask: Array) -> "Periods":
        """Select the periods of the patients in `patient_mask`, and renumber those patients from 0."""
        selected = self.select_rows(patient_mask[self.patient])
        return selected._replace(patient=(np.cumsum(patient_mask) - 1)[selected.patient])

    def merge_overlaps(self) -> "Periods":
        """Merge each patient's overlapping or adjacent periods."""
        is_first = np.ones(len(self.patient), bool)
        max_stop_keys = np.maximum.accumulate(_build_sort_keys(self.patient, self.stop))
        is_first[1:] = _build_sort_keys(self.patient, self.start)[1:] > max_stop_keys[:-1]
        first_indices = np.flatnonzero(is_first)
        return Periods(
            self.patient[first_indices],
            self.start[first_indices],
            np.maximum.reduceat(self.stop, first_indices),
        )

    def find_overlaps(self, patient: Array, start: Array, stop: Array) -> Array:
        """Mark each `[start, stop)` that overlaps a period of its `patient`. The periods must be disjoint."""
        start_keys = _build_sort_keys(self.patient, self.start)
        last_index = np.searchsorted(start_keys, _build_sort_keys(patient, stop)) - 1
        # An earlier patient's key is smaller for any time, and so is the sentinel that index -1 selects.
        stop_keys = np.append(_build_sort_keys(self.patient, self.stop), np.iinfo(np.int64).min)
        return stop_keys[last_index] > _build_sort_keys(patient, start)

    def compute_intersection(self, other: "Periods") -> tuple["Periods", Array]:
        """Return the intersection of two sets of disjoint periods, and each part's index in `self`."""
        other_start_keys = _build_sort_keys(other.patient, other.start)
        other_stop_keys = _build_sort_keys(other.patient, other.stop)
        first = np.searchsorted(other_stop_keys, _build_sort_keys(self.patient, self.start), "right")
        counts = np.searchsorted(other_start_keys, _build_sort_keys(self.patient, self.stop)) - first
        index = np.repeat(np.arange(len(counts)), counts)
        other_index = np.repeat(first + counts - np.cumsum(counts), counts) + np.arange(len(index))
        start = np.maximum(self.start[index], other.start[other_index])
        stop = np.minimum(self.stop[index], other.stop[other_index])
        return Periods(self.patient[index], start, stop), index

    def compute_missed_time(self) -> Array:
        """Return, for each period, the total length of the patient's earlier gaps."""
        is_first = np.diff(self.patient, prepend=-1) != 0
        cumulative_gaps = np.cumsum(np.where(is_first, 0, self.start - np.roll(self.stop, 1)))
        return cumulative_gaps - np.maximum.accumulate(np.where(is_first, cumulative_gaps, 0))


def _build_sort_keys(patient: Array, time: Array) -> Array:
    """Pack each pair into one int64 that sorts by patient and then by time."""
    return (patient.astype(np.int64) << _TIME_BITS) + time


def _find_next_time(
    patient: Array, time: Array, other_patient: Array, other_time: Array, default: int
) -> Array:
    """Return, for each `time`, the patient's earliest `other_time` that is not before it, or `default`."""
    other_keys = _build_sort_keys(other_patient, other_time)
    order = np.argsort(other_keys)
    index = np.searchsorted(other_keys[order], _build_sort_keys(patient, time))
    is_same_patient = np.append(other_patient[order], -1)[index] == patient
    return np.where(is_same_patient, np.append(other_time[order], 0)[index], default)


def _drop_shared_times(
    patient: Array, time: Array, other_patient: Array, other_time: Array
) -> tuple[Array, Array]:
    """Drop the `(patient, time)` pairs that occur among the `(other_patient, other_time)` pairs."""
    is_new = ~np.isin(_build_sort_keys(patient, time), _build_sort_keys(other_patient, other_time))
    return patient[is_new], time[is_new]


def _decode_present_dates(
    arrays: ArrayDict, lookups: ArrayDict, role: str, min_time: int
) -> tuple[Array, Array, Array]:
    """Return the row, patient and time of each non-missing date of `role`."""
    time = decode_role(arrays, lookups, role).astype(np.int64)
    is_present = time != min_time
    return arrays[f"{role}_row"][is_present], arrays[f"{role}_patient"][is_present], time[is_present]


def decode_periods(arrays: ArrayDict, lookups: ArrayDict, min_time: int, max_time: int) -> Periods:
    """Return a period for each row with a start or an end, and an unbounded one for a patient without any.

    An unpaired start extends to the patient's next unpaired end, if there is one, and vice versa. The
    sentinels `min_time` and `max_time` lie before and after every date, and `min_time` marks a missing one.
    """
    start_row, start_patient, start = _decode_present_dates(arrays, lookups, "start_date", min_time)
    end_row, end_patient, end = _decode_present_dates(arrays, lookups, "end_date", min_time)
    _, paired_starts, paired_ends = np.intersect1d(
        start_row, end_row, assume_unique=True, return_indices=True
    )
    paired = Periods(start_patient[paired_starts], start[paired_starts], end[paired_ends])
    start_patient, start = _drop_shared_times(start_patient, start, paired.patient, paired.start)
    end_patient, end = _drop_shared_times(end_patient, end, paired.patient, paired.stop)
    inferred_end = _find_next_time(start_patient, start, end_patient, end, max_time)
    # Negating the times turns the search for the next date into one for the previous date.
    inferred_start = -_find_next_time(end_patient, -end, start_patient, -start, -min_time)
    has_no_period = np.ones(len(arrays["is_listed"]), bool)
    has_no_period[np.concatenate([paired.patient, start_patient, end_patient])] = False
    undated_patients = np.flatnonzero(has_no_period)
    periods = Periods(
        np.concatenate([paired.patient, start_patient, end_patient, undated_patients]),
        np.concatenate([paired.start, start, inferred_start, np.full(len(undated_patients), min_time)]),
        np.concatenate([paired.stop, inferred_end, end, np.full(len(undated_patients), max_time)]) + 1,
    )
    return periods.select_rows(np.argsort(_build_sort_keys(periods.patient, periods.start), kind="stable"))
