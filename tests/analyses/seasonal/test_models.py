import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from caretrail.analyses.seasonal.models import estimate_peak
from caretrail.analyses.seasonal.regression import NoFitError, fit_negative_binomial
from tests.reference import seasonal as reference
from tests.series import draw_series, run_seasonal_analysis

# The reference implementation issues this warning.
pytestmark = pytest.mark.filterwarnings("ignore:Maximum Likelihood optimization failed")


def test_fit_equals_r_glm_nb():
    counts = np.array([0.0, 5, 1, 0, 9, 2, 14, 1, 3, 25])
    fit = fit_negative_binomial(counts, sm.add_constant(np.arange(10)), np.zeros(10))
    actual = [*fit.beta, 1 / fit.alpha, fit.aic, *np.sqrt(np.diag(fit.covariance))]
    assert actual == pytest.approx([0.33247, 0.26239, 0.98890, 58.80026, 0.71710, 0.12688], abs=2e-5)


@pytest.mark.parametrize("peak_day", [40, 130, 220, 320])
def test_models_equal_the_reference_across_gaps(peak_day):
    days = draw_series(peak_day, 900, peak_day=peak_day, temperature_effect=0.02, start="2003-09-17")
    is_removed = days.index.isin([5, 6, 300, *range(400, 440)])
    previous = np.log1p(days["cases"].shift()).mask(np.roll(is_removed, 1))
    series = days.assign(t=np.arange(900) + 260, previous=previous)[~is_removed]
    result = run_seasonal_analysis(series.sample(frac=1, random_state=0))

    def fit_reference(rows, terms):
        return reference.fit_negative_binomial(rows["cases"].to_numpy(), terms)

    lagged = series.dropna()
    a1_terms = [*reference.compute_harmonics(lagged["t"]), lagged["previous"]]
    a2_terms = a1_terms + [(lagged["date"].dt.day_of_week == day).to_numpy(float) for day in range(6)]
    peak_fits = [
        fit_reference(series, reference.compute_harmonics(series["t"])),
        fit_reference(lagged, a1_terms),
        fit_reference(lagged, a2_terms),
    ]
    expected_peaks = [reference.estimate_peak(fit) for fit in peak_fits]
    np.testing.assert_allclose(result.peaks[["peak_day", "se"]], expected_peaks, rtol=1e-4)
    assert result.peaks["periods"].tolist() == [857, 853, 853]
    assert result.series["absent"][0] == 43
    for rows, fit in (
        (result.risks, fit_reference(series, [series["temp"]])),
        (result.adjusted_risks.query("model == 'B3'"), fit_reference(lagged, [lagged["temp"], *a2_terms])),
    ):
        actual = rows.iloc[0][["rr", "lower", "upper"]].tolist()
        assert actual == pytest.approx(reference.estimate_relative_risk(fit), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("peak_day", "alpha"), [(187, 0.4), (0.5, 0.4), (300, 0)])
def test_peak_interval_has_95_percent_coverage(peak_day, alpha):
    design = sm.add_constant(np.column_stack(reference.compute_harmonics(np.arange(1, 731))))
    is_covered = []
    for seed in range(300):
        counts = draw_series(seed, 730, peak_day=peak_day, mean=2, alpha=alpha)["cases"].to_numpy(float)
        fit = fit_negative_binomial(counts, design, np.zeros(730))
        peak = estimate_peak(fit.beta[1:], fit.covariance[1:, 1:])
        is_covered.append((peak_day - peak["lower"]) % 365.25 < (peak["upper"] - peak["lower"]) % 365.25)
    assert 0.92 <= np.mean(is_covered) <= 0.98


@pytest.mark.parametrize(
    ("frequency", "date_format", "date_column"),
    [
        ("MS", "%Y-%m", "date"),
        ("ME", "%Y-%m-%d", "date"),
        ("W-SUN", "%G-W%V", "date"),
        ("W-SAT", "%Y-%m-%d", "week_ending"),
    ],
)
def test_weeks_and_months_are_timed_at_their_midpoints(frequency, date_format, date_column):
    periods = draw_series(0, 2922, peak_day=2, mean=3000, alpha=0).set_index("date").resample(frequency)
    series = periods.mean().assign(cases=periods["cases"].sum())[1:-1]
    series = series.set_axis(series.index.strftime(date_format)).reset_index(names=date_column)
    result = run_seasonal_analysis(series, date_column=date_column)
    assert result.peaks["model"].tolist() == ["A", "A1"]
    assert result.peaks["peak_day"][0] == pytest.approx(2, abs=0.3)
    assert result.peaks["peak_to_trough"][0] == pytest.approx(np.e, rel=0.02)


def test_counts_without_overdispersion_get_a_poisson_fit():
    series = draw_series(0)
    harmonics = reference.compute_harmonics(series.index + 1)
    series["cases"] = np.random.default_rng(0).binomial(20, 0.5 + 0.2 * harmonics[0])
    peak = run_seasonal_analysis(series).peaks.iloc[0]
    design = sm.add_constant(np.column_stack(harmonics))
    expected = reference.estimate_peak(
        sm.GLM(series["cases"].to_numpy(), design, sm.families.Poisson()).fit()
    )
    assert [peak["alpha"], peak["peak_day"], peak["se"]] == pytest.approx([0, *expected])


def test_fit_without_a_maximum_has_null_estimates_and_is_reported():
    series = draw_series(0)
    series["flood"] = (series["cases"] == 0).astype(int)
    result = run_seasonal_analysis(series, weather="temp,flood")
    assert result.risks.iloc[1][["rr", "lower", "p"]].isna().all()
    assert "5 of its models have no estimate. The fit did not converge" in result.summary()
    with pytest.raises(NoFitError, match="did not converge"):
        fit_negative_binomial(
            np.append(np.zeros(99), 40), sm.add_constant(np.arange(100) / 50), np.zeros(100)
        )


def test_peak_allows_a_weekday_without_cases_but_requires_a_year_of_data():
    series = draw_series(0)
    series.loc[series["date"].dt.day_of_week == 6, "cases"] = 0
    assert run_seasonal_analysis(series).peaks["peak_day"][2] == pytest.approx(200, abs=8)
    short_result = run_seasonal_analysis(series[:300])
    assert short_result.peaks["peak_day"].isna().all()
    assert (short_result.rules["test_years"] == 0).all()
    assert "Peak: A season needs a year of data." in short_result.summary()


def test_summary_omits_the_peak_without_a_season():
    assert (
        "Peak: No evidence of a seasonal peak."
        in run_seasonal_analysis(draw_series(0, amplitude=0)).summary()
    )


def test_german_weekly_lags_and_peak_equal_the_reference(shared_data):
    file = shared_data / "campy_germany" / "campyDE.csv"
    result = run_seasonal_analysis(file, outcome="case", weather="hum", lags=[0, 2])
    weeks = pd.read_csv(file)
    weeks = weeks.assign(t=365 + 3 + 7 * weeks.index).dropna(subset=["hum", "l2.hum"])
    lagged_humidity = result.day_weather.query("variable == 'hum_lag2'")["value"]
    assert lagged_humidity.tolist() == pytest.approx(weeks["l2.hum"].tolist())
    fit = reference.fit_negative_binomial(
        weeks["case"].to_numpy(), reference.compute_harmonics(weeks["t"]), 7
    )
    actual = result.peaks.loc[0, ["peak_day", "se"]].tolist()
    assert actual == pytest.approx(reference.estimate_peak(fit), rel=1e-4)
