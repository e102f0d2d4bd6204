"""A naive index study: given the matched sets, fit each outcome's survival data with statsmodels.

Days are integers. A patient is a dictionary with `onsets` (the first day of each code), `periods` (inclusive
pairs of days), `death` (a day or None) and `cell` (the matching variables).
"""

from itertools import pairwise
from math import inf

import pandas as pd
from statsmodels.duration.hazard_regression import PHReg


def get_index_day(patient, index_codes):
    return min(patient["onsets"].get(code, inf) for code in index_codes)


def find_last_day(patient, day):
    """Return the end of the continuous observation that includes `day`, or None if there is none."""
    death = inf if patient["death"] is None else patient["death"]
    return next(
        (min(last, death) for first, last in patient["periods"] if first <= day <= min(last, death)), None
    )


def list_risk_sets(patients, index_codes):
    """Return, by the id of each index patient, the ids of all who could be their comparators."""
    risk_sets = {}
    for index_id, index_patient in patients.items():
        day = get_index_day(index_patient, index_codes)
        if find_last_day(index_patient, day) is not None:
            risk_sets[index_id] = {
                other_id
                for other_id, other in patients.items()
                if other["cell"] == index_patient["cell"]
                and find_last_day(other, day) is not None
                and get_index_day(other, index_codes) > day
            }
    return risk_sets


def build_survival_rows(patients, members, index_codes, outcome, max_days=inf):
    """Follow each (index id, member id) of `members` to `outcome`: a tuple of codes in order, or "death"."""
    rows = []
    for index_id, member_id in members:
        patient = patients[member_id]
        day = get_index_day(patients[index_id], index_codes)
        last_day = min(find_last_day(patient, day), day + max_days)
        if member_id != index_id:
            last_day = min(last_day, get_index_day(patient, index_codes) - (outcome == "death"))
        if outcome == "death":
            event_day = inf if patient["death"] is None else patient["death"]
        else:
            onsets = [patient["onsets"].get(code, inf) for code in outcome]
            if min(onsets) <= day:
                continue
            event_day = onsets[-1] if all(earlier < later for earlier, later in pairwise(onsets)) else inf
        rows.append(
            (index_id, member_id == index_id, min(event_day, last_day) - day + 1, event_day <= last_day)
        )
    return pd.DataFrame(rows, columns=["set", "is_index", "time", "event"])


def fit_cox(rows):
    """Return the log hazard ratio and its standard error."""
    exposure = rows[["is_index"]].to_numpy(float)
    model = PHReg(
        rows["time"].to_numpy(float),
        exposure,
        rows["event"].to_numpy(float),
        strata=rows["set"].to_numpy(),
        ties="efron",
    )
    fit = model.fit()
    return fit.params[0], fit.bse[0]
