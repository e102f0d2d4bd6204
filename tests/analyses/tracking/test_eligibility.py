"""Eligibility rules must give the same tables as an input that was filtered with pandas."""

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, check, track_clusters
from tests.prescriptions import build_counted_events, draw_prescriptions

SETTINGS = {"min_cluster_size": 3, "null_runs": 0, "scan": (), "scan_similarities": (), "quiet": True}
AXES = [{}, {"time_origin": "prescription", "time_step": "half-year", "washout_months": 0}]
FIRST_DATE = pd.Timestamp("2000-01-01")
LAST_DATE = pd.Timestamp("2030-01-01")


@pytest.fixture(scope="module")
def registry():
    events, patients = draw_prescriptions(0, 120)
    rng = np.random.default_rng(1)
    patients = patients.assign(
        bmi=np.where(rng.random(120) < 0.1, np.nan, rng.integers(20, 40, 120)),
        start_date=pd.Timestamp("2008-03-01") + pd.to_timedelta(rng.integers(0, 300, 120), "D"),
        end_date=LAST_DATE,
    )
    illnesses = pd.DataFrame(
        {
            "patient_id": rng.choice(patients["patient_id"], 300),
            "code": rng.choice(["I50.1", "I50.9", "C34.1", "E11.9"], 300),
            "date": pd.Timestamp("2007-01-01") + pd.to_timedelta(rng.integers(0, 2000, 300), "D"),
        }
    )
    return events, patients, illnesses


def assert_tables_are_equal(actual, expected):
    assert actual.tables.keys() == expected.tables.keys()
    for name in expected.tables:
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name], obj=name)


@pytest.mark.slow
@pytest.mark.parametrize("axis", AXES)
def test_rules_equal_filtering_the_patients_and_their_dates(registry, axis):
    events, patients, illnesses = registry

    def find_onsets(code):
        onsets = illnesses[illnesses["code"].str.startswith(code)].groupby("patient_id")["date"].min()
        return onsets.reindex(patients["patient_id"]).fillna(LAST_DATE).to_numpy()

    start = np.maximum(patients["start_date"] + pd.Timedelta(days=200), find_onsets("I50"))
    end = pd.Series(find_onsets("C34")) - pd.Timedelta(days=1)
    filtered = patients.assign(
        start_date=start.clip(lower=pd.Timestamp("2009-01-01")),
        end_date=end.clip(upper=pd.Timestamp("2012-06-30")),
    ).query("bmi >= 25 and start_date <= end_date")
    rules = {
        "where": "bmi >= 25",
        "eligible_from": "2009",
        "eligible_until": "2012-06-30",
        "prior_observation_days": 200,
        "require_diagnoses": "I50",
        "exclude_diagnoses": "C34",
    }
    settings = SETTINGS | axis | {"follow_up_start": "2008-01-01"}
    actual = track_clusters(*registry, partitions=3, **rules, **settings)
    assert_tables_are_equal(actual, track_clusters(events, filtered, illnesses, **settings))
    flow = {step["step"]: step["rows_left_out"] for step in actual.run["cohort_flow"]}
    assert all(flow[step] for step in ("where_0", "period", "prior_observation", "required_0", "excluded"))


@pytest.mark.slow
def test_rules_that_everyone_meets_change_nothing_and_are_named(registry, tmp_path):
    events, patients, _ = registry
    patients = patients.assign(bmi=30)
    rules = {"where": "bmi >= 25", "eligible_from": FIRST_DATE.date(), "out": tmp_path}
    actual = track_clusters(events, patients, min_age=60, **rules, **SETTINGS)
    expected = track_clusters(events, patients, min_age=60, **SETTINGS)
    assert_tables_are_equal(actual, expected)
    assert {"where_0", "after_gap"}.isdisjoint(step["step"] for step in expected.run["cohort_flow"])
    page = (tmp_path / "report" / "index.html").read_text()
    assert "known to meet bmi &gt;= 25 were eligible" in page
    assert "Patients were eligible from 2000-01-01." in page


def test_eligible_time_ends_at_a_gap_in_enrolment():
    events = pd.DataFrame({"patient_id": "a", "date": [f"{year}-06-01" for year in range(2010, 2016)]})
    patients = pd.DataFrame({"start_date": ["2010-01-01", "2014-01-01"], "end_date": ["2012-12-31", None]})
    result = track_clusters(
        events.assign(code="aspirin"),
        patients.assign(patient_id="a", birth_date="1950-01-01"),
        prior_observation_days=300,
        follow_up_start="2010",
        consecutive_months=1,
        **SETTINGS,
    )
    assert result.ages["age"].tolist() == [61, 62]
    flow = {step["step"]: step["rows_left_out"] for step in result.run["cohort_flow"]}
    assert (flow["prior_observation"], flow["after_gap"]) == (3, 1)


def test_condition_applies_to_counts_by_age():
    events = build_counted_events((20, {60: {"a": 1}}), (10, {60: {"b": 1}}))
    events["region"] = np.where(events["code"] == "a", "north", "south")
    actual = track_clusters(events, where="region == north", **SETTINGS)
    assert_tables_are_equal(actual, track_clusters(events.query("region == 'north'"), **SETTINGS))
    with pytest.raises(InputError, match="requires dated prescriptions"):
        check(events, analysis="tracking", eligible_from="2010", quiet=True)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": "weight > 80"}, "weight"),
        ({"require_diagnoses": "I50"}, "requires illnesses"),
        ({"eligible_from": "2025"}, "empty after excluding rows outside the eligible period"),
        ({"min_age": 70, "max_age": 60}, "min_age"),
    ],
)
def test_unsupported_rule_is_an_error(registry, rules, message):
    with pytest.raises(InputError, match=message):
        track_clusters(*registry[:2], **rules, **SETTINGS)
