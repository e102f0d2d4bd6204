"""Matching of the clusters of two clusterings by their Jaccard index."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from caretrail.arrays import Array

_MIN_JACCARD = 0.25


def _compute_overlaps(labels: Array, other_labels: Array) -> tuple[Array, Array, Array]:
    """Return the pairs of clusters that share a member and their Jaccard indices, in descending order."""
    other_count = int(other_labels.max(initial=0)) + 1
    cells, intersections = np.unique(labels * other_count + other_labels, return_counts=True)
    clusters, other_clusters = np.divmod(cells, other_count)
    unions = np.bincount(labels)[clusters] + np.bincount(other_labels)[other_clusters] - intersections
    jaccard = intersections / unions
    order = np.argsort(-jaccard, kind="stable")
    return clusters[order], other_clusters[order], jaccard[order]


def find_best_matches(labels: Array, other_labels: Array) -> tuple[Array, Array, Array]:
    """Return the clusters of `labels`, the best match of each in `other_labels`, and their Jaccard index."""
    clusters, other_clusters, jaccard = _compute_overlaps(labels, other_labels)
    distinct_clusters, first_indices = np.unique(clusters, return_index=True)
    return distinct_clusters, other_clusters[first_indices], jaccard[first_indices]


def assign_persistent_ids(
    previous_ids: "pd.Series[int]", labels: "pd.Series[int]", clusters: Iterable[int], next_id: int
) -> tuple[dict[int, int], int]:
    """Return the persistent id of each of `clusters`, and the next unused id.

    `previous_ids` and `labels` are indexed by member. Clusters are matched greedily by descending Jaccard
    index over the members of both. An unmatched cluster gets a new id.
    """
    common_members = pd.concat([previous_ids, labels], axis=1, join="inner").dropna().to_numpy(np.int64)
    overlaps = [column.tolist() for column in _compute_overlaps(*common_members.T)]
    ids: dict[int, int] = {}
    used_ids: set[int] = set()
    for previous_id, cluster, jaccard in zip(*overlaps, strict=True):
        if jaccard >= _MIN_JACCARD and cluster not in ids and previous_id not in used_ids:
            ids[cluster] = previous_id
            used_ids.add(previous_id)
    unmatched = sorted(set(map(int, clusters)) - ids.keys())
    ids |= {cluster: new_id for new_id, cluster in enumerate(unmatched, next_id)}
    return ids, next_id + len(unmatched)
