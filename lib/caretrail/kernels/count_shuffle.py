"""The Curveball shuffle of a sparse matrix, in which entries keep their values."""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel
from caretrail.kernels.similarity import CsrArrays


@compile_kernel
def trade_entries(
    matrix: CsrArrays, column_count: int, row_permutations: Array, uniform_samples: Array
) -> None:
    """Shuffle CSR `matrix` in place, keeping each row's number of entries and each column's values.

    `row_permutations` has shape [round, row], and consecutive rows are paired for one round. In a pair,
    the two values of a shared column are swapped with probability 1/2, and the entries of the other columns
    are permuted between the two rows. `uniform_samples` has shape [round, entry]. The chain's stationary
    distribution is uniform over the matrices with those margins. Columns are left unsorted within a row.
    """
    offsets, columns, values = matrix
    entry_by_column = np.full(column_count, -1)
    unshared_entries = np.empty(column_count, np.int64)
    for round_index in range(len(row_permutations)):
        samples = uniform_samples[round_index]
        for index in range(1, row_permutations.shape[1], 2):
            first_row = row_permutations[round_index, index - 1]
            second_row = row_permutations[round_index, index]
            for entry in range(offsets[first_row], offsets[first_row + 1]):
                entry_by_column[columns[entry]] = entry
            unshared_count = 0
            for entry in range(offsets[second_row], offsets[second_row + 1]):
                partner = entry_by_column[columns[entry]]
                entry_by_column[columns[entry]] = -1
                if partner < 0:
                    unshared_entries[unshared_count] = entry
                    unshared_count += 1
                elif samples[entry] < 0.5:
                    values[entry], values[partner] = values[partner], values[entry]
            for entry in range(offsets[first_row], offsets[first_row + 1]):
                if entry_by_column[columns[entry]] >= 0:
                    entry_by_column[columns[entry]] = -1
                    unshared_entries[unshared_count] = entry
                    unshared_count += 1
            for last in range(unshared_count - 1, 0, -1):  # Fisher-Yates
                entry = unshared_entries[last]
                partner = unshared_entries[int(samples[entry] * (last + 1))]
                columns[entry], columns[partner] = columns[partner], columns[entry]
                values[entry], values[partner] = values[partner], values[entry]
