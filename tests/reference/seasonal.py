"""Sections 2.3 and 2.4 of the Barnaul study, transcribed literally. Imports nothing from caretrail."""

import math
from itertools import combinations

import numpy as np
import statsmodels.api as sm


def compute_principal_components(values):
    z_scores = (values - values.mean(axis=0)) / values.std(axis=0)
    return z_scores @ np.linalg.svd(z_scores, full_matrices=False)[2].T


def compute_ward_partitions(points):
    """Apply equation 2. Return the clusters, as sets of days, by cluster count."""
    clusters = [[day] for day in range(len(points))]
    partitions = {}
    while len(clusters) > 1:
        centres = [points[cluster].mean(axis=0) for cluster in clusters]
        costs = {}
        for a, b in combinations(range(len(clusters)), 2):
            m, n = len(clusters[a]), len(clusters[b])
            costs[a, b] = m * n / (m + n) * math.dist(centres[a], centres[b]) ** 2
        a, b = min(costs, key=costs.get)
        unmerged = [cluster for index, cluster in enumerate(clusters) if index not in (a, b)]
        clusters = [*unmerged, clusters[a] + clusters[b]]
        partitions[len(clusters)] = set(map(frozenset, clusters))
    return partitions


def compute_mean_silhouette(points, clusters):
    """Apply equation 3, with its sign corrected."""

    def compute_mean_distance(day, cluster):
        return sum(math.dist(points[day], points[other]) for other in cluster) / len(cluster)

    values = []
    for cluster in clusters:
        for day in cluster:
            within = compute_mean_distance(day, cluster) * len(cluster) / max(len(cluster) - 1, 1)
            nearest = min(compute_mean_distance(day, other) for other in clusters if other != cluster)
            values.append((nearest - within) / max(within, nearest) if len(cluster) > 1 else 0)
    return sum(values) / len(values)


def fit_negative_binomial(counts, columns, period_days=1):
    """Estimate α by joint maximum likelihood, and then fit the GLM at that α."""
    design = np.column_stack([np.ones(len(counts)), *columns])
    offset = np.log(period_days) * np.ones(len(counts))
    alpha = sm.NegativeBinomial(counts, design, offset=offset).fit(disp=0, maxiter=500, gtol=1e-8).params[-1]
    return sm.GLM(counts, design, sm.families.NegativeBinomial(alpha=alpha), offset).fit(tol=1e-12)


def compute_harmonics(t):
    return [np.sin(2 * np.pi * t / 365.25), np.cos(2 * np.pi * t / 365.25)]


def estimate_peak(fit):
    """Return the peak and its standard error in days (equations 5 and 6)."""
    s, c = fit.params[1:3]  # the coefficients of the sine and the cosine
    cov = fit.cov_params()
    quadrant_offset = 0 if s > 0 and c > 0 else 2 * math.pi if s < 0 < c else math.pi
    phase = math.atan(s / c) + quadrant_offset
    variance = (cov[1, 1] * c**2 + cov[2, 2] * s**2 - 2 * cov[1, 2] * s * c) / (s**2 + c**2) ** 2
    return phase * 365.25 / (2 * math.pi), math.sqrt(variance) * 365.25 / (2 * math.pi)


def estimate_relative_risk(fit):
    """Return the relative risk per 10 units and its 95% confidence limits (equation 7)."""
    return [math.exp(10 * (fit.params[1] + z * fit.bse[1])) for z in (0, -1.96, 1.96)]


def compute_natural_spline(values, degrees_of_freedom):
    """Return truncated cubic powers that are linear beyond the outer knots, which are at quantiles."""
    x = (np.asarray(values, float) - np.min(values)) / np.ptp(values)
    knots = np.quantile(x, np.linspace(0, 1, degrees_of_freedom + 1))
    cubes = [np.maximum(x - knot, 0) ** 3 / (1 - knot) for knot in knots[:-1]]
    columns = np.column_stack([np.ones(len(x)), x, *(cube - cubes[-1] for cube in cubes[:-1])])
    return list(np.linalg.qr(columns)[0].T[1:])  # The powers themselves are nearly collinear.


def compute_indicators(levels):
    return [np.asarray(levels == level, float) for level in sorted(set(levels))[1:]]


def fit_quasi_poisson(counts, columns, person_time=1):
    design = np.column_stack([np.ones(len(counts)), *columns])
    offset = np.log(np.asarray(person_time, float)) * np.ones(len(counts))
    return sm.GLM(np.asarray(counts), design, sm.families.Poisson(), offset).fit(scale="X2", tol=1e-10)


def estimate_cumulative_risk(fit, lag_count):
    """Return the relative risk per 10 units at all lags, which follow the intercept, and its limits."""
    contrast = np.zeros(len(fit.params))
    contrast[1 : 1 + lag_count] = 10
    test = fit.t_test(contrast)
    return np.exp([*test.effect, *test.conf_int()[0]])
