"""Time an index study's matching, on a registry of the size of the paper's.

python -m tests.benchmarks.matching [PATIENTS [INDEX_PATIENTS [SEED]]]

The first run compiles the kernels. CPU time and memory are the driver's, and memory is what the stage adds.
"""

import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil

import caretrail
from caretrail.execution.progress import Progress

DIAGNOSES_PER_PATIENT = 6
SETTINGS = {
    "index": "428",
    "adjust": False,
    "null_runs": 0,
    "stability_runs": 0,
    "sweep": "none",
    "quiet": True,
}
TIMED_STAGES = ("comparators", "index_outcomes")


def write_registry(directory, patient_count, index_count, seed):
    generator = np.random.default_rng(seed)
    first_day = np.datetime64("2004-01-01")
    patients = {
        "patient_id": np.arange(patient_count),
        "sex": generator.choice(["M", "F"], patient_count),
        "birth_date": first_day - generator.integers(0, 90 * 365, patient_count),
    }
    other_ids = generator.integers(0, patient_count, DIAGNOSES_PER_PATIENT * patient_count)
    other_codes = 580 + generator.geometric(0.03, len(other_ids)) % 50
    events = {
        "patient_id": np.concatenate([np.arange(index_count), other_ids]),
        "date": first_day + generator.integers(0, 7 * 365, index_count + len(other_ids)),
        "code": np.concatenate([np.full(index_count, 428), other_codes]).astype(str),
    }
    for name, columns in (("events", events), ("patients", patients)):
        pd.DataFrame(columns).to_parquet(f"{directory}/{name}.parquet")


@contextmanager
def measure_stage(_progress, name, _label):
    process = psutil.Process()
    sizes = [process.memory_info().rss]
    is_finished = threading.Event()

    def sample_memory():
        while not is_finished.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=sample_memory, daemon=True).start()
    wall_start = time.perf_counter()
    cpu_start = time.process_time()
    yield
    is_finished.set()
    if name in TIMED_STAGES:
        print(
            f"{name}: {time.perf_counter() - wall_start:.1f} s, {time.process_time() - cpu_start:.1f} CPU s, "
            f"{(max(sizes) - sizes[0]) / 1e6:.0f} MB"
        )


def main(patient_count=643_358, index_count=100_000, seed=0):
    with tempfile.TemporaryDirectory() as directory, patch.object(Progress, "track_stage", measure_stage):
        write_registry(directory, int(patient_count), int(index_count), int(seed))
        for _ in range(2):
            paths = (f"{directory}/events.parquet", f"{directory}/patients.parquet")
            result = caretrail.find_trajectories(*paths, max_length=3, **SETTINGS)
    metadata = result.run["index_study"]
    print(f"{metadata['index_patients']:,} index patients and {metadata['comparators']:,} comparators")


if __name__ == "__main__":
    main(*sys.argv[1:])
