"""Release each table for all series together, since a release costs about as much for one row as for many."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from caretrail.analyses.seasonal.clusters import compute_column_statistics, compute_mean_interval
from caretrail.analyses.seasonal.report import kinds
from caretrail.analyses.seasonal.report.exact_series import ExactSeries
from caretrail.analyses.seasonal.series import format_title
from caretrail.analyses.seasonal.trend_models import count_contrast_cases
from caretrail.arrays import Array
from caretrail.reporting.column_kinds import ColumnKind
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, Row, release_table
from caretrail.stats.null_reference import STRUCTURE

_SIGNIFICANCE_LEVEL = 0.05
_MIN_SEASONAL_CONCENTRATION = 0.3


class ReleasedRow(dict[str, str]):
    """A row's text by column. `numbers` has its released values."""

    numbers: Row


def release_rows(
    rows: Iterable[Row], declared: Mapping[str, ColumnKind], policy: DisclosurePolicy
) -> ReleasedTable:
    """Release the `declared` columns of `rows`, and drop the others."""
    return release_table([{name: row.get(name) for name in declared} for row in rows], declared, policy)


class _RowBuilder:
    """Builds the exact rows that are released for one series."""

    def __init__(self, series: ExactSeries, policy: DisclosurePolicy) -> None:
        self.series = series
        self._policy = policy
        self._rounded_total = float(policy.round_counts(series.row["cases"]))

    def _describe_size(self, member_mask: Array) -> Row:
        """Return a group's mean count, from rounded counts, and the basis on which it is released."""
        counts = self.series.counts[member_mask]
        # With an inactive policy, a count of 0 is not redacted.
        is_dense = bool(not self._policy.is_active or counts.min() >= self._policy.min_count)
        time = self.series.times[member_mask].sum() if is_dense else self._policy.round_counts(len(counts))
        return {
            "mean_count": float(self._policy.round_counts(counts.sum()) / time),
            "size": counts.sum() if is_dense else len(counts),
            "minimum": counts.min(),
            "is_dense": is_dense,
        }

    def _describe_spread(self, member_mask: Array, size: Row) -> Row:
        """Return the statistics of a group's rounded counts. `size` is from `_describe_size`."""
        mean = size["mean_count"]
        row = {"variable": self.series.row["outcome"], "mean": mean, "lower": None, "upper": None}
        if size["is_dense"]:
            rates = (
                self._policy.round_counts(self.series.counts[member_mask]) / self.series.times[member_mask]
            )
            (statistics,) = compute_column_statistics(rates[:, None], [""])
            lower, upper = np.array(compute_mean_interval(rates)) + mean - rates.mean()
            row |= {name: statistics[name] for name in ("sd", "iqr", "kurtosis")}
            row |= {"lower": max(lower, 0), "upper": upper}
        return row

    @cached_property
    def _clusters(self) -> dict[tuple[int, int], Row]:
        return {
            (row["k"], row["cluster"]): row
            | self._describe_size(self.series.get_member_mask(row["k"], row["cluster"]))
            for row in self.series.get_rows("seasonal_clusters")
        }

    @cached_property
    def _rule_names(self) -> set[str]:
        """The rules whose cluster's size is released."""
        min_count = self._policy.min_count
        rows = self._clusters.values()
        return {row["rule"] for row in rows if row["rule"] and min(row["cases"], row["size"]) >= min_count}

    @cached_property
    def _contrast_cases(self) -> dict[str, int]:
        weather = self.series.weather.items()
        return {name: count_contrast_cases(self.series.counts, values) for name, values in weather}

    @cached_property
    def clusters(self) -> list[Row]:
        rows = []
        for key, cluster in self._clusters.items():
            row = cluster | self._describe_spread(self.series.get_member_mask(*key), cluster)
            # A high incidence would show that a redacted count is not 0.
            rows.append(row if row["rule"] in self._rule_names else row | {"high": False, "rule": None})
        return rows

    def iter_count_statistics(self) -> Iterator[Row]:
        counts = self.series.counts
        all_periods = np.ones(len(counts), bool)
        row = self._describe_spread(all_periods, self._describe_size(all_periods))
        # Scaling a month's count before rounding it would move the edges of the rounding interval.
        row["minimum"], row["median"], row["maximum"] = np.quantile(counts, [0, 0.5, 1], method="lower")
        yield row | {"mean": self._rounded_total / self.series.times.sum()}

    def iter_cluster_weather(self) -> Iterator[Row]:
        for row in self.series.get_rows("cluster_statistics"):
            if row["variable"] in self.series.weather:
                yield row | {"size": self._clusters[row["k"], row["cluster"]]["size"]}

    def iter_rules(self) -> Iterator[Row]:
        verdicts = {row["rule"]: row["verdict"] for row in self.series.get_rows("seasonal_null")}
        for rule in self.series.get_rows("rules"):
            row = self._clusters[rule["k"], rule["cluster"]] | rule
            row["has_raised_rate"] = (rule["lower"] or 0) > 1
            passes_null_test = not verdicts or verdicts.get(rule["rule"]) == STRUCTURE
            row["is_supported"] = row["has_raised_rate"] and passes_null_test
            row["is_seasonal"] = row["concentration"] >= _MIN_SEASONAL_CONCENTRATION
            if rule["rr"] is not None:
                # No table has the cases in the selected periods, so they are estimated as a reader would.
                weight = rule["rr"] * rule["test_periods"]
                share = weight / (weight + len(self.series.counts) - rule["test_periods"])
                row["test_cases"] = self._rounded_total * min(share, 1 - share)
            yield row

    def iter_yearly_bounds(self) -> Iterator[Row]:
        clusters = {row["rule"]: row for row in self._clusters.values()}
        for row in self.series.get_rows("yearly_bounds"):
            cluster = clusters[row["rule"]]
            size = row["cases"] if cluster["is_dense"] else row["periods"]
            yield row | {"size": size, "minimum": cluster["minimum"]}

    def iter_null_tests(self) -> Iterator[Row]:
        for row in self.series.get_rows("seasonal_null"):
            if not row["rule"] or row["rule"] in self._rule_names:
                yield row

    def iter_peaks(self, table_name: str) -> Iterator[Row]:
        for row in self.series.get_rows(table_name):
            yield row | {"is_significant": row["lower"] is not None and row["p"] < _SIGNIFICANCE_LEVEL}

    def iter_risks(self) -> Iterator[Row]:
        rows = self.series.get_rows("risks") + self.series.get_rows("adjusted_risks")
        for variable, cases in self._contrast_cases.items():
            yield from ({"model": "B", **row, "cases": cases} for row in rows if row["variable"] == variable)

    def iter_correlations(self) -> Iterator[Row]:
        for row in self.series.get_rows("correlations"):
            is_outcome = row["y"] == self.series.row["outcome"]
            yield row | {"cases": self._contrast_cases[row["x"]]} if is_outcome else row


