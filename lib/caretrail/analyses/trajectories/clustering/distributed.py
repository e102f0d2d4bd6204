"""Threshold clustering as tasks: one large clustering in batches, or many independent clusterings."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.threshold import Sequences, cluster_by_threshold
from caretrail.execution.executor import Executor
from caretrail.execution.spark import SparkExecutor
from caretrail.execution.thresholds import MIN_SPARK_SIZES, Workload

_MAX_BATCH_SIZE = 50_000

ClusteringJob = tuple[Sequences, float, Array | None]
"""Sequences, a threshold, and the rows to cluster in order. None selects all rows in their current order."""


def _compute_hints(sequences: Sequences, threshold: float, labels: Array, start: int, stop: int) -> ArrayDict:
    return {"hints": sequences.compute_hints(threshold, labels, start, stop)}


def cluster_in_batches(sequences: Sequences, threshold: float, executor: SparkExecutor) -> Array:
    """Return the labels of `cluster_by_threshold`, summing distances to assigned sequences on the executors.

    A batch is a fraction of the sequences assigned so far, so the driver computes few distances: those
    within the batch, and those to clusters whose lower bound has fallen since the batch began.
    """
    count = len(sequences)
    labels = np.empty(count, np.int64)
    start = count // 2 if executor.is_forced else min(count, MIN_SPARK_SIZES[Workload.TRAJECTORIES])
    sequences.assign_labels(threshold, labels, 0, start)
    while start < count:
        stop = min(count, start + min(start // 2 + 1, _MAX_BATCH_SIZE))
        task_count = min(executor.get_task_count(), stop - start)
        task_ranges = pairwise(np.linspace(start, stop, task_count + 1).astype(int).tolist())
        # The tasks share one slice of `labels`, so that it is pickled once.
        compute_hints = partial(_compute_hints, sequences, threshold, labels[:start])
        tasks = [partial(compute_hints, *rows) for rows in task_ranges]
        (results,) = executor.select_backend(Workload.TRAJECTORIES, count).run_tasks([tasks])
        hints = np.concatenate([result["hints"] for result in results])
        sequences.assign_labels(threshold, labels, start, stop, hints)
        start = stop
    return labels


def _run_job(sequences: Sequences, threshold: float, order: Array | None) -> ArrayDict:
    if order is not None:
        sequences = Sequences.from_costs(sequences.symbols[order], sequences.costs, sequences.coordinates)
    return {"labels": cluster_by_threshold(sequences, threshold)}


def run_clustering_jobs(jobs: list[ClusteringJob], executor: Executor) -> Iterator[Array]:
    """Run each job as one task, and return an iterator over the jobs' labels."""
    max_size = max((len(sequences) for sequences, _, _ in jobs), default=0)
    backend = executor.select_backend(Workload.TRAJECTORIES, max_size)
    results = next(backend.run_tasks([[partial(_run_job, *job) for job in jobs]]))
    return (result["labels"] for result in results)
