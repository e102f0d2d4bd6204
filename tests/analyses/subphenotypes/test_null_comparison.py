from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from caretrail import InputError, find_subphenotypes, load, mld_matrix
from caretrail.analyses.subphenotypes.clustering.k_votes import count_elbow_votes
from caretrail.analyses.subphenotypes.clustering.null_comparison import compute_separations, permute_features
from caretrail.clustering.consensus import Consensus
from caretrail.reporting.k_votes import describe_k_votes
from tests.reference.null_comparisons import compute_separation
from tests.registries import assert_same_tables
from tests.stays import build_slot_table, draw_planted_levels, draw_random_levels

FAST_SETTINGS = {"subsamples": 10, "compare_with": "none", "max_clusters": 4, "threshold": 0.3, "quiet": True}
PREVALENCES = [0.5, 0.4, 0.3, 0.3, 0.2, 0.1, 0.05, 0.02]


def draw_severity_levels(seed, stay_count, severity_share=0.6):
    """Draw stays whose features all follow one normally distributed severity, plus autocorrelated noise."""
    rng = np.random.default_rng(seed)
    noise = lfilter([0.6], [1, -0.8], rng.normal(size=(stay_count, 46, 8)), axis=1)[:, -16:]
    latent = (
        np.sqrt(severity_share) * rng.normal(size=(stay_count, 1, 1)) + np.sqrt(1 - severity_share) * noise
    )
    return (latent < norm.ppf(PREVALENCES)).astype(np.uint8)


def draw_duplicated_levels(seed, stay_count):
    """Draw Markov chains that are each recorded twice, with errors. Neither null reference is exact."""
    levels = draw_random_levels(seed, stay_count, 16, [0.4] * 4, 0.9)
    errors = np.random.default_rng([seed, 1]).random(levels.shape) < 0.05
    return np.concatenate([levels, levels ^ errors], axis=2)


NULL_GENERATORS = {
    "independent slots": lambda seed, stay_count: draw_random_levels(seed, stay_count, 16, PREVALENCES, 0),
    "persistent features": lambda seed, stay_count: draw_random_levels(
        seed, stay_count, 16, PREVALENCES, 0.95
    ),
    "severity gradient": draw_severity_levels,
    "duplicated features": draw_duplicated_levels,
}


@pytest.mark.parametrize("k", [2, 3])
def test_separation_equals_exhaustive_search_and_scikit_learn(k):
    rng = np.random.default_rng(0)
    small = mld_matrix(draw_planted_levels(0, [3, 3, 2], noise=0.1)[0], 0.3)
    assert compute_separations(small, [k], rng) == pytest.approx([compute_separation(small, k)])
    large = mld_matrix(draw_planted_levels(0, [50, 30, 20], noise=0.1)[0], 0.3)
    points = PCA(k - 1, svd_solver="full").fit_transform(large.astype(float))
    expected = np.log((points**2).sum() / KMeans(k, n_init=10, random_state=0).fit(points).inertia_)
    assert compute_separations(large, [k], rng) == pytest.approx([expected])


def test_permutation_keeps_each_features_time_series_but_not_their_pairing():
    levels = draw_random_levels(0, 50, 16, [0.5]).repeat(2, axis=2)
    permuted = permute_features(levels, np.random.default_rng(0))
    for feature in (0, 1):
        assert sorted(permuted[..., feature].tolist()) == sorted(levels[..., feature].tolist())
    assert (permuted[..., 0] != permuted[..., 1]).any(axis=1).mean() > 0.8


@pytest.mark.parametrize("null_name", NULL_GENERATORS)
@pytest.mark.slow
def test_stays_from_one_distribution_have_no_structure(null_name):
    for seed in range(3):
        result = find_subphenotypes(build_slot_table(NULL_GENERATORS[null_name](seed, 100)), **FAST_SETTINGS)
        assert result.summary().startswith("No structure: ")
        assert "There is structure" not in result.summary()


@pytest.mark.parametrize(("sizes", "noise"), [([60, 40], 0), ([60, 40], 0.05), ([50, 30, 20], 0.1)])
def test_planted_groups_have_structure_and_a_reproducible_k(sizes, noise):
    result = find_subphenotypes(
        build_slot_table(draw_planted_levels(0, sizes, noise=noise)[0]), **FAST_SETTINGS
    )
    verdict, vote_line = result.summary().splitlines()[:2]
    assert verdict.startswith(f"Structure: the {len(sizes)} subphenotypes")
    assert vote_line.startswith(f"k = {len(sizes)} is stable")


