"""Ward's clusters for several k and their silhouettes, in memory linear in the number of points."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from caretrail.arrays import Array, map_in_threads
from caretrail.kernels.ward import label_components, link_ward_points
from caretrail.stats.silhouette_width import compute_silhouette_widths

_DISTANCES_PER_BATCH = 1 << 18


def cut_merges(pairs: Array, costs: Array, k: int) -> Array:
    """Apply the merges `pairs` by ascending cost until `k` clusters remain, and return labels from 0."""
    point_count = len(pairs) + 1
    order = np.argsort(costs, kind="stable")
    return label_components(pairs[order[: max(point_count - k, 0)]], point_count)


def compute_ward_labels(points: Array, ks: Sequence[int]) -> dict[int, Array]:
    """Cut one dendrogram of [point, dimension] at each of `ks`, and return the labels from 0."""
    merges = link_ward_points(points.T.copy(), np.ones(len(points)))
    return {k: cut_merges(*merges, k) for k in ks}


def compute_nested_silhouettes(points: Array, labels_by_k: dict[int, Array]) -> dict[int, float]:
    """Return the mean Euclidean silhouette of each cut of one dendrogram, in one pass over the distances.

    The cuts are nested, so a point's distances to a cluster sum over the clusters of the finest cut in it.
    """
    finest_labels = labels_by_k[max(labels_by_k)]
    order = np.argsort(finest_labels, kind="stable")
    sorted_points = points[order]
    cluster_starts = np.searchsorted(finest_labels[order], np.arange(finest_labels.max() + 1))

    def sum_distances(batch: Array) -> Array:
        return np.add.reduceat(cdist(batch, sorted_points), cluster_starts, axis=1)

    batch_count = min(len(points), len(points) ** 2 // _DISTANCES_PER_BATCH + 1)
    finest_sums = np.vstack(map_in_threads(sum_distances, np.array_split(points, batch_count)))
    scores = {}
    for k, labels in labels_by_k.items():
        parents = labels[order[cluster_starts]]
        sizes = np.bincount(labels)
        sums = np.column_stack([finest_sums[:, parents == label].sum(axis=1) for label in range(len(sizes))])
        scores[k] = float(compute_silhouette_widths(sums, labels, sizes).mean())
    return scores
