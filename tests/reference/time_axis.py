"""Count prescriptions by step since an origin, one patient and one calendar day at a time."""

from collections import Counter
from datetime import timedelta

_DAY = timedelta(1)


def count_completed_months(origin, day):
    return 12 * (day.year - origin.year) + day.month - origin.month - (day.day < origin.day)


def track_patient(prescriptions, origin, start, end, death, step_months, step_count):
    """Return the counts by (step, code) of a set of (date, code), and the state of each step.

    A step is followed if none of its days, up to any death in follow-up, lies outside `start` to `end`.
    """
    has_died = death is not None and death <= end
    days_by_step = {step: [] for step in range(step_count)}
    day = origin
    while (step := count_completed_months(origin, day) // step_months) < step_count:
        days_by_step[step].append(day)
        day += _DAY
    states = {}
    for step, days in days_by_step.items():
        if has_died and days[0] > death:
            states[step] = "dead"
        elif days[-1] > end and not has_died:
            states[step] = "no longer followed"
        else:
            states[step] = "not yet followed" if days[0] < start else "followed"
    counts = Counter(
        (count_completed_months(origin, day) // step_months, code)
        for day, code in prescriptions
        if not has_died or day <= death
    )
    return {key: count for key, count in counts.items() if states.get(key[0]) == "followed"}, states
