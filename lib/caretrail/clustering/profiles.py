"""Profiles, the distinct rows of a sparse [patient, feature] matrix, and operations on CSR matrices."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from caretrail.arrays import Array
from caretrail.errors import InputError
from caretrail.kernels.similarity import LANE_COUNT, CsrArrays
from caretrail.stats.splitmix import mix_bits

_MAX_TASKS = 32


def get_csr_arrays(matrix: sparse.csr_array) -> CsrArrays:
    """Return the row offsets, column indices and values, in the dtypes that the kernels are compiled for."""
    return (
        matrix.indptr.astype(np.int64, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(float, copy=False),
    )


def get_row_indices(matrix: sparse.csr_array) -> Array:
    """Return the row index of each stored entry."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def replace_csr_values(matrix: sparse.csr_array, values: Array) -> sparse.csr_array:
    """Return a matrix with the sparsity structure of `matrix` and the stored entries `values`."""
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def convert_to_csr(values: ArrayLike, parameter_name: str) -> sparse.csr_array:
    """Validate an array, DataFrame or sparse matrix, and copy it to CSR format without stored zeros."""
    try:
        array = values if sparse.issparse(values) else np.asarray(values, float)
    except (ValueError, TypeError):
        raise InputError(f"{parameter_name} must contain only numbers, in rows of equal length.") from None
    if len(shape := np.shape(array)) != 2:
        raise InputError(
            f"{parameter_name} must have a row per patient and a column per drug, not shape {shape}."
        )
    matrix = sparse.csr_array(array, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not (np.abs(matrix.data) < 1e100).all():
        raise InputError(f"{parameter_name} has a missing or infinite value. Use 0 for no prescription.")
    return matrix


def deduplicate_sparse_rows(matrix: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    """Return the distinct rows, and each row's index among them. Their order depends only on their values."""
    salt = 1
    while True:
        column_hashes = mix_bits(matrix.indices.astype(np.uint64) + np.uint64(salt << 32))
        cumulative_hashes = np.cumsum(mix_bits(matrix.data.view(np.uint64) ^ column_hashes))
        row_hashes = np.diff(np.concatenate([np.zeros(1, np.uint64), cumulative_hashes])[matrix.indptr])
        _, first_rows, inverse_index = np.unique(row_hashes, return_index=True, return_inverse=True)
        distinct = matrix[first_rows]
        if not (distinct[inverse_index] != matrix).nnz:
            return distinct, inverse_index
        salt += 1  # Two different rows have the same hash.


def renumber_by_size(labels: Array, weights: Array) -> Array:
    """Renumber `labels` from 1 by descending total weight, and break ties by first occurrence."""
    _, first_rows, inverse_index = np.unique(labels, return_index=True, return_inverse=True)
    order = np.lexsort((first_rows, -np.bincount(inverse_index, weights)))
    return np.argsort(order)[inverse_index] + 1


@dataclass(frozen=True)
class Profiles:
    """Distinct rows as a [profile, feature] `matrix`, and the number of patients with each."""

    matrix: sparse.csr_array
    patient_counts: Array

    @classmethod
    def from_rows(cls, matrix: sparse.csr_array, row_weights: Array | None = None) -> tuple[Self, Array]:
        """Return the profiles of `matrix`, and each row's profile. By default, each row is one patient."""
        distinct, inverse_index = deduplicate_sparse_rows(matrix)
        patient_counts = np.bincount(inverse_index, row_weights, distinct.shape[0]).astype(np.int64)
        return cls(distinct, patient_counts), inverse_index

    def __len__(self) -> int:
        return len(self.patient_counts)

    @cached_property
    def csr_arrays(self) -> CsrArrays:
        return get_csr_arrays(self.matrix)

    @cached_property
    def squared_norms(self) -> Array:
        """Squared norms, summed in the kernels' order so that a row's distance to itself is exactly 0."""
        return np.bincount(get_row_indices(self.matrix), self.matrix.data**2, len(self)).astype(float)

    @property
    def patient_shares(self) -> Array:
        """Weights that sum to 1, and are bitwise unchanged if every patient is replicated."""
        return self.patient_counts / self.patient_counts.sum()

    def split_rows(self) -> list[range]:
        """Split the rows into one range per task. The ranges depend only on the number of rows."""
        batch_count = ceil(len(self) / LANE_COUNT)
        bounds = np.linspace(0, batch_count, min(batch_count, _MAX_TASKS) + 1).astype(int) * LANE_COUNT
        return [range(start, min(stop, len(self))) for start, stop in pairwise(bounds.tolist())]


def split_into_batches(rows: range | Array) -> list[Array]:
    """Split `rows` into batches of the size that the similarity kernels process at once."""
    return [np.array(rows[start : start + LANE_COUNT]) for start in range(0, len(rows), LANE_COUNT)]
