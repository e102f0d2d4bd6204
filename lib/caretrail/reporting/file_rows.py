"""Render a table's rows for a file. It can have millions of cells, but few distinct values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.arrays import Array
from caretrail.reporting.column_kinds import Count, Label
from caretrail.reporting.released_table import ReleasedTable


class FileColumn(NamedTuple):
    """Row `i` has `cells[indices[i]]`: a number or label, text where withheld, or None where null."""

    name: str
    indices: Array
    cells: list[object]

    @classmethod
    def from_table(cls, table: ReleasedTable, name: str) -> Self:
        kind = table.kinds[name]
        indices, distinct = pd.factorize(table.values[name].to_numpy())
        cells = (distinct.astype(np.int64) if isinstance(kind, Count) else distinct).tolist()
        is_missing = indices < 0
        if isinstance(kind, Label):
            indices[is_missing] = len(cells)
            return cls(name, indices, [*cells, None])
        text_indices, texts = pd.factorize(table.text[name].to_numpy()[is_missing])
        indices[is_missing] = len(cells) + text_indices
        return cls(name, indices, [*cells, *(text or None for text in texts)])


def render_rows(
    columns: Sequence[FileColumn],
    render_cell: Callable[[object], str],
    cell_separator: str,
    row_separator: str,
) -> pa.Buffer:
    """Return the header and the rows as UTF-8, with one call of `render_cell` for each distinct cell."""
    rendered = []
    for name, indices, cells in columns:
        distinct = pa.array(list(map(render_cell, [name, *cells])), pa.large_string())
        rendered.append(distinct.take(np.append(0, indices + 1)))
    rows = pc.binary_join_element_wise(*rendered, pa.scalar(cell_separator, pa.large_string()))
    all_rows = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    return pc.binary_join(all_rows, pa.scalar(row_separator, pa.large_string()))[0].as_buffer()
