"""Put figures and datasets in the page until it reaches its size limit, and the rest in files beside it."""

import json
from collections.abc import Mapping, Sequence
from string import Formatter

from jinja2 import Environment
from markupsafe import Markup

from caretrail.reporting.column_kinds import WITHHELD, Label
from caretrail.reporting.released_figure import ReleasedFigure
from caretrail.reporting.released_table import ReleasedTable

# With the text, styles and scripts, these keep index.html under 2 MB.
_MAX_FIGURE_BYTES = 800_000
_MAX_DATASET_BYTES = 750_000
_MAX_STATIC_ROWS = 100


def _encode_table(table: ReleasedTable) -> dict[str, object]:
    return {"$columns": {name: table.text[name].tolist() for name in table.kinds}}


def _encode_json(value: object) -> str:
    """Encode `value` so that it cannot end a script element."""
    text = json.dumps(value, default=_encode_table, separators=(",", ":"), ensure_ascii=False)
    return text.replace("<", "\\u003c")


def _format_cells(table: ReleasedTable, pattern: str) -> tuple[list[str], str]:
    """Return a column's cells and CSS class. If any field is empty or withheld, only the first shows."""
    names = [name for _, name, _, _ in Formatter().parse(pattern) if name]
    rows = table.select_columns(*(names or [pattern]))
    cells = [
        pattern.format_map(row)
        if names and {"", WITHHELD}.isdisjoint(row.values())
        else next(iter(row.values()))
        for row in rows
    ]
    kind = next(iter(rows.kinds.values()))
    if not isinstance(kind, Label) or kind.format_spec:
        return cells, "n"
    return cells, "wide" if any(len(cell) > 30 for cell in cells) else ""


class PageContent:
    """The functions that a template calls, and the datasets that they add."""

    def __init__(
        self,
        figures: Mapping[str, ReleasedFigure],
        datasets: Mapping[str, object],
        environment: Environment,
    ) -> None:
        self._figures = figures
        self._datasets = dict(datasets)
        self.data_files: dict[str, str] = {}  # the scripts that did not fit, by file name
        self._environment = environment
        self._figure_bytes = 0

    def render_figure(self, name: str) -> Markup:
        """Embed a figure or, past the size limit, refer to its file."""
        figure = self._figures[name]
        size = len(figure.encode())
        is_embedded = self._figure_bytes + size <= _MAX_FIGURE_BYTES
        self._figure_bytes += size if is_embedded else 0
        template = self._environment.get_template("reporting/assets/figure.html")
        return Markup(template.render(name=name, figure=figure, is_embedded=is_embedded))

    def render_table(
        self,
        table: ReleasedTable,
        columns: Mapping[str, str],
        name: str | None = None,
        *,
        filters: Sequence[str] = (),
        is_searchable: bool = False,
        page_size: int = 20,
        empty: str = "None.",
    ) -> Markup:
        """Render `table` as HTML.

        Parameters
        ----------
        columns
            By title, a column's name or a pattern such as "{rr} ({lower}–{upper})".
        name
            Makes the table interactive, with `page_size` rows at a time. Without it, the first 100 show.
        filters
            Columns whose text must equal the value of the view's key of the same name, where that is set.
        is_searchable
            Whether each word of the view's `search` must start a word of the row.
        """
        shown = table if name else table.select_rows(slice(_MAX_STATIC_ROWS))
        cells, classes = zip(*(_format_cells(shown, pattern) for pattern in columns.values()), strict=True)
        rows = list(zip(*cells, strict=True))
        if name and rows:
            self._datasets[name] = {
                "columns": list(zip(columns, classes, strict=True)),
                "rows": rows,
                "filters": {key: table.text[key].tolist() for key in filters},
                "isSearchable": is_searchable,
                "pageSize": page_size,
            }
        html = self._environment.get_template("reporting/assets/table.html").render(
            name=name,
            titles=list(columns),
            classes=classes,
            rows=rows[:page_size] if name else rows,
            row_count=len(table),
            empty=empty,
        )
        return Markup(html)

    def store_datasets(self) -> Markup:
        """Return the script elements of the datasets that fit, and put the others in `data_files`.

        They are scripts and not JSON, because a page at a file URL may load a script but may not `fetch`.
        """
        elements = []
        embedded_bytes = 0
        for name, dataset in self._datasets.items():
            script = f'addDataset("{name}",{_encode_json(dataset)});'
            size = len(script.encode())
            if embedded_bytes + size <= _MAX_DATASET_BYTES:
                embedded_bytes += size
                elements.append(f"<script>{script}</script>")
            else:
                self.data_files[f"{name}.js"] = script
        return Markup("\n".join(elements))
