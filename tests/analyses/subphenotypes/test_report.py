"""Disclosure control in the report on subphenotypes."""

import io
import zipfile
from itertools import permutations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from caretrail import InputError, check, find_subphenotypes, load
from caretrail.analyses.subphenotypes.clustering.block_consensus import compute_block_consensus
from caretrail.analyses.subphenotypes.report.released import ReleasedResult
from tests.disclosure import assert_no_small_count_is_determined
from tests.registries import read_directory_files
from tests.stays import build_slot_table, draw_planted_levels

SETTINGS = {
    "subsamples": 8,
    "max_clusters": 3,
    "compare_with": "medal",
    "threshold": 0.3,
    "null_runs": 3,
    "quiet": True,
}


def build_study(sizes, event_counts, seed=0, noise=0):
    """Return observations and outcomes. Each group's events are spread over days 1 to 20 of 30."""
    rows = build_slot_table(draw_planted_levels(seed, sizes, feature_count=4, noise=noise)[0])
    times = np.concatenate(
        [
            np.append(np.linspace(1, 20, event_count).round(), [30] * (size - event_count))
            for size, event_count in zip(sizes, event_counts, strict=True)
        ]
    )
    outcomes = {"time": times, "event": times < 30, "score": np.arange(len(times)) % 7}
    return rows, pd.DataFrame({"patient_id": rows["patient_id"].unique(), **outcomes})


def analyse_study(sizes, event_counts, seed=0, noise=0, **settings):
    study = build_study(sizes, event_counts, seed, noise)
    return find_subphenotypes(*study, clusters=len(sizes), **SETTINGS | settings)


def release_result(result):
    return ReleasedResult(result, result.disclosure_policy)


def read_report_table(directory, name):
    return pd.read_csv(directory / "report" / f"{name}.csv", dtype=str, keep_default_na=False)


def read_report_bytes(directory):
    files = read_directory_files(directory / "report")
    workbook = zipfile.ZipFile(io.BytesIO(files["tables.xlsx"]))
    return b"".join([*files.values(), *map(workbook.read, workbook.namelist())])


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    """A result in which 5 of the third cluster's 6 patients have the event."""
    directory = tmp_path_factory.mktemp("result")
    analyse_study([121, 83, 6], [33, 42, 5], out=directory)
    return directory


@pytest.mark.parametrize(("seed", "small_count", "min_count"), [(0, 5, 8), (1, 5, 8), (2, 11, 13)])
@pytest.mark.slow
def test_no_small_count_is_determined(tmp_path, seed, small_count, min_count):
    rng = np.random.default_rng(seed)
    sizes = [rng.integers(80, 120), *rng.integers(8, 30, 2), *rng.integers(1, 8, 2)]
    event_counts = rng.binomial(sizes, 0.5)
    analyse_study(sizes, event_counts, seed, 0.03, small_count=small_count, sample=101, out=tmp_path)
    assert_no_small_count_is_determined(tmp_path / "report", min_count)


@pytest.mark.slow
def test_curve_of_cluster_in_which_five_of_six_died_is_withheld(result_directory):
    assert set(read_report_table(result_directory, "survival")["cluster"]) == {"1", "2"}
    root = ElementTree.parse(result_directory / "report" / "figures" / "survival.svg").getroot()
    assert "No curve is shown for Subphenotype 3" in " ".join(root.itertext())
    assert set(read_report_table(result_directory, "outcomes")["p"]) == {"withheld"}
    page = (result_directory / "report" / "index.html").read_text()
    assert "Log-rank" not in page
    assert "from 29% in subphenotype 1 to 47% in subphenotype 2 (unadjusted). It is withheld for 1" in page
    exact_figure = load(result_directory).figure("survival", exact=True)
    assert ">Subphenotype 3<" in exact_figure
    assert exact_figure == (result_directory / "figures" / "survival.svg").read_text()


