from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.signal import lfilter
from threadpoolctl import threadpool_limits

from caretrail.analyses.seasonal.calendar_tests import (
    CalendarAdjustedTest,
    build_calendar_design,
    compute_monthly_means,
    compute_season_significance,
    compute_weather_significance,
    fit_harmonic_model,
)
from caretrail.analyses.seasonal.null_comparison import compute_explained_share, permute_within_season
from caretrail.analyses.seasonal.result import SeasonalResult
from caretrail.analyses.seasonal.series import Series
from tests.reference.null_comparisons import compute_block_score, compute_within_sum
from tests.registries import assert_same_tables
from tests.series import draw_series, run_seasonal_analysis

DAY_COUNT = 1461
NULL_EFFECTS = [{}, {"mean": 0.05}, {"spell_sd": 0.4}, {"trend": 1.5}, {"weekend": -2}]


def draw_autoregression(rng, autocorrelation):
    innovations = rng.normal(size=DAY_COUNT + 500)
    return lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations)[-DAY_COUNT:]


def draw_days(seed, *, mean=8, wave=0.0, heat=0.0, spell_sd=0.0, trend=0.0, weekend=0.0):
    """Draw overdispersed counts and seasonal, autocorrelated weather. Effects are on the log rate."""
    rng = np.random.default_rng(seed)
    days = np.arange(DAY_COUNT)
    season = np.cos(2 * np.pi * (days - 200) / 365.25)
    anomaly = 5 * draw_autoregression(rng, 0.7)
    log_rate = wave * season + heat * anomaly + spell_sd * draw_autoregression(rng, 0.9)
    log_rate += trend * days / DAY_COUNT + weekend * (days % 7 < 2)
    return pd.DataFrame(
        {
            "date": pd.date_range("2004-01-01", periods=DAY_COUNT),
            "cases": rng.poisson(mean * np.exp(log_rate) * rng.gamma(5, 0.2, DAY_COUNT)),
            "temp": 5 + 15 * season + anomaly + trend * days / DAY_COUNT,
            "humidity": 70 - 8 * season + 10 * draw_autoregression(rng, 0.7),
        }
    )


def build_series(days):
    dates = days["date"].to_numpy("M8[D]")
    counts = days["cases"].to_numpy(float)
    return Series(
        site=None,
        outcome="cases",
        period="day",
        first_year=2004,
        dates=dates,
        midpoints=dates.astype(float),
        lengths=np.ones(len(days)),
        counts=counts,
        previous_counts=np.append(np.nan, counts[:-1]),
        weather=days[["temp", "humidity"]],
        exclusion_counts={},
    )


def get_verdicts(result, headline):
    return result.seasonal_null.loc[result.seasonal_null["headline"] == headline, "verdict"].tolist()


def test_harmonic_model_equals_statsmodels_gls_across_a_gap():
    months = compute_monthly_means(build_series(draw_days(0, wave=0.1).drop(range(400, 520))))
    ordinals = months.index.to_numpy()
    design = np.column_stack([np.ones(len(months)), ordinals, months[["sin", "cos"]]])
    assert np.diff(ordinals).max() > 1
    offsets = []
    for autocorrelation in (0.1, 0.8):
        covariance = autocorrelation ** np.abs(ordinals[:, None] - ordinals)
        fit = sm.GLS(months["response"].to_numpy(), design, covariance).fit()
        statistic, log_likelihood = fit_harmonic_model(months, autocorrelation)
        assert statistic == pytest.approx(fit.f_test(np.eye(4)[2:]).fvalue)
        log_determinants = np.linalg.slogdet(covariance)[1] - np.linalg.slogdet(fit.normalized_cov_params)[1]
        offsets.append(log_likelihood + (log_determinants + fit.df_resid * np.log(fit.ssr)) / 2)
    assert offsets[0] == pytest.approx(offsets[1], abs=1e-6)


def test_score_statistic_equals_the_naive_reference():
    series = build_series(draw_days(0, wave=0.5, heat=0.01, spell_sd=0.3))
    exposure = series.weather["temp"].to_numpy()
    expected = compute_block_score(np.sqrt(series.counts), exposure, build_calendar_design(series), 38)
    assert CalendarAdjustedTest(series).compute_significance(exposure).statistic == pytest.approx(expected)


def test_explained_share_equals_that_of_scipys_ward_clusters():
    points = np.random.default_rng(0).normal(size=(200, 3))
    within = compute_within_sum(points, fcluster(linkage(points, "ward"), 5, "maxclust"))
    assert compute_explained_share(points, 5) == pytest.approx(1 - within / (200 * points.var(axis=0).sum()))


def test_permutation_keeps_the_counts_and_their_season():
    series = build_series(draw_days(0, wave=1))
    permuted = permute_within_season(series, np.random.default_rng(0))
    assert sorted(permuted) == sorted(series.counts)
    assert (permuted != series.counts).mean() > 0.8
    harmonic = np.cos(2 * np.pi * (series.times - 200) / 365.25)
    assert permuted @ harmonic == pytest.approx(series.counts @ harmonic, rel=0.02)


