"""Sankey diagrams, or alluvial plots: columns of nodes with links between adjacent columns."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from caretrail.reporting.svg import Svg, render_element, render_svg, render_text, truncate_text

_NODE_WIDTH = 30
_NODE_GAP = 3
_TITLE_HEIGHT = 24.0
_PAGE_WIDTH = 1080


class SankeyNode(NamedTuple):
    label: str
    tooltip: str
    patient_count: int
    colour: str


def _render_box(x: float, y: float, width: float, height: float, colour: str, tooltip: str = "") -> str:
    return render_element(
        "rect",
        tooltip=tooltip,
        x=x,
        y=y,
        width=width,
        height=height,
        fill=colour,
        stroke="#5b6775",
        stroke_width=0.5,
    )


def _render_legend(legend: Mapping[str, str], width: float) -> tuple[list[str], int]:
    """Return the legend's elements and height. It is above the plot, where a wide plot does not hide it."""
    elements = []
    x, y = 1, 2
    for name, colour in legend.items():
        label = truncate_text(name, 34)
        if x > 1 and x + 18 + 7 * len(label) > width:
            x = 1
            y += 20
        elements += [_render_box(x, y, 12, 12, colour), render_text(x + 17, y + 10, label)]
        x += 32 + 7 * len(label)
    return elements, y + 22 if legend else y


def _format_link_path(left: float, right: float, left_y: float, right_y: float, thickness: float) -> str:
    """Return the outline of a link whose upper edge runs from (`left`, `left_y`) to (`right`, `right_y`)."""
    middle = (left + right) / 2
    return (
        f"M{left:.1f} {left_y:.1f}C{middle:.1f} {left_y:.1f} {middle:.1f} {right_y:.1f} "
        f"{right:.1f} {right_y:.1f}v{thickness:.2f}C{middle:.1f} {right_y + thickness:.2f} "
        f"{middle:.1f} {left_y + thickness:.2f} {left:.1f} {left_y + thickness:.2f}z"
    )


def _compute_node_sizes(
    nodes: Sequence[Mapping[int, SankeyNode]], links: Mapping[tuple[int, int, int], int]
) -> list[dict[int, int]]:
    """Return each node's height in patients. Rounded links can sum to more than their node's count."""
    outgoing = Counter[tuple[int, int]]()
    incoming = Counter[tuple[int, int]]()
    for (index, source, target), count in links.items():
        outgoing[index, source] += count
        incoming[index + 1, target] += count
    return [
        {
            node_id: max(node.patient_count, outgoing[index, node_id], incoming[index, node_id])
            for node_id, node in column.items()
        }
        for index, column in enumerate(nodes)
    ]


def render_sankey(
    columns: Mapping[str, Mapping[int, SankeyNode]],
    links: Mapping[tuple[int, int, int], int],
    legend: Mapping[str, str],
    aria_label: str,
    height: int,
    reference_column: str | None = None,
) -> Svg:
    """Draw `columns`, which maps each title to its nodes by id, under a `legend` that maps labels to colours.

    `links` maps (column index, source id, target id in the next column) to a patient count. A link has the
    colour of its source, or of its target if that is in the column titled `reference_column`.
    """
    titles = list(columns)
    nodes = list(columns.values())
    margin = max(1, *(4 * len(title) - _NODE_WIDTH // 2 for title in titles))
    column_spacing = min(max((_PAGE_WIDTH - _NODE_WIDTH - 2 * margin) / max(len(nodes) - 1, 1), 56), 360)
    column_lefts = [margin + column_spacing * index for index in range(len(nodes))]
    width = max(2 * margin + _NODE_WIDTH + column_spacing * (len(nodes) - 1), 480)
    node_sizes = _compute_node_sizes(nodes, links)
    max_column_total = max(sum(sizes.values()) for sizes in node_sizes) or 1
    pixels_per_patient = (height - _NODE_GAP * max(map(len, nodes))) / max_column_total

    elements, legend_height = _render_legend(legend, min(width, _PAGE_WIDTH))
    node_tops = {}
    for index, x in enumerate(column_lefts):
        centre = x + _NODE_WIDTH / 2
        elements.append(
            render_text(centre, legend_height + 14, titles[index], text_anchor="middle", font_weight=600)
        )
        y = legend_height + _TITLE_HEIGHT
        for node_id, node in nodes[index].items():
            node_tops[index, node_id] = y
            node_height = max(node_sizes[index][node_id] * pixels_per_patient, 0.5)
            elements.append(_render_box(x, y, _NODE_WIDTH, node_height, node.colour, node.tooltip))
            if node.label and node_height > 11:
                baseline = y + node_height / 2 + 4
                elements.append(
                    render_text(centre, baseline, node.label, text_anchor="middle", pointer_events="none")
                )
            y += node_height + _NODE_GAP

    # Links are stacked in the vertical order of their ends, so that they do not cross at a node.
    visible_links = [
        (index, source, target)
        for index, source, target in links
        if (index, source) in node_tops and (index + 1, target) in node_tops
    ]
    visible_links.sort(key=lambda link: (link[0], node_tops[link[:2]], node_tops[link[0] + 1, link[2]]))
    outgoing_y = dict(node_tops)
    incoming_y = dict(node_tops)
    paths = []
    for index, source, target in visible_links:
        count = links[index, source, target]
        thickness = count * pixels_per_patient
        left = column_lefts[index] + _NODE_WIDTH
        outline = _format_link_path(
            left, column_lefts[index + 1], outgoing_y[index, source], incoming_y[index + 1, target], thickness
        )
        outgoing_y[index, source] += thickness
        incoming_y[index + 1, target] += thickness
        colour = (
            nodes[index + 1][target] if titles[index + 1] == reference_column else nodes[index][source]
        ).colour
        paths.append(
            render_element(
                "path", tooltip=f"About {count:,} patients", d=outline, fill=colour, fill_opacity=0.5
            )
        )
    return render_svg(width, legend_height + _TITLE_HEIGHT + height, aria_label, paths + elements)
