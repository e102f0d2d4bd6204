"""The unified distance, MLD, the threshold score, LDDR and MedAl."""

import doctest
from functools import cache
from itertools import combinations, product
from unittest.mock import Mock

import numpy as np
import pytest
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist

from caretrail import InputError, mld_matrix
from caretrail.analyses.subphenotypes import mld
from caretrail.analyses.subphenotypes.distances import levenshtein
from caretrail.analyses.subphenotypes.distances.lddr import (
    build_lddr_calculator,
    cluster_weighted_points,
    compute_logistic_pca,
)
from caretrail.analyses.subphenotypes.distances.levenshtein import MldCalculator
from caretrail.analyses.subphenotypes.distances.medal import compute_medal_matrix
from caretrail.analyses.subphenotypes.distances.threshold import (
    CATEGORIES,
    compute_threshold_scores,
    find_best_threshold,
)
from caretrail.analyses.subphenotypes.distances.unified import compute_costs, fit_level_distances
from caretrail.analyses.subphenotypes.sequences import Sequences, find_unique_rows
from caretrail.execution.local import THREADED_EXECUTOR
from caretrail.kernels.discovery import compute_slot_distances
from tests.prescriptions import get_cluster_sets
from tests.reference import subphenotypes as reference
from tests.stays import draw_random_levels


def parse_bits(text):
    return np.array([list(map(int, row)) for row in text.split()], np.uint8)


def fit_distances(rows, nominal=()):
    sequences = Sequences.from_levels(np.asarray(rows, np.uint8)[None])
    is_ordinal = [feature not in nominal for feature in range(rows.shape[1])]
    return fit_level_distances(sequences, is_ordinal, int(rows.max()) + 1)


def fit_costs(rows, nominal=()):
    return compute_costs(fit_distances(rows, nominal))


EXAMPLE_SLOTS = parse_bits("000 001 110 111 100")


def test_unified_distance_and_mld_match_worked_example():
    costs = fit_costs(EXAMPLE_SLOTS)
    assert fit_distances(EXAMPLE_SLOTS)[:, 0, 1] == pytest.approx([0.58257, 0.58257, 0.45311], abs=1e-5)
    slot_distances = compute_slot_distances(costs, parse_bits("000"), parse_bits("001 110"))
    assert slot_distances[0] == pytest.approx([0.48190, 0.87623], abs=1e-5)
    pair = Sequences.from_levels(np.array([parse_bits("000 110 111"), parse_bits("001 111 111")]))
    assert MldCalculator(pair, costs, 0.3).compute_matrix()[0, 1] == 2
    assert MldCalculator(pair, costs, 0.55).compute_matrix()[0, 1] == 0
    non_metric = mld_matrix(EXAMPLE_SLOTS[:, None], 0.65)
    assert (non_metric[0, 4], non_metric[4, 2], non_metric[0, 2]) == (0, 0, 1)


@pytest.mark.parametrize("nominal", [(), (1,), (0, 1, 2, 3)])
def test_ordinal_nominal_and_constant_features_match_reference(nominal):
    rng = np.random.default_rng(0)
    first = rng.integers(0, 4, 80)
    correlated = (first + rng.integers(0, 2, 80)) % 3 * 2
    rows = np.column_stack([first, correlated, rng.integers(0, 2, 80), np.ones(80)]).astype(np.uint8)
    distance = reference.fit_unified_distance(rows, nominal)
    actual = compute_slot_distances(fit_costs(rows, nominal), rows, rows)
    np.testing.assert_allclose(actual, [[distance(x, y) for y in rows] for x in rows], atol=1e-12)


@pytest.mark.parametrize("threshold", [0, 0.2, 0.35, 0.5, 0.7, 0.95, 1])
def test_bit_parallel_kernel_matches_recurrence_at_any_length(threshold):
    rng = np.random.default_rng(int(100 * threshold))
    multiword_lengths = [0, 1, 2, 31, 32, 33, 63, 64, 65, 127, 129, 200, *rng.integers(1, 200, 3)]
    for lengths in (multiword_lengths, range(1, 33)):
        patients = [rng.integers(0, [2, 2, 3, 4], (length, 4)) for length in lengths]
        distance = cache(reference.fit_unified_distance(np.concatenate(patients), (3,)))
        sequences = [list(map(tuple, patient.tolist())) for patient in patients]
        expected = np.zeros((len(patients), len(patients)), int)
        for i, j in combinations(range(len(patients)), 2):
            expected[i, j] = reference.compute_mld(sequences[i], sequences[j], distance, threshold)
        assert np.array_equal(mld_matrix(patients, threshold, nominal=[3]), expected + expected.T)


