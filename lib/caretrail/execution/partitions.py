"""Intermediate data: named arrays packed into one Parquet cell, so Spark moves megabytes and not rows."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from caretrail.arrays import ArrayDict, map_in_threads
from caretrail.storage.path import StoragePath

SPARK_SCHEMA = "key long, part long, data binary, summary binary"


class Partition(NamedTuple):
    """The output of a task: `data` for the next stage, and a small `summary` for the driver."""

    data: ArrayDict
    summary: ArrayDict


class PartitionStore:
    """A scratch directory with one partition per file. `files` has (key, file), ordered by key and part.

    As the `Dataset` of a further stage, it must have one partition per key.
    """

    def __init__(self, directory: StoragePath) -> None:
        self.directory = directory
        files = [child for child in directory.list_children() if child.name.endswith(".parquet")]
        sort_keys = map_in_threads(lambda file: _read_cells(file, "key", "part"), files)
        entries = sorted(zip(sort_keys, files, strict=True), key=lambda entry: entry[0])
        self.files = [(sort_key[0], file) for sort_key, file in entries if sort_key]

    @staticmethod
    def serialize(item: ArrayDict) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **item)  # type: ignore[arg-type]
        return buffer.getvalue()

    @staticmethod
    def deserialize(payload: bytes) -> ArrayDict:
        with np.load(io.BytesIO(payload), allow_pickle=False) as arrays:
            return dict(arrays)

    def list_local_tasks(self) -> dict[int, Iterable[ArrayDict]]:
        return {key: map(read_partition_data, [file]) for key, file in self.files}

    def iter_data(self) -> Iterator[ArrayDict]:
        return (read_partition_data(file) for _, file in self.files)

    def iter_summaries(self) -> Iterator[ArrayDict]:
        return (self.deserialize(*_read_cells(file, "summary")) for _, file in self.files)

    def sum_summaries(self) -> ArrayDict:
        """Add up the summaries by name. They are integers, so the order of addition has no effect."""
        totals: ArrayDict = {}
        for summary in self.iter_summaries():
            totals |= {name: totals.get(name, 0) + array.astype(np.int64) for name, array in summary.items()}
        return totals


def encode_partition(key: int, part: int, partition: Partition) -> dict[str, list[int] | list[bytes]]:
    """Return the partition as one row of `SPARK_SCHEMA`."""
    return {
        "key": [key],
        "part": [part],
        "data": [PartitionStore.serialize(partition.data)],
        "summary": [PartitionStore.serialize(partition.summary)],
    }


def write_partition(directory: StoragePath, key: int, part: int, partition: Partition) -> None:
    table = pa.table(encode_partition(key, part, partition))
    with (directory / f"{key}-{part}.parquet").open_for_writing() as stream:
        pq.write_table(table, stream, compression="none", use_dictionary=False, write_statistics=False)


def read_partition_data(file: StoragePath) -> ArrayDict:
    return PartitionStore.deserialize(*_read_cells(file, "data"))


def _read_cells(file: StoragePath, *columns: str) -> list[Any]:
    """Return these cells of the file's one row. Spark also writes empty files, which give an empty list."""
    with file.fs.open_input_file(file.path) as stream:
        table = pq.ParquetFile(stream).read(list(columns), use_threads=False)
    return [table[column][0].as_py() for column in columns] if len(table) else []
