"""`step_gaps`, `disease_mortality` and `diagnosis_years`, against a count of one patient at a time."""

import math
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from caretrail import find_trajectories, load, run_refresh
from caretrail.analyses.trajectories.clustering import trie_query
from caretrail.analyses.trajectories.cohort import histories
from caretrail.analyses.trajectories.risks import second_pass, step_gaps
from tests.analyses.trajectories.people import (
    SPAN,
    add_days_at_risk,
    add_periods_and_covariate,
    build_tables,
    draw_edge_case_people,
)
from tests.populations import draw_population
from tests.reference import disease_tables as reference
from tests.reference.person_time import compute_death_rates
from tests.registries import assert_same_tables

FAST_SETTINGS = {"quiet": True, "sweep": (), "stability_runs": 0, "null_runs": 0, "max_length": 3}
TABLE_NAMES = ("step_gaps", "disease_mortality", "diagnosis_years")
SEXES = {"all": "MF", "male": "M", "female": "F"}


def draw_linked_people(seed, size=240):
    """Draw people in whom 715 and 820 co-occur in both sexes, and 188 and 584 mostly in men."""
    rng = np.random.default_rng(seed)
    people = add_periods_and_covariate(draw_edge_case_people(seed, size))
    for person in people:
        shares = {("715", "820"): 0.5, ("188", "584"): 0.5 if person["sex"] == "M" else 0.12}
        for codes, share in shares.items():
            if rng.random() < share:
                days = [SPAN[0] + timedelta(int(offset)) for offset in rng.integers(0, 1340, 4)]
                person["events"] += zip(days, codes * 2, strict=True)
    return people


def select_stratum(people, stratum):
    return [person for person in people if person["sex"] in SEXES[stratum]]


def list_reported_steps(result):
    risks = result.relative_risks
    rows = risks[risks["survives"] | risks["verdict"].notna()]
    return sorted(set(zip(rows["exposure"], rows["outcome"], strict=True)))


def assert_events_equal_exposed_events(result):
    risks = result.relative_risks.set_index(["exposure", "outcome"]).loc[list_reported_steps(result)]
    rows = risks.reset_index().merge(result.step_gaps, how="left")
    assert rows["events"].sum() > 0
    assert rows["events"].fillna(0).tolist() == rows["exposed_events"].tolist()


@pytest.fixture(scope="module")
def planted_tables():
    rates = dict.fromkeys(["250", "366", "410", "428", "486", "599"], 0.04)
    events, patients = draw_population(0, 6000, rates, [("250", "410", 4), ("410", "428", 4)])
    return events, patients.assign(region=np.resize(["north", "south"], len(patients)))


@pytest.mark.parametrize(
    ("seed", "settings", "months"),
    [
        (0, {"min_patients": 25}, 0),
        (1, {"min_gap_days": 30, "max_gap_days": 400, "covariates": "smoking"}, 0),
        (2, {"washout_days": 90, "by_sex": False}, 0),
        (3, {"date_resolution": "month", "washout_days": 45}, 1),
        (4, {"date_resolution": "quarter", "min_gap_days": 170, "max_gap_days": 500}, 3),
    ],
)
@pytest.mark.slow
def test_step_gaps_equal_the_reference(seed, settings, months, monkeypatch):
    monkeypatch.setattr(step_gaps, "_BATCH_PAIRS", 300)
    people = draw_linked_people(seed)
    span = {"follow_up_start": SPAN[0], "follow_up_end": SPAN[1]}
    result = find_trajectories(*build_tables(people), partitions=5, **span, **settings, **FAST_SETTINGS)
    people = add_days_at_risk(people, settings.get("washout_days", 0))
    limits = settings.get("min_gap_days", 1), settings.get("max_gap_days", math.inf)
    expected = []
    for stratum in result.run["strata"]:
        for step in list_reported_steps(result):
            if gaps := reference.list_gaps(select_stratum(people, stratum), *step, *limits, months):
                quartiles = [reference.find_quantile(gaps, share) for share in (0.5, 0.25, 0.75)]
                expected.append([stratum, *step, len(gaps), *quartiles])
    assert len(expected) >= 4
    assert result.step_gaps.to_numpy().tolist() == expected
    assert_events_equal_exposed_events(result)


def test_step_gaps_include_a_stratum_in_which_the_step_is_too_rare_to_estimate():
    result = find_trajectories(*build_tables(draw_linked_people(0)), min_patients=25, **FAST_SETTINGS)
    condition = "exposure == '188' and outcome == '584'"
    assert result.relative_risks.query(condition)["stratum"].tolist() == ["male"]
    assert result.step_gaps.query(condition)["stratum"].tolist() == ["male", "female"]


