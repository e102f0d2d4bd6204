"""Dynamic time warping (equations 1 and 2 of Giannoula et al.).

    A(n, m) = D(n, m) + min(A(n-1, m), A(n, m-1), A(n-1, m-1))

The distance is A(N, M). D is the squared difference or, given a table of costs, an entry of that table.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

LANE_COUNT = 512


@compile_kernel
def compute_accumulated_costs(x: Array, y: Array) -> Array:
    """Return the matrix A, preceded by a row and a column of sentinels that no path can use."""
    matrix = np.full((len(x) + 1, len(y) + 1), np.iinfo(np.int64).max)
    matrix[0, 0] = 0
    for n in range(len(x)):
        for m in range(len(y)):
            matrix[n + 1, m + 1] = (x[n] - y[m]) ** 2 + min(matrix[n, m], matrix[n, m + 1], matrix[n + 1, m])
    return matrix


@compile_inline
def _compute_cost(x: int, y: int, costs: Array | None) -> int:
    if costs is None:
        return (x - y) * (x - y)
    return costs[x, y]


@compile_kernel
def fill_distance_rows(
    values: Array,
    offsets: Array,
    tiled_values: Array,
    tiles: Array,
    tiled_lengths: Array,
    positions: Array,
    max_positions: Array,
    costs: Array | None,
    out: Array,
) -> None:
    """Fill `out[i]` with the distances from `values[offsets[i]:offsets[i + 1]]` to every sequence.

    The sequences are grouped in tiles of similar length, each padded and stored as [step, lane]. A row of
    `tiles` is (start in `tiled_values`, minimum length, maximum length, lane count). Sequence j is at
    `positions[j]` in the concatenated lanes of all tiles, and `tiled_lengths` is indexed by position.
    Row i has zeros for the tiles that start after position `max_positions[i]`.
    """
    max_length = 0
    for tile in range(len(tiles)):
        max_length = max(max_length, tiles[tile, 2])
    previous_row = np.empty((max_length, LANE_COUNT), out.dtype)
    current_row = np.empty((max_length, LANE_COUNT), out.dtype)
    distances = np.empty(len(positions), out.dtype)
    for i in range(len(out)):
        first_position = 0
        for tile in range(len(tiles)):
            if first_position > max_positions[i]:
                for position in range(first_position, len(distances)):
                    distances[position] = 0
                break
            start, length, lane_count = tiles[tile, 0], tiles[tile, 2], tiles[tile, 3]
            for n in range(offsets[i], offsets[i + 1]):
                x = values[n]
                previous_row, current_row = current_row, previous_row
                for m in range(length):
                    y = tiled_values[start + m * lane_count : start + (m + 1) * lane_count]
                    cell = current_row[m]
                    if n == offsets[i] and m == 0:
                        for lane in range(lane_count):
                            cell[lane] = _compute_cost(x, y[lane], costs)
                    elif n == offsets[i] or m == 0:
                        predecessor = previous_row[0] if m == 0 else current_row[m - 1]
                        for lane in range(lane_count):
                            cell[lane] = _compute_cost(x, y[lane], costs) + predecessor[lane]
                    else:
                        up, left, diagonal = previous_row[m], current_row[m - 1], previous_row[m - 1]
                        for lane in range(lane_count):
                            cost = _compute_cost(x, y[lane], costs)
                            cell[lane] = cost + min(up[lane], left[lane], diagonal[lane])
            last_cell = current_row[length - 1]
            tile_distances = distances[first_position : first_position + lane_count]
            for lane in range(lane_count):
                tile_distances[lane] = last_cell[lane]
            if tiles[tile, 1] < length:  # a padded sequence ends before the last cell
                for lane in range(lane_count):
                    tile_distances[lane] = current_row[tiled_lengths[first_position + lane] - 1, lane]
            first_position += lane_count
        out_row = out[i]
        for j in range(len(positions)):
            out_row[j] = distances[positions[j]]
