"""The stability of the number of k-means clusters: how often a bootstrap sample selects each k."""

from functools import partial

import numpy as np

from caretrail.analyses.tracking.clustering.methods import Clustering, score_labelings
from caretrail.analyses.tracking.cohort.panel import AgeGroup
from caretrail.analyses.tracking.settings import MAX_BOOTSTRAP_PATIENTS, MethodSettings
from caretrail.arrays import Array, map_in_threads
from caretrail.clustering.kmeans_search import refine_kmeans
from caretrail.clustering.profiles import Profiles
from caretrail.execution.local import SERIAL_EXECUTOR

_RELOCATIONS = 1  # One suffices, since a sample starts from the clusters of all patients.
_RANDOM_STREAM = 2


def compute_bootstrap_shares(group: AgeGroup, clustering: Clustering, settings: MethodSettings) -> Array:
    """Return, for each of `clustering.candidates`, the share of bootstrap samples that select its k.

    The shares are NaN if `stability_runs` is 0 or the age has a single profile.
    """
    if not settings.stability_runs or len(group.profiles) < 2:
        return np.full(len(clustering.candidates), np.nan)
    select_index = partial(_select_k_index, group, clustering, settings.seed)
    k_indices = map_in_threads(select_index, range(settings.stability_runs))
    return np.bincount(k_indices, minlength=len(clustering.candidates)) / settings.stability_runs


def _select_k_index(group: AgeGroup, clustering: Clustering, seed: int, run_index: int) -> int:
    """Refit every k on one bootstrap sample, and return the index of the best mean silhouette."""
    rng = np.random.default_rng([seed, _RANDOM_STREAM, group.age, run_index])
    patient_count = len(group.patients)
    sample = rng.integers(0, patient_count, min(patient_count, MAX_BOOTSTRAP_PATIENTS))
    copy_counts = np.bincount(sample)[sample]
    rows, row_index, weights = np.unique(group.profile_index[sample], return_inverse=True, return_counts=True)
    profiles = Profiles(group.profiles.matrix[rows], weights)
    fits = [refine_kmeans(profiles, fit.labels[rows], _RELOCATIONS, rng) for fit in clustering.candidates]
    (silhouettes,) = score_labelings([profiles], [fits], SERIAL_EXECUTOR)
    means = [
        scores.compute_sample_means(row_index, labels[row_index], copy_counts)[0]
        for scores, labels in zip(silhouettes, fits, strict=True)
    ]
    return int(np.nan_to_num(means, nan=-np.inf).argmax())
