"""The executor that runs tasks in this process."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from operator import call
from typing import Self

from caretrail.arrays import ArrayDict, get_cpu_count, get_memory_bytes, map_in_threads
from caretrail.execution.executor import Dataset, Item, Reducer, Router, TaskGroups
from caretrail.execution.partitions import Partition, PartitionStore, write_partition
from caretrail.execution.thresholds import Workload
from caretrail.storage.path import StoragePath

MIN_TASK_BYTES = 500_000_000
"""The budget on a cluster too, since Databricks serverless limits a task to 1 GB."""
_MAX_TASK_BYTES = 2_000_000_000


def compute_task_bytes(thread_count: int) -> int:
    """Return the memory budget of each of `thread_count` tasks that share this machine."""
    return min(max(get_memory_bytes() // (6 * thread_count), MIN_TASK_BYTES), _MAX_TASK_BYTES)


@dataclass
class LocalExecutor:
    """An `Executor` on the driver's threads. Without `scratch` it supports only `run_tasks`.

    `task_count` overrides the number of tasks per stage. If `is_serial`, `run_tasks` uses one thread.
    """

    scratch: StoragePath | None = None
    task_count: int | None = None
    is_serial: bool = False
    _stage_numbers: Iterator[int] = field(default_factory=count, init=False)

    @property
    def local(self) -> Self:
        return self

    def select_backend(self, workload: Workload, size: int) -> Self:
        return self

    def map_partitions(
        self, dataset: Dataset[Item], function: Callable[[Item], Iterable[Partition]]
    ) -> PartitionStore:
        tasks = dataset.list_local_tasks()
        return self._store_partitions(tasks, lambda key: chain.from_iterable(map(function, tasks[key])))

    def shuffle(
        self, datasets: Sequence[Dataset[Item]], route: Router[Item], reduce: Reducer[Item], shard_count: int
    ) -> PartitionStore:
        def route_items(items: Iterable[Item]) -> list[tuple[int, Item]]:
            return list(chain.from_iterable(map(route, items)))

        tasks = [items for dataset in datasets for items in dataset.list_local_tasks().values()]
        fragments = defaultdict(list)
        for shard, fragment in chain.from_iterable(map_in_threads(route_items, tasks)):
            fragments[shard].append(fragment)
        return self._store_partitions(list(fragments), lambda shard: [reduce(shard, fragments.pop(shard))])

    def run_tasks(self, groups: TaskGroups) -> Iterator[list[ArrayDict]]:
        for tasks in groups:
            yield list(map(call, tasks)) if self.is_serial or len(tasks) < 2 else map_in_threads(call, tasks)

    def get_task_count(self, *, min_count: int = 1, per_core: int = 1) -> int:
        return max(min_count, self.task_count or get_cpu_count() * per_core)

    def get_task_bytes(self) -> int:
        return compute_task_bytes(get_cpu_count())

    def create_stage_path(self) -> StoragePath:
        assert self.scratch, "This executor has no scratch directory."
        return self.scratch / f"stage-{next(self._stage_numbers)}"

    def _store_partitions(
        self, keys: Iterable[int], compute: Callable[[int], Iterable[Partition]]
    ) -> PartitionStore:
        directory = self.create_stage_path()
        directory.make_directory()

        def run_task(key: int) -> None:
            for part, partition in enumerate(compute(key)):
                write_partition(directory, key, part, partition)

        map_in_threads(run_task, keys)
        return PartitionStore(directory)


THREADED_EXECUTOR = LocalExecutor()
"""For the functions on arrays, which have no run."""
SERIAL_EXECUTOR = LocalExecutor(is_serial=True)
"""For work that is itself one of many parallel tasks."""
