import numpy as np
import pandas as pd
import pytest

import caretrail
from caretrail.analyses.seasonal.quasi_poisson import fit_quasi_poisson
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.analyses.seasonal.splines import build_natural_spline
from caretrail.errors import InputError
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible
from tests.reference import seasonal as reference
from tests.registries import assert_same_tables
from tests.series import draw_series, run_seasonal_analysis

FAST_SETTINGS = {"null_runs": 0, "min_clusters": 2, "max_clusters": 2}
RISK_COLUMNS = ["rr", "lower", "upper"]


def get_risk(result, variable):
    return result.trend_risks.set_index("variable").loc[variable, RISK_COLUMNS].tolist()


def build_calendar_terms(days, time_df):
    time_terms = reference.compute_natural_spline(days.index, time_df)
    return time_terms + reference.compute_indicators(days["date"].dt.day_of_week)


def test_daily_estimates_equal_statsmodels_across_gaps():
    days = draw_series(0, 1100, temperature_effect=0.02).assign(population=np.linspace(900, 1500, 1100))
    days.loc[[50, 51, 300, 700], "humidity"] = np.nan
    days.loc[[300, 301, 700], ["temp", "cases"]] = np.nan
    settings = {"denominator": "population", "covariates": "humidity,temp", "covariate_lags": "0-2"}
    series = days.drop([300, 700]).sample(frac=1, random_state=0)
    result = run_seasonal_analysis(series, weather="temp", cumulative_lags="0-3", **settings, **FAST_SETTINGS)

    rows = days.dropna(subset="cases")
    terms = reference.compute_harmonics(rows.index + 1) + build_calendar_terms(rows, 3)
    fit = reference.fit_quasi_poisson(rows["cases"], terms, rows["population"])
    actual = result.trend_peaks.loc[0, ["peak_day", "se", "dispersion"]].tolist()
    assert actual == pytest.approx([*reference.estimate_peak(fit), fit.scale], rel=1e-6)

    days["earlier_humidity"] = (days["humidity"].shift(1) + days["humidity"].shift(2)) / 2
    for variable, lag_count in (("temp", 1), ("temp_lags0-3", 4)):
        lagged = {f"lag{lag}": days["temp"].shift(lag) for lag in range(lag_count)}
        rows = days.assign(**lagged).dropna()
        terms = [rows[name] for name in lagged] + build_calendar_terms(rows, 21)
        for name in ("humidity", "earlier_humidity"):
            terms += reference.compute_natural_spline(rows[name], 4)
        fit = reference.fit_quasi_poisson(rows["cases"], terms, rows["population"])
        expected = reference.estimate_cumulative_risk(fit, lag_count)
        assert get_risk(result, variable) == pytest.approx(expected, rel=1e-6)


def test_monthly_risk_equals_statsmodels_with_calendar_months():
    months = draw_series(0, 72, mean=50, temperature_effect=0.02)
    months["date"] = pd.date_range("2004-01-01", periods=72, freq="MS")
    lengths = months["date"].dt.days_in_month
    terms = [months["temp"], *reference.compute_natural_spline(lengths.cumsum() - lengths / 2, 6)]
    terms += reference.compute_indicators(months["date"].dt.month)
    expected = reference.estimate_cumulative_risk(
        reference.fit_quasi_poisson(months["cases"], terms, lengths), 1
    )
    assert get_risk(run_seasonal_analysis(months, **FAST_SETTINGS), "temp") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mean", "slope", "min_coverage"),
    [(0.15, 0, 0.92), (10, 0, 0.88), (10, 0.1, 0.88)],  # At 10, the variance is not proportional to the mean.
)
def test_coverage_of_the_risk_interval_under_a_shared_season(mean, slope, min_coverage):
    times = np.arange(730.0)
    season = np.cos(2 * np.pi * times / 365.25)
    spline = build_natural_spline(times, 14)
    rng = np.random.default_rng(0)
    is_covered = []
    for _ in range(200):
        exposure = season + rng.normal(0, 0.7, 730)
        rate = mean * np.exp(season - times / 500 + slope * exposure) * rng.gamma(20, 0.05, 730)
        fit = fit_quasi_poisson(rng.poisson(rate), exposure[:, None], [spline], np.zeros(730))
        is_covered.append(abs(fit.beta[0] - slope) < 1.96 * np.sqrt(fit.covariance[0, 0]))
    assert min_coverage <= np.mean(is_covered) <= 0.985


def test_planted_delayed_effect_is_recovered_as_a_cumulative_risk():
    series = draw_series(0, 1461)
    log_rate = 0.01 * series["humidity"].shift(1).fillna(70) + 0.005 * series["humidity"].shift(3).fillna(70)
    series["cases"] = np.random.default_rng(1).poisson(20 * np.exp(log_rate))
    result = run_seasonal_analysis(series, weather="humidity", lags="0-3", **FAST_SETTINGS)
    assert result.run["settings"]["lags"] == [0, 1, 2, 3]
    assert get_risk(result, "humidity_lags0-3")[0] == pytest.approx(np.exp(0.15), rel=0.02)
    assert get_risk(result, "humidity")[0] == pytest.approx(1, abs=0.015)
    assert "per 10 of humidity_lags0-3, adjusted for trend and season." in result.summary()


