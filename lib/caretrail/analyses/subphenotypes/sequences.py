"""Encode each patient's slots as a sequence of symbols, with one symbol per distinct slot."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.levenshtein import SymbolTrie
from caretrail.stats.factorize import factorize_rows


def find_unique_rows(rows: Array) -> tuple[Array, Array]:
    """Return the sorted unique rows of small integers and the inverse index, faster than `numpy.unique`."""
    inverse_index, first_rows = factorize_rows(rows.T, len(rows), sort=True)
    return np.ascontiguousarray(rows[first_rows]), inverse_index.astype(np.int32)


@dataclass(frozen=True)
class Sequences:
    """`slots` is [symbol, feature] levels, sorted. `symbols` is [patient, slot], padded with -1."""

    slots: Array
    symbols: Array

    @classmethod
    def from_levels(cls, levels: Array) -> Self:
        """Encode `levels`, which is [patient, slot, feature]."""
        slots, symbols = find_unique_rows(levels.reshape(-1, levels.shape[2]))
        return cls(slots, symbols.reshape(levels.shape[:2]))

    def __len__(self) -> int:
        return len(self.symbols)

    def select_patients(self, patients: Array | slice) -> "Sequences":
        """Return the sequences of `patients`, renumbered to omit the symbols that they do not use."""
        symbols = self.symbols[patients]
        used_symbols = np.flatnonzero(Sequences(self.slots, symbols).symbol_counts)
        new_symbols = np.full(len(self.slots) + 1, -1, np.int32)  # The last entry maps padding to padding.
        new_symbols[used_symbols] = np.arange(len(used_symbols))
        return Sequences(self.slots[used_symbols], new_symbols[symbols])

    @property
    def symbol_counts(self) -> Array:
        return np.bincount(self.symbols.ravel() + 1, minlength=len(self.slots) + 1)[1:]

    @cached_property
    def lengths(self) -> Array:
        return (self.symbols >= 0).sum(axis=1)

    @cached_property
    def trie(self) -> SymbolTrie:
        """A symbol has a node for each feature from the first that differs from the previous symbol."""
        has_node = np.ones(self.slots.shape, bool)
        has_node[1:] = np.logical_or.accumulate(self.slots[1:] != self.slots[:-1], axis=1)
        node_symbols, node_features = np.nonzero(has_node)
        first_nodes = np.append(0, np.cumsum(has_node.sum(axis=1)))
        subtree_ends = np.empty(len(node_symbols), np.uint32)
        for feature, column in enumerate(has_node.T):
            next_symbols = np.append(np.flatnonzero(column)[1:], len(has_node))
            subtree_ends[node_features == feature] = first_nodes[next_symbols]
        first_symbols = np.append(node_symbols, len(has_node)).astype(np.uint32)
        return node_features.astype(np.uint32), self.slots[has_node], first_symbols, subtree_ends
