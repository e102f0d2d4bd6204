"""The association of each pair of variables (the paper's Figure 9), and the t-SNE map (its Figure 3)."""

from contextlib import suppress
from itertools import combinations

import numpy as np
from scipy.stats import spearmanr
from skmisc.loess import loess

from caretrail.analyses.seasonal.series import Series, standardise_columns
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.arrays import Array
from caretrail.clustering.tsne import compute_tsne_embedding
from caretrail.reporting.released_table import Row

MIN_MAPPED_PERIODS = 10
_LOESS_GRID_SIZE = 41
_MIN_DISTINCT_VALUES = 10


def fit_loess(x: Array, y: Array, grid: Array) -> Array | None:
    """Evaluate R's default loess on `grid`. Return None if `x` has few distinct values or a dominant one."""
    value_counts = np.unique(x, return_counts=True)[1]
    if len(value_counts) >= _MIN_DISTINCT_VALUES and value_counts.max() < 0.7 * len(x):
        with suppress(ValueError):  # a neighbourhood is singular
            model = loess(x, y, trace_hat="approximate")  # avoids the hat matrix, and changes no fitted value
            model.fit()
            return np.array(model.predict(grid).values)
    return None


def compute_correlation_rows(series: Series) -> list[Row]:
    rows = []
    features = zip(series.feature_names, series.features.T, strict=True)
    for (y_name, y), (x_name, x) in combinations(features, 2):
        rho, p_value = spearmanr(x, y)
        grid = np.linspace(x.min(), x.max(), _LOESS_GRID_SIZE)
        fitted = fit_loess(x.copy(), y.copy(), grid)
        curve = {} if fitted is None else {"loess_x": grid, "loess_y": fitted}
        rows.append({"y": y_name, "x": x_name, "spearman": rho, "p": p_value} | curve)
    return rows


def compute_map_coordinates(series: Series, settings: SeasonalSettings) -> Array:
    """Return the t-SNE coordinates as [period, axis], with NaN for periods outside the sample."""
    coordinates = np.full((len(series.counts), 2), np.nan)
    rng = np.random.default_rng(settings.seed)
    sample = np.sort(rng.permutation(len(coordinates))[: settings.map_sample])
    points = standardise_columns(series.features)[sample]
    if settings.weather and len(sample) >= MIN_MAPPED_PERIODS and np.ptp(points, axis=0).any():
        coordinates[sample] = compute_tsne_embedding(points, settings.perplexity)
    return coordinates