@pytest.mark.parametrize(
    ("patient_count", "slot_count", "feature_count"),
    [(700, 24, 5), (300, 70, 3), pytest.param(900, 30, 70, marks=pytest.mark.slow)],
)
def test_zero_threshold_matches_rapidfuzz(patient_count, slot_count, feature_count):
    levels = draw_random_levels(0, patient_count, slot_count, [0.3] * feature_count)
    _, symbols = np.unique(levels.reshape(-1, feature_count), axis=0, return_inverse=True)
    texts = symbols.reshape(patient_count, slot_count).tolist()
    assert np.array_equal(mld_matrix(levels, 0), process.cdist(texts, texts, scorer=Levenshtein.distance))


@pytest.mark.parametrize("threshold", [0.25, 0.6])
def test_threads_tasks_and_unshared_runs_give_equal_matrices(monkeypatch, threshold):
    levels = draw_random_levels(1, 600, 12, [0.3] * 14)
    expected = mld_matrix(levels, threshold)
    sequences = Sequences.from_levels(levels)
    costs = fit_costs(levels.reshape(-1, 14))
    slot_distances = compute_slot_distances(costs, sequences.slots, sequences.slots)
    for i, j in np.random.default_rng(0).integers(0, 600, (200, 2)):
        pair = sequences.symbols[[i, j]]
        assert expected[i, j] == reference.compute_mld(*pair, lambda x, y: slot_distances[x, y], threshold)
    calculator = MldCalculator(sequences, costs, threshold)
    assert np.array_equal(calculator.compute_matrix_in_tasks(THREADED_EXECUTOR), expected)
    monkeypatch.setattr(levenshtein, "_MAX_SHARED_BOUNDS", 0)
    assert np.array_equal(mld_matrix(levels, threshold), expected)


@pytest.mark.parametrize("threshold", [0, 0.3])
def test_sparse_and_dense_kernels_give_equal_matrices(monkeypatch, threshold):
    rng = np.random.default_rng(0)
    prototypes = rng.integers(0, 2, (200, 40, 17))
    stays = [
        (prototype ^ (rng.random(prototype.shape) < 0.05))[: rng.integers(41)]
        for prototype in prototypes[rng.integers(200, size=600)]
    ]
    sparse_kernel = Mock(side_effect=levenshtein.fill_sparse_edit_distances)
    monkeypatch.setattr(levenshtein, "fill_sparse_edit_distances", sparse_kernel)
    sparse_matrix = mld_matrix(stays, threshold)
    assert sparse_kernel.called
    lengths = list(map(len, stays))
    assert (sparse_matrix < np.maximum.outer(lengths, lengths)).mean() > 0.004
    monkeypatch.setattr(levenshtein, "_MIN_SPARSE_SYMBOLS", 10**9)
    assert np.array_equal(sparse_matrix, mld_matrix(stays, threshold))


def test_mld_matrix_accepts_other_dtypes_lists_and_empty_input():
    levels = draw_random_levels(2, 9, 6, [0.4] * 3)
    variants = [levels > 0, levels * 1.0, levels * 100 - 0.5, np.where(levels, "yes", "no"), levels.tolist()]
    for variant in variants:
        assert np.array_equal(mld_matrix(variant, 0.6), mld_matrix(levels, 0.6))
    assert mld_matrix([], 0.3).shape == (0, 0)
    assert mld_matrix(np.zeros((2, 5, 3)), 0).tolist() == [[0, 0], [0, 0]]
    assert doctest.testmod(mld) == (0, 1)


@pytest.mark.parametrize(
    ("patients", "threshold", "message"),
    [
        (np.zeros((3, 4)), 0.3, "shape"),
        ([np.zeros((2, 3)), np.zeros((2, 4))], 0.3, "same features"),
        ([[[np.nan]]], 0.3, "missing value"),
        (np.arange(80.0).reshape(2, 40, 1), 0.3, "Discretise it first"),
        ([[[1]]], 30, "from 0 to 1"),
        (np.zeros((2_000_000, 1, 1), bool), 0, "memory"),
    ],
)
def test_mld_matrix_rejects_invalid_input(patients, threshold, message):
    with pytest.raises(InputError, match=message):
        mld_matrix(patients, threshold)


def test_threshold_score_matches_worked_example():
    windows = Sequences.from_levels(
        np.array(list(map(parse_bits, ["000 110 001", "000 110 000", "000 001 110"])))
    )
    costs = fit_costs(EXAMPLE_SLOTS)
    low, high = compute_threshold_scores(windows, costs, [0.3, 0.55], 1).itertuples()
    expected = (0.42081, 0.07116, 1.34965, 1.14334)
    assert (low.tds_same, low.tds_different, low.tds, high.tds) == pytest.approx(expected, abs=1e-5)
    assert (low.insertion, low.deletion, low.others, high.match, high.others) == (1, 1, 4, 2, 4)
    assert compute_threshold_scores(windows, costs, [0.3], 1, 6)["tds"][0] == pytest.approx(1.37337, abs=1e-5)


