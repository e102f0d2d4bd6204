"""Represent an input table of any format as Arrow tables with one text column per role."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple, Protocol

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from caretrail.execution.spark import SparkExecutor
from caretrail.execution.splits import BATCH_ROWS, InputSplits, SplitReader, coalesce_batches, concat_tables
from caretrail.ingest.column_mapping import ColumnSpec
from caretrail.storage.path import StoragePath

IS_NONBLANK = "filled"
"""A boolean column that is false in blank rows. Text files and workbooks have it if they lack patient ids."""

ColumnType = Literal["text", "number", "date"]
CellPredicate = Callable[[str], bool]
TableTransform = Callable[[pa.Table], pa.Table]


@dataclass
class Source:
    """A table whose columns are mapped to roles. Its rows come from `readers` or from a Spark `frame`."""

    label: str
    column_names: dict[str, str]
    """The original column name of each role."""
    row_count: int
    """The number of rows. It is an estimate for text files, and 0 for a Spark frame until materialized."""
    readers: Sequence[SplitReader] = ()
    frame: DataFrame | None = None
    column_types: dict[str, ColumnType] = field(default_factory=dict)
    """The original type of each role's column, if the format has types."""
    files: list[StoragePath] = field(default_factory=list)
    skipped_files: dict[str, str] = field(default_factory=dict)
    """The reason for each path in the table's directory or glob that is not read."""
    find_cell: Callable[[str, CellPredicate], str | None] = lambda role, predicate: None
    """Return the file, line and column of the first cell of a role that satisfies a predicate."""
    transform_batch: TableTransform = lambda table: table
    """The layout's transformation of an arbitrary batch of rows."""
    transform_partition: TableTransform = lambda table: table
    """The layout's transformation of a table with all rows of its patients. It must preserve the rows."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the report on how the layout interpreted the table."""
    vocabulary: str | None = None
    """The path or catalog URI of a table with the names of the codes."""
    is_filtered: bool = False
    """`row_count` is exact and `transform_batch` drops rows, so the dropped rows can be counted."""
    deferred_errors: list[str] = field(default_factory=list)
    """Error messages about the registry's other tables, to be raised together with this table's."""

    def locate_cell(self, role: str, predicate: CellPredicate) -> str:
        """Describe the first cell of `role` that satisfies `predicate`, or else the column, for a message."""
        return self.find_cell(role, predicate) or f"{self.label}, column {self.column_names[role]!r}"

    @property
    def input_splits(self) -> InputSplits:
        return InputSplits(self.readers, self.frame, self.transform_batch)

    def collect_rows(self) -> pa.Table:
        """Read all rows into the driver, and apply `transform_batch`."""
        tables: Iterable[pa.Table] = (table for read_split in self.readers for table in read_split())
        if self.frame is not None and not self.readers:
            tables = [pa.Table.from_pandas(self.frame.toPandas(), _build_schema(self.frame.columns))]
        batches = list(coalesce_batches(tables, self.transform_batch))
        return concat_tables(batches or [_build_schema(self.column_names).empty_table()])


class MappedTable(NamedTuple):
    """The result of mapping a header. `create_source` does the work that needs the rows."""

    column_names: dict[str, str]
    create_source: Callable[[], Source]


class TableReader(Protocol):
    """An open table in one format. It retains its headers, so that each layout can try its own columns."""

    def map_columns(self, spec: ColumnSpec) -> MappedTable:
        """Map the header to the roles of `spec`, or raise `LayoutMismatchError`."""


def _build_schema(roles: Iterable[str]) -> pa.Schema:
    return pa.schema({role: pa.bool_() if role == IS_NONBLANK else pa.string() for role in roles})


def assign_columns(table: pa.Table, **columns: pa.Array) -> pa.Table:
    """Return `table` with `columns` added or replaced."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _read_staged_file(file: StoragePath) -> list[pa.Table]:
    return [file.read_table()]


def materialize_source(source: Source, executor: SparkExecutor) -> Source:
    """Write a Spark frame's rows to scratch, so that its query runs once for both counting and reading."""
    if source.frame is None:
        return source
    frame, files, row_count = executor.materialize_frame(source.frame)
    readers = [partial(_read_staged_file, file) for file in files]
    return replace(source, frame=frame, readers=readers, row_count=row_count)


def stage_batches(
    label: str, column_names: dict[str, str], batches: Iterable[Mapping[str, object]], executor: SparkExecutor
) -> Source:
    """Write columns that only the driver can read to the scratch directory, which the executors share."""
    directory = executor.create_stage_path()
    readers: list[SplitReader] = []
    row_count = 0
    for batch in batches:
        table = pa.table(batch, _build_schema(batch))
        row_count += len(table)
        for start in range(0, len(table), BATCH_ROWS):
            file = directory / f"{len(readers)}.parquet"
            with file.open_for_writing() as stream:
                pq.write_table(table[start : start + BATCH_ROWS], stream)
            readers.append(partial(_read_staged_file, file))
    return Source(label, column_names, row_count, readers)
