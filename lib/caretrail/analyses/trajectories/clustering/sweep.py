"""The threshold sweep: fragmentation at low thresholds against merging at high ones."""

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.clustering.clusters import Clustering
from caretrail.analyses.trajectories.clustering.distributed import ClusteringJob, run_clustering_jobs
from caretrail.analyses.trajectories.clustering.refinement import factorize_paths
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.settings import MethodSettings
from caretrail.arrays import Array
from caretrail.execution.executor import Executor

_MIN_LARGE_CLUSTER_SIZE = 10  # the paper reviews clusters with at least this many trajectories


def sweep_thresholds(
    cohort: Cohort, clusterings: list[Clustering], settings: MethodSettings, executor: Executor
) -> pd.DataFrame:
    """Return the `sweep` table. Default thresholds that would exceed `max_distances` are omitted."""
    clusterings = [clustering for clustering in clusterings if len(clustering.rows)]
    inputs = [clustering.sequences for clustering in clusterings]
    thresholds = [
        threshold
        for threshold in settings.thresholds
        if not any(stratum.exceeds_distance_limit(settings.max_distances, threshold) for stratum in inputs)
    ]
    other_thresholds = [threshold for threshold in thresholds if threshold != settings.threshold]
    jobs: list[ClusteringJob] = [
        (sequences, threshold, None) for sequences in inputs for threshold in other_thresholds
    ]
    job_labels = run_clustering_jobs(jobs, executor)
    rows = []
    for clustering in clusterings:
        paths = factorize_paths(clustering.codes, [category.chapter for category in cohort.categories])
        for threshold in thresholds:
            labels = next(job_labels) if threshold in other_thresholds else clustering.labels
            scores = _score_labels(labels, paths)
            rows.append({"stratum": clustering.stratum, "threshold": threshold, **scores})
    return pd.DataFrame(rows)


def _score_labels(labels: Array, chapter_paths: Array) -> dict[str, float]:
    sizes = np.bincount(labels)
    is_large = sizes >= _MIN_LARGE_CLUSTER_SIZE
    path_counts = pd.DataFrame({"cluster": labels, "path": chapter_paths}).value_counts()
    return {
        "clusters": len(sizes),
        "large_clusters": int(is_large.sum()),
        "largest": int(sizes.max()),
        "fragmentation": sizes[~is_large].sum() / len(labels),
        "merging": 1 - path_counts.groupby("cluster").max().sum() / len(labels),
    }
