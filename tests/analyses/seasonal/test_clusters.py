import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import silhouette_score
from statsmodels.stats.contingency_tables import StratifiedTable

from caretrail import InputError
from caretrail.analyses.seasonal.associations import fit_loess
from caretrail.analyses.seasonal.k_selection import find_maxima
from caretrail.analyses.seasonal.validation import compute_rate_ratio
from tests.reference import seasonal as reference
from tests.series import draw_series, get_label_groups, run_seasonal_analysis

COLUMNS = ["cases", "temp", "humidity"]


@pytest.fixture(scope="module")
def heat_series():
    return draw_series(0, 2200, temperature_effect=0.08)


@pytest.fixture(scope="module")
def heat_result(heat_series):
    return run_seasonal_analysis(heat_series)


@pytest.mark.parametrize("seed", range(3))
def test_clusters_and_silhouettes_equal_the_reference(seed):
    series = draw_series(seed, 70)
    result = run_seasonal_analysis(series)
    points = reference.compute_principal_components(series[COLUMNS].to_numpy())
    partitions = reference.compute_ward_partitions(points)
    scores = {k: reference.compute_mean_silhouette(points, partitions[k]) for k in range(4, 16)}
    assert result.silhouettes.set_index("k")["silhouette"].to_dict() == pytest.approx(scores)
    assert get_label_groups(result.days["cluster"]) == partitions[max(scores, key=scores.get)]
    for k, rows in result.day_clusters.groupby("k"):
        assert get_label_groups(rows["cluster"].to_numpy()) == partitions[k]


def test_maxima_are_ranked_by_score_and_local_ones_are_interior():
    scores = {4: 0.3, 5: 0.1, 6: 0.2, 7: 0.1, 8: 0.4, 9: 0.2, 10: 0.25, 11: 0.1, 12: 0.3}
    assert list(find_maxima(scores).items()) == [(8, "global"), (10, "local"), (6, "local")]


@pytest.mark.slow
def test_cluster_statistics_equal_scipy(heat_series, heat_result):
    k = heat_result.series["k"][0]
    all_cases = heat_series["cases"]
    statistics = heat_result.cluster_statistics.query(f"k == {k}").set_index(["cluster", "variable"])
    for row in heat_result.seasonal_clusters.query(f"k == {k}").itertuples():
        members = heat_series[heat_result.days["cluster"] == row.cluster]
        expected_interval = stats.ttest_1samp(members["cases"], 0).confidence_interval()
        assert (row.lower, row.upper) == pytest.approx(tuple(expected_interval))
        assert row.high == (
            members["cases"].mean() >= all_cases.quantile(0.8) and row.lower > all_cases.mean()
        )
        assert row.periods == len(members)
        assert row.winter == members["date"].dt.month.isin([12, 1, 2]).sum()
        assert row.spring == members["date"].dt.month.isin([3, 4, 5]).sum()
        for name, values in members[COLUMNS].items():
            actual = statistics.loc[(row.cluster, name), ["mean", "sd", "iqr", "kurtosis"]].tolist()
            expected = [values.mean(), values.std(), stats.iqr(values), stats.kurtosis(values)]
            assert actual == pytest.approx(expected)
    for row in heat_result.correlations.itertuples():
        assert row.spearman == pytest.approx(heat_series[row.x].corr(heat_series[row.y], method="spearman"))


def test_loess_equals_r():
    x = np.arange(1.0, 11)
    y = np.array([2.0, 4, 3, 7, 6, 12, 8, 9, 15, 11])
    assert fit_loess(x, y, np.array([5.0, 10])) == pytest.approx([8.24298, 12.34291], abs=1e-5)
    assert fit_loess(np.arange(50.0) % 2, np.arange(50.0), np.array([0.5])) is None


def test_january_cluster_has_a_circular_centre_and_is_summer_in_the_south():
    result = run_seasonal_analysis(draw_series(1, peak_day=1, amplitude=1.5, alpha=0.02), hemisphere="south")
    cluster = result.seasonal_clusters.iloc[0]
    assert min(cluster["centre_day"], 365 - cluster["centre_day"]) < 12
    assert cluster["summer"] > 0.6 * cluster["periods"]
    assert cluster["winter"] == 0
    assert cluster["centre_sd"] < 30
    bounds = result.yearly_bounds.query("rule == @cluster.rule")
    assert bounds["periods"].sum() == cluster["periods"]
    assert [row.last_date.year - row.first_date.year for row in bounds[1:-1].itertuples()] == [1, 1, 1]


