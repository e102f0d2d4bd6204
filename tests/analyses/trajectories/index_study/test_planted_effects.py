"""Planted hazard ratios are recovered, null data gives none, and the input's limits are handled."""

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, find_trajectories
from tests.analyses.trajectories.index_study.cohorts import draw_cohort, get_pooled_outcomes, run_study

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def small_cohort():
    return draw_cohort(0, 400)


def test_intervals_cover_a_planted_ratio_although_comparators_are_reused():
    codes = [f"d{number}" for number in range(400)]
    ratios = dict.fromkeys(codes, 2) | {"death": 3}
    tables = draw_cohort(0, 3000, ratios, index_rate=0.2, disease_rate=0.01, codes=codes)
    outcomes = get_pooled_outcomes(run_study(*tables, code_system="labels", max_length=2, min_patients=20))
    assert outcomes.loc["death", "lower"] < 3 < outcomes.loc["death", "upper"]
    errors = np.log(outcomes.loc[codes, "hr"] / 2)
    assert abs(errors.mean()) < 0.03
    assert 0.92 < (errors.abs() < 1.96 * outcomes["se"][codes]).mean() < 0.98
    assert (errors.abs() < 1.96 * outcomes["model_se"][codes]).mean() < 0.9
    assert outcomes["raised"].mean() > 0.8


def test_null_data_gives_ratios_around_1_and_no_discovery():
    codes = [f"d{number}" for number in range(40)]
    result = run_study(*draw_cohort(1, 6000, disease_rate=0.02, codes=codes), code_system="labels")
    assert len(result.index_sequences.query("stratum == 'all'")) > 1000
    for table in (result.index_outcomes, result.index_sequences):
        assert (table["log10_q"] > np.log10(0.05)).all()
        assert table.query("stratum == 'all'")["hr"].median() == pytest.approx(1, abs=0.1)


def test_planted_sequence_is_raised_although_index_patients_die_sooner():
    result = run_study(*draw_cohort(2, 6000, {"584": 4, "585": 4, "death": 6}))
    outcomes = get_pooled_outcomes(result)
    assert set(outcomes.index[outcomes["raised"]]) == {"584", "585", "death"}
    sequences = result.index_sequences.query("stratum == 'all'")
    assert set(sequences.loc[sequences["hr"].idxmax(), "codes"]) == {"584", "585"}
    unaffected = sequences[[{"584", "585"}.isdisjoint(codes) for codes in sequences["codes"]]]
    assert unaffected["raised"].sum() < 0.1 * sequences["raised"].sum()
    assert unaffected["hr"].median() == pytest.approx(1, abs=0.2)
    assert unaffected["index_share"].sum() < 0.8 * unaffected["comparator_share"].sum()


def test_dates_by_year_do_not_bias_the_ratios():
    events, patients = draw_cohort(3, 20_000, {"584": 3, "death": 2})
    events["date"] = events["date"].dt.strftime("%Y-01-01")
    result = run_study(events, patients, max_length=2)
    outcomes = get_pooled_outcomes(result)
    assert outcomes.loc[["584", "death"], "hr"].tolist() == pytest.approx([3, 2], rel=0.12)
    assert outcomes.drop(["584", "death"])["hr"].mean() == pytest.approx(1, abs=0.05)
    assert set(pd.to_datetime(result.matched_sets["index_date"]).dt.strftime("%m-%d")) == {"12-31"}


def test_death_is_analysed_only_in_the_years_that_deaths_cover():
    events, patients = draw_cohort(4, 6000, {"death": 3})
    patients["death_date"] = patients["death_date"].where(patients["death_date"] < "2004-01-01")
    result = run_study(events, patients, max_length=2)
    death = get_pooled_outcomes(result).loc["death"]
    index_dates = pd.to_datetime(result.matched_sets.query("is_index")["index_date"])
    assert result.run["index_study"]["death_years"] == [2000, 2003]
    assert death["index_patients"] == (index_dates < "2004-01-01").sum()
    assert death["lower"] < 3 < death["upper"]


def test_diagnoses_on_the_index_date_are_baseline(small_cohort):
    events, patients = small_cohort
    index_events = events.query("code == '428'")
    result = run_study(pd.concat([events, index_events.assign(code="780")]), patients)
    assert get_pooled_outcomes(result).loc["780", ["index_patients", "index_events"]].tolist() == [0, 0]
    assert result.index_characteristics.query("level == '780'")["index_mean"].eq(1).all()


def test_sequences_over_the_limit_do_not_fail_the_run(small_cohort):
    events, patients = small_cohort
    result = run_study(
        events,
        patients,
        min_patients=3,
        index_days_before=0,
        max_length=3,
        max_trajectories=100,
        min_visits=9,
    )
    assert "max_trajectories" in result.run["index_study"]["sequence_error"]
    assert result.index_sequences.empty
    assert len(result.index_outcomes)


def test_zero_comparators_switch_the_study_off(small_cohort):
    result = run_study(*small_cohort, comparators=0)
    assert result.run["index_study"] is None
    assert "index_outcomes" not in result.tables


def test_reason_is_reported_if_nobody_can_be_matched(small_cohort):
    events, patients = small_cohort
    index_events = events.query("code == '428'").assign(date="2003-02-01")
    patients = patients[patients["patient_id"].isin(index_events["patient_id"])].drop(columns="death_date")
    result = run_study(index_events, patients, date_resolution="day")
    assert "matched_sets" not in result.tables
    assert "since no index patient has a match" in result.build_report().overview.findings[0]


@pytest.mark.parametrize("settings", [{"comparators": 2}, {"baseline_columns": "bmi"}])
def test_settings_need_an_index_disease(small_cohort, settings):
    with pytest.raises(InputError, match="needs an index disease"):
        find_trajectories(*small_cohort, **settings)
