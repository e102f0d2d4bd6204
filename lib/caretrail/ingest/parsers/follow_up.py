"""Derive each patient's follow-up from the dates of birth, death, and the start and end of enrolment."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting
from caretrail.ingest.column_mapping import PATIENT_DATE_ROLES
from caretrail.ingest.encoding import NO_DAY, decode_patients
from caretrail.ingest.parsers.date_resolution import DateResolution, detect_date_resolution
from caretrail.ingest.parsers.dates import EPOCH, compute_date_span, parse_patient_dates
from caretrail.ingest.parsers.periods import Periods, decode_periods
from caretrail.ingest.reading import ColumnValues
from caretrail.ingest.settings import DiagnosisSettings

INFINITE_DAY = 1 << 24
"""A sentinel that is later than any date, and small enough that adding a gap cannot overflow int32."""


def decode_patient_dates(
    arrays: ArrayDict, lookups: ArrayDict, min_time: int, max_time: int
) -> tuple[ArrayDict, ArrayDict, Periods]:
    """Return a partition's dates by patient, its masks of conflicting dates, and its enrolment periods.

    The dates are `birth`, `death`, and the `start` of the first period and `end` of the last. The masks mark
    patients with several dates of `birth` or of `death`. The sentinels `min_time` and `max_time` lie before
    and after every date, and `lookups` has `min_time` for a missing one.
    """

    def decode_earliest(role: str) -> Array:
        times = np.where(lookups[role] == min_time, max_time, lookups[role])
        return decode_patients(arrays, lookups | {role: times}, role, np.minimum, max_time)

    birth = decode_patients(arrays, lookups, "birth_date", np.maximum, min_time)
    death = decode_patients(arrays, lookups, "death_date", np.maximum, min_time)
    death[death == min_time] = max_time
    conflicts = {
        "birth": decode_earliest("birth_date") < birth,
        "death": decode_earliest("death_date") < death,
    }
    periods = decode_periods(arrays, lookups, min_time, max_time)
    first_periods = np.searchsorted(periods.patient, np.arange(len(birth)))
    dates = {
        "birth": np.where(conflicts["birth"], min_time, birth),
        "death": death,
        "start": periods.start[first_periods].astype(np.int32),
        "end": (np.maximum.reduceat(periods.stop, first_periods) - 1).astype(np.int32),
    }
    return dates, conflicts, periods


def get_calendar_year(days: Array | int) -> Array:
    """Convert days since 1970-01-01 to calendar years."""
    return np.asarray(days).astype("datetime64[D]").astype("datetime64[Y]").astype(np.int32) + 1970


def get_year_start_day(years: Array | int) -> Array:
    """Return 1 January of each calendar year, in days since 1970-01-01."""
    return (np.asarray(years) - 1970).astype("datetime64[Y]").astype("datetime64[D]").astype(np.int64)


def convert_date_range(first: date | None, last: date | None) -> tuple[int, int]:
    """Convert to days since 1970-01-01. A missing bound becomes `NO_DAY` or `INFINITE_DAY`."""
    return (first - EPOCH).days if first else NO_DAY, (last - EPOCH).days if last else INFINITE_DAY


def format_day_range(first_day: int, last_day: int) -> str:
    """Format the result of `convert_date_range`. It is empty if both bounds are missing."""
    parts = [] if first_day == NO_DAY else [f"from {np.datetime64(first_day, 'D')}"]
    if last_day != INFINITE_DAY:
        parts.append(f"until {np.datetime64(last_day, 'D')}")
    return " ".join(parts)


def split_year_and_day(days: Array) -> tuple[Array, Array]:
    """Return each day's calendar year and its 0-based index in a leap year, so 1 March is always 60."""
    # Calendar conversion is slow, so it is applied once per day of the range and then looked up.
    first_day = int(days.min(initial=0))
    day_range = np.arange(first_day, int(days.max(initial=0)) + 1)
    years = get_calendar_year(day_range)
    day_of_year = day_range - get_year_start_day(years)
    is_common_year = get_year_start_day(years + 1) - get_year_start_day(years) == 365
    day_of_year += is_common_year & (day_of_year >= 59)
    return years[days - first_day], day_of_year.astype(np.int32)[days - first_day]


