"""Time `mld_matrix` against rapidfuzz, and consensus clustering against scikit-learn."""

from functools import partial

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from sklearn.cluster import KMeans

import caretrail
from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.clustering.consensus import (
    ConsensusPlan,
    build_gram_function,
    draw_initial_centres,
    run_consensus_clustering,
)
from tests.benchmarks.measurement import print_comparison, time_call
from tests.stays import draw_random_levels

# Intensive care data have a few common features and many rare ones.
PREVALENCES = [percent / 100 for percent in (45, 40, 30, 15, 12, 10, 6, 5, 4, 3, 3, 2, 2, 2, 1, 1, 1)]


def compare_distance_matrices():
    for name, levels, thresholds in [
        ("17 features", draw_random_levels(0, 6000, 24, PREVALENCES), (0, 0.3, 0.6)),
        ("7 features", draw_random_levels(1, 6000, 24, [0.3] * 7), (0.5,)),
        ("17 features at 20%", draw_random_levels(2, 6000, 24, [0.2] * 17), (0.3,)),
        ("17 features at 50%", draw_random_levels(3, 6000, 24, [0.5] * 17, 0), (0.3,)),
        ("17 features, 2,000 of 96", draw_random_levels(4, 2000, 96, PREVALENCES), (0.3,)),
    ]:
        symbols = Sequences.from_levels(levels).symbols
        # Strings are the peer's fastest input, and building them is not timed.
        texts = ["".join(map(chr, row)) for row in symbols.tolist()]
        run_peer = partial(process.cdist, texts, texts, scorer=Levenshtein.distance, workers=-1)
        peer_seconds, expected = time_call(run_peer)
        assert np.array_equal(caretrail.mld_matrix(levels, 0), expected)
        for threshold in thresholds:
            seconds, _ = time_call(partial(caretrail.mld_matrix, levels, threshold))
            label = f"mld_matrix, {name}, {symbols.max() + 1:,} symbols, at {threshold}"
            print_comparison(label, seconds, peer_seconds)


def compute_inertia(points, labels):
    clusters = (points[labels == label] for label in set(labels))
    return sum(cluster.var(axis=0).sum() * len(cluster) for cluster in clusters)


def compare_consensus():
    """Time caretrail's initialization, fits and consensus against the peer's fits alone."""
    distances = caretrail.mld_matrix(draw_random_levels(0, 1036, 16, PREVALENCES), 0.3)
    plan = ConsensusPlan(range(2, 8), 100, 0.8, 1, 0)
    seconds, consensus_by_k = time_call(lambda: run_consensus_clustering(distances, "kmeans", plan), 3)
    compute_gram = build_gram_function(distances)
    peer_seconds = 0
    ratios = []
    for index in range(plan.subsample_count):
        subsample, rng = plan.draw_subsample(len(distances), index)
        points = distances[np.ix_(subsample, subsample)].astype(float)
        gram = compute_gram(subsample)
        for k in plan.ks:
            model = KMeans(k, init=points[draw_initial_centres(gram, k, rng)], n_init=1)
            peer_seconds += time_call(partial(model.fit, points), 1)[0]
            ratios.append(compute_inertia(points, consensus_by_k[k].runs[subsample, index]) / model.inertia_)
    label = f"consensus, inertia over the peer's {np.mean(ratios):.4f}, at most {max(ratios):.4f}"
    print_comparison(label, seconds, peer_seconds)


def main():
    compare_distance_matrices()
    compare_consensus()
