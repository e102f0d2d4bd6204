"""Quasi-Poisson regression with a few terms of interest and many sparse nuisance terms."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from caretrail.analyses.seasonal.regression import NoFitError
from caretrail.arrays import Array

_MAX_ITERATIONS = 200
_MAX_STEP_HALVINGS = 40
_TOLERANCE = 1e-9  # of the Newton decrement, in units of deviance
_ROUNDING_ERROR = 1e-12  # of the log likelihood, relative
_NUISANCE_PENALTY = 1e-10  # per case
_INTEREST_PENALTY = 1e-14
_MAX_VARIANCE_INFLATION = 1e6
_MAX_DENSE_CELLS = 50_000  # Below this, sparse products cost more in overhead than they save.


class QuasiPoissonFit(NamedTuple):
    """`beta` and `covariance` are those of the terms of interest. The variance is `dispersion` times μ."""

    beta: Array
    covariance: Array
    dispersion: float


def _compute_information(design: sparse.csr_array | Array, means: Array) -> Array:
    information = design.T @ (design * means[:, None])
    return information if isinstance(information, np.ndarray) else information.toarray()


def fit_quasi_poisson(
    counts: Array, terms: Array, nuisance_terms: list[sparse.csr_array], offset: Array
) -> QuasiPoissonFit:
    """Fit an intercept, the standardised columns of `terms`, and `nuisance_terms`, or raise `NoFitError`.

    A spline has no finite estimate over a span without cases, and may repeat another nuisance term. Neither
    affects `terms`, so a negligible ridge penalty keeps it finite, and only `terms` must be identifiable.
    The dispersion is Pearson's, and at least 1.
    """
    dense_terms = sparse.csr_array(np.column_stack([terms, np.ones(len(counts))]))
    design = sparse.hstack([dense_terms, *nuisance_terms], format="csr")
    row_count, term_count = design.shape
    if row_count < 2 * term_count or counts.sum() < 2 * term_count:
        raise NoFitError("Too few periods or cases can be used for its splines.")
    if row_count * term_count <= _MAX_DENSE_CELLS:
        design = design.toarray()
    interest_count = terms.shape[1]
    is_nuisance = np.arange(term_count) > interest_count
    penalties = counts.sum() * np.where(is_nuisance, _NUISANCE_PENALTY, _INTEREST_PENALTY)
    beta = np.zeros(term_count)
    beta[interest_count] = np.log(counts.sum() / np.exp(offset).sum())

    def compute_objective(coefficients: Array) -> float:
        log_means = design @ coefficients + offset
        with np.errstate(over="ignore"):
            return float(counts @ log_means - np.exp(log_means).sum() - penalties @ coefficients**2 / 2)

    for _ in range(_MAX_ITERATIONS):
        means = np.maximum(np.exp(design @ beta + offset), np.finfo(float).tiny)
        information = _compute_information(design, means) + np.diag(penalties)
        score = design.T @ (counts - means) - penalties * beta
        step = np.linalg.solve(information, score)
        if score @ step < _TOLERANCE:
            break
        objective = compute_objective(beta)
        for _ in range(_MAX_STEP_HALVINGS):
            if compute_objective(beta + step) >= objective - _ROUNDING_ERROR * abs(objective):
                break
            step /= 2
        beta += step
    else:
        raise NoFitError("The fit did not converge, as when the cases are few.")
    covariance = np.linalg.solve(information, np.eye(term_count, interest_count))[:interest_count]
    if not (covariance.diagonal() * counts.sum() < _MAX_VARIANCE_INFLATION).all():
        raise NoFitError("The other terms determine the estimated one, or the cases fall at one extreme.")
    dispersion = max(float(((counts - means) ** 2 / means).sum()) / (row_count - term_count), 1.0)
    return QuasiPoissonFit((beta + step)[:interest_count], dispersion * covariance, dispersion)
