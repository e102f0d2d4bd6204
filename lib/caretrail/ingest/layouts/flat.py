"""The flat layout: one table with a row per event, and a column per role."""

from contextlib import suppress

from caretrail.ingest.column_mapping import ColumnSpec, LayoutMismatchError
from caretrail.ingest.input_table import InputTable
from caretrail.ingest.layouts.meds import MedsLayout
from caretrail.ingest.layouts.protocol import InputLayout
from caretrail.ingest.source import MappedTable, Source


class FlatLayout(InputLayout[MappedTable]):
    def detect(self, table: InputTable, spec: ColumnSpec) -> MappedTable | None:
        match = table.map_columns(spec)
        if not match.column_names.keys() & {"date", "age"}:
            # Where dates are optional, a MEDS table would otherwise pass as a flat table without dates.
            with suppress(LayoutMismatchError):
                MedsLayout().detect(table, spec)
                return None
        return match

    def open(self, match: MappedTable, spec: ColumnSpec) -> dict[str, Source]:
        return {"events": match.create_source()}
