"""Exact Euclidean silhouettes, in time quadratic in the number of distinct profiles.

A clustering is given as a membership matrix, the patient counts as [profile, cluster]. Several clusterings of
the same profiles share one pass over the distances.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.profiles import (
    Profiles,
    convert_to_csr,
    get_csr_arrays,
    get_row_indices,
    split_into_batches,
)
from caretrail.errors import InputError
from caretrail.execution.executor import Executor
from caretrail.execution.local import THREADED_EXECUTOR
from caretrail.execution.thresholds import Workload
from caretrail.kernels.similarity import find_two_smallest_means, sum_cluster_distances


@dataclass(frozen=True)
class Silhouettes:
    """The silhouettes of one clustering, which are NaN if it has fewer than two clusters.

    For each stored entry of `membership`, `within_sums` is the summed distance to the entry's cluster, and
    `nearest_means` is the minimum mean distance to another cluster.
    """

    membership: sparse.csr_array
    within_sums: Array
    nearest_means: Array

    def _score_entries(self, entries: Array | slice = slice(None), copy_counts: Array | int = 1) -> Array:
        neighbour_counts = self.membership.sum(axis=0)[self.membership.indices[entries]] - copy_counts
        nearest = self.nearest_means[entries]
        with np.errstate(invalid="ignore", divide="ignore"):
            within = self.within_sums[entries] / neighbour_counts
            scores = np.nan_to_num((nearest - within) / np.maximum(within, nearest))  # A singleton scores 0.
        return np.where(np.isfinite(nearest), scores, np.nan)

    def score_patients(self, profile_index: Array, labels: Array, copy_counts: Array | int = 1) -> Array:
        """Return the silhouette of each patient, from the patient's profile and cluster.

        `copy_counts` is the number of times that each patient occurs in a bootstrap sample. Copies do not
        count as neighbours, because a repeated outlier would otherwise score 1.
        """
        cluster_count = self.membership.shape[1]
        entry_keys = get_row_indices(self.membership) * cluster_count + self.membership.indices
        entries = np.searchsorted(entry_keys, profile_index * cluster_count + labels)
        return self._score_entries(entries, copy_counts)

    @property
    def cluster_means(self) -> Array:
        """The mean silhouette of each cluster, or NaN for an unused label."""
        return _average_by_cluster(self._score_entries(), self.membership.indices, self.membership.data)

    @property
    def means(self) -> tuple[float, float]:
        """The mean silhouette over patients, and the mean over clusters."""
        return _average_scores(self._score_entries(), self.membership.indices, self.membership.data)

    def compute_sample_means(
        self, profile_index: Array, labels: Array, copy_counts: Array
    ) -> tuple[float, float]:
        """Return `means` for a sample of patients, with the arguments of `score_patients`."""
        scores = self.score_patients(profile_index, labels, copy_counts)
        return _average_scores(scores, labels, np.ones(len(labels)))


def _average_by_cluster(scores: Array, labels: Array, weights: Array) -> Array:
    sizes = np.bincount(labels, weights)
    return np.bincount(labels, scores * weights) / np.where(sizes > 0, sizes, np.nan)


def _average_scores(scores: Array, labels: Array, weights: Array) -> tuple[float, float]:
    if not len(scores) or np.isnan(scores[0]):
        return np.nan, np.nan
    cluster_means = _average_by_cluster(scores, labels, weights)
    return float(np.average(scores, weights=weights)), float(np.nanmean(cluster_means))


def build_patient_membership(
    profile_index: Array, labels: Array, profile_count: int, weights: Array | float = 1.0
) -> sparse.csr_array:
    """Build a membership matrix from each patient's profile and cluster."""
    shape = (profile_count, int(labels.max(initial=0)) + 1)
    return sparse.csr_array((np.ones(len(labels)) * weights, (profile_index, labels)), shape)


def build_profile_membership(profiles: Profiles, labels: Array) -> sparse.csr_array:
    """Build a membership matrix from each profile's cluster."""
    return build_patient_membership(np.arange(len(profiles)), labels, len(profiles), profiles.patient_counts)


