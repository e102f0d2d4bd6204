"""Lloyd's k-means on sparse, weighted rows, and the initialisation methods of the R package kml.

Each row is assigned to its nearest centre, the lowest-numbered on a tie, and each centre is set to the
weighted mean of its rows, until no label changes. Hamerly's bounds skip the rows whose label cannot have
changed, which does not affect the result. `norms` are the rows' squared norms.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel
from caretrail.kernels.similarity import CsrArrays

INIT_FARTHEST, INIT_SQUARED_DISTANCE, INIT_RANDOM = range(3)
"""kml's initialisation methods "kmeans-", "kmeans--" and "randomK"."""
_BOUND_SLACK = 1 + 1e-9


@compile_kernel
def _draw_row(weights: Array, uniform_sample: float) -> int:
    """Draw an index with probability proportional to `weights`."""
    target = uniform_sample * weights.sum()
    cumulative_weight = 0.0
    drawn_row = 0
    for row in range(len(weights)):
        if weights[row] > 0:
            cumulative_weight += weights[row]
            drawn_row = row
            if cumulative_weight > target:
                break
    return drawn_row


@compile_kernel
def select_initial_centres(
    rows: CsrArrays, norms: Array, weights: Array, column_count: int, method: int, uniform_samples: Array
) -> Array:
    """Return [column, cluster] initial centres at distinct rows, one for each of the `uniform_samples`."""
    offsets, columns, values = rows
    cluster_count = len(uniform_samples)
    centres = np.zeros((cluster_count, column_count))
    draw_weights = weights.copy()
    min_distances = np.empty(len(norms))
    seed_row = _draw_row(weights, uniform_samples[0])
    # Iteration -1 only finds the row farthest from a random one.
    for cluster in range(0 if method == INIT_RANDOM else -1, cluster_count):
        centre = centres[cluster] if cluster >= 0 else np.zeros(column_count)
        for entry in range(offsets[seed_row], offsets[seed_row + 1]):
            centre[columns[entry]] = values[entry]
        if cluster == cluster_count - 1:
            break
        if method == INIT_RANDOM:
            draw_weights[seed_row] = 0.0
        else:
            for row in range(len(norms)):
                product = 0.0
                for entry in range(offsets[row], offsets[row + 1]):
                    product += values[entry] * centre[columns[entry]]
                distance = max(norms[row] + norms[seed_row] - 2 * product, 0.0)
                min_distances[row] = min(min_distances[row], distance) if cluster > 0 else distance
                draw_weights[row] = weights[row] * min_distances[row]
        if method == INIT_FARTHEST or cluster < 0:
            seed_row = int(min_distances.argmax())
        else:
            seed_row = _draw_row(draw_weights, uniform_samples[cluster + 1])
    return centres.T.copy()


@compile_kernel
def run_lloyd(
    rows: CsrArrays, norms: Array, weights: Array, centres: Array, max_iterations: int
) -> tuple[Array, float]:
    """Update the [column, cluster] `centres` in place, and return the labels and the weighted inertia.

    An empty cluster keeps its centre.
    """
    offsets, columns, values = rows
    column_count, cluster_count = centres.shape
    labels = np.full(len(norms), -1)
    upper_bounds = np.full(len(norms), np.inf)  # on the distance to the row's centre
    lower_bounds = np.zeros(len(norms))  # on the distance to any other centre
    sums = np.zeros((column_count, cluster_count))
    sizes = np.zeros(cluster_count)
    row_counts = np.zeros(cluster_count, np.int64)
    centre_norms = np.zeros(cluster_count)
    shifts = np.zeros(cluster_count)
    distances = np.empty(cluster_count)  # squared, and without the constant term `norms[row]`
    for column in range(column_count):
        for cluster in range(cluster_count):
            centre_norms[cluster] += centres[column, cluster] ** 2
    for _ in range(max_iterations):
        moved = False
        max_shift = shifts.max()
        for row in range(len(norms)):
            source = labels[row]
            upper_bounds[row] += shifts[source]
            lower_bounds[row] -= max_shift
            if upper_bounds[row] * _BOUND_SLACK + 1e-6 < lower_bounds[row]:
                continue
            for cluster in range(cluster_count):
                distances[cluster] = centre_norms[cluster]
            for entry in range(offsets[row], offsets[row + 1]):
                entry_column = np.uint32(columns[entry])
                doubled_value = 2 * values[entry]
                for cluster in range(cluster_count):
                    distances[cluster] -= doubled_value * centres[entry_column, cluster]
            target = 0
            min_distance = second_distance = np.inf
            for cluster in range(cluster_count):
                second_distance = min(second_distance, max(min_distance, distances[cluster]))
                if distances[cluster] < min_distance:
                    target, min_distance = cluster, distances[cluster]
            upper_bounds[row] = np.sqrt(max(min_distance + norms[row], 0))
            lower_bounds[row] = np.sqrt(max(second_distance + norms[row], 0))
            if target != source:
                moved = True
                labels[row] = target
                for cluster, sign in ((source, -1), (target, 1)):
                    if cluster >= 0:
                        sizes[cluster] += sign * weights[row]
                        row_counts[cluster] += sign
                        for entry in range(offsets[row], offsets[row + 1]):
                            sums[columns[entry], cluster] += sign * weights[row] * values[entry]
        if not moved:
            break
        for cluster in range(cluster_count):
            squared_shift = centre_norm = 0.0
            for column in range(column_count):
                previous = centres[column, cluster]
                mean = sums[column, cluster] / sizes[cluster] if row_counts[cluster] else previous
                squared_shift += (mean - previous) ** 2
                centre_norm += mean**2
                centres[column, cluster] = mean
            shifts[cluster] = np.sqrt(squared_shift)
            centre_norms[cluster] = centre_norm
    inertia = 0.0
    for row in range(len(norms)):
        inertia += weights[row] * (norms[row] - centre_norms[labels[row]])
    return labels, inertia
