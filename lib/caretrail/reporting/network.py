"""Draw directed networks of labelled boxes, with their legends, as SVG. Lengths are in pixels.

A report draws thousands, so purely numeric elements are formatted directly and text elements are cached.
Many figures share a page, so no element has an id.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from caretrail.reporting.layered_graph import Edge
from caretrail.reporting.layered_layout import (
    ARROWHEAD_LENGTH,
    Box,
    Curve,
    Layout,
    build_grid,
    compute_layout,
    get_arrowhead_width,
)
from caretrail.reporting.svg import Svg, render_element, render_svg, render_text
from caretrail.reporting.text_layout import FONT_FAMILY, measure_text, wrap_text

ARROW_COLOUR = "#566270"
_WIDTH = 1000
_MARGIN = 12
_CONTENT_WIDTH = _WIDTH - 2 * _MARGIN
_NAME_FONT_SIZE = 14
_NAME_LINE_HEIGHT = 16
_FONT_SIZE = 12  # inherited from the root element
_LINE_HEIGHT = 15
_LEGEND_LINE_HEIGHT = 19
_MAX_NAME_LINE_COUNT = 6
_MIN_LARGE_FONT_WIDTH = 130  # in less, long medical terms would break across lines
_PADDING = 6
_MAX_CHAIN_COLUMN_COUNT = 6


class Node(NamedTuple):
    """`details` follow `name` in smaller type, on one line if they fit. `href` makes the node a link."""

    name: str
    details: tuple[str, ...]
    colour: str
    href: str | None = None


class Arrow(NamedTuple):
    source: Node
    target: Node
    width: float
    colour: str = ARROW_COLOUR
    tooltip: str = ""


class Network(NamedTuple):
    """The keys of `layout.boxes` are indexes into `nodes`."""

    nodes: list[Node]
    arrows: Sequence[Arrow]
    layout: Layout

    def get_notes(self) -> list[str]:
        """Return the legend's sentences about line styles."""
        return (
            ["Dashes only mark arrows that point left."] if any(map(_points_left, self.layout.routes)) else []
        )


class LegendEntry(NamedTuple):
    """A label after a sample arrow if `arrow_width` is set, or else after a sample box if `colour` is."""

    label: str
    colour: str = ""
    arrow_width: float = 0


class _Label(NamedTuple):
    """`markup` is relative to the top centre of the text."""

    markup: str
    height: int


_render_text = lru_cache(maxsize=8192)(render_text)


@lru_cache(maxsize=8192)
def _build_label(name: str, details: tuple[str, ...], box_width: int) -> _Label:
    text_width = box_width - 2 * _PADDING
    font_size = _NAME_FONT_SIZE if text_width >= _MIN_LARGE_FONT_WIDTH else _FONT_SIZE
    name_lines = wrap_text(name, text_width, font_size, _MAX_NAME_LINE_COUNT)
    joined_details = " ".join(details)
    if measure_text(joined_details, _FONT_SIZE) <= text_width:
        details = (joined_details,)
    elements = []
    height = 0
    for line in name_lines:
        height += _NAME_LINE_HEIGHT
        elements.append(_render_text(0, height - 3, line, font_size=font_size))
    for detail in details:
        for line in wrap_text(detail, text_width, _FONT_SIZE, 2):
            height += _LINE_HEIGHT
            elements.append(_render_text(0, height - 3, line))
    return _Label("".join(elements), height)


def _measure_height(node: Node, box_width: int) -> int:
    return _build_label(node.name, node.details, box_width).height + 2 * _PADDING


@lru_cache(maxsize=256)
def _format_box_style(colour: str) -> str:
    """Return the attributes of a box that is outlined in `colour` and filled with an opaque tint of it."""
    tint = bytes(round(0.35 * channel + 0.65 * 255) for channel in bytes.fromhex(colour[1:]))
    return f'rx="4" fill="#{tint.hex()}" stroke="{colour}"'


def _render_node(node: Node, box: Box) -> str:
    label = _build_label(node.name, node.details, box.width)
    offset_x = box.width // 2
    offset_y = (box.height - label.height) // 2
    geometry = f'x="{-offset_x}" y="{-offset_y}" width="{box.width}" height="{box.height}"'
    markup = render_element(
        "g",
        f"<rect {geometry} {_format_box_style(node.colour)}/>{label.markup}",
        tooltip=node.name if "…" in label.markup else "",
        transform=f"translate({box.x + offset_x} {box.y + offset_y})",
    )
    if node.href is None:
        return markup
    # The tooltip is the accessible name. An aria-label would have to match the wrapped, truncated text.
    return render_element("a", markup, href=node.href, tooltip=" ".join((node.name, *node.details)))


def _points_left(route: Sequence[Curve]) -> bool:
    return route[-1].end_x < route[0].start_x


def _render_arrow(route: Sequence[Curve], width: float, colour: str, tooltip: str = "") -> str:
    """Draw `route`, extended by `ARROWHEAD_LENGTH` at both ends."""
    first, last = route[0], route[-1]
    x = first.start_x + (ARROWHEAD_LENGTH if first.control_x < first.start_x else -ARROWHEAD_LENGTH)
    path = f"M{x} {first.start_y}"
    for start_x, start_y, control_x, end_x, end_y in route:
        if start_y != end_y:
            path += f"H{start_x}C{control_x} {start_y} {control_x} {end_y} {end_x} {end_y}"
    x, y = last.end_x, last.end_y
    direction = 1 if last.control_x < x else -1
    half_width = get_arrowhead_width(width) // 2
    points = f"{x},{y - half_width} {x + direction * (ARROWHEAD_LENGTH - 1)},{y} {x},{y + half_width}"
    dashes = ' stroke-dasharray="9 3"' if _points_left(route) else ""
    markup = (
        f'<path d="{path}H{x + direction}" fill="none" stroke="{colour}" stroke-width="{width:.2g}"{dashes}/>'
        f'<polygon points="{points}" fill="{colour}"/>'
    )
    return render_element("g", markup, tooltip=tooltip) if tooltip else markup


