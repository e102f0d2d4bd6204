"""Save the cohort's histories, from which a result finds the patients who follow any sequence."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from caretrail.analyses.context import extract_parts
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.lookup.schema import HISTORIES
from caretrail.arrays import ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition
from caretrail.ingest.encoding import unpack_ids
from caretrail.results.result import StoredTables


def _serialize_histories(arrays: ArrayDict, strata: list[str], codes: list[str]) -> Iterator[Partition]:
    offsets = pa.array(arrays["offsets"].astype(np.int32))
    columns = {
        "stratum": pa.array(strata, pa.string()).take(arrays["strata"]),
        "patient_id": unpack_ids(arrays),
        "codes": pa.ListArray.from_arrays(offsets, pa.array(codes, pa.string()).take(arrays["codes"])),
        "dates": pa.ListArray.from_arrays(offsets, pa.array(arrays["days"], pa.date32())),
    }
    yield Partition({"parquet": HISTORIES.serialize_part(columns)}, {})


def save_histories(cohort: Cohort, executor: Executor) -> StoredTables:
    serialize = partial(_serialize_histories, strata=cohort.strata, codes=cohort.codes.tolist())
    parts = cohort.select_backend(executor).map_partitions(cohort.histories, serialize)
    return {HISTORIES.name: extract_parts(parts, HISTORIES, executor)}
