"""Classify new or forecast periods against a saved result, by their weather alone."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from caretrail.analyses.context import InputTable
from caretrail.analyses.seasonal import schema
from caretrail.analyses.seasonal.periods import check_period, compute_spans
from caretrail.analyses.seasonal.reading import NO_DATE, NO_SITE, SeriesTable, read_series_table
from caretrail.analyses.seasonal.rules import match_rule
from caretrail.analyses.seasonal.series import build_lagged_weather, standardise_columns
from caretrail.analyses.seasonal.settings import READ_SETTINGS, SeasonalSettings
from caretrail.errors import InputError, format_setting, suggest_name
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.reporting.released_table import Row
from caretrail.results.result import Result
from caretrail.storage.path import StoragePath
from caretrail.storage.scratch import open_scratch_directory


def classify_periods(result: Result, periods: InputTable, overrides: Mapping[str, object]) -> pd.DataFrame:
    if unknown_name := min(overrides.keys() - READ_SETTINGS, default=None):
        raise InputError(
            f"classify takes no setting {unknown_name!r}.{suggest_name(unknown_name, READ_SETTINGS)}"
        )
    if not result.run["settings"]["weather"]:
        raise InputError(f"classify needs a result of a run with {format_setting('weather')}.")
    setting_values = {name: result.run["settings"][name] for name in ("weather", "lags", *READ_SETTINGS)}
    setting_values |= {name: value for name, value in overrides.items() if value is not None}
    settings = SeasonalSettings.from_values(setting_values)
    saved_ranges: dict[str, list[float]] = defaultdict(list)
    for row in result.read_arrow("series_statistics").to_pylist():
        if row["variable"] in settings.variables:
            column, _ = settings.variables[row["variable"]]
            saved_ranges[column] += [row["minimum"], row["maximum"]]
    with open_scratch_directory(StoragePath.from_path(tempfile.gettempdir())) as scratch:
        table = read_series_table(periods, [], settings, SparkExecutor(settings, scratch), saved_ranges)
    excluded_counts = {step["step"]: step["rows_left_out"] for step in table.cohort_flow}
    if invalid_count := excluded_counts[NO_DATE.step] + excluded_counts[NO_SITE.step]:
        raise InputError(f"{invalid_count:,} of the rows of {table.label} have no date, or no site.")
    return schema.CLASSIFIED.convert_frame(pd.concat(_classify_sites(result, table, settings))).to_pandas()


def _select_saved_series(saved_rows: list[Row], site: str, label: str) -> list[Row]:
    """Return the rows of `series` at `site`. A single saved site applies if either table has no sites."""
    if rows := [row for row in saved_rows if normalize_label(row["site"] or "") == normalize_label(site)]:
        return rows
    sites = sorted({row["site"] or "" for row in saved_rows})
    if len(sites) == 1 and "" in (site, sites[0]):
        return saved_rows
    if site:
        raise InputError(f"{label} has the site {site!r}, which the result lacks.{suggest_name(site, sites)}")
    hint = f"Name it with {format_setting('site_column')}."
    raise InputError(f"{label} needs a column of sites, as the result has several. {hint}")


def _classify_sites(result: Result, table: SeriesTable, settings: SeasonalSettings) -> Iterator[pd.DataFrame]:
    saved_rows = [row for row in result.read_arrow("series").to_pylist() if not row["problem"]]
    for site in table.frame.index.unique(0):
        frame = table.frame.loc[site]
        days = frame.index.to_numpy()
        for row in _select_saved_series(saved_rows, site, table.label):
            check_period(days, row["period"], table.label)
            ordinals, _, _ = compute_spans(days, row["period"])
            weather = build_lagged_weather(frame, ordinals, settings).dropna()
            classified = _classify_weather(result, row, weather).reindex(range(len(days)))
            site_name = row["site"] or site or None
            yield classified.assign(site=site_name, outcome=row["outcome"], date=days.astype("M8[D]"))


def _classify_weather(result: Result, series_row: Row, weather: pd.DataFrame) -> pd.DataFrame:
    """Classify each row of `weather` by its √n nearest neighbours among the n saved periods of a series."""

    def read_series_rows(table_name: str) -> pd.DataFrame:
        frame = result.read_arrow(table_name).to_pandas()
        is_site = frame["site"].fillna("") == (series_row["site"] or "")
        return frame[is_site & (frame["outcome"] == series_row["outcome"])]

    days = read_series_rows("days")
    saved_weather = read_series_rows("day_weather").pivot(index="date", columns="variable", values="value")
    saved = saved_weather[weather.columns].to_numpy()
    new = weather.to_numpy()
    ranks = range(1, round(np.sqrt(len(saved))) + 1)
    _, neighbours = KDTree(standardise_columns(saved)).query(standardise_columns(new, saved), ranks)
    labels = days["cluster"].to_numpy()[neighbours]
    votes = np.column_stack([(labels == label).sum(axis=1) for label in range(1, series_row["k"] + 1)])
    clusters = 1 + votes.argmax(axis=1)
    matched_rules: list[list[str]] = [[] for _ in new]
    for rule, rows in read_series_rows("rule_ranges").groupby("rule", sort=False):
        ranges = rows.set_index("variable").loc[weather.columns, ["lower", "upper"]]
        ranges = ranges.fillna({"lower": -np.inf, "upper": np.inf})
        for index in np.flatnonzero(match_rule(new, ranges.to_numpy().T)):
            matched_rules[index].append(str(rule))
    columns = {
        "cluster": clusters,
        "high": np.isin(clusters, days.loc[days["high"], "cluster"]),
        "high_share": days["high"].to_numpy()[neighbours].mean(axis=1),
        "expected": days["count"].to_numpy()[neighbours].mean(axis=1),
        "rules": [" ".join(rules) for rules in matched_rules],
        "unprecedented": ((new < saved.min(axis=0)) | (new > saved.max(axis=0))).any(axis=1),
    }
    return pd.DataFrame(columns, weather.index).astype({"high": object, "unprecedented": object})
