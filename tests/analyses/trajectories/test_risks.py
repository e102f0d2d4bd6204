"""Adjusted risks and mortality, against a day-by-day count, statsmodels, and known hazards."""

import math
from datetime import date, timedelta
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.api import GLM, families
from statsmodels.stats.contingency_tables import StratifiedTable
from statsmodels.stats.multitest import multipletests

from caretrail import InputError, check, find_trajectories
from caretrail.analyses.trajectories import pipeline
from caretrail.analyses.trajectories.risks.estimates import compute_log10_p
from tests.analyses.trajectories.people import (
    CODES,
    add_days_at_risk,
    add_periods_and_covariate,
    build_tables,
    draw_edge_case_people,
)
from tests.populations import draw_population
from tests.reference import person_time as reference
from tests.reference.disease_tables import select_cohort
from tests.reference.trajectories import follows_trajectory
from tests.registries import DAY, assert_same_tables, get_exclusion_counts

FAST_SETTINGS = {"quiet": True, "sweep": (), "stability_runs": 0, "null_runs": 0}


def get_gap_limits(settings):
    return settings.get("min_gap_days", 1), settings.get("max_gap_days", math.inf)


def assert_same_estimate(actual, counts, is_robust=False):
    """Compare (lower, rr, upper) with the reference's and with statsmodels."""
    rr, error = reference.compute_mantel_haenszel(counts)
    if is_robust:
        error = max(error, reference.compute_sandwich_error(counts))
    assert actual == pytest.approx(rr * np.exp(np.array([-1, 0, 1]) * 1.959964 * error), rel=1e-5)
    tables = [[[events, days - events] for events, days in cell] for cell in counts.values()]
    assert actual[1] == pytest.approx(StratifiedTable(tables).riskratio_pooled, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "settings", "dropped_columns", "is_attenders_only"),
    [
        (0, {"covariates": "smoking", "commonest_codes": 4}, [], False),
        (1, {"min_gap_days": 30, "max_gap_days": 400, "washout_days": 60, "commonest_codes": 4}, [], True),
        (2, {"commonest_codes": 4}, ["death_date", "start_date", "end_date"], False),
    ],
)
def test_count_adjusted_ratios_equal_daily_counts(seed, settings, dropped_columns, is_attenders_only):
    people = add_periods_and_covariate(draw_edge_case_people(seed))
    if not is_attenders_only:
        people += [person | {"events": []} for person in people[:20]]
    if dropped_columns:
        people = [person | {"death": None, "start": None, "end": None, "periods": []} for person in people]
    events, patients = build_tables(people)
    patients = patients.drop(columns=dropped_columns)
    risks = find_trajectories(
        events, patients, min_patients=2, by_sex=False, **settings, **FAST_SETTINGS
    ).relative_risks
    people = add_days_at_risk(people, settings.get("washout_days", 0))
    refined = [
        person | {"days": reference.refine_cells(person, settings.get("covariates"), bool(dropped_columns))}
        for person in people
    ]
    if is_attenders_only:
        for person in people:
            first_day = min(reference.find_onsets(person).values(), default=date.max)
            person["days"] = [(day, cell) for day, cell in person["days"] if day > first_day]
    gaps = get_gap_limits(settings)
    estimated = risks.dropna(subset=["lower", "age_sex_lower"])
    assert len(estimated) >= 9
    for row in estimated.itertuples():
        step = (row.exposure, row.outcome, *gaps)
        assert_same_estimate(
            (row.lower, row.rr, row.upper), reference.count_cells(refined, *step), is_robust=True
        )
        assert_same_estimate(
            (row.age_sex_lower, row.age_sex_rr, row.age_sex_upper), reference.count_cells(people, *step)
        )


