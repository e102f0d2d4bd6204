"""Eligibility of the cases that the seasonal analysis counts from events."""

import numpy as np
import pandas as pd
import pytest

import caretrail
from caretrail import InputError
from tests.registries import assert_same_tables
from tests.series import draw_series, run_seasonal_analysis

DAYS = pd.date_range("2010-01-01", "2012-12-31")
SETTINGS = {"codes": "A02", "recorded": "2010-01-01,2012-12-31", "null_runs": 0, "quiet": True}


def draw_registry():
    rng = np.random.default_rng(0)
    patients = pd.DataFrame(
        {
            "patient_id": np.arange(600),
            "birth_date": rng.choice(pd.date_range("1940-01-01", "1955-12-31"), 600),
            "start_date": rng.choice(pd.date_range("2008-01-01", "2011-06-30"), 600),
            "region": rng.choice(["north", "south", None], 600),
        }
    )
    events = pd.DataFrame(
        {
            "patient_id": rng.integers(600, size=5000),
            "date": rng.choice(DAYS, 5000),
            "code": rng.choice(["A02.0", "E11.9", "C50.1"], 5000, p=[0.8, 0.15, 0.05]),
        }
    )
    return events, patients


EVENTS, PATIENTS = draw_registry()
ROWS = EVENTS.merge(PATIENTS, how="left")


def run_analysis(events=EVENTS, patients=PATIENTS, **settings):
    return caretrail.find_seasonal_patterns(None, events, patients, **SETTINGS | settings)


def find_first_dates(code):
    return ROWS["date"].where(ROWS["code"] == code).groupby(ROWS["patient_id"]).transform("min")


@pytest.mark.parametrize(
    ("rule", "is_eligible", "recorded"),
    [
        ({"where": "region != south"}, ROWS["region"] == "north", None),
        ({"min_age": 65}, ROWS["date"] - pd.DateOffset(years=65) >= ROWS["birth_date"], None),
        ({"require_diagnoses": "E11"}, ROWS["date"] > find_first_dates("E11.9"), None),
        ({"exclude_diagnoses": "C00-C97"}, ~(ROWS["date"] >= find_first_dates("C50.1")), None),
        (
            {"eligible_from": "2010-03-15", "eligible_until": 2011},
            ROWS["date"].between("2010-03-15", "2011-12-31"),
            "2010-03-15,2011-12-31",
        ),
        (
            {"prior_observation_days": 90},
            (ROWS["date"] - ROWS["start_date"].clip(lower=DAYS[0])).dt.days >= 90,
            "2010-04-01,2012-12-31",
        ),
    ],
)
def test_rule_gives_the_tables_of_filtered_events(rule, is_eligible, recorded):
    actual = run_analysis(**rule, partitions=3)
    expected = run_analysis(EVENTS[is_eligible], None, recorded=recorded or SETTINGS["recorded"])
    assert_same_tables(actual, expected)
    assert actual.run["event_flow"][-1]["events_left_out"] == (~is_eligible & (ROWS["code"] == "A02.0")).sum()


def test_counts_without_rules_are_those_of_every_listed_patient():
    result = run_analysis(patients=None)
    cases = EVENTS.query("code == 'A02.0'")
    expected = cases.groupby("date")["patient_id"].nunique().reindex(DAYS, fill_value=0)
    assert result.days["count"].tolist() == expected.tolist()
    assert [step["step"] for step in result.run["event_flow"]] == ["no_id", "no_date", "other_site"]
    assert_same_tables(run_analysis(), result)
    subset = run_analysis(patients=PATIENTS[:300])
    assert_same_tables(subset, run_analysis(EVENTS.query("patient_id < 300"), None))
    assert subset.run["event_flow"][-1]["events_left_out"] == (cases["patient_id"] >= 300).sum()


def test_ineligible_periods_of_a_series_table_are_missing():
    months = pd.DataFrame({"date": pd.date_range("2010-01-01", periods=36, freq="MS")})
    result = caretrail.find_seasonal_patterns(months, EVENTS, eligible_from="2010-03-15", **SETTINGS)
    assert result.series[["periods", "no_count"]].to_numpy().tolist() == [[33, 3]]


def test_ineligible_events_show_that_the_registry_was_recording():
    events = EVENTS.assign(ward=np.where(EVENTS["patient_id"] < 5, "a", "b"))
    assert len(run_analysis(events, None, where="ward == a", recorded=None).days) == len(DAYS)


def test_study_file_shares_its_patients_and_the_methods_name_the_rules(tmp_path):
    EVENTS.to_csv(tmp_path / "events.csv", index=False)
    PATIENTS.rename(columns={"birth_date": "born"}).to_csv(tmp_path / "patients.csv", index=False)
    study = tmp_path / "study.toml"
    study.write_text('events = "events.csv"\npatients = "patients.csv"\n')
    rules = {"min_age": 63, "birth_column": "born", "prior_observation_days": 3, "where": "region == north"}
    run_analysis(None, None, config=study, out=tmp_path / "result", **rules)
    methods = (tmp_path / "result" / "report" / "index.html").read_text().partition('id="methods"')[2]
    assert "meet region == north; at an age under 63 or unknown; not preceded by 3 days" in methods
    assert len(run_seasonal_analysis(draw_series(0, 60), weather=[], config=study).days) == 60


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"patients": None, "min_age": 65}, "need dates of birth"),
        ({"patients": None, "where": "region == north"}, "no table has that column"),
        ({"require_diagnoses": "I50"}, "matches none of the registry's codes"),
        ({"eligible_from": 2020}, "empty after excluding listed codes outside the eligible period"),
        ({"eligible_from": 2012, "recorded": "2010-01-01,2010-12-31"}, "both recorded and eligible"),
    ],
)
def test_rule_that_the_events_cannot_support_is_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        run_analysis(**settings)


@pytest.mark.parametrize("rule", [{"min_age": 0}, {"where": "sex == F"}, {"eligible_from": 2005}])
def test_rule_is_rejected_for_counts_in_the_series(rule):
    with pytest.raises(InputError, match=f"{min(rule)}.*cannot apply to the counts"):
        run_seasonal_analysis(draw_series(0, 60), **rule)
