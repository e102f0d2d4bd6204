"""The executor that runs tasks in pandas UDFs.

It uses only the DataFrame API, and Parquet for intermediates, because Databricks serverless has no RDD, cache
or broadcast.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from caretrail.arrays import ArrayDict
from caretrail.config.settings import RunSettings
from caretrail.execution.executor import Dataset, Executor, Item, Reducer, Router, TaskGroups
from caretrail.execution.local import MIN_TASK_BYTES, LocalExecutor, compute_task_bytes
from caretrail.execution.local_mode import get_local_core_count
from caretrail.execution.partitions import (
    SPARK_SCHEMA,
    Partition,
    PartitionStore,
    encode_partition,
    read_partition_data,
)
from caretrail.execution.session import LazySession, get_conf_value, get_master
from caretrail.execution.spark_io import (
    Columns,
    encode_input_errors,
    map_dataset,
    store_partitions,
    store_rows,
)
from caretrail.execution.splits import BATCH_ROWS, InputSplits, SplitReader, TaskIndices
from caretrail.execution.thresholds import Workload, is_small
from caretrail.storage.path import StoragePath

_DEFAULT_SHUFFLE_PARTITIONS = 200


class SparkExecutor(LazySession):
    """The `Executor` of a run. Spark starts when first needed, and small stages go to the `local` backend."""

    def __init__(self, settings: RunSettings, scratch: StoragePath, session: SparkSession | None = None):
        super().__init__(settings, session)
        self.local = LocalExecutor(scratch, settings.partitions)

    def select_backend(self, workload: Workload, size: int) -> Executor:
        """Without Java, an input that the driver could read is also analysed there, so no stage fails."""
        if self.is_forced:
            return self
        if is_small(workload, size) or (self.lacks_java and self.session is None):
            return self.local
        return self

    def map_partitions(
        self, dataset: Dataset[Item], function: Callable[[Item], Iterable[Partition]]
    ) -> PartitionStore:
        def run_task(key: int, items: Iterable[Item]) -> Iterator[Columns]:
            for part, partition in enumerate(chain.from_iterable(map(function, items))):
                yield encode_partition(key, part, partition)

        return store_partitions(self._map_dataset(dataset, run_task, SPARK_SCHEMA), self.create_stage_path())

    def shuffle(
        self, datasets: Sequence[Dataset[Item]], route: Router[Item], reduce: Reducer[Item], shard_count: int
    ) -> PartitionStore:
        """Spark moves each fragment as one binary cell, which is far faster than shuffling its rows."""
        addresses = find_shard_addresses(shard_count)
        serialize = datasets[0].serialize
        deserialize = datasets[0].deserialize

        def send_fragments(_: int, items: Iterable[Item]) -> Iterator[Columns]:
            for shard, fragment in chain.from_iterable(map(route, items)):
                yield {"address": [addresses[shard]], "data": [serialize(fragment)]}

        def reduce_shards(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            fragments = defaultdict(list)
            for frame in frames:
                for address, payload in zip(frame["address"], frame["data"], strict=True):
                    fragments[addresses.index(address)].append(deserialize(payload))
                del frame  # the serialized copy would otherwise stay in memory during `reduce`
            for shard in list(fragments):
                with encode_input_errors():
                    yield pd.DataFrame(encode_partition(shard, 0, reduce(shard, fragments.pop(shard))))

        sent = [
            self._map_dataset(dataset, send_fragments, "address long, data binary") for dataset in datasets
        ]
        shards = functools.reduce(lambda left, right: left.union(right), sent).repartition(
            shard_count, "address"
        )
        return store_partitions(shards.mapInPandas(reduce_shards, SPARK_SCHEMA), self.create_stage_path())

    def run_tasks(self, groups: TaskGroups) -> Iterator[list[ArrayDict]]:
        """All groups share one query, in which each Spark task runs every n-th task."""
        tasks = list(chain.from_iterable(groups))
        if not tasks:
            return self.local.run_tasks(groups)
        stride = min(len(tasks), self.get_task_count())
        results = self.map_partitions(
            TaskIndices(stride), lambda offset: (Partition(task(), {}) for task in tasks[offset::stride])
        )
        task_indices = np.concatenate([np.arange(offset, len(tasks), stride) for offset in range(stride)])
        files = (results.files[index][1] for index in np.argsort(task_indices))
        return ([read_partition_data(file) for file in islice(files, len(group))] for group in groups)

    def get_task_count(self, *, min_count: int = 1, per_core: int = 1) -> int:
        if not self.session or self.local.task_count:
            return self.local.get_task_count(min_count=min_count, per_core=per_core)
        if core_count := get_local_core_count(get_master(self.session)):
            return max(min_count, core_count * per_core)
        configured = get_conf_value(self.session, "spark.sql.shuffle.partitions")
        return max(min_count, int(configured) if configured.isdigit() else _DEFAULT_SHUFFLE_PARTITIONS)

    def get_task_bytes(self) -> int:
        if not self.session:
            return self.local.get_task_bytes()
        core_count = get_local_core_count(get_master(self.session))
        return compute_task_bytes(core_count) if core_count else MIN_TASK_BYTES

    def create_stage_path(self) -> StoragePath:
        return self.local.create_stage_path()

    def materialize_frame(self, frame: DataFrame) -> tuple[DataFrame, list[StoragePath], int]:
        """Run the frame's query into scratch. Return a frame over the files, the files and the row count."""
        directory = self.create_stage_path()
        files, row_count = store_rows(frame, directory)
        return self.spark.read.schema(frame.schema).parquet(directory.literal_uri), files, row_count

    def create_frame(self, readers: Sequence[SplitReader], schema: str) -> DataFrame:
        """Run the `readers` once on executors, and return their rows as a Spark frame."""

        def split_batches(_: int, tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
            return (batch for table in tables for batch in table.to_batches(BATCH_ROWS))

        splits = InputSplits(readers, None, lambda table: table)
        return self.materialize_frame(self._map_dataset(splits, split_batches, schema))[0]

    def _map_dataset(
        self,
        dataset: Dataset[Item],
        run_task: Callable[[int, Iterable[Item]], Iterator[Columns]],
        schema: str,
    ) -> DataFrame:
        return map_dataset(self.spark, dataset, run_task, schema, self.get_task_count(per_core=2))


def find_shard_addresses(shard_count: int) -> list[int]:
    """Return a key for each shard that Spark hashes to a separate partition, so no task gets two shards."""
    from caretrail.kernels.hashing import hash_byte_strings  # numba is slow to import

    keys = np.arange(40 * shard_count, dtype="<i8")  # Spark hashes a long as its eight bytes
    hashes = hash_byte_strings(8 * np.arange(len(keys) + 1), keys.view(np.int8)).astype(np.int32)
    return np.unique(hashes % shard_count, return_index=True)[1].tolist()
