import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from caretrail import mld_matrix
from caretrail.clustering.agreement import compute_agreement
from caretrail.clustering.consensus import (
    ConsensusPlan,
    build_gram_function,
    cluster_subsamples,
    compute_consensus,
    compute_consensus_matrix,
    draw_initial_centres,
    find_elbow,
)
from caretrail.kernels.consensus import fit_gram_kmeans
from tests.prescriptions import get_cluster_sets
from tests.reference import subphenotypes as reference
from tests.stays import draw_random_levels


def test_consensus_matches_worked_example():
    runs = np.array([[1, 1, 2, 0], [1, 1, 0, 2], [0, 1, 1, 2], [1, 0, 2, 2]], np.uint8).T.copy()
    actual = compute_consensus(runs, 2)
    assert (actual.scores["area"], actual.scores["pac"]) == pytest.approx((0.67167, 1 / 3), abs=1e-5)
    assert actual.labels.tolist() == [1, 1, 2, 2]
    assert squareform(compute_consensus_matrix(runs, np.arange(4), 4), checks=False).tolist() == [
        1,
        0,
        0,
        0.5,
        0,
        0.5,
    ]


def test_agreement_matches_worked_example_and_handles_single_clusters():
    runs = np.array([[1, 1, 1, 2, 2, 2], [1] * 6]).T
    labels = np.array([1, 1, 2, 2, 3, 3])
    np.testing.assert_allclose(compute_agreement(runs, labels), [[0.24242, 0], [0.52954, 0]], atol=1e-5)
    np.testing.assert_allclose(compute_agreement(runs, np.ones(6, int)), [[0, 1], [0, 1]], atol=1e-12)


def test_kmeans_on_distance_rows_matches_worked_example():
    distances = np.array([[0, 1, 4, 5], [1, 0, 3, 4], [4, 3, 0, 1], [5, 4, 1, 0]])
    gram = build_gram_function(distances)(np.arange(4))
    labels, _ = fit_gram_kmeans(gram, gram.diagonal().astype(float), np.array([0, 1]))
    centres = [distances[labels == label].mean(axis=0).tolist() for label in (0, 1)]
    assert centres == [[0.5, 0.5, 3.5, 4.5], [4.5, 3.5, 0.5, 0.5]]


@pytest.mark.parametrize("scale", [1, 500])
@pytest.mark.parametrize("k", [2, 4, 7])
def test_kmeans_inertia_is_at_most_scikit_learns_and_no_transfer_reduces_it(k, scale):
    distances = scale * mld_matrix(draw_random_levels(k, 250, 16, [0.25] * 6), 0.3)
    items, rng = ConsensusPlan([k], 1, 0.8, 1, 0).draw_subsample(250, 0)
    points = distances[np.ix_(items, items)].astype(float)
    gram = build_gram_function(distances)(items)
    assert np.array_equal(gram, points @ points.T)

    starts = draw_initial_centres(gram, k, rng)
    labels, inertia = fit_gram_kmeans(gram, gram.diagonal().astype(float), starts)
    centres = [points[labels == label].mean(axis=0) for label in range(k)]
    squared_distances = ((points[:, None] - centres) ** 2).sum(axis=2)
    squared_errors = squared_distances[np.arange(200), labels]
    assert inertia == pytest.approx(squared_errors.sum())
    assert inertia <= KMeans(k, init=points[starts], n_init=1, tol=0).fit(points).inertia_ * (1 + 1e-9)

    sizes = np.bincount(labels)
    removal_gains = squared_errors * sizes[labels] / np.maximum(sizes[labels] - 1, 1)
    insertion_costs = np.where(
        np.arange(k) == labels[:, None], np.inf, squared_distances * sizes / (sizes + 1)
    )
    assert (removal_gains <= insertion_costs.min(axis=1) * (1 + 1e-6)).all()


@pytest.mark.parametrize("algorithm", ["kmeans", "ward"])
def test_consensus_matches_reference_scipy_and_scikit_learn(algorithm):
    points = np.random.default_rng(0).normal(size=(53, 3))
    distances = np.rint(1000 * squareform(pdist(points))).astype(np.int32)
    plan = ConsensusPlan([2, 5], 30, 0.8, 1, 0)
    subsamples = [plan.draw_subsample(53, index)[0] for index in range(30)]
    assert len(subsamples[0]) == 42
    for k, runs in zip(plan.ks, cluster_subsamples(distances, algorithm, plan), strict=True):
        actual = compute_consensus(runs, k)
        labels_by_item = []
        ari_scores = []
        nmi_scores = []
        for run, items in zip(runs.T, subsamples, strict=True):
            assert np.flatnonzero(run).tolist() == items.tolist()
            labels_by_item.append(dict(zip(items, run[items], strict=True)))
            label_pair = (run[items], actual.labels[items])
            ari_scores.append(adjusted_rand_score(*label_pair))
            nmi_scores.append(normalized_mutual_info_score(*label_pair, average_method="geometric"))
            if algorithm == "ward":
                tree = linkage(squareform(distances[np.ix_(items, items)]), "ward")
                assert get_cluster_sets(run[items]) == get_cluster_sets(fcluster(tree, k, "maxclust"))
        expected_matrix, expected_labels, area, pac = reference.compute_consensus(labels_by_item, 53, k)
        np.testing.assert_allclose(compute_consensus_matrix(runs, np.arange(53), 53), expected_matrix)
        assert get_cluster_sets(actual.labels) == get_cluster_sets(expected_labels)
        actual_scores = [actual.scores[name] for name in ("area", "pac", "ari", "nmi")]
        assert actual_scores == pytest.approx([area, pac, np.mean(ari_scores), np.mean(nmi_scores)])


@pytest.mark.parametrize(
    ("scores", "expected_k"),
    [
        ([1, 0.7, 1, 0.96, 0.9, 0.85], 4),
        ([0.98, 0.97, 0.97, 0.94, 0.78, 0.74], 5),
        ([0.9, 0.7, 0.6, 0.5, 0.5, 0.5], 2),
        ([1, 1, 1, 1, 1, 1], 7),
        ([1, 0.97, 0.86, 0.77, 0.75, 0.75], 2),
        ([0.4], 2),
    ],
)
def test_elbow_is_last_k_before_stability_drops(scores, expected_k):
    assert find_elbow(dict(enumerate(scores, 2))) == expected_k
