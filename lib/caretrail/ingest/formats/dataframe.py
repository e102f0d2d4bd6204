"""Read pandas and Spark frames."""

from dataclasses import dataclass, replace
from functools import partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from caretrail.errors import InputError
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import ColumnSpec, map_column_names
from caretrail.ingest.formats.casting import (
    INEXACT_FLOAT_TEXT,
    cast_to_text,
    classify_arrow_type,
    create_type_error,
)
from caretrail.ingest.source import CellPredicate, ColumnType, MappedTable, Source, stage_batches


def _get_spark_column(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


def _classify_spark_type(data_type: T.DataType) -> ColumnType:
    if isinstance(data_type, T.DateType | T.TimestampType | T.TimestampNTZType):
        return "date"
    return "number" if isinstance(data_type, T.NumericType) else "text"


def _cast_spark_column(column: Column, data_type: T.DataType) -> Column:
    """Cast `column` as `cast_to_text` does. A timestamp becomes its date in the session's time zone."""
    if isinstance(data_type, T.TimestampType | T.TimestampNTZType):
        column = column.cast("date")
    elif isinstance(data_type, T.DayTimeIntervalType):
        column = column.cast(T.DayTimeIntervalType()).cast("decimal(20,6)").cast("double") / 3600
    elif isinstance(data_type, T.FloatType | T.DoubleType):
        is_exact = F.abs(column) < 2.0 ** (53 if isinstance(data_type, T.DoubleType) else 24)
        text = F.when(column % 1 == 0, column.cast("long").cast("string")).otherwise(column.cast("string"))
        return F.when(is_exact, text).when(column.isNotNull() & ~F.isnan(column), INEXACT_FLOAT_TEXT)
    return column.cast("string")


def _can_cast_to_text(frame: DataFrame, name: str) -> bool:
    data_type = frame.schema[name].dataType
    if isinstance(data_type, T.BinaryType):
        # Java's regular expressions replace invalid UTF-8, so the match differs from such a value.
        text = _get_spark_column(name).cast("string")
        return frame.where(F.regexp_extract(text, "(?s).*", 0) != text).isEmpty()
    return not isinstance(data_type, T.ArrayType | T.MapType | T.StructType)


@dataclass
class SparkReader:
    label: str
    frame: DataFrame

    def map_columns(self, spec: ColumnSpec) -> MappedTable:
        column_names = map_column_names(self.label, self.frame.columns, spec)
        return MappedTable(column_names, partial(self._create_source, column_names))

    def _create_source(self, column_names: dict[str, str]) -> Source:
        if self.frame.isStreaming:
            raise InputError(f"{self.label} is a stream. Write it to a table, and pass that table.")
        columns = []
        column_types = {}
        for role, name in column_names.items():
            data_type = self.frame.schema[name].dataType
            if not _can_cast_to_text(self.frame, name):
                raise create_type_error(self.label, name, data_type.simpleString())
            columns.append(_cast_spark_column(_get_spark_column(name), data_type).alias(role))
            column_types[role] = _classify_spark_type(data_type)
        return Source(
            self.label, column_names, 0, frame=self.frame.select(columns), column_types=column_types
        )


def _convert_to_arrow(column: pd.Series) -> pa.Array:
    try:
        is_period = isinstance(column.dtype, pd.PeriodDtype)
        return pa.array(column.dt.start_time if is_period else column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # The column contains objects of several types.
        return pa.array(column.astype("string"))


class PandasReader:
    def __init__(self, label: str, frame: pd.DataFrame, executor: SparkExecutor) -> None:
        index_names = [name for name in frame.index.names if name and name not in frame.columns]
        self.label = label
        self.frame = frame.reset_index(index_names)
        self.executor = executor

    def map_columns(self, spec: ColumnSpec) -> MappedTable:
        column_names = map_column_names(self.label, list(self.frame.columns), spec)
        return MappedTable(column_names, partial(self._create_source, column_names))

    def _create_source(self, column_names: dict[str, str]) -> Source:
        label = self.label  # `find_cell` outlives the reader, and must not keep the frame in memory.
        columns = {role: _convert_to_arrow(self.frame[name]) for role, name in column_names.items()}
        texts = {role: cast_to_text(columns[role], label, name) for role, name in column_names.items()}

        def find_cell(role: str, predicate: CellPredicate) -> str | None:
            values = pc.unique(texts[role]).drop_null().to_pylist() if role in texts else []
            match = next((value for value in values if predicate(value.strip())), None)
            if not match:
                return None
            return f"{label}, row {pc.index(texts[role], match).as_py() + 1}, column {column_names[role]!r}"

        source = stage_batches(label, column_names, [texts], self.executor)
        column_types = {role: classify_arrow_type(column.type) for role, column in columns.items()}
        return replace(source, column_types=column_types, find_cell=find_cell)
