"""The silhouette width (Rousseeuw 1987), for any distance."""

import numpy as np

from caretrail.arrays import Array


def compute_silhouette_widths(distance_sums: Array, labels: Array, cluster_sizes: Array) -> Array:
    """Return each point's silhouette from its summed distances to each cluster, [point, cluster].

    `labels` are the points' clusters, from 0. A point that is alone in its cluster scores 0.
    """
    rows = np.arange(len(labels))
    mean_distances = distance_sums / cluster_sizes
    mean_distances[rows, labels] = np.inf
    nearest = mean_distances.min(axis=1)
    with np.errstate(invalid="ignore"):
        within = distance_sums[rows, labels] / (cluster_sizes[labels] - 1)
        return np.nan_to_num((nearest - within) / np.maximum(within, nearest))
