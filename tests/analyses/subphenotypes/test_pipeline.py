import re
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from caretrail import InputError, find_subphenotypes, load, mld_matrix, simulate
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible, wait_until_loaded
from tests.registries import ROOT, assert_same_tables, read_directory_files
from tests.stays import build_slot_table, decode_levels, draw_planted_levels

FAST_SETTINGS = {"subsamples": 20, "quiet": True}


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """Simulate a study, and save its result in the subdirectory `result`."""
    directory = tmp_path_factory.mktemp("stays")
    registry = simulate(500, directory, kind="stays")
    sweep = {"sweep": True, "sweep_hours": "2,3", "thresholds": "0.1,0.35,0.5", "sweep_sample": 100}
    find_subphenotypes(
        *registry[:2], config=directory / "study.toml", out=directory / "result", **FAST_SETTINGS, **sweep
    )
    return directory


@pytest.mark.parametrize("sizes", [[60, 40], [70, 50, 30], [50, 40, 30, 30, 20]])
@pytest.mark.slow
def test_planted_patterns_and_their_number_are_recovered(sizes):
    levels, truth = draw_planted_levels(len(sizes), sizes)
    result = find_subphenotypes(build_slot_table(levels), quiet=True)
    assert result.assignments["cluster"].nunique() == len(sizes)
    assert adjusted_rand_score(truth, result.assignments["cluster"]) > 0.95
    assert result.run["model"]["threshold"] == result.threshold_scores.set_index("threshold")["tds"].idxmax()
    assert len(result.stability) == 3 * 2 * 6
    labels = result.consensus_labels.query(f"k == {len(sizes)}").pivot(
        index="patient_id", columns="distance", values="cluster"
    )
    for row in result.agreement.itertuples():
        assert row.ari == pytest.approx(adjusted_rand_score(labels[row.distance_a], labels[row.distance_b]))


@pytest.mark.slow
def test_simulated_subphenotypes_are_recovered_with_correct_profiles_and_outcomes(study_directory):
    result = load(study_directory / "result")
    patients = result.assignments.merge(pd.read_csv(study_directory / "truth.csv"))
    patients = patients.merge(pd.read_csv(study_directory / "outcomes.csv"))
    assert adjusted_rand_score(patients["subphenotype"], patients["cluster"]) > 0.95
    levels = decode_levels(result)
    names = result.features["name"].tolist()
    for row in result.feature_profiles.itertuples():
        assert row.share == pytest.approx(
            levels[patients["cluster"] == row.cluster, int(row.hour / 1.5), names.index(row.feature)].mean()
        )
    for row in result.outcomes.itertuples():
        members = patients[patients["cluster"] == row.cluster]
        assert row.patients == len(members)
        assert row.events == members["event"].sum()
        assert row.value == pytest.approx(members["event"].mean())
        curve = stats.ecdf(stats.CensoredData.right_censored(members["time"], members["event"] == 0)).sf
        actual = result.survival[result.survival["cluster"] == row.cluster]
        np.testing.assert_allclose(actual["survival"], curve.evaluate(actual["time"]))
    assert result.survival["log_rank_p"][0] < 0.001


@pytest.mark.slow
def test_sweep_row_equals_run_with_same_settings(study_directory):
    sweep = load(study_directory / "result").resolution_sweep
    settings = {
        "slot_hours": 1.5,
        "sweep": True,
        "sweep_hours": 1.5,
        "thresholds": "0.1,0.3",
        "threshold": 0.3,
        "sample": 100,
    }
    result = find_subphenotypes(
        study_directory / "observations.csv",
        config=study_directory / "study.toml",
        sweep_sample=100,
        **settings,
        **FAST_SETTINGS,
    )
    point = result.resolution_sweep.query("threshold != 0.1")
    assert (
        point[["ari", "nmi", "pac"]].to_numpy().tolist()
        == result.stability[["ari", "nmi", "pac"]].to_numpy().tolist()
    )
    assert len(sweep) == 2 * (3 + 2) * 2 * 6


