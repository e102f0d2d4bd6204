"""A result's exact rows and arrays, by series. Only `tables.py` and `chart_data.py` may release them.

Dates and weather are taken to be public, so they identify a period. Clusters depend on the counts, so in a
sparse series a cluster's number of periods is a number of cases, and its dates are those of single cases.
A group of periods is *dense* if none of its counts is redacted. Only a dense group has an exact number of
periods, or is described period by period.
"""

from collections import defaultdict
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.seasonal.periods import MEAN_PERIOD_DAYS, compute_person_time, compute_spans
from caretrail.arrays import Array
from caretrail.reporting.released_table import Row
from caretrail.results.result import Result

_Key = tuple[str | None, str]


class _TableIndex:
    """Reads each table of a result once, on demand, and splits it by site and outcome."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._rows: dict[str, dict[_Key, list[Row]]] = {}
        self._slices: dict[str, dict[_Key, pa.Table]] = {}

    def get_rows(self, name: str, key: _Key) -> list[Row]:
        if name not in self._rows:
            self._rows[name] = defaultdict(list)
            for row in self._result.read_arrow(name).to_pylist() if name in self._result.tables else ():
                self._rows[name][row["site"], row["outcome"]].append(row)
        return self._rows[name][key]

    def get_column(self, name: str, key: _Key, column: str) -> Array:
        """Return a column of a table that has a row per period. It is empty if the series has no rows."""
        if name not in self._slices:
            self._slices[name] = self._split_table(name) if name in self._result.tables else {}
        table = self._slices[name].get(key)
        return np.empty(0) if table is None else table[column].to_numpy()

    def _split_table(self, name: str) -> dict[_Key, pa.Table]:
        """Return each series' rows, which the pipeline writes consecutively."""
        table = self._result.read_arrow(name)
        sites = pc.fill_null(table["site"], "")
        outcomes = table["outcome"]
        is_boundary = pc.or_(pc.not_equal(sites[1:], sites[:-1]), pc.not_equal(outcomes[1:], outcomes[:-1]))
        starts = [0, *np.flatnonzero(is_boundary.to_numpy()) + 1] if len(table) else []
        return {
            (table["site"][start].as_py(), outcomes[start].as_py()): table[start:stop]
            for start, stop in zip(starts, [*starts[1:], len(table)], strict=False)
        }


class ExactSeries:
    """`row` is its row of `series`. `times` has each period's time at risk, in mean periods."""

    def __init__(self, row: Row, number: int, index: _TableIndex) -> None:
        self.row = row
        self.number = number
        self._index = index
        self._key = (row["site"], row["outcome"])
        self.counts = self.get_column("days", "count")
        days = self.get_column("days", "date").astype("M8[D]").astype(np.int64)
        _, self.starts, self.lengths = compute_spans(days, row["period"])
        denominators = self.get_column("day_denominators", "denominator")
        person_time = compute_person_time(self.lengths, denominators if len(denominators) else None)
        self.times = person_time / MEAN_PERIOD_DAYS[row["period"]]

    def get_rows(self, name: str) -> list[Row]:
        return self._index.get_rows(name, self._key)

    def get_column(self, name: str, column: str) -> Array:
        return self._index.get_column(name, self._key, column)

    def get_member_mask(self, k: int, cluster: int) -> Array:
        return self._labels_by_k[k] == cluster

    @cached_property
    def _labels_by_k(self) -> dict[int, Array]:
        ks = self.get_column("day_clusters", "k")[:: len(self.counts)].tolist()
        labels = self.get_column("day_clusters", "cluster").reshape(len(ks), len(self.counts))
        return dict(zip(ks, labels, strict=True))

    @cached_property
    def weather(self) -> dict[str, Array]:
        names = [row["variable"] for row in self.get_rows("series_statistics")[1:]]
        values = self.get_column("day_weather", "value").reshape(len(names), len(self.counts))
        return dict(zip(names, values, strict=True))


def read_exact_series(result: Result) -> list[ExactSeries]:
    """Return the series that were analysed, numbered from 1."""
    index = _TableIndex(result)
    rows = [row for row in result.read_arrow("series").to_pylist() if not row["problem"]]
    return [ExactSeries(row, number, index) for number, row in enumerate(rows, 1)]
