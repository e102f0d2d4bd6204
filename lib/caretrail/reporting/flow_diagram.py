"""Draw a released cohort flow as the flow diagram of a manuscript. Lengths are in pixels."""

from caretrail.reporting.column_kinds import Count
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.svg import render_element, render_svg, render_text
from caretrail.reporting.text_layout import FONT_FAMILY, wrap_text

_WIDTH = 760
_FONT_SIZE = 13
_LINE_HEIGHT = 17
_PADDING = 9
_SPACING = 10
_MAIN_BOX = (10, 340)  # x and width
_SIDE_BOX = (250, 500)
_AXIS_X = 120
_STROKE = "#566270"


def _format_counts(row: dict[str, str], suffix: str, row_noun: str) -> str:
    """Format the row's columns with `suffix`: patients first, and a redacted count only if all are."""
    names = sorted((name for name in row if f"{name}_left_out" in row), key=lambda name: name != "patients")
    phrases = [f"{row[name + suffix]} {'patients' if name == 'patients' else row_noun}" for name in names]
    return ", ".join([phrase for phrase in phrases if phrase[0] not in "<0"] or phrases)


def _render_box(x: int, width: int, y: int, lines: list[str], fill: str) -> tuple[str, int]:
    """Return the markup and the height of a box, whose last line is bold."""
    wrapped = [part for line in lines for part in wrap_text(line, width - 2 * _PADDING, _FONT_SIZE, 4)]
    height = 2 * _PADDING + _LINE_HEIGHT * len(wrapped)
    markup = render_element("rect", x=x, y=y, width=width, height=height, rx=4, fill=fill, stroke=_STROKE)
    for index, line in enumerate(wrapped, 1):
        weight = "bold" if index == len(wrapped) else "normal"
        markup += render_text(x + _PADDING, y + _PADDING + _LINE_HEIGHT * index - 4, line, font_weight=weight)
    return markup, height


def _render_arrow(path: str, head: str) -> str:
    return render_element("path", d=path, stroke=_STROKE) + render_element("path", d=head, fill=_STROKE)


def draw_flow_diagram(flow: ReleasedTable, policy: DisclosurePolicy, row_noun: str) -> ReleasedFigure:
    """Draw the table of `release_flow`. `row_noun` is what the input's rows are called, in the plural."""
    rows = list(flow)
    first_box, height = _render_box(*_MAIN_BOX, 1, ["Read", _format_counts(rows[0], "", row_noun)], "#e6eff5")
    elements = [first_box]
    top = 1 + height
    y = top + _SPACING
    for row in rows[1:]:
        counts = _format_counts(row, "_left_out", row_noun)
        box, height = _render_box(*_SIDE_BOX, y, [row["step"], f"Left out: {counts}"], "#fff")
        middle = y + height // 2
        tip = _SIDE_BOX[0]
        elements += [box, _render_arrow(f"M{_AXIS_X} {middle}H{tip - 8}", f"M{tip} {middle}l-9-4v8z")]
        y += height + _SPACING
    y += _SPACING
    cohort_counts = _format_counts(rows[-1], "", row_noun)
    last_box, height = _render_box(*_MAIN_BOX, y, ["Analysed", cohort_counts], "#e6eff5")
    elements += [last_box, _render_arrow(f"M{_AXIS_X} {top}V{y - 8}", f"M{_AXIS_X} {y}l-4-9h8z")]
    group = render_element("g", "".join(elements), font_family=FONT_FAMILY, font_size=_FONT_SIZE)
    svg = render_svg(_WIDTH, y + height + 2, "Cohort flow", [group])
    return release_figure(svg, Count, policy, title="Selection of the cohort", subtitle=cohort_counts)
