"""Linear, logistic and Cox regression. Each `design` is [stay, term], with full rank and no intercept."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from caretrail.arrays import Array

# Under separation, each Newton step adds about 1 to a log ratio. The limit must be reached before the
# fitted probabilities round to 0 or 1, which would look like convergence.
_MAX_ITERATIONS = 25
_MAX_STEP_HALVINGS = 30
_TOLERANCE = 1e-8
_Derivatives = tuple[float, Array, Array]  # the log-likelihood, the score and the information matrix


class Fit(NamedTuple):
    coefficients: Array
    covariance: Array
    residual_df: int | None = None  # None if the tests use the normal distribution


def _add_intercept(design: Array) -> Array:
    return np.column_stack([design, np.ones(len(design))])


def _maximize_likelihood(compute_derivatives: Callable[[Array], _Derivatives], term_count: int) -> Fit | None:
    """Run Newton's method with step halving. Return None if the likelihood has no finite maximum."""
    coefficients = np.zeros(term_count)
    with np.errstate(all="ignore"):
        log_likelihood, score, information = compute_derivatives(coefficients)
        for _ in range(_MAX_ITERATIONS):
            if not np.isfinite(information).all() or np.linalg.matrix_rank(information) < term_count:
                return None
            covariance = np.linalg.inv(information)
            step = covariance @ score
            if abs(step).max() < _TOLERANCE:
                return Fit(coefficients + step, covariance)
            min_log_likelihood = log_likelihood - _TOLERANCE * (1 + abs(log_likelihood))
            for _ in range(_MAX_STEP_HALVINGS):
                log_likelihood, score, information = compute_derivatives(coefficients + step)
                if np.isfinite(log_likelihood) and log_likelihood >= min_log_likelihood:
                    break
                step /= 2
            coefficients += step
    return None


def fit_linear(design: Array, values: Array) -> Fit | None:
    """Fit least squares, with the HC1 covariance since groups differ in size and in variance."""
    design = _add_intercept(design)
    residual_df = len(design) - design.shape[1]
    inverse_gram = np.linalg.inv(design.T @ design)
    coefficients = inverse_gram @ (design.T @ values)
    residuals = values - design @ coefficients
    if np.ptp(values) == 0 or residuals.std() <= _TOLERANCE * values.std():
        return None
    influence = (design * residuals[:, None]) @ inverse_gram
    return Fit(coefficients, influence.T @ influence * len(design) / residual_df, residual_df)


def fit_logistic(design: Array, events: Array) -> Fit | None:
    design = _add_intercept(design)

    def compute_derivatives(coefficients: Array) -> _Derivatives:
        log_odds = design @ coefficients
        risks = special.expit(log_odds)
        log_likelihood = events @ log_odds - np.logaddexp(0, log_odds).sum()
        return log_likelihood, design.T @ (events - risks), (design.T * (risks * (1 - risks))) @ design

    return _maximize_likelihood(compute_derivatives, design.shape[1])


def fit_cox(design: Array, events: Array, times: Array) -> Fit | None:
    """Fit proportional hazards, with Efron's method for ties.

    The j-th of d tied events, from 0, has the denominator: the risk set's sum of hazards, less j / d of the
    sum over those events. Cumulative sums over the distinct times make each iteration linear in the stays.
    """
    distinct_times, time_index = np.unique(times, return_inverse=True)
    time_count = len(distinct_times)
    event_times = np.sort(time_index[events > 0])
    tie_ranks = np.arange(len(event_times)) - event_times.searchsorted(event_times)
    tie_fractions = tie_ranks / np.bincount(event_times)[event_times]

    def sum_risk_sets(values: Array) -> Array:
        at_risk = np.bincount(time_index, values, time_count)[::-1].cumsum()[::-1]
        tied = np.bincount(time_index, values * events, time_count)
        return at_risk[event_times] - tie_fractions * tied[event_times]

    def compute_derivatives(coefficients: Array) -> _Derivatives:
        log_hazards = design @ coefficients
        log_hazards -= log_hazards.max()
        hazards = np.exp(log_hazards)
        denominators = sum_risk_sets(hazards)
        means = np.column_stack([sum_risk_sets(hazards * column) / denominators for column in design.T])
        baseline = np.bincount(event_times, 1 / denominators, time_count).cumsum()
        tie_corrections = np.bincount(event_times, tie_fractions / denominators, time_count)
        expected = hazards * (baseline[time_index] - events * tie_corrections[time_index])
        log_likelihood = events @ log_hazards - np.log(denominators).sum()
        information = (design.T * expected) @ design - means.T @ means
        return log_likelihood, design.T @ (events - expected), information

    return _maximize_likelihood(compute_derivatives, design.shape[1])
