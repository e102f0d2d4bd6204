"""The sums in the threshold discovery score (equations 2 to 8 of Oh et al. 2024).

ND is the normalised distance between two time slots. A window has 2L + 1 slots: a prefix of L, an infix of
one and a suffix of L. A pair of windows is compared in five fragments, each of which must be equal (E) or
not equal (N) in all its slots. A shift compares one window's suffix with the other's slots one earlier.

                    prefix  infix  suffix  right shift  left shift
    insertion         E       N      N          E           N
    deletion          E       N      N          N           E
    match             E       E      E          N           N
    substitution      E       N      E          N           N

A category's likelihood is the geometric mean, over the 4L + 1 pairs of slots, of 1 - ND for E and ND for N.
"""

from typing import Final

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

_Fragment = tuple[float, float, int, int]
"""The likelihoods of E and N (the paper's SE and SN), and the maximum and minimum rank of the slot pairs."""
_SE: Final = 0
_SN: Final = 1
_MAX_RANK: Final = 2
_MIN_RANK: Final = 3


@compile_kernel
def compute_slot_distances(costs: Array, left: Array, right: Array) -> Array:
    """Return ND between the rows of `left` and `right`, which are [slot, feature] levels.

    `costs` is [feature, level, level], and its sum over the features is ND².
    """
    squared_distances = np.zeros((len(left), len(right)))
    for i in range(len(left)):
        for j in range(len(right)):
            for feature in range(len(costs)):
                squared_distances[i, j] += costs[feature, left[i, feature], right[j, feature]]
    return np.sqrt(squared_distances)


@compile_inline
def _extend_fragment(fragment: _Fragment, ranks: Array, factors: Array, x: int, y: int) -> _Fragment:
    se, sn, max_rank, min_rank = fragment
    rank = ranks[x, y]
    return se * factors[x, y, 0], sn * factors[x, y, 1], max(max_rank, rank), min(min_rank, rank)


@compile_kernel
def sum_window_likelihoods(
    ranks: Array,
    factors: Array,
    left: Array,
    left_weights: Array,
    right: Array,
    right_weights: Array,
    is_same_block: bool,
    threshold_count: int,
) -> tuple[Array, Array, Array]:
    """Sum over the weighted pairs of a `left` and a `right` window, which are [window, slot] symbols.

    Symbols x and y are equal at threshold indices from `ranks[x, y]` up. `factors[x, y]` holds 1 - ND and ND,
    each to the power 1 / (4L + 1). If `is_same_block`, no window is paired with itself.

    Returns the number of pairs by [category, threshold], the sum of their likelihoods likewise, and the sum
    of the likelihoods of all pairs by [category].
    """
    middle = left.shape[1] // 2
    pair_counts = np.zeros((4, threshold_count))
    likelihood_sums = np.zeros((4, threshold_count))
    likelihood_totals = np.zeros(4)
    for i in range(len(left)):
        for j in range(len(right)):
            weight = left_weights[i] * (right_weights[j] - (is_same_block and i == j))
            prefix_se = 1.0
            prefix_rank = 0
            for slot in range(middle):
                x, y = left[i, slot], right[j, slot]
                prefix_se = prefix_se * factors[x, y, 0]
                prefix_rank = max(prefix_rank, ranks[x, y])
            suffix = right_shift = left_shift = (1.0, 1.0, 0, threshold_count)
            for slot in range(middle, 2 * middle):
                suffix = _extend_fragment(suffix, ranks, factors, left[i, slot + 1], right[j, slot + 1])
                right_shift = _extend_fragment(right_shift, ranks, factors, left[i, slot + 1], right[j, slot])
                left_shift = _extend_fragment(left_shift, ranks, factors, left[i, slot], right[j, slot + 1])
            # Every category has an equal prefix, so the infix absorbs that factor and the weight.
            prefix = (weight * prefix_se, weight * prefix_se, prefix_rank, threshold_count)
            infix = _extend_fragment(prefix, ranks, factors, left[i, middle], right[j, middle])
            indel_stop = min(infix[_MIN_RANK], suffix[_MIN_RANK])
            aligned_stop = min(right_shift[_MIN_RANK], left_shift[_MIN_RANK])
            indel_factor = infix[_SN] * suffix[_SN]
            aligned_factor = suffix[_SE] * right_shift[_SN] * left_shift[_SN]
            likelihoods = (
                indel_factor * right_shift[_SE] * left_shift[_SN],
                indel_factor * right_shift[_SN] * left_shift[_SE],
                infix[_SE] * aligned_factor,
                infix[_SN] * aligned_factor,
            )
            for category in range(4):
                likelihood_totals[category] += likelihoods[category]
            if prefix_rank < max(indel_stop, aligned_stop):
                # A category holds from the maximum rank of its E slots to the minimum rank of its N slots.
                match_start = max(infix[_MAX_RANK], suffix[_MAX_RANK])
                starts = (right_shift[_MAX_RANK], left_shift[_MAX_RANK], match_start, suffix[_MAX_RANK])
                stops = (
                    min(indel_stop, left_shift[_MIN_RANK]),
                    min(indel_stop, right_shift[_MIN_RANK]),
                    aligned_stop,
                    min(infix[_MIN_RANK], aligned_stop),
                )
                for category in range(4):
                    for threshold in range(max(prefix_rank, starts[category]), stops[category]):
                        pair_counts[category, threshold] += weight
                        likelihood_sums[category, threshold] += likelihoods[category]
    return pair_counts, likelihood_sums, likelihood_totals
