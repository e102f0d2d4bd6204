"""Local search that improves a k-means fit: Hartigan's transfers, and relocation of whole centres."""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel
from caretrail.kernels.similarity import CsrArrays

_TOLERANCE = 1e-9
"""A transfer must lower the sum of squares by this fraction of its terms, so that rounding cannot cycle."""
_MAX_PASSES = 200


@compile_inline
def _compute_products(rows: CsrArrays, row: int, vectors: Array, products: Array) -> None:
    """Set `products` to the dot products of `row` with the columns of `vectors`."""
    offsets, columns, values = rows
    products[:] = 0.0
    for entry in range(offsets[row], offsets[row + 1]):
        column = np.uint32(columns[entry])
        value = values[entry]
        for cluster in range(len(products)):
            products[cluster] += value * vectors[column, cluster]


@compile_inline
def _add_row(rows: CsrArrays, row: int, weight: float, sums: Array, cluster: int) -> None:
    offsets, columns, values = rows
    for entry in range(offsets[row], offsets[row + 1]):
        sums[columns[entry], cluster] += weight * values[entry]


@compile_kernel
def transfer_rows(
    rows: CsrArrays, norms: Array, weights: Array, labels: Array, column_count: int, cluster_count: int
) -> float:
    """Apply Hartigan's method to `labels` (from 0) in place, and return the weighted inertia.

    A row of weight w, at squared distance d from the centre of a cluster of weight n, costs w n d / (n + w)
    to add to it and saves w n d / (n - w) by leaving it. Each row in turn takes its best transfer, until none
    lowers the sum. The only row of a cluster is not moved.
    """
    sums = np.zeros((column_count, cluster_count))
    sizes = np.zeros(cluster_count)
    row_counts = np.zeros(cluster_count, np.int64)
    for row in range(len(norms)):
        _add_row(rows, row, weights[row], sums, labels[row])
        sizes[labels[row]] += weights[row]
        row_counts[labels[row]] += 1
    products = np.empty(cluster_count)
    sum_norms = (sums**2).sum(axis=0)
    inverse_sizes = np.where(row_counts > 0, 1 / sizes, 0.0)
    for _ in range(_MAX_PASSES):
        moved = False
        for row in range(len(norms)):
            source = labels[row]
            if row_counts[source] == 1:
                continue
            weight = weights[row]
            _compute_products(rows, row, sums, products)
            target = source
            inverse = inverse_sizes[source]
            distance = norms[row] + (sum_norms[source] * inverse - 2 * products[source]) * inverse
            min_cost = distance * sizes[source] / (sizes[source] - weight) - _TOLERANCE * norms[row]
            for cluster in range(cluster_count):
                inverse = inverse_sizes[cluster]
                distance = norms[row] + (sum_norms[cluster] * inverse - 2 * products[cluster]) * inverse
                if distance * sizes[cluster] < min_cost * (sizes[cluster] + weight) and cluster != source:
                    target = cluster
                    min_cost = distance * sizes[cluster] / (sizes[cluster] + weight)
            if target == source:
                continue
            for cluster, sign in ((source, -1), (target, 1)):
                _add_row(rows, row, sign * weight, sums, cluster)
                sum_norms[cluster] += weight * (2 * sign * products[cluster] + weight * norms[row])
                sizes[cluster] += sign * weight
                inverse_sizes[cluster] = 1 / sizes[cluster]
                row_counts[cluster] += sign
            labels[row] = target
            moved = True
        if not moved:
            break
    return (weights * norms).sum() - (sum_norms * inverse_sizes).sum()


@compile_kernel
def relocate_centre(
    rows: CsrArrays,
    norms: Array,
    weights: Array,
    labels: Array,
    column_count: int,
    cluster_count: int,
    samples: Array,
) -> Array:
    """Return the [column, cluster] centres of `labels`, with one of them moved onto a row.

    The two uniform `samples` draw the centre, uniformly, and the row, in proportion to its weighted squared
    distance from its centre.
    """
    offsets, columns, values = rows
    centres = np.zeros((column_count, cluster_count))
    sizes = np.bincount(labels, weights, cluster_count)
    for row in range(len(norms)):
        _add_row(rows, row, weights[row] / sizes[labels[row]], centres, labels[row])
    centre_norms = (centres**2).sum(axis=0)
    costs = np.empty(len(norms))
    for row in range(len(norms)):
        distance = norms[row] + centre_norms[labels[row]]
        for entry in range(offsets[row], offsets[row + 1]):
            distance -= 2 * values[entry] * centres[columns[entry], labels[row]]
        costs[row] = weights[row] * max(distance, 0.0)
    cumulative_costs = np.cumsum(costs)
    drawn_row = np.searchsorted(cumulative_costs, samples[1] * cumulative_costs[-1])
    cluster = int(samples[0] * cluster_count)
    centres[:, cluster] = 0.0
    _add_row(rows, drawn_row, 1.0, centres, cluster)
    return centres
