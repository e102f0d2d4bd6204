"""Measure large registries: the memory of the driver and of all processes, stage times and shuffle sizes.

python -m tests.benchmarks.scale [growth | national | tracking] ...
"""

import json
import os
import sys
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import caretrail
from tests.benchmarks.cases import build_tracking_case, build_trajectory_case
from tests.benchmarks.measurement import measure_command

PAPER_PATIENT_COUNT = 643_358


def read_shuffle_gigabytes(log_directory):
    """Return the shuffle output of each stage that wrote over 1 MB, from Spark's event log."""
    stage_bytes = Counter()
    for file in Path(log_directory).rglob("*"):
        if not file.is_file() or file.suffix == ".crc":
            continue
        for event in map(json.loads, file.read_text().splitlines()):
            if metrics := event.get("Task Metrics"):
                stage_bytes[event["Stage ID"]] += metrics["Shuffle Write Metrics"]["Shuffle Bytes Written"]
    return [round(byte_count / 1e9, 2) for byte_count in stage_bytes.values() if byte_count > 1e6]


@contextmanager
def monitor_scratch_size(directory):
    """Yield a list to which a thread appends the gigabytes of scratch files every 3 seconds."""
    sizes = [0.0]
    stop_event = threading.Event()

    def poll_size():
        while not stop_event.wait(3):
            with suppress(OSError):  # a file was deleted after it was listed
                files = Path(directory).glob(".caretrail-*/**/*")
                sizes.append(sum(file.stat().st_size for file in files) / 1e9)

    threading.Thread(target=poll_size, daemon=True).start()
    yield sizes
    stop_event.set()


def measure_job(name, case, directory, *options, launcher=()):
    with tempfile.TemporaryDirectory() as log_directory, monitor_scratch_size(directory) as scratch_sizes:
        log_options = ("enabled=true", "compress=false", f"dir={log_directory}")
        submit_arguments = " ".join(f"--conf spark.eventLog.{option}" for option in log_options)
        command = [*launcher, "caretrail", *case.arguments, *options]
        run = measure_command(command, PYSPARK_SUBMIT_ARGS=f"{submit_arguments} pyspark-shell")
        result = caretrail.load(f"{directory}/out")
        print(
            f"{name}: {run.seconds:.0f} s, {run.gigabytes:.1f} GB in all, "
            f"{run.driver_gigabytes:.2f} GB in the driver's Python",
            result,
            result.run["seconds"],
            f"Shuffles, in GB: {read_shuffle_gigabytes(log_directory)}. Scratch: {max(scratch_sizes):.1f} GB",
            result.run["cohort_flow"][0],
            sep="\n",
            flush=True,
        )


def measure_growth(directory):
    case = build_trajectory_case(directory, PAPER_PATIENT_COUNT, seed=61)
    measure_job("643,358", case, directory)
    # The larger registry uses executors by default, so this run is the comparable one.
    measure_job("643,358, on executors", case, directory, "--executors", "always")
    case = build_trajectory_case(directory, 10 * PAPER_PATIENT_COUNT, 100, seed=61)
    measure_job("Ten times that", case, directory)
    measure_job("On one core", case, directory, launcher=("taskset", "-c", str(min(os.sched_getaffinity(0)))))


def measure_national_registry(directory):
    options = {"visits": 17.14, "code_system": "icd10", "format": "parquet", "seed": 62}
    measure_job("7.2 million", build_trajectory_case(directory, 7_200_000, 10_000, **options), directory)


def measure_tracking(directory):
    measure_job("301,110", build_tracking_case(directory, 301_110, format="parquet", seed=63), directory)


BENCHMARKS = {"growth": measure_growth, "national": measure_national_registry, "tracking": measure_tracking}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as directory:
            BENCHMARKS[name](directory)
