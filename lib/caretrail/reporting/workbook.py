"""Write released tables as one `.xlsx` workbook, in which a code such as 038 stays text.

openpyxl and XlsxWriter spend microseconds of Python on each cell, which is longer than the rest of a large
report takes. So this module writes the few parts of SpreadsheetML that a plain table needs.
"""

import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from caretrail.reporting.file_rows import FileColumn, render_rows
from caretrail.storage.path import StoragePath

_MAX_SHEET_ROWS = 1_048_575  # Excel's limits
_MAX_CELL_LENGTH = 32_767
_MAX_TITLE_LENGTH = 27  # of 31, which leaves room for a continuation's number
_SCHEMAS = "http://schemas.openxmlformats.org"
_NAMESPACE = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml"
# XML cannot represent these characters, and literal text that resembles an escape must be escaped itself.
_UNREPRESENTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _render_cell(value: object) -> str:
    if value is None:
        return "<c/>"
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, (int, float)) and math.isfinite(value):
        return f"<c><v>{value}</v></c>"
    text = str(value)[:_MAX_CELL_LENGTH]
    if "_x" in text or not text.isprintable():
        text = _UNREPRESENTABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return f'<c t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def _render_sheet(columns: Sequence[FileColumn]) -> bytes:
    widths = ""
    for number, column in enumerate(columns, 1):
        width = min(max(len(str(cell)) for cell in [column.name, *column.cells[:100]]), 60) + 2
        widths += f'<col min="{number}" max="{number}" width="{width}" customWidth="1"/>'
    opening = (
        f'<worksheet {_NAMESPACE}><sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f"<cols>{widths}</cols><sheetData><row>"
    )
    rows = render_rows(columns, _render_cell, "", "</row><row>")
    return b"".join([opening.encode(), rows, b"</row></sheetData></worksheet>"])


def _render_relationships(kind: str, targets: list[str]) -> str:
    relationships = "".join(
        f'<Relationship Id="rId{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
        for number, target in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{relationships}</Relationships>'


def _iter_parts(tables: Mapping[str, Sequence[FileColumn]]) -> Iterator[tuple[str, str | bytes]]:
    """Yield the path and XML of each part. A table that exceeds one sheet continues on further sheets."""
    paths: list[str] = []
    sheets = ""
    for name, columns in tables.items():
        for index, start in enumerate(range(0, max(len(columns[0].indices), 1), _MAX_SHEET_ROWS)):
            number = len(paths) + 1
            title = name[:_MAX_TITLE_LENGTH] + (f" {index + 1}" if index else "")
            sheets += f'<sheet name="{title}" sheetId="{number}" r:id="rId{number}"/>'
            paths.append(f"worksheets/sheet{number}.xml")
            rows = slice(start, start + _MAX_SHEET_ROWS)
            yield (
                f"xl/{paths[-1]}",
                _render_sheet([column._replace(indices=column.indices[rows]) for column in columns]),
            )
    content = f"<bookViews><workbookView/></bookViews><sheets>{sheets}</sheets>"
    yield "xl/workbook.xml", f'<workbook {_NAMESPACE} xmlns:r="{_RELATIONSHIPS}">{content}</workbook>'
    yield "xl/_rels/workbook.xml.rels", _render_relationships("worksheet", paths)
    yield "_rels/.rels", _render_relationships("officeDocument", ["xl/workbook.xml"])
    types = (
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
    )
    for path, kind in [("workbook.xml", "sheet.main"), *((path, "worksheet") for path in paths)]:
        types += f'<Override PartName="/xl/{path}" ContentType="{_CONTENT_TYPE}.{kind}+xml"/>'
    yield "[Content_Types].xml", f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">{types}</Types>'


def write_workbook(file: StoragePath, tables: Mapping[str, Sequence[FileColumn]]) -> None:
    buffer = io.BytesIO()  # a zip file is written with seeks, which object stores lack
    with ZipFile(buffer, "w") as archive:
        for path, xml in _iter_parts(tables):
            # ZipInfo has a fixed timestamp, so the file does not depend on the clock.
            archive.writestr(ZipInfo(path), xml, ZIP_DEFLATED, 1)
    with file.open_for_writing() as stream:
        stream.write(buffer.getbuffer())