def test_trend_moves_the_peak_of_model_a_but_not_the_adjusted_peak():
    series = draw_series(0, 1096, peak_day=10, mean=200, amplitude=0.15, alpha=0.01)
    series["cases"] = np.random.default_rng(0).binomial(series["cases"], np.exp(-series.index / 700))
    result = run_seasonal_analysis(series, weather=None)
    assert result.peaks["peak_day"][0] > 40
    assert result.trend_peaks["peak_day"][0] == pytest.approx(10, abs=6)
    assert result.build_report().overview.findings[0].startswith("Adjusted for trend, counts peak on")


def test_season_of_the_population_vanishes_with_its_denominator():
    series = draw_series(0, mean=20, alpha=0)
    series["visitors"] = 1000 * np.exp(0.5 * np.cos(2 * np.pi * (series.index - 199) / 365.25))
    series.loc[[3, 4], "visitors"] = [0, np.nan]
    assert run_seasonal_analysis(series, weather=None).seasonal_null["verdict"].tolist() == ["structure"]
    result = run_seasonal_analysis(series, denominator="visitors", max_clusters=5, null_runs=5)
    assert set(result.seasonal_null["verdict"]) == {"no structure"}
    assert result.series["no_count"][0] == 2
    for peaks in (result.peaks, result.trend_peaks):
        assert peaks["peak_to_trough"][0] == pytest.approx(1, abs=0.05)


def test_covariates_and_cumulative_lags_leave_the_papers_tables_unchanged():
    series = draw_series(0, 500).assign(influenza=lambda days: days["temp"].mask(days.index < 9) ** 2)
    actual = run_seasonal_analysis(series, covariates="influenza", cumulative_lags="0-9", **FAST_SETTINGS)
    assert_same_tables(actual, run_seasonal_analysis(series, **FAST_SETTINGS), exclude=["trend_risks"])


def test_risk_is_estimated_despite_months_without_cases_but_not_for_a_weekday_indicator():
    series = draw_series(0, mean=30, temperature_effect=0.03, alpha=0)
    series["cases"] *= series["date"].dt.month.between(5, 10)
    series["sunday"] = (series["date"].dt.day_of_week == 6).astype(int)
    risks = run_seasonal_analysis(series, weather="temp,sunday", **FAST_SETTINGS).trend_risks
    assert risks["lower"][0] < np.exp(0.3) < risks["upper"][0]
    assert risks["problem"][1].startswith("The other terms determine")


@pytest.mark.parametrize("lags", ["0-2,7", "0 - 2, 7", ["0-2", 7], [0, 1, 2, 7]])
def test_lag_ranges_are_expanded(lags):
    assert SeasonalSettings.from_values({"lags": lags}).lags == (0, 1, 2, 7)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lags": "3-0"}, "range of lags must ascend"),
        ({"lags": "0-999999999999"}, "end at 366"),
        ({"lags": "none"}, "at least one lag"),
        ({"lags": "0-21"}, "set cumulative_lags"),
        ({"cumulative_lags": "3"}, "needs 2 to 60 lags"),
        ({"covariates": "cases"}, "both an outcome and a covariate"),
        ({"covariates": "temp", "weather": None}, "which need weather"),
        ({"covariates": "tmep"}, "Did you mean 'temp'"),
        ({"denominator": "temp"}, "is negative, but denominator"),
    ],
)
def test_invalid_setting_is_refused_by_check(settings, message):
    settings = {"outcome": "cases", "weather": "humidity"} | settings
    with pytest.raises(InputError, match=message):
        caretrail.check(draw_series(0, 100), analysis="seasonal", **settings)


def test_result_without_weather_has_a_season_and_no_clusters(tmp_path):
    series = pd.concat(draw_series(seed, 800).assign(site=f"Town {seed}") for seed in range(2))
    result = run_seasonal_analysis(series[["site", "date", "cases"]], weather=None, out=tmp_path)
    expected = run_seasonal_analysis(series, **FAST_SETTINGS)
    assert result.peaks.equals(expected.peaks)
    assert result.trend_peaks.equals(expected.trend_peaks)
    assert result.seasonal_null["headline"].tolist() == ["season"] * 2
    assert result.list_members().empty
    assert not {"cluster", "clusters", "weather"} & set(caretrail.load(tmp_path).summary().split())
    assert_no_small_count_is_determined(tmp_path / "report")
    with pytest.raises(InputError, match="classify needs a result of a run with weather"):
        result.classify(series)


