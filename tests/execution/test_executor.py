import os
from functools import partial

import numpy as np
import pytest
from pyspark.sql.functions import spark_partition_id

from caretrail import InputError
from caretrail.config.settings import RunSettings
from caretrail.execution.partitions import Partition
from caretrail.execution.spark import SparkExecutor, find_shard_addresses
from caretrail.execution.splits import TaskIndices
from caretrail.execution.thresholds import MIN_SPARK_SIZES, Workload
from caretrail.storage.path import StoragePath
from caretrail.storage.scratch import open_scratch_directory

MIN_SIZE = MIN_SPARK_SIZES[Workload.DIAGNOSES]


@pytest.fixture
def create_executor(spark, tmp_path):
    scratch = StoragePath.from_path(tmp_path / "odd [name] %20")
    return lambda executors: SparkExecutor(RunSettings(executors=executors), scratch, spark)


@pytest.mark.parametrize(
    ("executors", "size", "runs_in_driver"),
    [("auto", MIN_SIZE - 1, True), ("auto", MIN_SIZE, False), ("always", 0, False)],
)
def test_size_and_setting_select_the_backend(create_executor, executors, size, runs_in_driver):
    backend = create_executor(executors).select_backend(Workload.DIAGNOSES, size)

    def build_partition(values):
        return Partition({"values": np.array(values)}, {"process": np.array(os.getpid())})

    def route_by_parity(arrays):
        return [(parity, {"values": arrays["values"][arrays["values"] % 2 == parity]}) for parity in (0, 1)]

    def sum_fragments(shard, fragments):
        return build_partition([sum(fragment["values"].sum() for fragment in fragments)])

    numbers = backend.map_partitions(TaskIndices(3), lambda index: [build_partition([index, index + 3])])
    squares = backend.map_partitions(numbers, lambda arrays: [build_partition(arrays["values"] ** 2)])
    sums = backend.shuffle([squares], route_by_parity, sum_fragments, 2)
    assert [arrays["values"].tolist() for arrays in squares.iter_data()] == [[0, 9], [1, 16], [4, 25]]
    assert [arrays["values"].tolist() for arrays in sums.iter_data()] == [[20], [35]]
    summaries = [summary for store in (numbers, squares, sums) for summary in store.iter_summaries()]
    assert {int(summary["process"]) == os.getpid() for summary in summaries} == {runs_in_driver}


@pytest.mark.parametrize("executors", ["auto", "always"])
def test_task_results_keep_their_groups_and_order(create_executor, executors):
    backend = create_executor(executors).select_backend(Workload.DIAGNOSES, 0)
    expected = [[0, 1, 2], [], [3], [4, 5]]
    groups = [[partial(dict, value=np.array(value)) for value in group] for group in expected]
    assert [[int(arrays["value"]) for arrays in group] for group in backend.run_tasks(groups)] == expected


def test_input_error_on_an_executor_reaches_the_driver_with_all_its_messages(create_executor):
    messages = ['The code "é" is [unknown].', "Line one.\nLine two."]

    def raise_input_error(*_):
        raise InputError(*messages)

    executor = create_executor("always")
    with pytest.raises(InputError) as in_map:
        executor.map_partitions(TaskIndices(1), raise_input_error)
    with pytest.raises(InputError) as in_reduce:
        executor.shuffle([TaskIndices(1)], lambda index: [(0, index)], raise_input_error, 1)
    assert in_map.value.faults == in_reduce.value.faults == messages


def test_each_shard_address_hashes_to_a_separate_partition(spark):
    addresses = spark.createDataFrame([(address,) for address in find_shard_addresses(13)], "address long")
    partition_ids = addresses.repartition(13, "address").select(spark_partition_id()).collect()
    assert sorted(row[0] for row in partition_ids) == list(range(13))


def test_query_that_outlives_an_interrupted_run_writes_nothing(spark, tmp_path):
    with pytest.raises(KeyboardInterrupt), open_scratch_directory(StoragePath.from_path(tmp_path)) as scratch:
        raise KeyboardInterrupt
    with pytest.raises(Exception, match=r"(?i)not a directory|mkdirs|exists"):
        spark.range(3).write.parquet((scratch / "stage-0").uri)
    assert [path.stat().st_size for path in tmp_path.rglob("*")] == [0]
