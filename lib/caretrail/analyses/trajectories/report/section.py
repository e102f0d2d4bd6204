"""A section of the trajectory report that a later stage contributes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from caretrail.reporting.released_figure import ReleasedFigure
from caretrail.reporting.released_table import ReleasedTable


class ReportSection(NamedTuple):
    """`template` is included in the page, with `values` as the variable `part`.

    `findings` are sentences for the first screen, which come before the others if `is_leading`. `methods` is
    a paragraph of plain text. `figures` and `tables` are added to the report's own.
    """

    template: str
    values: dict[str, object]
    findings: Sequence[str]
    methods: str
    figures: Mapping[str, ReleasedFigure]
    tables: Mapping[str, ReleasedTable]
    is_leading: bool = False
