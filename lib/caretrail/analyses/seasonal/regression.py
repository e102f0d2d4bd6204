"""Negative binomial regression as in R's `glm.nb`: β and α alternate, and the covariance takes α as known."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM

from caretrail.arrays import Array

_MAX_ITERATIONS = 50


class NoFitError(Exception):
    """The model has no estimate. The message is saved in the column `problem`."""


class Fit(NamedTuple):
    """The variance is μ + αμ². Without overdispersion, `alpha` is 0 and the model is Poisson."""

    beta: Array
    covariance: Array
    alpha: float
    aic: float
    means: Array


def _estimate_alpha(counts: Array, means: Array) -> float:
    distinct_counts, frequencies = np.unique(counts, return_counts=True)

    def compute_score(log_theta: float) -> float:
        theta = np.exp(log_theta)
        mean_terms = (means - counts) / (theta + means) - np.log1p(means / theta)
        return frequencies @ (digamma(distinct_counts + theta) - digamma(theta)) + mean_terms.sum()

    # Beyond this θ = 1/α, the variance is within 0.01% of Poisson's, and rounding error dominates the score.
    max_log_theta = np.log(1e4 * max(counts.mean(), 1))
    if compute_score(max_log_theta) >= 0:
        return 0.0
    return float(np.exp(-brentq(compute_score, np.log(1e-8), max_log_theta, xtol=1e-10)))


def fit_negative_binomial(counts: Array, design: Array, offset: Array, alpha: float = 0.0) -> Fit:
    """Fit a log-linear model from the initial value `alpha`, or raise `NoFitError`."""
    if len(counts) < 2 * design.shape[1] + 2 or not counts.any():
        raise NoFitError("Too few rows or cases can be used.")
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise NoFitError("Its terms cannot be told apart.")
    beta = None
    for _ in range(_MAX_ITERATIONS):
        family = families.NegativeBinomial(alpha=alpha) if alpha else families.Poisson()
        previous_alpha = alpha
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # checked below
                beta = GLM(counts, design, family, offset, hasconst=True).fit(beta, tol=1e-9).params
                means = np.exp(design @ beta + offset)
                alpha = _estimate_alpha(counts, means)
                covariance = np.linalg.inv(design.T * (means / (1 + alpha * means)) @ design)
        except (ValueError, np.linalg.LinAlgError):
            break
        if abs(alpha - previous_alpha) <= 1e-5 * alpha:
            # If the likelihood has no maximum, the deviance converges while the next step stays large.
            step = design @ covariance @ (design.T @ ((counts - means) / (1 + alpha * means)))
            if not (np.abs(step).max() < 1e-3 and means.min() > 1e-30):
                break
            return Fit(beta, covariance, alpha, 2 * (len(beta) + 1 - family.loglike(counts, means)), means)
    raise NoFitError("The fit did not converge, as when the cases are few, or all fall at one extreme.")
