"""Compare each headline of a series with its null reference.

Clusters and rules of thumb are claims about the weather, so they are supported only if the test of a weather
effect is. Without a weather effect, that test's level bounds the error rate of all three, so their own
tests use the conventional, uncorrected level.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from caretrail.analyses.seasonal.calendar_tests import (
    CalendarAdjustedTest,
    Significance,
    UntestableError,
    compute_season_significance,
    compute_weather_significance,
)
from caretrail.analyses.seasonal.periods import YEAR_DAYS
from caretrail.analyses.seasonal.series import Series, standardise_columns
from caretrail.analyses.seasonal.settings import MAX_RESAMPLED_PERIODS, SeasonalSettings
from caretrail.arrays import Array, map_in_threads
from caretrail.kernels.ward import link_ward_points
from caretrail.reporting.released_table import Row
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE, compare_with_null

_SECONDARY_LEVEL = 0.05
_STRATA_PER_YEAR = 24
_NULL_STREAM = 1


class HeldOutRule(NamedTuple):
    """`match_mask` marks the periods that met the rule of their fold. `has_raised_rate` is `lower` > 1."""

    match_mask: Array
    has_raised_rate: bool


def compute_explained_share(points: Array, k: int) -> float:
    """Return the share of the sum of squares of [point, dimension] that lies between Ward's k clusters."""
    costs = np.sort(link_ward_points(points.T.copy(), np.ones(len(points)))[1])
    total = costs.sum()
    return float(costs[1 - k :].sum() / total) if total > 0 else 0.0


def permute_within_season(series: Series, rng: np.random.Generator) -> Array:
    """Permute the scaled counts within each half month of the year, or each month for monthly counts."""
    if series.period == "month":
        strata = series.months % 12
    else:
        strata = (series.times % YEAR_DAYS / YEAR_DAYS * _STRATA_PER_YEAR).astype(int)
    shuffled_order = np.lexsort((rng.random(len(strata)), strata))
    permuted = np.empty_like(series.scaled_counts)
    permuted[np.argsort(strata, kind="stable")] = series.scaled_counts[shuffled_order]
    return permuted


def _compare_clusters(series: Series, k: int, settings: SeasonalSettings) -> Row:
    rng = np.random.default_rng([settings.seed, _NULL_STREAM])
    sample = np.sort(rng.permutation(len(series.counts))[:MAX_RESAMPLED_PERIODS])
    weather = series.weather.to_numpy()

    def compute_statistic(counts: Array) -> float:
        features = np.column_stack([counts[sample], weather[sample]])
        return compute_explained_share(standardise_columns(features), k)

    null_counts = [permute_within_season(series, rng) for _ in range(settings.null_runs)]
    null_values = map_in_threads(compute_statistic, null_counts)
    comparison = compare_with_null(compute_statistic(series.scaled_counts), null_values, _SECONDARY_LEVEL)
    return comparison._asdict() | {"periods": len(sample), "level": _SECONDARY_LEVEL}


def _build_row(series: Series, significance: Significance, level: float) -> Row:
    return {
        "periods": len(series.counts),
        "observed": significance.statistic,
        "p_value": significance.p_value,
        "level": level,
        "verdict": STRUCTURE if significance.p_value < level else NO_STRUCTURE,
    }


def _compare_weather_headlines(
    series: Series, k: int, rules: Mapping[str, HeldOutRule], level: float, settings: SeasonalSettings
) -> list[Row]:
    test = CalendarAdjustedTest(series)
    weather_row = _build_row(series, compute_weather_significance(test, series.weather.to_numpy()), level)
    dependent_rows = [{"headline": "clusters"} | _compare_clusters(series, k, settings)]
    for name, rule in rules.items():
        significance = test.compute_significance(rule.match_mask.astype(float))
        row = _build_row(series, significance, _SECONDARY_LEVEL)
        if not rule.has_raised_rate:
            row["verdict"] = NO_STRUCTURE
        dependent_rows.append({"headline": "rule", "rule": name} | row)
    if weather_row["verdict"] == NO_STRUCTURE:
        dependent_rows = [row | {"verdict": NO_STRUCTURE} for row in dependent_rows]
    return [{"headline": "weather"} | weather_row, *dependent_rows]


def compare_season_with_null(series: Series, level: float) -> Row:
    """Return the season's row of `seasonal_null`. `level` is corrected for the number of series."""
    try:
        return {"headline": "season"} | _build_row(series, compute_season_significance(series), level)
    except UntestableError as error:
        return {"headline": "season", "problem": str(error)}


def compare_weather_with_null(
    series: Series, k: int, rules: Mapping[str, HeldOutRule], level: float, settings: SeasonalSettings
) -> list[Row]:
    """Return the other rows of `seasonal_null` for a series with weather."""
    try:
        return _compare_weather_headlines(series, k, rules, level, settings)
    except UntestableError as error:
        keys = [{"headline": "weather"}, {"headline": "clusters"}]
        keys += [{"headline": "rule", "rule": name} for name in rules]
        return [key | {"problem": str(error)} for key in keys]
