"""The unified distance metric between slots (Zhang and Cheung 2022), and its normalised form ND in [0, 1]."""

from collections.abc import Sequence

import numpy as np

from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.arrays import Array
from caretrail.kernels.unified import sum_level_distances


def fit_level_distances(sequences: Sequences, is_ordinal: Sequence[bool], level_count: int) -> Array:
    """Fit φ, as [feature, level, level], on all slots of `sequences`. It is 0 for a constant feature.

    An unobserved level equals the nearest observed level or, if nominal, is at the maximum distance from all.
    """
    slots = sequences.slots
    counts = sequences.symbol_counts
    is_observed = np.array([np.bincount(column, counts, level_count) > 0 for column in slots.T])
    varying_features = np.flatnonzero(is_observed.sum(axis=1) > 1).tolist()
    ranks = np.zeros((len(varying_features), len(slots)), np.uint8)
    for row, feature in zip(ranks, varying_features, strict=True):
        row[:] = (np.cumsum(is_observed[feature]) - 1)[slots[:, feature]]
    ordinal_mask = np.array(is_ordinal, bool)[varying_features]
    sums = sum_level_distances(ranks, counts.astype(float), ordinal_mask, level_count)
    distances = np.zeros((len(is_observed), level_count, level_count))
    for feature, rank_distances in zip(varying_features, sums, strict=True):
        nearest = abs(np.arange(level_count)[:, None] - np.flatnonzero(is_observed[feature])).argmin(axis=1)
        distances[feature] = rank_distances[nearest][:, nearest] / len(varying_features)
        if not is_ordinal[feature]:
            has_unobserved = ~np.outer(is_observed[feature], is_observed[feature])
            distances[feature, has_unobserved & ~np.eye(level_count, dtype=bool)] = distances[feature].max()
    return distances


def compute_costs(level_distances: Array) -> Array:
    """Return [feature, level, level] costs, whose sum over the features of two slots is their ND²."""
    squares = level_distances**2
    return squares / (squares.max(axis=(1, 2)).sum() or 1)
