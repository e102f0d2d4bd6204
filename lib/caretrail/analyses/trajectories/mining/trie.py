"""A trie of trajectories, against which executors match each history."""

from typing import NamedTuple, Self

import numpy as np

from caretrail.arrays import Array

_CODE_BITS = 16


class Trie(NamedTuple):
    """A trie in the layout of `kernels.histories`. Nodes are numbered by depth, and a root's parent is -1."""

    node_codes: Array
    child_offsets: Array
    parents: Array
    terminal_nodes: Array  # the last node of each trajectory

    @classmethod
    def from_trajectories(cls, stratum_count: int, strata: Array, codes: Array) -> Self:
        """Build the trie from each trajectory's stratum index and its row of `codes`, padded with -1."""
        nodes = strata.astype(np.int64)
        node_count = stratum_count
        keys = [np.full(stratum_count, -1 << _CODE_BITS)]
        for column in codes.T:
            is_active = column >= 0
            active_keys = nodes[is_active] << _CODE_BITS | column[is_active]
            level_keys, inverse_index = np.unique(active_keys, return_inverse=True)
            nodes[is_active] = node_count + inverse_index
            keys.append(level_keys)
            node_count += len(level_keys)
        parents, node_codes = np.divmod(np.concatenate(keys), 1 << _CODE_BITS)
        child_offsets = np.searchsorted(parents, np.arange(node_count + 1))
        return cls(node_codes.astype(np.int16), child_offsets, parents, nodes)

    def scatter_to_nodes(self, values: Array, fill_value: int) -> Array:
        """Return an array by node, with each trajectory's row of `values` at its last node."""
        node_values = np.full((len(self.node_codes), *values.shape[1:]), fill_value, values.dtype)
        node_values[self.terminal_nodes] = values
        return node_values