@pytest.mark.parametrize(("seed", "settings"), [(5, {}), (6, {"index": "410", "by_sex": False})])
def test_disease_mortality_and_diagnosis_years_equal_the_reference(seed, settings):
    people = draw_linked_people(seed, 120)
    result = find_trajectories(*build_tables(people), **settings, **FAST_SETTINGS)
    people = add_days_at_risk(people)
    death_rates = compute_death_rates(people)
    cohort = reference.select_cohort(people, index_code=settings.get("index"))
    mortality = result.disease_mortality
    pd.testing.assert_frame_equal(mortality[["stratum", "code"]], result.prevalence[["stratum", "code"]])
    assert list(mortality.columns[2:]) == list(result.mortality.columns[2:])
    assert mortality["deaths"].sum() > 20
    for row in mortality.itertuples():
        patient_count, death_count, day_count, expected_deaths = reference.count_mortality(
            select_stratum(cohort, row.stratum), row.code, death_rates
        )
        assert (row.patients, row.deaths) == (patient_count, death_count)
        assert (row.years, row.expected) == pytest.approx((day_count / 365.25, expected_deaths), abs=1e-6)
        if expected_deaths and death_count:
            assert row.smr == pytest.approx(death_count / expected_deaths, rel=1e-5)
    expected_years = sorted(reference.count_patients_by_year(cohort).items())
    assert list(result.diagnosis_years.itertuples(index=False, name=None)) == expected_years


@pytest.mark.parametrize(
    "settings", [{"holdout": 0.3}, {"index": "250"}, {"strata_column": "region"}, {"surviving_only": True}]
)
@pytest.mark.slow
def test_tables_agree_with_the_other_tables_in_each_design(planted_tables, settings):
    result = find_trajectories(*planted_tables, **settings, **FAST_SETTINGS)
    assert_events_equal_exposed_events(result)
    rows = result.prevalence.merge(
        result.disease_mortality, on=["stratum", "code"], suffixes=("", "_at_risk")
    )
    assert len(rows) == len(result.prevalence)
    assert rows["patients_at_risk"].tolist() == rows["patients"].tolist()
    patient_years = result.diagnosis_years["patients"].sum()
    assert sum(result.get_stratum_sizes().values()) < patient_years < rows["patients"].sum()


def test_tables_are_independent_of_row_order_and_partitions():
    events, patients = build_tables(draw_linked_people(7))
    expected = find_trajectories(events, patients, partitions=1, **FAST_SETTINGS)
    shuffled = events.sample(frac=1, random_state=0), patients[::-1]
    assert all(len(expected.tables[name]) for name in TABLE_NAMES)
    assert_same_tables(find_trajectories(*shuffled, partitions=11, **FAST_SETTINGS), expected)


def test_null_run_computes_none_of_the_tables(planted_tables, monkeypatch):
    calls = []

    def record_calls(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args: calls.append(name) or function(*args))

    record_calls(second_pass, "plan_step_gaps")
    record_calls(trie_query, "compute_person_time")
    record_calls(histories, "count_patients_by_year")
    # A share under 1 makes the null run analyse a sample with real codes, which reaches every stage.
    monkeypatch.setattr("caretrail.analyses.trajectories.pipeline.get_sample_share", lambda *_: 0.9)
    settings = FAST_SETTINGS | {"null_runs": 1, "stability_runs": 2, "partitions": 1}
    result = find_trajectories(*planted_tables, **settings)
    assert result.null_run.query("finding == 'supported trajectories'")["real"].sum() > 0
    assert sorted(calls) == ["compute_person_time", "count_patients_by_year", "plan_step_gaps"]


def test_tables_are_omitted_or_empty_without_their_inputs():
    events, patients = build_tables(draw_edge_case_people(0))

    def list_omitted_tables(*tables, **settings):
        return set(TABLE_NAMES) - set(find_trajectories(*tables, **settings, **FAST_SETTINGS).tables)

    assert list_omitted_tables(events, patients, adjust=False) == {"step_gaps"}
    assert list_omitted_tables(events, patients.drop(columns="death_date")) == {"disease_mortality"}
    assert list_omitted_tables(events, patients.assign(birth_date=date(1940, 1, 1))) == {"diagnosis_years"}
    shifted_events = events.assign(date=events["date"] + timedelta(40_000))
    assert list_omitted_tables(shifted_events, patients.drop(columns="end_date")) == set(TABLE_NAMES)
    result = find_trajectories(events, patients, min_patients=1000, **FAST_SETTINGS)
    assert result.step_gaps.empty
    assert result.trajectories.empty
    assert len(result.disease_mortality) == len(result.prevalence)


@pytest.mark.slow
def test_refresh_gives_the_tables_of_a_single_run(planted_tables, tmp_path):
    events, patients = planted_tables
    patients.to_csv(tmp_path / "patients.csv", index=False)
    for version_events in (events[events["date"] < "2014"], events):
        version_events.to_csv(tmp_path / "events.csv", index=False)
        outcome = run_refresh(
            tmp_path / "events.csv", tmp_path / "patients.csv", out=tmp_path / "versions", **FAST_SETTINGS
        )
    actual = load(outcome.folder)
    expected = find_trajectories(events, patients, **FAST_SETTINGS)
    for name in TABLE_NAMES:
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name], check_exact=True)
