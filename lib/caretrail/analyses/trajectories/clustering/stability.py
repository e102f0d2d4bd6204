"""Score how much each cluster depends on the sample of patients and on the order of greedy clustering."""

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.clustering.clusters import Clustering
from caretrail.analyses.trajectories.clustering.distributed import ClusteringJob, run_clustering_jobs
from caretrail.analyses.trajectories.settings import MethodSettings
from caretrail.arrays import Array
from caretrail.clustering.identity import find_best_matches
from caretrail.execution.executor import Executor

STABLE_VERDICT = "stable"
_MIN_STABLE_SCORE = 0.75
_MIN_DOUBTFUL_SCORE = 0.5


def choose_run_count(clusterings: list[Clustering], settings: MethodSettings) -> int:
    if settings.stability_runs is not None:
        return settings.stability_runs
    return 20 if all(len(clustering.rows) <= 10_000 for clustering in clusterings) else 5


def _build_orders(clustering: Clustering, sample_counts: Array, settings: MethodSettings) -> list[Array]:
    """Return each sample's rows that reach the cut-off, in its clustering order, then as many shuffles."""
    cutoffs = np.array(settings.cutoffs)[clustering.sequences.lengths]
    code_order = np.lexsort(clustering.codes.T[::-1])
    orders = []
    for patient_counts in sample_counts.T:
        order = code_order[np.argsort(-patient_counts[code_order], kind="stable")]
        orders.append(order[(patient_counts >= cutoffs)[order]])
    for run in range(sample_counts.shape[1]):
        orders.append(np.random.default_rng([settings.seed, run]).permutation(len(cutoffs)))
    return orders


def tabulate_stability(
    clusterings: list[Clustering],
    trajectories: pd.DataFrame,
    sample_counts: Array,
    settings: MethodSettings,
    executor: Executor,
) -> pd.DataFrame:
    """Return the `cluster_stability` table. `sample_counts[trajectory, run]` counts each sample's patients.

    A cluster's score in a run is its maximum Jaccard index with any cluster of that run, over the
    trajectories in both, or 0 if none remains. A cluster that a review or a refresh changed has its members'
    mean. The scores measure only the algorithm, so a cluster with no supported trajectory is never stable.
    """
    run_count = sample_counts.shape[1]
    strata = []
    jobs: list[ClusteringJob] = []
    offset = 0
    for clustering in clusterings:
        rows = offset + clustering.rows
        orders = _build_orders(clustering, sample_counts[rows], settings)
        strata.append((clustering.labels, rows, orders))
        jobs += [(clustering.sequences, settings.threshold, order) for order in orders]
        offset += len(clustering.trajectories.codes)
    job_labels = run_clustering_jobs(jobs, executor)
    frames = []
    for labels, rows, orders in strata:
        score_sums = np.zeros((2, labels.max(initial=-1) + 1))
        for run, order in enumerate(orders):
            clusters, _, jaccard = find_best_matches(labels[order], next(job_labels))
            score_sums[run // run_count, clusters] += jaccard
        resampled, shuffled = score_sums[:, labels] / run_count
        members = trajectories.iloc[rows][["stratum", "cluster", "supported"]]
        frames.append(members.assign(resampled=resampled, shuffled=shuffled).sort_values("cluster"))
    means = pd.concat(frames).groupby(["stratum", "cluster"], sort=False).mean().round(12).reset_index()
    scores = means[["resampled", "shuffled"]].min(axis=1)
    conditions = [means["supported"] == 0, scores >= _MIN_STABLE_SCORE, scores >= _MIN_DOUBTFUL_SCORE]
    means["verdict"] = np.select(conditions, ["unsupported", STABLE_VERDICT, "doubtful"], "unstable")
    return means
