"""Ward's method by nearest-neighbour chains, on weighted points or on a distance matrix, without the GIL.

The cheapest pair of clusters is merged until one is left. Merging clusters of weights m and n, whose
centroids are a distance d apart, costs m n d² / (m + n). A linkage is returned as [merge, 2] `pairs`, which
hold one point of each cluster, and [merge] `costs`. The merges are not sorted by cost.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel

_CHUNK_SIZE = 128


@compile_kernel
def _fill_merge_costs(points: Array, weights: Array, source: int, out: Array) -> None:
    """Fill `out` with the cost of merging `source` with each point: infinity for itself, NaN if removed."""
    out[:] = 0.0
    for axis in range(len(points)):
        coordinates = points[axis]
        origin = points[axis, source]
        for point in range(len(out)):
            out[point] += (coordinates[point] - origin) ** 2
    weight = weights[source]
    for point in range(len(out)):
        out[point] *= weight * weights[point] / (weight + weights[point])
    out[source] = np.inf


@compile_kernel
def _find_argmin(costs: Array, argmin: int, min_cost: float) -> int:
    """Return the index of the first minimum of `costs` if it is below `min_cost`, and otherwise `argmin`."""
    for start in range(0, len(costs), _CHUNK_SIZE):
        chunk = costs[start : start + _CHUNK_SIZE]
        smaller_count = 0
        for index in range(len(chunk)):  # this loop is vectorised, and rules out most chunks
            smaller_count += chunk[index] < min_cost
        if smaller_count:
            for index in range(len(chunk)):
                if chunk[index] < min_cost:
                    argmin, min_cost = start + index, chunk[index]
    return argmin


@compile_kernel
def link_ward_points(points: Array, weights: Array) -> tuple[Array, Array]:
    """Return the linkage of the [dimension, point] `points`. `points` and `weights` are overwritten."""
    point_count = size = len(weights)
    pairs, costs = np.empty((size - 1, 2), np.int64), np.empty(size - 1)
    chain, length = np.zeros(size, np.int64), 0
    merge_costs = np.empty(size)
    original_indices = np.arange(size)
    new_indices = np.empty(size, np.int64)
    for merge in range(point_count - 1):
        if 8 * (point_count - merge) < 7 * size:  # compact the arrays, in order so that ties are unaffected
            new_size = 0
            for point in range(size):
                new_indices[point] = new_size
                if weights[point] > 0:
                    for row in points:
                        row[new_size] = row[point]
                    weights[new_size] = weights[point]
                    original_indices[new_size] = original_indices[point]
                    new_size += 1
            for link in range(length):
                chain[link] = new_indices[chain[link]]
            size = new_size
        if length == 0:
            chain[0], length = 0, 1
            while not weights[chain[0]] > 0:
                chain[0] += 1
        while True:
            tip, previous = chain[length - 1], chain[max(length - 2, 0)]
            _fill_merge_costs(points, weights, tip, merge_costs[:size])
            nearest = _find_argmin(merge_costs[:size], previous, merge_costs[previous])
            if nearest == previous:
                break
            chain[length] = nearest
            length += 1
        pairs[merge, 0], pairs[merge, 1] = original_indices[tip], original_indices[nearest]
        costs[merge] = merge_costs[nearest]
        length -= 2
        merged_weight = weights[tip] + weights[nearest]
        for row in points:
            row[nearest] = (weights[tip] * row[tip] + weights[nearest] * row[nearest]) / merged_weight
        weights[nearest] = merged_weight
        weights[tip] = np.nan
    return pairs, costs


@compile_kernel
def _update_row(
    matrix: Array, row: int, pairs: Array, merge_count: int, applied_counts: Array, sizes: Array
) -> None:
    """Apply the merges from `applied_counts[row]` to `merge_count` to one row of `matrix`."""
    matrix[row, row] = np.inf
    for merge in range(applied_counts[row], merge_count):
        removed, merged = pairs[merge, 0], pairs[merge, 1]
        matrix[row, removed] = np.inf
        if sizes[merged]:
            matrix[row, merged] = matrix[merged, row]
    applied_counts[row] = merge_count


@compile_kernel
def link_ward_matrix(matrix: Array) -> tuple[Array, Array]:
    """Return the linkage from a `matrix` of squared distances, which is overwritten. The costs are doubled.

    A merge rewrites one row by the Lance-Williams formula. Other rows are updated only when next searched.
    """
    point_count = len(matrix)
    pairs, costs = np.empty((point_count - 1, 2), np.int64), np.empty(point_count - 1)
    sizes = np.ones(point_count)
    chain, length = np.empty(point_count, np.int64), 0
    first_active = 0
    applied_counts = np.zeros(point_count, np.int64)
    for merge in range(point_count - 1):
        while sizes[first_active] == 0:
            first_active += 1
        if length == 0:
            chain[0], length = first_active, 1
        while True:
            tip, nearest = chain[length - 1], chain[max(length - 2, 0)]
            _update_row(matrix, tip, pairs, merge, applied_counts, sizes)
            tip_row = matrix[tip]
            nearest = _find_argmin(tip_row, nearest, tip_row[nearest])
            if length > 1 and nearest == chain[length - 2]:
                break
            chain[length] = nearest
            length += 1
        _update_row(matrix, nearest, pairs, merge, applied_counts, sizes)
        nearest_row = matrix[nearest]
        m, n = sizes[tip], sizes[nearest]
        cost = tip_row[nearest]
        for k in range(point_count):  # the diagonal and removed clusters stay infinite
            total = (m + sizes[k]) * tip_row[k] + (n + sizes[k]) * nearest_row[k] - sizes[k] * cost
            nearest_row[k] = total / (m + n + sizes[k])
        pairs[merge, 0], pairs[merge, 1] = tip, nearest
        costs[merge] = cost
        length -= 2
        sizes[nearest], sizes[tip] = m + n, 0.0
        applied_counts[nearest] = merge + 1
    return pairs, costs


@compile_kernel
def label_components(pairs: Array, item_count: int) -> Array:
    """Return each item's connected component under the edges `pairs`, numbered from 0 by first item."""
    parents = np.arange(item_count)
    component_count = 0
    for pair in pairs:  # union-find with path halving; a root is its component's first item
        a, b = pair[0], pair[1]
        while parents[a] != a:
            parents[a] = a = parents[parents[a]]
        while parents[b] != b:
            parents[b] = b = parents[parents[b]]
        parents[max(a, b)] = min(a, b)
    for item in range(item_count):  # a parent precedes its children, so it already has its label
        is_root = parents[item] == item
        parents[item] = component_count if is_root else parents[parents[item]]
        component_count += is_root
    return parents