@pytest.mark.parametrize("context", [1, 2])
def test_threshold_scores_match_reference_across_blocks(monkeypatch, context):
    monkeypatch.setattr("caretrail.analyses.subphenotypes.distances.threshold._SLOTS_PER_BLOCK", 40)
    levels = draw_random_levels(context, 14, 8, [0.5] * 4, 0)
    levels[1] = levels[0]  # a copy
    levels[2, 1:] = levels[0, :-1]  # a shifted copy
    levels[3, :2] = levels[0, :2]  # a copy with one inserted slot
    levels[3, 3:] = levels[0, 2:-1]
    rows = levels.reshape(-1, 4)
    thresholds = [0.1, 0.55, 0.75]
    distance = cache(reference.fit_unified_distance(rows))
    sequences = [list(map(tuple, patient)) for patient in levels.tolist()]
    scores = compute_threshold_scores(Sequences.from_levels(levels), fit_costs(rows), thresholds, context)
    for row in scores.to_dict("records"):
        score, counts = reference.compute_threshold_score(sequences, distance, row["threshold"], context)
        assert row["tds"] == pytest.approx(score)
        assert {name: row[name] for name in CATEGORIES} == counts
    assert scores[list(CATEGORIES)].any().all()
    assert find_best_threshold(scores) == thresholds[scores["tds"].argmax()]


def test_constant_windows_give_no_threshold():
    constant = Sequences.from_levels(np.repeat(EXAMPLE_SLOTS[:, None], 6, axis=1))
    scores = compute_threshold_scores(constant, fit_costs(EXAMPLE_SLOTS), [0.1, 0.5], 2)
    assert find_best_threshold(scores) is None


def test_lddr_matches_worked_example():
    rows = parse_bits("000 001 110 111")
    scores = compute_logistic_pca(rows, np.full(4, 2), 1)[:, 0]
    assert scores * np.sign(scores[-1]) == pytest.approx([-11.314, -11.314, 11.314, 11.314], abs=1e-3)
    pair = Sequences.from_levels(np.array([rows, rows[[2, 3, 0, 1]]]))
    assert build_lddr_calculator(pair, 1, 2).compute_matrix()[0, 1] == 4


@pytest.mark.parametrize("component_count", [2, 5])
def test_weighted_unique_slots_give_same_logistic_pca_and_ward_clusters_as_all_slots(component_count):
    rows = draw_random_levels(component_count, 60, 10, np.linspace(0.1, 0.5, 7)).reshape(-1, 7)
    slots, inverse_index = find_unique_rows(rows)
    counts = np.bincount(inverse_index)
    scores = compute_logistic_pca(slots, counts, component_count)
    expected_scores = reference.compute_logistic_pca(rows.astype(float), component_count)
    np.testing.assert_allclose(pdist(scores[inverse_index]), pdist(expected_scores), atol=1e-6)
    labels = cluster_weighted_points(scores, counts, 10)[inverse_index]
    expected_labels = fcluster(linkage(expected_scores, "ward"), 10, "maxclust")
    assert get_cluster_sets(labels) == get_cluster_sets(expected_labels)


def test_medal_matches_worked_example_and_averages_its_asymmetry():
    distance, table = reference.compute_medal([1, 1, 0, 0], [0, 1, 1, 0])
    assert distance == 1
    assert table.tolist() == [[1, 0, 0, 1], [2, 2, 0, 1], [2, 3, 3, 0], [0, 1, 4, 4]]
    series = list(product([0, 1], repeat=6))
    expected = np.array([[reference.compute_medal(x, y)[0] for y in series] for x in series])
    assert (expected != expected.T).sum() == 1422
    actual = compute_medal_matrix(Sequences.from_levels(np.array(series, np.uint8)[..., None]))
    assert np.array_equal(actual, 2 * (expected + expected.T))


def test_medal_sums_over_features():
    levels = draw_random_levels(3, 300, 16, [0.5, 0.2, 0.1], 0.4)
    actual = compute_medal_matrix(Sequences.from_levels(levels))
    for i, j in np.random.default_rng(0).integers(0, 300, (60, 2)):
        pairs = zip(levels[i].T.tolist(), levels[j].T.tolist(), strict=True)
        total = sum(reference.compute_medal(x, y)[0] + reference.compute_medal(y, x)[0] for x, y in pairs)
        assert actual[i, j] / 4 == total / 2