@pytest.mark.slow
def test_sizes_in_same_rounding_intervals_give_same_counts_and_geometry(result_directory):
    expected = load(result_directory)
    actual = analyse_study([119, 87, 4], [33, 42, 0])
    for name in ("features", "consensus", "agreement"):
        assert actual.figure(name) == (result_directory / "report" / "figures" / f"{name}.svg").read_text()
    assert actual.figure("agreement", exact=True) != expected.figure("agreement", exact=True)
    for name in ("sizes", "profiles", "outcomes"):
        assert getattr(release_result(actual), name).text.equals(getattr(release_result(expected), name).text)


@pytest.mark.slow
def test_small_count_of_one_gives_exact_values(tmp_path, result_directory):
    result = analyse_study([121, 83, 6], [33, 42, 5], small_count=1, out=tmp_path)
    assert read_report_table(tmp_path, "subphenotypes")["patients"].tolist() == ["121", "83", "6"]
    for name, columns in {
        "outcomes": ["patients", "events"],
        "feature_profiles": ["patients", "share"],
    }.items():
        actual = pd.read_csv(tmp_path / "report" / f"{name}.csv")
        np.testing.assert_allclose(actual[columns], result.tables[name][columns].astype(float))
    exact_figure = (tmp_path / "report" / "figures" / "features.svg").read_text()
    assert exact_figure == load(result_directory).figure(exact=True)
    assert exact_figure != (result_directory / "report" / "figures" / "features.svg").read_text()


@pytest.mark.slow
def test_binary_outcome_is_estimated_from_rounded_counts():
    outcomes = release_result(analyse_study([61, 38], [13, 22], null_runs=0)).outcomes
    actual = outcomes.filter_rows(outcome="event").values
    for row, (event_count, size) in zip(actual.itertuples(), [(15, 60), (20, 40)], strict=True):
        interval = stats.binomtest(event_count, size).proportion_ci(method="wilson")
        expected = 100 * np.array([event_count / size, *interval])
        np.testing.assert_allclose([row.value, row.lower, row.upper], expected, atol=0.05)
    p_value = stats.chi2_contingency([[15, 45], [20, 20]], correction=False).pvalue
    assert set(actual["p"]) == {float(f"{p_value:.1g}")}


@pytest.mark.parametrize("features", [{}, {"Shock": {"variable": "f0", "above": 0}}])
@pytest.mark.slow
def test_name_that_one_patient_has_is_in_no_report_file(tmp_path, features):
    wide_rows, outcomes = build_study([30, 20], [10, 10])
    rows = wide_rows.assign(mode="assist", grade=wide_rows["f0"] * 2, **{"=<b>$x$": wide_rows["f1"]})
    rows = rows.melt(["patient_id", "hour"]).astype({"value": str})
    # Each has 16 rows, so a threshold on the number of values would not hide it.
    rare_values = [
        ("orphan drug", "1"),
        ("orphan note", "free text"),
        ("mode", "orphan mode"),
        ("grade", "13"),
    ]
    patient_rows = wide_rows[["patient_id", "hour"]][:16].assign(hour=lambda frame: frame["hour"] + 0.1)
    rows = pd.concat(
        [rows, *(patient_rows.assign(variable=name, value=value) for name, value in rare_values)]
    )
    outcomes = outcomes.assign(ward="east", **{"orphan text": ["text"] + [""] * 49})
    settings = SETTINGS | {"features": features, "compare_with": "none"}
    result = find_subphenotypes(rows, outcomes, out=tmp_path / "first", **settings)
    assert "orphan drug" in result.features["name"].tolist()
    assigned = find_subphenotypes(rows.query("variable != 'orphan drug'"), assign_to=result, quiet=True)
    assert "orphan drug" in " ".join(assigned.run["notes"])
    assert "orphan" not in assigned.summary() + result.summary()
    assert "orphan" not in repr(check(rows, analysis="subphenotypes", **settings))
    assert b"orphan" not in read_report_bytes(tmp_path / "first")
    feature_table = read_report_table(tmp_path / "first", "features")
    assert "'=<b>$x$" in feature_table["name"].tolist()
    assert not feature_table["rule"].str.contains("13").any()
    page = (tmp_path / "first" / "report" / "index.html").read_text()
    assert "<b>$x$" not in page
    assert "ids or dates: ward." in page
    assert ("Variables that no feature uses: grade, mode." in page) == bool(features)


