"""Incremental threshold clustering under DTW (Figure 5b of Giannoula et al.), without a distance matrix.

Each sequence in turn, the *query*, joins the cluster of minimum mean distance if that is below the threshold,
the oldest on a tie. Otherwise it starts a cluster.

Every warping path contains the first and the last cell. Each symbol has a coordinate such that the squared
difference of two coordinates never exceeds their cost, so running sums of the coordinates of a cluster's
first and last symbols give a lower bound on its total distance. A cluster's members are visited only while
that bound, plus the visited members' excess over it, can still win. All sums and comparisons are exact.

A *partial sum* records an executor's progress through one cluster for one query: (query, cluster, last member
visited, excess). Members are only appended, so it stays valid as the cluster grows. The driver recomputes the
bound and resumes after that member.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

_SIZE, _FIRST, _LAST, _SQUARES = range(4)
_MAX_TOTAL = 1 << 60
_MIN_PARTIAL_SUM_TERMS = 8  # recomputing fewer distances costs less than sending their sum


@compile_inline
def _compute_dtw(query_costs: Array, n: int, sequences: Array, member: int, m: int, column: Array) -> int:
    """Return the DTW distance between the query, of length `n`, and `member`, of length `m`.

    `query_costs[i, symbol]` is the cost of `symbol` against the query's symbol i. `column` is a work array.
    """
    symbol = sequences[member, 0]
    total = 0
    for i in range(n):
        total += query_costs[i, symbol]
        column[i] = total
    for j in range(1, m):
        symbol = sequences[member, j]
        diagonal = column[0]
        total = diagonal + query_costs[0, symbol]
        column[0] = total
        for i in range(1, n):
            left = column[i]
            total = query_costs[i, symbol] + min(total, min(left, diagonal))
            column[i] = total
            diagonal = left
    return total


@compile_kernel
def assign_sequences(
    sequences: Array,
    lengths: Array,
    costs: Array,
    coordinates: Array,
    threshold: float,
    labels: Array,
    labelled_count: int,
    start: int,
    stop: int,
    partial_sums: Array,
    partial_only: bool,
) -> tuple[Array, int]:
    """Write `labels[start:stop]`, given `labels[:labelled_count]`.

    `sequences` is [sequence, step] symbols, with `lengths` of 2 or more. `costs` is [symbol, symbol], and
    `partial_sums` is sorted by query. If `partial_only`, no query joins a cluster and no label is written.

    Returns the new partial sums, flattened and empty unless `partial_only`, and the number of DTW calls.
    """
    sums = np.zeros((4, stop))  # by cluster; floats vectorise, and are exact far beyond these sums
    endpoints = np.empty((stop, 2), np.int64)
    # Each cluster's members form a linked list.
    successors, heads, tails = np.full(stop, -1), np.full(stop, -1), np.full(stop, -1)
    # By cluster, the columns of its latest partial sum.
    resumed_queries, last_visited, excesses = np.full(stop, -1), np.full(stop, -1), np.full(stop, -1)
    margins = np.empty(stop)  # by cluster, the lower bound minus size × ceil(threshold)
    candidates = np.full(stop + 1, -1)
    query_costs = np.empty((sequences.shape[1], len(costs)), np.int64)
    column = np.full(sequences.shape[1], -1)
    new_partial_sums = [0 for _ in range(0)]
    cluster_count = cursor = distance_count = 0

    for query in range(stop):
        if labelled_count <= query < start:
            continue
        length = lengths[query]
        first, last = coordinates[sequences[query, 0]], coordinates[sequences[query, length - 1]]
        endpoints[query, 0], endpoints[query, 1] = first, last
        squared_norm = first * first + last * last
        if query >= start:
            while cursor < len(partial_sums) and partial_sums[cursor, 0] == query:
                cluster = partial_sums[cursor, 1]
                resumed_queries[cluster] = query
                last_visited[cluster] = partial_sums[cursor, 2]
                excesses[cluster] = partial_sums[cursor, 3]
                cursor += 1
            for i in range(length):
                for symbol in range(len(costs)):
                    query_costs[i, symbol] = costs[sequences[query, i], symbol]

            query_term = squared_norm - np.ceil(threshold)
            for cluster in range(cluster_count):
                cross_term = first * sums[_FIRST, cluster] + last * sums[_LAST, cluster]
                margins[cluster] = (
                    sums[_SIZE, cluster] * query_term + sums[_SQUARES, cluster] - 2 * cross_term
                )
            candidate_count = 0
            for cluster in range(cluster_count):
                candidates[candidate_count] = cluster
                candidate_count += margins[cluster] < 0
            # The candidate with the lowest mean bound goes first, so that the others are abandoned early.
            for index in range(1, candidate_count):
                candidate, front = candidates[index], candidates[0]
                if margins[candidate] * sums[_SIZE, front] < margins[front] * sums[_SIZE, candidate]:
                    candidates[0], candidates[index] = candidate, front

            best, best_total, best_size = -1, 0, 1
            for index in range(candidate_count):
                cluster = candidates[index]
                size = int(sums[_SIZE, cluster])
                if best < 0:
                    max_total = int(min(np.ceil(threshold * size), _MAX_TOTAL)) - 1
                else:  # floor(best_total × size / best_size), in two parts to avoid overflow
                    remainder = best_total % best_size * size
                    loses_tie = remainder % best_size == 0 and cluster > best
                    max_total = best_total // best_size * size + remainder // best_size - loses_tie
                cross_term = first * sums[_FIRST, cluster] + last * sums[_LAST, cluster]
                bound = int(size * squared_norm + sums[_SQUARES, cluster] - 2 * cross_term)
                total = bound
                member, previous_member = heads[cluster], -1
                visit_count = 0
                if resumed_queries[cluster] == query:
                    total = bound + excesses[cluster]
                    member = successors[last_visited[cluster]]
                while member >= 0 and total <= max_total:
                    total += _compute_dtw(query_costs, length, sequences, member, lengths[member], column)
                    total -= (first - endpoints[member, 0]) ** 2 + (last - endpoints[member, 1]) ** 2
                    previous_member, member = member, successors[member]
                    visit_count += 1
                distance_count += visit_count
                if total <= max_total:
                    best, best_total, best_size = cluster, total, size
                if partial_only and visit_count >= _MIN_PARTIAL_SUM_TERMS:
                    for value in (query, cluster, previous_member, total - bound):
                        new_partial_sums.append(value)
            if partial_only:
                continue
            labels[query] = best if best >= 0 else cluster_count

        cluster = labels[query]
        if cluster == cluster_count:
            cluster_count += 1
            heads[cluster] = query
        else:
            successors[tails[cluster]] = query
        tails[cluster] = query
        sums[_SIZE, cluster] += 1
        sums[_FIRST, cluster] += first
        sums[_LAST, cluster] += last
        sums[_SQUARES, cluster] += squared_norm
    return np.array(new_partial_sums), distance_count