@pytest.mark.slow
def test_false_positives_are_rare():
    """At a rate of 1%, more than 4 false positives in 100 series have a probability of 0.3%."""
    season_count = 0
    weather_count = 0
    with threadpool_limits(1):
        for seed, effects in enumerate(NULL_EFFECTS * 20):
            unseasonal = build_series(draw_days(seed, **effects))
            season_count += compute_season_significance(unseasonal).p_value < 0.01
            seasonal = build_series(draw_days(seed, wave=0.8, **effects))
            test = CalendarAdjustedTest(seasonal)
            weather_count += compute_weather_significance(test, seasonal.weather.to_numpy()).p_value < 0.01
    assert season_count <= 4
    assert weather_count <= 4


def test_noise_has_no_structure_and_no_reported_peak_or_rule(tmp_path):
    result = run_seasonal_analysis(draw_days(0, spell_sd=0.4, trend=1), out=tmp_path)
    page = (tmp_path / "report" / "index.html").read_text()
    assert result.peaks["p"][0] < 0.05  # Model A alone would report a peak.
    assert set(result.seasonal_null["verdict"]) == {"no structure"}
    assert result.summary().startswith("No structure in cases.")
    assert "Peak: No evidence of a seasonal peak." in result.summary()
    assert "Nothing was found" in page.split("</section>")[0]
    assert "Counts peak" not in page
    assert "Counts are higher" not in page


def test_season_without_a_weather_effect_supports_no_rule():
    result = run_seasonal_analysis(draw_days(0, wave=0.8))
    assert (result.rules["lower"] > 1).any()
    assert result.summary().startswith(
        "Structure in cases: a season. No evidence of: a weather effect, clusters"
    )
    assert set(get_verdicts(result, "rule")) == {"no structure"}
    assert "Rule " not in result.summary()


def test_planted_season_and_heat_effect_support_every_headline():
    result = run_seasonal_analysis(draw_days(0, wave=0.5, heat=0.08))
    assert result.summary().startswith("Structure in cases: a season, a weather effect, clusters, ")
    assert "structure" in get_verdicts(result, "rule")
    assert "Confirmed on held-out years" in " ".join(result.summary().split())
    season, weather, rule, clusters = result.build_report().overview.findings
    assert season.startswith("Adjusted for trend, counts peak on ")
    assert "is with temp: a relative risk of 2." in weather
    assert rule.startswith("Counts are higher when temp is ")
    assert "which link counts to weather" in clusters


@pytest.mark.slow
def test_well_separated_weather_regimes_give_a_stable_k_and_noise_does_not():
    days = draw_days(0)[:400]
    noise = run_seasonal_analysis(days)
    regimes = np.arange(400) % 5
    separated = run_seasonal_analysis(
        days.assign(cases=100 * regimes + days["cases"], temp=200 * regimes, humidity=regimes)
    )
    assert "k = 5 is stable: 100% of subsamples of 320 days" in separated.summary()
    assert "is not stable" in noise.summary()
    assert noise.seasonal_k_votes["share"].sum() == pytest.approx(1)
    assert run_seasonal_analysis(days, clusters=4).seasonal_k_votes.empty


@pytest.mark.slow
def test_level_is_divided_among_series_and_row_order_is_irrelevant():
    days = pd.concat(draw_series(seed, 750).assign(site=f"site {seed}") for seed in range(2))
    result = run_seasonal_analysis(days)
    assert result.seasonal_null.query("headline in ('season', 'weather')")["level"].tolist() == [0.005] * 4
    assert_same_tables(run_seasonal_analysis(days.sample(frac=1, random_state=0)), result)
    disabled = run_seasonal_analysis(days, null_runs=0)
    assert set(result.tables) - set(disabled.tables) == {"seasonal_null", "seasonal_k_votes"}
    assert all(result.read_arrow(name).equals(disabled.read_arrow(name)) for name in disabled.tables)


def test_short_series_gets_no_verdict(tmp_path):
    summary = run_seasonal_analysis(draw_days(0, wave=1)[:400]).summary()
    assert "Too short to test: a season." in " ".join(summary.split())
    result = run_seasonal_analysis(draw_days(0, wave=1)[:100], out=tmp_path)
    assert result.summary().startswith("No verdict on cases.")
    assert result.seasonal_null["problem"].notna().all()
    assert "<td>not tested</td>" in (tmp_path / "report" / "index.html").read_text()


def test_result_saved_without_the_null_table_has_no_verdict():
    result = SeasonalResult.from_result(Path(__file__).parents[2] / "results" / "format-1-seasonal")
    assert result.summary().startswith("cases: ")
    assert result.build_report().overview.null_run.startswith("None was made")
