"""Coverage, false discoveries and bias on simulated populations: `python -m tests.benchmarks.calibration`."""

import sys
import tempfile

import numpy as np
import pandas as pd

from caretrail import find_trajectories, simulate

SETTINGS = {"quiet": True, "by_sex": False, "sweep": (), "stability_runs": 0, "null_runs": 0, "max_length": 2}
MIN_EXPECTED_EVENTS = 7
"""Expected at the crude unexposed rate. With frailty, about three times as many events occur."""


def simulate_tables(patient_count, seed):
    with tempfile.TemporaryDirectory() as directory:
        conditions = {"frailty": 0.8, "surveillance": 1.8, "confounder": 3, "enrolment_gaps": 0.2}
        registry = simulate(patient_count, directory, seed=seed, format="parquet", **conditions)
        events = pd.read_parquet(registry.events).astype({"date": "datetime64[s]"})
        return events, pd.read_parquet(registry.patients), registry.planted


def keep_attenders(events, patients):
    return events, patients[patients["patient_id"].isin(events["patient_id"])]


def remove_deaths(events, patients):
    """Drop the death and follow-up dates, and the patients with an enrolment gap, who need those dates."""
    without_gaps = patients.drop_duplicates("patient_id", keep=False)
    return events, without_gaps.drop(columns=["death_date", "start_date", "end_date"])


def stagger_registry_start(events, patients):
    """Drop each patient's events before an unrecorded entry date in the registry's first five years."""
    days = pd.util.hash_array(events["patient_id"].to_numpy(object)) % 1826
    return events[events["date"] >= events["date"].min() + pd.to_timedelta(days, "D")], patients


def coarsen_dates(frequency):
    return lambda events, patients: (
        events.assign(date=events["date"].dt.to_period(frequency).dt.start_time),
        patients,
    )


CONDITIONS = {
    "As simulated": lambda events, patients: (events, patients),
    "Attenders only": keep_attenders,
    "No deaths": remove_deaths,
    "A thin start": stagger_registry_start,
    "Dates by quarter": coarsen_dates("Q"),
    "Dates by year": coarsen_dates("Y"),
    "No dates of birth": lambda events, patients: (events, patients.drop(columns="birth_date")),
}


def score_estimates(risks, planted):
    """Summarise one run. A pair is null if no planted step leads to its outcome."""
    steps = pd.MultiIndex.from_frame(risks[["exposure", "outcome"]])
    planted_steps = [tuple(step["codes"]) for step in planted]
    is_null = ~risks["outcome"].isin([outcome for _, outcome in planted_steps])
    expected_events = risks["exposed_years"] * risks["unexposed_events"] / risks["unexposed_years"]
    common_nulls = risks[is_null & (expected_events >= MIN_EXPECTED_EVENTS)]
    is_planted_in_all = steps.isin([tuple(step["codes"]) for step in planted if step["sex"] == "both"])
    estimated = risks[is_planted_in_all].dropna(subset="lower")
    weights = np.log(estimated["upper"] / estimated["lower"]) ** -2
    return {
        "null pairs": is_null.sum(),
        "false discoveries": risks["survives"][is_null].sum(),
        "planted steps found": risks["survives"][steps.isin(planted_steps)].sum(),
        "coverage": common_nulls.eval("lower <= 1 <= upper").mean(),
        "planted ratio": np.exp(np.average(np.log(estimated["rr"]), weights=weights)),
        "by age and sex": np.exp(np.average(np.log(estimated["age_sex_rr"]), weights=weights)),
    }


def score_condition(name, events, patients, planted):
    result = find_trajectories(*CONDITIONS[name](events, patients), covariates="smoking", **SETTINGS)
    return score_estimates(result.relative_risks, planted)


if __name__ == "__main__":
    rows = []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 10):
        tables = simulate_tables(60_000, seed)
        rows += [{"condition": name} | score_condition(name, *tables) for name in CONDITIONS]
    print(pd.DataFrame(rows).groupby("condition", sort=False).mean().round(3).to_string())
