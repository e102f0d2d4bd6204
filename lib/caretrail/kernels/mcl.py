"""One iteration of the Markov Cluster algorithm on nodes that each represent several identical patients.

P[i, j] is the flow from one patient of node j to one patient of node i, and w[i] is node i's patient count:

    expansion   Q = P diag(w) P
    inflation   Q[i, j] = Q[i, j] ^ r / Σ_k w[k] Q[k, j] ^ r
    pruning     Q[i, j] = 0 where scale[i] Q[i, j] is below the threshold and is not its column's maximum

This equals the plain algorithm on all patients. `flow` is P in CSC form. A block of columns, one per lane, is
expanded and pruned before the next, so the expanded matrix is never stored.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel
from caretrail.kernels.similarity import CsrArrays

_LANE_COUNT = 32
_MAX_SCALAR_LANES = 3  # up to this many nonzero lanes are updated one by one, without SIMD


@compile_kernel
def _multiply_block(
    flow: CsrArrays, weights: Array, block: Array, in_block: Array, product: Array, in_product: Array
) -> None:
    """Add P diag(w) `block` to `product`, and clear `block`. Both are [node, lane].

    `in_block` and `in_product` mark the rows that may be nonzero.
    """
    offsets, rows, values = flow
    lane_count = block.shape[1]
    weighted_row = np.empty(lane_count)
    nonzero_lanes = np.empty(lane_count, np.uint32)
    for node in range(len(in_block)):
        if not in_block[node]:
            continue
        in_block[node] = False
        nonzero_count = 0
        for lane in range(lane_count):
            weighted_row[lane] = weights[node] * block[node, lane]
            block[node, lane] = 0.0
            nonzero_lanes[nonzero_count] = lane
            nonzero_count += weighted_row[lane] != 0
        for entry in range(offsets[node], offsets[node + 1]):
            row, value = np.uint32(rows[entry]), values[entry]
            in_product[row] = True
            if nonzero_count <= _MAX_SCALAR_LANES:
                for index in range(nonzero_count):
                    product[row, nonzero_lanes[index]] += value * weighted_row[nonzero_lanes[index]]
            else:
                for lane in range(lane_count):
                    product[row, lane] += value * weighted_row[lane]


@compile_kernel
def _inflate_block(
    block: Array, rows: Array, weights: Array, scale: Array, inflation: float
) -> tuple[Array, Array]:
    """Raise the `rows` of `block` to a power. Return each lane's weighted sum and argmax of scaled flow."""
    lane_count = block.shape[1]
    totals = np.zeros(lane_count)
    max_flows = np.zeros(lane_count)
    max_rows = np.zeros(lane_count, np.int64)
    for row in rows:
        if inflation == 2:
            for lane in range(lane_count):
                block[row, lane] *= block[row, lane]
        else:
            for lane in range(lane_count):
                if block[row, lane] != 0:
                    block[row, lane] **= inflation
        for lane in range(lane_count):
            totals[lane] += weights[row] * block[row, lane]
            scaled_flow = scale[row] * block[row, lane]
            max_rows[lane] = row if scaled_flow > max_flows[lane] else max_rows[lane]
            max_flows[lane] = max(max_flows[lane], scaled_flow)
    return totals, max_rows


@compile_kernel
def compute_mcl_iteration(
    flow: CsrArrays,
    weights: Array,
    scale: Array,
    start: int,
    stop: int,
    expansion: int,
    inflation: float,
    threshold: float,
) -> tuple[Array, Array, Array]:
    """Return columns `start` to `stop` of the next P, as their lengths and concatenated rows and values."""
    offsets, rows, values = flow
    node_count = len(weights)
    block, product = np.zeros((node_count, _LANE_COUNT)), np.zeros((node_count, _LANE_COUNT))
    in_block, in_product = np.zeros(node_count, np.bool_), np.zeros(node_count, np.bool_)
    lengths = np.zeros(stop - start, np.int64)
    entry_count = 0
    block_rows = np.empty(node_count, np.uint32)
    max_length = node_count if threshold * node_count < 1 else int(1 / threshold) + 2
    new_rows = np.empty(max_length * len(lengths), np.int32)
    new_values = np.empty(max_length * len(lengths))
    for first_column in range(start, stop, _LANE_COUNT):
        lane_count = min(_LANE_COUNT, stop - first_column)
        for lane in range(lane_count):
            for entry in range(offsets[first_column + lane], offsets[first_column + lane + 1]):
                block[rows[entry], lane] = values[entry]
                in_block[rows[entry]] = True
        for _ in range(expansion - 1):
            _multiply_block(flow, weights, block, in_block, product, in_product)
            block, product = product, block
            in_block, in_product = in_product, in_block
        row_count = 0
        for row in range(node_count):
            if in_block[row]:
                block_rows[row_count] = row
                in_block[row] = False
                row_count += 1
        totals, max_rows = _inflate_block(block, block_rows[:row_count], weights, scale, inflation)

        # Each lane writes to a separate range of `max_length` entries, and the ranges are then compacted.
        base = entry_count
        lane_lengths = lengths[first_column - start : first_column - start + lane_count]
        for row in block_rows[:row_count]:
            for lane in range(lane_count):
                value = block[row, lane]
                if value > 0 and (scale[row] * value >= threshold * totals[lane] or row == max_rows[lane]):
                    index = base + lane * max_length + lane_lengths[lane]
                    new_rows[index], new_values[index] = row, value / totals[lane]
                    lane_lengths[lane] += 1
                block[row, lane] = 0.0
        for lane in range(lane_count):
            for index in range(base + lane * max_length, base + lane * max_length + lane_lengths[lane]):
                new_rows[entry_count], new_values[entry_count] = new_rows[index], new_values[index]
                entry_count += 1
    return lengths, new_rows[:entry_count].copy(), new_values[:entry_count].copy()
