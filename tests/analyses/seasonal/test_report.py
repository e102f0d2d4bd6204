import re
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from caretrail.analyses.seasonal.periods import SEASONS
from caretrail.analyses.seasonal.report.findings import describe_rule_verdict
from caretrail.analyses.seasonal.report.kinds import TREND_RISKS
from caretrail.analyses.seasonal.report.released import release_series
from caretrail.analyses.seasonal.report.tables import release_rows
from caretrail.analyses.seasonal.result import SeasonalResult
from caretrail.reporting.disclosure import DisclosurePolicy
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible, wait_until_loaded
from tests.registries import assert_same_tables, read_directory_files
from tests.series import draw_series, run_seasonal_analysis

MARKUP_LABEL = "=<script>x</script>"
RARE_SITE = "Hamlet of two"
FAST_SETTINGS = {"null_runs": 0, "max_clusters": 6}


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("seasonal") / "result"


@pytest.fixture(scope="module")
def result(output_directory):
    """Analyse a sparse site, a dense site, and one that has too few cases."""
    sites = {
        MARKUP_LABEL: draw_series(0, 800, mean=0.3, temperature_effect=0.05),
        "City": draw_series(1, 800, mean=90, temperature_effect=0.03, alpha=0.02),
        RARE_SITE: draw_series(2, 800).assign(cases=(np.arange(800) < 2).astype(int)),
    }
    series = pd.concat(frame.assign(site=site) for site, frame in sites.items())
    series = series.rename(columns={"temp": MARKUP_LABEL})
    return run_seasonal_analysis(
        series, weather=[MARKUP_LABEL, "humidity"], map_sample=300, max_clusters=8, out=output_directory
    )


def read_report_table(directory, name):
    return pd.read_csv(directory / "report" / f"{name}.csv", dtype=str, keep_default_na=False)


def get_released_series(result):
    return release_series(result, result.disclosure_policy)


def replace_table(result, name, frame):
    tables = {table: result.read_arrow(table) for table in result.tables}
    tables[name] = tables[name].from_pandas(frame, tables[name].schema, preserve_index=False)
    return SeasonalResult(result.run, tables)


@pytest.mark.usefixtures("result")
def test_page_keeps_the_series_in_the_url_and_is_accessible(output_directory, visit):
    page = visit(output_directory)
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.evaluate("document.getElementById('findings').getBoundingClientRect().bottom") < 800
    assert MARKUP_LABEL in page.inner_text("#findings")
    assert "seeded sample of 300" in page.inner_text("#methods")

    def assert_series_is_shown(number):
        assert page.input_value("#series-menu") == number
        title = page.locator("#series-menu option:checked").text_content()
        assert set(page.locator("#risks td:first-child").all_inner_texts()) == {title}
        assert page.locator("#counts .figure > svg").is_visible() == (number == "1")
        assert page.locator(f"#counts img[src='figures/{number}-counts.svg']").count() == (number != "1")

    assert_series_is_shown("1")
    assert_page_is_accessible(page)
    page.select_option("#series-menu", "2")
    assert_series_is_shown("2")
    page.wait_for_function("() => document.querySelector('#counts img').naturalWidth > 0")
    page.reload()
    wait_until_loaded(page)
    assert_series_is_shown("2")
    page.go_back()
    page.wait_for_selector("#counts .figure > svg")
    assert_series_is_shown("1")


def test_every_figure_has_a_title_and_its_cases(result, output_directory):
    files = list((output_directory / "report" / "figures").iterdir())
    assert {file.stem.split("-")[1] for file in files} == {
        *("counts", "weather", "silhouettes", "map", "histograms", "bounds", "associations")
    }
    totals = 5 * np.rint(result.series["cases"] / 5).astype(int)
    for file in files:
        root = ElementTree.fromstring(file.read_text())
        assert f"{totals[int(file.name[0]) - 1]:,} cases in 800 days" in root.get("aria-label")
        assert not re.search(r"nan|inf\b", file.read_text())


@pytest.mark.slow
def test_loaded_result_saves_identical_files(result, output_directory, tmp_path):
    SeasonalResult.from_result(output_directory).save(tmp_path)
    assert_same_tables(SeasonalResult.from_result(tmp_path), result)
    assert read_directory_files(tmp_path / "report") == read_directory_files(output_directory / "report")
    assert "<svg" in result._repr_html_()
    exact_figure = (output_directory / "figures" / "seasonal" / "1-counts.svg").read_text()
    assert exact_figure == result.figure(exact=True)
    assert "Counts are exact." in exact_figure


