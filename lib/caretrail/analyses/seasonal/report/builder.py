"""Assemble the report's page, figures and CSV tables from released values."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from caretrail.analyses.seasonal.associations import MIN_MAPPED_PERIODS
from caretrail.analyses.seasonal.periods import SEASONS
from caretrail.analyses.seasonal.report import findings
from caretrail.analyses.seasonal.report.figures import draw_figures
from caretrail.analyses.seasonal.report.released import ReleasedSeries
from caretrail.analyses.seasonal.report.tables import ReleasedRow
from caretrail.reporting.released_figure import ReleasedFigure
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Report
from caretrail.reporting.svg import truncate_text

_MAX_ILLUSTRATED_RULES = 3
_MAX_NAME_LENGTH = 60
_CSV_COLUMNS = {
    "series": "period periods cases absent no_count no_weather k",
    "series_statistics": "variable mean sd median minimum maximum iqr kurtosis",
    "silhouettes": "k silhouette maximum",
    "clusters": f"k cluster periods mean_count lower upper {' '.join(SEASONS)} high rule cases",
    "cluster_statistics": "k cluster variable mean iqr kurtosis",
    "rules": "rule k cluster words matched test_years test_periods rr lower upper "
    "monthly_rr monthly_lower monthly_upper",
    "yearly_bounds": "rule year first_day last_day centre_day",
    "peaks": "model peak_day se lower upper peak_to_trough p beta_sin beta_cos alpha problem",
    "risks": "model variable rr lower upper p alpha problem",
    "trend_peaks": "peak_day se lower upper peak_to_trough p beta_sin beta_cos time_df dispersion problem",
    "trend_risks": "variable cumulative rr lower upper p time_df dispersion problem",
    "correlations": "y x spearman p",
    "seasonal_null": "headline rule periods observed null_mean null_sd null_runs "
    "p_value level verdict problem",
    "seasonal_k_votes": "k periods share",
}
_TABLES_WITHOUT_WEATHER = {"series", "series_statistics", "peaks", "trend_peaks", "seasonal_null"}
_NULL_REFERENCES = {
    "season": "A trend and autocorrelated noise",
    "weather": "Counts that depend on the calendar alone",
    "clusters": "Counts permuted within the time of year",
    "rule": "Held-out counts that depend on the calendar alone",
}
_NO_SEASON = "There is no evidence of a season, so these estimates are not findings, whatever their p."
_NO_WEATHER_EFFECT = "There is no evidence of a weather effect, so these estimates are not findings."
_CAVEATS = {
    "clusters": ("clusters", "There is no evidence that these clusters link counts to weather."),
    "peak": ("season", _NO_SEASON),
    "trend-peak": ("season", _NO_SEASON),
    "risks": ("weather", _NO_WEATHER_EFFECT),
    "trend-risks": ("weather", _NO_WEATHER_EFFECT),
}
_Blocks = dict[str, list[dict[str, str]]]
"""By position in the page, a series' paragraphs and figures. A figure has the key `figure`."""


def _stack_tables(count_table: ReleasedTable, weather_table: ReleasedTable) -> ReleasedTable:
    """Stack two tables with the same columns. The weather's kinds are kept, if it has rows."""
    if not len(weather_table):
        return count_table
    values = pd.concat([count_table.values, weather_table.values], ignore_index=True)
    text = pd.concat([count_table.text, weather_table.text], ignore_index=True)
    return ReleasedTable(weather_table.kinds, values, text)


def _build_tables(all_series: Sequence[ReleasedSeries]) -> dict[str, ReleasedTable]:
    """Return the tables by CSV name, with the sentences that the page shows in them."""
    get_table = all_series[0].tables.get_table

    def label_table(
        name: str, /, **describers: Callable[[ReleasedSeries, ReleasedRow], str]
    ) -> ReleasedTable:
        pairs = [(series, row) for series in all_series for row in series.get_rows(name)]
        labels = {column: [describe(*pair) for pair in pairs] for column, describe in describers.items()}
        return get_table(name).add_labels(**labels)

    get_cluster_key = itemgetter("series", "k", "cluster")
    weather_phrases = defaultdict(list)
    for row in get_table("cluster_weather"):
        weather_phrases[get_cluster_key(row)].append(f"{row['variable']} {row['mean']}")
    rule_by_cluster = {get_cluster_key(row): row["rule"] for series in all_series for row in series.rules}
    statistics = _stack_tables(get_table("cluster_counts"), get_table("cluster_weather"))
    series_statistics = _stack_tables(get_table("count_statistics"), get_table("weather_statistics"))
    return {
        "series": label_table(
            "totals",
            peak=lambda series, _: findings.describe_peak(series, findings.get_leading_peak(series)),
            weather=lambda series, _: findings.get_verdict(series, "weather") or "not tested",
            rules=lambda series, _: f"{len(findings.list_supported_rules(series))} of {len(series.rules)}",
        ),
        "series_statistics": series_statistics.sort_rows("series"),
        "clusters": label_table(
            "clusters", weather=lambda _, row: "; ".join(weather_phrases[get_cluster_key(row)])
        ),
        "cluster_statistics": statistics.add_labels(
            rule=[rule_by_cluster.get(get_cluster_key(row)) for row in statistics]
        ).sort_rows("series", "k", "cluster"),
        "rules": label_table(
            "rules",
            verdict=lambda _, rule: findings.describe_rule_verdict(rule),
            cluster_size=findings.describe_rule_cluster,
            timing=lambda _, rule: findings.describe_rule_timing(rule),
        ),
        "seasonal_null": label_table(
            "null_tests",
            name=lambda _, row: f"{row['headline'].capitalize()} {row['rule']}",
            reference=lambda _, row: row["problem"] or _NULL_REFERENCES[row["headline"]],
            outcome_text=lambda _, row: row["verdict"] or "not tested",
        ),
        "seasonal_k_votes": get_table("k_votes"),
        **{name: label_table(name, peak=findings.describe_peak) for name in ("peaks", "trend_peaks")},
        **{
            name: get_table(name)
            for name in ("silhouettes", "yearly_bounds", "risks", "trend_risks", "correlations")
        },
    }


