"""Mortality by exposure, counted one day at a time. Imports nothing from caretrail.

People are as in `person_time`, with `days`. A subject is a list of code sequences: one for a disease or a
trajectory, and its members for a cluster.
"""

from collections import defaultdict
from datetime import timedelta
from itertools import pairwise


def list_days_in_cohort(person, min_visits, lag_days, years):
    visit_days = sorted({day for day, _ in person["events"]})
    if len(visit_days) < min_visits:
        return []
    days = [day for day, _ in person["days"] if day >= visit_days[min_visits - 1]]
    return [day for day in days if (day - days[0]).days >= lag_days and day.year in years]


def find_known_onsets(person, day, lag_days):
    onsets = {code: onset for onset, code in sorted(person["events"], reverse=True)}
    return {code: onset for code, onset in onsets.items() if onset + timedelta(lag_days) <= day}


def has_sequence(onsets, codes):
    return all(code in onsets for code in codes) and all(onsets[a] < onsets[b] for a, b in pairwise(codes))


def list_groups(onsets, sequences, is_cluster):
    if any(has_sequence(onsets, codes) for codes in sequences):
        return ["exposed"]
    has_earlier_steps = any(has_sequence(onsets, codes[:-1]) for codes in sequences)
    if has_earlier_steps and (is_cluster or sequences[0][-1] not in onsets):
        return ["cohort", "earlier steps"]
    return ["cohort"]


def tabulate_days(people, min_visits, lag_days, years, covariate=None):
    """Return [deaths, days] by cell and by the onsets known on the day."""
    totals = defaultdict(lambda: [0, 0])
    for person in people:
        for day in list_days_in_cohort(person, min_visits, lag_days, years):
            cell = person["sex"], person["birth"].year // 5, day.year, person.get(covariate)
            counts = totals[cell, tuple(find_known_onsets(person, day, lag_days).items())]
            counts[0] += day == person["death"]
            counts[1] += 1
    return totals


def count_cells(totals, sequences, reference, is_cluster=False, by_disease_count=False):
    """Return [[exposed deaths, days], [reference deaths, days]] for each cell with time on both sides."""
    cells = defaultdict(lambda: [[0, 0], [0, 0]])
    for (cell, onsets), (deaths, days) in totals.items():
        groups = list_groups(dict(onsets), sequences, is_cluster)
        if "exposed" in groups or reference in groups:
            disease_count = max(len(onsets), 1) if by_disease_count else None
            band = 8 if disease_count == 9 else disease_count
            counts = cells[cell, band]["exposed" not in groups]
            counts[0] += deaths
            counts[1] += days
    return {cell: sides for cell, sides in cells.items() if sides[0][1] and sides[1][1]}


def list_landmark_exits(people, landmark, sequences, group, is_cluster, min_visits, lag_days, years):
    """Return (days followed without a gap from `landmark`, whether they end in death) for each patient."""
    exits = []
    for person in people:
        days = set(list_days_in_cohort(person, min_visits, lag_days, years))
        groups = list_groups(find_known_onsets(person, landmark, lag_days), sequences, is_cluster)
        if landmark in days and group in groups:
            last_day = landmark
            while last_day + timedelta(1) in days:
                last_day += timedelta(1)
            exits.append(((last_day - landmark).days + 1, last_day == person["death"]))
    return exits
