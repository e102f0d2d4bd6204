"""Questions that a user asks of a result in Python."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, find_trajectories, load
from tests.registries import ROOT, build_registry


@pytest.fixture(scope="module")
def heart_events():
    return build_registry(
        (12, "410 414 428"), (11, "414 410 428"), (20, "401 402 550"), (3, "410+414 428 584")
    )


@pytest.fixture(scope="module")
def heart_result(heart_events):
    return find_trajectories(heart_events, quiet=True)


@pytest.mark.parametrize("query", ["428", 428, "428.0", "Heart failure", " heart fail"])
def test_disease_is_found_by_code_or_name(heart_result, query):
    disease = heart_result.find_disease(query)
    assert (disease.code, disease.name) == ("428", "Heart failure")
    assert disease.prevalence["patients"].tolist() == [26]
    assert len(disease.trajectories)
    assert disease.trajectories["names"].str.endswith("Heart failure").all()
    assert "<table" in disease._repr_html_()


@pytest.mark.parametrize(
    ("query", "message"), [("heart", "matches 3 diseases"), ("asthma", "No disease"), ("", "No")]
)
def test_ambiguous_or_unknown_disease_is_an_error(heart_result, query, message):
    with pytest.raises(InputError, match=message):
        heart_result.find_disease(query)


def test_disease_has_its_surviving_steps(simulated):
    result = load(simulated[1])
    expected = result.relative_risks.query("survives and outcome == '585'")
    before = result.find_disease("585").before
    assert len(expected)
    assert before["rr"].tolist() == expected["rr"].tolist()
    assert before["median_days"].notna().all()


@pytest.mark.parametrize("gap_limits", [{}, {"min_gap_days": 30, "max_gap_days": 400}])
def test_count_of_each_trajectory_equals_its_patients(events, gap_limits):
    result = find_trajectories(events, min_patients=3, adjust=False, null_runs=0, quiet=True, **gap_limits)
    for row in result.trajectories.sample(12, random_state=0).itertuples():
        assert result.count_sequence(row.codes).set_index("group")["patients"][row.stratum] == row.patients
        assert result.list_patients(row.codes)["stratum"].eq(row.stratum).sum() == row.patients


def test_rare_sequence_is_counted_in_any_group_after_loading(heart_events, heart_result, tmp_path):
    heart_result.save(tmp_path)
    result = load(tmp_path)
    rows = result.list_patients("heart failure > 584")
    diagnoses = heart_events.query("code == '584'").sort_values("patient_id")
    assert rows["patient_id"].tolist() == diagnoses["patient_id"].astype(str).tolist()
    assert rows["date_584"].tolist() == pd.to_datetime(diagnoses["date"]).tolist()
    ids = heart_events["patient_id"].unique()
    groups = pd.Series(np.where(np.isin(ids, diagnoses["patient_id"][:2]), "north", "south"), ids)
    counts = result.count_sequence(["428", "584"], groups)
    assert counts.to_numpy().tolist() == [["north", 2, 2, 1], ["south", 44, 1, 1 / 44]]
    assert result.count_sequence("410 > 414")["patients"].tolist() == [12]  # one day has no order


@pytest.mark.parametrize(
    ("sequence", "groups", "message"),
    [("410 > 410", None, "distinct"), ("410", {"nobody": "a"}, "No patient id")],
)
def test_invalid_count_is_an_error(heart_result, sequence, groups, message):
    with pytest.raises(InputError, match=message):
        heart_result.count_sequence(sequence, groups)


def test_names_follow_codes(heart_result):
    pairs = heart_result.add_names("pairs")
    assert list(pairs)[1:5] == ["code_a", "code_a_name", "code_b", "code_b_name"]
    assert set(pairs.query("code_b == '428'")["code_b_name"]) == {"Heart failure"}
    assert "code_a_name" not in heart_result.pairs


def test_flow_methods_and_figures(heart_result):
    assert heart_result.get_cohort_flow()["patients"].iloc[-1] == 46
    methods = heart_result.get_methods()
    assert "10 or more patients" in methods
    assert "</" not in methods
    assert "Analysed45 patients" in "".join(
        ElementTree.fromstring(heart_result.figure("cohort-flow")).itertext()
    )
    with pytest.raises(InputError, match="Available figures"):
        heart_result.figure("nothing")


def test_dir_lists_only_documented_members_and_tables(heart_result):
    documentation = "".join(
        file.read_text() for file in (ROOT / "docs").glob("*.md") if file.stem != "architecture"
    )
    names = set(dir(heart_result)) - set(heart_result.tables)
    assert {"find_disease", "save"} < names
    assert [name for name in names if f"result.{name}" not in documentation] == []
