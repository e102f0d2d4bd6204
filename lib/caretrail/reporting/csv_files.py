"""CSV files that a spreadsheet opens with the right encoding, and without evaluating any cell."""

import re
from collections.abc import Sequence

from caretrail.reporting.file_rows import FileColumn, render_rows
from caretrail.storage.path import StoragePath

_FORMULA_PREFIXES = frozenset("=+-@ \t\r\n")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')


def format_csv_cell(cell: object) -> str:
    """Format a cell as in RFC 4180, with an apostrophe before text that a spreadsheet would evaluate."""
    if not isinstance(cell, str):
        return "" if cell is None else str(cell)
    text = f"'{cell}" if cell[:1] in _FORMULA_PREFIXES else cell
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def write_csv(file: StoragePath, columns: Sequence[FileColumn]) -> None:
    with file.open_for_writing() as stream:
        stream.write("\ufeff".encode())  # Excel detects UTF-8 by the byte-order mark
        stream.write(render_rows(columns, format_csv_cell, ",", "\r\n"))
        stream.write(b"\r\n")