def _render_straight_arrow(x: int, y: int, length: int, width: float, colour: str) -> str:
    curve = Curve(x + ARROWHEAD_LENGTH, y, x + length // 2, x + length - ARROWHEAD_LENGTH, y)
    return _render_arrow([curve], width, colour)


def build_network(arrows: Sequence[Arrow], max_column_count: int) -> Network:
    """Lay out `arrows`, which are ordered most important first."""
    nodes = list(dict.fromkeys(node for arrow in arrows for node in (arrow.source, arrow.target)))
    indexes = {node: index for index, node in enumerate(nodes)}
    edges = [Edge(indexes[arrow.source], indexes[arrow.target], arrow.width) for arrow in arrows]
    layout = compute_layout(
        edges, _CONTENT_WIDTH, max_column_count, lambda index, width: _measure_height(nodes[index], width)
    )
    return Network(nodes, arrows, layout)


class NetworkFigure:
    """A figure whose parts are appended from top to bottom."""

    def __init__(self) -> None:
        self._elements: list[str] = []
        self._height = 0
        self._has_links = False

    def _add_drawing(self, elements: list[str], height: int) -> None:
        self._elements.append(f'<g text-anchor="middle" transform="translate(0 {self._height})">')
        self._elements += [*elements, "</g>"]
        self._height += height + 8

    def add_network(self, network: Network) -> None:
        nodes, arrows, layout = network
        elements = [
            _render_arrow(route, arrow.width, arrow.colour, arrow.tooltip)
            for arrow, route in zip(arrows, layout.routes, strict=True)
        ]
        elements.reverse()  # the most important arrow is on top
        elements += [_render_node(node, layout.boxes[index]) for index, node in enumerate(nodes)]
        self._has_links |= any(node.href is not None for node in nodes)
        self._add_drawing(elements, layout.height)

    def add_chain(self, nodes: Sequence[Node], arrow_labels: Sequence[str], column_count: int) -> None:
        """Add `nodes` in rows of at most `column_count`. A further row starts by repeating the last node."""
        column_count = min(column_count, _MAX_CHAIN_COLUMN_COUNT)
        grid = build_grid(_CONTENT_WIDTH, column_count, gap_ratio=0.4)._replace(left=0)
        for start in range(0, len(nodes) - 1, column_count - 1):
            if start:
                self.add_text("continued:")
            row = nodes[start : start + column_count]
            height = max(_measure_height(node, grid.box_width) for node in row)
            boxes = [Box(grid.get_column_x(column), 0, grid.box_width, height) for column in range(len(row))]
            elements = list(map(_render_node, row, boxes))
            for index, box in enumerate(boxes[:-1], start):
                x = box.x + box.width
                elements.append(_render_straight_arrow(x, height // 2, grid.gap_width, 2, ARROW_COLOUR))
                label = arrow_labels[index] if arrow_labels else ""
                for line in wrap_text(label, grid.gap_width - 4, _FONT_SIZE, 1):
                    elements.append(_render_text(x + grid.gap_width // 2, height // 2 - 9, line))
            self._add_drawing(elements, height)

    def add_separator(self) -> None:
        self._elements.append(f'<path d="M0 {self._height + 6}H{_CONTENT_WIDTH}" stroke="#d5dae0"/>')
        self._height += 14

    def add_text(self, content: str) -> None:
        for line in wrap_text(content, _CONTENT_WIDTH, _FONT_SIZE, 4):
            self._elements.append(_render_text(0, self._height + 12, line))
            self._height += _LEGEND_LINE_HEIGHT

    def add_legend(self, entries: Sequence[LegendEntry]) -> None:
        """Add `entries` from left to right, on as many lines as they need."""
        x = 0
        for label, colour, arrow_width in entries:
            sample_width = 40 if arrow_width else 21 if colour else 0
            label = "".join(wrap_text(label, _CONTENT_WIDTH - sample_width, _FONT_SIZE, 1))
            width = sample_width + round(measure_text(label, _FONT_SIZE))
            if x + width > _CONTENT_WIDTH:
                x = 0
                self._height += _LEGEND_LINE_HEIGHT
            y = self._height
            if arrow_width:
                self._elements.append(_render_straight_arrow(x, y + 8, 36, arrow_width, colour))
            elif colour:
                style = _format_box_style(colour)
                self._elements.append(f'<rect x="{x}" y="{y + 1}" width="16" height="13" {style}/>')
            self._elements.append(_render_text(x + sample_width, y + 12, label))
            x += width + 14
        if entries:
            self._height += _LEGEND_LINE_HEIGHT

    def render_svg(self, aria_label: str) -> Svg:
        group = (
            f'<g font-family="{FONT_FAMILY}" stroke-width="1.5" transform="translate({_MARGIN} {_MARGIN})">'
        )
        elements = [group, *self._elements, "</g>"]
        return render_svg(_WIDTH, self._height + 2 * _MARGIN, aria_label, elements, has_links=self._has_links)
