"""Plot the controls' ratios and the findings against their standard errors, with the fitted null."""

from textwrap import shorten

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.robustness.released_controls import ReleasedControls
from caretrail.reporting.charts import render_chart
from caretrail.stats.empirical_null import EmpiricalNull

MAX_PANELS = 6
MAX_POINTS = 300
"""Per panel and series."""
_Z_95 = ndtri(0.975)
_TICKS = (0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64)
_KIND_TITLES = {schema.STEP: "steps", schema.INDEX_OUTCOME: "index outcomes"}


def _draw_panel(axes: Axes, rows: pd.DataFrame, null: EmpiricalNull) -> None:
    rows = rows.assign(se=np.log(rows["upper"] / rows["lower"]) / (2 * _Z_95))
    rows = rows[np.isfinite(rows["se"])]
    standard_errors = np.linspace(0, 1.1 * max([0.05, *rows["se"]]), 50)
    margins = null.compute_margin(standard_errors)
    limits = np.exp([null.mean - margins, null.mean + margins])
    axes.fill_betweenx(standard_errors, *limits, color="#dfe6ec", label="Calibrated p > 0.05")
    for sign, label in ((-1, "Uncalibrated p = 0.05"), (1, None)):
        axes.plot(
            np.exp(sign * _Z_95 * standard_errors),
            standard_errors,
            "--",
            color="#5b6775",
            linewidth=1,
            label=label,
        )
    is_control, is_found, is_confirmed = (
        rows[name].to_numpy(bool) for name in ("control", "found", "confirmed")
    )
    series = [
        (is_confirmed & ~is_control, "^", "#d9822b", "Confirmed finding"),
        (is_found & ~is_confirmed & ~is_control, "x", "#a0529c", "Finding not confirmed"),
        (is_control, "o", "#2b7a9b", "Negative control"),
    ]
    for mask, marker, colour, label in series:
        points = rows[mask].iloc[:: mask.sum() // MAX_POINTS + 1]
        axes.plot(points["ratio"], points["se"], marker, color=colour, markersize=4, alpha=0.7, label=label)
    axes.set(xscale="log", ylim=(0, standard_errors[-1]), xlabel="Ratio", ylabel="Standard error of its log")
    low, high = axes.get_xlim()
    ticks = [tick for tick in _TICKS if low <= tick <= high]
    if len(ticks) < 3:
        ticks = sorted({1, *(float(f"{tick:.2g}") for tick in np.geomspace(low, high, 5)[1:-1])})
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()


def draw_controls_chart(controls: ReleasedControls) -> str:
    """Draw a panel for each of the first `MAX_PANELS` fitted nulls."""
    panels = [row for row in controls.nulls if row["bias"]][:MAX_PANELS]
    column_count = min(len(panels), 2)
    row_count = -(-len(panels) // column_count)

    def draw_figure(figure: Figure) -> None:
        for number, panel in enumerate(panels, 1):
            axes = figure.add_subplot(row_count, column_count, number)
            rows = controls.ratios.filter_rows(stratum=panel["stratum"], kind=panel["kind"]).values
            _draw_panel(axes, rows, controls.fits[panel["stratum"], panel["kind"]])
            title = shorten(panel["title"], 40, placeholder="…")
            axes.set_title(f"{title}: {_KIND_TITLES[panel['kind']]}", loc="left", fontsize=10)
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=1 + 2 * column_count,
        )

    return render_chart(draw_figure, 4 + 3 * column_count, 0.5 + 3 * row_count)
