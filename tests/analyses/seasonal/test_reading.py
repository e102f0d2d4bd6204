import numpy as np
import pandas as pd
import pytest

from caretrail import InputError
from caretrail.analyses.seasonal.counting import find_covered_days
from caretrail.codes.lists import match_codes
from tests.registries import assert_same_tables, build_code_column
from tests.series import draw_series, run_seasonal_analysis

SERIES = draw_series(0, 420, mean=3)
FAST_SETTINGS = {"max_clusters": 5, "null_runs": 0}


@pytest.fixture(scope="module")
def baseline_result():
    return run_seasonal_analysis(SERIES, **FAST_SETTINGS)


def replace_cell(column, value, row=10):
    series = SERIES.astype({column: object})
    series.loc[row, column] = value
    return series


def write_european_csv(file):
    series = SERIES.rename(columns=str.title)
    text = series.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y", lineterminator="\r\n")
    file.write_text("\ufeffDaily counts\r\n\r\n" + text + ";;;;\r\n", newline="")


def write_concatenated_csv(file):
    file.write_text(SERIES[200:].to_csv(index=False) + "\n" + SERIES[:210].to_csv(index=False))


def write_workbook(file):
    with pd.ExcelWriter(file) as writer:
        pd.DataFrame({"About": ["Counts and weather"]}).to_excel(writer, sheet_name="Notes")
        SERIES.to_excel(writer, sheet_name="Days", startrow=2, index=False)


@pytest.mark.parametrize(
    ("file_name", "write_file"),
    [
        ("a.csv", write_european_csv),
        ("a.txt", write_concatenated_csv),
        ("a.xlsx", write_workbook),
        ("a.parquet", SERIES.to_parquet),
    ],
)
def test_file_formats_give_the_same_result(tmp_path, baseline_result, file_name, write_file):
    write_file(tmp_path / file_name)
    assert_same_tables(run_seasonal_analysis(tmp_path / file_name, **FAST_SETTINGS), baseline_result)


def test_spark_frame_gives_the_same_result(spark, baseline_result):
    frame = spark.createDataFrame(SERIES.astype({"date": str}))
    assert_same_tables(run_seasonal_analysis(frame, **FAST_SETTINGS), baseline_result)


@pytest.mark.parametrize(
    ("series", "settings", "message"),
    [
        (replace_cell("cases", -1), {}, "line 12, column 'cases': '-1' is not an integer"),
        (replace_cell("cases", 2.5), {}, "'2.5' is not an integer"),
        (replace_cell("cases", "<5"), {}, "'<5' is not an integer.*missing_values"),
        (replace_cell("cases", "1,000"), {}, "without separators"),
        (replace_cell("cases", 9999), {}, "'9999' is far from every other value"),
        (replace_cell("temp", -999.9), {}, "line 12, column 'temp': '-999.9' is far from every other"),
        (replace_cell("temp", "mild"), {}, "line 12, column 'temp': 'mild' is not a number"),
        (replace_cell("temp", np.inf), {}, "'inf' is not a number"),
        (replace_cell("humidity", "1,013"), {}, "thousands or decimals"),
        (replace_cell("date", SERIES["date"][3]), {}, "line 5.*2004-01-04.* has several rows.*site_column"),
        (SERIES.assign(temp=3), {}, "'temp' is constant"),
        (SERIES.assign(cases=3), {}, "'cases' is constant"),
        (SERIES.assign(cases=0), {}, "under 10 cases"),
        (SERIES.assign(temp=None), {}, "It has 0 days with a count and all the weather"),
        (SERIES[:20], {}, "15 clusters need 30"),
        (SERIES[:0], {}, "no rows"),
        (SERIES[::14], {}, "mostly 14 days apart"),
        (SERIES.drop(7)[::7], {}, "are weeks, and 2004-01-01 and 2004-01-09 are not whole weeks apart"),
        (
            pd.concat([SERIES[:140:7], SERIES[140:]]),
            {},
            "most rows are days, but those from 2004-01-01 look like weeks",
        ),
        (replace_cell("temp", -1), {"missing_values": "-1"}, "may be a weather measurement.*cases=-1"),
        (SERIES, {"weather": "temp,temp_lag1", "lags": "0,1"}, "has the name of a lag"),
        (SERIES, {"period": "month"}, "are in one month"),
        (SERIES, {"weather": "tmep"}, "Did you mean 'temp'"),
        (SERIES, {"weather": "temp,Temp"}, "named twice"),
        (SERIES, {"weather": "cases"}, "both an outcome and weather"),
        (SERIES, {"codes": "A02"}, "events .* is needed"),
    ],
)
def test_invalid_input_raises_a_specific_error(tmp_path, series, settings, message):
    series.to_csv(tmp_path / "series.csv", index=False)
    with pytest.raises(InputError, match=message):
        run_seasonal_analysis(tmp_path / "series.csv", **settings)


