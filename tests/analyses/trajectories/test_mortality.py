"""Hazard ratios of death, their curves and report section, and the years that deaths cover."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.stats.contingency_tables import StratifiedTable

from caretrail import InputError, find_trajectories
from caretrail.analyses.trajectories.mortality import ratios as ratio_module
from caretrail.analyses.trajectories.mortality import subjects
from caretrail.analyses.trajectories.mortality.coverage import find_covered_years
from tests.analyses.trajectories.people import (
    add_days_at_risk,
    add_periods_and_covariate,
    build_tables,
    draw_edge_case_people,
)
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible, wait_until_loaded
from tests.populations import draw_population
from tests.reference import mortality as reference
from tests.reference.disease_tables import select_cohort
from tests.reference.person_time import compute_mantel_haenszel
from tests.registries import assert_same_tables

FAST_SETTINGS = {"quiet": True, "sweep": (), "stability_runs": 0, "null_runs": 0, "max_length": 3}
SIMULATION_SETTINGS = FAST_SETTINGS | {"by_sex": False, "min_visits": 1, "adjust": False}
RATES = dict.fromkeys(["250", "366", "410", "486", "599", "715"], 0.04)


def index_ratios(result):
    rows = result.mortality_ratios.query("subject != 'cluster'")
    return rows.set_index([rows["codes"].map(" ".join), "reference"])


def list_sequences(result, row):
    if row.subject != "cluster":
        return [list(row.codes)]
    members = result.trajectories.query("stratum == @row.stratum and cluster == @row.cluster")
    return members["codes"].map(list).tolist()


def draw_people():
    people = add_periods_and_covariate(draw_edge_case_people(4, 250))
    for index, person in enumerate(people):
        if person["death"] and index % 4 == 0:
            person["events"].append((person["death"], "486"))
    return people


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "years"),
    [
        ({"mortality_lag_days": 1}, range(2010, 2014)),
        ({"mortality_lag_days": 0, "covariates": "smoking", "partitions": 3}, range(2010, 2014)),
        ({"mortality_lag_days": 30, "first_death_year": 2011, "last_death_year": 2012}, range(2011, 2013)),
    ],
)
def test_ratios_and_curves_equal_daily_counts_and_statsmodels(settings, years):
    people = draw_people()
    result = find_trajectories(
        *build_tables(people), min_patients=5, by_sex=False, **FAST_SETTINGS, **settings
    )
    people = select_cohort(add_days_at_risk(people))
    design = (3, settings["mortality_lag_days"], years)
    totals = reference.tabulate_days(people, *design, settings.get("covariates"))
    rows = result.mortality_ratios.sample(frac=1, random_state=0).groupby(["subject", "reference"]).head(8)
    assert rows.dropna(subset="hr").groupby(["subject", "reference"]).ngroups == 5
    for row in rows.itertuples():
        comparison = (totals, list_sequences(result, row), row.reference, row.subject == "cluster")
        cells = reference.count_cells(*comparison)
        count_cells = reference.count_cells(*comparison, by_disease_count=True)
        deaths, count_deaths = (
            [sum(sides[side][0] for sides in counts.values()) for side in (0, 1)]
            for counts in (cells, count_cells)
        )
        assert [row.deaths, row.reference_deaths] == deaths
        assert [row.count_deaths, row.count_reference_deaths] == count_deaths
        if all(count_deaths):
            assert row.count_hr == pytest.approx(compute_mantel_haenszel(count_cells)[0])
        if not all(deaths):
            assert np.isnan(row.hr)
            continue
        tables = [[[d1, t1 - d1], [d0, t0 - d0]] for (d1, t1), (d0, t0) in cells.values()]
        assert row.hr == pytest.approx(StratifiedTable(tables).riskratio_pooled)
        assert row.se == pytest.approx(compute_mantel_haenszel(cells)[1])
        assert row.upper == pytest.approx(row.hr * np.exp(1.959964 * row.se))

    landmark = date.fromisoformat(result.run["mortality"]["landmark"])
    curves = result.mortality_curves
    assert curves.groupby(["subject", "group"]).ngroups == 6
    for _, first_row in curves.groupby(["subject", "group"]).head(1).iterrows():
        labels = ["subject", "trajectory", "cluster", "group"]
        curve = curves.merge(curves.loc[[first_row.name], labels])
        subject = (list_sequences(result, first_row), first_row["group"], first_row["subject"] == "cluster")
        days, died = np.transpose(reference.list_landmark_exits(people, landmark, *subject, *design))
        assert (curve["at_risk"][0], curve["deaths"].sum()) == (len(days), died.sum())
        if died.any():
            expected = SurvfuncRight(days, died)
            actual = curve.query("deaths > 0")
            assert actual["day"].tolist() == expected.surv_times.tolist()
            assert actual["survival"].tolist() == pytest.approx(expected.surv_prob)


@pytest.fixture(scope="module")
def planted_tables():
    """Diabetes doubles the hazard of death, and infarction triples it."""
    return draw_population(0, 40_000, RATES, [("250", "death", 2), ("410", "death", 3)])


@pytest.fixture(scope="module")
def planted_result(planted_tables):
    return find_trajectories(*planted_tables, **SIMULATION_SETTINGS)


@pytest.mark.slow
def test_planted_ratio_is_recovered_and_a_harmless_last_step_is_not_raised(planted_result):
    ratios = index_ratios(planted_result)
    harmful = ratios.loc["250 410", "earlier steps"]
    harmless = ratios.loc["250 366", "earlier steps"]
    assert harmful["lower"] < 3 < harmful["upper"] < 3.5
    assert harmful["raised"]
    assert 0.8 < harmless["lower"] < 1 < harmless["upper"]
    assert not harmless["raised"]
    assert ratios.loc[("250 366", "cohort"), "lower"] > 1.1


@pytest.mark.slow
def test_ratio_is_close_to_a_cox_model_with_time_varying_exposure():
    events, patients = draw_population(1, 4000, {"250": 0.05, "366": 0.05}, [("250", "death", 2)])
    actual = index_ratios(find_trajectories(events, patients, **SIMULATION_SETTINGS)).loc["250", "cohort"]

    def to_days(dates):
        return (pd.to_datetime(dates) - pd.Timestamp(0)).dt.days

    events = events.assign(day=to_days(events["date"]))
    rows = patients.set_index("patient_id").assign(
        start=events.groupby("patient_id")["day"].min(),
        onset=events.query("code == '250'").set_index("patient_id")["day"],
    )
    rows["stop"] = to_days(rows["death_date"]).fillna(events["day"].max())
    rows["died"] = rows["death_date"].notna()
    before = rows.assign(
        stop=np.fmin(rows["stop"], rows["onset"]), died=rows["died"] & ~(rows["onset"] < rows["stop"])
    )
    rows = pd.concat([before.assign(exposed=0), rows.assign(start=rows["onset"], exposed=1)]).query(
        "start < stop"
    )
    strata = rows["sex"] + (pd.to_datetime(rows["birth_date"]).dt.year // 5).astype(str)
    expected = PHReg(
        rows["stop"].to_numpy(),
        rows[["exposed"]].to_numpy(),
        rows["died"].to_numpy(int),
        entry=rows["start"].to_numpy() + 0.5,
        strata=pd.factorize(strata)[0],
    ).fit()
    assert actual["hr"] == pytest.approx(np.exp(expected.params[0]), rel=0.02)
    assert actual["se"] == pytest.approx(expected.bse[0], rel=0.03)


@pytest.mark.slow
def test_intervals_of_harmless_steps_after_diabetes_cover_one():
    codes = [str(code) for code in range(710, 740)]
    tables = [
        draw_population(seed, 8000, {"250": 0.1} | dict.fromkeys(codes, 0.03), [("250", "death", 3)])
        for seed in range(4)
    ]
    settings = SIMULATION_SETTINGS | {"max_length": 2}
    rows = pd.concat(
        index_ratios(find_trajectories(*table, **settings)).loc[
            [(f"250 {code}", "earlier steps") for code in codes]
        ]
        for table in tables
    )
    assert 0.9 <= ((rows["lower"] < 1) & (rows["upper"] > 1)).mean() < 1
    assert np.log(rows["hr"]).mean() == pytest.approx(0, abs=0.04)
    assert not rows["raised"].any()


@pytest.mark.slow
@pytest.mark.parametrize("frailty", [0, 0.8])
def test_nothing_is_raised_when_no_disease_affects_death(frailty):
    rates = dict.fromkeys(map(str, range(710, 730)), 0.02)
    result = find_trajectories(*draw_population(2, 30_000, rates, frailty=frailty), **SIMULATION_SETTINGS)
    ratios = result.mortality_ratios
    assert len(ratios) > 700
    assert not ratios["raised"].any()
    assert (ratios.query("subject == 'disease'")["lower"] > 1).all() == bool(frailty)


def test_diagnosis_on_the_day_of_death_is_not_an_exposure_by_default():
    events, patients = draw_population(3, 3000, RATES)
    deaths = patients.dropna(subset="death_date")[::2]
    terminal_events = pd.DataFrame(
        {"patient_id": deaths["patient_id"], "date": deaths["death_date"], "code": "366"}
    )
    with_terminal_events = pd.concat([events, terminal_events])
    expected, lagged, unlagged = (
        index_ratios(find_trajectories(rows, patients, mortality_lag_days=lag, **SIMULATION_SETTINGS)).loc[
            "366", "cohort"
        ]
        for rows, lag in ((events, 1), (with_terminal_events, 1), (with_terminal_events, 0))
    )
    assert lagged["hr"] == pytest.approx(expected["hr"], rel=1e-3)
    assert unlagged["lower"] > 2


def test_default_selection_and_batches_do_not_change_a_ratio(monkeypatch):
    tables = build_tables(draw_people())
    monkeypatch.setattr(subjects, "FREQUENT_TRAJECTORIES", 3)
    monkeypatch.setattr(subjects, "FREQUENT_CLUSTERS", 1)
    selected = find_trajectories(*tables, min_patients=5, **FAST_SETTINGS)
    monkeypatch.setattr(ratio_module, "_BATCH_SUBJECT_YEARS", 200)
    complete = find_trajectories(*tables, min_patients=5, all_mortality_ratios=True, **FAST_SETTINGS)
    counts = complete.mortality_ratios["subject"].value_counts()
    assert (counts["trajectory"], counts["cluster"]) == (
        2 * len(complete.trajectories),
        2 * len(complete.clusters),
    )
    assert set(selected.mortality_ratios["trajectory"].dropna()) == {1, 2, 3}
    actual, expected = (
        result.mortality_ratios.drop(columns=["log10_q", "raised"]).assign(
            codes=result.mortality_ratios["codes"].map(str)
        )
        for result in (selected, complete)
    )
    assert len(actual.merge(expected)) == len(actual)


def test_executors_and_row_order_give_the_same_tables(spark):
    events, patients = build_tables(draw_people())
    settings = FAST_SETTINGS | {"min_patients": 5, "covariates": "smoking", "last_death_year": 2012}
    expected = find_trajectories(events, patients, **settings)
    actual = find_trajectories(events[::-1], patients[::-1], executors="always", partitions=2, **settings)
    assert len(expected.mortality_curves)
    assert_same_tables(actual, expected, exclude=["patient_clusters"])


@pytest.mark.parametrize(
    ("deaths", "expected"),
    [
        ([0, 0, 100, 110, 90, 0, 0, 0], (2, 4)),
        ([1, 0, 100, 110, 90, 2, 0, 1], (2, 4)),
        ([110, 100, 90, *[0] * 40], (0, 2)),
        ([100, 0, 100, 100], (0, 3)),
        ([100, 100, 900, 100], (0, 3)),
        ([100, 70, 50, 35, 25, 15, 10], (0, 6)),
        ([15, 188, 745, 2063, 4703], (0, 4)),
        ([0, 0, 3, 2, 0, 0], (0, 5)),
        ([0, 0, 0], (0, 2)),
    ],
)
def test_covered_years_exclude_only_edges_with_far_too_few_deaths(deaths, expected):
    deaths = np.array([[0] * len(deaths), deaths])
    assert find_covered_years(np.full(deaths.shape, 10**6), deaths) == expected


def test_young_years_of_a_birth_cohort_are_covered():
    days = np.repeat(np.eye(4, dtype=int), 5, axis=1) * 10**7
    deaths = days // 10**7 * np.array([0, 0, 0, 300])[:, None]
    deaths[0, 0] = 900
    assert find_covered_years(days, deaths) == (0, 19)


def test_chance_does_not_restrict_cohorts_with_few_deaths():
    rng = np.random.default_rng(0)
    days = np.full((3, 8), 10**5)
    for mean in np.repeat([0.05, 0.3, 1, 3, 10], 100):
        assert find_covered_years(days, rng.poisson(mean, days.shape)) == (0, 7)


@pytest.mark.slow
def test_mortality_is_restricted_to_the_years_with_deaths(tmp_path):
    events, patients = draw_population(4, 10_000, RATES)
    death_years = pd.to_datetime(patients["death_date"]).dt.year
    years = [int(death_years.min()) + 2, int(death_years.min()) + 4]
    partial_patients = patients.assign(death_date=patients["death_date"].where(death_years <= years[1]))
    settings = SIMULATION_SETTINGS | {"adjust": None, "max_length": 2}
    complete = find_trajectories(events, patients, **settings)
    expected = find_trajectories(
        events, patients, first_death_year=years[0], last_death_year=years[1], **settings
    )
    actual = find_trajectories(events, partial_patients, first_death_year=years[0], **settings)
    assert not complete.run["mortality"]["is_restricted"]
    assert actual.run["mortality"]["death_years"] == years
    for name in ("mortality", "disease_mortality"):
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name])
    assert actual.disease_mortality["deaths"].sum() == pytest.approx(
        actual.disease_mortality["expected"].sum(), rel=0.15
    )
    assert actual.mortality_ratios["hr"].tolist() == pytest.approx(
        expected.mortality_ratios["hr"].tolist(), nan_ok=True
    )

    uncovered = find_trajectories(
        events, partial_patients, follow_up_start=years[1] + 1, out=tmp_path / "result", **settings
    )
    assert uncovered.run["mortality"]["death_years"] is None
    assert uncovered.disease_mortality[["rate", "smr"]].isna().all(axis=None)
    assert "cover no year of follow-up" in (tmp_path / "result/report/index.html").read_text()


def test_synpuf_mortality_is_restricted_to_2008(shared_data):
    directory = shared_data / "synpuf_sample1"
    tables = next(directory.glob("*Inpatient*")), next(directory.glob("*Beneficiary*"))
    result = find_trajectories(*tables, **FAST_SETTINGS | {"min_visits": 1, "min_patients": 40})
    assert result.run["mortality"]["death_years"] == [2008, 2008]
    diseases = result.disease_mortality[["deaths", "years", "expected"]].sum()
    # The SynPUF's deaths are independent of its diagnoses: 1,814 of 116,352 beneficiaries died in 2008.
    assert diseases["deaths"] / diseases["years"] == pytest.approx(1814 / 116_352, rel=0.25)
    assert diseases["deaths"] / diseases["expected"] == pytest.approx(1, abs=0.25)
    assert (result.mortality["deaths"] == 0).any()
    assert not (result.mortality["smr"] == 0).any()
    assert not result.mortality_ratios["raised"].any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"first_death_year": 2012, "last_death_year": 2011}, "must not exceed last_death_year"),
        ({"first_death_year": 2020}, "Follow-up runs from 2010 to 2013"),
        ({"mortality_lag_days": -1}, "mortality_lag_days"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        find_trajectories(*build_tables(draw_people()), **FAST_SETTINGS, **settings)


def test_stage_is_skipped_without_deaths(result):
    assert result.run["mortality"] is None
    assert "mortality_ratios" not in result.tables


def test_report_is_saved_without_trajectories_or_deaths_in_follow_up(tmp_path):
    people = [person | {"death": date(2013, 10, 31) + timedelta(99)} for person in draw_people()]
    result = find_trajectories(
        *build_tables(people[:30]), min_patients=500, out=tmp_path / "result", **FAST_SETTINGS
    )
    assert set(result.mortality_ratios["subject"]) == {"disease"}
    assert result.mortality_curves.empty
    assert 'id="mortality"' in (tmp_path / "result/report/index.html").read_text()


def test_report_states_the_finding_and_is_searchable(planted_result, tmp_path, visit):
    planted_result.save(tmp_path / "result")
    assert_no_small_count_is_determined(tmp_path / "result/report")
    page = visit(tmp_path / "result")
    assert "Mortality is higher than with only the earlier steps in" in page.inner_text("#findings")
    assert "Years from" in page.inner_text("#mortality")
    assert "Mantel-Haenszel method from person-time" in page.inner_text("#methods")
    assert_page_is_accessible(page)
    page.fill("#search", "diabetes")
    wait_until_loaded(page)
    page.wait_for_selector("[data-table=mortality-trajectory] >> text=filtered from")
    paths = page.locator("#mortality-trajectory-rows tbody td:first-child").all_inner_texts()
    assert paths
    assert all("(250)" in path for path in paths)
