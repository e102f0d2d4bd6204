"""Known sources of bias: each leaves null ratios at 1 and a planted ratio at 3."""

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, check, find_trajectories
from caretrail.ingest.parsers.date_resolution import detect_date_resolution
from tests.benchmarks import calibration
from tests.populations import draw_population
from tests.reference import person_time as reference
from tests.registries import assert_same_tables

SETTINGS = calibration.SETTINGS | {"min_visits": 1}
OTHER_CODES = ["366", "401", "427", "486", "599", "715"]


@pytest.fixture(scope="module")
def frail_population():
    return calibration.simulate_tables(40_000, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["As simulated", "Attenders only", "No deaths", "Dates by year"])
def test_intervals_cover_and_planted_ratios_are_recovered(frail_population, condition):
    scores = calibration.score_condition(condition, *frail_population)
    assert 0.93 <= scores["coverage"] <= 0.97
    assert scores["false discoveries"] == 0
    assert scores["planted steps found"] >= 8
    assert scores["planted ratio"] == pytest.approx(3, rel=0.1)
    assert scores["by age and sex"] > 4


@pytest.mark.slow
def test_staggered_enrolment_gives_no_false_discovery(frail_population):
    scores = calibration.score_condition("A thin start", *frail_population)
    assert scores["false discoveries"] == 0
    assert scores["planted steps found"] >= 6


@pytest.mark.slow
def test_measured_confounder_links_diseases_unless_it_is_a_covariate(frail_population):
    events, patients, planted = frail_population
    risks = find_trajectories(events, patients, **SETTINGS).relative_risks
    assert calibration.score_estimates(risks, planted)["false discoveries"] > 3


def get_ratio(result, exposure, outcome):
    return result.relative_risks.set_index(["exposure", "outcome"]).loc[exposure, outcome]


def test_planted_step_survives_among_attenders_with_few_diagnoses():
    rates = dict.fromkeys(["250", "410", *OTHER_CODES], 0.002)
    events, patients = draw_population(0, 300_000, rates, [("250", "410", 3)], age_slope=0.001)
    result = find_trajectories(
        events, patients[patients["patient_id"].isin(events["patient_id"])], **SETTINGS
    )
    step = get_ratio(result, "250", "410")
    assert step["age_sex_lower"] < 3 < step["age_sex_upper"]
    assert result.relative_risks.query("survives")["outcome"].tolist() == ["410"]
    assert "only those who attended" in result.summary()


def test_lethal_disease_creates_no_link_when_deaths_are_not_given():
    rates = dict.fromkeys(["162", *OTHER_CODES], 0.03)
    events, patients = draw_population(0, 60_000, rates, [("162", "death", 100)], age_slope=0.001)
    result = find_trajectories(events, patients.drop(columns="death_date"), **SETTINGS)
    assert (result.relative_risks["age_sex_lower"] > 1).sum() > 20
    assert not result.relative_risks["survives"].any()
    assert "before each patient's last record" in result.summary()


def test_gaps_in_enrolment_are_not_time_at_risk():
    events, patients = draw_population(0, 40_000, dict.fromkeys(["250", "410", "486"], 0.03), age_slope=0.001)
    has_gap = patients["patient_id"].isin(patients["patient_id"][::2])
    periods = [
        patients[~has_gap],
        patients[has_gap].assign(end_date="2005-12-31"),
        patients[has_gap].assign(start_date="2014-01-01"),
    ]
    is_in_gap = events["patient_id"].isin(patients["patient_id"][has_gap])
    is_in_gap &= events["date"].between("2006", "2013-12-31")
    risks = find_trajectories(events[~is_in_gap], pd.concat(periods), **SETTINGS).relative_risks
    assert risks["rr"].tolist() == pytest.approx([1] * 6, abs=0.1)
    assert not risks["survives"].any()


@pytest.fixture(scope="module")
def high_incidence_population():
    rates = {"250": 0.3, "410": 0.15, "486": 0.3}
    events, patients = draw_population(
        0, 20_000, rates, [("250", "410", 3)], age_slope=0.001, death_rate=1e-9
    )
    return events[events["date"] < "2009"].reset_index(drop=True), patients.assign(birth_date="1950-01-01")


