"""Tables that have passed through the disclosure policy. A report can contain no other numbers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from caretrail.arrays import Array
from caretrail.reporting.column_kinds import LABEL, REQUIRED_COUNT, ColumnKind, Count, Estimate
from caretrail.reporting.disclosure import DisclosurePolicy

Row = dict[str, Any]
"""A table's row, by column name."""


@dataclass(frozen=True, eq=False)
class ReleasedTable:
    """Released values for figures and files, and their text for pages. Iteration yields rows of text.

    Attributes
    ----------
    values
        Numbers are floats, and NaN where they are redacted, withheld or null.
    text
        Each value as a page shows it, so that nothing is rounded twice. It is "" where the value is null.
    """

    kinds: Mapping[str, ColumnKind]
    values: pd.DataFrame
    text: pd.DataFrame

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[dict[str, str]]:
        columns = [self.text[name].tolist() for name in self.kinds]
        return (dict(zip(self.kinds, cells, strict=True)) for cells in zip(*columns, strict=True))

    def select_rows(self, selector: ArrayLike | slice) -> "ReleasedTable":
        """Select by a boolean mask, by positions or by a slice."""
        indices = np.arange(len(self))[selector if isinstance(selector, slice) else np.asarray(selector)]
        values, text = (frame.take(indices).reset_index(drop=True) for frame in (self.values, self.text))
        return ReleasedTable(self.kinds, values, text)

    def filter_rows(self, **labels: object) -> "ReleasedTable":
        """Select the rows in which each named column equals the given value."""
        is_match = np.ones(len(self), bool)
        for name, label in labels.items():
            is_match &= self.values[name].to_numpy() == label
        return self.select_rows(is_match)

    def select_columns(self, *names: str) -> "ReleasedTable":
        kinds = {name: self.kinds[name] for name in names}
        return ReleasedTable(kinds, self.values[list(names)], self.text[list(names)])

    def sort_rows(self, *keys: str) -> "ReleasedTable":
        """Sort stably by released values, with NaN last. A key that starts with "-" is descending."""
        names = [key.removeprefix("-") for key in keys]
        ascending = [not key.startswith("-") for key in keys]
        return self.select_rows(
            self.values[names].sort_values(names, ascending=ascending, kind="stable").index
        )

    def add_labels(self, **columns: "Sequence[object] | Array | pd.Series") -> "ReleasedTable":
        """Add or replace columns that the caller has derived from released values."""
        rows = pd.DataFrame(
            {name: np.asarray(cells, object) for name, cells in columns.items()}, dtype=object
        )
        labels = release_table(rows, dict.fromkeys(columns, LABEL), DisclosurePolicy(1))
        values = self.values.assign(**{name: labels.values[name] for name in columns})
        text = self.text.assign(**{name: labels.text[name] for name in columns})
        return ReleasedTable({**self.kinds, **labels.kinds}, values, text)


def release_table(
    exact_rows: pd.DataFrame | Sequence[Mapping[str, object]],
    kinds: Mapping[str, ColumnKind],
    policy: DisclosurePolicy,
) -> ReleasedTable:
    """Release `exact_rows`, each of whose columns must be declared in `kinds`.

    The order of the rows is kept. If it follows exact counts, it would rank them: use `sort_rows`.
    """
    rows = exact_rows if isinstance(exact_rows, pd.DataFrame) else pd.DataFrame(exact_rows, dtype=object)
    if undeclared := [name for name in rows if name not in kinds]:
        raise TypeError(f"The columns {undeclared} have no declared kind.")
    if not len(rows):
        rows = rows.reindex(columns=list(kinds))
    for name, kind in kinds.items():
        if isinstance(kind, Estimate) and not all(isinstance(kinds[base], Count) for base in kind.basis):
            raise TypeError(f"The basis {kind.basis} of the column {name!r} must be declared as counts.")
        if kind == REQUIRED_COUNT and policy.is_active:
            rows = rows[rows[name] >= policy.min_count]
    columns = {name: kind.release(name, rows, policy) for name, kind in kinds.items()}
    # Without an explicit dtype, pandas 3 converts each object array of text to Arrow.
    values = {name: pd.Series(column.values, dtype=column.values.dtype) for name, column in columns.items()}
    text = {name: pd.Series(column.text, dtype=object) for name, column in columns.items()}
    return ReleasedTable(dict(kinds), pd.DataFrame(values), pd.DataFrame(text))
