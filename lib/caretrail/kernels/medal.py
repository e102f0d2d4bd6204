"""MedAl (Lopez Pineda et al. 2021) between binary sequences, as in its authors' R version.

A slot's state is twice the previous value plus the current one: gap, start, end or continue. With s and t the
states of slot i of one sequence and slot j of the other,

    T(i, j) = (max if _USES_MAX[s, t] else min)(T(i-1, j-1), T(i-1, j), T(i, j-1)) + _INCREMENTS[s, t]

The distance is half the number of gaps in the traceback from the last cell. It is not symmetric.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel

_USES_MAX = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]], np.int16)
_INCREMENTS = np.array([[0, 1, 0, 1], [1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 0, 0]], np.int16)
LANE_COUNT = 128


@compile_kernel
def fill_gap_counts(states: Array, start: int, stop: int, out: Array) -> None:
    """Fill `out[:, start:stop]` with the gap counts between the rows of `states`, [sequence, slot]."""
    slot_count = states.shape[1]
    lane_count = stop - start
    uses_max = np.empty((4, slot_count, lane_count), np.int16)
    increments = np.empty((4, slot_count, lane_count), np.int16)
    for state in range(4):
        for j in range(slot_count):
            for lane in range(lane_count):
                lane_state = states[start + lane, j]
                uses_max[state, j, lane] = _USES_MAX[state, lane_state]
                increments[state, j, lane] = _INCREMENTS[state, lane_state]
    table = np.zeros((slot_count + 1, slot_count + 1, lane_count), np.int16)
    cell = np.empty(lane_count, np.int16)
    for row in range(len(states)):
        shared = 0  # `table` is still valid for the prefix shared with the previous sequence
        while row > 0 and shared < slot_count and states[row, shared] == states[row - 1, shared]:
            shared += 1
        for i in range(shared, slot_count):
            state = states[row, i]
            for j in range(slot_count):
                for lane in range(lane_count):
                    diagonal, up, left = table[i, j, lane], table[i, j + 1, lane], table[i + 1, j, lane]
                    minimum, maximum = min(diagonal, up, left), max(diagonal, up, left)
                    extremum = maximum if uses_max[state, j, lane] else minimum
                    cell[lane] = extremum + increments[state, j, lane]
                for lane in range(lane_count):
                    table[i + 1, j + 1, lane] = cell[lane]
        for lane in range(lane_count):
            i = j = slot_count
            gap_count = 0
            while i > 0 and j > 0:  # branchless: diagonally on a match, else to the smaller neighbour
                is_mismatch = (states[row, i - 1] ^ states[start + lane, j - 1]) & 1
                moves_up = int(table[i - 1, j, lane] <= table[i, j - 1, lane])
                i -= (1 - is_mismatch) | moves_up
                j -= (1 - is_mismatch) | (1 - moves_up)
                gap_count += is_mismatch
            out[row, start + lane] = gap_count + i + j


@compile_kernel
def add_submatrix(total: Array, matrix: Array, indices: Array) -> None:
    """Add `matrix[np.ix_(indices, indices)]` to `total` without a temporary array."""
    for i in range(len(indices)):
        row = matrix[indices[i]]
        for j in range(len(indices)):
            total[i, j] += row[indices[j]]