@pytest.mark.parametrize(
    ("layout", "period", "executors"),
    [
        ("wide", "day", "auto"),
        ("ranked", "week", "auto"),
        pytest.param("ranked", "month", "always", marks=pytest.mark.slow),
    ],
)
def test_primary_diagnoses_are_counted_without_a_series_table(layout, period, executors):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2007-01-01", "2008-11-30").repeat(4)  # whole weeks and months
    claims = pd.DataFrame({"patient_id": range(len(dates)), "date": dates})
    claims[["dx1", "dx2"]] = rng.choice(["428.0", "401.9", "250.00"], (len(dates), 2))
    events = claims
    if layout == "ranked":
        events = claims.rename(columns={"dx1": 1, "dx2": 2}).melt(
            ["patient_id", "date"], None, "rank", "code"
        )
    result = caretrail.find_seasonal_patterns(
        events=events, codes="428", diagnoses="primary", period=period, executors=executors, quiet=True
    )
    expected = (claims["dx1"] == "428.0").groupby(dates.to_period(period[0].upper())).sum()
    assert result.days["count"].tolist() == expected.tolist()
    assert result.run["event_flow"][-1]["events_left_out"] == (claims["dx2"] == "428.0").sum()
    assert "as the primary diagnosis" in result.summary()


def test_primary_diagnoses_without_a_marker_are_reported():
    events = pd.DataFrame({"patient_id": 1, "date": pd.date_range("2007-01-01", periods=40), "code": "I50"})
    events.loc[::2, "code"] = "I10"
    result = caretrail.find_seasonal_patterns(events=events, codes="I50", diagnoses="primary", quiet=True)
    assert "The events mark no primary diagnosis." in result.summary()
    assert caretrail.check(None, events, analysis="seasonal", codes="I50")["Work"] == ["cases: 40 days."]
    with pytest.raises(InputError, match=r"weather .* needs a table in series"):
        caretrail.find_seasonal_patterns(events=events, codes="I50", weather="temp")


def test_refresh_counts_events_without_a_series_table(tmp_path):
    days = draw_series(0, 400, mean=2)
    events = pd.DataFrame({"date": days["date"].repeat(days["cases"]), "code": "428.0"})
    events = events.assign(patient_id=range(len(events)))
    study_file = tmp_path / "study.toml"
    study_file.write_text('out = "out"\nquiet = true\n[seasonal]\nevents = "events.csv"\ncodes = "428"')
    for row_count in (len(events) - 20, len(events)):
        events[:row_count].to_csv(tmp_path / "events.csv", index=False)
        result = caretrail.load(caretrail.run_refresh(config=study_file).folder)
        assert result.series["cases"][0] == row_count


def test_chicago_pm10_ratio_falls_when_adjusted_for_time_and_temperature(shared_data, tmp_path, visit):
    file = shared_data / "chicago_nmmaps" / "chicagoNMMAPS.csv"
    settings = {"outcome": "death", "weather": "pm10", "covariates": "temp", "covariate_lags": "0-3"}
    result = run_seasonal_analysis(file, out=tmp_path, **settings, **FAST_SETTINGS)
    assert result.adjusted_risks.set_index("model")["rr"]["B3"] == pytest.approx(1.0060, abs=2e-4)

    days = pd.read_csv(file, parse_dates=["date"])[["date", "death", "pm10", "temp"]]
    days = days.assign(earlier_temp=sum(days["temp"].shift(lag) for lag in (1, 2, 3)) / 3).dropna()
    terms = [days["pm10"], *build_calendar_terms(days, 93)]
    for name in ("temp", "earlier_temp"):
        terms += reference.compute_natural_spline(days[name], 4)
    expected = reference.estimate_cumulative_risk(reference.fit_quasi_poisson(days["death"], terms), 1)
    assert get_risk(result, "pm10") == pytest.approx(expected, abs=1e-6)
    assert expected[0] == pytest.approx(1.0018, abs=5e-5)

    page = visit(tmp_path)
    assert "1.0018 (0.9998 to 1.0037)" in page.inner_text("#findings")
    assert "1.0018 (0.9998–1.0037)" in page.inner_text("#adjusted")
    assert_page_is_accessible(page)


def test_synpuf_heart_failure_peak_moves_by_a_month(shared_data):
    (file,) = (shared_data / "synpuf_17x10k").glob("*Inpatient*")
    result = caretrail.find_seasonal_patterns(
        events=file, codes="428", diagnoses="primary", recorded="2008-01-01,2010-12-31", quiet=True
    )
    days = result.days.assign(date=pd.to_datetime(result.days["date"]))
    terms = reference.compute_harmonics(days.index + 1) + build_calendar_terms(days, 3)
    fit = reference.fit_quasi_poisson(days["count"], terms)
    peak_day, standard_error = reference.estimate_peak(fit)
    expected = (peak_day, standard_error / min(fit.scale, 1) ** 0.5)  # The dispersion is at least 1.
    assert result.trend_peaks.loc[0, ["peak_day", "se"]].tolist() == pytest.approx(expected, rel=1e-5)
    assert 25 < result.trend_peaks["peak_day"][0] - result.peaks["peak_day"][0] < 35
