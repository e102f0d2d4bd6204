"""A forest plot of ratios on a logarithmic axis. Its arguments are released values."""

from collections.abc import Sequence
from math import ceil, floor, log10
from typing import NamedTuple

from caretrail.reporting.svg import Svg, render_element, render_svg, render_text
from caretrail.reporting.text_layout import FONT_FAMILY, measure_text, wrap_text

_FONT_SIZE = 12
_LINE_HEIGHT = 14
_ROW_PADDING = 8
_MARGIN = 10
_COLUMN_GAP = 18
_MAX_LABEL_WIDTH = 300
_AXIS_WIDTH = 260
_MAX_RATIO = 100  # the axis ends here, and at its reciprocal
_MAX_TICK_COUNT = 8
_COLOUR = "#1f4e86"
_GRID_COLOUR = "#dde2e8"


class ForestRow(NamedTuple):
    """`cells` are the texts to the right of the plot. The marker is hollow unless `is_significant`."""

    label: str
    ratio: float
    lower: float
    upper: float
    cells: Sequence[str]
    is_significant: bool


def choose_ticks(lower: float, upper: float) -> list[float]:
    """Return round ratios that include 1, and span `lower` to `upper` within the limits of the axis."""
    lower = min(max(lower, 1 / _MAX_RATIO), 0.9)
    upper = max(min(upper, _MAX_RATIO), 1.1)
    exponents = range(floor(log10(lower)) - 1, ceil(log10(upper)) + 1)
    for mantissas in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1,)):
        ticks = [float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in mantissas]
        first = max(tick for tick in ticks if tick <= lower)
        last = min(tick for tick in ticks if tick >= upper)
        ticks = [tick for tick in ticks if first <= tick <= last]
        if len(ticks) <= _MAX_TICK_COUNT:
            break
    return ticks


class _Axis(NamedTuple):
    left: float
    ticks: list[float]

    def to_x(self, ratio: float) -> float:
        first, last = self.ticks[0], self.ticks[-1]
        return self.left + _AXIS_WIDTH * log10(min(max(ratio, first), last) / first) / log10(last / first)


def _draw_estimate(row: ForestRow, axis: _Axis, y: float) -> list[str]:
    path = f"M{axis.to_x(row.lower):.1f} {y:.1f}H{axis.to_x(row.upper):.1f}"
    for limit, offset in ((row.lower, 5), (row.upper, -5)):
        if not axis.ticks[0] <= limit <= axis.ticks[-1]:  # an arrowhead marks a truncated interval
            path += f"M{axis.to_x(limit) + offset:.1f} {y - 4:.1f}l{-offset} 4l{offset} 4"
    fill = _COLOUR if row.is_significant else "#fff"
    return [
        render_element("path", d=path, stroke=_COLOUR, stroke_width=1.5, fill="none"),
        render_element("circle", cx=axis.to_x(row.ratio), cy=y, r=4, stroke=_COLOUR, fill=fill),
    ]


def draw_forest_plot(rows: Sequence[ForestRow], headings: Sequence[str], axis_title: str) -> Svg:
    """Draw `rows` from the top. `headings` has the title of the labels, and then that of each cell."""
    labels = [wrap_text(row.label, _MAX_LABEL_WIDTH, _FONT_SIZE, 2) for row in rows]
    label_width = max(measure_text(line, _FONT_SIZE) for lines in [headings[:1], *labels] for line in lines)
    ticks = choose_ticks(min(row.lower for row in rows), max(row.upper for row in rows))
    axis = _Axis(_MARGIN + label_width + _COLUMN_GAP, ticks)
    right_edges = [axis.left + _AXIS_WIDTH]
    for heading, *cells in zip(headings[1:], *(row.cells for row in rows), strict=True):
        widths = [measure_text(heading, _FONT_SIZE + 1), *(measure_text(cell, _FONT_SIZE) for cell in cells)]
        right_edges.append(right_edges[-1] + _COLUMN_GAP + max(widths))

    def render_cells(cells: Sequence[str], y: float, **attributes: object) -> list[str]:
        pairs = zip(right_edges[1:], cells, strict=True)
        return [render_text(x, y, cell, text_anchor="end", **attributes) for x, cell in pairs]

    elements = [render_text(_MARGIN, _LINE_HEIGHT, headings[0], font_weight="bold")]
    elements += render_cells(headings[1:], _LINE_HEIGHT, font_weight="bold")
    top = _LINE_HEIGHT + _ROW_PADDING
    bottom: float = top
    for row, lines in zip(rows, labels, strict=True):
        height = len(lines) * _LINE_HEIGHT + _ROW_PADDING
        for number, line in enumerate(lines, 1):
            elements.append(render_text(_MARGIN, bottom + number * _LINE_HEIGHT + 1, line))
        elements += _draw_estimate(row, axis, bottom + height / 2)
        elements += render_cells(row.cells, bottom + height / 2 + 4)
        bottom += height
    grid = []
    for tick in ticks:
        x = axis.to_x(tick)
        colour = "#5b6775" if tick == 1 else _GRID_COLOUR
        grid.append(render_element("line", x1=x, x2=x, y1=top, y2=bottom + 4, stroke=colour))
        grid.append(render_text(x, bottom + 18, f"{tick:g}", text_anchor="middle"))
    grid.append(render_text(axis.left + _AXIS_WIDTH / 2, bottom + 36, axis_title, text_anchor="middle"))
    content = render_element("g", "".join(grid + elements), font_family=FONT_FAMILY)
    return render_svg(right_edges[-1] + _MARGIN, bottom + 44, f"Forest plot: {axis_title}", [content])
