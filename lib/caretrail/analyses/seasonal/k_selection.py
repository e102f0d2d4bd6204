"""Choose the number of Ward clusters by the silhouette, and measure how stable that choice is."""

from collections import Counter

import numpy as np

from caretrail.analyses.seasonal.series import Series, standardise_columns
from caretrail.analyses.seasonal.settings import MAX_RESAMPLED_PERIODS, SeasonalSettings
from caretrail.arrays import Array
from caretrail.clustering.ward import compute_nested_silhouettes, compute_ward_labels
from caretrail.reporting.released_table import Row

_SUBSAMPLE_SHARE = 0.8
_SUBSAMPLE_STREAM = 2


def find_maxima(scores: dict[int, float]) -> dict[int, str]:
    """Return "global" or "local" by k, best first. A local maximum needs a score on both sides."""
    best_k, *other_ks = sorted(scores, key=lambda k: (-scores[k], k))
    local_ks = [k for k in other_ks if scores.get(k - 1, np.inf) < scores[k] >= scores.get(k + 1, np.inf)]
    return {best_k: "global"} | dict.fromkeys(local_ks, "local")


def select_clusterings(series: Series, settings: SeasonalSettings) -> tuple[list[Row], dict[int, Array]]:
    """Return the rows of `silhouettes`, and the labels at the chosen k and then at each other maximum.

    Clusters are numbered from 1, in descending order of mean count.
    """
    points = standardise_columns(series.features)
    labels = compute_ward_labels(points, settings.ks)
    scores = compute_nested_silhouettes(points, labels)
    maxima = find_maxima(scores)
    labels_by_k = {}
    for k in [settings.clusters or next(iter(maxima)), *maxima]:
        means = np.bincount(labels[k], series.scaled_counts) / np.bincount(labels[k])
        labels_by_k[k] = 1 + np.argsort(np.argsort(-means, kind="stable"))[labels[k]]
    rows = [{"k": k, "silhouette": score, "maximum": maxima.get(k)} for k, score in scores.items()]
    return rows, labels_by_k


def count_silhouette_votes(series: Series, settings: SeasonalSettings) -> list[Row]:
    """Return the share of `null_runs` subsamples whose best silhouette is at each k, unless k is fixed."""
    if settings.clusters or len(settings.ks) == 1:
        return []
    points = standardise_columns(series.features)
    subsample_size = min(int(_SUBSAMPLE_SHARE * len(points)), MAX_RESAMPLED_PERIODS)
    rng = np.random.default_rng([settings.seed, _SUBSAMPLE_STREAM])
    votes = Counter[int]()
    for _ in range(settings.null_runs):
        subsample = points[np.sort(rng.permutation(len(points))[:subsample_size])]
        silhouettes = compute_nested_silhouettes(subsample, compute_ward_labels(subsample, settings.ks))
        votes[next(iter(find_maxima(silhouettes)))] += 1
    return [{"k": k, "periods": subsample_size, "share": votes[k] / settings.null_runs} for k in settings.ks]