def test_site_with_few_cases_is_in_no_report_file(result, output_directory):
    assert RARE_SITE in set(result.series["site"])
    contents = read_directory_files(output_directory / "report")
    with ZipFile(output_directory / "report" / "tables.xlsx") as workbook:
        contents |= {name: workbook.read(name) for name in workbook.namelist()}
    assert [name for name, content in contents.items() if RARE_SITE.encode() in content] == []
    assert b"Series that could not be analysed: 1." in contents["index.html"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mean", "frequency", "small_count", "min_count"),
    [(0.1, "D", 5, 8), (1, "D", 11, 13), (12, "W", 5, 8), (20, "W", 11, 13), (4, "MS", 5, 8)],
)
def test_no_small_count_is_determined(tmp_path, mean, frequency, small_count, min_count):
    period_count = {"D": 500, "W": 150, "MS": 48}[frequency]
    series = draw_series(min_count, period_count, mean=mean, temperature_effect=0.06)
    series["date"] = pd.date_range("2004-01-01", periods=period_count, freq=frequency)
    result = run_seasonal_analysis(series, null_runs=0, map_sample=200, small_count=small_count, out=tmp_path)
    assert_no_small_count_is_determined(tmp_path / "report", min_count)

    labelled_days = result.day_clusters.merge(result.days[["date", "count"]])
    min_counts = labelled_days.groupby(["k", "cluster"])["count"].min()
    for row in read_report_table(tmp_path, "clusters").to_dict("records"):
        if min_counts[int(row["k"]), int(row["cluster"])] >= min_count:
            continue
        assert row["lower"] == "withheld"
        assert all(row[name] == f"<{min_count}" or int(row[name]) % 5 == 0 for name in ("periods", *SEASONS))
        if "<" in row["cases"] + row["periods"]:
            assert (row["mean_count"], row["high"], row["rule"]) == ("withheld", "False", "")
        else:
            assert float(row["mean_count"]) == float(f"{int(row['cases']) / int(row['periods']):.3g}")


def test_small_count_of_one_gives_exact_counts(tmp_path):
    series = draw_series(0, 400, mean=0.2)
    result = run_seasonal_analysis(series, small_count=1, out=tmp_path, **FAST_SETTINGS)
    names = ["cases", "periods", "mean_count", "lower", "upper", *SEASONS]
    actual = read_report_table(tmp_path, "clusters")[names].astype(float)
    assert actual.to_numpy() == pytest.approx(result.seasonal_clusters[names].to_numpy(float))
    unit, bins = get_released_series(result)[0].charts.time_bins
    assert unit == "day"
    assert bins.cases.tolist() == series["cases"].tolist()


@pytest.mark.parametrize(
    ("mean", "expected_unit"), [(0.03, "study period"), (1, "month"), (4, "week"), (25, "day")]
)
def test_sparse_series_is_summed_by_calendar_unit_and_rounded(mean, expected_unit):
    series = draw_series(0, 600, mean=mean, amplitude=1)
    result = run_seasonal_analysis(series, **FAST_SETTINGS)
    unit, bins = get_released_series(result)[0].charts.time_bins
    assert unit == expected_unit
    frequency = {"day": "D", "week": "W", "month": "M"}.get(unit)
    totals = series["cases"].groupby(series["date"].dt.to_period(frequency) if frequency else [0] * 600).sum()
    np.testing.assert_array_equal(bins.cases, np.where(totals < 8, np.nan, 5 * np.rint(totals / 5)))
    assert ("anywhere in this range" in result.figure()) == (totals < 8).any()


def test_counts_that_differ_within_rounding_intervals_give_the_same_geometry(result):
    days = result.days.copy()
    rng = np.random.default_rng(0)
    is_dense = days["site"] == "City"
    days.loc[is_dense, "count"] = 5 * np.rint(days["count"][is_dense] / 5).astype(int) + rng.integers(
        -2, 3, 800
    )
    changed = replace_table(result, "days", days)
    for name in ("counts", "map", "associations"):
        assert changed.figure(name, 2) == result.figure(name, 2)
        assert changed.figure(name, 2, exact=True) != result.figure(name, 2, exact=True)

    months = pd.to_datetime(days["date"]).dt.to_period("M")
    days["count"] = days.groupby(["site", months])["count"].transform(rng.permutation)
    assert replace_table(result, "days", days).figure("counts", 1) == result.figure("counts", 1)


