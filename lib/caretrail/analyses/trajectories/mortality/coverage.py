"""Detect the calendar years in which a registry records deaths."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from caretrail.analyses.trajectories.risks.design import has_known_time_at_risk
from caretrail.analyses.trajectories.risks.segments import Births, Calendar, iter_segments
from caretrail.analyses.trajectories.study import Study
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting
from caretrail.execution.partitions import Partition
from caretrail.execution.thresholds import Workload
from caretrail.ingest.encoding import NO_DAY
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.parsers.follow_up import FollowUp, get_calendar_year, get_year_start_day
from caretrail.kernels.segments import AGE_BAND_COUNT, START, STOP

_MAX_UNCOVERED_SHARE = 0.05  # of the expected deaths; above 0, so that stray dates do not hide a gap
_SIGNIFICANCE_LEVEL = 1e-6
_REFERENCE_YEARS = 3
_MAX_EXTENSION_DAYS = 3653  # bounds the calendar if a date of death is a placeholder, such as 9999-12-31


class DeathCoverage(NamedTuple):
    """The days from `start_day` to the exclusive `stop_day` on which follow-up includes deaths.

    The interval is empty if deaths cover no year of follow-up. `is_restricted` if it omits any follow-up.
    """

    start_day: int
    stop_day: int
    is_restricted: bool

    @property
    def years(self) -> list[int] | None:
        """The first and last calendar year, or None if the interval is empty."""
        if self.start_day >= self.stop_day:
            return None
        return [int(get_calendar_year(day)) for day in (self.start_day, self.stop_day - 1)]


def _sum_days_and_deaths(arrays: ArrayDict, follow_up: FollowUp, lookups: ArrayDict) -> Iterator[Partition]:
    """Sum by age band and year over all listed patients, since coverage does not depend on eligibility."""
    intervals = follow_up.decode_intervals(arrays, lookups)
    calendar = Calendar.from_span(follow_up.span, DateResolution())
    is_listed = arrays["is_listed"].astype(bool)
    periods = intervals.periods.select_rows(is_listed[intervals.periods.patient])
    births = Births.from_days(intervals.birth)
    days = np.zeros(calendar.unit_count)
    for segments, units in iter_segments(periods, np.zeros(len(periods.patient)), births, calendar):
        days += np.bincount(units, segments[:, STOP] - segments[:, START], len(days))
    died = intervals.died & is_listed
    death_units = calendar.find_units(intervals.death[died], Births(births.year[died], births.day[died]))
    yield Partition({}, {"days": days, "deaths": np.bincount(death_units, minlength=len(days))})


def _find_last_covered_year(days: Array, deaths: Array, peak_year: int) -> int:
    """Return the first year from `peak_year` on after which deaths stop. Arrays are by `[age band, year]`.

    They stop if the next year, and all later years together, have a negligible share of the deaths that this
    year's rates by age predict, and a binomial test against the `_REFERENCE_YEARS` up to it rules out chance.
    """
    for year in range(peak_year, days.shape[1] - 1):
        reference = slice(max(year + 1 - _REFERENCE_YEARS, 0), year + 1)
        reference_days = days[:, reference].sum(axis=1)
        reference_deaths = deaths[:, reference].sum(axis=1)
        expected = deaths[:, year] / np.maximum(days[:, year], 1) @ days[:, year + 1 :]
        observed = deaths[:, year + 1 :].sum(axis=0)
        max_deaths = _MAX_UNCOVERED_SHARE * expected
        if observed[0] > max_deaths[0] or observed.sum() >= max_deaths.sum():
            continue
        later_days = days[:, year + 1 :].sum(axis=1)
        band_deaths = reference_deaths + deaths[:, year + 1 :].sum(axis=1)
        later_shares = later_days / np.maximum(later_days + reference_days, 1)
        probability = band_deaths @ later_shares / band_deaths.sum()
        if bdtr(observed.sum(), band_deaths.sum(), probability) < _SIGNIFICANCE_LEVEL:
            return year
    return days.shape[1] - 1


def find_covered_years(days: Array, deaths: Array) -> tuple[int, int]:
    """Return the indices of the first and last year with recorded deaths, from `[age band, year]` sums."""
    # Mortality falls over tenfold after infancy, which in a birth cohort would look like the end of coverage.
    days, deaths = days[1:], deaths[1:]
    last_index = days.shape[1] - 1
    peak_year = int(deaths.sum(axis=0).argmax())
    first_year = last_index - _find_last_covered_year(days[:, ::-1], deaths[:, ::-1], last_index - peak_year)
    return first_year, _find_last_covered_year(days, deaths, peak_year)


def _detect_death_years(study: Study) -> tuple[int, int]:
    rules = study.cohort.rules
    first_day, last_day = rules.follow_up.span
    # Deaths outside the span are evidence too: follow-up may lie wholly in years without any.
    death_days = rules.lookups["death_date"][rules.lookups["death_date"] != NO_DAY]
    span = (
        max(int(death_days.min(initial=first_day)), first_day - _MAX_EXTENSION_DAYS),
        min(int(death_days.max(initial=last_day)), last_day + _MAX_EXTENSION_DAYS),
    )
    follow_up = replace(rules.follow_up, span=span, washout_days=0)
    backend = study.context.executor.select_backend(Workload.DIAGNOSES, study.registry.event_count)
    sum_partition = partial(_sum_days_and_deaths, follow_up=follow_up, lookups=rules.lookups)
    totals = backend.map_partitions(study.registry.partitions, sum_partition).sum_summaries()
    days, deaths = (totals[name].reshape(AGE_BAND_COUNT, -1) for name in ("days", "deaths"))
    first_index, last_index = find_covered_years(days, deaths)
    first_year = int(get_calendar_year(span[0]))
    return first_year + first_index, first_year + last_index


def find_death_coverage(study: Study) -> DeathCoverage | None:
    """Return the part of follow-up in which deaths were recorded, or None if mortality is unknown.

    The settings `first_death_year` and `last_death_year` override what one pass over the registry detects.
    """
    follow_up = study.cohort.rules.follow_up
    settings = study.context.settings
    if "death_date" not in follow_up.known_roles or not has_known_time_at_risk(follow_up):
        return None
    first_year, last_year = settings.first_death_year, settings.last_death_year
    first_span_year, last_span_year = get_calendar_year(np.array(follow_up.span)).tolist()
    if (first_year or first_span_year) > last_span_year or (last_year or last_span_year) < first_span_year:
        raise InputError(
            f"Follow-up runs from {first_span_year} to {last_span_year}, and none of those years is between "
            f"{format_setting('first_death_year')} and {format_setting('last_death_year')}."
        )
    if first_year is None or last_year is None:
        detected_first_year, detected_last_year = _detect_death_years(study)
        first_year = first_year or detected_first_year
        last_year = last_year or detected_last_year
    start_day = max(int(get_year_start_day(first_year)), follow_up.span[0])
    stop_day = min(int(get_year_start_day(last_year + 1)), follow_up.span[1] + 1)
    is_restricted = first_year > first_span_year or last_year < last_span_year
    return DeathCoverage(start_day, max(stop_day, start_day), is_restricted)
