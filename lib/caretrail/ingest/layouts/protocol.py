"""The interface of an input layout."""

from abc import abstractmethod
from typing import Protocol, TypeVar

from caretrail.ingest.column_mapping import ColumnSpec
from caretrail.ingest.input_table import InputTable
from caretrail.ingest.source import Source

MatchT = TypeVar("MatchT")


class InputLayout(Protocol[MatchT]):
    """A way to organise a registry in tables. `detect` passes its result to `open`, so no work repeats."""

    @abstractmethod
    def detect(self, table: InputTable, spec: ColumnSpec) -> MatchT | None:
        """Return what `open` needs, if `table` is in this layout.

        Otherwise return None or raise `LayoutMismatchError`, and the next layout is tried.
        """

    @abstractmethod
    def open(self, match: MatchT, spec: ColumnSpec) -> dict[str, Source]:
        """Return the sources by name: `events` first, and `patients` if a table defines the population."""

    def list_files(self, table: InputTable) -> list[str]:
        """Return the paths or catalog URIs of all tables that this layout may read for `table`.

        A refresh monitors them for changes. A layout that reads only `table` itself returns none.
        """
        return []