@pytest.mark.slow
@pytest.mark.parametrize(("frequency", "name"), [("M", "month"), ("Q", "quarter"), ("Y", "year")])
def test_coarse_dates_give_unbiased_ratios_for_any_representative_day(
    high_incidence_population, frequency, name
):
    events, patients = high_incidence_population
    periods = events["date"].dt.to_period(frequency).dt
    result = find_trajectories(events.assign(date=periods.start_time), patients, **SETTINGS)
    assert f"known only to the {name}" in result.summary()
    assert get_ratio(result, "250", "410")["rr"] == pytest.approx(3, rel=0.06)
    assert get_ratio(result, "250", "486")["rr"] == pytest.approx(1, rel=0.06)
    assert result.relative_risks.query("survives")["outcome"].tolist() == ["410"]
    midpoints = periods.start_time + (periods.end_time - periods.start_time) / 2
    for dates, settings in [
        (periods.end_time, {}),
        (midpoints.where(events.index % 20 > 0, events["date"]), {}),
        (events["date"], {"date_resolution": name}),
    ]:
        other = find_trajectories(events.assign(date=dates), patients, **SETTINGS, **settings)
        columns = ["exposure", "outcome", "rr", "lower", "upper", "survives"]
        pd.testing.assert_frame_equal(other.relative_risks[columns], result.relative_risks[columns])


def test_coarse_dates_equal_a_count_of_periods(high_incidence_population):
    events, patients = high_incidence_population
    events = events[events["date"] < "2006"]
    result = find_trajectories(events, patients.drop(columns="sex"), date_resolution="quarter", **SETTINGS)
    histories = {patient_id: {} for patient_id in patients["patient_id"]}
    for event in events.itertuples():
        histories[event.patient_id][event.code] = event.date.quarter - 1
    for row in result.relative_risks.itertuples():
        counts = reference.count_period_cells(histories.values(), 4, row.exposure, row.outcome)
        assert [row.exposed_events, 4 * row.exposed_years] == pytest.approx(counts[0])
        assert row.rr == pytest.approx(reference.compute_mantel_haenszel({"only cell": counts})[0])


def test_codes_that_only_share_visits_do_not_survive_with_coarse_dates():
    rng = np.random.default_rng(0)
    visitors = np.repeat(np.arange(20_000), rng.poisson(2, 20_000))
    visit, code = np.nonzero(rng.random((len(visitors), 6)) < 0.3)
    quarters = np.datetime64("2010-01") + np.timedelta64(3, "M") * rng.integers(0, 12, len(visitors))
    events = pd.DataFrame(
        {"patient_id": visitors[visit], "date": quarters[visit], "code": np.array(OTHER_CODES)[code]}
    )
    patients = pd.DataFrame({"patient_id": range(20_000), "end_date": 2012})
    assert not find_trajectories(events, patients, **SETTINGS).relative_risks["survives"].any()


@pytest.mark.parametrize(
    "days",
    [np.arange(1000), np.arange(0, 1200, 97), np.arange(0, 1340, 10), np.arange(0, 2000, 7), np.array([5])],
)
def test_daily_and_regularly_spaced_dates_are_not_detected_as_periods(days):
    assert detect_date_resolution(dict.fromkeys(days.tolist(), 50)).name == "day"


@pytest.fixture(scope="module")
def covariate_tables():
    events, patients = draw_population(0, 3000, dict.fromkeys(OTHER_CODES, 0.05))
    rng = np.random.default_rng(0)
    bmi = rng.normal(27, 4, len(patients)).round(1)
    bmi[::7] = np.nan
    return events, patients.assign(bmi=bmi, region=rng.choice(["North", "South", None], len(patients)))


def test_numeric_covariate_is_banded_by_deciles_and_missing_is_a_level(covariate_tables):
    events, patients = covariate_tables
    bounds = np.nanquantile(patients["bmi"], np.arange(1, 10) / 10, method="inverted_cdf")
    bands = np.where(
        patients["bmi"].isna(), "none given", np.searchsorted(bounds, patients["bmi"]).astype(str)
    )
    actual = find_trajectories(events, patients, covariates="BMI,region", **SETTINGS)
    labelled = patients.assign(bmi=bands, region=patients["region"].fillna("other"))
    assert_same_tables(actual, find_trajectories(events, labelled, covariates="bmi,region", **SETTINGS))
    assert f"BMI (bands up to {', '.join(f'{bound:g}' for bound in bounds)}, and above)" in actual.summary()
    assert "region (2 levels)" in repr(check(events, patients, covariates="region", quiet=True))


def test_covariate_can_be_a_column_of_events(covariate_tables):
    events, patients = covariate_tables
    patients = patients[patients["patient_id"].isin(events["patient_id"])]
    expected = find_trajectories(events, patients, covariates="region", **SETTINGS)
    assert_same_tables(find_trajectories(events.merge(patients), covariates="region", **SETTINGS), expected)


