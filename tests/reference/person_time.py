"""Person-time, counted one day at a time. Imports nothing from caretrail.

A person is a dict of sex, birth, death, start, end and `events`, which are (date, code). Any date but the
birth may be None. Further `periods` of follow-up are (start, end).
"""

import math
from collections import defaultdict
from datetime import date, timedelta
from itertools import pairwise


def get_cell(person, day):
    birth = person["birth"]
    age = day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day))
    return person["sex"], min(age // 5, 20), day.year


def list_days_at_risk(person, span, washout=0):
    """Return each day at risk with its cell, which ends with the band of the days missed so far."""
    periods = [(person["start"] or span[0], person["end"] or span[1]), *person.get("periods", [])]
    days = []
    missed_days = 0
    enrolled_since = None
    has_enrolled = False
    for day in (span[0] + timedelta(offset) for offset in range((span[1] - span[0]).days + 1)):
        is_alive = person["birth"] <= day <= (person["death"] or day)
        if not (is_alive and any(start <= day <= end for start, end in periods)):
            missed_days += has_enrolled
            enrolled_since = None
            continue
        has_enrolled = True
        enrolled_since = enrolled_since or day
        if enrolled_since == person["birth"] or (day - enrolled_since).days >= washout:
            days.append((day, (*get_cell(person, day), (missed_days > 0) + (missed_days > 365))))
    return days


def refine_cells(person, covariate=None, until_last_record=False):
    """Return the person's `days`, with the covariate and the number of diseases before each in its cell."""
    first_days = find_onsets(person).values()
    last_day_at_risk = max((day for day, _ in person["days"]), default=date.min)
    last_day = min(person["death"] or date.max, last_day_at_risk)
    record_days = [day for day, _ in person["events"] if person["birth"] <= day <= last_day]
    days = []
    for day, base_cell in person["days"]:
        disease_count = sum(first_day < day for first_day in first_days)
        if not until_last_record or any(day < record_day for record_day in record_days):
            days.append((day, (*base_cell, person.get(covariate), disease_count)))
    return days


def find_onsets(person):
    valid_events = [(day, code) for day, code in person["events"] if day >= person["birth"]]
    return {code: day for day, code in sorted(valid_events, reverse=True)}


def count_cells(people, exposure, outcome, min_lag=1, max_lag=math.inf):
    """Return [[exposed events, exposed days], [unexposed events, unexposed days]] by cell.

    Each person also has `days`, a list of each day at risk with its cell.
    """
    counts = defaultdict(lambda: [[0, 0], [0, 0]])
    for person in people:
        exposure_day, outcome_day = map(find_onsets(person).get, (exposure, outcome))
        for day, cell in person["days"]:
            if outcome_day and day > outcome_day:
                break
            is_unexposed = exposure_day is None or day <= exposure_day
            if is_unexposed or min_lag <= (day - exposure_day).days <= max_lag:
                counts[cell][is_unexposed][0] += day == outcome_day
                counts[cell][is_unexposed][1] += 1
    return counts


def count_last_step_cells(people, codes):
    """Do as `count_cells` for the last of `codes` after the one before, with and without the earlier ones."""
    counts = defaultdict(lambda: [[0, 0], [0, 0]])
    for person in people:
        *prefix_days, outcome_day = map(find_onsets(person).get, codes)
        is_unexposed = None in prefix_days or any(a >= b for a, b in pairwise(prefix_days))
        for day, cell in person["days"]:
            if prefix_days[-1] and prefix_days[-1] < day <= (outcome_day or day):
                counts[cell][is_unexposed][0] += day == outcome_day
                counts[cell][is_unexposed][1] += 1
    return counts


def count_period_cells(histories, period_count, exposure, outcome):
    """Do as `count_cells` for one cell in whole periods, from dicts of each code's first period."""
    counts = [[0, 0], [0, 0]]
    for history in histories:
        for period in range(min(period_count, history.get(outcome, math.inf) + 1)):
            if period != history.get(exposure):
                is_event = period == history.get(outcome)
                is_unexposed = period < history.get(exposure, math.inf)
                counts[is_unexposed][0] += is_event
                counts[is_unexposed][1] += 0.5 if is_event else 1
    return counts


def compute_mantel_haenszel(counts):
    """Return the rate ratio and the standard error of its logarithm (Greenland and Robins, 1985)."""
    numerator = denominator = variance = 0
    for (d1, t1), (d0, t0) in counts.values():
        numerator += d1 * t0 / (t1 + t0)
        denominator += d0 * t1 / (t1 + t0)
        variance += (d1 + d0) * t1 * t0 / (t1 + t0) ** 2
    return numerator / denominator, math.sqrt(variance / (numerator * denominator))


def compute_sandwich_error(counts):
    """Return the standard error of the log ratio from the contributions of individual events."""
    cells = list(counts.values())
    exposed_terms = [t0 / (t1 + t0) for (d1, t1), (_, t0) in cells for _ in range(d1)]
    unexposed_terms = [t1 / (t1 + t0) for (_, t1), (d0, t0) in cells for _ in range(d0)]
    return math.sqrt(
        sum(sum(term**2 for term in terms) / sum(terms) ** 2 for terms in (exposed_terms, unexposed_terms))
    )


def compute_death_rates(people):
    """Return deaths per day at risk by (sex, age band, year)."""
    days, deaths = defaultdict(int), defaultdict(int)
    for person in people:
        for day, cell in person["days"]:
            days[cell[:3]] += 1
            deaths[cell[:3]] += day == person["death"]
    return {cell: deaths[cell] / days[cell] for cell in days}
