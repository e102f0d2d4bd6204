"""Read Excel workbooks. Each cell becomes the text that a CSV file would contain."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from itertools import islice
from typing import NamedTuple
from warnings import catch_warnings
from zipfile import BadZipFile

from caretrail.errors import InputError
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import ColumnMapping, ColumnSpec, check_same_roles, map_header
from caretrail.ingest.formats.csv_file import MAX_HEADER_LINE
from caretrail.ingest.source import IS_NONBLANK, CellPredicate, MappedTable, Source, stage_batches
from caretrail.storage.path import StoragePath


class _Sheet(NamedTuple):
    title: str
    first_rows: list[list[str]]
    iter_rows: Callable[[], Iterable[Sequence[object]]]


class _SheetHeader(NamedTuple):
    file: StoragePath
    sheet: _Sheet
    row_number: int
    mapping: ColumnMapping


def _format_cell(cell: object) -> str:
    # openpyxl returns a time of 24 hours or more as a date in January or February 1900.
    if isinstance(cell, datetime) and datetime(1900, 1, 1) < cell < datetime(1900, 3, 1):
        cell -= datetime(1899, 12, 31)
    if isinstance(cell, datetime):
        cell = cell.date()
    if isinstance(cell, timedelta):
        cell = cell / timedelta(hours=1)
    if isinstance(cell, int | float) and abs(cell) >= 1e15:
        return f"{cell:.14E}"  # Excel stores 15 digits, so the check for rounded ids must detect this value.
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, date):
        return cell.isoformat()
    return "" if cell is None else str(cell).strip()


@contextmanager
def _translate_errors(file: StoragePath) -> Iterator[None]:
    try:
        with catch_warnings(action="ignore"):
            yield
    except (BadZipFile, KeyError, OSError, ValueError) as error:
        raise InputError(f"{file} cannot be read as an Excel workbook: {error}") from None


def _open_sheets(file: StoragePath) -> list[_Sheet]:
    from openpyxl import load_workbook  # The import is slow.

    sheets = []
    with _translate_errors(file):
        workbook = load_workbook(io.BytesIO(file.read_bytes()), read_only=True, data_only=True)
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # Some programs record dimensions that are too small.
            iter_rows = partial(worksheet.iter_rows, values_only=True)
            first_rows = [list(map(_format_cell, row)) for row in islice(iter_rows(), MAX_HEADER_LINE)]
            sheets.append(_Sheet(worksheet.title, first_rows, iter_rows))
    return sheets


def _find_header(file: StoragePath, sheets: list[_Sheet], spec: ColumnSpec) -> _SheetHeader:
    """Find the only sheet that has the columns of `spec`."""
    headers = []
    candidates = [map_header([], spec)]
    for sheet in sheets:
        for row_number, row in enumerate(sheet.first_rows, 1):
            mapping = map_header(row, spec)
            candidates.append(mapping)
            if mapping.indices and not mapping.errors:
                headers.append(_SheetHeader(file, sheet, row_number, mapping))
                break
    if not headers:
        closest = max(candidates, key=lambda mapping: (len(mapping.indices), sum(map(bool, mapping.header))))
        closest.raise_errors(str(file))
    if len(headers) > 1:
        raise InputError(
            f"{file} has the required columns in the sheets {headers[0].sheet.title!r} and "
            f"{headers[1].sheet.title!r}. Keep one of those sheets."
        )
    return headers[0]


def _read_rows(header: _SheetHeader) -> list[list[str]]:
    """Read the rows below `header`, padded to its width."""
    width = len(header.mapping.header)
    with _translate_errors(header.file):
        rows = islice(header.sheet.iter_rows(), header.row_number, None)
        return [list(map(_format_cell, row)) + [""] * (width - len(row)) for row in rows]


def _select_columns(mapping: ColumnMapping, rows: list[list[str]]) -> dict[str, object]:
    columns: dict[str, object] = {}
    for role, index in mapping.indices.items():
        columns[role] = [row[index] for row in rows]
    if "patient_id" not in columns:
        columns[IS_NONBLANK] = list(map(any, rows))
    return columns


class ExcelReader:
    def __init__(self, label: str, files: list[StoragePath], executor: SparkExecutor) -> None:
        self.label = label
        self.workbooks = [(file, _open_sheets(file)) for file in files]
        self.executor = executor

    def map_columns(self, spec: ColumnSpec) -> MappedTable:
        headers = [_find_header(file, sheets, spec) for file, sheets in self.workbooks]
        check_same_roles([(str(header.file), header.mapping.column_names) for header in headers])
        return MappedTable(headers[0].mapping.column_names, partial(self._create_source, headers))

    def _create_source(self, headers: list[_SheetHeader]) -> Source:
        tables = [(header, _read_rows(header)) for header in headers]

        def find_cell(role: str, predicate: CellPredicate) -> str | None:
            for (file, sheet, header_row, mapping), rows in tables:
                indices = mapping.find_indices(role)
                for row_number, row in enumerate(rows, header_row + 1):
                    for index in indices:
                        if predicate(row[index]) and any(row):
                            column = mapping.header[index]
                            return f"{file}, sheet {sheet.title!r}, row {row_number}, column {column!r}"
            return None

        batches = (_select_columns(header.mapping, rows) for header, rows in tables)
        source = stage_batches(self.label, headers[0].mapping.column_names, batches, self.executor)
        return replace(source, find_cell=find_cell)