class FollowUpIntervals(NamedTuple):
    """The follow-up of a partition's patients, in days since 1970-01-01.

    `birth`, `death`, `entry` and the exclusive `exit` are indexed by patient. `periods` are the intervals at
    risk between entry and exit, and `missed_days` has the total length of the gaps before each period.
    `conflicts` marks patients with several dates of `birth` or of `death`. The latter have no follow-up.

    `observed_periods` are the `periods` before eligibility restricts them. `enrolment` has the periods that
    the input and the settings state, which birth, death, the washout and the events' span do not shorten.
    """

    birth: Array
    death: Array
    entry: Array
    exit: Array
    periods: Periods
    missed_days: Array
    conflicts: ArrayDict
    observed_periods: Periods
    enrolment: Periods

    def intersect_periods(self, other: Periods) -> "FollowUpIntervals":
        """Restrict `periods`, `entry` and `exit` to `other`. If no time remains, `exit` equals `entry`."""
        periods, index = self.periods.compute_intersection(other)
        patients, first_rows = np.unique(periods.patient, return_index=True)
        entry_day = self.entry.copy()
        entry_day[patients] = periods.start[first_rows]
        exit_day = entry_day.copy()
        exit_day[patients] = np.maximum.reduceat(periods.stop, first_rows)
        missed_days = self.missed_days[index]
        return self._replace(entry=entry_day, exit=exit_day, periods=periods, missed_days=missed_days)

    @property
    def died(self) -> Array:
        """Whether each patient's follow-up ended with their death."""
        died = np.zeros(len(self.birth), bool)
        ends_in_death = self.periods.stop == self.death[self.periods.patient] + 1
        died[self.periods.patient[ends_in_death]] = True
        return died

    @property
    def followed_days(self) -> Array:
        """The total length of each patient's periods."""
        return np.bincount(self.periods.patient, self.periods.stop - self.periods.start, len(self.birth))


@dataclass(frozen=True)
class FollowUp:
    """The registry-wide rules from which each patient's follow-up is derived.

    `known_roles` are the patient date roles that have values, and is empty if there are parse `errors`.
    `per_event_roles` vary between a patient's events, so on event rows they describe a stay and are ignored.
    `span` is the registry's first and last day, outside which nobody is at risk. `resolution` is that of the
    event dates. `window` is the result of `convert_date_range` for `follow_up_start` and `follow_up_end`.
    """

    known_roles: frozenset[str]
    per_event_roles: frozenset[str]
    span: tuple[int, int]
    resolution: DateResolution
    washout_days: int
    errors: list[str]
    window: tuple[int, int] = (NO_DAY, INFINITE_DAY)

    @property
    def has_enrolment_limits(self) -> bool:
        """Whether the input or the settings state a start or an end of follow-up."""
        return self.window != (NO_DAY, INFINITE_DAY) or bool(self.known_roles & {"start_date", "end_date"})

    @property
    def limits_text(self) -> str:
        """The `window` in parentheses after a space, for a label. It is empty without a window."""
        text = format_day_range(*self.window)
        return f" ({text})" if text else ""

    @property
    def washout_text(self) -> str:
        """A clause that extends a label's "outside follow-up" to the washout, if there is one."""
        return f", or in a washout of {self.washout_days:,} days" if self.washout_days else ""

    def decode_intervals(self, arrays: ArrayDict, lookups: ArrayDict) -> FollowUpIntervals:
        """Decode a partition's follow-up. The washout shortens every period that does not start at birth."""
        for role in self.per_event_roles:
            is_patient_row = ~arrays[f"{role}_of_event"]
            keys = (role, f"{role}_patient", f"{role}_row")
            arrays = arrays | {key: arrays[key][is_patient_row] for key in keys}
        dates, conflicts, enrolment_periods = decode_patient_dates(arrays, lookups, NO_DAY, INFINITE_DAY)
        birth = dates["birth"]
        start = np.maximum(np.maximum(dates["start"], self.span[0]), birth)
        last_day = np.minimum(np.minimum(dates["end"], self.span[1]), dates["death"])
        exit_day = np.where(conflicts["death"], start, last_day + 1).astype(np.int32)
        periods = enrolment_periods.clip_dates(start, exit_day).merge_overlaps()
        missed_days = periods.compute_missed_time()
        is_first_period = missed_days == 0
        start[periods.patient[is_first_period]] = periods.start[is_first_period]
        entry_day = (start + self.washout_days * (start > birth)).astype(np.int32)
        washout_days = self.washout_days * (periods.start > birth[periods.patient])
        periods = periods._replace(start=periods.start + washout_days)
        has_time = periods.start < periods.stop
        periods = periods.select_rows(has_time)
        if self.has_enrolment_limits:
            window_starts = np.full(len(birth), self.window[0])
            window_stops = np.full(len(birth), self.window[1] + 1)
            enrolment_periods = enrolment_periods.clip_dates(window_starts, window_stops).merge_overlaps()
        return FollowUpIntervals(
            birth=birth,
            death=dates["death"],
            entry=entry_day,
            exit=exit_day,
            periods=periods,
            missed_days=missed_days[has_time],
            conflicts=conflicts,
            observed_periods=periods,
            enrolment=enrolment_periods,
        )