def test_tables_do_not_depend_on_row_order_or_backend(spark):
    rows = build_slot_table(draw_planted_levels(0, [200, 150, 100], noise=0.2)[0])
    outcomes = pd.DataFrame({"patient_id": rows["patient_id"].unique(), "days": np.arange(450) % 17})
    settings = {"sample": 300, "score_windows": 1000, **FAST_SETTINGS}
    expected = find_subphenotypes(rows, outcomes, **settings)
    shuffled = rows.sample(frac=1, random_state=0)[rows.columns[::-1]]
    assert_same_tables(find_subphenotypes(shuffled, outcomes[::-1], **settings), expected)
    spark_result = find_subphenotypes(
        spark.createDataFrame(shuffled.astype(str)), outcomes, executors="always", partitions=3, **settings
    )
    assert_same_tables(spark_result, expected)


@pytest.mark.slow
def test_unsampled_patients_are_assigned_to_nearest_centre_and_sampling_is_reported(tmp_path):
    levels, _ = draw_planted_levels(1, [200, 150, 100], noise=0.25)
    result = find_subphenotypes(
        build_slot_table(levels), sample=120, clusters=3, threshold=0.5, out=tmp_path, **FAST_SETTINGS
    )
    clustered = result.assignments["clustered"].to_numpy()
    labels = result.assignments["cluster"].to_numpy()
    points = mld_matrix(levels, 0.5)[:, clustered].astype(float)
    centres = np.array([points[clustered & (labels == cluster)].mean(axis=0) for cluster in (1, 2, 3)])
    expected = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1) + 1
    assert np.array_equal(labels[~clustered], expected[~clustered])
    assert "A seeded sample of 120 stays was clustered" in (tmp_path / "report" / "index.html").read_text()


@pytest.mark.slow
def test_new_patients_are_assigned_to_a_saved_result(study_directory, tmp_path):
    registry = simulate(200, tmp_path, kind="stays", seed=1)
    saved = load(study_directory / "result")
    result = find_subphenotypes(
        *registry[:2], assign_to=study_directory / "result", out=tmp_path / "new", quiet=True
    )
    old = saved.assignments.merge(pd.read_csv(study_directory / "truth.csv"))
    new = result.assignments.merge(pd.read_csv(tmp_path / "truth.csv"))
    modal_clusters = old.groupby("subphenotype")["cluster"].agg(lambda clusters: clusters.mode()[0])
    assert (new["cluster"] == new["subphenotype"].map(modal_clusters)).mean() > 0.95
    assert_same_tables(
        find_subphenotypes(*registry[:2], assign_to=result, quiet=True), load(tmp_path / "new")
    )

    patient = new.query("subphenotype == 'Recovering'")[:1]
    single_result = find_subphenotypes(
        pd.read_csv(registry.events).merge(patient[["patient_id"]]),
        assign_to=saved,
        out=tmp_path / "one",
        quiet=True,
    )
    assert single_result.assignments["cluster"].tolist() == patient["cluster"].tolist()
    assert "Variables that fewer than 8 patients have: " in single_result.summary()
    assert "these patients lack" in single_result.run["notes"][0]
    with pytest.raises(InputError, match=r"slot_hours .* comes from the result in assign_to"):
        find_subphenotypes(registry.events, assign_to=saved, slot_hours=3)
    with pytest.raises(InputError, match="would replace it"):
        find_subphenotypes(
            registry.events, assign_to=study_directory / "result", out=study_directory / "result"
        )


def test_unseen_label_gets_separate_level():
    rows = pd.DataFrame({"patient_id": range(30), "hour": 0, "mode": ["a", "b", "c"] * 10, "flat": 1})
    saved = find_subphenotypes(rows, window_hours=1, threshold=0, clusters=3, **FAST_SETTINGS)
    new = find_subphenotypes(rows[:4].assign(mode=["c", "b", "a", "z"]), assign_to=saved, quiet=True)
    assert (
        new.assignments["cluster"][:3].tolist()
        == saved.assignments.set_index("patient_id")["cluster"][["2", "1", "0"]].tolist()
    )
    assert decode_levels(new)[:, 0, 1].tolist() == [3, 2, 1, 4]
    assert "Features with a new label, taken as unlike all others: mode." in new.run["notes"]
    assert "new label" not in new.summary()
    many_new = find_subphenotypes(rows.replace({"mode": {"c": "z"}}), assign_to=saved, quiet=True)
    assert "with a new label, taken as unlike all others: mode." in many_new.summary()
    assert "Features that vary in fewer than 8 clustered patients: flat." in saved.summary()
    with pytest.raises(InputError, match="Most values of 'mode' are new"):
        find_subphenotypes(rows.assign(mode="A/C"), assign_to=saved)


