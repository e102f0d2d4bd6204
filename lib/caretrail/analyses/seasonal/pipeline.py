"""The stages of the seasonal analysis, in the order of the paper's section 2."""

from collections import defaultdict
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from caretrail.analyses.context import AnalysisOutput, InputTable, RunContext, run_analysis, select_paths
from caretrail.analyses.seasonal import schema
from caretrail.analyses.seasonal.associations import compute_correlation_rows, compute_map_coordinates
from caretrail.analyses.seasonal.clusters import (
    Cluster,
    compute_centre_sd,
    compute_column_statistics,
    compute_yearly_bounds,
    describe_clusters,
)
from caretrail.analyses.seasonal.inputs import build_metadata, read_inputs
from caretrail.analyses.seasonal.k_selection import count_silhouette_votes, select_clusterings
from caretrail.analyses.seasonal.models import compute_peak_rows, compute_risk_rows
from caretrail.analyses.seasonal.null_comparison import (
    HeldOutRule,
    compare_season_with_null,
    compare_weather_with_null,
)
from caretrail.analyses.seasonal.result import SeasonalResult
from caretrail.analyses.seasonal.rules import build_range_rows, compute_rule_ranges, describe_rule, match_rule
from caretrail.analyses.seasonal.series import Series
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.analyses.seasonal.trend_models import compute_trend_peak_row, compute_trend_risk_rows
from caretrail.analyses.seasonal.validation import compute_held_out_row, match_held_out_periods
from caretrail.arrays import Array
from caretrail.config.study_file import resolve_settings
from caretrail.reporting.released_table import Row
from caretrail.results.schema import ArrowTables, TableSchema, build_table
from caretrail.stats.null_reference import NULL_TEST_LEVEL
from caretrail.storage.path import PathLike


def find_seasonal_patterns(
    series: InputTable | None = None,
    events: InputTable | None = None,
    patients: InputTable | None = None,
    *,
    config: PathLike | None = None,
    **settings: object,
) -> SeasonalResult:
    """Cluster days, weeks or months by a count and the weather, and time the count's seasonal peak.

    Parameters
    ----------
    series
        A table of `date`, counts, weather and optionally `site`: a path, URI, pandas frame or Spark frame.
    events
        An optional table of `patient_id`, `date` and `code`, in the same forms. The counts are then those of
        its patients with the `codes`, and `series` needs only the weather, or is None without any.
    patients
        An optional table of the patients whose `events` are counted, with the columns that eligibility uses.
    config
        A study file. Keyword arguments override its settings.
    **settings
        Any setting of docs/settings.md. `outcome` or `codes` is required: for example
        `outcome="cases", weather=["temp", "humidity"]`. If `out` is set, the result is saved there.

    Returns
    -------
    SeasonalResult

    Raises
    ------
    InputError
        If the input or a setting is invalid.
    """
    inputs = {"series": series, "events": events, "patients": patients}
    run_settings = resolve_settings(SeasonalSettings, "seasonal", config, settings | select_paths(inputs))
    return run_analysis(SeasonalResult, run_settings, inputs, _analyse_inputs)


class _TableBuilder:
    """Accumulates the rows of the output tables, one series at a time."""

    def __init__(self) -> None:
        self._parts: dict[str, list[pa.Table]] = defaultdict(list)

    def add_rows(
        self, table: TableSchema, series: Series, rows: pd.DataFrame | list[Row], **columns: Any
    ) -> None:
        frame = pd.DataFrame(rows).assign(**series.key, **columns)
        self._parts[table.name].append(build_table(table, frame)[table.name])

    def build_tables(self) -> ArrowTables:
        tables = schema.REQUIRED + [table for table in schema.OPTIONAL if table.name in self._parts]
        return {
            table.name: pa.concat_tables(self._parts[table.name] or build_table(table, []).values())
            for table in tables
        }


class _ClusteredSeries(NamedTuple):
    series: Series
    k: int | None  # None without weather
    days: pd.DataFrame  # the columns of `days` that clustering determines
    rules: dict[str, HeldOutRule]


def _analyse_inputs(context: RunContext[SeasonalSettings]) -> AnalysisOutput:
    settings = context.settings
    inputs = read_inputs(context)
    tables = _TableBuilder()
    # These matrices have few columns. BLAS threads would only slow them, and could change their last digits.
    with threadpool_limits(1, "blas"):
        with context.progress.track_stage("clusters", "Clustering, and testing rules of thumb"):
            clustered = [_cluster_series(series, settings, tables) for series in inputs.usable_series]
        if settings.null_runs:
            with context.progress.track_stage("null", "Comparing with null references"):
                level = NULL_TEST_LEVEL / len(clustered)
                for series, k, _, rules in clustered:
                    tables.add_rows(schema.SEASONAL_NULL, series, [compare_season_with_null(series, level)])
                    if k:
                        comparisons = compare_weather_with_null(series, k, rules, level, settings)
                        votes = count_silhouette_votes(series, settings)
                        tables.add_rows(schema.SEASONAL_NULL, series, comparisons)
                        tables.add_rows(schema.SEASONAL_K_VOTES, series, votes)
        with context.progress.track_stage("models", "Fitting seasons and risks"):
            expected_counts = [_fit_regressions(series, settings, tables) for series in inputs.usable_series]
        with context.progress.track_stage("map", "Mapping by t-SNE"):
            for (series, _, days, _), expected in zip(clustered, expected_counts, strict=True):
                x, y = compute_map_coordinates(series, settings).T
                tables.add_rows(schema.DAYS, series, days, expected=expected, tsne_x=x, tsne_y=y)
    selected_ks = (clustering.k for clustering in clustered)
    for series, skip_reason in inputs.series_with_skip_reasons:
        row = {"period": series.period, "periods": len(series.counts), "cases": int(series.counts.sum())}
        row |= {"k": None if skip_reason else next(selected_ks), "problem": skip_reason}
        tables.add_rows(schema.SERIES, series, [row | series.exclusion_counts])
    return AnalysisOutput(build_metadata(inputs, settings), tables.build_tables())