def _compute_registry_span(
    row_counts: Counter[int], resolution: DateResolution, settings: DiagnosisSettings
) -> tuple[int, int]:
    """Return the span from `settings`, which defaults to that of the events, widened to whole periods."""
    days = sorted(row_counts) or [0]
    event_span = compute_date_span(np.array(days), np.array([row_counts[day] or 1 for day in days]))
    period_starts, period_stops = resolution.get_period_bounds(np.array(event_span))
    first_day = int(period_starts[0])
    last_day = int(period_stops[1]) - 1
    start = (settings.follow_up_start - EPOCH).days if settings.follow_up_start else first_day
    end = (settings.follow_up_end - EPOCH).days if settings.follow_up_end else last_day
    if start > last_day or end < first_day:
        raise InputError(
            f"The diagnoses run from {get_calendar_year(first_day)} to {get_calendar_year(last_day)}, "
            "and none is between "
            f"{format_setting('follow_up_start')} and {format_setting('follow_up_end')}."
        )
    return start, end


def parse_follow_up(
    values: ColumnValues, event_days: dict[str, int | None], settings: DiagnosisSettings
) -> tuple[FollowUp, dict[str, dict[str, int]]]:
    """Parse the patient dates. Return the follow-up rules and, by role, each distinct value's day.

    The paper's analysis needs none of these dates, so parse errors are deferred to `FollowUp.errors` for the
    stages that do. So is an error in the sex column if only adjustment, and no stratum, needs it.
    """
    options = {"date_format": settings.date_format, "skip_bad": settings.skip_bad_dates}
    parsed = {
        role: values.parse_role(role, parse_patient_dates, is_required=False, kind=role, **options)
        for role in PATIENT_DATE_ROLES
    }
    deferred_errors = values.deferred_errors
    days_by_role = {role: dict.fromkeys(values.row_counts[role], NO_DAY) for role in PATIENT_DATE_ROLES}
    if not deferred_errors:
        for role, days in parsed.items():
            days_by_role[role] |= {value: day for value, day in days.items() if day is not None}
    dated_roles = {role for role, days in days_by_role.items() if any(day != NO_DAY for day in days.values())}
    # A column describes stays if it varies within over half of the patients who have several event dates.
    totals = values.totals
    per_event_roles = {
        role for role in dated_roles if 2 * totals[f"{role}_varies"] > totals[f"{role}_revisits"]
    }
    other_table_roles = {
        role for name, source in values.sources.items() if name != "events" for role in source.column_names
    }

    row_counts: Counter[int] = Counter()
    for value, day in event_days.items():
        if day is not None:
            row_counts[day] += values.row_counts["date"][value]
    if settings.date_resolution:
        resolution = DateResolution(settings.date_resolution)
    else:
        resolution = detect_date_resolution(row_counts)
    follow_up = FollowUp(
        known_roles=frozenset(dated_roles - (per_event_roles - other_table_roles)),
        per_event_roles=frozenset(per_event_roles),
        span=_compute_registry_span(row_counts, resolution, settings),
        resolution=resolution,
        washout_days=settings.washout_days,
        errors=deferred_errors,
        window=convert_date_range(settings.follow_up_start, settings.follow_up_end),
    )
    return follow_up, days_by_role
