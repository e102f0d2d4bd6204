"""The datasets that start a chain of stages: splits of an input table, or bare task indices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from caretrail.arrays import get_cpu_count

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

SplitReader = Callable[[], Iterable[pa.Table]]
"""Reads a part of a file, in the driver or on an executor."""
TableConverter = Callable[[pa.Table], pa.Table]
BATCH_ROWS = 500_000


class InputSplits(NamedTuple):
    """A `Dataset` of Arrow tables, each of which has passed through `convert`.

    They come from `readers`, except that Spark executors read `frame` if there is one.
    """

    readers: Sequence[SplitReader]
    frame: "DataFrame | None"
    convert: TableConverter

    @staticmethod
    def serialize(item: pa.Table) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, item.schema) as writer:
            writer.write_table(item)
        return sink.getvalue().to_pybytes()

    @staticmethod
    def deserialize(payload: bytes) -> pa.Table:
        return pa.ipc.open_stream(payload).read_all()

    def list_local_tasks(self) -> dict[int, Iterable[pa.Table]]:
        index_ranges = np.array_split(np.arange(len(self.readers)), 2 * get_cpu_count())
        return {
            key: coalesce_batches(self._read_tables(indices.tolist()), self.convert)
            for key, indices in enumerate(index_ranges)
        }

    def _read_tables(self, indices: list[int]) -> Iterator[pa.Table]:
        for index in indices:
            yield from self.readers[index]()


class TaskIndices(NamedTuple):
    """A `Dataset` of the integers below `task_count`, one per task."""

    task_count: int

    @staticmethod
    def serialize(item: int) -> bytes:
        return str(item).encode()

    @staticmethod
    def deserialize(payload: bytes) -> int:
        return int(payload)

    def list_local_tasks(self) -> dict[int, Iterable[int]]:
        return {index: [index] for index in range(self.task_count)}


def coalesce_batches(tables: Iterable[pa.Table], convert: TableConverter) -> Iterator[pa.Table]:
    """Concatenate consecutive tables up to `BATCH_ROWS` rows, and yield each nonempty converted batch."""
    pending = []
    row_count = 0
    for table in tables:
        pending.append(table)
        row_count += len(table)
        if row_count >= BATCH_ROWS:
            yield from filter(len, [convert(concat_tables(pending))])
            pending = []
            row_count = 0
    if row_count:
        yield from filter(len, [convert(concat_tables(pending))])


def concat_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate tables, with nulls in the columns that some of them lack."""
    return pa.concat_tables(tables, promote_options="default")
