import numpy as np
import pytest
from sklearn.cluster import KMeans

from caretrail.clustering.criteria import compute_quality_criteria
from caretrail.clustering.kmeans import fit_kmeans
from caretrail.clustering.profiles import Profiles, convert_to_csr
from caretrail.execution.local import THREADED_EXECUTOR
from caretrail.kernels.kmeans import (
    INIT_FARTHEST,
    INIT_RANDOM,
    INIT_SQUARED_DISTANCE,
    run_lloyd,
    select_initial_centres,
)
from tests.prescriptions import draw_drug_counts
from tests.reference import tracking as reference


def build_profiles(rows) -> tuple[Profiles, np.ndarray]:
    return Profiles.from_rows(convert_to_csr(rows, "rows"))


@pytest.mark.parametrize("method", [INIT_FARTHEST, INIT_SQUARED_DISTANCE, INIT_RANDOM])
@pytest.mark.parametrize("k", [2, 5, 11])
def test_weighted_lloyd_with_bounds_matches_reference(method, k):
    rng = np.random.default_rng(k)
    unique_rows = rng.normal(size=(300, 6)) * (rng.random((300, 6)) < 0.6)
    rows = unique_rows[rng.integers(0, 300, 800)]
    profiles, profile_index = build_profiles(rows)
    points = (profiles.csr_arrays, profiles.squared_norms, profiles.patient_shares)
    centres = select_initial_centres(*points, 6, method, rng.random(k))
    assert len(set(map(tuple, centres.T)) & set(map(tuple, rows))) == k
    expected = reference.run_lloyd(rows, centres.T.copy())
    labels, inertia = run_lloyd(*points, centres, 200)
    assert np.array_equal(labels[profile_index], expected)
    assert inertia == pytest.approx(((rows - centres.T[expected]) ** 2).sum() / len(rows))


def test_farthest_first_initialisation_selects_most_distant_rows():
    profiles, _ = build_profiles([[1], [2], [6], [20], [21]])
    centres = select_initial_centres(
        profiles.csr_arrays,
        profiles.squared_norms,
        profiles.patient_shares,
        1,
        INIT_FARTHEST,
        np.full(3, 0.5),
    )[0]
    assert sorted(centres) == [1, 6, 21]


@pytest.mark.parametrize("k", [3, 7, 12])
def test_inertia_is_within_two_percent_of_scikit_learn(k):
    counts = draw_drug_counts(k, 2000, drug_count=8, max_count=12)
    profiles, profile_index = build_profiles(counts)
    labels = fit_kmeans(profiles, k, 20, 0)[profile_index]
    clusters = [counts[labels == label] for label in range(1, k + 1)]
    inertia = sum(len(rows) * rows.var(axis=0).sum() for rows in clusters)
    assert inertia <= 1.02 * KMeans(k, n_init=10, random_state=0).fit(counts).inertia_


def test_each_profile_is_a_cluster_when_k_exceeds_profile_count():
    profiles, profile_index = build_profiles([[1, 0]] * 3 + [[0, 1]] * 7)
    assert fit_kmeans(profiles, 3, 20, 0)[profile_index].tolist() == [2] * 3 + [1] * 7


def compute_criterion_values(rows, labels):
    profiles, profile_index = build_profiles(rows)
    profile_labels = np.zeros(len(profiles), int)
    profile_labels[profile_index] = labels
    return list(compute_quality_criteria(profiles, [profile_labels], THREADED_EXECUTOR)[0].values())


def test_criteria_match_kml_example():
    actual = compute_criterion_values([[0, 0], [0, 2], [4, 0], [4, 2], [10, 0], [10, 4]], [1, 1, 2, 2, 3, 3])
    assert actual == pytest.approx([12.83333, 14.25926, 18.14907, -0.0625, -0.93887], abs=1e-5)


def test_criteria_match_reference_with_duplicate_rows_and_singleton():
    counts = np.vstack([draw_drug_counts(0, 400, drug_count=9), np.full(9, 30)])
    labels = np.append(counts[:-1].argmax(axis=1) + 1, 10)
    assert compute_criterion_values(counts, labels) == pytest.approx(
        reference.compute_criteria(counts, labels)
    )


def test_undefined_criteria_are_nan():
    assert np.isnan(compute_criterion_values([[1], [2]], [1, 1])).all()
    assert np.isnan(compute_criterion_values([[1], [1], [2]], [1, 1, 2])[:3]).all()
