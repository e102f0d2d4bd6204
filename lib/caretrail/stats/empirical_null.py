"""The empirical null of Schuemie et al. (2014): a normal distribution of bias, fitted to negative controls.

A control's log ratio is taken to be N(mean, sd² + se²), where `se` is its own standard error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr, stdtr, stdtrit

from caretrail.arrays import Array

_GRID_SIZE = 60
_MIN_P_VALUE = 1e-300


@dataclass(frozen=True)
class EmpiricalNull:
    """The maximum-likelihood `mean` and `sd` of the bias on the log scale, and the precision of that fit.

    Attributes
    ----------
    effective_count
        The number of independent estimates that would give as precise a fit.
    mean_variance
        The sampling variance of `mean`.
    squared_precision_sum
        Σ 1 / (sd² + se²)² over the controls. The sampling variance of sd² is 2 divided by this.
    """

    mean: float
    sd: float
    effective_count: float
    mean_variance: float
    squared_precision_sum: float

    def compute_plug_in_log10_p(self, log_ratios: Array, standard_errors: Array) -> Array:
        """Return log10 of the paper's two-sided p-value, which treats `mean` and `sd` as known."""
        z = (log_ratios - self.mean) / np.hypot(self.sd, standard_errors)
        return (log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10)

    def _compute_predictive_parameters(self, standard_errors: Array) -> tuple[Array, Array]:
        """Return the scale and the degrees of freedom of Student's t for a new null estimate.

        With equal standard errors this is the normal prediction interval. An estimate whose own error
        dominates depends less on `sd`, so it gets Satterthwaite's larger degrees of freedom.
        """
        correction = self.effective_count / (self.effective_count - 1)
        variance = standard_errors**2 + correction * (self.sd**2 + self.mean_variance)
        degrees = (self.sd**2 + standard_errors**2) ** 2 * self.squared_precision_sum / correction
        return np.sqrt(variance), np.maximum(degrees, self.effective_count - 1)

    def compute_log10_p(self, log_ratios: Array, standard_errors: Array) -> Array:
        """Return log10 of the two-sided p-value that allows for the error of the fit.

        It tends to `compute_plug_in_log10_p` as the controls increase.
        """
        scale, degrees = self._compute_predictive_parameters(standard_errors)
        p_values = 2 * stdtr(degrees, -np.abs(log_ratios - self.mean) / scale)
        return np.log10(p_values.clip(_MIN_P_VALUE, 1))

    def compute_margin(self, standard_errors: Array) -> Array:
        """Return the distance from `mean` at which `compute_log10_p` gives p = 0.05."""
        scale, degrees = self._compute_predictive_parameters(standard_errors)
        return stdtrit(degrees, 0.975) * scale


def _estimate_design_effect(residuals: Array, control_indices: Array, sizes: Array) -> float:
    """Return the variance of a control's mean residual over that of one residual.

    It is 1 if a control's estimates are as good as one, and 1 / `sizes` if they are independent. Different
    controls share their exposures, so the effective count is at most the largest of `sizes`.
    """
    control_count = len(sizes)
    between = (np.bincount(control_indices, residuals) / sizes) ** 2
    total = np.bincount(control_indices, residuals**2) / sizes
    if not total.any():
        return 1
    ratio = between.sum() / total.sum() * control_count / (control_count - 1)
    return float(min(max(ratio, control_count / sizes.max()), 1))


def fit_empirical_null(log_ratios: Array, standard_errors: Array, control_ids: Array) -> EmpiricalNull:
    """Maximise the likelihood of the estimates of at least two controls.

    Estimates with one value of `control_ids` are dependent, so they share a total weight of 1. Each still has
    the marginal distribution of the model, which makes this composite likelihood consistent.
    """
    order = np.lexsort((standard_errors, log_ratios))  # floating-point sums depend on the order
    log_ratios = log_ratios[order]
    variances = standard_errors[order] ** 2
    _, control_indices, sizes = np.unique(control_ids[order], return_inverse=True, return_counts=True)
    weights = 1 / sizes[control_indices]

    def compute_mean(sd: float) -> float:
        return float(np.average(log_ratios, weights=weights / (sd**2 + variances)))

    def compute_deviance(sd: float) -> float:
        totals = sd**2 + variances
        return float((weights * (np.log(totals) + (log_ratios - compute_mean(sd)) ** 2 / totals)).sum())

    # The profile likelihood can have several maxima, so a grid brackets the highest.
    grid = max(np.ptp(log_ratios), 1e-6) * np.append(0, np.geomspace(1e-4, 1, _GRID_SIZE))
    best_index = int(np.argmin([compute_deviance(sd) for sd in grid]))
    bounds = grid[max(best_index - 1, 0)], grid[min(best_index + 1, _GRID_SIZE)]
    optimum = minimize_scalar(compute_deviance, bounds=bounds, method="bounded", options={"xatol": 1e-9})
    sd = float(optimum.x) if best_index else 0.0
    precisions = 1 / (sd**2 + variances)
    mean = compute_mean(sd)
    design_effect = _estimate_design_effect((log_ratios - mean) * np.sqrt(precisions), control_indices, sizes)
    return EmpiricalNull(
        mean=mean,
        sd=sd,
        effective_count=len(sizes) / design_effect,
        mean_variance=float(design_effect / (weights * precisions).sum()),
        squared_precision_sum=float((weights * precisions**2).sum() / design_effect),
    )
