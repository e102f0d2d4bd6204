"""The empirical null of Schuemie et al. (2014), by a search of its likelihood over both parameters."""

import math

from scipy.optimize import minimize
from scipy.stats import norm


def fit_null(log_ratios, standard_errors):
    def compute_negative_log_likelihood(parameters):
        mean, sd = parameters
        return -sum(
            -0.5 * math.log(sd**2 + error**2) - (log_ratio - mean) ** 2 / (2 * (sd**2 + error**2))
            for log_ratio, error in zip(log_ratios, standard_errors, strict=True)
        )

    options = {"xatol": 1e-7, "fatol": 1e-11}
    mean, sd = minimize(compute_negative_log_likelihood, [0.1, 0.3], method="Nelder-Mead", options=options).x
    return mean, abs(sd)


def compute_calibrated_p(log_ratio, standard_error, mean, sd):
    lower_tail = norm.cdf((log_ratio - mean) / math.sqrt(sd**2 + standard_error**2))
    return 2 * min(lower_tail, 1 - lower_tail)