def _build_blocks(
    series: ReleasedSeries, figures: Mapping[str, ReleasedFigure], settings: Mapping[str, Any]
) -> _Blocks:
    blocks: _Blocks = defaultdict(list)

    def add_text(position: str, text: str) -> None:
        if text:
            blocks[position].append({"text": text})

    def add_figure(position: str, name: str, fallback: str = "") -> None:
        if name in figures:
            blocks[position].append({"figure": f"{series.number}-{name}", "text": figures[name].title_text})
        else:
            add_text(position, fallback)

    for position, (headline, caveat) in _CAVEATS.items():
        if findings.lacks_support(series, headline):
            add_text(position, caveat)
    add_text("clusters", findings.describe_k_stability(series))
    k_range = (settings["min_clusters"], settings["max_clusters"])
    if not settings["clusters"] and len(set(k_range)) > 1 and series.totals.numbers["k"] in k_range:
        add_text("clusters", "The best k is at the edge of the range that was searched.")
    add_figure("clusters", "silhouettes")
    if exclusions := findings.describe_excluded_periods(series.totals):
        add_text("counts", f"{series.period.capitalize()}s left out: {exclusions}. None was treated as zero.")
    for name in ("counts", "associations", "weather"):
        add_figure(name, name)
    if series.variables and settings["map_sample"] >= MIN_MAPPED_PERIODS:
        add_figure("map", "map", "The t-SNE map is withheld, because most periods are in redacted cells.")
    for name in (rule["rule"] for rule in series.rules[:_MAX_ILLUSTRATED_RULES]):
        reason = "are withheld, because redaction would remove most of the cluster."
        add_figure("rules", f"histograms-{name}", f"The histograms of rule {name} {reason}")
        add_figure("rules", f"bounds-{name}", f"The yearly bounds of rule {name} {reason}")
    if len(series.rules) > _MAX_ILLUSTRATED_RULES:
        patterns = f"figures/{series.number}-histograms-RULE.svg and figures/{series.number}-bounds-RULE.svg"
        add_text("rules", f"The figures of the other rules are {patterns}, unless they are withheld.")
    return dict(blocks)


def build_report(
    all_series: Sequence[ReleasedSeries],
    skipped: ReleasedTable,
    exclusions: Sequence[ReleasedTable],
    notes: list[str],
    settings: Mapping[str, Any],
) -> Report:
    figures: dict[str, ReleasedFigure] = {}
    blocks = {}
    for series in all_series:
        series_figures = draw_figures(series)
        figures |= {f"{series.number}-{name}": figure for name, figure in series_figures.items()}
        blocks[series.number] = _build_blocks(series, series_figures, settings)
    series_titles = {
        series.number: f"{series.number}. {truncate_text(series.title, _MAX_NAME_LENGTH)}"
        for series in all_series
    }
    tables = {
        name: table.add_labels(series_title=[series_titles[number] for number in table.text["series"]])
        for name, table in _build_tables(all_series).items()
    }
    has_weather = bool(all_series[0].variables)
    statistics = tables["cluster_statistics"]
    values = {
        "page_tables": tables,
        "has_weather": has_weather,
        "rule_statistics": statistics.select_rows(np.asarray(statistics.values["rule"].notna())),
        "skipped": skipped,
        "notes": notes,
        "first_blocks": blocks.pop("1"),
        "series_titles": series_titles,
    }
    return Report(
        settings,
        findings.build_overview(all_series, skipped, exclusions, settings),
        "analyses/seasonal/report/report.html",
        values=values,
        datasets={"blocks": blocks},
        figures=figures,
        tables={
            name: tables[name].select_columns("site", "outcome", *columns.split())
            for name, columns in _CSV_COLUMNS.items()
            if has_weather or name in _TABLES_WITHOUT_WEATHER
        },
    )