@pytest.mark.parametrize(
    ("covariate", "message"),
    [
        ("smoking", "names 'smoking', and no table has"),
        ("date", "'date' has .* different values"),
        ("ward", "'ward' has several values"),
        ("weight", "'heavy' is not a number"),
        ("patient_id", "cannot have another role"),
    ],
)
def test_unusable_covariate_is_rejected(covariate_tables, covariate, message):
    events, patients = covariate_tables
    events = events.assign(ward=np.arange(len(events)) % 3)
    patients = patients.assign(weight=["heavy", *map(str, range(len(patients) - 1))])
    with pytest.raises(InputError, match=message):
        find_trajectories(events, patients, covariates=covariate, **SETTINGS)


def test_sparse_cells_give_no_false_discovery_and_intervals_that_cover():
    rates = dict.fromkeys(map(str, range(401, 441)), 0.05)
    events, patients = draw_population(0, 10_000, rates, [("401", "402", 3)], age_slope=0.001, frailty=0.8)
    patients["noise"] = np.random.default_rng(0).integers(0, 300, len(patients))
    settings = SETTINGS | {"code_system": "labels", "covariates": "noise", "categorical_covariates": "noise"}
    result = find_trajectories(events, patients, **settings)
    null_risks = result.relative_risks.query("outcome != '402'")
    assert "noise (300 levels)" in result.summary()
    assert null_risks["rr"].median() == pytest.approx(1, abs=0.03)
    assert 0.93 <= null_risks.eval("lower <= 1 <= upper").mean() <= 0.97
    assert not null_risks["survives"].any()
    assert get_ratio(result, "401", "402")["survives"]


@pytest.mark.parametrize("disease_count", [2, 4])
def test_few_diseases_without_deaths_give_no_false_discovery(disease_count):
    events, patients = draw_population(
        0, 20_000, dict.fromkeys(OTHER_CODES[:disease_count], 0.05), death_rate=0.1
    )
    risks = find_trajectories(events, patients.drop(columns="death_date"), **SETTINGS).relative_risks
    assert (risks["lower"] > 1).all()
    assert not risks["survives"].any()


@pytest.mark.parametrize(
    ("start_end_rows", "expected_days"),
    [
        ([("2010-01-01", None), ("2010-03-01", "2010-03-31")], 365),
        ([(None, "2010-12-31"), ("2010-03-01", "2010-03-31")], 365),
        ([("2010-03-01", None), (None, "2010-03-31")], 31),
        ([("2010-03-01", None), ("2010-03-01", "2010-03-31")], 31),
        ([("2010-01-01", "2010-01-31"), ("2010-12-01", "9999-12-31")], 62),
    ],
)
def test_person_days_of_periods_with_missing_start_or_end(start_end_rows, expected_days):
    dates = ["2010-01-01", "2010-03-15", "2010-12-31"]
    events = pd.DataFrame({"patient_id": "a", "date": dates, "code": ["250", "410", "428"]})
    patients = pd.DataFrame(start_end_rows, columns=["start_date", "end_date"]).assign(patient_id="a")
    assert find_trajectories(events, patients, **SETTINGS).run["at_risk"]["person_days"] == expected_days


def test_washout_that_ends_within_a_period_excludes_that_period(high_incidence_population):
    events, patients = high_incidence_population
    risks = [
        find_trajectories(
            events, patients, date_resolution="year", washout_days=days, **SETTINGS
        ).relative_risks
        for days in (0, 364, 365)
    ]
    assert risks[1].equals(risks[2])
    assert risks[1]["unexposed_events"].sum() < risks[0]["unexposed_events"].sum()


def test_mixed_resolutions_are_treated_as_the_coarser(high_incidence_population):
    events, patients = high_incidence_population
    months, quarters, years = (events["date"].dt.to_period(frequency).dt.start_time for frequency in "MQY")
    for dates, expected in [
        (years.where(events.index % 5 > 0, months), "year"),
        (quarters.where(events["date"] < "2006", events["date"]), "quarter"),
    ]:
        result = find_trajectories(events.assign(date=dates), patients, **SETTINGS)
        assert result.run["at_risk"]["date_resolution"] == expected
        assert get_ratio(result, "250", "410")["rr"] == pytest.approx(3, rel=0.06)
    with pytest.raises(InputError, match="longer than max_gap_days"):
        find_trajectories(events.assign(date=years), patients, max_gap_days=90, adjust=True, **SETTINGS)


def test_band_bounds_are_rounded_and_text_none_is_a_level(covariate_tables):
    events, patients = covariate_tables
    rng = np.random.default_rng(0)
    incomes = pd.Series(rng.integers(10_000, 900_000, 33))
    patients = patients.assign(
        income=incomes, drinks=rng.choice(["None", "Light", "Heavy", ""], len(patients))
    )
    summary = find_trajectories(events, patients, covariates="income,drinks", **SETTINGS).summary()
    assert f"income (bands up to {round(incomes.median(), -4):.0f}, and above); drinks (3 levels)" in summary
