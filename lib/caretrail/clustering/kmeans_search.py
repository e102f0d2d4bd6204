"""Random swap with Hartigan's method, to escape local optima of k-means."""

import numpy as np

from caretrail.arrays import Array
from caretrail.clustering.kmeans import MAX_LLOYD_ITERATIONS
from caretrail.clustering.profiles import Profiles, renumber_by_size
from caretrail.kernels.kmeans import run_lloyd
from caretrail.kernels.kmeans_search import relocate_centre, transfer_rows

_MIN_IMPROVEMENT = 1e-9


def refine_kmeans(profiles: Profiles, labels: Array, relocations: int, rng: np.random.Generator) -> Array:
    """Reduce the sum of squares of `labels`. Return each profile's cluster, from 1 by descending size.

    Each of `relocations` trials per cluster moves one centre onto a profile and refits. It is accepted if it
    reduces the sum. Restarts rarely reach the optimum at a large k, where every initial centre must be good.
    """
    clusters, best_labels = np.unique(labels, return_inverse=True)
    if len(clusters) in (1, len(profiles)):
        return renumber_by_size(best_labels, profiles.patient_counts)
    points = (profiles.csr_arrays, profiles.squared_norms, profiles.patient_shares)
    shape = (profiles.matrix.shape[1], len(clusters))
    best_sum = transfer_rows(*points, best_labels, *shape)
    for uniform_samples in rng.random((relocations * len(clusters), 2)):
        centres = relocate_centre(*points, best_labels, *shape, uniform_samples)
        trial_labels, _ = run_lloyd(*points, centres, MAX_LLOYD_ITERATIONS)
        trial_sum = transfer_rows(*points, trial_labels, *shape)
        if trial_sum < best_sum * (1 - _MIN_IMPROVEMENT):
            best_labels = trial_labels
            best_sum = trial_sum
    return renumber_by_size(best_labels, profiles.patient_counts)
