"""The unified distance metric's sums over pairs of features (Zhang and Cheung 2022).

`table` is the contingency table of features r and s. As in the paper, t and h are levels of its row feature,
and g and u are levels of its column feature.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel


@compile_kernel
def _compute_dependence(table: Array, is_ordinal: bool) -> float:
    """Return R: the fraction of pairs of observations that are equal in both features, or net concordant."""
    total = equal_pairs = net_concordant_pairs = 0.0
    for t in range(table.shape[0]):
        for g in range(table.shape[1]):
            total += table[t, g]
            equal_pairs += table[t, g] * (table[t, g] - 1) / 2
            for h in range(t):
                for u in range(g):
                    minor = table[t, g] * table[h, u] - table[t, u] * table[h, g]
                    net_concordant_pairs += minor if is_ordinal else abs(minor)
    return (equal_pairs + abs(net_concordant_pairs)) / (total * (total - 1) / 2)


@compile_kernel
def _compute_entropy(table: Array, t: int, h: int, total: float) -> float:
    """Return e: the normalised entropy of the pooled rows `t` and `h`, as fractions of `total`."""
    entropy = 0.0
    for g in range(table.shape[1]):
        fraction = (table[t, g] + table[h, g]) / total
        entropy -= fraction * np.log(fraction) if fraction else 0.0
    return entropy / np.log(table.shape[1])


@compile_kernel
def sum_level_distances(ranks: Array, slot_counts: Array, is_ordinal: Array, max_level_count: int) -> Array:
    """Return Σ_s R ψ by [r, t, h]. ψ is e for a nominal r, and else the sum of e over adjacent levels.

    `ranks` is [feature, slot] levels, consecutive from 0. No feature may be constant.
    """
    sums = np.zeros((len(ranks), max_level_count, max_level_count))
    total = slot_counts.sum()
    level_counts = [int(row.max()) + 1 for row in ranks]
    for r in range(len(ranks)):
        for s in range(r + 1):
            table = np.zeros((level_counts[r], level_counts[s]))
            for slot in range(len(slot_counts)):
                table[ranks[r, slot], ranks[s, slot]] += slot_counts[slot]
            dependence = _compute_dependence(table, is_ordinal[r] and is_ordinal[s])
            for side in range(1 + (r != s)):
                feature, oriented_table = (s, table.T.copy()) if side else (r, table)
                for t in range(level_counts[feature]):
                    psi = 0.0
                    for h in range(t + 1, level_counts[feature]):
                        if is_ordinal[feature]:
                            psi += _compute_entropy(oriented_table, h - 1, h, total)
                        else:
                            psi = _compute_entropy(oriented_table, t, h, total)
                        sums[feature, t, h] += dependence * psi
                        sums[feature, h, t] += dependence * psi
    return sums
