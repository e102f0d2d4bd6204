import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from caretrail.stats.silhouette_width import compute_silhouette_widths


def test_widths_match_scikit_learn_with_singleton_cluster():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 3))
    labels = np.append(rng.integers(0, 3, 39), 3)
    distance_sums = cdist(points, points, "cityblock") @ np.eye(4)[labels]
    actual = compute_silhouette_widths(distance_sums, labels, np.bincount(labels))
    np.testing.assert_allclose(actual, silhouette_samples(points, labels, metric="cityblock"))
