"""Small plots written directly as SVG, for figures with too many axes for Matplotlib to draw quickly."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from caretrail.arrays import Array
from caretrail.reporting.svg import Svg, render_element, render_svg, render_text, truncate_text

FIGURE_WIDTH = 1000
MUTED_COLOUR = "#5b6775"
PRIMARY_COLOUR = "#1f6a8a"
HIGHLIGHT_COLOUR = "#d9602f"
_AXIS_COLOUR = "#8a94a0"
_GRID_COLOUR = "#e4e8ec"
_PLOT_LEFT = 50
_PLOT_TOP = 26
_RIGHT_MARGIN = 16
_BOTTOM_MARGIN = 24

Ticks = Sequence[tuple[float, str]]
"""The position, in data units, and the label of each tick."""


def compute_ticks(lower: float, upper: float, max_intervals: int, *, integers_only: bool = False) -> Ticks:
    """Return ticks from `lower` to `upper`, at a step of 1, 2 or 5 times a power of ten."""
    span = upper - lower
    magnitude = 10.0 ** math.floor(math.log10(span / max_intervals))
    step = next(
        factor * magnitude for factor in (1, 2, 5, 10) if span / (factor * magnitude) <= max_intervals
    )
    if integers_only:
        step = max(step, 1)
    values = step * np.arange(math.ceil(lower / step - 1e-9), math.floor(upper / step + 1e-9) + 1)
    return [(value, f"{value:z,.8g}".replace("-", "−")) for value in values]


def compute_axis_limits(values: ArrayLike, *, from_zero: bool = False) -> tuple[float, float]:
    """Return axis limits that cover `values` with a margin of 4%, ignoring NaN."""
    lower = 0.0 if from_zero else float(np.nanmin(np.asarray(values)))
    upper = float(np.nanmax(np.asarray(values)))
    margin = 0.04 * (upper - lower) or 1.0
    return lower if from_zero else lower - margin, upper + margin


def _render_axis_label(x: float, y: float, label: str, anchor: str = "middle") -> str:
    return render_text(x, y, label, text_anchor=anchor, fill=MUTED_COLOUR, font_size=11)


class Panel:
    """A pair of axes. `size` is in pixels and includes titles and ticks. Drawing methods take data units."""

    def __init__(
        self,
        title: str,
        size: tuple[float, float],
        x_limits: tuple[float, float],
        y_limits: tuple[float, float],
        *,
        x_ticks: Ticks | None = None,
        y_ticks: Ticks | None = None,
        x_title: str = "",
    ) -> None:
        self.width, self.height = size
        self._x_limits = x_limits
        self._y_limits = y_limits
        self._right = self.width - _RIGHT_MARGIN
        self._bottom = self.height - _BOTTOM_MARGIN - (14 if x_title else 0)
        title = truncate_text(title, int((self.width - _PLOT_LEFT) / 6.6))
        self.elements = [render_text(_PLOT_LEFT, 16, title, font_weight=600)]
        self._draw_y_axis(
            compute_ticks(*y_limits, max(int(self.height / 40), 4)) if y_ticks is None else y_ticks
        )
        self._draw_x_axis(
            compute_ticks(*x_limits, max(int(self.width / 70), 4)) if x_ticks is None else x_ticks
        )
        if x_title:
            x_title = truncate_text(x_title, int(self.width / 7))
            self.elements.append(_render_axis_label((_PLOT_LEFT + self._right) / 2, self.height - 7, x_title))

    def _draw_y_axis(self, ticks: Ticks) -> None:
        for value, label in ticks:
            y = float(self.scale_y(value))
            self.elements.append(
                render_element("path", d=f"M{_PLOT_LEFT} {y:.1f}H{self._right}", stroke=_GRID_COLOUR)
            )
            self.elements.append(_render_axis_label(_PLOT_LEFT - 5, y + 4, label, "end"))

    def _draw_x_axis(self, ticks: Ticks) -> None:
        for value, label in ticks:
            x = float(self.scale_x(value))
            self.elements.append(render_element("path", d=f"M{x:.1f} {self._bottom}v4", stroke=_AXIS_COLOUR))
            self.elements.append(_render_axis_label(x, self._bottom + 16, label))
        if ticks:
            axis_line = f"M{_PLOT_LEFT} {self._bottom}H{self._right}"
            self.elements.append(render_element("path", d=axis_line, stroke=_AXIS_COLOUR))

    def scale_x(self, values: ArrayLike) -> Array:
        """Convert data units to pixels, clipped to the plot area."""
        return np.interp(np.asarray(values), self._x_limits, (_PLOT_LEFT, self._right))

    def scale_y(self, values: ArrayLike) -> Array:
        return np.interp(np.asarray(values), self._y_limits, (self._bottom, _PLOT_TOP))

    def _draw_path(self, template: str, columns: Sequence[Array], **style: object) -> None:
        """Draw one path from `template` formatted with each row of `columns`, omitting repeated commands."""
        rows = zip(*(np.ravel(column).tolist() for column in np.broadcast_arrays(*columns)), strict=True)
        if commands := "".join(dict.fromkeys(template % row for row in rows)):
            self.elements.append(render_element("path", tooltip="", d=commands, **style))

    def draw_points(self, x: ArrayLike, y: ArrayLike, colour: str, diameter: float = 3) -> None:
        pixels = (self.scale_x(x), self.scale_y(y))
        self._draw_path("M%.0f %.0fh0", pixels, stroke=colour, stroke_width=diameter, stroke_linecap="round")

    def draw_rectangles(
        self,
        left: ArrayLike,
        right: ArrayLike,
        bottom: ArrayLike,
        top: ArrayLike,
        colour: str,
        **style: object,
    ) -> None:
        pixels = (
            self.scale_x(left),
            self.scale_y(bottom),
            self.scale_x(right),
            self.scale_y(top),
            self.scale_x(left),
        )
        self._draw_path("M%.1f %.1fH%.1fV%.1fH%.1fz", pixels, fill=colour, **style)

    def draw_line(
        self, x: Array, y: Array, colour: str, width: float = 1.6, breaks: ArrayLike = False
    ) -> None:
        """Connect the points, except for the segments where the mask `breaks` is true."""
        commands = np.where(np.append(True, np.broadcast_to(breaks, len(x) - 1)), "M", "L")
        style = {"stroke": colour, "stroke_width": width, "stroke_linejoin": "round", "fill": "none"}
        self._draw_path("%s%.1f %.1f", (commands, self.scale_x(x), self.scale_y(y)), **style)

    def draw_label(self, x: float, y: float, content: str, offset: float = -4, **style: object) -> None:
        """Draw `content` with a white outline, and with its baseline `offset` pixels above the point."""
        style = {
            "stroke": "#fff",
            "stroke_width": 3,
            "paint_order": "stroke",
            "text_anchor": "middle",
        } | style
        self.elements.append(
            render_text(float(self.scale_x(x)), float(self.scale_y(y)) - offset, content, **style)
        )


def render_panels(
    aria_label: str, rows: Sequence[Sequence[Panel]], legend: Sequence[tuple[str, str]] = ()
) -> Svg:
    """Lay out `rows` of panels above a `legend` of (colour, label) pairs."""
    elements = []
    top = 0.0
    for row in rows:
        left: float = 0
        for panel in row:
            elements.append(
                render_element("g", "".join(panel.elements), transform=f"translate({left:g} {top:g})")
            )
            left += panel.width
        top += max(panel.height for panel in row)
    left = _PLOT_LEFT
    for colour, label in legend:
        elements.append(render_element("rect", x=left, y=top + 5, width=11, height=11, fill=colour))
        elements.append(render_text(left + 15, top + 15, label, fill=MUTED_COLOUR))
        left += 30 + 6.5 * len(label)
    return render_svg(FIGURE_WIDTH, top + 24 if legend else top, aria_label, elements)