@pytest.mark.slow
def test_rule_is_confirmed_with_a_weather_effect_and_its_text_matches_its_ranges(heat_series, heat_result):
    rule = heat_result.rules.iloc[0]
    ranges = heat_result.rule_ranges.query("rule == @rule.rule").set_index("variable")
    lower = ranges["lower"].fillna(-np.inf)
    upper = ranges["upper"].fillna(np.inf)
    weather = heat_series[ranges.index]
    assert rule["matched"] == ((weather >= lower) & (weather <= upper)).all(axis=1).sum()
    assert f"temp is {lower['temp']:g} or more (" in rule["words"]
    assert rule["test_years"] == 7
    assert rule["lower"] > 1.5
    assert rule["monthly_lower"] > 1.2


@pytest.mark.slow
def test_rules_are_rarely_confirmed_without_a_weather_effect():
    """High-incidence clusters still arise, with a mean count far above that of the other clusters."""
    rules = pd.concat(
        run_seasonal_analysis(draw_series(seed, 1096, amplitude=0), max_clusters=6, null_runs=0).rules[:1]
        for seed in range(40)
    )
    assert len(rules) == 40
    assert (rules["lower"] > 1).sum() <= 3
    assert rules["rr"].mean() == pytest.approx(1, abs=0.03)


def test_rate_ratio_equals_mantel_haenszel_and_has_nominal_coverage_under_autocorrelation():
    rng = np.random.default_rng(0)
    months = np.arange(1440) // 30
    years = months // 12
    is_covered = []
    for _ in range(400):
        is_exposed = np.repeat(rng.random(240) < 0.2, 6)
        counts = rng.poisson(np.repeat(rng.gamma(4, 1, 240), 6) * (1 + is_exposed) * (1 + years))
        ratio, lower, upper = compute_rate_ratio(counts, np.ones(1440), is_exposed, years, months)
        is_covered.append(lower < 2 < upper)
    assert 0.92 <= np.mean(is_covered) <= 0.98
    tables = []
    for year in range(4):
        masks = [(years == year) & is_exposed, (years == year) & ~is_exposed]
        tables.append([[counts[mask].sum(), 1000 * mask.sum() - counts[mask].sum()] for mask in masks])
    assert ratio == pytest.approx(StratifiedTable(tables).riskratio_pooled)


@pytest.mark.slow
def test_new_days_are_classified_by_weather_alone(heat_series, heat_result):
    dates = ["2030-07-01", "2030-07-02", "2030-07-03", "2030-07-04"]
    forecast = pd.DataFrame({"Date": dates, "temp": [29, -12, None, 60], "humidity": 70})
    rule = heat_result.rules.iloc[0]
    classified = heat_result.classify(forecast.assign(cases=[0, 900, 0, 0]))
    assert classified.equals(heat_result.classify(forecast[::-1]))
    assert classified["high"].tolist() == [True, False, None, True]
    assert classified["unprecedented"].tolist() == [False, False, None, True]
    assert rule["rule"] in classified["rules"][0]
    assert classified["rules"][1] == ""
    assert classified["expected"][0] > 3 * classified["expected"][1]
    matched_rules = heat_result.classify(heat_series)["rules"].str.split()
    assert sum(rule["rule"] in names for names in matched_rules) == rule["matched"]
    with pytest.raises(InputError, match="no column 'humidity'"):
        heat_result.classify(forecast.drop(columns="humidity"))


def test_chicago_clusters_equal_scipy_and_isolate_the_heat_wave(shared_data):
    file = shared_data / "chicago_nmmaps" / "chicagoNMMAPS.csv"
    result = run_seasonal_analysis(file, outcome="death", weather="temp,dptp,rhum")
    points = stats.zscore(pd.read_csv(file)[["death", "temp", "dptp", "rhum"]].dropna().to_numpy())
    labels = fcluster(linkage(points, "ward"), 4, "maxclust")
    assert get_label_groups(result.days["cluster"]) == get_label_groups(labels)
    assert result.silhouettes["silhouette"][0] == pytest.approx(silhouette_score(points, labels))
    assert result.series.loc[0, ["periods", "no_weather"]].tolist() == [4018, 1096]
    heat_wave_dates = result.day_clusters.query("k == 8 and cluster == 1")["date"].astype(str).tolist()
    assert heat_wave_dates == ["1995-07-14", "1995-07-15", "1995-07-16", "1995-07-17"]
    assert "Rule 8.1: 4 days with a mean count of 288," in result.summary()
