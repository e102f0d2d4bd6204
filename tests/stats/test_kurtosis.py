import numpy as np
from scipy import stats

from caretrail.stats.kurtosis import compute_excess_kurtosis


def test_kurtosis_matches_scipy_and_is_nan_without_variance():
    values = np.random.default_rng(0).exponential(size=(50, 3))
    second_moment = np.append(stats.moment(values, 2), 0)
    fourth_moment = np.append(stats.moment(values, 4), 0)
    expected = np.append(stats.kurtosis(values), np.nan)
    np.testing.assert_allclose(compute_excess_kurtosis(second_moment, fourth_moment), expected)
