"""The five cluster quality criteria of the R package kml. Larger values are better."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.profiles import Profiles
from caretrail.clustering.silhouette import build_profile_membership, iter_distance_sums
from caretrail.execution.executor import Executor
from caretrail.execution.thresholds import Workload

CRITERIA = ("calinski_harabasz", "kryszczuk", "genolini", "ray_turi", "davies_bouldin")


def _sum_pair_distances(
    profiles: Profiles, memberships: Sequence[sparse.csr_array], row_range: range
) -> ArrayDict:
    """Sum the distances from the patients in `row_range` to all patients, as [cluster, cluster]."""
    totals = [np.zeros((membership.shape[1], membership.shape[1])) for membership in memberships]
    for rows, batch_sums in iter_distance_sums(profiles, memberships, row_range):
        for total, membership, sums in zip(totals, memberships, batch_sums, strict=True):
            total += membership[rows].T @ sums.T
    return {str(index): total for index, total in enumerate(totals)}


def compute_quality_criteria(
    profiles: Profiles, labelings: Sequence[Array], executor: Executor
) -> list[dict[str, float]]:
    """Return the criteria of each array of profile labels from 1. Undefined or infinite values are NaN."""
    memberships = [build_profile_membership(profiles, labels - 1) for labels in labelings]
    tasks = [partial(_sum_pair_distances, profiles, memberships, rows) for rows in profiles.split_rows()]
    pair_count = len(profiles) * profiles.matrix.nnz // 10  # ten nonzero entries cost about as much as a pair
    (outputs,) = executor.select_backend(Workload.PROFILE_PAIRS, pair_count).run_tasks([tasks])
    return [
        _compute_criteria(profiles, membership, np.sum([output[str(index)] for output in outputs], axis=0))
        for index, membership in enumerate(memberships)
    ]


def _compute_criteria(profiles: Profiles, membership: sparse.csr_array, pair_sums: Array) -> dict[str, float]:
    k = membership.shape[1]
    if k < 2:
        return dict.fromkeys(CRITERIA, np.nan)
    patient_count = profiles.patient_counts.sum()
    sizes = membership.sum(axis=0)
    centres = (membership.T @ profiles.matrix).toarray() / sizes[:, None]
    between_squares = (sizes[:, None] * (centres - np.average(centres, 0, sizes)) ** 2).sum()
    within_squares = (profiles.patient_counts * profiles.squared_norms).sum() - (
        sizes[:, None] * centres**2
    ).sum()
    if len(profiles) <= k:  # Each cluster is one profile, so any remainder is rounding error.
        within_squares = np.float64(0)
    # As in kml, Davies-Bouldin uses mean distances between patients instead of distances to the centres.
    scatter = pair_sums.diagonal() / np.maximum(sizes * (sizes - 1), 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        similarity = (scatter + scatter[:, None]) / (pair_sums / np.outer(sizes, sizes))
        np.fill_diagonal(similarity, 0)
        variance_ratio = between_squares / within_squares
        values = [
            variance_ratio * (patient_count - k) / (k - 1),
            variance_ratio * (patient_count - 1) / (patient_count - k),
            variance_ratio * (patient_count - k) / np.sqrt(k - 1),
            -within_squares / (patient_count * centres.shape[1]) / pdist(centres, "sqeuclidean").min(),
            -similarity.max(axis=1).mean(),
        ]
    return dict(zip(CRITERIA, np.where(np.isfinite(values), values, np.nan).tolist(), strict=True))
