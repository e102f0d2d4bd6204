"""Draw the tree as an icicle plot (the paper's Figure 2), and patients by symptom count (Figure 3)."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from caretrail.analyses.subtypes.report.released import MAX_DRAWN_SUBTYPES, ReleasedSubtypes
from caretrail.reporting.column_kinds import Count
from caretrail.reporting.panels import (
    FIGURE_WIDTH,
    MUTED_COLOUR,
    PRIMARY_COLOUR,
    Panel,
    compute_axis_limits,
    render_panels,
)
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.svg import (
    DISTINCT_COLOURS,
    POOLED_COLOUR,
    render_element,
    render_svg,
    render_text,
    truncate_text,
)

_MARGIN = 10
_HEADER_HEIGHT = 28
_LABEL_WIDTH = 130
_MAX_LEGEND_ENTRIES = 40
_LEVEL_COLOURS = [f"{colour}a0" for colour in DISTINCT_COLOURS if colour not in ("#5b93d6", "#4fb3c4")]
_SYMPTOM_STYLES = {0: ("#e3edf2", "symptom absent"), 1: ("#6fb0cc", "symptom present")}


class _Node(NamedTuple):
    order: float
    label: str
    phrase: str
    colour: str
    legend_text: str


_MERGED_NODE = _Node(np.inf, "rare combinations", "Merged leaves", POOLED_COLOUR, "merged leaves")


def _build_paths(released: ReleasedSubtypes) -> dict[str, list[_Node]]:
    """Return each drawn subtype's nodes from the root. The path of a merged one ends in `_MERGED_NODE`."""
    paths: dict[str, list[_Node]] = {subtype: [] for subtype in released.paths.text["subtype"]}
    colour_offset = 0
    for _, rows in released.paths.values.groupby("column", sort=False):
        for row in rows.to_dict("records"):
            colour = _LEVEL_COLOURS[(colour_offset + row["order"]) % len(_LEVEL_COLOURS)]
            style = _SYMPTOM_STYLES.get(row["presence"], (colour, row["phrase"]))
            paths[row["subtype"]].append(_Node(row["order"], row["label"], row["phrase"], *style))
        colour_offset += rows["order"][rows["presence"].isna()].nunique()
    drawn_subtypes = released.listed_subtypes.text["subtype"][:MAX_DRAWN_SUBTYPES]
    column_count = len(released.columns)
    return {subtype: [*paths.get(subtype, []), _MERGED_NODE][:column_count] for subtype in drawn_subtypes}


def _render_legend(nodes: list[_Node], top: float, width: float) -> tuple[list[str], float]:
    """Return the elements of a legend that wraps at `width`, and its lower edge."""
    elements = []
    x = float(_MARGIN)
    colours = {node.legend_text: node.colour for node in nodes}
    for text, colour in list(colours.items())[:_MAX_LEGEND_ENTRIES]:
        label = truncate_text(text, 40)
        entry_width = 28 + 6.4 * len(label)
        if x + entry_width > width:
            x = _MARGIN
            top += 18
        elements.append(render_element("rect", x=x, y=top, width=11, height=11, fill=colour))
        elements.append(render_text(x + 15, top + 10, label, fill=MUTED_COLOUR, font_size=11))
        x += entry_width
    return elements, top + 18


