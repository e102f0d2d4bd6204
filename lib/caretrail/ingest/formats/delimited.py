"""Read delimited text files in input splits, which are byte ranges aligned to line ends.

Python's `csv` module defines the semantics. Arrow is many times faster and agrees with it on regular lines.
A chunk with irregular lines falls back to `csv`, and so does an entire file that has a multi-line cell.
"""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from caretrail.arrays import ArrayDict, map_in_threads
from caretrail.errors import InputError
from caretrail.execution.local import THREADED_EXECUTOR
from caretrail.execution.spark import SparkExecutor
from caretrail.execution.splits import SplitReader
from caretrail.execution.thresholds import Workload
from caretrail.ingest.column_mapping import ColumnSpec, check_same_roles
from caretrail.ingest.formats.csv_file import (
    NumberedRow,
    TextFile,
    find_header,
    get_compression,
    get_stem,
    open_binary,
    read_first_lines,
)
from caretrail.ingest.source import IS_NONBLANK, CellPredicate, MappedTable, Source
from caretrail.storage.path import StoragePath

FILE_NAME_COLUMN = "the file's name"
"""The column name that is reported for a role whose values come from the file names."""
SPLIT_BYTES = 16 << 20
_MAX_SEARCHED_ROWS = 5_000_000
_CELLS_PER_BATCH = 600_000
_ASSUMED_COMPRESSION_RATIO = 6


def _read_to_line_end(stream: pa.NativeFile) -> bytes:
    """Return the rest of the current line. The stream may advance beyond it."""
    data = b""
    while b"\n" not in data and (chunk := stream.read(1 << 16)):
        data += chunk
    return data[: data.find(b"\n") + 1] or data


def _iter_chunks(file: StoragePath, offset: int) -> Iterator[bytes]:
    """Yield the lines that begin in the split at `offset`. A compressed file is one split of many chunks."""
    with open_binary(file) as stream:
        if get_compression(file):
            remainder = b""
            while data := stream.read(SPLIT_BYTES):
                lines, line_feed, remainder = (remainder + data).rpartition(b"\n")
                yield lines + line_feed
            yield remainder
            return
        # The byte before the split shows whether a line begins exactly at `offset`.
        stream.seek(max(offset - 1, 0))
        data = stream.read(SPLIT_BYTES + 1 if offset else SPLIT_BYTES)
        line_start = data.find(b"\n") + 1 if offset else 0
        if (line_start or not offset) and line_start < len(data):
            yield data[line_start:] + (b"" if data.endswith(b"\n") else _read_to_line_end(stream))


def _scan_for_open_quote(file: TextFile, offset: int) -> ArrayDict:
    """Test whether a line of the split at `offset` ends inside quotes."""
    for chunk in _iter_chunks(file.location, offset):
        if b'"' in chunk:
            characters = np.frombuffer(chunk + b"\n", np.uint8)
            quote_offsets = np.flatnonzero(characters == ord('"'))
            line_ends = np.flatnonzero(characters == ord("\n"))
            if (np.searchsorted(quote_offsets, line_ends) % 2).any():
                return {"has_open_quote": np.array(True)}
    return {"has_open_quote": np.array(False)}


