"""Incremental threshold clustering of sequences under DTW. `kernels.threshold` defines the rule and hints."""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.threshold import assign_sequences

_NO_HINTS = np.zeros((0, 4), np.int64)
_MAX_SAMPLE_SIZE = 5_000


@dataclass(frozen=True)
class Sequences:
    """Sequences of two or more `symbols`, as rows padded with -1, and the [symbol, symbol] `costs`.

    `coordinates` embeds the symbols in one dimension, so that no squared difference exceeds its cost. The
    tighter that lower bound, the fewer distances are computed. All zeros is a valid embedding.
    """

    symbols: Array
    lengths: Array
    costs: Array
    coordinates: Array

    @classmethod
    def from_numbers(cls, symbols: Array, numbers: Array) -> Self:
        """Build sequences with the paper's cost, the squared difference of the symbols' `numbers`."""
        return cls.from_costs(symbols, np.subtract.outer(numbers, numbers) ** 2, numbers)

    @classmethod
    def from_costs(cls, symbols: Array, costs: Array, coordinates: Array | None = None) -> Self:
        return cls(
            np.ascontiguousarray(symbols, np.int16),
            np.ascontiguousarray((symbols >= 0).sum(axis=1), np.int64),
            np.ascontiguousarray(costs, np.int64),
            np.ascontiguousarray(np.zeros(len(costs)) if coordinates is None else coordinates, np.int64),
        )

    def __len__(self) -> int:
        return len(self.symbols)

    @property
    def _kernel_arrays(self) -> tuple[Array, Array, Array, Array]:
        return self.symbols, self.lengths, self.costs, self.coordinates

    def assign_labels(
        self, threshold: float, labels: Array, start: int, stop: int, hints: Array = _NO_HINTS
    ) -> int:
        """Write `labels[start:stop]` in order, and return the number of distances computed."""
        return assign_sequences(
            *self._kernel_arrays, float(threshold), labels, start, start, stop, hints, False
        )[1]

    def compute_hints(self, threshold: float, labels: Array, start: int, stop: int) -> Array:
        """Return hints for `assign_labels`, without assigning any sequence.

        Hints are partial sums of distances from sequences `start` to `stop` to the clusters of `labels`.
        """
        hints, _ = assign_sequences(
            *self._kernel_arrays, float(threshold), labels, len(labels), start, stop, _NO_HINTS, True
        )
        return hints.reshape(-1, 4)

    def exceeds_distance_limit(self, max_distances: int, threshold: float) -> bool:
        """Estimate from evenly spaced sequences whether clustering would exceed `max_distances`."""
        if len(self) * (len(self) - 1) // 2 <= max_distances:
            return False
        stride = ceil(len(self) / _MAX_SAMPLE_SIZE)
        sample = Sequences.from_costs(self.symbols[::stride], self.costs, self.coordinates)
        distance_count = sample.assign_labels(threshold, np.empty(len(sample), np.int64), 0, len(sample))
        return distance_count * stride**2 > max_distances


def cluster_by_threshold(sequences: Sequences, threshold: float) -> Array:
    """Return each sequence's cluster, numbered from 0 in order of creation."""
    labels = np.empty(len(sequences), np.int64)
    sequences.assign_labels(threshold, labels, 0, len(sequences))
    return labels
