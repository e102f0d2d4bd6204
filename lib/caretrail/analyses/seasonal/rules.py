"""A high-incidence cluster's rule of thumb: a range of each weather variable, and its description."""

import numpy as np

from caretrail.analyses.seasonal.series import Series
from caretrail.arrays import Array
from caretrail.reporting.released_table import Row

_CLUSTER_PERCENTILES = (10, 90)
_SERIES_TAIL_PERCENTILES = (5, 95)
_LEVEL_BY_MAX_RANK = {0.1: "very low", 0.35: "low", 0.65: "usual", 0.9: "high", np.inf: "very high"}
_MIN_REPORTED_ANOMALY = 0.5  # in standard deviations within a calendar month


def compute_rule_ranges(weather: Array, member_mask: Array) -> Array:
    """Return [lower or upper, variable]: the middle 80% of the members, rounded outwards for readability.

    A bound in the tail of all periods is infinite: a day hotter than a heat wave still meets its rule.
    """
    lower, upper = np.percentile(weather[member_mask], _CLUSTER_PERCENTILES, axis=0)
    lower_tail, upper_tail = np.percentile(weather, _SERIES_TAIL_PERCENTILES, axis=0)
    weather_sd = weather.std(axis=0)
    scale = 10.0 ** -np.floor(np.log10(np.where(weather_sd > 0, weather_sd, 1) / 5))
    lower = np.where(lower <= lower_tail, -np.inf, np.floor(np.round(lower * scale, 6)) / scale)
    upper = np.where(upper >= upper_tail, np.inf, np.ceil(np.round(upper * scale, 6)) / scale)
    return np.array([lower, upper])


def match_rule(weather: Array, ranges: Array) -> Array:
    return ((ranges[0] <= weather) & (weather <= ranges[1])).all(axis=1)


def build_range_rows(series: Series, member_mask: Array, ranges: Array) -> list[Row]:
    """Return the rows of `rule_ranges`. `anomaly` compares each period with the same month of all years."""
    weather = series.weather
    anomalies = weather - weather.groupby(series.months % 12).transform("mean")
    anomaly_sd = anomalies.std().where(anomalies.std() > 1e-9 * weather.std())
    mean_anomalies = anomalies[member_mask].mean() / anomaly_sd
    median_ranks = weather.rank(pct=True)[member_mask].median()
    return [
        {
            "variable": name,
            "lower": None if np.isinf(lower) else lower + 0.0,  # The addition turns -0.0 into 0.0.
            "upper": None if np.isinf(upper) else upper + 0.0,
            "level": next(level for rank, level in _LEVEL_BY_MAX_RANK.items() if median_ranks[name] < rank),
            "anomaly": mean_anomalies[name],
        }
        for name, (lower, upper) in zip(weather.columns, ranges.T, strict=True)
    ]


def _describe_range(row: Row) -> str:
    bounds = (row["lower"], row["upper"])
    lower, upper = ("" if bound is None else f"{bound:.10g}".replace("-", "−") for bound in bounds)
    if lower and upper:
        limits = lower if lower == upper else f"from {lower} to {upper}"
    else:
        limits = f"{lower} or more" if lower else f"{upper} or less"
    level = row["level"]
    if abs(row["anomaly"]) >= _MIN_REPORTED_ANOMALY:
        direction = "high" if row["anomaly"] > 0 else "low"
        level += ", even" if direction in level else f", but {direction}"
        level += " for the time of year"
    return f"{row['variable']} is {limits} ({level})"


def describe_rule(range_rows: list[Row]) -> str:
    clauses = [_describe_range(row) for row in range_rows if (row["lower"], row["upper"]) != (None, None)]
    return " and ".join(clauses) or "any weather"