def test_missing_periods_are_counted_and_lags_do_not_cross_gaps():
    series = pd.concat(
        [replace_cell("cases", -1).drop([20, 21]), SERIES[50:53], replace_cell("date", "NA", 0)[:1]]
    )
    result = run_seasonal_analysis(series, missing_values="cases=-1", lags="0,2", **FAST_SETTINGS)
    assert result.series.loc[0, ["periods", "absent", "no_count", "no_weather"]].tolist() == [413, 2, 1, 4]
    assert [step["rows_left_out"] for step in result.run["cohort_flow"]] == [0, 1, 0, 3]
    retained_rows = SERIES.index.drop([0, 1, 10, 20, 21, 22, 23])
    lagged_temperatures = result.day_weather.query("variable == 'temp_lag2'")["value"]
    assert lagged_temperatures.tolist() == SERIES["temp"][retained_rows - 2].tolist()


def test_each_site_and_outcome_is_analysed_independently(baseline_result):
    north = SERIES.assign(town="North", other=0)
    south = draw_series(1, 400).assign(town="South")
    south["other"] = south["cases"][::-1].to_numpy()
    series = pd.concat([north, south]).sample(frac=1, random_state=0)
    result = run_seasonal_analysis(series, outcome="cases,other", site_column="town", **FAST_SETTINGS)
    assert result.series["problem"].notna().tolist() == [False, True, False, False]
    assert "other, North was not analysed. It has under 10 cases" in result.summary()
    for name, expected in baseline_result.tables.items():
        actual = result.tables[name].query("site == 'North' and outcome == 'cases'").drop(columns="site")
        pd.testing.assert_frame_equal(actual, expected.drop(columns="site"), obj=name)
    assert result.classify(south[:3])["outcome"].tolist() == ["cases"] * 3 + ["other"] * 3
    with pytest.raises(InputError, match=r"has the site 'Suoth'.*Did you mean 'South'"):
        result.classify(south.assign(town="Suoth"))


def build_events(series):
    """Return a patient per case, and an unrelated event on each day so that the registry covers that day."""
    dates = series["date"].repeat(series["cases"]).to_numpy()
    codes = np.resize(["A02.8", "a021", "3.0", "A04"], len(dates))
    cases = pd.DataFrame({"patient_id": np.arange(len(dates)), "date": dates, "code": codes})
    others = pd.DataFrame({"patient_id": -1, "date": series["date"], "code": "A05.0"})
    return pd.concat([cases, cases[:30], cases[:9].assign(code="A03"), others, cases[:2].assign(date=pd.NaT)])


@pytest.mark.parametrize("executors", ["auto", pytest.param("always", marks=pytest.mark.slow)])
def test_events_are_counted_once_per_patient_and_day(baseline_result, executors):
    weather = pd.concat([SERIES, draw_series(0, 9, start="2005-02-24")]).drop(columns="cases")
    result = run_seasonal_analysis(
        weather, build_events(SERIES), codes="A02-A04,003", executors=executors, **FAST_SETTINGS
    )
    assert_same_tables(result, baseline_result, exclude=["series"])
    assert result.series["no_count"][0] == 9  # Days after the last event are missing, not zeros.
    assert "<8  Listed codes with no usable date" in result.summary()


def test_events_are_counted_by_site_and_week():
    weeks = SERIES[::7].drop(columns="cases")
    weather = pd.concat([weeks.assign(site="A"), weeks.assign(site="B")])
    events = pd.concat([build_events(SERIES[3:]).assign(clinic="a"), build_events(SERIES).assign(clinic="C")])
    codes = {"all": ["A0", "A02-A04", "003"], "salmonella": "A02,003"}
    result = run_seasonal_analysis(
        weather, events, codes=codes, outcome=None, event_site_column="clinic", **FAST_SETTINGS
    )
    assert result.series["periods"].tolist() == [59, 59, 0, 0]
    expected = SERIES["cases"].to_numpy().reshape(-1, 7).sum(axis=1)[1:]
    assert result.days.query("outcome == 'all'")["count"].tolist() == expected.tolist()
    with pytest.raises(InputError, match="No event has any of the codes B99"):
        run_seasonal_analysis(weeks, events, codes="B99")


