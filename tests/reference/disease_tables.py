"""Gaps, mortality by disease and years of diagnosis, one patient at a time. Imports nothing from caretrail.

People are as in `person_time`, with `days`: each day at risk and its cell.
"""

import math
from collections import Counter
from datetime import date

from tests.reference.eligibility import is_enrolled


def find_quantile(values, share):
    """Return the smallest value that `share` of the values do not exceed."""
    return min(value for value in values if sum(other <= value for other in values) >= share * len(values))


def find_first_days(events):
    return {code: day for day, code in sorted(events, reverse=True)}


def list_gaps(people, exposure, outcome, min_days=1, max_days=math.inf, months=0):
    """Return the days from exposure to outcome of each exposed event.

    With dates known to a period of `months`, the limits apply to whole periods, and the patient must be at
    risk on the first day of the outcome's period.
    """

    def get_period(day):
        return (12 * day.year + day.month - 1) // months if months else day.toordinal()

    def get_first_day(period):
        return (
            date(period * months // 12, period * months % 12 + 1, 1) if months else date.fromordinal(period)
        )

    period_days = 365.25 * months / 12 if months else 1
    min_lag = max(round(min_days / period_days), 1)
    max_lag = max_days if math.isinf(max_days) else round(max_days / period_days)
    gaps = []
    for person in people:
        first_days = find_first_days(
            (day, code) for day, code in person["events"] if get_period(day) >= get_period(person["birth"])
        )
        if exposure in first_days and outcome in first_days:
            outcome_period = get_period(first_days[outcome])
            lag = outcome_period - get_period(first_days[exposure])
            if min_lag <= lag <= max_lag and get_first_day(outcome_period) in dict(person["days"]):
                gaps.append((first_days[outcome] - first_days[exposure]).days)
    return gaps


def select_cohort(people, min_visits=3, index_code=None):
    """Return the cohort's people, each with their enrolled events and the `entry` day into the cohort."""
    cohort = []
    for person in people:
        first_days = find_first_days(person["events"])
        events = [
            (day, code)
            for day, code in person["events"]
            if is_enrolled(person, day) and is_enrolled(person, first_days[code])
        ]
        visit_days = sorted({day for day, _ in events})
        if index_code is None and len(visit_days) >= min_visits:
            cohort.append(person | {"events": events, "entry": visit_days[min_visits - 1]})
        elif first_days.get(index_code) in dict(person["days"]):
            cohort.append(person | {"events": events, "entry": first_days[index_code]})
    return cohort


def count_mortality(cohort, code, death_rates):
    """Return the patients at risk, deaths, days and expected deaths from the first diagnosis of `code`."""
    patient_count = death_count = day_count = expected_deaths = 0
    for person in cohort:
        start_day = max(find_first_days(person["events"]).get(code, date.max), person["entry"])
        days = [(day, cell) for day, cell in person["days"] if day >= start_day]
        patient_count += bool(days)
        death_count += sum(day == person["death"] for day, _ in days)
        day_count += len(days)
        expected_deaths += sum(death_rates[cell[:3]] for _, cell in days)
    return patient_count, death_count, day_count, expected_deaths


def count_patients_by_year(cohort):
    years_by_patient = [{day.year for day in find_first_days(person["events"]).values()} for person in cohort]
    return Counter(year for years in years_by_patient for year in years)
