"""Turn a table argument into a `Source`: resolve it, list its files, open its format and map its columns."""

import os
import re
from dataclasses import replace
from functools import cached_property, partial

import pandas as pd
from pyspark.sql import DataFrame

from caretrail.errors import InputError
from caretrail.execution.session import is_spark_frame
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import ColumnSpec, LayoutMismatchError
from caretrail.ingest.files.listing import FileListing, list_files
from caretrail.ingest.formats.dataframe import PandasReader, SparkReader
from caretrail.ingest.formats.delimited import DelimitedReader
from caretrail.ingest.formats.excel import ExcelReader
from caretrail.ingest.formats.parquet import ParquetReader
from caretrail.ingest.formats.stata_sas_spss import STATISTICAL_SUFFIXES, read_statistical_files
from caretrail.ingest.source import MappedTable, Source, TableReader
from caretrail.storage.path import PathLike, StoragePath

CATALOG_PREFIX = "table://"
_UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".rds", ".rda", ".json", ".zip", ".feather", ".orc")
_SUFFIXES_BY_FORMAT = {
    "Parquet": (".parquet", ".parq", ".pq"),
    "Excel": (".xlsx", ".xlsm"),
    "statistical": STATISTICAL_SUFFIXES,
}

TableArgument = PathLike | pd.DataFrame | DataFrame


def resolve_catalog_name(path: PathLike, executor: SparkExecutor) -> str | None:
    """Return the name of the catalog table that `path` refers to, if any.

    The prefix table:// is optional if a Spark session exists and no file has that name.
    """
    name = os.fspath(path)
    if name.startswith(CATALOG_PREFIX):
        return name.removeprefix(CATALOG_PREFIX)
    is_identifier = re.fullmatch(r"\w+(\.\w+){0,2}", name, re.ASCII)
    if is_identifier and not os.path.exists(name) and executor.has_session() and executor.has_table(name):
        return name
    return None


def _detect_format(file: StoragePath) -> str:
    name = file.name.lower()
    if name.endswith(_UNSUPPORTED_SUFFIXES):
        raise InputError(f"caretrail cannot read the format of {file}. Save it as CSV, Parquet or .xlsx.")
    matches = (
        file_format for file_format, suffixes in _SUFFIXES_BY_FORMAT.items() if name.endswith(suffixes)
    )
    return next(matches, "text")


class InputTable:
    """A table as the user passed it. `name` is the parameter's name, for messages.

    Each stage runs on first use and is cached, so all layouts share one listing and one open reader.
    """

    def __init__(self, argument: TableArgument, name: str, executor: SparkExecutor) -> None:
        self.argument = argument
        self.name = name
        self.executor = executor
        self._children_by_path: dict[str, list[StoragePath]] = {}

    @property
    def path(self) -> str:
        """The path, glob or URI as the user wrote it, or an empty string for a frame."""
        return os.fspath(self.argument) if isinstance(self.argument, str | os.PathLike) else ""

    @cached_property
    def catalog_table(self) -> str | None:
        return resolve_catalog_name(self.path, self.executor)

    @property
    def is_in_files(self) -> bool:
        return isinstance(self.argument, str | os.PathLike) and not self.catalog_table

    @cached_property
    def location(self) -> StoragePath:
        return StoragePath.from_path(self.path)

    @cached_property
    def _data_location(self) -> StoragePath:
        """The location without the `metadata` directory that a dataset such as MEDS has beside `data`."""
        has_metadata = (self.location / "data").is_directory and (self.location / "metadata").is_directory
        return self.location / "data" if has_metadata else self.location

    @cached_property
    def listing(self) -> FileListing:
        return list_files(self._data_location)

    def list_children(self, directory: StoragePath) -> list[StoragePath]:
        """List a `directory` in which layouts search for related tables."""
        if directory.path not in self._children_by_path:
            self._children_by_path[directory.path] = directory.list_children()
        return self._children_by_path[directory.path]

    @cached_property
    def _reader(self) -> TableReader:
        if isinstance(self.argument, pd.DataFrame):
            return PandasReader(f"The {self.name} frame", self.argument, self.executor)
        if not isinstance(self.argument, str | os.PathLike):
            if is_spark_frame(self.argument):
                return SparkReader(f"The {self.name} frame", self.argument)
            raise InputError(
                f"{self.name} should be a path, a pandas frame or a Spark frame, "
                f"not {type(self.argument).__name__}."
            )
        if not self.catalog_table:
            return self._open_files()
        if not self.executor.has_table(self.catalog_table):
            raise InputError(f"Spark's catalog has no table {self.catalog_table}.")
        return SparkReader(f"The table {self.catalog_table}", self.executor.spark.table(self.catalog_table))

    def _open_files(self) -> TableReader:
        label = str(self._data_location)
        files = self.listing.files
        match sorted(set(map(_detect_format, files))):
            case ["text"]:
                return DelimitedReader(label, files, self.executor)
            case ["Parquet"]:
                return ParquetReader(self.listing.root, files)
            case ["Excel"]:
                return ExcelReader(label, files, self.executor)
            case ["statistical"]:
                return PandasReader(label, read_statistical_files(files), self.executor)
            case formats:
                raise LayoutMismatchError(
                    f"{label} contains {' and '.join(formats)} files. Select one format with a glob, such as "
                    "*.parquet."
                )

    def map_columns(self, spec: ColumnSpec) -> MappedTable:
        """Map the header to the roles of `spec` without reading the rows, or raise `LayoutMismatchError`."""
        mapped_table = self._reader.map_columns(spec)
        if not self.is_in_files:
            return mapped_table
        return mapped_table._replace(create_source=partial(self._create_file_source, mapped_table))

    def _create_file_source(self, mapped_table: MappedTable) -> Source:
        if "patient_id" not in mapped_table.column_names:
            self.listing.raise_if_copies()
        source = mapped_table.create_source()
        return replace(source, files=self.listing.files, skipped_files=self.listing.skipped)

    def open_source(self, spec: ColumnSpec) -> Source:
        return self.map_columns(spec).create_source()


def open_table(table: TableArgument, name: str, spec: ColumnSpec, executor: SparkExecutor) -> Source:
    """Open a single table, without layout detection."""
    return InputTable(table, name, executor).open_source(spec)