def iter_distance_sums(
    profiles: Profiles, memberships: Sequence[sparse.csr_array], row_range: range
) -> Iterator[tuple[Array, list[Array]]]:
    """Yield batches of rows, with their summed distances to patients as [cluster, row] per clustering."""
    stacked = sparse.hstack(memberships, format="csr")
    stacked_arrays = get_csr_arrays(stacked)
    bounds = np.cumsum([0, *(membership.shape[1] for membership in memberships)])
    for rows in split_into_batches(row_range):
        sums = sum_cluster_distances(
            profiles.csr_arrays, profiles.squared_norms, rows, stacked_arrays, stacked.shape[1]
        )
        yield rows, [sums[start:stop] for start, stop in pairwise(bounds)]


def _compute_entry_distances(
    profiles: Profiles, memberships: Sequence[sparse.csr_array], row_range: range
) -> ArrayDict:
    """Return the `within_sums` and `nearest_means` of `row_range`, as [2, entry] per clustering."""
    cluster_sizes = [membership.sum(axis=0) for membership in memberships]
    entry_profiles = [get_row_indices(membership) for membership in memberships]
    batches: list[list[Array]] = [[] for _ in memberships]
    for rows, batch_sums in iter_distance_sums(profiles, memberships, row_range):
        for index, membership in enumerate(memberships):
            entries = slice(membership.indptr[rows[0]], membership.indptr[rows[-1] + 1])
            labels = membership.indices[entries]
            batch_rows = entry_profiles[index][entries] - rows[0]
            within_sums = batch_sums[index][labels, batch_rows]
            min_means, second_means = find_two_smallest_means(batch_sums[index], cluster_sizes[index])
            is_in_nearest = within_sums / cluster_sizes[index][labels] == min_means[batch_rows]
            nearest_means = np.where(is_in_nearest, second_means[batch_rows], min_means[batch_rows])
            batches[index].append(np.stack([within_sums, nearest_means]))
    return {str(index): np.hstack(arrays) for index, arrays in enumerate(batches)}


def compute_silhouettes(
    groups: Sequence[tuple[Profiles, Sequence[sparse.csr_array]]], executor: Executor
) -> list[list[Silhouettes]]:
    """Return the silhouettes as [group][clustering]. A group is profiles and their membership matrices."""
    tasks = []
    for profiles, memberships in groups:
        row_ranges = profiles.split_rows() if memberships else []
        tasks.append([partial(_compute_entry_distances, profiles, memberships, rows) for rows in row_ranges])
    pair_count = sum(len(profiles) ** 2 for profiles, _ in groups)
    backend = executor.select_backend(Workload.PROFILE_PAIRS, pair_count)
    results: list[list[Silhouettes]] = []
    for (_, memberships), outputs in zip(groups, backend.run_tasks(tasks), strict=True):
        results.append([])
        for index, membership in enumerate(memberships):
            distances = np.hstack([np.zeros((2, 0)), *(output[str(index)] for output in outputs)])
            results[-1].append(Silhouettes(membership, *distances))
    return results


def silhouette_samples(counts: ArrayLike, labels: ArrayLike) -> Array:
    """Compute each patient's Euclidean silhouette, as `sklearn.metrics.silhouette_samples` does.

    Parameters
    ----------
    counts : array-like or sparse matrix of shape (patients, drugs)
        The prescription counts.
    labels : array-like of shape (patients,)
        Each patient's cluster. There must be at least two clusters.

    Returns
    -------
    numpy.ndarray of shape (patients,)
        Silhouettes from -1 to 1. A patient who is alone in a cluster scores 0.

    Examples
    --------
    >>> silhouette_samples([[1, 0], [2, 0], [6, 0]], ["a", "a", "b"]).tolist()
    [0.8, 0.75, 0.0]
    """
    matrix = convert_to_csr(counts, "counts")
    labels = np.asarray(labels)
    if labels.shape != matrix.shape[:1]:
        raise InputError(f"counts has {matrix.shape[0]:,} rows, but labels has shape {labels.shape}.")
    label_index, clusters = pd.factorize(labels)
    if (label_index < 0).any():
        raise InputError("labels has a missing value.")
    if len(clusters) < 2:
        raise InputError(f"A silhouette needs two or more clusters, but labels has {len(clusters)}.")
    if not matrix.nnz:
        return np.zeros(len(labels))
    profiles, profile_index = Profiles.from_rows(matrix)
    membership = build_patient_membership(profile_index, label_index, len(profiles))
    [[result]] = compute_silhouettes([(profiles, [membership])], THREADED_EXECUTOR)
    return result.score_patients(profile_index, label_index)
