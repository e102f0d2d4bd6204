"""The patients with a first diagnosis in each calendar year."""

import numpy as np

from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.arrays import Array
from caretrail.ingest.encoding import NO_DAY
from caretrail.ingest.parsers.follow_up import FollowUp, get_calendar_year, split_year_and_day

_MIN_SHIFTED_YEAR = 2100  # MIMIC shifts each patient's dates to this year or later
_YEAR_LIMIT = 10_000  # exceeds every year of four digits


def has_shifted_dates(follow_up: FollowUp) -> bool:
    """Return whether the dates were shifted into the future for de-identification."""
    return int(get_calendar_year(follow_up.span[1])) >= _MIN_SHIFTED_YEAR


def has_calendar_dates(rules: CohortRules) -> bool:
    """Return whether the dates say when a diagnosis was made.

    Ages are converted to dates by giving all patients one date of birth, so such dates are not trusted.
    """
    birth_days = np.setdiff1d(rules.lookups["birth_date"], [NO_DAY])
    return len(birth_days) != 1 and not has_shifted_dates(rules.follow_up)


def count_patients_by_year(offsets: Array, days: Array) -> Array:
    """Count the histories that have an entry in each year, which is the result's index."""
    years, _ = split_year_and_day(days)
    is_first_of_year = np.diff(years, prepend=0) != 0
    is_first_of_year[offsets[:-1]] = True  # no history is empty
    return np.bincount(years[is_first_of_year], minlength=_YEAR_LIMIT)
