"""Tests of a yearly harmonic, and of an effect beyond the calendar, that allow for dependent counts.

The negative binomial models take periods as independent and have no trend, so their p-values are too small
where counts are autocorrelated or drift. These tests regress the square root of the count by least squares.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.special import fdtrc, softmax, stdtr

from caretrail.analyses.seasonal.periods import YEAR_DAYS
from caretrail.analyses.seasonal.series import Series
from caretrail.arrays import Array

_MIN_MONTHS = 23  # Two years, less one incomplete month.
_MIN_CALENDAR_MONTHS = 4
_SEASON_TERM_COUNT = 4
_AUTOCORRELATIONS = np.sin(np.pi / 2 * (np.arange(40) + 0.5) / 40)
_HARMONIC_COUNT = 6
_MAX_TREND_SEGMENTS = 30
_MIN_BLOCKS = 8
_MIN_BLOCK_DAYS = 28
_TAIL_PERCENT = 10
_TOLERANCE = 1e-8


class UntestableError(Exception):
    """The series cannot support the test. The message is saved in the column `problem`."""


class Significance(NamedTuple):
    statistic: float
    p_value: float


def _build_harmonics(times: Array, harmonic_count: int) -> Array:
    angles = 2 * np.pi * np.outer(times, np.arange(1, harmonic_count + 1)) / YEAR_DAYS
    return np.column_stack([np.sin(angles), np.cos(angles)])


def compute_monthly_means(series: Series) -> pd.DataFrame:
    """Return the means of `sin`, `cos` and `response` (the root count less its weekday's mean) by month.

    The index counts months since 1970. A month with under half the median number of periods is excluded.
    """
    roots = pd.Series(np.sqrt(series.scaled_counts))
    periods = pd.DataFrame(_build_harmonics(series.times, 1), columns=["sin", "cos"])
    periods["response"] = roots - roots.groupby(series.weekdays).transform("mean")
    by_month = periods.groupby(series.months)
    return by_month.mean()[by_month.size() >= by_month.size().median() / 2]


def fit_harmonic_model(months: pd.DataFrame, autocorrelation: float) -> tuple[float, float]:
    """Fit a linear trend and one harmonic with AR(1) errors, by generalised least squares.

    Returns the harmonic's F statistic, and the restricted log likelihood up to a constant.
    """
    ordinals = months.index.to_numpy()
    trend = ordinals - ordinals[0]
    columns = np.column_stack([np.ones(len(months)), trend, months[["sin", "cos", "response"]]])
    correlations = np.append(0, autocorrelation ** np.diff(ordinals))
    scales = np.sqrt(1 - correlations**2)
    whitened = (columns - correlations[:, None] * np.roll(columns, 1, axis=0)) / scales[:, None]
    # R's last column splits the response's sum of squares among the terms, in order, and the residual.
    r_factor = np.linalg.qr(whitened, mode="r")
    squares = r_factor[:, -1] ** 2
    residual_sum = max(squares[-1], len(months) * _TOLERANCE**2)
    degrees_of_freedom = len(months) - _SEASON_TERM_COUNT
    statistic = squares[2:4].mean() / (residual_sum / degrees_of_freedom)
    log_determinant = np.log(scales).sum() + np.log(np.abs(r_factor.diagonal()[:-1])).sum()
    return float(statistic), float(-log_determinant - degrees_of_freedom / 2 * np.log(residual_sum))


def compute_season_significance(series: Series) -> Significance:
    """Return the F-test of the first yearly harmonic in the monthly means.

    Averaging absorbs overdispersion and short-term autocorrelation. AR(1) errors and a trend absorb the rest.
    A few years estimate the autocorrelation poorly, so the p-value is averaged over its posterior, with
    Jeffreys' prior on 0 to 1. The statistic is that of the most likely autocorrelation.
    """
    months = compute_monthly_means(series)
    if len(months) < _MIN_MONTHS or len(np.unique(months.index % 12)) < _MIN_CALENDAR_MONTHS:
        raise UntestableError(
            f"Telling a season from one long spell needs {_MIN_MONTHS} months of data, in "
            f"{_MIN_CALENDAR_MONTHS} or more calendar months."
        )
    fits = [fit_harmonic_model(months, autocorrelation) for autocorrelation in _AUTOCORRELATIONS]
    statistics, log_likelihoods = np.transpose(fits)
    p_values = fdtrc(2, len(months) - _SEASON_TERM_COUNT, statistics)
    p_value = float(softmax(log_likelihoods) @ p_values)
    return Significance(float(statistics[log_likelihoods.argmax()]), p_value)


def build_calendar_design(series: Series) -> Array:
    """Return [period, term]: the season, a trend with a knot each year, the weekday, the previous count."""
    span = np.ptp(series.times)
    segment_count = int(np.clip(round(span / YEAR_DAYS), 1, _MAX_TREND_SEGMENTS))
    positions = (series.times - series.times[0]) / span * segment_count
    trend = np.maximum(1 - np.abs(positions[:, None] - np.arange(segment_count + 1)), 0)
    if series.period == "month":
        season = np.eye(12)[series.months % 12]
    else:
        season = _build_harmonics(series.times, _HARMONIC_COUNT)
    weekdays = np.eye(7)[series.weekdays]
    previous = np.sqrt(np.nan_to_num(series.previous_counts))
    return np.column_stack([season, trend, weekdays, previous, np.isnan(series.previous_counts)])


class CalendarAdjustedTest:
    """A score test that an exposure predicts the count, given `build_calendar_design`.

    Both are replaced by their residuals on that design, so the test is valid if it fits either one. The
    products are summed in about √n blocks of consecutive periods. The variance of their mean includes the
    covariance of adjacent blocks, if that is positive.
    """

    def __init__(self, series: Series) -> None:
        self._basis = orth(build_calendar_design(series), rcond=_TOLERANCE)
        period_count, term_count = self._basis.shape
        block_count = int(min(np.sqrt(period_count), series.lengths.sum() / _MIN_BLOCK_DAYS))
        self._block_count = max(block_count, _MIN_BLOCKS)
        if period_count < 2 * term_count or series.lengths.sum() < _MIN_BLOCKS * _MIN_BLOCK_DAYS:
            raise UntestableError("The series is too short to separate the weather from the calendar.")
        self._blocks = np.arange(period_count) * self._block_count // period_count
        self._variance_inflation = period_count / (period_count - term_count)
        self._count_residuals = self._compute_residuals(np.sqrt(series.scaled_counts))

    def _compute_residuals(self, values: Array) -> Array:
        residuals = values - self._basis @ (self._basis.T @ values)
        if np.linalg.norm(residuals) <= _TOLERANCE * np.linalg.norm(values):
            return np.zeros(len(values))
        return residuals

    def compute_significance(self, exposure: Array) -> Significance:
        """Return Student's t on the block sums, and the one-sided p-value of a positive association."""
        sums = np.bincount(self._blocks, self._compute_residuals(exposure) * self._count_residuals)
        deviations = sums - sums.mean()
        adjacent_products = float(deviations[1:] @ deviations[:-1])
        sum_of_squares = deviations @ deviations + 2 * max(adjacent_products, 0)
        variance = self._variance_inflation * sum_of_squares / (self._block_count * (self._block_count - 1))
        if not variance > 0:
            return Significance(0.0, 1.0)
        statistic = float(sums.mean() / np.sqrt(variance))
        return Significance(statistic, float(stdtr(self._block_count - 1, -statistic)))


def compute_weather_significance(test: CalendarAdjustedTest, weather: Array) -> Significance:
    """Return the largest |t| over the columns of `weather` and their tails, with Bonferroni's p-value.

    The tails find an effect of extremes alone, or of both extremes, which has little linear trend.
    """
    lower, upper = np.percentile(weather, [_TAIL_PERCENT, 100 - _TAIL_PERCENT], axis=0)
    exposures = np.column_stack([weather - weather.mean(axis=0), weather < lower, weather > upper])
    statistics = [test.compute_significance(exposure).statistic for exposure in exposures.T]
    strongest = int(np.argmax(np.abs(statistics)))
    statistic, p_value = test.compute_significance(np.sign(statistics[strongest]) * exposures[:, strongest])
    return Significance(statistic, min(2 * len(statistics) * p_value, 1.0))
