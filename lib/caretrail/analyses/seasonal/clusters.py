"""Describe clusters of periods: their counts, their weather and their timing within the year."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import gammaincinv, stdtrit

from caretrail.analyses.seasonal.periods import SEASONS, YEAR_DAYS, compute_circular_mean
from caretrail.analyses.seasonal.series import Series
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.arrays import Array
from caretrail.reporting.released_table import Row
from caretrail.stats.kurtosis import compute_excess_kurtosis


@dataclass(frozen=True)
class Cluster:
    k: int
    number: int
    member_mask: Array
    first_k: int  # the first reported k that has a cluster with the same members
    row: Row  # of `seasonal_clusters`

    @property
    def key(self) -> Row:
        return {"k": self.k, "cluster": self.number}


def compute_column_statistics(values: Array, names: list[str]) -> list[Row]:
    """Return a row per column of `values`. The excess kurtosis has no bias correction, as in SciPy."""
    deviations = values - values.mean(axis=0)
    variances = np.where(np.ptp(values, axis=0) > 0, (deviations**2).mean(axis=0), np.nan)
    minimum, q1, median, q3, maximum = np.percentile(values, [0, 25, 50, 75, 100], axis=0)
    columns = {"variable": names, "median": median, "minimum": minimum, "maximum": maximum, "iqr": q3 - q1}
    columns["mean"] = values.mean(axis=0)
    columns["sd"] = values.std(axis=0, ddof=1) if len(values) > 1 else [None] * len(names)
    columns["kurtosis"] = compute_excess_kurtosis(variances, (deviations**4).mean(axis=0))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def compute_mean_interval(counts: Array) -> tuple[float, float]:
    """Return Student's 95% interval or, since one period has no variance, the exact Poisson interval."""
    if len(counts) == 1:
        return gammaincinv(counts[0], 0.025) if counts[0] else 0.0, gammaincinv(counts[0] + 1, 0.975)
    half_width = stdtrit(len(counts) - 1, 0.975) * counts.std(ddof=1) / np.sqrt(len(counts))
    return max(counts.mean() - half_width, 0), counts.mean() + half_width


def describe_clusters(
    series: Series, labels_by_k: dict[int, Array], settings: SeasonalSettings
) -> list[Cluster]:
    spring_start_month = 8 if settings.hemisphere == "south" else 2  # January is 0
    seasons = (series.months - spring_start_month) % 12 // 3
    high_threshold = np.percentile(series.scaled_counts, settings.high_percentile)
    first_k_by_members: dict[bytes, int] = {}
    clusters = []
    for k, labels in labels_by_k.items():
        for number in range(1, k + 1):
            member_mask = labels == number
            counts = series.scaled_counts[member_mask]
            lower, upper = compute_mean_interval(counts)
            centre_day, concentration = compute_circular_mean(series.times[member_mask])
            row = {
                "periods": len(counts),
                "cases": int(series.counts[member_mask].sum()),
                "mean_count": counts.mean(),
                "lower": lower,
                "upper": upper,
                "high": bool(counts.mean() >= high_threshold and lower > series.scaled_counts.mean()),
                "centre_day": centre_day,
                "concentration": concentration,
            } | dict(zip(SEASONS, np.bincount(seasons[member_mask], minlength=4), strict=True))
            first_k = first_k_by_members.setdefault(member_mask.tobytes(), k)
            clusters.append(Cluster(k, number, member_mask, first_k, row))
    return clusters


def compute_yearly_bounds(series: Series, cluster: Cluster) -> list[Row]:
    """Return a row per year, which spans six months either side of the centre so that no winter is split."""
    centre = cluster.row["centre_day"]
    times = series.times[cluster.member_mask]
    dates = series.dates[cluster.member_mask]
    year_indices = np.rint((times - centre) / YEAR_DAYS).astype(int)
    offsets = times - centre - year_indices * YEAR_DAYS
    return [
        {
            "year": series.first_year + year_indices[start],
            "periods": stop - start,
            "cases": int(series.counts[cluster.member_mask][start:stop].sum()),
            "first_date": dates[start],
            "last_date": dates[stop - 1],
            "first_day": (centre + offsets[start]) % YEAR_DAYS,
            "last_day": (centre + offsets[stop - 1]) % YEAR_DAYS,
            "centre_day": (centre + offsets[start:stop].mean()) % YEAR_DAYS,
        }
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(year_indices)) + 1, len(year_indices)])
    ]


def compute_centre_sd(yearly_bounds: list[Row], centre_day: float) -> float | None:
    """Return the standard deviation of the yearly centres, as circular offsets from `centre_day`."""
    offsets = [(row["centre_day"] - centre_day + YEAR_DAYS / 2) % YEAR_DAYS for row in yearly_bounds]
    return float(np.std(offsets, ddof=1)) if len(offsets) > 1 else None