@pytest.mark.slow
def test_last_step_ratios_equal_daily_counts(monkeypatch):
    monkeypatch.setattr(pipeline, "find_supported", lambda mined, _: np.ones(len(mined[0].codes), bool))
    people = add_periods_and_covariate(draw_edge_case_people(3, 400))
    result = find_trajectories(
        *build_tables(people), min_patients=4, by_sex=False, max_length=4, **FAST_SETTINGS
    )
    refined = [person | {"days": reference.refine_cells(person)} for person in add_days_at_risk(people)]
    rows = result.last_steps.merge(result.trajectories)
    assert len(rows) == (result.trajectories["codes"].map(len) > 2).sum()
    estimated = rows.dropna(subset="lower")
    for row in pd.concat([estimated[:6], estimated[estimated["codes"].map(len) == 4][:4]]).itertuples():
        counts = reference.count_last_step_cells(refined, row.codes)
        assert [row.events_with, row.events_without] == np.sum(list(counts.values()), axis=0)[:, 0].tolist()
        assert_same_estimate((row.lower, row.rr, row.upper), counts, is_robust=True)


@pytest.mark.parametrize(
    ("seed", "settings"),
    [
        (0, {}),
        (1, {"by_sex": False}),
        (2, {"min_gap_days": 30, "max_gap_days": 400}),
        (3, {"washout_days": 120}),
    ],
)
def test_rate_ratios_equal_daily_counts_and_statsmodels(seed, settings):
    people = draw_edge_case_people(seed)
    result = find_trajectories(*build_tables(people), min_patients=2, **settings, **FAST_SETTINGS)
    people = add_days_at_risk(people, settings.get("washout_days", 0))
    risks = result.relative_risks
    gaps = get_gap_limits(settings)
    assert len(risks) == 12 * len(result.run["strata"])
    for row in risks.itertuples():
        sexes = {"all": "MF", "male": "M", "female": "F"}[row.stratum]
        stratum_people = [person for person in people if person["sex"] in sexes]
        counts = reference.count_cells(stratum_people, row.exposure, row.outcome, *gaps)
        event_counts, day_counts = np.sum(list(counts.values()), axis=0).T
        assert [row.exposed_events, row.unexposed_events] == event_counts.tolist()
        assert [row.exposed_years, row.unexposed_years] == pytest.approx(day_counts / 365.25)
        if row.rr > 0:
            assert_same_estimate((row.lower, row.rr, row.upper), counts)
            assert row.age_sex_rr == row.rr
    assert (risks["rr"] > 0).mean() > 0.8
    diagnosis_days = [(day, person) for person in people for day, _ in person["events"]]
    assert result.run["impossible_dates"] == {
        "before_birth": sum(day < person["birth"] for day, person in diagnosis_days),
        "after_death": sum(day > (person["death"] or day) for day, person in diagnosis_days),
        "two_births": 0,
        "two_deaths": 0,
    }
    assert "Diagnoses dated after death" in result.summary()
    assert "too few to adjust for their number" in result.summary()


def test_mortality_and_table_1_equal_daily_counts():
    people = add_periods_and_covariate(draw_edge_case_people(4, 250))
    result = find_trajectories(*build_tables(people), min_patients=3, by_sex=False, **FAST_SETTINGS)
    people = add_days_at_risk(people)
    rates = reference.compute_death_rates(people)
    cohort = select_cohort(people)
    rows = result.trajectories[["trajectory", "codes"]].merge(result.mortality)
    assert len(rows) > 20
    for row in rows[::8].itertuples():
        followed = []
        for person in cohort:
            history = {code: day for day, code in sorted(person["events"], reverse=True)}
            if follows_trajectory(history, row.codes):
                start_day = max(history[row.codes[-1]], sorted({day for day, _ in person["events"]})[2])
                followed.append(
                    [
                        (day == person["death"], rates[cell[:3]])
                        for day, cell in person["days"]
                        if day >= start_day
                    ]
                )
        days = [day for patient_days in followed for day in patient_days]
        deaths = sum(died for died, _ in days)
        expected = sum(rate for _, rate in days)
        assert (row.patients, row.deaths) == (sum(map(bool, followed)), deaths)
        assert (row.years, row.expected) == pytest.approx((len(days) / 365.25, expected), abs=1e-6)
        if expected:
            assert row.smr_upper == pytest.approx(
                stats.chi2.ppf(0.975, 2 * deaths + 2) / 2 / expected, rel=1e-5
            )
            assert row.rate == pytest.approx(1000 * deaths / row.years)

    table = result.characteristics.fillna({"level": ""}).set_index(["characteristic", "level"])
    first_diagnoses = [(min(person["events"])[0], person["birth"]) for person in cohort]
    ages = [
        day.year - birth.year - (day.timetuple()[1:3] < birth.timetuple()[1:3])
        for day, birth in first_diagnoses
        if day >= birth
    ]
    quartiles = table.loc[
        ("Age at first diagnosis, in years", ""), ["lower_quartile", "median", "upper_quartile"]
    ]
    assert quartiles.tolist() == np.quantile(ages, [0.25, 0.5, 0.75], method="inverted_cdf").tolist()
    counts = table["patients"]
    assert counts["Age at first diagnosis", "45 to 64"] == sum(45 <= age < 65 for age in ages)
    assert counts["Age at first diagnosis", "Unknown"] == len(cohort) - len(ages)
    assert counts["Women", ""] == sum(person["sex"] == "F" for person in cohort)
    assert counts["Died during follow-up", ""] == sum(
        person["death"] in dict(person["days"]) for person in cohort
    )


