"""Rate ratios, intervals and tests from Mantel-Haenszel sums."""

import numpy as np
import pandas as pd
from scipy.special import betainc, gammaln, ndtri, xlog1py, xlogy

from caretrail.arrays import Array
from caretrail.kernels.person_time import COUNT_SUMS, WEIGHT_SCALE


def _compute_log10_tail(min_successes: Array, trials: Array, probability: Array) -> Array:
    """Compute a binomial's upper tail, as a geometric series where it is below the smallest float."""
    failures = trials - min_successes
    tail = np.where(min_successes > 0, betainc(min_successes, failures + 1, probability), 1)
    log_first_term = gammaln(trials + 1) - gammaln(min_successes + 1) - gammaln(failures + 1)
    log_first_term += xlogy(min_successes, probability) + xlog1py(failures, -probability)
    term_ratio = failures / (min_successes + 1) * probability / (1 - probability)
    return np.where(tail > 1e-290, np.log10(tail), (log_first_term - np.log1p(-term_ratio)) / np.log(10))


def compute_log10_p(observed: Array, trials: Array, expected: Array) -> Array:
    """Test the exposed events, two-sided.

    Given each cell's events, those among the exposed are a sum of binomials. The test takes one binomial of
    the same mean, whose tails are no lighter (Hoeffding). Normal tails are far too light for rare pairs.
    """
    is_high = observed >= expected
    with np.errstate(divide="ignore", invalid="ignore"):
        probability = expected / trials
        tail = _compute_log10_tail(
            np.where(is_high, observed, trials - observed),
            trials,
            np.where(is_high, probability, 1 - probability),
        )
    return np.where(trials > 0, (tail + np.log10(2)).clip(max=0), 0)


def _compute_dispersion(
    numerator: Array, denominator: Array, variance: Array, exposed_variance: Array
) -> Array:
    """Return the sandwich variance of the log ratio over that of Greenland and Robins, or 1 if that is more.

    Their variance treats a cell's time as fixed. But an event moves its patient to the next disease count,
    and so ends their time in the cell, which matters if it has few patients. The sandwich variance is
    Σ D1 (T0 / T)² / numerator² + Σ D0 (T1 / T)² / denominator².
    """
    sandwich = (numerator - exposed_variance) / numerator**2
    sandwich += (denominator - variance + exposed_variance) / denominator**2
    return np.where(numerator * denominator > 0, np.fmax(sandwich * numerator * denominator / variance, 1), 1)


def compute_estimates(sums: Array, *, is_robust: bool) -> pd.DataFrame:
    """Return a frame of `sums[:, pair]`, with `rr`, its 95% interval and `log10_p`.

    If `is_robust`, the interval and the test allow for `_compute_dispersion`.
    """
    estimates = pd.DataFrame(dict(zip(COUNT_SUMS, sums, strict=False)))
    numerator, denominator, variance, exposed_variance = sums[len(COUNT_SUMS) :] / WEIGHT_SCALE
    observed = estimates["observed"].to_numpy()
    trials = estimates["trials"].to_numpy()
    expected = observed - numerator + denominator  # Σ D T1 / T
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_robust:
            variance = variance * _compute_dispersion(numerator, denominator, variance, exposed_variance)
        rr = numerator / denominator
        log_variance = np.where(numerator * denominator > 0, variance / (numerator * denominator), np.nan)
        margin = np.exp(ndtri(0.975) * np.sqrt(log_variance))
        scale = np.fmax(variance / (expected * (1 - expected / trials)), 1)  # over the binomial's variance
        log10_p = compute_log10_p(observed / scale, trials / scale, expected / scale)
        estimates = estimates.assign(rr=rr, lower=rr / margin, upper=rr * margin, log10_p=log10_p)
    return estimates.assign(
        numerator=numerator, denominator=denominator, variance=variance, expected=expected
    )


def compute_direction_z(estimates: pd.DataFrame, reverse_index: Array) -> Array:
    """Compare each log rate ratio with that of the reverse order, in standard errors of their difference.

    An order without events on one side gets half an event there. One without any informative cell,
    as when its exposure never comes first, is taken to have a ratio of exactly 1.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        exposed_share = (estimates["expected"] / estimates["trials"]).to_numpy()
        numerator = np.where(estimates["numerator"] > 0, estimates["numerator"], (1 - exposed_share) / 2)
        denominator = np.where(estimates["denominator"] > 0, estimates["denominator"], exposed_share / 2)
        log_rr = np.nan_to_num(np.log(numerator / denominator))
        log_variance = np.nan_to_num(estimates["variance"].to_numpy() / (numerator * denominator))
        standard_error = np.sqrt(log_variance + log_variance[reverse_index])
        return np.nan_to_num((log_rr - log_rr[reverse_index]) / standard_error)