@pytest.mark.slow
def test_unsupported_clusters_are_not_reported_as_subphenotypes_even_after_assignment(tmp_path):
    rows = build_slot_table(draw_severity_levels(0, 100))
    result = find_subphenotypes(rows, out=tmp_path, **FAST_SETTINGS)
    overview, body = (tmp_path / "report" / "index.html").read_text().split("</dl>")
    assert result.summary().splitlines()[0] in overview
    assert "No subphenotypes were found" in overview
    assert "Subphenotype 1" not in overview + body
    assert ">The clusters</h2>" in body
    assert "\nsubphenotype " not in result.summary()
    assert "stays" not in pd.read_csv(tmp_path / "report" / "subphenotype_null.csv")
    assigned = find_subphenotypes(rows, assign_to=tmp_path, quiet=True)
    assert assigned.summary().splitlines()[0] == result.summary().splitlines()[0]
    assert "on the stays of the earlier result" in assigned.summary()


def test_zero_null_runs_remove_only_the_null_tables_and_one_run_is_rejected():
    rows = build_slot_table(draw_planted_levels(0, [30, 20])[0])
    enabled = find_subphenotypes(rows, **FAST_SETTINGS)
    disabled = find_subphenotypes(rows, null_runs=0, **FAST_SETTINGS)
    assert set(enabled.tables) - set(disabled.tables) == {"subphenotype_null", "subphenotype_k_votes"}
    assert all(enabled.read_arrow(name).equals(disabled.read_arrow(name)) for name in disabled.tables)
    assert disabled.summary().startswith("50 complete stays")
    assert_same_tables(find_subphenotypes(rows.sample(frac=1, random_state=0), **FAST_SETTINGS), enabled)
    with pytest.raises(InputError, match="Set null_runs to 0, or to 2 or more"):
        find_subphenotypes(rows, null_runs=1)


@pytest.mark.slow
def test_large_input_is_compared_on_a_stated_sample_of_stays_and_slots():
    rows = build_slot_table(draw_planted_levels(0, [250, 200], slot_count=80)[0], slot_hours=0.25)
    result = find_subphenotypes(
        rows, slot_hours=0.25, window_hours=20, score_windows=100, null_runs=5, **FAST_SETTINGS
    )
    assert result.subphenotype_null[["stays", "slot_step"]].drop_duplicates().to_numpy().tolist() == [
        [400, 2]
    ]
    assert result.summary().startswith("Structure: ")
    assert "A seeded sample of 400 stays was compared" in result.summary()
    assert "one slot in 2" in result.summary()


def test_groups_in_a_single_feature_have_structure_and_identical_stays_have_none():
    result = find_subphenotypes(
        build_slot_table(draw_planted_levels(0, [60, 40], feature_count=1, noise=0.02)[0]), **FAST_SETTINGS
    )
    assert set(result.subphenotype_null["reference"]) == {"continuum"}
    assert result.summary().startswith("Structure: ")
    identical = find_subphenotypes(build_slot_table(np.ones((20, 16, 2), int)), **FAST_SETTINGS)
    assert identical.summary().startswith("No structure: the distance separates no stays.")


def test_elbow_votes_equal_the_binomial_probability_of_missing_the_one_unstable_subsample():
    consensus_by_k = {}
    for k in (2, 3):
        labels = np.arange(60) % k + 1
        consensus_by_k[k] = Consensus(labels, np.arange(60), np.tile(labels[:, None], 10), {})
    consensus_by_k[3].runs[:, 0] = np.arange(60) // 20 + 1
    shares = {row["k"]: row["share"] for row in count_elbow_votes(consensus_by_k, 0)}
    assert shares == pytest.approx({2: 1 - 0.9**5, 3: 0.9**5}, abs=0.06)
    expected = "k = 3 is not stable: 60% of runs choose it, 40% choose 2."
    assert describe_k_votes(3, {2: 0.4, 3: 0.6, 4: 0}, "runs") == expected


def test_result_saved_without_the_null_table_has_no_verdict():
    summary = load(Path(__file__).parents[2] / "results" / "format-1-subphenotypes").summary()
    assert summary.startswith("20 complete stays")
