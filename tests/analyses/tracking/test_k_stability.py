import numpy as np
import pytest

from caretrail import load, track_clusters
from tests.null_data import convert_to_events
from tests.prescriptions import build_counted_events
from tests.registries import assert_same_tables

SETTINGS = {"method": "kmeans", "null_runs": 0, "quiet": True}


def test_seeds_choose_the_same_clusters_in_lambert_cohort(shared_data):
    settings = SETTINGS | {"min_age": 61, "max_age": 61, "stability_runs": 0}
    source = shared_data / "lambert_simulated"
    refined = [track_clusters(source, seed=seed, **settings) for seed in range(3)]
    unrefined = [track_clusters(source, seed=seed, relocations=0, **settings) for seed in range(3)]
    assert len({result.ages["clusters"].item() for result in unrefined}) > 1
    assert [result.ages["clusters"].item() for result in refined] == [7, 7, 7]
    assert all(result.memberships.equals(refined[0].memberships) for result in refined)
    assert refined[0].kmeans_scan["bootstrap_share"].isna().all()
    assert "stable" not in refined[0].summary()


@pytest.mark.slow
def test_planted_k_is_stable_and_k_of_noise_is_not(tmp_path):
    rng = np.random.default_rng(0)
    planted = rng.poisson(0.5 + 12 * np.eye(8)[rng.integers(0, 4, 200)])
    noise = rng.poisson(5, planted.shape)
    events = convert_to_events(np.stack([planted, noise]))
    result = track_clusters(events, max_clusters=8, out=tmp_path, **SETTINGS)
    shares = result.kmeans_scan.pivot(index="age", columns="k", values="bootstrap_share")
    assert shares.sum(axis=1).tolist() == pytest.approx([1, 1])
    assert shares.loc[60, 4] == 1
    assert shares.loc[61].max() < 0.8
    assert result.summary().startswith("Number of clusters: stable at 1 of 2 ages.")
    assert "4  100% (their k: 4 to 4)" in load(tmp_path).summary()
    assert "stable at 1 of 2 ages" in (tmp_path / "report" / "index.html").read_text()
    unsampled = track_clusters(events, max_clusters=8, stability_runs=0, **SETTINGS)
    assert_same_tables(unsampled, result, exclude=["kmeans_scan"])


def test_k_is_withheld_where_it_would_count_small_clusters():
    large_groups = [(50, {60: {"a": 9}, 61: {"a": 9}}), (20, {60: {"b": 9}, 61: {"b": 9}})]
    events = build_counted_events(*large_groups, (1, {60: {"c": 90}}))
    result = track_clusters(events, **SETTINGS)
    assert result.build_report().tables["kmeans_scan"].text["age"].unique().tolist() == ["61"]
    assert "At the other ages, k is undefined or withheld." in result.summary()
    assert "\n60 " not in result.summary()