_TableSpec = tuple[kinds.Kinds, Callable[[_RowBuilder], Iterable[Row]]]


def _list_table_specs(weather_decimals: int) -> dict[str, _TableSpec]:
    return {
        "totals": (kinds.TOTALS, lambda rows: [rows.series.row | {"title": format_title(rows.series.row)}]),
        "count_statistics": (kinds.COUNT_STATISTICS, _RowBuilder.iter_count_statistics),
        "weather_statistics": (
            kinds.declare_weather_statistics(weather_decimals),
            lambda rows: rows.series.get_rows("series_statistics")[1:],
        ),
        "clusters": (kinds.CLUSTERS, lambda rows: rows.clusters),
        "cluster_counts": (kinds.CLUSTER_COUNTS, lambda rows: rows.clusters),
        "cluster_weather": (
            kinds.declare_cluster_weather(weather_decimals),
            _RowBuilder.iter_cluster_weather,
        ),
        "rules": (kinds.RULES, _RowBuilder.iter_rules),
        "yearly_bounds": (kinds.YEARLY_BOUNDS, _RowBuilder.iter_yearly_bounds),
        "null_tests": (kinds.NULL_TESTS, _RowBuilder.iter_null_tests),
        "peaks": (kinds.PEAKS, lambda rows: rows.iter_peaks("peaks")),
        "trend_peaks": (kinds.TREND_PEAKS, lambda rows: rows.iter_peaks("trend_peaks")),
        "risks": (kinds.RISKS, _RowBuilder.iter_risks),
        "trend_risks": (kinds.TREND_RISKS, lambda rows: rows.series.get_rows("trend_risks")),
        "correlations": (kinds.CORRELATIONS, _RowBuilder.iter_correlations),
        "silhouettes": (kinds.SILHOUETTES, lambda rows: rows.series.get_rows("silhouettes")),
        "k_votes": (kinds.K_VOTES, lambda rows: rows.series.get_rows("seasonal_k_votes")),
    }


class ReleasedTables:
    """Releases a table on first use. Its rows are in the order of `series`, the series' number."""

    def __init__(self, all_series: Sequence[ExactSeries], policy: DisclosurePolicy) -> None:
        self._policy = policy
        self._builders = [_RowBuilder(series, policy) for series in all_series]
        sds = (row["sd"] for series in all_series for row in series.get_rows("series_statistics")[1:])
        self._specs = _list_table_specs(int(np.clip(1 - np.floor(np.log10(min(sds, default=1))), 0, 12)))
        self._tables: dict[str, ReleasedTable] = {}
        self._rows: dict[str, dict[int, list[ReleasedRow]]] = {}

    def get_table(self, name: str) -> ReleasedTable:
        if name not in self._tables:
            declared, iter_rows = self._specs[name]
            rows = []
            for builder in self._builders:
                series = builder.series
                defaults = {column: series.row[column] for column in ("site", "outcome", "cases")}
                rows += [defaults | row | {"series": series.number} for row in iter_rows(builder)]
            table = release_rows(rows, kinds.KEY | declared, self._policy)
            if name == "rules":
                table = table.sort_rows("series", "-is_supported", "-mean_count")
            self._tables[name] = table
        return self._tables[name]

    def get_rows(self, name: str, series_number: int) -> list[ReleasedRow]:
        if name not in self._rows:
            table = self.get_table(name)
            self._rows[name] = defaultdict(list)
            for text, numbers in zip(table.text.to_numpy(), table.values.to_numpy(object), strict=True):
                row = ReleasedRow(zip(table.kinds, text, strict=True))
                row.numbers = dict(zip(table.kinds, numbers, strict=True))
                self._rows[name][row.numbers["series"]].append(row)
        return self._rows[name][series_number]
