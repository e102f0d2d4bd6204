"""Declare output tables. Each declaration gives a Parquet schema and a section in the docs."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from caretrail.arrays import Array

TEXT = pa.string()
INTEGER = pa.int64()
FLOAT = pa.float64()
BOOLEAN = pa.bool_()
DATE = pa.date32()


@dataclass(frozen=True)
class Column:
    name: str
    data_type: pa.DataType
    description: str
    optional: bool = False


@dataclass(frozen=True)
class TableSchema:
    name: str
    description: str
    columns: list[Column]

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema(
            pa.field(column.name, column.data_type, metadata={"meaning": column.description})
            for column in self.columns
        )

    def convert_frame(self, frame: pd.DataFrame) -> pa.Table:
        """Convert the declared columns. Optional integers are recorded as Int64, which pandas restores."""
        schema = self.arrow_schema
        nullable = [column.name for column in self.columns if column.optional and column.data_type == INTEGER]
        if len(frame) == 0:
            frame = pd.DataFrame(frame, columns=schema.names)
        frame = frame[schema.names].astype(dict.fromkeys(nullable, "Int64"))
        return pa.Table.from_pandas(frame, schema, preserve_index=False)

    def convert_columns(self, *columns: Any) -> pa.Table:
        """Convert array-likes in declared order, without pandas. A two-dimensional array gives lists."""
        arrays = [
            pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])
            if getattr(column, "ndim", 1) == 2
            else column
            for column in columns
        ]
        return pa.table(arrays, self.arrow_schema.names).cast(self.arrow_schema)

    def serialize_part(self, columns: Mapping[str, object]) -> Array:
        """Return the bytes of one Parquet file, for a table that executors write in parts."""
        buffer = io.BytesIO()
        table = pa.table(columns).select(self.arrow_schema.names).cast(self.arrow_schema)
        repetitive_columns = [name for name in table.column_names if name not in ("row", "patient_id")]
        pq.write_table(
            table, buffer, compression="zstd", use_dictionary=repetitive_columns, write_page_checksum=True
        )
        return np.frombuffer(buffer.getvalue(), np.uint8)


ArrowTables = dict[str, pa.Table]


def build_table(
    table: TableSchema, rows: pd.DataFrame | Sequence[object] | Mapping[str, object]
) -> ArrowTables:
    """Return the table under its name. Declared columns that `rows` lacks are null."""
    frame = pd.DataFrame(rows)
    null_columns = {name: None for name in table.arrow_schema.names if name not in frame}
    return {table.name: table.convert_frame(frame.assign(**null_columns))}
