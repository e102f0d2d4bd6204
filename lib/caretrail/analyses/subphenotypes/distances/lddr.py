"""Levenshtein distance with dimensionality reduction, LDDR (Oh et al. 2021)."""

import numpy as np
from scipy.special import expit, log_expit

from caretrail.analyses.subphenotypes.distances.levenshtein import MldCalculator
from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.arrays import Array
from caretrail.clustering.ward import cut_merges
from caretrail.kernels.ward import link_ward_points

_SATURATED_LOGIT = 8


def compute_logistic_pca(rows: Array, counts: Array, component_count: int) -> Array:
    """Return the scores of binary `rows` weighted by `counts`, by majorisation (Landgraf and Lee 2020)."""

    def find_leading_axes(matrix: Array) -> Array:
        return np.linalg.eigh(matrix)[1][:, ::-1][:, :component_count]

    signs = 2.0 * rows - 1
    weights = (counts / counts.sum())[:, None]
    saturated_logits = _SATURATED_LOGIT * signs
    means = (weights * saturated_logits).sum(axis=0)
    centred = saturated_logits - means
    axes = find_leading_axes(centred.T @ (weights * centred))
    logits = means + centred @ axes @ axes.T
    previous_loss = np.inf
    for iteration in range(1, 1001):
        working_logits = logits + 4 * (rows - expit(logits))
        means = (weights * (working_logits - saturated_logits @ axes @ axes.T)).sum(axis=0)
        centred = saturated_logits - means
        cross_product = centred.T @ (weights * (working_logits - means))
        axes = find_leading_axes(cross_product + cross_product.T - centred.T @ (weights * centred))
        logits = means + centred @ axes @ axes.T
        loss = -(weights * log_expit(signs * logits)).sum() / rows.shape[1]
        if iteration >= 5 and previous_loss - loss < 1e-5:
            break
        previous_loss = loss
    return centred @ axes


def cluster_weighted_points(points: Array, counts: Array, cluster_count: int) -> Array:
    """Return the labels of Ward's method on `points`, each repeated `counts` times."""
    return cut_merges(*link_ward_points(points.T.copy(), counts.astype(float)), cluster_count)


def build_lddr_calculator(binary: Sequences, component_count: int, cluster_count: int) -> MldCalculator:
    """Replace each slot by its cluster, and return a calculator of the plain Levenshtein distance."""
    counts = binary.symbol_counts
    # Without rounding, floating-point error would break ties.
    scores = compute_logistic_pca(binary.slots, counts, component_count).round(9)
    labels = cluster_weighted_points(scores, counts, cluster_count).astype(np.uint8)
    mismatch_costs = 1 - np.eye(labels.max() + 1)[None]
    return MldCalculator(Sequences.from_levels(labels[binary.symbols][..., None]), mismatch_costs, 0)