@pytest.mark.parametrize(("sizes", "cluster_count"), [([6, 4], 2), ([5000], 1), ([3, 1], 2)])
@pytest.mark.slow
def test_fewer_distinct_patients_than_clusters_give_fewer_clusters(tmp_path, sizes, cluster_count):
    levels = np.repeat(np.eye(2, dtype=int)[: len(sizes), None], sizes, axis=0).repeat(16, axis=1)
    result = find_subphenotypes(build_slot_table(levels), clusters=3, out=tmp_path, **FAST_SETTINGS)
    assert result.assignments["cluster"].value_counts().tolist() == sizes
    assert result.run["model"] == {"threshold": 0, "clusters": cluster_count}
    assert "No threshold was found" in result.summary()
    assert "too few distinct stays for 3" in (tmp_path / "report" / "index.html").read_text()


def test_physionet_clusters_differ_in_mortality(tmp_path, shared_data):
    shutil.unpack_archive(shared_data / "physionet2012_icu" / "set-a.tar.gz", tmp_path)
    for file in (shared_data / "physionet2012_icu" / "Outcomes-a.txt", ROOT / "conf" / "physionet-2012.toml"):
        shutil.copyfile(file, tmp_path / file.name)
    result = find_subphenotypes(
        config=tmp_path / "physionet-2012.toml", compare_with="none", sample=1500, **FAST_SETTINGS
    )
    deaths = result.outcomes.query("outcome == 'In-hospital_death'")
    patients = pd.read_csv(tmp_path / "Outcomes-a.txt", dtype={"RecordID": str}).merge(
        result.assignments, left_on="RecordID", right_on="patient_id"
    )
    assert result.run["cohort_flow"][0]["patients"] == 4000
    assert deaths["events"].tolist() == patients.groupby("cluster")["In-hospital_death"].sum().tolist()
    assert deaths["p"].max() < 0.001


def test_page_states_findings_first_and_keeps_its_view(visit, study_directory):
    page = visit(study_directory / "result")
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.evaluate("document.querySelector('#findings').getBoundingClientRect().bottom") <= 800
    assert "The stays form 4 subphenotypes. k = 4 is stable" in page.inner_text("#findings")
    assert page.locator(".figure > svg").count() == 9
    assert "Low systolic pressure" in page.inner_text("#subphenotypes table")
    assert_page_is_accessible(page)

    page.select_option("#cluster-menu", "2")
    assert page.locator("#outcomes td:nth-child(2)").all_inner_texts() == ["2"]
    page.fill("#search", "systolic")
    page.reload()
    feature_names = wait_until_loaded(page).locator("#features td:first-child")
    assert feature_names.all_inner_texts() == ["Low systolic pressure"]
    page.go_back()
    assert (page.input_value("#search"), page.input_value("#cluster-menu")) == ("", "2")
    assert feature_names.count() > 1


@pytest.mark.slow
def test_report_has_no_id_or_path_and_is_reproduced_from_loaded_result(tmp_path, study_directory):
    result = load(study_directory / "result")
    result.save(tmp_path)
    assert read_directory_files(tmp_path / "report") == read_directory_files(
        study_directory / "result" / "report"
    )
    assert set(read_directory_files(tmp_path / "figures")) == {"consensus.png", "survival.svg"}
    for name, content in read_directory_files(tmp_path / "report").items():
        assert not re.search(rb"P0000\d{4}|" + re.escape(str(study_directory).encode()), content), name
    assert "<svg" in result._repr_html_()
    assert "MedAl" in result.figure("agreement")._repr_svg_()


@pytest.mark.slow
def test_report_of_simulated_study_has_rounded_counts(study_directory):
    assert_no_small_count_is_determined(study_directory / "result" / "report")
    stay_count = pd.read_csv(study_directory / "observations.csv")["patient_id"].nunique()
    flow = pd.read_csv(study_directory / "result" / "report" / "cohort_flow.csv")
    assert abs(flow["patients"][0] - stay_count) <= 2 * (len(flow) + 4)
