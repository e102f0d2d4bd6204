"""The exact gradient of t-SNE (van der Maaten and Hinton 2008, equation 5).

With w = 1 / (1 + |y_i - y_j|²), the gradient is 4 Σ_j (p_ij w - w² / Σw) (y_i - y_j).
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel

_LANE_COUNT = 256


@compile_kernel
def compute_forces(
    x: Array, y: Array, offsets: Array, neighbours: Array, affinities: Array, start: int, stop: int
) -> Array:
    """Return five rows for points `start` to `stop`: Σ p w (y_i - y_j) and Σ w² (y_i - y_j) by axis, and Σ w.

    `x` and `y` are the two coordinates, and (`offsets`, `neighbours`, `affinities`) is p in CSR form. The
    inner loop runs over i, so that it is vectorised while each sum over j keeps its order.
    """
    one = np.float32(1)
    sums = np.zeros((5, stop - start), np.float32)
    for i in range(start, stop):
        attraction_x = attraction_y = np.float32(0)
        for entry in range(offsets[i], offsets[i + 1]):
            dx, dy = x[i] - x[neighbours[entry]], y[i] - y[neighbours[entry]]
            weight = affinities[entry] / (one + dx * dx + dy * dy)
            attraction_x, attraction_y = attraction_x + weight * dx, attraction_y + weight * dy
        sums[0, i - start], sums[1, i - start] = attraction_x, attraction_y
    for tile_start in range(start, stop, _LANE_COUNT):
        lane_count = min(_LANE_COUNT, stop - tile_start)
        tile_x = x[tile_start : tile_start + lane_count].copy()
        tile_y = y[tile_start : tile_start + lane_count].copy()
        repulsion_x, repulsion_y = np.zeros_like(tile_x), np.zeros_like(tile_x)
        weight_sums = np.zeros_like(tile_x)
        for j in range(len(x)):
            other_x, other_y = x[j], y[j]
            for lane in range(lane_count):
                dx, dy = tile_x[lane] - other_x, tile_y[lane] - other_y
                weight = one / (one + dx * dx + dy * dy)
                weight_sums[lane] += weight
                repulsion_x[lane] += weight * weight * dx
                repulsion_y[lane] += weight * weight * dy
        for lane in range(lane_count):
            column = tile_start - start + lane
            sums[2, column], sums[3, column] = repulsion_x[lane], repulsion_y[lane]
            sums[4, column] = weight_sums[lane] - one  # excludes the term j = i
    return sums
