"""Find the header of one delimited text file, and parse its rows with Python's `csv` module."""

import csv
import io
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from caretrail.errors import InputError, format_setting
from caretrail.ingest.column_mapping import ColumnMapping, ColumnSpec, map_header
from caretrail.storage.path import StoragePath

MAX_HEADER_LINE = 30
"""The last line, or row of a sheet, that is searched for the header."""
_MAX_LINE_LENGTH = 1 << 16
_SEPARATORS = ",;\t|"
_COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2"}

NumberedRow = tuple[int, list[str]]
"""The number of a row's first line, counted from 1, and the row's cells."""


def get_compression(file: StoragePath) -> str | None:
    return _COMPRESSION_BY_SUFFIX.get(posixpath.splitext(file.name)[1].lower())


def get_stem(file: StoragePath) -> str:
    """Return the file's name without its format suffix and its compression suffix."""
    return re.sub(r"(\.(parquet|sas7bdat|xlsx|[a-z]{3}))?(\.gz|\.bz2)?$", "", file.name, flags=re.IGNORECASE)


@contextmanager
def open_binary(file: StoragePath) -> Iterator[pa.NativeFile]:
    """Open the decompressed content of `file`. The stream is seekable unless the file is compressed."""
    try:
        if compression := get_compression(file):
            stream = file.fs.open_input_stream(file.path, compression)
        else:
            stream = file.fs.open_input_file(file.path)
        with stream:
            yield stream
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error}") from None


@contextmanager
def _open_text(file: StoragePath, encoding: str) -> Iterator[io.TextIOWrapper]:
    try:
        with open_binary(file) as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, newline="")
    except UnicodeError:
        raise InputError(
            f"{file} is not {encoding} text. Save it as CSV in UTF-8, or set {format_setting('encoding')}, "
            "for example to cp1252 or utf-16."
        ) from None


@dataclass(frozen=True)
class TextFile:
    """A text file whose header has been found."""

    location: StoragePath
    label: str
    """The name for messages. It differs from `location` if the file's name is a patient id."""
    encoding: str
    separator: str
    header_line: int
    mapping: ColumnMapping
    mean_row_bytes: float
    has_quoting: bool
    is_splittable: bool
    """The file can be split at line feed bytes without being decoded."""

    def parse_lines(self, lines: Iterable[str]) -> Iterator[NumberedRow]:
        """Parse `lines`, numbered as if they followed the header. Pad short rows to the header's width."""
        width = len(self.mapping.header)
        quote = '"' if self.has_quoting else None
        reader = csv.reader(
            lines, delimiter=self.separator, quotechar=quote, skipinitialspace=True, strict=True
        )
        line_number = self.header_line + 1
        try:
            for row in reader:
                if len(row) > width and any(cell.strip() for cell in row[width:]):
                    raise InputError(
                        f"{self.label}, line {line_number} has {len(row)} cells and the header has {width}. "
                        f"Quote any cell that contains {self.separator!r}."
                    )
                if row:
                    yield line_number, row if len(row) >= width else row + [""] * (width - len(row))
                line_number = self.header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.label}, line {line_number} has a stray or unclosed quote ({error})."
            ) from None

    def iter_rows(self) -> Iterator[NumberedRow]:
        with _open_text(self.location, self.encoding) as text:
            yield from self.parse_lines(islice(text, self.header_line, None))


def read_first_lines(file: StoragePath, encoding: str) -> list[str]:
    """Read the lines that may contain the header."""
    if file.name.lower().endswith((".xlsx", ".parquet")):
        raise InputError(f"{file} should be a text file. Save it as CSV.")
    with _open_text(file, encoding) as text:
        lines = [line for _ in range(MAX_HEADER_LINE) if (line := text.readline(_MAX_LINE_LENGTH))]
    if not any(line.strip() for line in lines):
        raise InputError(f"{file} is empty.")
    if "\0" in lines[0]:
        raise InputError(
            f"{file} is neither Parquet nor {encoding} text. Check {format_setting('encoding')}."
        )
    return lines


def find_header(file: StoragePath, first_lines: list[str], spec: ColumnSpec) -> TextFile:
    """Find the first of `first_lines` that has the columns of `spec`, under any separator."""
    encoding = spec.settings.encoding
    mean_row_bytes = max(sum(map(len, first_lines[1:])) / max(len(first_lines) - 1, 1), 2)
    is_splittable = "\n".encode(encoding) == b"\n" and not any(line.endswith("\r") for line in first_lines)
    accepts_any_header = not (spec.required or spec.named_columns)
    candidates = []
    for line_number, line in enumerate(first_lines, 1):
        for separator in _SEPARATORS:
            has_quoting = not (spec.allows_unquoted_tsv and separator == "\t" and '"' not in line)
            for cells in csv.reader([line], delimiter=separator, skipinitialspace=True):
                candidate = TextFile(
                    location=file,
                    label=str(file),
                    encoding=encoding,
                    separator=separator,
                    header_line=line_number,
                    mapping=map_header(cells, spec),
                    mean_row_bytes=mean_row_bytes,
                    has_quoting=has_quoting,
                    is_splittable=is_splittable,
                )
                candidates.append(candidate)
        # `max` returns the first maximum, so the earliest line wins a tie.
        best = max(candidates, key=lambda entry: (len(entry.mapping.indices), len(entry.mapping.header)))
        if not best.mapping.errors and (len(best.mapping.indices) > 1 or accepts_any_header):
            break
    best.mapping.raise_errors(best.label)
    return best


class SmallTable(NamedTuple):
    """The non-empty rows of a table of definitions, each as its line number and its cells by role."""

    label: str
    rows: list[tuple[int, dict[str, str]]]


def read_small_table(path: str, spec: ColumnSpec) -> SmallTable:
    location = StoragePath.from_path(path).require_exists()
    file = find_header(location, read_first_lines(location, spec.settings.encoding), spec)
    rows = []
    for line_number, row in file.iter_rows():
        cells = {role: row[index].strip() for role, index in file.mapping.indices.items()}
        if any(cells.values()):
            rows.append((line_number, cells))
    return SmallTable(file.label, rows)
