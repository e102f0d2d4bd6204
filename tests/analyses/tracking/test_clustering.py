import doctest
import inspect
from itertools import permutations

import markov_clustering
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from caretrail import InputError, network_clusters, silhouette_samples
from caretrail.analyses.tracking.clustering.networks import Network, iter_adjacency_matrices, scan_networks
from caretrail.clustering.profiles import Profiles, convert_to_csr
from caretrail.execution.local import THREADED_EXECUTOR
from tests.prescriptions import draw_drug_counts, get_cluster_sets, read_lambert_counts
from tests.reference import tracking as naive

SIMILARITIES = {"cosine": 0.75, "euclidean": 0.8, "jaccard": 0.5, "generalised-jaccard": 0.4}


def assert_matches_reference(matrices, similarity, threshold, pruning, *naive_arguments, **settings):
    """Compare the clusters wherever the reference's do not overlap, which must be in over half the cases."""
    cluster_counts = []
    for counts in matrices:
        labels = network_clusters(
            counts, similarity=similarity, threshold=threshold, pruning=pruning, **settings
        )
        expected = naive.find_network_clusters(
            counts, similarity, threshold, pruning, *naive_arguments, **settings
        )
        if expected:
            assert get_cluster_sets(labels) == expected
            cluster_counts.append(len(expected))
    assert len(cluster_counts) > len(matrices) / 2
    assert max(cluster_counts) > 1


@pytest.mark.parametrize("name", SIMILARITIES)
def test_edges_variance_and_scan_equal_those_of_all_pairs(name):
    counts = draw_drug_counts(1, 420, drug_count=9)
    thresholds = np.array([0.25, 0.6, 0.8, 1])
    profiles, profile_index = Profiles.from_rows(convert_to_csr(counts, "counts"))
    network, node_index = Network.from_profiles(profiles, name)
    (scan,) = scan_networks([network], thresholds, 0.6, THREADED_EXECUTOR)
    (graph,) = iter_adjacency_matrices([network], [scan], 0.6, THREADED_EXECUTOR)
    matrix = naive.compute_similarities(counts, name)
    nodes = node_index[profile_index]
    np.testing.assert_allclose(graph.toarray()[np.ix_(nodes, nodes)], matrix * (matrix >= 0.6 - 1e-12))
    pairs = matrix[np.triu_indices(len(counts), 1)]
    assert (scan.mean, scan.variance) == pytest.approx((pairs.mean(), pairs.var()))
    np.fill_diagonal(matrix, 0)
    cutoffs = thresholds - 1e-12
    assert scan.edge_counts.tolist() == [(pairs >= cutoff).sum() for cutoff in cutoffs]
    assert scan.isolated_counts.tolist() == [(matrix.max(axis=0) < cutoff).sum() for cutoff in cutoffs]


@pytest.mark.parametrize("pruning", ["flow", "per-patient"])
@pytest.mark.parametrize(("name", "threshold"), SIMILARITIES.items())
@pytest.mark.slow
def test_merged_nodes_give_the_clusters_of_individual_patients(name, threshold, pruning):
    matrices = [draw_drug_counts(seed, 90, drug_count=6) for seed in range(6)]
    assert_matches_reference(matrices, name, threshold, pruning)


@pytest.mark.parametrize("pruning", ["flow", "per-patient"])
@pytest.mark.parametrize(
    "settings",
    [{"inflation": 1.6}, {"expansion": 3, "inflation": 4}, {"prune_below": 0}, {"prune_below": 0.04}],
)
@pytest.mark.slow
def test_non_default_mcl_settings_match_reference(settings, pruning):
    """With `prune_below=0.04`, per-patient pruning retains only one patient of a node."""
    assert_matches_reference(
        [draw_drug_counts(seed, 130) for seed in range(5)], "cosine", 0.7, pruning, **settings
    )


@pytest.mark.slow
def test_clusters_equal_markov_clustering_on_random_graphs():
    rng = np.random.default_rng(0)
    matrices = [rng.random((rng.integers(20, 200), 5)) ** 3 for _ in range(12)]
    assert_matches_reference(matrices, "cosine", 0.85, "per-patient", markov_clustering.run_mcl)


@pytest.mark.parametrize("age", range(60, 66))
def test_clusters_match_those_published_by_lambert(shared_data, age):
    counts = read_lambert_counts(shared_data, age)
    published = pd.read_csv(
        shared_data / "lambert_simulated" / f"clusters_net_{age}.csv", sep=";", index_col=0
    )
    labels = network_clusters(counts, threshold=0.6, pruning="per-patient")
    assert adjusted_rand_score(published.loc[counts.index, "cluster"], labels) >= 0.995


@pytest.mark.parametrize("name", SIMILARITIES)
def test_neither_repeating_nor_shuffling_patients_changes_a_label(name):
    counts = draw_drug_counts(3, 1500, drug_count=7, max_count=12)
    labels = network_clusters(counts, similarity=name)
    rows = np.random.default_rng(0).permutation(15_000) % 1500
    assert np.array_equal(network_clusters(counts[rows], similarity=name), labels[rows])
    assert (np.diff(np.bincount(labels)[1:]) <= 0).all()


def test_middle_node_of_path_has_same_label_in_any_row_order():
    path = np.eye(5, 6) + np.eye(5, 6, 1)
    labelings = {
        tuple(network_clusters(path[list(order)], threshold=0.5)[np.argsort(order)])
        for order in list(permutations(range(5)))[::7]
    }
    assert labelings in ({(1, 1, 1, 2, 2)}, {(2, 2, 1, 1, 1)})


def test_similarity_equal_to_threshold_is_an_edge():
    for scale in range(1, 30):
        assert network_clusters([[3 * scale, 4 * scale], [0, 7]], threshold=0.8).tolist() == [1, 1]


@pytest.mark.parametrize("name", SIMILARITIES)
def test_empty_single_zero_and_duplicate_rows_are_labelled(name):
    for counts, expected in [
        (np.zeros((0, 3)), []),
        ([[0, 0]], [0]),
        ([[2, 1]], [1]),
        (sparse.csr_matrix([[2, 1], [0, 0], [2, 1]]), [1, 0, 1]),
        (np.ones((50_000, 2), np.uint8), [1] * 50_000),
    ]:
        assert network_clusters(counts, similarity=name).tolist() == expected


@pytest.mark.parametrize(
    ("counts", "settings", "message"),
    [
        ([1, 2], {}, "a row per patient"),
        ([[1, np.nan]], {}, "missing or infinite"),
        ([[1, -1]], {}, "negative"),
        ([["a"]], {}, "only numbers"),
        ([[1]], {"threshold": 80}, "threshold .* is 80"),
        ([[1]], {"prunning": "flow"}, "Did you mean 'pruning'"),
        (draw_drug_counts(0, 99), {"max_profiles": 10}, "distinct profiles.*max_profiles"),
        (draw_drug_counts(0, 99), {"max_edges": 10}, "edges between distinct profiles.*Raise threshold"),
        (draw_drug_counts(0, 99), {"max_steps": 10}, "round of MCL.*max_steps"),
    ],
)
def test_invalid_input_is_rejected(counts, settings, message):
    with pytest.raises(InputError, match=message):
        network_clusters(counts, **settings)


@pytest.mark.parametrize("function", [network_clusters, silhouette_samples])
def test_docstring_examples_pass(function):
    outcome = doctest.testmod(inspect.getmodule(function))
    assert outcome.attempted
    assert not outcome.failed