@pytest.fixture(scope="module")
def planted():
    """Cataract and arthrosis share only age. Diabetes triples infarction, which doubles death."""
    rates = {"366": 0.02, "715": 0.02, "250": 0.02, "410": 0.01, "486": 0.03, "599": 0.03}
    tables = draw_population(0, 150_000, rates, [("250", "410", 3), ("410", "death", 2)])
    return tables, find_trajectories(*tables, by_sex=False, min_visits=1, **FAST_SETTINGS)


@pytest.mark.slow
def test_rate_ratio_is_one_for_age_confounding_and_three_for_planted_step(planted):
    tables, result = planted
    risks = result.relative_risks.set_index(["exposure", "outcome"])
    by_age = risks.loc["366", "715"]
    linked = risks.loc["250", "410"]
    reverse = risks.loc["410", "250"]
    assert by_age["crude_rr"] > 1.5
    assert (by_age["rr"], by_age["verdict"]) == (pytest.approx(1, abs=0.04), "explained")
    assert (linked["rr"], linked["verdict"]) == (pytest.approx(3, rel=0.03), "survives")
    assert reverse["rr"] == pytest.approx(1, abs=0.05)  # immortal time would bias the ratio far below 1
    assert risks.index[risks["survives"]].tolist() == [("250", "410")]

    filtered = find_trajectories(*tables, by_sex=False, surviving_only=True, **FAST_SETTINGS)
    estimated = ["exposure", "outcome", "rr", "lower", "upper"]
    pd.testing.assert_frame_equal(filtered.relative_risks[estimated], result.relative_risks[estimated])
    assert filtered.trajectories["codes"].map(list).tolist() == [["250", "410"]]


@pytest.mark.slow
def test_mortality_finds_a_planted_excess(planted):
    _, result = planted
    rows = result.trajectories[["trajectory", "codes"]].merge(result.mortality)
    smr = rows.set_index(rows["codes"].map(tuple))["smr"]
    assert smr["486", "599"] == pytest.approx(1, abs=0.05)
    assert 1.5 < smr["486", "410"] < 2  # the standard population includes patients with infarction


def test_codes_that_only_share_visits_have_ratio_one_despite_early_start_date():
    rng = np.random.default_rng(0)
    size = 30_000
    codes = np.array([*CODES, "401", "427"])
    visitor = np.repeat(np.arange(size), rng.poisson(1.5, size))
    visit, code = np.nonzero(rng.random((len(visitor), 6)) < np.linspace(0.05, 0.4, 6))
    days = np.datetime64("2019-07-01") + rng.integers(0, 180, len(visitor)) * DAY
    events = pd.DataFrame({"patient_id": visitor[visit], "date": days[visit], "code": codes[code]})
    patients = pd.DataFrame({"patient_id": range(size), "birth_date": 1950, "start_date": "2000-01-01"})
    result = find_trajectories(events, patients, washout_days=10, **FAST_SETTINGS)
    assert result.relative_risks["rr"].median() == pytest.approx(1, abs=0.02)
    assert not result.relative_risks["survives"].any()
    assert get_exclusion_counts(result)["washout"] > 1000
    assert "No deaths were given" in result.summary()
    dead_patients = patients.assign(death_date=1999)
    assert "any time at risk" in find_trajectories(events, dead_patients, **FAST_SETTINGS).summary()
    with pytest.raises(InputError, match="empty after excluding diagnoses outside follow-up"):
        find_trajectories(events, patients.assign(end_date=1999), **FAST_SETTINGS)


