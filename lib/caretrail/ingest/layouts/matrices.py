"""One count matrix per age, as Lambert et al. publish them: a row per patient and a column per drug."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from caretrail.ingest.column_mapping import ColumnMapping, ColumnSpec, format_code_role, map_header
from caretrail.ingest.formats.csv_file import TextFile, find_header, get_stem, read_first_lines
from caretrail.ingest.formats.delimited import FILE_NAME_COLUMN
from caretrail.ingest.input_table import InputTable
from caretrail.ingest.layouts.protocol import InputLayout
from caretrail.ingest.settings import TableSettings
from caretrail.ingest.source import CellPredicate, Source, stage_batches
from caretrail.storage.path import StoragePath

_NAME_WITH_AGE = re.compile(r"(?P<prefix>\D*)(?P<age>\d{1,3})(?P<suffix>\D*)")
_MAX_AGE = 120
_SAMPLE_ROWS = 5
_ROWS_PER_BATCH = 20_000


class _MatrixFiles(NamedTuple):
    table: InputTable
    files_by_age: dict[str, TextFile]


def _detect_matrix(location: StoragePath, settings: TableSettings) -> TextFile | None:
    """Open `location` if it has ids in its first column, and counts in the others."""
    if not location.name.lower().endswith((".csv", ".tsv", ".txt", ".gz")):
        return None
    file = find_header(location, read_first_lines(location, settings.encoding), ColumnSpec((), (), settings))
    header = file.mapping.header
    if map_header(header, ColumnSpec((), ("date", "age", "count"), settings)).indices:
        return None  # This is a flat table that lacks a required column.
    has_id_header = bool(
        map_header(header[:1], ColumnSpec(("patient_id",), (), settings, is_auxiliary=True)).indices
    )
    if not has_id_header and header[0] not in ("", "Unnamed: 0"):
        # R writes the ids as row names, which have no cell in the header.
        file = replace(file, mapping=ColumnMapping(["", *header]))
    if len(file.mapping.header) <= 2:
        return None
    count_pattern = r"[\d.,]+|NA|" if has_id_header else r"[\d.,]+|NA"
    cells = (cell.strip() for _, row in islice(file.iter_rows(), _SAMPLE_ROWS) for cell in row[1:])
    return file if all(re.fullmatch(count_pattern, cell) for cell in cells) else None


def _iter_count_batches(age: str, file: TextFile) -> Iterator[dict[str, list[str]]]:
    """Convert a matrix to long format, without its zero and empty cells."""
    rows = file.iter_rows()
    drugs = file.mapping.header[1:]
    while batch := list(islice(rows, _ROWS_PER_BATCH)):
        patient_ids, codes, counts = [], [], []
        for _, row in batch:
            for drug, count in zip(drugs, row[1:], strict=False):
                if count not in ("0", ""):
                    patient_ids.append(row[0])
                    codes.append(drug)
                    counts.append(count)
        yield {
            "patient_id": patient_ids,
            format_code_role(1): codes,
            "count": counts,
            "age": [age] * len(counts),
        }


def _find_cell(files: list[TextFile], role: str, predicate: CellPredicate) -> str | None:
    for file in files:
        header = file.mapping.header
        indices = range(1) if role == "patient_id" else range(1, len(header))
        for line_number, row in file.iter_rows():
            for index in indices:
                if predicate(row[index].strip()):
                    return f"{file.location}, line {line_number}, column {header[index]!r}"
    return None


class CountMatrixLayout(InputLayout[_MatrixFiles]):
    """Exactly one series of matrices whose file names differ only by the age."""

    def detect(self, table: InputTable, spec: ColumnSpec) -> _MatrixFiles | None:
        if spec.event_kind != "drugs" or not table.is_in_files:
            return None
        series: dict[tuple[str, str], dict[str, TextFile]] = defaultdict(dict)
        for location in table.listing.files:
            name = _NAME_WITH_AGE.fullmatch(get_stem(location))
            if name and int(name["age"]) <= _MAX_AGE and (file := _detect_matrix(location, spec.settings)):
                series[name["prefix"], name["suffix"]][name["age"]] = file
        return _MatrixFiles(table, *series.values()) if len(series) == 1 else None

    def open(self, match: _MatrixFiles, spec: ColumnSpec) -> dict[str, Source]:
        table, files_by_age = match
        listing = table.listing
        listing.raise_if_copies()
        locations = [file.location for file in files_by_age.values()]
        other_files = [str(file) for file in listing.files if file not in locations]
        column_names = {
            "patient_id": "the first column",
            format_code_role(1): "the header",
            "count": "the cells",
            "age": FILE_NAME_COLUMN,
        }
        batches = chain.from_iterable(_iter_count_batches(age, file) for age, file in files_by_age.items())
        ages = ", ".join(map(str, sorted(map(int, files_by_age))))
        events = replace(
            stage_batches(table.path, column_names, batches, table.executor),
            files=locations,
            skipped_files=listing.skipped | dict.fromkeys(other_files, "not the matrix of an age"),
            find_cell=partial(_find_cell, list(files_by_age.values())),
            notes=[f"The counts came from a matrix for each of the ages {ages}, as the files are named."],
        )
        return {"events": events}