def _batch_rows(rows: Iterable[NumberedRow], indices: list[int]) -> Iterator[pa.Table]:
    """Yield tables of the columns at the sorted `indices`. Each column is named by its index."""
    cells = (row for _, row in rows)
    while batch := list(islice(cells, _CELLS_PER_BATCH // (indices[-1] + 1) + 1)):
        yield pa.table(
            {str(index): pa.array([row[index] for row in batch], pa.string()) for index in indices}
        )


def _parse_with_arrow(file: TextFile, chunk: bytes, indices: list[int]) -> pa.Table | None:
    """Return None if Arrow fails, or might disagree with Python's `csv`."""
    if b' "' in chunk and re.search(f'(^|[{file.separator}]) +"'.encode(), chunk, re.MULTILINE):
        return None  # Arrow does not recognise an opening quote after a space.
    all_names = list(map(str, range(len(file.mapping.header))))
    selected_names = list(map(str, indices))
    try:
        read_options = arrow_csv.ReadOptions(
            use_threads=False, block_size=len(chunk) + 1, column_names=all_names, encoding=file.encoding
        )
        parse_options = arrow_csv.ParseOptions(delimiter=file.separator, quote_char=file.has_quoting and '"')
        convert_options = arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(selected_names, pa.string()), include_columns=selected_names
        )
        table = arrow_csv.read_csv(pa.py_buffer(chunk), read_options, parse_options, convert_options)
    except (pa.ArrowInvalid, UnicodeError):
        return None
    # A literal quote, as in 5'10", hides an unclosed quote on its line from `_scan_for_open_quote`. Arrow
    # then merges the following lines into one cell.
    if b'"' in chunk and len(table) < chunk.count(b"\n") + (not chunk.endswith(b"\n")):
        return None
    return table


def _parse_with_python(file: TextFile, chunk: bytes, indices: list[int]) -> list[pa.Table]:
    try:
        lines = io.StringIO(chunk.decode(file.encoding), newline="")
        return list(_batch_rows(file.parse_lines(lines), indices))
    except (InputError, UnicodeError):
        for _ in file.iter_rows():  # Parsing from the start raises the error with its true line number.
            pass
        raise


def _parse_split(file: TextFile, offset: int | None, indices: list[int]) -> Iterator[pa.Table]:
    if offset is None:
        yield from _batch_rows(file.iter_rows(), indices)
        return
    for chunk_index, chunk in enumerate(_iter_chunks(file.location, offset)):
        if offset == 0 and chunk_index == 0:
            chunk = b"".join(chunk.split(b"\n", file.header_line)[file.header_line :])
        if chunk:
            table = _parse_with_arrow(file, chunk, indices)
            yield from _parse_with_python(file, chunk, indices) if table is None else [table]


def _get_header_marker_indices(file: TextFile) -> list[int]:
    """Return the columns that identify a repeated header, as in concatenated files.

    Without ids two columns are needed, because a column of symptoms may contain its own name as a value.
    """
    if "patient_id" in file.mapping.indices:
        return [file.mapping.indices["patient_id"]]
    return [0, 1] if len(file.mapping.header) > 1 else []


def _drop_repeated_headers(table: pa.Table, header: list[str], marker_indices: list[int]) -> pa.Table:
    matches = []
    for index in marker_indices:
        name = header[index]
        matches.append(pc.is_in(table[str(index)], pa.array([name, f"\ufeff{name}", f'\ufeff"{name}"'])))
    if matches and pc.any(is_header := reduce(pc.and_, matches)).as_py():
        return table.filter(pc.invert(is_header))
    return table


def _read_split(file: TextFile, offset: int | None, derived_column: str | None) -> Iterator[pa.Table]:
    """Read the split at `offset`, or the entire file with Python's `csv` if `offset` is None.

    `derived_column` is `patient_id` to use the file's name as the id, or `IS_NONBLANK` to mark blank rows.
    """
    mapping = file.mapping
    marker_indices = _get_header_marker_indices(file)
    indices = {*mapping.indices.values(), *marker_indices}
    if derived_column == IS_NONBLANK:
        indices.update(range(len(mapping.header)))
    for table in _parse_split(file, offset, sorted(indices)):
        table = _drop_repeated_headers(table, mapping.header, marker_indices)
        columns = {role: table[str(index)] for role, index in mapping.indices.items()}
        if derived_column == "patient_id":
            columns["patient_id"] = pa.repeat(get_stem(file.location), len(table))
        elif derived_column == IS_NONBLANK:
            is_nonblank = np.zeros(len(table), bool)
            for column in table.columns:
                if is_nonblank.all():
                    break
                is_nonblank |= pc.not_equal(pc.utf8_trim_whitespace(column), "").to_numpy()
            columns[IS_NONBLANK] = is_nonblank
        yield pa.table(columns)


def _plan_splits(
    files: list[TextFile], sizes: list[int], derived_column: str | None, executor: SparkExecutor
) -> list[SplitReader]:
    offsets = [
        range(0, 1 if get_compression(file.location) else size, SPLIT_BYTES)
        for file, size in zip(files, sizes, strict=True)
    ]
    scanned_indices = [index for index, file in enumerate(files) if file.is_splittable and file.has_quoting]
    scans = [(index, offset) for index in scanned_indices for offset in offsets[index]]
    tasks = [partial(_scan_for_open_quote, files[index], offset) for index, offset in scans]
    is_local = all(file.location.is_local for file in files)
    backend = (
        THREADED_EXECUTOR if is_local else executor.select_backend(Workload.REMOTE_FILE_BYTES, sum(sizes))
    )
    (results,) = backend.run_tasks([tasks])
    multiline_indices = {
        index for (index, _), result in zip(scans, results, strict=True) if result["has_open_quote"]
    }
    readers: list[SplitReader] = []
    for index, file in enumerate(files):
        if file.is_splittable and index not in multiline_indices:
            readers += [partial(_read_split, file, offset, derived_column) for offset in offsets[index]]
        else:
            readers.append(partial(_read_split, file, None, derived_column))
    return readers


def _find_cell(files: list[TextFile], role: str, predicate: CellPredicate) -> str | None:
    remaining_rows = _MAX_SEARCHED_ROWS
    for file in files:
        if not (indices := file.mapping.find_indices(role)):
            continue
        for line_number, row in islice(file.iter_rows(), remaining_rows):
            remaining_rows -= 1
            for index in indices:
                if predicate(row[index].strip()) and any(row):
                    return f"{file.label}, line {line_number}, column {file.mapping.header[index]!r}"
    return None


@dataclass
class DelimitedReader:
    label: str
    locations: list[StoragePath]
    executor: SparkExecutor
    _first_lines: dict[str, list[str]] = field(default_factory=dict)

    def _find_header(self, location: StoragePath, spec: ColumnSpec) -> TextFile:
        if location.path not in self._first_lines:
            self._first_lines[location.path] = read_first_lines(location, spec.settings.encoding)
        return find_header(location, self._first_lines[location.path], spec)

    def _find_headers(self, spec: ColumnSpec) -> list[TextFile]:
        try:
            first_file = self._find_header(self.locations[0], spec)
        except InputError:
            if not spec.maps_remaining_columns or len(self.locations) == 1:
                raise
            # Each file may be one patient, whose id is the file's name.
            spec = replace(spec, required=tuple(role for role in spec.required if role != "patient_id"))
            first_file = self._find_header(self.locations[0], spec)
        files = [first_file, *map_in_threads(partial(self._find_header, spec=spec), self.locations[1:])]
        if spec.maps_remaining_columns and "patient_id" not in spec.required:
            ((stem, count),) = Counter(map(get_stem, self.locations)).most_common(1)
            if count > 1:
                raise InputError(
                    f"The files have no column 'patient_id', and {count} of them are named {stem}."
                )
        return files

    def map_columns(self, spec: ColumnSpec) -> MappedTable:
        files = self._find_headers(spec)
        column_names = files[0].mapping.column_names
        derived_column = None
        if "patient_id" not in column_names:
            derived_column = IS_NONBLANK if spec.named_columns else "patient_id"
        if derived_column == "patient_id":
            files = [
                replace(file, label=f"{self.label}, file {number:,} by name")
                for number, file in enumerate(files, 1)
            ]
        check_same_roles([(file.label, file.mapping.column_names) for file in files])
        return MappedTable(column_names, partial(self._create_source, files, derived_column))

    def _create_source(self, files: list[TextFile], derived_column: str | None) -> Source:
        column_names = files[0].mapping.column_names
        if derived_column == "patient_id":
            column_names = {"patient_id": FILE_NAME_COLUMN} | column_names
        sizes = [file.location.info.size for file in files]
        row_estimate = sum(
            size * (_ASSUMED_COMPRESSION_RATIO if get_compression(file.location) else 1) / file.mean_row_bytes
            for file, size in zip(files, sizes, strict=True)
        )
        readers = _plan_splits(files, sizes, derived_column, self.executor)
        find_cell = partial(_find_cell, files)
        return Source(self.label, column_names, int(row_estimate), readers, find_cell=find_cell)
