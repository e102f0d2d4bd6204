"""The full DTW matrix, as Parquet parts of complete rows. The clustering does not need it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from caretrail.analyses.context import extract_parts
from caretrail.analyses.trajectories.clustering.clusters import Clustering
from caretrail.analyses.trajectories.clustering.dtw import TiledSequences
from caretrail.analyses.trajectories.schema import DISTANCES
from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition
from caretrail.execution.splits import TaskIndices
from caretrail.execution.thresholds import Workload
from caretrail.storage.path import StoragePath

_MAX_ROWS = 100_000
_CELLS_PER_PART = 8_000_000

_Part = tuple[str, TiledSequences, int, Array]
"""A stratum, its sequences, the part's first row, and the trajectory number of each of its rows."""


def _compute_parts(task: int, task_count: int, parts: list[_Part]) -> Iterator[Partition]:
    task_parts = parts[task * len(parts) // task_count : (task + 1) * len(parts) // task_count]
    for stratum, tiled, start, numbers in task_parts:
        rows = np.empty((len(numbers), len(tiled.positions)), tiled.values.dtype)
        tiled.fill_rows(start, rows)
        distances = pa.ListArray.from_arrays(np.arange(0, rows.size + 1, rows.shape[1]), rows.ravel())
        columns = {"stratum": [stratum] * len(rows), "trajectory": numbers, "distances": distances}
        yield Partition({"parquet": DISTANCES.serialize_part(columns)}, {})


def write_distance_matrix(clusterings: list[Clustering], executor: Executor) -> StoragePath:
    """Write the `distances` table to the scratch directory, and return its path."""
    parts: list[_Part] = []
    for clustering in clusterings:
        sequences = clustering.sequences
        if len(sequences) > _MAX_ROWS:
            raise InputError(
                f"{format_setting('write_matrix')} supports up to {_MAX_ROWS:,} trajectories per stratum, "
                f"but {clustering.stratum} has {len(sequences):,}. Raise {format_setting('min_patients')}."
            )
        if len(sequences):
            symbols = sequences.symbols[sequences.symbols >= 0]
            tiled = TiledSequences.from_values(symbols, sequences.lengths, sequences.costs)
            rows_per_part = _CELLS_PER_PART // len(sequences)
            for start in range(0, len(sequences), rows_per_part):
                numbers = clustering.rows[start : start + rows_per_part] + 1
                parts.append((clustering.stratum, tiled, start, numbers))
    task_count = max(min(executor.get_task_count(per_core=2), len(parts)), 1)
    cell_count = sum(len(clustering.rows) ** 2 for clustering in clusterings)
    backend = executor.select_backend(Workload.DTW_DISTANCES, cell_count)
    compute = partial(_compute_parts, task_count=task_count, parts=parts)
    return extract_parts(backend.map_partitions(TaskIndices(task_count), compute), DISTANCES, executor)
