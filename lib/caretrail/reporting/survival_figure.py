"""Draw released survival curves as steps, with 95% intervals and a table of the numbers at risk."""

from collections.abc import Mapping
from textwrap import wrap
from typing import NamedTuple

import numpy as np

from caretrail.reporting.column_kinds import Estimate
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.panels import MUTED_COLOUR, Panel
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.survival import MAX_ERROR, ReleasedSurvival
from caretrail.reporting.svg import render_element, render_svg, render_text, truncate_text

_WIDTH = 900
_LEGEND_WIDTH = 150
_RIGHT_MARGIN = 20
_PLOT_HEIGHT = 340
_ROW_HEIGHT = 18
_MAX_LABEL_LENGTH = 20
_NOTE_LINE_LENGTH = 135
_Y_TICKS = [(percent / 100, f"{percent}%") for percent in range(0, 101, 25)]


class CurveStyle(NamedTuple):
    label: str
    colour: str


def describe_withheld_curves(survival: ReleasedSurvival, styles: Mapping[object, CurveStyle]) -> str:
    """Return a sentence that names the groups without a curve, or "" if there are none."""
    if not survival.withheld_groups:
        return ""
    labels = ", ".join(styles[group].label for group in survival.withheld_groups)
    return (
        f"No curve is shown for {labels}: the number of events is redacted, or rounding could move the "
        f"curve by over {100 * MAX_ERROR:.0f} percentage points."
    )


def _draw_curve(panel: Panel, curve: ReleasedTable, colour: str) -> None:
    rows = curve.values[curve.values["survival"].notna()]
    times, survival, lower, upper = rows[["time", "survival", "lower", "upper"]].to_numpy(float).T
    has_interval = ~np.isnan(lower + upper)[:-1]
    edges = (times[:-1], times[1:], lower[:-1], upper[:-1])
    left, right, bottom, top = (edge[has_interval] for edge in edges)
    panel.draw_rectangles(left, right, bottom, top, colour, fill_opacity="0.16")
    if len(times) > 1:
        panel.draw_line(np.repeat(times, 2)[1:], np.repeat(survival, 2)[:-1], colour, width=2)
    # The events before the first estimate are redacted, so a horizontal step at 100% would be false.
    x, y = panel.scale_x([0, times[0]]), panel.scale_y([1, survival[0]])
    outline = f"M{x[0]:.1f} {y[0]:.1f}L{x[1]:.1f} {y[1]:.1f}"
    panel.elements.append(
        render_element("path", d=outline, stroke=colour, stroke_width=1.5, stroke_dasharray="2 3")
    )
    if times[0] > 0:
        panel.draw_points(times[0], survival[0], colour, diameter=5)


def _render_risk_row(panel: Panel, at_risk: ReleasedTable, style: CurveStyle, y: float) -> list[str]:
    """Return one row of the table of numbers at risk, which is also the legend."""
    positions = _LEGEND_WIDTH + panel.scale_x(at_risk.values["time"].to_numpy(float))
    return [
        render_element("rect", x=10, y=y - 10, width=11, height=11, fill=style.colour),
        render_text(26, y, truncate_text(style.label, _MAX_LABEL_LENGTH)),
        *(
            render_text(x, y, count, text_anchor="middle", font_size=11)
            for x, count in zip(positions.tolist(), at_risk.text["at_risk"], strict=True)
        ),
    ]


def _describe_marks(policy: DisclosurePolicy) -> str:
    if not policy.is_active:
        return "Bands are pointwise 95% confidence intervals."
    return (
        "Bands are pointwise 95% confidence intervals. Curves are computed from rounded counts. One is "
        "dotted while its events are redacted, and ends where its number at risk is redacted or "
        f"rounding could move it by over {100 * MAX_ERROR:.0f} percentage points."
    )


def draw_survival_figure(
    survival: ReleasedSurvival,
    styles: Mapping[object, CurveStyle],
    policy: DisclosurePolicy,
    *,
    title: str,
    time_title: str,
    y_title: str = "Surviving",
) -> ReleasedFigure:
    """Draw `survival`, which must have a curve. `styles` has every group, including the withheld ones."""
    group_column = next(iter(survival.curves.kinds))
    groups = list(dict.fromkeys(survival.curves.values[group_column]))
    ticks = dict(zip(survival.at_risk.values["time"], survival.at_risk.text["time"], strict=True))
    end_time = max(survival.curves.values["time"].max(), *ticks) or 1
    size = (_WIDTH - _LEGEND_WIDTH - _RIGHT_MARGIN, _PLOT_HEIGHT)
    panel = Panel(
        y_title, size, (0, end_time), (0, 1), x_ticks=[*ticks.items()], y_ticks=_Y_TICKS, x_title=time_title
    )
    y = _PLOT_HEIGHT + 4
    elements = [render_text(10, y, "Number at risk", font_weight=600)]
    for group in groups:
        selector = {group_column: group}
        _draw_curve(panel, survival.curves.filter_rows(**selector), styles[group].colour)
        y += _ROW_HEIGHT
        elements += _render_risk_row(panel, survival.at_risk.filter_rows(**selector), styles[group], y)
    elements.append(render_element("g", "".join(panel.elements), transform=f"translate({_LEGEND_WIDTH} 0)"))
    y += 8
    for line in wrap(
        f"{_describe_marks(policy)} {describe_withheld_curves(survival, styles)}", _NOTE_LINE_LENGTH
    ):
        y += 15
        elements.append(render_text(10, y, line, fill=MUTED_COLOUR, font_size=11))
    patient_count = survival.at_risk.filter_rows(time=0).values["at_risk"].sum()
    subtitle = f"Kaplan–Meier estimates for {policy.format_count(patient_count)} patients"
    svg = render_svg(_WIDTH, y + 3, title, elements)
    return release_figure(svg, Estimate, policy, title=title, subtitle=subtitle)
