"""Gap limits, washout, index diseases, strata, FDR and stability, against reference implementations."""

from itertools import compress, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from statsmodels.stats.multitest import multipletests

from caretrail import InputError, check, compare, find_trajectories
from caretrail.analyses.trajectories.cohort.random_draws import draw_uniform
from tests.analyses.trajectories.assertions import (
    assert_matches_reference,
    build_reference_cohorts,
    get_code_number,
)
from tests.reference import trajectories as reference
from tests.registries import build_registry, draw_registry, get_exclusion_counts, read_directory_files

SETTINGS = {"quiet": True, "sweep": (), "min_patients": 3}


def find_onset_dates(events):
    return pd.to_datetime(events.groupby(["patient_id", "code"])["date"].transform("min"))


def read_report_text(directory):
    files = read_directory_files(directory / "report")
    return "".join(content.decode() for name, content in files.items() if name != "tables.xlsx")


@pytest.mark.parametrize(("min_gap", "max_gap"), [(98, None), (1, 291), (194, 400)])
@pytest.mark.slow
def test_gap_limits_apply_to_pairs_trajectories_and_followers(monkeypatch, min_gap, max_gap):
    def follows_within_limits(history, codes):
        gaps = (history[b] - history[a] for a, b in pairwise(codes))
        return set(codes) <= history.keys() and all(min_gap <= gap <= (max_gap or 1e9) for gap in gaps)

    monkeypatch.setattr(reference, "follows_trajectory", follows_within_limits)
    events = draw_registry(1, 500)
    result = find_trajectories(events, min_gap_days=min_gap, max_gap_days=max_gap, **SETTINGS)
    assert_matches_reference(result, events)


@pytest.mark.slow
def test_washout_excludes_prevalent_diseases():
    events = draw_registry(2, 500)
    result = find_trajectories(events, washout_days=98, **SETTINGS)
    is_prevalent = find_onset_dates(events) <= pd.to_datetime(events["date"]).min() + pd.Timedelta(days=97)
    assert get_exclusion_counts(result)["washout"] == is_prevalent.sum()
    assert_matches_reference(result, events[~is_prevalent])


@pytest.mark.slow
def test_index_disease_restricts_cohort_to_its_window(monkeypatch):
    events = draw_registry(3, 900)
    result = find_trajectories(
        events, index="250, 410-414", index_days_before=97, index_days_after=582, **SETTINGS
    )
    index_codes = {"250", "410", "414"}
    dates = pd.to_datetime(events["date"])
    index_dates = dates.where(events["code"].isin(index_codes)).groupby(events["patient_id"]).transform("min")
    onset_days = (find_onset_dates(events) - index_dates).dt.days
    is_in_window = (onset_days >= -97) & ((dates - index_dates).dt.days <= 582)
    is_clustered = reference.is_clustered
    compute_pair_statistics = reference.compute_pair_statistics

    def is_clustered_with_index(codes, pairs):
        index_pairs = {
            pair: row | {"significant": True} for pair, row in pairs.items() if index_codes & {*pair}
        }
        return is_clustered(codes, pairs | index_pairs)

    def compute_without_index_directions(*arguments):
        return {
            pair: row | {"direction": "none"} if len(index_codes & {*pair}) == 1 else row
            for pair, row in compute_pair_statistics(*arguments).items()
        }

    monkeypatch.setattr(reference, "compute_pair_statistics", compute_without_index_directions)
    monkeypatch.setattr(reference, "is_clustered", is_clustered_with_index)
    assert_matches_reference(result, events[is_in_window])
    for entry, message in (("410.1", "three characters"), ("999", "none of"), ("414-410", "index .* range")):
        with pytest.raises(InputError, match=message):
            find_trajectories(events, index=entry, **SETTINGS)


@pytest.mark.slow
def test_strata_column_equals_separate_runs_and_its_levels_are_escaped_and_masked(tmp_path):
    events = draw_registry(4, 700)
    unsafe_level = "../<b>$x$"
    patients = pd.DataFrame({"patient_id": events["patient_id"].unique()})
    patients["region"] = [
        "Secret name",
        None,
        *np.resize(["North", unsafe_level, "north "], len(patients) - 2),
    ]
    events = pd.concat([events, events[:1].assign(date="2011-01-20"), events[:1].assign(date="2011-01-21")])
    result = find_trajectories(events, patients, strata_column="Region", out=tmp_path / "out", **SETTINGS)
    north_ids = patients["patient_id"][patients["region"].str.contains("orth", na=False)]
    expected = find_trajectories(events[events["patient_id"].isin(north_ids)], **SETTINGS)
    for name in ("pairs", "trajectories", "clusters", "cluster_stability"):
        actual = result.tables[name].query("stratum.str.endswith('North')").reset_index(drop=True)
        actual["stratum"] = actual["stratum"].str.removesuffix(", North")
        pd.testing.assert_frame_equal(actual, expected.tables[name])
    assert result.run["strata"][f"female, {unsafe_level}"]["patients"] > 50
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    report = read_report_text(tmp_path / "out") + result.summary()
    compare(result, result, out=tmp_path / "compared")
    check_output = repr(check(events, patients, strata_column="region", quiet=True))
    assert "Secret" not in report + read_report_text(tmp_path / "compared") + check_output
    assert "strata large enough to report" in report
    assert "<b>$x" not in (tmp_path / "out" / "report" / "index.html").read_text()
    distinct_regions = patients.assign(region=patients["patient_id"])
    with pytest.raises(InputError, match="700 different values"):
        find_trajectories(events, distinct_regions, strata_column="region", **SETTINGS)
    with pytest.raises(InputError, match="no table has that column"):
        find_trajectories(events, patients, strata_column="county", **SETTINGS)


