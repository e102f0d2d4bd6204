"""Figures that are drawn from released values, with the title and notes that a saved file needs."""

import re
from textwrap import wrap

from caretrail.reporting.column_kinds import ColumnKind
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.svg import Svg, render_element, render_svg, render_text

_MIN_WIDTH = 620
_MARGIN = 10
_PIXELS_PER_POINT = 4 / 3


class ReleasedFigure(Svg):
    """SVG text from `release_figure`."""

    title_text: str
    kind: type[ColumnKind]


def release_figure(
    svg: str, kind: type[ColumnKind], policy: DisclosurePolicy, *, title: str, subtitle: str
) -> ReleasedFigure:
    """Put a heading above `svg`, and the disclosure rule for the `kind` of value that it plots below it.

    `svg` must have been drawn from released values. `subtitle` gives the number of patients or cases.
    """
    root = re.match(r'<svg[^>]* viewBox="0 0 ([\d.]+) ([\d.]+)"[^>]*>', svg)
    assert root, "The figure needs a viewBox that starts at 0 0."
    scale = _PIXELS_PER_POINT if 'pt"' in root[0] else 1  # matplotlib's unit is the point
    plot_width = scale * float(root[1])
    plot_height = scale * float(root[2])
    width = max(plot_width, _MIN_WIDTH)
    elements = []
    y = 4.0

    def add_lines(text: str, font_size: int, **attributes: object) -> None:
        nonlocal y
        for line in wrap(text, int((width - 2 * _MARGIN) / (0.62 * font_size)), max_lines=3):
            y += 1.35 * font_size
            elements.append(render_text(_MARGIN, y, line, font_size=font_size, **attributes))

    add_lines(title, 15, font_weight="bold")
    add_lines(subtitle, 12)
    y += 8
    inherited = re.sub(r' (?:width|height|style|role|aria-label)="[^"]*"', "", root[0].removesuffix(">"))
    plot = f'{inherited} width="{plot_width:.1f}" height="{plot_height:.1f}">{svg[root.end() :]}'
    elements.append(render_element("g", plot, transform=f"translate(0 {y:.0f})"))
    y += plot_height
    add_lines(f"{policy.describe_rule()} {kind.figure_note if policy.is_active else ''}", 11, fill="#5b6775")
    figure = ReleasedFigure(
        render_svg(width, y + 8, f"{title}. {subtitle}", elements, has_links="<a " in svg)
    )
    figure.title_text = title
    figure.kind = kind
    return figure
