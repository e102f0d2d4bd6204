"""Partition a registry's rows by patient, with a shuffle or, for a small registry, in the driver."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.arrays import Array
from caretrail.execution import thresholds
from caretrail.execution.partitions import Partition, PartitionStore
from caretrail.execution.spark import SparkExecutor
from caretrail.execution.splits import concat_tables
from caretrail.execution.thresholds import Workload
from caretrail.ingest.column_mapping import is_code_role, is_remaining_column_role
from caretrail.ingest.encoding import IS_EVENT, TABLE_INDEX, pack_ids
from caretrail.ingest.id_matching import coarsen_ids
from caretrail.ingest.source import Source, TableTransform, assign_columns
from caretrail.kernels.hashing import hash_byte_strings

_LOCAL_PARTITION_CELLS = 1_000_000
_BYTES_PER_CELL = 500
_KEY_COUNT = 1 << 16
_KEY_COLUMN = "key"
_ID_PADDING = " \t\r\n\xa0"


def count_value_columns(source: Source) -> int:
    """Count the columns of codes or measurements."""
    return sum(is_code_role(role) or is_remaining_column_role(role) for role in source.column_names)


def _count_cells(sources: dict[str, Source]) -> int:
    events = sources["events"]
    extra_cells = events.row_count * max(count_value_columns(events) - 1, 0)
    return extra_cells + sum(source.row_count for source in sources.values())


def fits_in_driver(sources: dict[str, Source]) -> bool:
    return thresholds.is_small(Workload.REGISTRY_CELLS, _count_cells(sources))


def _add_keys(table: pa.Table, transform: TableTransform, table_index: int) -> pa.Table:
    """Apply `transform`, and add the partitioning key, which is a 16-bit hash of the patient id.

    Ids that `find_near_match` must compare have the same key.
    """
    table = transform(table).combine_chunks()
    if IS_EVENT not in table.column_names:
        table = assign_columns(table, **{IS_EVENT: pa.repeat(table_index == 0, len(table))})
    ids = pc.utf8_trim(table["patient_id"].combine_chunks().fill_null(""), _ID_PADDING)
    packed_ids = pack_ids(coarsen_ids(ids).cast(pa.large_string()))
    keys = hash_byte_strings(packed_ids["id_offsets"], packed_ids["id_bytes"].view(np.int8)).astype(np.uint16)
    table_indices = np.full(len(table), table_index, np.int8)
    return assign_columns(table, patient_id=ids, **{_KEY_COLUMN: keys, TABLE_INDEX: table_indices})


def _route_rows(table: pa.Table, partition_count: int) -> Iterator[tuple[int, pa.Table]]:
    """Split `table` by key range, so that the order of patients does not depend on `partition_count`."""
    keys = table[_KEY_COLUMN].to_numpy().astype(np.int64)
    partition_indices = (keys * partition_count // _KEY_COUNT).astype(np.uint16)
    table = table.take(np.argsort(partition_indices, kind="stable"))
    sizes = np.bincount(partition_indices)
    for index, stop in zip(np.flatnonzero(sizes), np.cumsum(sizes[sizes > 0]), strict=True):
        yield int(index), table[stop - sizes[index] : stop]


def partition_by_patient(
    sources: dict[str, Source],
    build_partition: Callable[[pa.Table, Array], Partition],
    executor: SparkExecutor,
) -> PartitionStore:
    """Call `build_partition` with all rows of each partition's patients, and the key of each row."""
    inputs = [
        source.input_splits._replace(
            convert=partial(_add_keys, transform=source.transform_batch, table_index=index)
        )
        for index, source in enumerate(sources.values())
    ]
    is_local = fits_in_driver(sources)
    # The size of a summary hardly depends on that of its partition, so partitions on executors are maximal.
    partition_cells = _LOCAL_PARTITION_CELLS if is_local else executor.get_task_bytes() // _BYTES_PER_CELL
    min_partition_count = -(-_count_cells(sources) // partition_cells)
    partition_count = min(executor.get_task_count(min_count=min_partition_count), _KEY_COUNT)
    transform = sources["events"].transform_partition

    def reduce_fragments(_: int, fragments: list[pa.Table]) -> Partition:
        table = concat_tables(fragments)
        return build_partition(transform(table), table[_KEY_COLUMN].to_numpy())

    backend = executor.select_backend(Workload.REGISTRY_CELLS, _count_cells(sources))
    route = partial(_route_rows, partition_count=partition_count)
    return backend.shuffle(inputs, route, reduce_fragments, partition_count)