def _draw_icicle_plot(released: ReleasedSubtypes) -> ReleasedFigure:
    """Draw the largest subtypes as rows, from the root on the left, with heights proportional to size."""
    drawn = released.listed_subtypes.select_rows(slice(MAX_DRAWN_SUBTYPES))
    paths = list(_build_paths(released).values())
    sizes = drawn.values["patients"].to_numpy()
    order = sorted(range(len(sizes)), key=paths.__getitem__)
    column_width = max(min((FIGURE_WIDTH - _LABEL_WIDTH - 2 * _MARGIN) / len(released.columns), 220), 62)
    right = _MARGIN + column_width * len(released.columns)
    scale = float(np.clip(26 * len(sizes), 120, 760)) / sizes.sum()
    tops = dict(zip(order, _HEADER_HEIGHT + scale * (np.cumsum(sizes[order]) - sizes[order]), strict=True))
    elements = []

    def draw_box(subtypes: list[int], x: float, width: float, fill: str, label: str, tooltip: str) -> None:
        y = float(tops[subtypes[0]])
        height = scale * sizes[subtypes].sum()
        geometry = {"x": x, "y": y, "width": width, "height": height}
        elements.append(render_element("rect", tooltip=tooltip, **geometry, fill=fill, stroke="#fff"))
        if height >= 11:
            text = truncate_text(label, int(width / 6.8))
            elements.append(render_text(x + 5, y + height / 2 + 4, text, font_size=11, pointer_events="none"))

    legend_nodes = []
    for index, name in enumerate(released.columns):
        left = _MARGIN + index * column_width
        title = render_text(left + 5, 18, truncate_text(name, int(column_width / 7.4)), font_weight=600)
        elements.append(render_element("g", title, tooltip=name))
        prefixes = [path[: index + 1] for path in paths]
        for prefix, subtypes in groupby(order, prefixes.__getitem__):
            if len(prefix) > index:
                node = prefix[-1]
                width = right - left if node is _MERGED_NODE else column_width
                draw_box(list(subtypes), left, width, node.colour, node.label, node.phrase)
                legend_nodes.append(
                    (node is _MERGED_NODE, node.legend_text.startswith("symptom "), index, node)
                )
    elements.append(render_text(right + 5, 18, "Subtype: patients", font_weight=600))
    for subtype, row in enumerate(drawn):
        label = f"{row['subtype']}: {row['patients']}"
        draw_box([subtype], right, _LABEL_WIDTH, "#f4f7f9", label, f"{label} · {row['description']}")
    width = right + _LABEL_WIDTH + _MARGIN
    legend_top = _HEADER_HEIGHT + scale * sizes.sum() + 10
    legend, height = _render_legend([key[-1] for key in sorted(legend_nodes)], legend_top, width)
    subtitle = (
        f"{released.policy.format_count(sizes.sum())} of {released.cohort_size} patients. "
        "A box's height is the size of the subtypes drawn within it."
    )
    title = "The discovery tree"
    svg = render_svg(width, height, title, elements + legend)
    return release_figure(svg, Count, released.policy, title=title, subtitle=subtitle)


def _draw_symptom_chart(released: ReleasedSubtypes) -> ReleasedFigure:
    """Draw a bar per number of symptoms. That of a redacted count is grey, and spans its possible values."""
    policy = released.policy
    groups = released.roll_ups.filter_rows(kind="symptoms")
    is_redacted = groups.values["patients"].isna().to_numpy()
    heights = groups.values["patients"].fillna(policy.min_count - 1).to_numpy()
    x_limits = (-0.6, len(groups) - 0.4)
    y_limits = compute_axis_limits(1.1 * heights, from_zero=True)
    ticks = list(enumerate(groups.text["group"]))
    size = (FIGURE_WIDTH, 260)
    panel = Panel("Patients", size, x_limits, y_limits, x_ticks=ticks, x_title="Number of symptoms")
    for mask, colour in ((~is_redacted, PRIMARY_COLOUR), (is_redacted, POOLED_COLOUR)):
        centres = np.flatnonzero(mask)
        panel.draw_rectangles(centres - 0.35, centres + 0.35, 0, heights[mask], colour)
    for index, row in enumerate(groups):
        panel.draw_label(index, heights[index], row["patients"], 6, font_size=11)
    legend = [(PRIMARY_COLOUR, "patients"), (POOLED_COLOUR, f"redacted: 0 to {policy.min_count - 1}")]
    title = "Patients by number of symptoms"
    svg = render_panels(title, [[panel]], legend if is_redacted.any() else [])
    subtitle = f"{released.cohort_size} patients. Symptoms: {', '.join(released.symptoms)}."
    return release_figure(svg, Count, policy, title=title, subtitle=subtitle)


def draw_figures(released: ReleasedSubtypes) -> dict[str, ReleasedFigure]:
    """Return each figure that has a released count to draw."""
    figures = {"tree": _draw_icicle_plot(released)} if len(released.listed_subtypes) else {}
    if released.roll_ups.filter_rows(kind="symptoms").values["patients"].notna().any():
        figures["symptoms"] = _draw_symptom_chart(released)
    return figures
