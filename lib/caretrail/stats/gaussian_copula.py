"""A Gaussian copula for discrete columns: one latent normal distribution, cut at thresholds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from caretrail.arrays import Array

_INTEGRATION_STEPS = 64
_CONTINUITY_CORRECTION = 0.5
_MIN_EXPONENT = -200  # keeps a divisor from underflowing to 0
_MAX_CORRELATION = 0.99
"""Correlations of ±1 would reproduce perfectly separated clusters in the null data."""


def compute_tetrachoric_correlations(indicators: Array) -> Array:
    """Return the latent correlation of each pair of columns of boolean [row, column], which must vary.

    For thresholds a and b and a latent correlation sin θ, the indicators' covariance is (Plackett 1954)

        1/2π ∫_0^θ exp(-(a² + b² - 2ab sin t) / (2 cos² t)) dt.

    The integral is accumulated by the midpoint rule until it reaches the observed covariance. An empty cell
    of a 2 × 2 table counts as half a row. Otherwise its correlation would be ±1 at any sample size.
    """
    row_count = len(indicators)
    values = indicators.astype(float)
    totals = values.sum(axis=0)
    expected = np.outer(totals, totals) / row_count
    min_joint = np.maximum(totals[:, None] + totals - row_count, 0) + _CONTINUITY_CORRECTION
    max_joint = np.minimum(totals[:, None], totals) - _CONTINUITY_CORRECTION
    joint = np.clip(values.T @ values, np.minimum(min_joint, expected), np.maximum(max_joint, expected))
    signs = np.sign(joint - expected)
    thresholds = ndtri(totals / row_count)
    squares = thresholds[:, None] ** 2 + thresholds**2
    products = 2 * signs * np.outer(thresholds, thresholds)
    step = np.pi / 2 / _INTEGRATION_STEPS
    remaining_integral = 2 * np.pi * np.abs(joint - expected) / row_count
    angles = np.zeros_like(remaining_integral)
    for midpoint in step * (np.arange(_INTEGRATION_STEPS) + 0.5):
        exponents = (products * np.sin(midpoint) - squares) / (2 * np.cos(midpoint) ** 2)
        increments = step * np.exp(np.maximum(exponents, _MIN_EXPONENT))
        angles += step * np.clip(remaining_integral / increments, 0, 1)
        remaining_integral -= increments
    correlations = signs * np.sin(angles)
    np.fill_diagonal(correlations, 1)
    return correlations


def _dichotomize_columns(levels: Array) -> Array:
    """Cut each column of [row, column] at its median, on whichever side of it gives the more even split."""
    medians = np.sort(levels, axis=0)[len(levels) // 2]
    above = levels > medians
    at_or_above = levels >= medians
    is_more_even = np.abs(above.mean(axis=0) - 0.5) < np.abs(at_or_above.mean(axis=0) - 0.5)
    return np.where(is_more_even, above, at_or_above)


def compute_loadings(correlations: Array) -> Array:
    """Return symmetric L such that LᵀL is a correlation matrix, equal to `correlations` if that is one.

    Pairwise estimates need not be positive semidefinite. Dropping the negative eigenvalues leaves variances
    over 1, and rescaling them would weaken the leading components, which are what clustering finds. So each
    column takes the components in descending order until its variance is 1.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(correlations)
    components = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, ::-1]
    cumulative_variances = np.cumsum(components**2, axis=1).clip(max=1)
    truncated = np.sign(components) * np.sqrt(np.diff(cumulative_variances, axis=1, prepend=0))
    # The symmetric root does not depend on the arbitrary signs of the eigenvectors.
    eigenvalues, eigenvectors = np.linalg.eigh(truncated @ truncated.T)
    return (eigenvectors * np.sqrt(eigenvalues.clip(0))) @ eigenvectors.T


@dataclass(frozen=True)
class GaussianCopula:
    """A fitted copula.

    `sorted_levels` is [row, column]. `loadings` is [factor, column], for the columns in `varying_mask`.
    """

    sorted_levels: Array
    varying_mask: Array
    loadings: Array

    @classmethod
    def from_levels(cls, levels: Array) -> Self:
        """Fit the copula to integer [row, column], taking each column's levels as ordered."""
        varying_mask = np.ptp(levels, axis=0) > 0
        correlations = compute_tetrachoric_correlations(_dichotomize_columns(levels[:, varying_mask]))
        correlations = correlations.clip(-_MAX_CORRELATION, _MAX_CORRELATION)
        np.fill_diagonal(correlations, 1)
        return cls(np.sort(levels, axis=0), varying_mask, compute_loadings(correlations))

    def draw_levels(self, rng: np.random.Generator) -> Array:
        """Draw [row, column], in which each column is a permutation of the fitted one."""
        latent = rng.standard_normal((len(self.sorted_levels), len(self.loadings))) @ self.loadings
        ranks = latent.argsort(axis=0).argsort(axis=0)
        levels = self.sorted_levels.copy()
        levels[:, self.varying_mask] = np.take_along_axis(levels[:, self.varying_mask], ranks, axis=0)
        return levels
