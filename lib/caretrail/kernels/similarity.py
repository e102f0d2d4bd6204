"""Similarities and distances between sparse profiles.

A kernel takes a few hundred target rows at a time, one per lane, and passes over all rows once. Every sum
runs over the rows in order, so a result does not depend on which targets share a call.

    measure     value for rows x and y     sizes[x]
    COSINE      x·y sizes[x] sizes[y]      1 / |x|
    DISTANCE    |x - y|                    |x|²
    EUCLIDEAN   1 - |x - y| / diameter     |x|²
    OVERLAP     Σ min(x, y) / Σ max(x, y)  Σ x
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

CsrArrays = tuple[Array, Array, Array]
"""A CSR matrix's row offsets, columns and values."""

COSINE, DISTANCE, EUCLIDEAN, OVERLAP = range(4)
LANE_COUNT = 256


@compile_kernel
def _densify_targets(rows: CsrArrays, targets: Array) -> tuple[Array, Array]:
    """Return the targets' nonzero columns as a [column, lane] array, and each column's index in it or -1."""
    offsets, columns, values = rows
    column_map = np.full(columns.max() + 1, -1)
    column_count = 0
    for target in targets:
        for entry in range(offsets[target], offsets[target + 1]):
            if column_map[columns[entry]] < 0:
                column_map[columns[entry]] = column_count
                column_count += 1
    dense = np.zeros((column_count, len(targets)))
    for lane, target in enumerate(targets):
        for entry in range(offsets[target], offsets[target + 1]):
            dense[column_map[columns[entry]], lane] = values[entry]
    return dense, column_map


@compile_inline
def _compare_row(
    rows: CsrArrays,
    row: int,
    size: float,
    dense: Array,
    column_map: Array,
    target_sizes: Array,
    measure: int,
    diameter: float,
    out: Array,
) -> bool:
    """Fill `out` with the `measure` between `row` and each target. Return False only if all values are 0."""
    offsets, columns, values = rows
    shares_column = False
    for lane in range(len(out)):
        out[lane] = 0.0
    for entry in range(offsets[row], offsets[row + 1]):
        column, value = column_map[columns[entry]], values[entry]
        if column >= 0:
            shares_column = True
            if measure == OVERLAP:
                for lane in range(len(out)):
                    out[lane] += min(value, dense[column, lane])
            else:
                for lane in range(len(out)):
                    out[lane] += value * dense[column, lane]
    if measure in (DISTANCE, EUCLIDEAN):
        for lane in range(len(out)):
            out[lane] = np.sqrt(max(size + target_sizes[lane] - 2 * out[lane], 0.0))
        if measure == EUCLIDEAN:
            for lane in range(len(out)):
                out[lane] = 1 - out[lane] / diameter
        return True
    if shares_column and measure == COSINE:
        for lane in range(len(out)):
            out[lane] *= size * target_sizes[lane]
    elif shares_column:
        for lane in range(len(out)):
            out[lane] /= size + target_sizes[lane] - out[lane]
    return shares_column


@compile_kernel
def summarize_similarities(
    rows: CsrArrays,
    sizes: Array,
    measure: int,
    diameter: float,
    weights: Array,
    targets: Array,
    thresholds: Array,
    edge_threshold: float,
) -> tuple[Array, Array, Array, Array, Array]:
    """Summarise the `measure` between each target and all other rows. `targets` and `thresholds` are sorted.

    Returns, by target, the weighted sums of the values and of their squares, the maximum, and the number of
    rows at or above `edge_threshold`; then, by threshold, the total weight of the pairs at or above it.
    """
    dense, column_map = _densify_targets(rows, targets)
    lane_count = len(targets)
    target_sizes, target_weights = sizes[targets], weights[targets]
    sums, square_sums, maxima = np.zeros(lane_count), np.zeros(lane_count), np.zeros(lane_count)
    values = np.empty(lane_count)
    degrees = np.zeros(lane_count, np.int64)
    pair_weights = np.zeros(len(thresholds), np.int64)
    next_target = 0
    for row in range(len(sizes)):
        any_nonzero = _compare_row(
            rows, row, sizes[row], dense, column_map, target_sizes, measure, diameter, values
        )
        if next_target < lane_count and targets[next_target] == row:
            values[next_target] = 0.0
            next_target += 1
        if not any_nonzero:
            continue
        weight = float(weights[row])
        for lane in range(lane_count):
            value = values[lane]
            sums[lane] += weight * value
            square_sums[lane] += weight * value * value
            maxima[lane] = value if value > maxima[lane] else maxima[lane]
            degrees[lane] += value >= edge_threshold
        for index in range(len(thresholds)):
            threshold = thresholds[index]
            weight_sum = 0
            for lane in range(lane_count):
                weight_sum += target_weights[lane] & -int(values[lane] >= threshold)  # branchless select
            if weight_sum == 0:
                break
            pair_weights[index] += weights[row] * weight_sum
    return sums, square_sums, maxima, degrees, pair_weights


@compile_kernel
def collect_edges(
    rows: CsrArrays,
    sizes: Array,
    measure: int,
    diameter: float,
    targets: Array,
    threshold: float,
    degrees: Array,
) -> tuple[Array, Array]:
    """Return the targets' neighbours at or above `threshold` and their similarities, concatenated by target.

    Each target has a self-loop of similarity 1, which `degrees` must include.
    """
    dense, column_map = _densify_targets(rows, targets)
    target_sizes = sizes[targets]
    values = np.empty(len(targets))
    cursors = np.cumsum(degrees) - degrees
    neighbours, similarities = np.empty(degrees.sum(), np.int32), np.empty(degrees.sum())
    for row in range(len(sizes)):
        if _compare_row(rows, row, sizes[row], dense, column_map, target_sizes, measure, diameter, values):
            for lane, target in enumerate(targets):
                if values[lane] >= threshold or target == row:
                    neighbours[cursors[lane]] = row
                    similarities[cursors[lane]] = 1.0 if target == row else values[lane]
                    cursors[lane] += 1
    return neighbours, similarities


@compile_kernel
def sum_cluster_distances(
    rows: CsrArrays, norms: Array, targets: Array, membership: CsrArrays, cluster_count: int
) -> Array:
    """Return the [cluster, target] sums of distances to each cluster's patients.

    `norms` are the rows' squared norms, and `membership` is the [row, cluster] patient counts.
    """
    dense, column_map = _densify_targets(rows, targets)
    offsets, clusters, patient_counts = membership
    target_norms = norms[targets]
    distances = np.empty(len(targets))
    sums = np.zeros((cluster_count, len(targets)))
    for row in range(len(norms)):
        _compare_row(rows, row, norms[row], dense, column_map, target_norms, DISTANCE, 1.0, distances)
        for entry in range(offsets[row], offsets[row + 1]):
            cluster, weight = clusters[entry], patient_counts[entry]
            for lane in range(len(targets)):
                sums[cluster, lane] += weight * distances[lane]
    return sums


@compile_kernel
def find_two_smallest_means(sums: Array, cluster_sizes: Array) -> tuple[Array, Array]:
    """Return each target's smallest and second smallest mean distance, from [cluster, target] `sums`."""
    smallest, second_smallest = np.full(sums.shape[1], np.inf), np.full(sums.shape[1], np.inf)
    for cluster, size in enumerate(cluster_sizes):
        if size:
            for lane in range(len(smallest)):
                mean = sums[cluster, lane] / size
                second_smallest[lane] = min(second_smallest[lane], max(smallest[lane], mean))
                smallest[lane] = min(smallest[lane], mean)
    return smallest, second_smallest
