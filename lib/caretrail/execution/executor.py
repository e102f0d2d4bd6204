"""The interface through which analyses run tasks, whether in the driver or on Spark."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from caretrail.arrays import ArrayDict
from caretrail.execution.partitions import Partition, PartitionStore
from caretrail.execution.thresholds import Workload
from caretrail.storage.path import StoragePath

Item = TypeVar("Item")
Task = Callable[[], ArrayDict]
TaskGroups = Sequence[Sequence[Task]]
Router = Callable[[Item], Iterable[tuple[int, Item]]]
"""Splits an item into fragments, each with the index of its shard."""
Reducer = Callable[[int, list[Item]], Partition]
"""Takes a shard's index and its fragments, in any order."""


class Dataset(Protocol[Item]):
    """The input of a stage: `InputSplits` (Arrow tables), `PartitionStore` (arrays) or `TaskIndices`."""

    def list_local_tasks(self) -> dict[int, Iterable[Item]]:
        """Return the items of each task by its key. They are read only when iterated."""

    @staticmethod
    def serialize(item: Item) -> bytes: ...

    @staticmethod
    def deserialize(payload: bytes) -> Item: ...


class Executor(Protocol):
    """Runs functions over partitions. Results must not depend on the backend or the number of tasks."""

    @property
    def local(self) -> "Executor":
        """The backend for work that must stay in this process."""

    def select_backend(self, workload: Workload, size: int) -> "Executor":
        """Return the backend for a stage of this `size`, which is in the unit of `workload`."""

    def map_partitions(
        self, dataset: Dataset[Item], function: Callable[[Item], Iterable[Partition]]
    ) -> PartitionStore:
        """Apply `function` to each item, and store its partitions in the order of `dataset`."""

    def shuffle(
        self, datasets: Sequence[Dataset[Item]], route: Router[Item], reduce: Reducer[Item], shard_count: int
    ) -> PartitionStore:
        """Route the items to shards, and store one partition for each shard that receives any."""

    def run_tasks(self, groups: TaskGroups) -> Iterator[list[ArrayDict]]:
        """Yield the results of each group of tasks. Only one group's results are in memory at a time."""

    def get_task_count(self, *, min_count: int = 1, per_core: int = 1) -> int:
        """Return the number of tasks for a stage. Use `min_count` to bound each task's memory."""

    def get_task_bytes(self) -> int:
        """Return the memory budget of one task."""

    def create_stage_path(self) -> StoragePath:
        """Return an unused path in the run's scratch directory."""
