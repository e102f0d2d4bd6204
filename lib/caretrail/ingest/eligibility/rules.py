"""The kinds of eligibility rule. Each gives the periods in which a partition's patients satisfy it.

Whether a patient satisfies a rule on a day depends on no later record, so no rule creates immortal time.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.eligibility.conditions import MISSING, SATISFIED
from caretrail.ingest.encoding import NO_DAY, decode_patients, decode_role
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.parsers.follow_up import INFINITE_DAY, FollowUpIntervals
from caretrail.ingest.parsers.periods import Periods


class RuleInput(NamedTuple):
    """An encoded partition and its follow-up. `at_index` is true if the rules apply at an index date."""

    arrays: ArrayDict
    intervals: FollowUpIntervals
    at_index: bool

    def build_periods(self, start: Array | int = NO_DAY, stop: Array | int = INFINITE_DAY) -> Periods:
        """Return the period `[start, stop)` of each patient for whom it is not empty."""
        patient = np.arange(len(self.intervals.birth))
        periods = Periods(patient, np.full(len(patient), start), np.full(len(patient), stop))
        return periods.select_rows(periods.start < periods.stop)


class Rule(Protocol):
    def find_periods(self, partition: RuleInput) -> Periods:
        """Return the disjoint periods in which the rule is satisfied."""


@dataclass(frozen=True)
class ConditionRule:
    """A condition on the column of `role`. `lookups` has the result of `evaluate_condition` by value."""

    role: str
    lookups: ArrayDict

    def find_periods(self, partition: RuleInput) -> Periods:
        flags = decode_patients(partition.arrays, self.lookups, self.role, np.bitwise_or, MISSING)
        return partition.build_periods(np.where(flags == SATISFIED, NO_DAY, INFINITE_DAY))


def _add_years(days: Array, year_count: int) -> Array:
    """Return each day's anniversary. That of 29 February is 1 March in a common year."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    later_months = months + np.timedelta64(12 * year_count, "M")
    return (later_months + (dates - months)).astype(np.int64)


@dataclass(frozen=True)
class AgeRule:
    """Inclusive limits on the age in completed years. A patient of unknown age never satisfies them."""

    min_age: int
    max_age: int | None

    def find_periods(self, partition: RuleInput) -> Periods:
        birth = partition.intervals.birth
        start = np.where(birth == NO_DAY, INFINITE_DAY, _add_years(birth, self.min_age))
        stop = INFINITE_DAY if self.max_age is None else _add_years(birth, self.max_age + 1)
        return partition.build_periods(start, stop)


@dataclass(frozen=True)
class CalendarRule:
    first_day: int
    last_day: int

    def find_periods(self, partition: RuleInput) -> Periods:
        return partition.build_periods(self.first_day, self.last_day + 1)


@dataclass(frozen=True)
class PriorObservationRule:
    """Requires `day_count` days of continuous enrolment since birth and since `registry_start_day`."""

    day_count: int
    registry_start_day: int

    def find_periods(self, partition: RuleInput) -> Periods:
        enrolment = partition.intervals.enrolment
        min_start = np.maximum(partition.intervals.birth, self.registry_start_day)
        start = np.maximum(enrolment.start, min_start[enrolment.patient]) + self.day_count
        return enrolment._replace(start=start).select_rows(start < enrolment.stop)


@dataclass(frozen=True)
class DiagnosisRule:
    """Satisfied from the first matching diagnosis if `is_required`, and otherwise until it.

    `lookups` has the days of the role `date`, and for the role `code` whether each value matches. A partition
    may store the result of `find_first_days` under `array_name`, which then takes precedence over its codes.
    """

    is_required: bool
    lookups: ArrayDict
    resolution: DateResolution
    array_name: str

    def find_first_days(self, arrays: ArrayDict) -> Array:
        """Return each patient's first day with a matching diagnosis of any rank, or `INFINITE_DAY`."""
        if self.array_name in arrays:
            return arrays[self.array_name]
        days = decode_role(arrays, self.lookups, "date")
        is_match = decode_role(arrays, self.lookups, "code") & (days != NO_DAY) & (arrays["patient"] >= 0)
        first_days = np.full(len(arrays["is_listed"]), INFINITE_DAY, np.int32)
        np.minimum.at(first_days, arrays["patient"][is_match], days[is_match])
        return first_days

    def find_periods(self, partition: RuleInput) -> Periods:
        first_days = self.find_first_days(partition.arrays)
        bounds = self.resolution.get_period_bounds(first_days)
        starts, stops = np.where(first_days == INFINITE_DAY, INFINITE_DAY, bounds)
        if not self.is_required:
            return partition.build_periods(stop=starts)
        # The qualifying day always has a visit, so as time at risk it would inflate every rate.
        return partition.build_periods(starts if partition.at_index else stops)