@pytest.mark.slow
def test_rate_ratio_agrees_with_poisson_regression():
    events, patients = draw_population(1, 600, {"250": 0.08, "410": 0.05}, [("250", "410", 3)])
    events = events[events["date"] < "2008"]
    row = find_trajectories(
        events, patients, by_sex=False, min_visits=1, **FAST_SETTINGS
    ).relative_risks.iloc[0]
    span = (events["date"].min().date(), events["date"].max().date())
    people = []
    for patient in patients.itertuples():
        diagnoses = events[events["patient_id"] == patient.patient_id]
        person = {"sex": patient.sex, "birth": patient.birth_date.date(), "start": None, "end": None}
        person["death"] = None if pd.isna(patient.death_date) else patient.death_date.date()
        person["events"] = list(zip(diagnoses["date"].dt.date, diagnoses["code"], strict=True))
        people.append(person | {"days": reference.list_days_at_risk(person, span)})
    cells = np.array(list(reference.count_cells(people, row["exposure"], row["outcome"]).values()))
    cells = cells[cells[..., 0].any(axis=1)]  # [cell, exposed or unexposed, events or days]
    cell_index, side = np.nonzero(cells[..., 1])
    event_counts, day_counts = cells[cell_index, side].T
    design = np.column_stack([1 - side, np.eye(len(cells))[cell_index]])
    fit = GLM(event_counts, design, families.Poisson(), exposure=day_counts).fit()
    assert [row["lower"], row["upper"]] == pytest.approx(np.exp(fit.conf_int()[0]), rel=0.12)


@pytest.mark.slow
def test_intervals_cover_and_the_false_discovery_rate_holds_without_links():
    rates = dict(zip(map(str, range(401, 900, 5)), 0.03 / np.arange(1, 101) ** 0.8, strict=True))
    covered = []
    has_discovery = []
    for seed in range(4):
        result = find_trajectories(
            *draw_population(seed, 30_000, rates), code_system="labels", max_length=2, **FAST_SETTINGS
        )
        risks = result.relative_risks
        common = risks[risks["exposed_years"] * risks["unexposed_events"] / risks["unexposed_years"] > 10]
        covered += common.eval("lower <= 1 <= upper").tolist()
        has_discovery += (risks["log10_q"] < np.log10(0.05)).groupby(risks["stratum"]).any().tolist()
    assert len(covered) > 1500
    assert 0.935 < np.mean(covered) < 0.965
    assert sum(has_discovery) <= 1  # of 8, where 0.4 may be expected


@pytest.mark.slow
def test_p_matches_binomial_tail_and_q_matches_statsmodels(planted):
    cases = [(40, 12, 4.0), (40, 0, 9.0), (9000, 5000, 900.0), (9000, 10, 4000.0), (7, 7, 0.5), (0, 0, 0.0)]
    trial_counts, observed_counts, expected_counts = np.array(cases).T
    actual = compute_log10_p(observed_counts, trial_counts, expected_counts)
    for (trials, observed, expected), log10_p in zip(cases, actual, strict=True):
        terms = stats.binom.logpmf(np.arange(trials + 1), trials, expected / max(trials, 1))
        tail = min(np.logaddexp.reduce(terms[observed:]), np.logaddexp.reduce(terms[: observed + 1]))
        assert log10_p == pytest.approx(min((tail + np.log(2)) / np.log(10), 0), abs=1e-3)
    (events, _), result = planted
    risks = result.relative_risks
    assert len(risks) == len(list(permutations(range(6), 2)))
    patient_counts = events["code"].value_counts()
    weights = np.sqrt(risks["exposure"].map(patient_counts) * risks["outcome"].map(patient_counts))
    expected_q = multipletests(10 ** risks["log10_p"] * weights.mean() / weights, method="fdr_bh")[1]
    assert (10 ** risks["log10_q"]).tolist() == pytest.approx(expected_q)