@pytest.mark.slow
def test_redacted_slots_are_not_drawn_as_zero_and_bound_the_contrast():
    levels = np.zeros((60, 16, 1), int)
    levels[:40] = 1
    levels[40:43, 0] = 1
    result = find_subphenotypes(build_slot_table(levels), clusters=2, **SETTINGS)
    report = result.build_report()
    assert set(report.tables["feature_profiles"].filter_rows(cluster=2).text["share"]) == {"withheld"}
    assert "Redacted: at or below this line" in report.figures["features"]
    assert "in 100% of its slots, against ≤35% in all other stays combined" in report.overview.findings[1]


@pytest.mark.slow
def test_flow_and_sizes_do_not_determine_a_small_cluster(result_directory):
    flow = read_report_table(result_directory, "cohort_flow")
    assert list(flow) == ["step", "patients_left_out", "patients"]
    diagram = (result_directory / "report" / "figures" / "cohort-flow.svg").read_text()
    assert "205 patients" in diagram
    assert " rows" not in diagram
    expected = [["1", "120"], ["2", "85"], ["Any other", "<8"]]
    assert read_report_table(result_directory, "subphenotypes").to_numpy().tolist() == expected
    without_small_cluster = release_result(analyse_study([121, 83], [33, 42], null_runs=0))
    assert without_small_cluster.pooled_sizes.text.to_numpy().tolist() == expected


@pytest.mark.slow
def test_headline_prefers_a_feature_on_which_the_cluster_is_extreme():
    slot_counts = np.repeat([[16, 0], [5, 6], [1, 0]], [200, 80, 40], axis=0)
    levels = (np.arange(16)[:, None] < slot_counts[:, None, :]).astype(int)
    result = find_subphenotypes(build_slot_table(levels), clusters=3, **SETTINGS | {"null_runs": 0})
    overview = result.build_report().overview
    # Subphenotype 2 differs more in f0, where it lies between the other two.
    assert overview.findings[2].startswith("Subphenotype 2 (80 patients) has “f1” more often")
    assert overview.findings[2].endswith("in all other stays combined.")
    assert "no calendar period" in overview.cohort
    result = find_subphenotypes(build_slot_table(levels[..., :1]), clusters=3, **SETTINGS | {"null_runs": 0})
    findings = result.build_report().overview.findings
    assert [finding.endswith("even less often.") for finding in findings[1:]] == [False, True, False]


def test_block_consensus_equals_naive_count_over_pairs():
    rng = np.random.default_rng(0)
    runs = rng.integers(4, size=(12, 9))
    labels = np.arange(12) % 3 + 1
    for row in compute_block_consensus(runs, labels).itertuples():
        is_joined = [
            label_a == label_b
            for a, b in permutations(range(12), 2)
            if (labels[a], labels[b]) == (row.cluster_a, row.cluster_b)
            for label_a, label_b in zip(runs[a], runs[b], strict=True)
            if label_a and label_b
        ]
        assert row.consensus == pytest.approx(np.mean(is_joined))


@pytest.mark.slow
def test_result_of_earlier_release_gives_report_without_its_listed_names(tmp_path):
    result = load(Path(__file__).parents[2] / "results" / "format-1-subphenotypes")
    result.run["notes"].append("Variables that no feature uses: orphan.")
    assert "orphan" not in result.summary()
    result.run["notes"].pop()
    result.save(tmp_path)
    assert_no_small_count_is_determined(tmp_path / "report")
    assert "MLD, k = 2" in result.figure("consensus")
    with pytest.raises(InputError, match=r"Available figures: .*consensus"):
        result.figure("heat map")