def _cluster_series(series: Series, settings: SeasonalSettings, tables: _TableBuilder) -> _ClusteredSeries:
    dates = pd.DataFrame({"date": series.dates})
    for name, column in series.weather.items():
        tables.add_rows(schema.DAY_WEATHER, series, dates, variable=name, value=column)
    if series.denominators is not None:
        tables.add_rows(schema.DAY_DENOMINATORS, series, dates, denominator=series.denominators)
    statistics = compute_column_statistics(series.features, series.feature_names)
    tables.add_rows(schema.SERIES_STATISTICS, series, statistics)
    days = dates.assign(count=series.counts.astype(int))
    if not settings.weather:
        return _ClusteredSeries(series, None, days, {})

    silhouette_rows, labels_by_k = select_clusterings(series, settings)
    tables.add_rows(schema.SILHOUETTES, series, silhouette_rows)
    for k, labels in labels_by_k.items():
        tables.add_rows(schema.DAY_CLUSTERS, series, dates, k=k, cluster=labels)
    clusters = describe_clusters(series, labels_by_k, settings)
    rule_columns, rules = _derive_rules(series, clusters, tables)
    cluster_rows = []
    statistics_rows = []
    for cluster in clusters:
        cluster_rows.append(cluster.key | cluster.row | rule_columns.get(cluster.member_mask.tobytes(), {}))
        statistics = compute_column_statistics(series.features[cluster.member_mask], series.feature_names)
        statistics_rows += [cluster.key | row for row in statistics]
    tables.add_rows(schema.SEASONAL_CLUSTERS, series, cluster_rows)
    tables.add_rows(schema.CLUSTER_STATISTICS, series, statistics_rows)
    k, labels = next(iter(labels_by_k.items()))  # The chosen k comes first, also in `clusters`.
    is_high = [clusters[label - 1].row["high"] for label in labels]
    return _ClusteredSeries(series, k, days.assign(cluster=labels, high=is_high), rules)


def _derive_rules(
    series: Series, clusters: list[Cluster], tables: _TableBuilder
) -> tuple[dict[bytes, Row], dict[str, HeldOutRule]]:
    """Add a rule for each distinct high-incidence cluster.

    Returns the rules' columns of `seasonal_clusters` by the bytes of `member_mask`, and the rules by name.
    """
    clusters = [cluster for cluster in clusters if cluster.row["high"] and cluster.first_k == cluster.k]
    weather = series.weather.to_numpy()
    rule_columns = {}
    rules = {}
    match_masks, test_masks = match_held_out_periods(series, clusters)
    for cluster, match_mask, test_mask in zip(clusters, match_masks, test_masks, strict=True):
        name = f"{cluster.k}.{cluster.number}"
        ranges = compute_rule_ranges(weather, cluster.member_mask)
        range_rows = build_range_rows(series, cluster.member_mask, ranges)
        meets_rule = match_rule(weather, ranges)
        row = cluster.key | compute_held_out_row(series, match_mask, test_mask)
        row |= {"matched": meets_rule.sum(), "coverage": meets_rule[cluster.member_mask].mean()}
        yearly_bounds = compute_yearly_bounds(series, cluster)
        tables.add_rows(schema.RULES, series, [row], rule=name, words=describe_rule(range_rows))
        tables.add_rows(schema.RULE_RANGES, series, range_rows, rule=name)
        tables.add_rows(schema.YEARLY_BOUNDS, series, yearly_bounds, rule=name)
        centre_sd = compute_centre_sd(yearly_bounds, cluster.row["centre_day"])
        rule_columns[cluster.member_mask.tobytes()] = {"rule": name, "centre_sd": centre_sd}
        rules[name] = HeldOutRule(match_mask, has_raised_rate=(row.get("lower") or 0) > 1)
    return rule_columns, rules


def _fit_regressions(series: Series, settings: SeasonalSettings, tables: _TableBuilder) -> Array | None:
    """Add the peaks, risks and correlations, and return the expected counts of model A."""
    peak_rows, expected_counts = compute_peak_rows(series)
    tables.add_rows(schema.PEAKS, series, peak_rows)
    tables.add_rows(schema.TREND_PEAKS, series, [compute_trend_peak_row(series, settings)])
    tables.add_rows(schema.TREND_RISKS, series, compute_trend_risk_rows(series, settings))
    risk_rows = compute_risk_rows(series, settings.risk_units)
    tables.add_rows(schema.RISKS, series, [row for row in risk_rows if row["model"] == "B"])
    tables.add_rows(schema.ADJUSTED_RISKS, series, [row for row in risk_rows if row["model"] != "B"])
    tables.add_rows(schema.CORRELATIONS, series, compute_correlation_rows(series))
    return expected_counts
