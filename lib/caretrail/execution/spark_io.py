"""Pass datasets to Spark tasks, and store the tasks' output where the driver can read it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from caretrail.arrays import map_in_threads
from caretrail.errors import InputError, format_setting
from caretrail.execution.executor import Dataset
from caretrail.execution.partitions import SPARK_SCHEMA, PartitionStore
from caretrail.execution.splits import InputSplits, TaskIndices, coalesce_batches
from caretrail.storage.path import StoragePath

Columns = dict[str, list[int] | list[bytes]]
"""Output rows of a task, by column."""
_TaskFunction = Callable[[int, Iterable[Any]], Iterator[Columns]]
"""Takes a task's key and its items."""
_TASK_COLUMN = "task"
_ONE_ROW_PER_FILE = {"maxRecordsPerFile": "1", "parquet.enable.dictionary": "false", "compression": "none"}
_ERROR_TAG = "caretrail-input-error="


@contextmanager
def encode_input_errors() -> Iterator[None]:
    """Serialize a task's `InputError` for the driver, since Spark passes on only an exception's text."""
    try:
        yield
    except InputError as error:
        raise RuntimeError(_ERROR_TAG + json.dumps(error.faults)) from None


def map_dataset(
    spark: SparkSession, dataset: Dataset[Any], run_task: _TaskFunction, schema: str, max_split_tasks: int
) -> DataFrame:
    """Return the query that applies `run_task` to the items of each of the dataset's tasks."""
    if isinstance(dataset, InputSplits):
        return _map_splits(spark, dataset, run_task, schema, max_split_tasks)
    if isinstance(dataset, PartitionStore):
        rows = spark.read.schema(SPARK_SCHEMA).parquet(dataset.directory.literal_uri).select("key", "data")
    else:
        assert isinstance(dataset, TaskIndices)
        rows = spark.range(dataset.task_count, numPartitions=dataset.task_count)
        rows = rows.selectExpr("id AS key", "CAST(CAST(id AS string) AS binary) AS data")
    deserialize = dataset.deserialize

    def run_udf(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        with encode_input_errors():
            for frame in frames:
                for key, payload in zip(frame["key"], frame["data"], strict=True):
                    yield from map(pd.DataFrame, run_task(key, [deserialize(payload)]))

    return rows.mapInPandas(run_udf, schema)


def _map_splits(
    spark: SparkSession, splits: InputSplits, run_task: _TaskFunction, schema: str, max_task_count: int
) -> DataFrame:
    """Keep input rows in Arrow, which avoids converting their text to pandas. Keys follow the input order."""
    readers = splits.readers
    convert = splits.convert

    def run_on_tables(key: int, tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
        with encode_input_errors():
            yield from map(pa.record_batch, run_task(key, coalesce_batches(tables, convert)))

    def run_on_frame(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        nonempty_tables = filter(len, map(pa.table, batches))
        for key, tables in groupby(nonempty_tables, lambda table: table[_TASK_COLUMN][0].as_py()):
            yield from run_on_tables(key, (table.drop_columns(_TASK_COLUMN) for table in tables))

    def run_on_readers(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if indices := [index for batch in batches for index in batch["id"].to_pylist()]:
            yield from run_on_tables(indices[0], (table for index in indices for table in readers[index]()))

    if splits.frame is not None:
        return splits.frame.withColumn(_TASK_COLUMN, F.spark_partition_id()).mapInArrow(run_on_frame, schema)
    task_count = max(min(len(readers), max_task_count), 1)
    return spark.range(len(readers), numPartitions=task_count).mapInArrow(run_on_readers, schema)


def _write_parquet(frame: DataFrame, directory: StoragePath, **options: str) -> int:
    """Run the frame's query, and return the number of rows written."""
    observation = Observation()
    try:
        counted = frame.observe(observation, F.count(F.lit(1)).alias("rows"))
        counted.write.options(**options).parquet(directory.uri)
    except Exception as error:  # the class differs between Spark 3.5, Spark 4 and Spark Connect
        if match := re.search(rf"{_ERROR_TAG}(\[.*\])", str(error)):
            raise InputError(*json.loads(match[1])) from None
        raise
    return observation.get["rows"]


def _check_shared(directory: StoragePath, visible_count: int, written_count: int) -> None:
    if visible_count < written_count:
        raise InputError(
            f"The driver cannot see the files that the executors wrote under {directory.parent.parent}. "
            f"Set {format_setting('scratch')} to a shared directory."
        )


def store_rows(frame: DataFrame, directory: StoragePath) -> tuple[list[StoragePath], int]:
    """Write the frame as Parquet, and return the files and their total row count."""
    row_count = _write_parquet(frame, directory)
    files = [child for child in directory.list_children() if child.name.endswith(".parquet")]
    _check_shared(directory, sum(map_in_threads(StoragePath.count_rows, files)), row_count)
    return files, row_count


def store_partitions(frame: DataFrame, directory: StoragePath) -> PartitionStore:
    """Write a frame of `SPARK_SCHEMA`, with one partition per file."""
    partition_count = _write_parquet(frame, directory, **_ONE_ROW_PER_FILE)
    store = PartitionStore(directory)
    _check_shared(directory, len(store.files), partition_count)
    return store
