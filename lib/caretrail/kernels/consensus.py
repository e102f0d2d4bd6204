"""K-means from a Gram matrix, and the consensus matrix of repeated clusterings.

With G the [point, point] inner products, the squared distance of point i to the mean of a cluster C of n
points is

    G[i, i] - 2 Σ_j G[i, j] / n + Σ_j Σ_l G[j, l] / n²,   j and l in C.

Moving one point changes these sums by one row of G, whatever the dimension. `norms` is the diagonal of G.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

_MAX_ITERATIONS = 300


@compile_kernel
def select_greedy_seeds(gram: Array, norms: Array, uniform_samples: Array) -> Array:
    """Return the indices of the initial centres by greedy k-means++. `uniform_samples` is [centre, trial]."""
    point_count = len(norms)
    centre_count, trial_count = uniform_samples.shape
    seeds = np.empty(centre_count, np.int64)
    min_distances = np.full(point_count, np.inf)
    for centre in range(centre_count):
        min_inertia = np.inf
        cumulative = np.cumsum(min_distances) if centre else np.arange(1.0, point_count + 1)
        for sample in uniform_samples[centre, : trial_count if centre else 1]:
            seed = 0
            while seed < point_count - 1 and cumulative[seed] <= sample * cumulative[-1]:
                seed += 1
            inertia = 0.0
            for point in range(point_count):
                inertia += min(min_distances[point], norms[point] + norms[seed] - 2 * gram[seed, point])
            if inertia < min_inertia:
                min_inertia, seeds[centre] = inertia, seed
        seed = seeds[centre]
        for point in range(point_count):
            distance = norms[point] + norms[seed] - 2 * gram[seed, point]
            min_distances[point] = min(min_distances[point], distance)
    return seeds


@compile_inline
def _update_cluster(
    gram: Array, point: int, cluster: int, sign: int, sums: Array, sum_norms: Array, sizes: Array
) -> None:
    """Add `point` to `cluster` if `sign` is 1, or remove it if `sign` is -1."""
    sum_norms[cluster] += 2 * sign * sums[cluster, point] + gram[point, point]
    sizes[cluster] += sign
    gram_row = gram[point]
    cluster_sums = sums[cluster]
    for other in range(len(gram_row)):
        cluster_sums[other] += sign * np.float64(gram_row[other])


@compile_kernel
def fit_gram_kmeans(gram: Array, norms: Array, seeds: Array) -> tuple[Array, float]:
    """Run Lloyd's algorithm from the points `seeds`, then Hartigan's. Return the labels and the inertia."""
    point_count, cluster_count = len(norms), len(seeds)
    sums = np.zeros((cluster_count, point_count))  # Σ_j G[i, j]
    sum_norms = np.zeros(cluster_count)  # Σ_j Σ_l G[j, l]
    sizes = np.zeros(cluster_count)
    labels = np.full(point_count, -1)
    nearest = np.zeros(point_count, np.int64)
    min_distances = np.empty(point_count)  # squared, and without the constant term G[i, i]
    for iteration in range(_MAX_ITERATIONS):
        min_distances[:] = np.inf
        for cluster in range(cluster_count):
            if iteration == 0:
                for point in range(point_count):
                    distance = norms[seeds[cluster]] - 2.0 * gram[seeds[cluster], point]
                    if distance < min_distances[point]:
                        min_distances[point], nearest[point] = distance, cluster
            elif sizes[cluster]:
                centre_norm = sum_norms[cluster] / sizes[cluster] ** 2
                scale = 2 / sizes[cluster]
                for point in range(point_count):
                    distance = centre_norm - scale * sums[cluster, point]
                    nearest[point] = cluster if distance < min_distances[point] else nearest[point]
                    min_distances[point] = min(distance, min_distances[point])
        moved = False
        for point in range(point_count):
            if nearest[point] != labels[point]:
                if iteration:
                    _update_cluster(gram, point, labels[point], -1, sums, sum_norms, sizes)
                _update_cluster(gram, point, nearest[point], 1, sums, sum_norms, sizes)
                labels[point] = nearest[point]
                moved = True
        if not moved:
            break

    for _ in range(_MAX_ITERATIONS):
        moved = False
        for point in range(point_count):
            source = labels[point]
            if sizes[source] <= 1:
                continue
            target, min_cost = source, np.inf
            for cluster in range(cluster_count):
                n = sizes[cluster]
                # The cost is the point's contribution to the cluster's sum of squares.
                cost = norms[point] * n * n - 2 * n * sums[cluster, point] + sum_norms[cluster]
                if cluster == source:
                    cost = cost / (n * (n - 1)) * (1 - 1e-9) - 1e-9  # a tie must not move the point
                else:
                    cost = cost / max(n * (n + 1), 1)
                if cost < min_cost:
                    target, min_cost = cluster, cost
            if target != source:
                _update_cluster(gram, point, source, -1, sums, sum_norms, sizes)
                _update_cluster(gram, point, target, 1, sums, sum_norms, sizes)
                labels[point] = target
                moved = True
        if not moved:
            break
    inertia = norms.sum()
    for cluster in range(cluster_count):
        inertia -= sum_norms[cluster] / max(sizes[cluster], 1)
    return labels, inertia


@compile_kernel
def copy_submatrix(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    """Set `out` to `matrix[np.ix_(rows, columns)]`."""
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uint32(columns[j])]


@compile_kernel
def fill_consensus_distances(labels: Array, out: Array) -> Array:
    """Fill the condensed matrix `out` with 1 - M, and return the number of pairs by ceil(100 M).

    `labels` is [item, run], with 0 where the run did not sample the item. The consensus M of two items is
    the fraction of the runs that sampled both in which they have the same label.
    """
    item_count = len(labels)
    histogram = np.zeros(101, np.int64)
    pair = 0
    for i in range(item_count):
        for j in range(i + 1, item_count):
            same_count, sampled_count = np.int16(0), np.int16(0)
            for run in range(labels.shape[1]):
                both_sampled = (labels[i, run] != 0) & (labels[j, run] != 0)
                sampled_count = np.int16(sampled_count + both_sampled)
                same_count = np.int16(same_count + (both_sampled & (labels[i, run] == labels[j, run])))
            consensus = int(same_count) / max(int(sampled_count), 1)
            out[pair] = 1 - consensus
            histogram[int(100 * consensus + 1 - 1e-7)] += 1
            pair += 1
    return histogram
