"""The arrays that one series' figures plot. Counts are rounded, and NaN where they are redacted."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from caretrail.analyses.seasonal.associations import fit_loess
from caretrail.analyses.seasonal.periods import convert_from_days
from caretrail.analyses.seasonal.report.exact_series import ExactSeries
from caretrail.arrays import Array
from caretrail.reporting.disclosure import ROUNDING_BASE, DisclosurePolicy

MIN_DRAWN_SHARE = 0.5
"""Redaction would distort a figure that shows a smaller share of its periods or cases."""
_MAX_BINS = 28
_MAX_WEATHER_GROUPS = 20
_MAX_GRID_SIZE = 16


class Groups(NamedTuple):
    """Groups of periods that the calendar or the weather defines. `time` is in mean periods."""

    left: Array
    right: Array
    time: Array
    cases: Array


class Histogram(NamedTuple):
    """The periods of the whole series in each bin, and those of one cluster."""

    edges: Array
    all_periods: Array
    periods: Array


class MapMarks(NamedTuple):
    x: Array
    y: Array
    clusters: Array
    time: Array
    cases: Array


def compute_count_edges(rounded_counts: Array, policy: DisclosurePolicy) -> Array:
    """Return histogram edges that split no rounding interval. Redacted counts, taken as 0, share a bin."""
    base = ROUNDING_BASE if policy.is_active else 1
    minimum = np.nanmin(rounded_counts)
    maximum = np.nanmax(rounded_counts)
    step = base * ((maximum - minimum) // (base * _MAX_BINS) + 1)
    redacted_edges = [-0.5, policy.min_count - 0.5] if np.isnan(rounded_counts).any() else []
    return np.union1d(redacted_edges, np.arange(minimum, maximum + step + 1, step) - base / 2)


class ChartData:
    """Its public members are released. Dates and `weather` are public, and so exact."""

    def __init__(self, series: ExactSeries, policy: DisclosurePolicy) -> None:
        self._series = series
        self._policy = policy
        self._rounded_counts = policy.round_counts(series.counts)
        self._rounded_total = float(policy.round_counts(series.row["cases"]))
        self.starts = series.starts
        self.lengths = series.lengths
        self.weather = series.weather
        self.is_dense = not np.isnan(self._rounded_counts).any()

    def _release_groups(self, keys: Array, left: Array, right: Array) -> Groups:
        order = np.argsort(keys, kind="stable")
        offsets = np.unique(keys[order], return_index=True)[1]
        return Groups(
            np.minimum.reduceat(left[order], offsets),
            np.maximum.reduceat(right[order], offsets),
            np.add.reduceat(self._series.times[order], offsets),
            self._policy.round_counts(np.add.reduceat(self._series.counts[order], offsets)),
        )

    @cached_property
    def time_bins(self) -> tuple[str, Groups]:
        """The shortest calendar unit whose mean count is twice `min_count`, and the cases in each.

        The unit follows from the rounded total and from `is_dense`, so it locates no small count.
        """
        months = convert_from_days(self.starts, "M")
        units = {"day": self.starts, "week": (self.starts + 3) // 7, "month": months}
        units |= {"quarter": months // 3, "year": months // 12, "study period": 0 * months}
        max_count = np.inf if self.is_dense else max(self._rounded_total / (2 * self._policy.min_count), 1)
        candidates = list(units)[list(units).index(self._series.row["period"]) :]
        unit = next(unit for unit in candidates if len(np.unique(units[unit])) <= max_count)
        return unit, self._release_groups(units[unit], self.starts, self.starts + self.lengths)

    def release_weather_groups(self, variable: str) -> Groups:
        """Release the cases between quantiles of `variable`."""
        values = self.weather[variable]
        group_count = int(np.clip(self._rounded_total / (3 * self._policy.min_count), 2, _MAX_WEATHER_GROUPS))
        cuts = np.quantile(values, np.linspace(0, 1, group_count + 1)[1:-1])
        return self._release_groups(np.digitize(values, cuts, right=True), values, values)

    def release_loess(self, y: str, x: str) -> tuple[Array, Array]:
        """Release a loess curve. That of the counts is fitted to rounded counts, in a dense series only."""
        row = next(row for row in self._series.get_rows("correlations") if (row["y"], row["x"]) == (y, x))
        grid = np.array(row["loess_x"] or [])
        fitted = row["loess_y"]
        if fitted and y == self._series.row["outcome"] and self._policy.is_active:
            rates = self._rounded_counts / self._series.times
            fitted = fit_loess(self.weather[x].copy(), rates, grid) if self.is_dense else None
        return (grid[:0], grid[:0]) if fitted is None else (grid, np.asarray(fitted))

    def _build_bins(self, values: Array, edges: Array) -> tuple[Array, Array]:
        """Return `edges`, and the bin of each of `values`. The last bin includes its right edge."""
        return edges, np.searchsorted(edges[1:-1], values, "right")

    @cached_property
    def _dense_bins(self) -> dict[str, tuple[Array, Array]]:
        edges = compute_count_edges(self._rounded_counts, self._policy)
        bins = {self._series.row["outcome"]: self._build_bins(np.nan_to_num(self._rounded_counts), edges)}
        return bins | self._build_weather_bins(_MAX_BINS)

    def _build_weather_bins(self, bin_count: int) -> dict[str, tuple[Array, Array]]:
        return {
            name: self._build_bins(values, np.histogram_bin_edges(values, bin_count))
            for name, values in self.weather.items()
        }

    def release_histograms(self, k: int, cluster: int) -> dict[str, Histogram]:
        """Release a cluster's periods by weather and, if it is dense, by rounded count."""
        member_mask = self._series.get_member_mask(k, cluster)
        is_dense = not np.isnan(self._rounded_counts[member_mask]).any()
        if is_dense:
            bins = self._dense_bins
        else:
            rounded_size = self._policy.round_counts(member_mask.sum())
            bins = self._build_weather_bins(int(np.clip(rounded_size / self._policy.min_count, 4, 14)))
        histograms = {}
        for name, (edges, indices) in bins.items():
            periods = np.bincount(indices, member_mask, len(edges) - 1)
            released_periods = periods if is_dense else self._policy.round_counts(periods)
            histograms[name] = Histogram(edges, np.bincount(indices, None, len(periods)), released_periods)
        return histograms

    def release_members(self, k: int, cluster: int) -> tuple[Array, Array]:
        """Release the first day and the rate of each period of a dense cluster. Any other gives none."""
        member_mask = self._series.get_member_mask(k, cluster)
        member_mask &= not np.isnan(self._rounded_counts[member_mask]).any()
        return self.starts[member_mask], (self._rounded_counts / self._series.times)[member_mask]

    @cached_property
    def map_marks(self) -> MapMarks | None:
        """The t-SNE map: a mark per period of a dense series, and otherwise per cell of a grid.

        It is None if there is no map, or if most periods are in redacted cells.
        """
        x, y, clusters = (self._series.get_column("days", name) for name in ("tsne_x", "tsne_y", "cluster"))
        is_mapped = ~np.isnan(x)
        if not is_mapped.any():
            return None
        x, y, clusters = (column[is_mapped] for column in (x, y, clusters))
        if self.is_dense:
            return MapMarks(x, y, clusters, self._series.times[is_mapped], self._rounded_counts[is_mapped])
        size = int(np.clip(np.sqrt(len(x) / (2.5 * self._policy.min_count)), 3, _MAX_GRID_SIZE))
        columns, rows = (np.digitize(axis, np.histogram_bin_edges(axis, size)[1:-1]) for axis in (x, y))
        cells = columns * size + rows
        cluster_sizes = np.zeros((size**2, clusters.max() + 1))
        np.add.at(cluster_sizes, (cells, clusters), 1)
        periods = self._policy.round_counts(cluster_sizes.sum(axis=1))
        if np.nansum(periods) < MIN_DRAWN_SHARE * len(x):
            return None
        cases = self._policy.round_counts(np.bincount(cells, self._series.counts[is_mapped], size**2))
        # The cluster is 0 if every cluster's number of periods is redacted.
        largest_clusters = np.nan_to_num(self._policy.round_counts(cluster_sizes)).argmax(axis=1)
        (released,) = np.nonzero(~np.isnan(periods))
        columns, rows = np.divmod(released, size)
        return MapMarks(columns, rows, largest_clusters[released], periods[released], cases[released])
