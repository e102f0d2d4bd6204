"""The likelihood of a mixture of linear mixed models, from each subject's sufficient statistics.

With a subject's design X, outcomes y and covariance V, and class g's coefficients b:

    (y - X b)' V⁻¹ (y - X b) = y'V⁻¹y - 2 h'b + b'A b,   h = X'V⁻¹y,   A = X'V⁻¹X

Subjects with the same design, such as the same ages, share a *pattern*, whose matrices are computed once.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel

_MIN_LOG_RATIO = -40  # a smaller term is below the precision of a double


@compile_kernel
def compute_mixture_sums(
    patterns: Array,
    weights: Array,
    xy: Array,
    yy: Array,
    shrinkage: Array,
    xy_to_h: Array,
    expected_h: Array,
    log_offsets: Array,
    coefficients: Array,
    variance: float,
    posteriors: Array,
) -> tuple[float, Array, Array, Array, float]:
    """Fill the [subject, class] `posteriors`, and return the log-likelihood and the sums for its gradient.

    By subject, `xy` is X'y and `yy` is y'y. By pattern, `shrinkage` is K in V⁻¹ = (I - X K X') / variance and
    `xy_to_h` maps X'y to h. By [pattern, class], `expected_h` is A b and `log_offsets` is the log-density
    without the quadratic form. With r = h - A b and t the weighted posterior, the sums are Σ t by
    [pattern, class], Σ t r by class, the lower triangle of Σ t r r', and Σ t times the quadratic form.
    """
    class_count, coefficient_count = coefficients.shape
    posterior_sums = np.zeros(log_offsets.shape)
    scores = np.zeros((class_count, coefficient_count))
    outer_products = np.zeros((coefficient_count, coefficient_count))
    h, r = np.empty(coefficient_count), np.empty(coefficient_count)
    quadratic_forms = np.empty(class_count)
    densities = np.empty(class_count)  # first as logarithms, then relative to the maximum
    log_likelihood = quadratic_sum = 0.0
    for subject in range(len(patterns)):
        pattern = patterns[subject]
        shrunk_yy = yy[subject]
        for i in range(coefficient_count):
            h[i] = 0.0
            for j in range(coefficient_count):
                h[i] += xy_to_h[pattern, i, j] * xy[subject, j]
                shrunk_yy -= xy[subject, i] * shrinkage[pattern, i, j] * xy[subject, j]
        max_log_density = -np.inf
        for g in range(class_count):
            quadratic_form = shrunk_yy / variance
            for i in range(coefficient_count):
                quadratic_form += (expected_h[pattern, g, i] - 2 * h[i]) * coefficients[g, i]
            quadratic_forms[g] = quadratic_form
            densities[g] = log_offsets[pattern, g] - quadratic_form / 2
            max_log_density = max(max_log_density, densities[g])
        density_sum = 0.0
        for g in range(class_count):
            log_ratio = densities[g] - max_log_density
            densities[g] = np.exp(log_ratio) if log_ratio > _MIN_LOG_RATIO else 0.0
            density_sum += densities[g]
        log_likelihood += weights[subject] * (max_log_density + np.log(density_sum))
        for g in range(class_count):
            posteriors[subject, g] = densities[g] / density_sum
            t = weights[subject] * posteriors[subject, g]
            if t > 0:
                posterior_sums[pattern, g] += t
                quadratic_sum += t * quadratic_forms[g]
                for i in range(coefficient_count):
                    r[i] = h[i] - expected_h[pattern, g, i]
                    scores[g, i] += t * r[i]
                    for j in range(i + 1):
                        outer_products[i, j] += t * r[i] * r[j]
    return log_likelihood, posterior_sums, scores, outer_products, quadratic_sum