def test_sparse_series_has_no_date_mark_or_moment_of_single_periods(result, output_directory):
    sparse, dense = get_released_series(result)
    assert (sparse.charts.map_marks.time >= 10).all()
    assert len(dense.charts.map_marks.x) == 300
    bounds = read_report_table(output_directory, "yearly_bounds")
    is_dense = bounds["site"] == "City"
    assert set(bounds[~is_dense][["first_day", "last_day"]].to_numpy().flat) == {"withheld"}
    assert (~is_dense).sum() < (result.yearly_bounds["site"] != "City").sum()
    assert "withheld" not in set(bounds[is_dense]["first_day"])
    statistics = read_report_table(output_directory, "series_statistics").iloc[0]
    assert set(statistics[["median", "minimum", "maximum"]]) == {"<8"}
    assert set(statistics[["sd", "iqr", "kurtosis"]]) == {"withheld"}


def test_rule_of_a_single_day_with_few_cases_is_omitted(tmp_path):
    series = draw_series(0, 800).assign(cases=0)
    series.loc[[100, 130, 160, 190, 400, 420, 430, 500, 600], "cases"] = [4, 1, 1, 1, 1, 1, 1, 1, 1]
    result = run_seasonal_analysis(series, out=tmp_path)
    (name,) = set(result.seasonal_clusters.query("cases == 4 and periods == 1")["rule"])
    for table in ("rules", "clusters", "yearly_bounds", "seasonal_null"):
        assert name not in set(read_report_table(tmp_path, table)["rule"])
    assert not list((tmp_path / "report" / "figures").glob(f"*-{name}.svg"))


def test_figure_of_a_mostly_redacted_cluster_is_withheld_with_a_reason(tmp_path):
    series = draw_series(0, 1400).assign(cases=(np.arange(1400) % 100 == 0).astype(int))
    run_seasonal_analysis(series, out=tmp_path, **FAST_SETTINGS)
    assert "The yearly bounds of rule 6.1 are withheld" in (tmp_path / "report" / "index.html").read_text()
    assert not list((tmp_path / "report" / "figures").glob("*bounds*"))


def test_risk_of_a_rare_indicator_is_withheld(tmp_path):
    series = draw_series(0, 400, mean=1).assign(hail=0)
    series.loc[[50, 200], ["hail", "cases"]] = [[1, 1], [1, 2]]
    result = run_seasonal_analysis(series, weather="temp,hail", out=tmp_path, **FAST_SETTINGS)
    assert result.risks["rr"].notna().all()
    risks = read_report_table(tmp_path, "risks")
    assert ((risks["rr"] == "withheld") == (risks["variable"] == "hail")).all()
    assert (read_report_table(tmp_path, "trend_risks")["rr"] == "withheld").tolist() == [False, True]
    assert read_report_table(tmp_path, "correlations")["spearman"][1] == "withheld"


@pytest.mark.parametrize(
    ("cases", "expected"), [(500_000, "1.0013"), (1000, "1.0013"), (990, "1.00"), (60, "1.0")]
)
def test_risk_has_further_decimals_only_if_it_rests_on_many_cases(cases, expected):
    row = {"rr": 1.001312, "lower": 0.999384, "upper": 1.003243, "cases": cases}
    table = release_rows([row], TREND_RISKS, DisclosurePolicy(5))
    assert (table.text["rr"][0], table.values["rr"][0]) == (expected, float(expected))


def test_report_does_not_state_that_a_code_or_an_exclusion_has_no_events(result):
    overviews = []
    for count in (0, 3):
        step = {"step": "no_id", "label": "Listed codes with no patient id", "events_left_out": count}
        run = result.run | {"event_flow": [step], "notes": ["No event has A4."]}
        report = SeasonalResult(run, {name: result.read_arrow(name) for name in result.tables}).build_report()
        assert report.values["notes"] == []
        overviews.append(report.overview)
    assert overviews[0] == overviews[1]


def test_rule_has_both_rate_ratios_and_the_first_is_labelled(result):
    overview = result.build_report().overview
    rules = [rule for series in get_released_series(result) for rule in series.rules if rule["monthly_rr"]]
    assert rules
    for rule in rules:
        assert re.search(
            rf"ratio {rule['rr']} .*not adjusted for season, and {rule['monthly_rr']} .*within months",
            describe_rule_verdict(rule),
        )
    assert any("not adjusted for season, and" in finding for finding in overview.findings)