@pytest.mark.parametrize(
    ("entries", "expected_matches", "other_codes"),
    [
        (["A02.8"], ["A028", " a02.8 ", "A02.81"], ["A02", "A02.1", "NA"]),
        (["A00-A09"], ["A00", "A09.9"], ["A10", "A0", "B01"]),
        (["003"], ["003.0", "3.1", "0030"], ["030.0", "300", "0031234"]),
        (["flu", "201826"], ["FLU", "201826.0"], ["fluid", "2018260"]),
    ],
)
def test_code_list_matches_subcodes_ranges_and_labels(entries, expected_matches, other_codes):
    matches = match_codes(build_code_column(expected_matches + other_codes), entries, zeros_kept=True)
    assert [value for value, matched_entries in matches.items() if matched_entries] == expected_matches


def test_gap_is_missing_between_high_event_rates_and_zero_between_low_ones():
    dense_days = np.concatenate([[-4000], np.arange(100), np.arange(160, 300)])
    assert find_covered_days(dense_days, np.full(len(dense_days), 3)).tolist() == dense_days[1:].tolist()
    sparse_days = np.array([*range(30), 33, 40, 200, 207, *range(210, 240)])
    assert find_covered_days(sparse_days, np.ones(len(sparse_days))).tolist() == list(range(240))


def test_year_without_rare_events_is_missing_but_an_off_season_is_covered():
    days = np.arange(1461)
    sparse_days = days[(days % 3 == 0) & (days // 365 != 1)]
    assert len(find_covered_days(sparse_days, np.ones(len(sparse_days)))) == pytest.approx(1461 - 365, abs=5)
    season_days = days[days % 365 < 120]
    assert find_covered_days(season_days, np.full(len(season_days), 6)).tolist() == days.tolist()


def test_gap_and_unmatched_code_are_reported_and_recorded_overrides_the_gap():
    events = build_events(SERIES.drop(range(100, 160)))
    weather = SERIES.drop(columns="cases")
    result = run_seasonal_analysis(weather, events, codes="A02,A4,003", **FAST_SETTINGS)
    assert "No event has A4." in result.summary()
    assert "1 long gap with no rows, whose days were treated as missing" in result.summary()
    assert result.series["no_count"][0] == 60
    recorded = "2004-01-01,2005-12-31"
    result = run_seasonal_analysis(weather, events, codes="A02,003", recorded=recorded, **FAST_SETTINGS)
    assert result.series["no_count"][0] == 0
    with pytest.raises(InputError, match="both ICD-9 and ICD-10 codes, and A02 covers only one"):
        run_seasonal_analysis(weather, events, codes="A02")


@pytest.mark.parametrize(
    ("date_column", "date_format", "expected_day"),
    [("PeriodEnd", "%F", "last"), ("endemic_week", "%F", "first"), ("week_ending", "%G-W%V", "first")],
)
def test_week_date_is_inferred_from_the_column_name_and_format(date_column, date_format, expected_day):
    weeks = SERIES[::7].rename(columns={"temp": "value"})
    weeks[date_column] = weeks["date"].dt.strftime(date_format)
    result = run_seasonal_analysis(weeks, date_column=date_column, weather="value")
    assert f"read as the {expected_day} day" in result.summary()


def test_forecast_placeholders_are_detected_against_the_saved_range():
    result = run_seasonal_analysis(SERIES.assign(humidity=SERIES["humidity"] + 935), **FAST_SETTINGS)
    forecast = SERIES[:3].assign(humidity=[999, 994, 993])
    assert result.classify(forecast)["cluster"].notna().all()
    with pytest.raises(InputError, match="'-999' is far from every other value"):
        result.classify(forecast[:1].assign(humidity=-999))


def test_spark_frame_over_the_row_limit_is_rejected_not_truncated(spark, monkeypatch):
    monkeypatch.setattr("caretrail.ingest.unpartitioned.MAX_ROWS", len(SERIES) - 1)
    with pytest.raises(InputError, match=f"has over {len(SERIES) - 1:,} rows"):
        run_seasonal_analysis(spark.createDataFrame(SERIES.astype({"date": str})), **FAST_SETTINGS)
