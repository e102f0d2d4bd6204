"""Naive transcriptions of the null comparisons' statistics. Imports nothing from caretrail."""

from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.stats import multivariate_normal, norm


def compute_tetrachoric_correlation(first, second):
    """Solve for the correlation at which a bivariate normal distribution gives the joint frequency."""
    thresholds = norm.ppf([first.mean(), second.mean()])

    def compute_excess(correlation):
        covariance = [[1, correlation], [correlation, 1]]
        return multivariate_normal.cdf(thresholds, cov=covariance) - (first & second).mean()

    return brentq(compute_excess, -0.999, 0.999, xtol=1e-5)


def compute_within_sum(points, labels):
    groups = [points[labels == label] for label in np.unique(labels)]
    return sum(((group - group.mean(axis=0)) ** 2).sum() for group in groups)


def compute_separation(distances, k):
    """Return ln(total / within sum of squares) of the best partition of k - 1 principal components."""
    centred = distances - distances.mean(axis=0)
    points = centred @ np.linalg.svd(centred)[2][: k - 1].T
    partitions = product(range(k), repeat=len(points) - 1)
    within = min(compute_within_sum(points, np.array([0, *labels])) for labels in partitions)
    return np.log((points**2).sum() / within)


def compute_block_score(response, exposure, design, block_count):
    """Return the mean block sum of the products of residuals, divided by its standard error."""
    hat = design @ np.linalg.pinv(design, rcond=1e-8)
    products = (response - hat @ response) * (exposure - hat @ exposure)
    size = len(products)
    sums = [0.0] * block_count
    for index, value in enumerate(products):
        sums[index * block_count // size] += value
    mean = sum(sums) / block_count
    sum_of_squares = sum((value - mean) ** 2 for value in sums)
    lag_products = sum((sums[index] - mean) * (sums[index - 1] - mean) for index in range(1, block_count))
    variance = (sum_of_squares + 2 * max(lag_products, 0)) / (block_count - 1) / block_count
    return mean / np.sqrt(variance * size / (size - np.trace(hat)))
