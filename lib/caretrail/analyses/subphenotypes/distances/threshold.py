"""Threshold discovery (section 3.3 of Oh et al.). `kernels.discovery` defines the categories."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from caretrail.analyses.subphenotypes.distances.levenshtein import TIE_FACTOR
from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.arrays import Array, map_in_threads
from caretrail.kernels.discovery import compute_slot_distances, sum_window_likelihoods

CATEGORIES = ("insertion", "deletion", "match", "substitution")
_REVERSED_CATEGORIES = [1, 0, 2, 3]  # Reversing a pair of windows swaps insertion and deletion.
_SLOTS_PER_BLOCK = 1500


def _split_windows(sequences: Sequences, window_length: int) -> list[tuple[Array, Array, Array]]:
    """Return the distinct slots, the unique windows and their counts for each block of patients."""
    block_size = max(_SLOTS_PER_BLOCK // sequences.symbols.shape[1], 1)
    order = np.lexsort(sequences.symbols.T)  # A block of similar patients has fewer unique windows.
    blocks = []
    for start in range(0, len(sequences), block_size):
        block = sequences.select_patients(order[start : start + block_size])
        windows = sliding_window_view(block.symbols, window_length, axis=1).reshape(-1, window_length)
        windows, counts = np.unique(windows, axis=0, return_counts=True)
        blocks.append((block.slots, windows.astype(np.uint32), counts.astype(float)))
    return blocks


def compute_threshold_scores(
    sequences: Sequences, costs: Array, thresholds: Sequence[float], context: int, divisor: int = 4
) -> pd.DataFrame:
    """Score the ascending `thresholds` over all ordered pairs of windows of 2 × `context` + 1 slots.

    The mean likelihood of an empty category counts as 0. `divisor` is that of `tds_different`.
    """
    blocks = _split_windows(sequences, 2 * context + 1)

    def sum_block_pair(indices: tuple[int, int]) -> list[Array]:
        left_slots, left, left_counts = blocks[indices[0]]
        right_slots, right, right_counts = blocks[indices[1]]
        is_same_block = indices[0] == indices[1]
        distances = compute_slot_distances(costs, left_slots, right_slots)
        distances[distances * TIE_FACTOR > 1] = 1
        ranks = np.searchsorted(np.multiply(thresholds, TIE_FACTOR), distances).astype(np.uint8)
        factors = np.stack([1 - distances, distances], axis=2) ** (1 / (4 * context + 1))
        sums = sum_window_likelihoods(
            ranks, factors, left, left_counts, right, right_counts, is_same_block, len(thresholds)
        )
        return [array if is_same_block else array + array[_REVERSED_CATEGORIES] for array in sums]

    block_sums = map_in_threads(sum_block_pair, combinations_with_replacement(range(len(blocks)), 2))
    pair_counts, sums, totals = (np.sum(arrays, axis=0) for arrays in zip(*block_sums, strict=True))
    window_count = sum(counts.sum() for *_, counts in blocks)
    total_pairs = window_count * (window_count - 1)
    same = (sums / np.maximum(pair_counts, 1)).sum(axis=0) / len(CATEGORIES)
    different = ((totals[:, None] - sums) / np.maximum(total_pairs - pair_counts, 1)).sum(axis=0) / divisor
    scores = pd.DataFrame({"threshold": thresholds, "tds": same + 1 - different})
    return scores.assign(
        tds_same=same,
        tds_different=different,
        **dict(zip(CATEGORIES, pair_counts.astype(np.int64), strict=True)),
        others=(total_pairs - pair_counts.sum(axis=0)).astype(np.int64),
    )


def find_best_threshold(scores: pd.DataFrame) -> float | None:
    """Return the lowest threshold with the best score, or None if every category is always empty."""
    if not scores[list(CATEGORIES)].to_numpy().any():
        return None
    return float(scores["threshold"][scores["tds"] >= scores["tds"].max() - 1e-12].min())
