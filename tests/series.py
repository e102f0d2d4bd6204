"""Generators of daily case counts and weather, for tests of `find_seasonal_patterns`."""

import numpy as np
import pandas as pd

import caretrail

_DEFAULT_SETTINGS = {"outcome": "cases", "weather": "temp,humidity", "map_sample": 0, "quiet": True}


def draw_series(
    seed,
    day_count=1461,
    *,
    peak_day=200,
    mean=8,
    amplitude=0.5,
    temperature_effect=0.0,
    alpha=0.2,
    start="2004-01-01",
):
    """Draw negative binomial counts with dispersion `alpha`, or Poisson counts if it is 0.

    The log rate is a yearly cosine of `amplitude` with its maximum on `peak_day`, plus `temperature_effect`
    per degree above the seasonal temperature.
    """
    rng = np.random.default_rng(seed)
    dates = pd.date_range(start, periods=day_count)
    days = (dates - pd.Timestamp(dates[0].year, 1, 1)).days.to_numpy() + 1
    temperature_anomaly = rng.normal(0, 5, day_count)
    rate = mean * np.exp(
        amplitude * np.cos(2 * np.pi * (days - peak_day) / 365.25) + temperature_effect * temperature_anomaly
    )
    if alpha:
        rate *= rng.gamma(1 / alpha, alpha, day_count)
    return pd.DataFrame(
        {
            "date": dates,
            "cases": rng.poisson(rate),
            "temp": (5 + 15 * np.cos(2 * np.pi * (days - 200) / 365.25) + temperature_anomaly).round(2),
            "humidity": rng.normal(70, 10, day_count).round(2),
        }
    )


def run_seasonal_analysis(series, events=None, **settings):
    return caretrail.find_seasonal_patterns(series, events, **_DEFAULT_SETTINGS | settings)


def get_label_groups(labels):
    """Return the set of row indices of each label, to compare clusterings regardless of numbering."""
    return set(map(frozenset, pd.Series(labels).groupby(np.asarray(labels)).indices.values()))


def draw_weather_series(seed, day_count):
    """Draw a series with four weather variables."""
    series = draw_series(seed, day_count, temperature_effect=0.03, start="1930-01-01")
    rng = np.random.default_rng([seed, 1])
    dew_point = series["temp"] - (100 - series["humidity"]) / 5 + rng.normal(0, 1, day_count)
    pressure = 1000 - series["temp"] / 2 + rng.normal(0, 7, day_count)
    return series.assign(dew_point=dew_point.round(2), pressure=pressure.round(2))
