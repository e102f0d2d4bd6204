import numpy as np
import pytest
from scipy.stats import norm

from caretrail.stats.gaussian_copula import GaussianCopula, compute_loadings, compute_tetrachoric_correlations
from tests.reference.null_comparisons import compute_tetrachoric_correlation

CORRELATIONS = np.array([[1, 0.8, -0.4], [0.8, 1, 0], [-0.4, 0, 1]])


def draw_latent(row_count):
    return np.random.default_rng(0).multivariate_normal(np.zeros(3), CORRELATIONS, row_count)


def test_tetrachoric_correlations_equal_the_root_of_the_bivariate_normal_cdf():
    indicators = draw_latent(2000) < norm.ppf([0.5, 0.1, 0.7])
    actual = compute_tetrachoric_correlations(indicators)
    for first, second in ((0, 1), (0, 2), (1, 2)):
        expected = compute_tetrachoric_correlation(indicators[:, first], indicators[:, second])
        assert actual[first, second] == actual[second, first] == pytest.approx(expected, abs=0.002)


def test_loadings_reproduce_a_correlation_matrix_and_repair_an_indefinite_one():
    loadings = compute_loadings(CORRELATIONS)
    np.testing.assert_allclose(loadings.T @ loadings, CORRELATIONS, atol=1e-7)
    repaired = compute_loadings(np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]))
    np.testing.assert_allclose((repaired**2).sum(axis=0), 1)


def test_draws_preserve_ordinal_margins_correlations_and_constant_columns():
    levels = np.column_stack([np.digitize(draw_latent(5000), [-0.5, 0.3, 1.5]), np.full(5000, 2)])
    drawn = GaussianCopula.from_levels(levels).draw_levels(np.random.default_rng(1))
    assert np.array_equal(np.sort(drawn, axis=0), np.sort(levels, axis=0))
    assert (drawn != levels).any(axis=1).mean() > 0.8
    np.testing.assert_allclose(np.corrcoef(drawn[:, :3].T), np.corrcoef(levels[:, :3].T), atol=0.05)
