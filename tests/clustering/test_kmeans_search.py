import numpy as np
import pytest
from sklearn.cluster import KMeans

from caretrail.clustering.kmeans import fit_kmeans
from caretrail.clustering.kmeans_search import refine_kmeans
from caretrail.clustering.profiles import Profiles, convert_to_csr
from caretrail.kernels.kmeans_search import transfer_rows
from tests.prescriptions import draw_drug_counts
from tests.reference import kmeans_search as reference


def draw_profiles(rng, row_count) -> Profiles:
    rows = rng.normal(size=(row_count, 4)) * (rng.random((row_count, 4)) < 0.8)
    profiles, _ = Profiles.from_rows(convert_to_csr(rows, "rows"), rng.integers(1, 30, row_count))
    return profiles


@pytest.mark.parametrize(("cluster_count", "initial_count"), [(2, 2), (6, 6), (5, 3)])
def test_transfers_match_reference(cluster_count, initial_count):
    rng = np.random.default_rng(cluster_count)
    profiles = draw_profiles(rng, 40)
    rows = profiles.matrix.toarray()
    labels = rng.integers(0, initial_count, len(profiles))
    expected = reference.apply_hartigan(rows, profiles.patient_shares, labels, cluster_count)
    actual_sum = transfer_rows(
        profiles.csr_arrays, profiles.squared_norms, profiles.patient_shares, labels, 4, cluster_count
    )
    assert labels.tolist() == expected.tolist()
    assert actual_sum == pytest.approx(
        reference.compute_sum_of_squares(rows, profiles.patient_shares, expected)
    )


@pytest.mark.parametrize("seed", range(3))
def test_refinement_reaches_the_exhaustive_optimum(seed):
    rng = np.random.default_rng(seed)
    profiles = draw_profiles(rng, 8)
    rows = profiles.matrix.toarray()
    labels = refine_kmeans(profiles, np.arange(len(profiles)) % 3, 25, rng)
    expected = reference.find_min_sum_of_squares(rows, profiles.patient_shares, 3)
    assert reference.compute_sum_of_squares(rows, profiles.patient_shares, labels) == pytest.approx(expected)


def test_refinement_has_lower_inertia_than_restarts_and_scikit_learn():
    profiles, _ = Profiles.from_rows(
        convert_to_csr(draw_drug_counts(0, 1000, drug_count=8, max_count=12), "counts")
    )
    rows = profiles.matrix.toarray()
    initial_labels = fit_kmeans(profiles, 12, 20, 0)
    labels = refine_kmeans(profiles, initial_labels, 25, np.random.default_rng(0))
    actual = reference.compute_sum_of_squares(rows, profiles.patient_counts, labels)
    assert actual < reference.compute_sum_of_squares(rows, profiles.patient_counts, initial_labels)
    assert (
        actual
        < KMeans(12, n_init=20, random_state=0).fit(rows, sample_weight=profiles.patient_counts).inertia_
    )
