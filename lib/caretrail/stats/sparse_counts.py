"""Counts by integer key, which add up to the same totals for any partitioning."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from caretrail.arrays import Array, ArrayDict


class SparseCounts(NamedTuple):
    """Ascending, distinct `keys` and their `counts`."""

    keys: Array
    counts: Array

    @classmethod
    def from_keys(cls, keys: Array, weights: Array | None = None) -> Self:
        """Count each key or, with `weights`, sum those by key."""
        if weights is None:
            return cls(*np.unique(keys, return_counts=True))
        distinct_keys, inverse_index = np.unique(keys, return_inverse=True)
        return cls(distinct_keys, np.bincount(inverse_index, weights).astype(np.int64))

    @classmethod
    def from_parts(cls, parts: Iterable["SparseCounts"]) -> Self:
        """Sum `parts`. They are merged once they outgrow the total, which bounds both memory and time."""
        pending = [SparseCounts(np.zeros(0, np.int64), np.zeros(0, np.int64))]
        for part in parts:
            pending.append(part)
            if sum(len(other.keys) for other in pending) > 3 * len(pending[0].keys):
                pending = [cls._merge_parts(pending)]
        return cls._merge_parts(pending)

    @classmethod
    def _merge_parts(cls, parts: list["SparseCounts"]) -> Self:
        keys = np.concatenate([part.keys for part in parts])
        return cls.from_keys(keys, np.concatenate([part.counts for part in parts]))

    @classmethod
    def from_summaries(cls, summaries: Iterable[ArrayDict], name: str) -> Self:
        """Sum the counts that `to_arrays` stored under `name`."""
        return cls.from_parts(cls(part[f"{name}_keys"], part[f"{name}_counts"]) for part in summaries)

    def to_arrays(self, name: str) -> ArrayDict:
        return {f"{name}_keys": self.keys, f"{name}_counts": self.counts}