@pytest.mark.slow
def test_fdr_relative_risk_and_phi_equal_reference():
    events = draw_registry(5, 3000)
    result = find_trajectories(events, correction="fdr", fdr=0.2, stability_runs=0, quiet=True, max_length=2)
    for stratum, cohort in build_reference_cohorts(events).items():
        pairs = result.pairs.query("stratum == @stratum")
        metadata = result.run["strata"][stratum]
        p_values = np.ones(metadata["codes"] * (metadata["codes"] - 1) // 2)
        p_values[: len(pairs)] = 10 ** pairs["log10_p"]
        is_rejected, q_values, *_ = multipletests(p_values, 0.2, "fdr_bh")
        assert pairs["significant"].tolist() == is_rejected[: len(pairs)].tolist()
        assert pairs["significant"].tolist() == (p_values[: len(pairs)] < metadata["level"]).tolist()
        assert (10 ** pairs["log10_q"]).tolist() == pytest.approx(q_values[: len(pairs)])
        for row in pairs.itertuples():
            has_a = np.array([row.code_a in history for history in cohort.values()])
            has_b = np.array([row.code_b in history for history in cohort.values()])
            assert row.phi == pytest.approx(np.corrcoef(has_a, has_b)[0, 1])
            assert row.relative_risk == pytest.approx((has_a & has_b).mean() / has_a.mean() / has_b.mean())


def compute_best_jaccards(trajectories, clusters):
    """Recluster `trajectories` in order, and score each original cluster. `clusters` maps codes to ids."""
    numbers = [list(map(get_code_number, codes)) for codes in trajectories]
    labels = reference.cluster_by_threshold(
        len(trajectories), lambda a, b: reference.compute_dtw(numbers[a], numbers[b]), 1500
    )
    new_clusters = [set(np.flatnonzero(np.equal(labels, label))) for label in set(labels)]
    scores = []
    for cluster in sorted(set(clusters.values())):
        members = {index for index, codes in enumerate(trajectories) if clusters[codes] == cluster}
        scores.append(max(len(members & other) / len(members | other) for other in new_clusters))
    return scores


@pytest.mark.slow
def test_stability_equals_naive_reclustering_of_each_sample_and_shuffle():
    events = draw_registry(6, 250).assign(sex="M")
    result = find_trajectories(events, stability_runs=3, seed=7, **SETTINGS)
    cohort = build_reference_cohorts(events)["male"]
    members = result.trajectories.dropna(subset="cluster")
    trajectories = members["codes"].map(tuple).tolist()
    clusters = dict(zip(trajectories, members["cluster"], strict=True))
    sample_masks = draw_uniform(pa.array(list(cohort), pa.large_string()), 7, np.arange(1, 4)) < 0.8
    resampled = []
    shuffled = []
    for run, sample_mask in enumerate(sample_masks.T):
        sample = list(compress(cohort.values(), sample_mask))
        sort_keys = []
        for codes in trajectories:
            support = sum(reference.follows_trajectory(history, codes) for history in sample)
            if support >= 3:
                sort_keys.append((-support, codes))
        resampled.append(compute_best_jaccards([codes for _, codes in sorted(sort_keys)], clusters))
        order = np.random.default_rng([7, run]).permutation(len(trajectories))
        shuffled.append(compute_best_jaccards([trajectories[index] for index in order], clusters))
    assert result.cluster_stability["resampled"].tolist() == pytest.approx(np.mean(resampled, axis=0))
    assert result.cluster_stability["shuffled"].tolist() == pytest.approx(np.mean(shuffled, axis=0))


def test_isolated_cluster_is_stable_unlike_those_sensitive_to_order_or_cutoff():
    chain = [(60 - step, f"{150 + 12 * step} {201 + step % 2} 280") for step in range(4)]
    events = build_registry((80, "410 414 428"), (70, "411 414 428"), (10, "800 820 850"), *chain)
    patients = events[["patient_id"]].drop_duplicates().assign(end_date=2010)
    result = find_trajectories(events, patients, quiet=True, threshold=200, code_system="icd9")
    rows = result.trajectories.merge(result.cluster_stability).set_index(result.trajectories["codes"].str[0])
    assert rows.loc["410", ["resampled", "shuffled", "verdict"]].tolist() == [1, 1, "stable"]
    assert rows.loc["800", "resampled"] < 0.4
    assert rows.loc["150", "shuffled"] < 1


def test_draws_are_uniform_and_independent():
    ids = pa.array([f"P{index:08}" for index in range(50_000)], pa.large_string())
    samples = draw_uniform(ids, 0, np.arange(4))
    assert np.histogram(samples, 10, (0, 1))[0] == pytest.approx(20_000, rel=0.03)
    assert np.abs(np.corrcoef(samples.T) - np.eye(4)).max() < 0.02
