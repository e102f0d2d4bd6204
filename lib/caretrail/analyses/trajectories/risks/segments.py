"""Cut periods of follow-up into segments, each within one calendar year and one band of age."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from caretrail.arrays import Array
from caretrail.ingest.encoding import NO_DAY
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.parsers.follow_up import get_calendar_year, get_year_start_day, split_year_and_day
from caretrail.ingest.parsers.periods import Periods
from caretrail.kernels.segments import AGE_BAND_COUNT, cut_segments

_BATCH_SEGMENTS = 2_000_000


class RaggedTicks(NamedTuple):
    """Each patient's ascending ticks, from `offsets[patient]` to `offsets[patient + 1]`."""

    offsets: Array
    ticks: Array

    @classmethod
    def create_empty(cls, patient_count: int) -> "RaggedTicks":
        return cls(np.zeros(patient_count + 1, np.int64), np.zeros(0, np.int32))


class Births(NamedTuple):
    """Each patient's `year` of birth, and their birthday as a `day` of a leap year. Year 0 is unknown."""

    year: Array
    day: Array

    @classmethod
    def from_days(cls, birth_days: Array) -> "Births":
        is_known = birth_days != NO_DAY
        year, day = split_year_and_day(birth_days * is_known)
        return cls((year * is_known).astype(np.int16), day.astype(np.int16))


class Calendar(NamedTuple):
    """The registry's years. Units are as in `kernels.segments`, with an unknown age in the last band."""

    first_year: int
    year_count: int
    resolution: DateResolution

    @classmethod
    def from_span(cls, span: tuple[int, int], resolution: DateResolution) -> "Calendar":
        first_year, last_year = get_calendar_year(np.array(span)).tolist()
        return cls(first_year, last_year - first_year + 1, resolution)

    @property
    def unit_count(self) -> int:
        return AGE_BAND_COUNT * self.year_count

    @property
    def year_start_days(self) -> Array:
        return get_year_start_day(self.first_year + np.arange(self.year_count + 1))

    def find_years(self, ticks: Array) -> Array:
        """Return each tick's year, counted from `first_year`. One outside the calendar gets the nearest."""
        year_starts = self.resolution.to_ticks(self.year_start_days)
        year_by_tick = np.repeat(np.arange(self.year_count, dtype=np.int32), np.diff(year_starts))
        return year_by_tick[(ticks - year_starts[0]).clip(0, len(year_by_tick) - 1)]

    def build_birthday_ticks(self) -> Array:
        """Return the tick of each `[year, day of a leap year]`. In other years, 29 February is 1 March."""
        start_days = self.year_start_days[:, None]
        days = np.arange(366)
        is_past_missing_day = (days >= 60) & (np.diff(start_days, axis=0) == 365)
        return self.resolution.to_ticks(start_days[:-1] + days - is_past_missing_day)

    def find_units(self, ticks: Array, births: Births) -> Array:
        years = self.find_years(ticks)
        is_before_birthday = ticks < self.build_birthday_ticks()[years, births.day]
        ages = self.first_year + years - births.year - is_before_birthday
        return (ages // 5).clip(0, AGE_BAND_COUNT - 1) * self.year_count + years


def iter_segments(
    periods: Periods,
    groups: Array,
    births: Births,
    calendar: Calendar,
    *,
    histories: RaggedTicks | None = None,
    diseases: RaggedTicks | None = None,
    owns_unit: Array | None = None,
) -> Iterator[tuple[Array, Array]]:
    """Cut `periods`, given in ticks, and yield `segments` and `cells` as `cut_segments` defines them.

    Each batch has all the segments of some years, so no cell spans two. `groups` are by period.
    """
    histories = histories or RaggedTicks.create_empty(len(births.year))
    diseases = diseases or RaggedTicks.create_empty(len(births.year))
    disease_counts = np.diff(diseases.offsets)
    year_starts = calendar.resolution.to_ticks(calendar.year_start_days)
    owns_unit = np.ones(calendar.unit_count, bool) if owns_unit is None else owns_unit
    first_ages = calendar.first_year - births.year.astype(np.int32)
    age_arrays = (first_ages, births.day, year_starts, calendar.build_birthday_ticks(), owns_unit)
    patients = periods.patient.astype(np.int32)
    batch_years = min(max(_BATCH_SEGMENTS // max(len(patients), 1), 1), calendar.year_count)
    # Only the pages that the kernel writes take memory.
    capacity = len(patients) * (batch_years + batch_years // 5 + 1) + int(disease_counts[patients].sum())
    for first_year in range(0, calendar.year_count, batch_years):
        starts = np.maximum(periods.start, year_starts[first_year]).astype(np.int32)
        stop_year = min(first_year + batch_years, calendar.year_count)
        stops = np.minimum(periods.stop, year_starts[stop_year]).astype(np.int32)
        segments = np.empty((capacity, 4), np.int32)
        cells = np.empty(capacity, np.int64)
        count_limit = int(disease_counts.max(initial=0)) + 1
        count = cut_segments(
            patients,
            starts,
            stops,
            groups.astype(np.int64),
            *histories,
            *diseases,
            count_limit,
            *age_arrays,
            segments,
            cells,
        )
        if count:
            yield segments[:count], cells[:count]
