"""Time the rejection of input that exceeds each default limit: `python -m tests.benchmarks.refusals`."""

import sys
import tempfile
import time

import numpy as np
import pandas as pd

import caretrail
from tests.benchmarks.measurement import build_call_command, measure_command
from tests.registries import DAY

TIMEOUT_SECONDS = 120
MAX_GIGABYTES = 4
RNG = np.random.default_rng(0)


def run_trajectories(patient_count, history_length, code_count, **settings):
    """Analyse random histories. If `history_length` exceeds `code_count`, every row has a distinct code."""
    rows = np.arange(patient_count * history_length)
    dates = np.datetime64("2000-01-01") + rows % history_length * DAY
    codes = rows
    if history_length <= code_count:
        codes = np.sort(RNG.random((patient_count, code_count)).argsort()[:, :history_length]).ravel()
    labels = "label " + pd.Series(codes).astype(str)
    events = pd.DataFrame({"patient_id": rows // history_length, "date": dates, "code": labels})
    caretrail.find_trajectories(events, **settings)


def run_simulated_trajectories(**settings):
    with tempfile.TemporaryDirectory() as directory:
        events = caretrail.simulate(150_000, directory).events
        caretrail.find_trajectories(events, min_patients=2, out=f"{directory}/out", **settings)


def run_tracking(patient_count, min_count, max_count, age_count=1, **settings):
    rows = np.arange(patient_count * 3)
    columns = {
        "patient_id": rows // 3,
        "age": rows // 3 % age_count,
        "code": rows % 3,
        "count": RNG.integers(min_count, max_count, len(rows)),
    }
    caretrail.track_clusters(pd.DataFrame(columns), **settings)


def run_subphenotypes(patient_count, variable_count, level_count=2, **settings):
    rows = np.arange(patient_count * variable_count)
    columns = {"patient_id": rows // variable_count, "hour": 24, "variable": rows % variable_count}
    values = "v" + pd.Series(rows // variable_count % level_count).astype(str) if level_count > 2 else 1
    caretrail.find_subphenotypes(pd.DataFrame(columns).assign(value=values), **settings)


def run_seasonal(day_count, site_count=1):
    rows = np.arange(day_count * site_count)
    dates = np.datetime64("1900-01-01") + rows % day_count * DAY
    table = pd.DataFrame({"date": dates, "site": rows // day_count, "n": rows % 7, "t": rows % 11})
    caretrail.find_seasonal_patterns(table, outcome="n", weather="t")


def run_subtypes(row_count, column_count, level_count):
    table = pd.DataFrame(RNG.integers(0, level_count, (row_count, column_count))).add_prefix("c")
    caretrail.find_subtypes(table, columns=list(table))


# Each case has a job, and a substring of the error message that is expected.
CASES = {
    "Histories of 300 codes, a cut-off of 2": (
        lambda: run_trajectories(400, 300, 600, min_patients=2),
        "max_",
    ),
    "3,000 histories of 400 codes": (lambda: run_trajectories(3000, 400, 900), "max_"),
    "Common trajectories": (lambda: run_trajectories(60_000, 14, 60, min_patients=2), "max_trajectories"),
    "DTW distances": (lambda: run_simulated_trajectories(threshold=1e9), "max_distances"),
    "The matrix on request": (lambda: run_simulated_trajectories(write_matrix=True), "write_matrix"),
    "Categories": (lambda: run_trajectories(1000, 6, 1), "5,000"),
    "Distinct values": (lambda: run_trajectories(100_000, 6, 1), "500,000"),
    "dtw_matrix": (lambda: caretrail.dtw_matrix([[1, 2]] * 10**6), "GB"),
    "mld_matrix": (lambda: caretrail.mld_matrix(np.zeros((10**6, 2, 1), int), 0), "memory"),
    "Profiles": (lambda: run_tracking(250_000, 1, 1000), "max_profiles"),
    "Edges": (lambda: run_tracking(50_000, 500, 1000), "max_edges"),
    "MCL's steps": (lambda: run_tracking(8500, 500, 1000), "max_steps"),
    "Patients × ages": (lambda: run_tracking(1_700_000, 1, 3, age_count=120), "patient-ages"),
    "Patients, with compare": (lambda: run_tracking(250_000, 1, 3, compare=True), "compare"),
    "Variables": (lambda: run_subphenotypes(10, 6000), "5,000"),
    "Features": (lambda: run_subphenotypes(10, 200), "100"),
    "Levels of a feature": (lambda: run_subphenotypes(100, 2, level_count=40), "too many values"),
    "Slots": (lambda: run_subphenotypes(10, 2, slot_hours=0.01), "1,000"),
    "Stays × slots × features": (lambda: run_subphenotypes(20_000, 90, slot_hours=0.025), "1,000,000,000"),
    "Rows of a series": (lambda: run_seasonal(60_000, 90), "5,000,000"),
    "Periods": (lambda: run_seasonal(110_000), "100,000"),
    "Series": (lambda: run_seasonal(400, 300), "200"),
    "Levels of a column": (lambda: run_subtypes(10**6, 1, 10**5), "10,000"),
    "Leaves": (lambda: run_subtypes(2 * 10**6, 8, 10), "1,000,000"),
}


def run_case(name):
    run_job, expected_text = CASES[name]
    start_time = time.perf_counter()
    try:
        run_job()
    except caretrail.InputError as error:
        print("refused" if expected_text in str(error) else f"UNEXPECTED ERROR: {error}")
    else:
        print(f"NOT REFUSED in {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        command = build_call_command(run_case, name)
        run = measure_command(command, timeout=TIMEOUT_SECONDS, max_gigabytes=MAX_GIGABYTES)
        outcome = "KILLED AT THE TIME OR MEMORY LIMIT" if run.was_killed else run.stdout.strip()
        print(f"{name:<42}{run.seconds:6.1f} s {run.gigabytes:4.1f} GB  {outcome}", flush=True)
