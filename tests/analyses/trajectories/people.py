"""Random people in the form of `tests.reference.person_time`, and their input tables."""

from datetime import date, timedelta

import numpy as np
import pandas as pd

from tests.reference import person_time as reference

CODES = ["250", "366", "410", "428"]
SPAN = date(2010, 3, 1), date(2013, 10, 31)


def draw_edge_case_people(seed, size=160):
    """Draw births within the span and on leap days, same-day events, and diagnoses outside follow-up."""
    rng = np.random.default_rng(seed)

    def draw_day(probability=1.0):
        return SPAN[0] + timedelta(10 * int(rng.integers(134))) if rng.random() < probability else None

    births = [
        date(1952, 2, 29),
        date(1951, 3, 1),
        date(1947, 12, 31),
        date(1948, 1, 1),
        date(1905, 6, 1),
        draw_day(),
    ]
    people = [
        {
            "sex": "MF"[rng.integers(2)],
            "birth": births[rng.integers(6)] + timedelta(int(rng.integers(400)) * (index % 2)),
            "death": draw_day(0.3),
            "start": draw_day(0.2),
            "end": draw_day(0.2),
            "events": [(draw_day(), CODES[rng.integers(4)]) for _ in range(rng.integers(8))],
        }
        for index in range(size)
    ]
    people[0]["events"] += [(day, "250") for day in SPAN]
    return people


def add_periods_and_covariate(people):
    """Give every third person two more periods, which may overlap, and everyone five more diagnoses."""
    rng = np.random.default_rng(len(people))
    for index, person in enumerate(people):
        days = [SPAN[0] + timedelta(int(offset)) for offset in rng.integers(0, 1340, 11)]
        codes = rng.choice(["401", "427", "486", "599"], 5).tolist()
        person["events"] += zip(days[6:], codes, strict=True)
        person["smoking"] = ["yes", "no", "no", None][rng.integers(4)]
        if index % 3 == 1:
            person["start"], person["end"] = sorted(days[:2])
            person["periods"] = [sorted(days[2:4]), sorted(days[4:6])]
    return people


def build_tables(people):
    events = [(f"p{index}", *event) for index, person in enumerate(people) for event in person["events"]]
    patients = [
        {"patient_id": f"p{index}", "sex": person["sex"], "smoking": person.get("smoking")}
        | {"birth_date": person["birth"], "death_date": person["death"], "start_date": start, "end_date": end}
        for index, person in enumerate(people)
        for start, end in [(person["start"], person["end"]), *person.get("periods", [])]
    ]
    return pd.DataFrame(events, columns=["patient_id", "date", "code"]), pd.DataFrame(patients)


def add_days_at_risk(people, washout_days=0):
    return [person | {"days": reference.list_days_at_risk(person, SPAN, washout_days)} for person in people]
