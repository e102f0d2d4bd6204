"""Detect dates that are coarsened to a month, quarter or year, and convert dates to a discrete time axis."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from caretrail.arrays import Array
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR

MONTHS_PER_PERIOD = {"day": 0, "month": 1, "quarter": 3, "half-year": 6, "year": 12}
_MIN_ROWS = 30
_POSITION_TOLERANCE_DAYS = 2
_SPIKE_FACTOR = 5
_MIN_SPIKE_SHARE = 0.1


class DateResolution(NamedTuple):
    """The calendar period that a date represents, and an integer time axis of *ticks*.

    At a resolution of one day, a tick is a day. At a coarser one it is half a period, and a date falls on the
    first tick of its period. Either way, time at risk ends one tick after the outcome.
    """

    name: str = "day"

    @property
    def months(self) -> int:
        return MONTHS_PER_PERIOD[self.name]

    @property
    def period_ticks(self) -> int:
        return 2 if self.months else 1

    @property
    def tick_days(self) -> float:
        return DAYS_PER_YEAR * self.months / 24 if self.months else 1

    def _get_period_indices(self, days: Array) -> Array:
        return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) // self.months

    def get_period_bounds(self, days: Array) -> tuple[Array, Array]:
        """Return the first day of each day's period, and the first day of the next period."""
        if not self.months:
            return days, days + 1
        first_months = self._get_period_indices(days) * self.months
        bounds = np.array([first_months, first_months + self.months])
        starts, stops = bounds.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
        return starts, stops

    def to_ticks(self, days: Array) -> Array:
        """Return the tick of each date."""
        return (2 * self._get_period_indices(days) if self.months else days).astype(np.int32)

    def to_start_ticks(self, start_days: Array) -> Array:
        """Convert starts of follow-up. A partly covered period is excluded, as a washout requires."""
        return self.to_ticks(start_days - 1) + self.period_ticks

    def to_stop_ticks(self, stop_days: Array) -> Array:
        """Convert exclusive ends of follow-up. An end in a period's first half covers one of its ticks."""
        if not self.months:
            return stop_days.astype(np.int32)
        period_starts, period_stops = self.get_period_bounds(stop_days - 1)
        is_in_second_half = 2 * (stop_days - period_starts) > period_stops - period_starts
        return (self.to_ticks(period_starts) + 1 + is_in_second_half).astype(np.int32)

    def to_lag_ticks(self, min_days: int, max_days: int) -> tuple[int, int]:
        """Round inclusive limits on a gap to full periods, in ticks. The exposure's period is excluded."""
        min_periods = max(round(min_days / (self.tick_days * self.period_ticks)), 1)
        max_periods = max(round(max_days / (self.tick_days * self.period_ticks)), min_periods)
        return min_periods * self.period_ticks, (max_periods + 1) * self.period_ticks - 1


def _count_heaped_rows(days: Array, row_counts: Array, resolution: DateResolution) -> int:
    """Count the rows on each period's modal date, if it has the dominant offset from the start or end."""
    starts, stops = resolution.get_period_bounds(days)
    order = np.lexsort((days, -row_counts, starts))
    modal_indices = order[np.unique(starts[order], return_index=True)[1]]
    heaped_rows = 0
    for offsets in ((days - starts)[modal_indices], (stops - days)[modal_indices]):
        is_near = np.abs(offsets[:, None] - np.unique(offsets)) <= _POSITION_TOLERANCE_DAYS
        repeated_positions = is_near[:, is_near.sum(axis=0) > 1]
        heaped_rows = max(heaped_rows, (row_counts[modal_indices] @ repeated_positions).max(initial=0))
    return heaped_rows


def _find_longest_period(days: Array, row_counts: Array, min_rows: float) -> DateResolution | None:
    """Return the longest period whose heaped rows exceed both `min_rows` and 70% of the maximum.

    A period twice as long as the true one has about half as many heaped rows, so the 70% excludes it.
    """
    candidates = [DateResolution(name) for name, months in MONTHS_PER_PERIOD.items() if months]
    counts = {candidate: _count_heaped_rows(days, row_counts, candidate) for candidate in candidates}
    min_rows = max(min_rows, 0.7 * max(counts.values()))
    return next((candidate for candidate in candidates[::-1] if counts[candidate] > min_rows), None)


def detect_date_resolution(rows_by_day: Mapping[int, int]) -> DateResolution:
    """Return the period in which one day holds over half of the rows, or else spikes hold over 10%.

    Treating exact dates as coarse costs only precision, while the reverse biases the ratios.
    """
    days = np.array(list(rows_by_day), np.int64)
    row_counts = np.array(list(rows_by_day.values()), np.int64)
    total_rows = row_counts.sum()
    if total_rows < _MIN_ROWS:
        return DateResolution()
    if resolution := _find_longest_period(days, row_counts, total_rows / 2):
        return resolution
    is_spike = row_counts >= _SPIKE_FACTOR * np.median(row_counts)
    spike_counts = row_counts * is_spike
    return _find_longest_period(days, spike_counts, _MIN_SPIKE_SHARE * total_rows) or DateResolution()
