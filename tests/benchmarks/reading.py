"""Time reading against a plain Spark read: `python -m tests.benchmarks.reading [ROWS [SYSTEM [ROUNDS]]]`."""

import sys
import tempfile
from functools import partial

from tests.benchmarks.measurement import build_call_command, measure_command

ROWS_PER_PATIENT = 4.67


def read_with_spark(input_path, output_path):
    """Convert three columns to Parquet, in a session with caretrail's JVM flags."""
    from caretrail.execution.session import get_session

    table = get_session().read.csv(input_path, header=True)
    table.select("patient_id", "date", "code").write.parquet(output_path, mode="overwrite")


def read_with_caretrail(input_path, output_path):
    """Partition the rows by patient and parse every value, as a trajectory job does."""
    from caretrail.analyses.trajectories.settings import TrajectorySettings
    from caretrail.execution.spark import SparkExecutor
    from caretrail.ingest.column_mapping import ColumnSpec
    from caretrail.ingest.diagnoses import DIAGNOSIS_ROLES, parse_diagnosis_values
    from caretrail.ingest.layouts.detection import open_registry
    from caretrail.ingest.reading import read_registry
    from caretrail.storage.path import StoragePath
    from caretrail.storage.scratch import open_scratch_directory

    settings = TrajectorySettings()
    with open_scratch_directory(StoragePath.from_path(output_path).parent) as scratch:
        executor = SparkExecutor(settings, scratch)
        column_spec = ColumnSpec(("patient_id", "date", "code"), (), settings)
        sources = open_registry(input_path, None, column_spec, executor)
        executor.prepare_session(is_small=False)
        parse_values = partial(parse_diagnosis_values, settings=settings)
        print(read_registry(sources, DIAGNOSIS_ROLES, parse_values, settings, executor).event_count)


def main(row_count="30000000", code_system="icd9", round_count="2"):
    from caretrail import simulate

    with tempfile.TemporaryDirectory() as directory:
        registry = simulate(round(int(row_count) / ROWS_PER_PATIENT), directory, code_system=code_system)
        print(f"{registry.rows:,} rows")
        for _ in range(int(round_count)):
            for name, reader in {"peer": read_with_spark, "caretrail": read_with_caretrail}.items():
                run = measure_command(build_call_command(reader, registry.events, f"{directory}/out"))
                print(f"{name:<10}{run.seconds:7.1f} s {run.gigabytes:5.1f} GB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