@pytest.mark.slow
def test_papers_tables_are_independent_of_adjustment_and_row_order():
    events, patients = build_tables(add_periods_and_covariate(draw_edge_case_people(5)))
    settings = {
        "min_patients": 2,
        "quiet": True,
        "holdout": 0.2,
        "stability_runs": 2,
        "sweep": (),
        "fdr": 0.999,
    }
    result = find_trajectories(events, patients, **settings)
    added_columns = ["adjusted_direction", "supported", "supported_share", "verdict"]
    for other in (
        find_trajectories(events, patients, adjust=False, null_runs=0, **settings),
        find_trajectories(events, patients.drop(columns=["birth_date", "death_date"]), **settings),
    ):
        for name in ("pairs", "trajectories", "clusters", "patient_clusters", "cluster_stability"):
            tables = (
                run.tables[name].drop(columns=added_columns, errors="ignore") for run in (other, result)
            )
            pd.testing.assert_frame_equal(*tables)
    shuffled = events.sample(frac=1, random_state=0), patients[::-1]
    assert_same_tables(find_trajectories(*shuffled, partitions=7, **settings), result)


def test_executors_give_the_same_risks_last_steps_and_null_run(spark):
    rates = dict.fromkeys(["250", "366", "410", "428", "486", "599"], 0.04)
    events, patients = draw_population(0, 6000, rates, [("250", "410", 4), ("410", "428", 4)])
    settings = FAST_SETTINGS | {"null_runs": 1, "covariates": "sex", "by_sex": False}
    expected = find_trajectories(events, patients, **settings)
    assert len(expected.last_steps) == 1
    assert all(len(expected.tables[name]) for name in ("step_gaps", "disease_mortality", "diagnosis_years"))
    assert_same_tables(
        find_trajectories(events, patients, executors="always", partitions=2, **settings), expected
    )


def corrupt_death_date(events, patients):
    return events, patients.assign(death_date=["soon", *[None] * (len(patients) - 1)])


def shift_dates(events, patients):
    return events.assign(date=events["date"] + timedelta(40_000)), patients.drop(columns="end_date")


@pytest.mark.parametrize(
    ("transform", "reason", "message"),
    [(corrupt_death_date, "could not be read", "row 1"), (shift_dates, "shifted", "end_date")],
)
def test_skip_reason_is_reported_and_raises_only_if_adjustment_is_required(transform, reason, message):
    tables = transform(*build_tables(draw_edge_case_people(0)))
    assert reason in find_trajectories(*tables, **FAST_SETTINGS).summary()
    assert reason in repr(check(*tables, quiet=True))
    for setting in ("adjust", "surviving_only"):
        with pytest.raises(InputError, match=message):
            find_trajectories(*tables, **{setting: True}, **FAST_SETTINGS)


def test_discharge_date_is_not_the_end_of_follow_up():
    events, patients = build_tables(draw_edge_case_people(0))
    expected = find_trajectories(events, patients, **FAST_SETTINGS)
    actual = find_trajectories(
        events.assign(end_date=events["date"] + timedelta(3)), patients, **FAST_SETTINGS
    )
    assert_same_tables(actual, expected)
    assert "not taken for follow-up" in " ".join(actual.run["notes"])
    assert_same_tables(find_trajectories(events.merge(patients), patients, **FAST_SETTINGS), expected)


def test_table_1_counts_no_women_where_sex_could_not_be_read():
    events, patients = build_tables(draw_edge_case_people(0))
    patients["sex"] = patients["sex"].map({"M": 1, "F": 0})
    result = find_trajectories(events, patients, by_sex=False, **FAST_SETTINGS)
    assert "Women" not in set(result.characteristics["characteristic"])


def test_unreadable_date_is_reported_without_adjustment():
    events, patients = corrupt_death_date(*build_tables(draw_edge_case_people(0)))
    summary = find_trajectories(events, patients, adjust=False, **FAST_SETTINGS).summary()
    assert "mortality may be left out" in summary
    assert "row 1" in summary
