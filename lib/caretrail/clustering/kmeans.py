"""Weighted k-means on distinct profiles, with the initialisations of the R package kml."""

from operator import itemgetter

import numpy as np

from caretrail.arrays import Array
from caretrail.clustering.profiles import Profiles, renumber_by_size
from caretrail.kernels.kmeans import (
    INIT_FARTHEST,
    INIT_RANDOM,
    INIT_SQUARED_DISTANCE,
    run_lloyd,
    select_initial_centres,
)

MAX_LLOYD_ITERATIONS = 200


def fit_kmeans(profiles: Profiles, k: int, start_count: int, seed: int) -> Array:
    """Return each profile's cluster in the best of `start_count` runs, numbered from 1 by descending size.

    kml ranks runs by the Calinski-Harabasz criterion, which at a fixed k is equivalent to ranking by the sum
    of squares. With `k` profiles or fewer, each profile is a cluster.
    """
    if len(profiles) <= k:
        return renumber_by_size(np.arange(len(profiles)), profiles.patient_counts)
    points = (profiles.csr_arrays, profiles.squared_norms, profiles.patient_shares)

    def run_start(start_index: int, uniform_samples: Array) -> tuple[Array, float]:
        method = (
            INIT_FARTHEST if start_index == 0 else INIT_SQUARED_DISTANCE if start_index % 2 else INIT_RANDOM
        )
        centres = select_initial_centres(*points, profiles.matrix.shape[1], method, uniform_samples)
        return run_lloyd(*points, centres, MAX_LLOYD_ITERATIONS)

    samples_by_start = np.random.default_rng([seed, k]).random((start_count, k))
    labels, _inertia = min(map(run_start, range(start_count), samples_by_start), key=itemgetter(1))
    return renumber_by_size(labels, profiles.patient_counts)
