"""Draw the report's charts: prevalence by stratum, the threshold sweep, and calibration."""

from functools import partial
from textwrap import shorten

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from caretrail.analyses.trajectories.report.released import ReleasedResult
from caretrail.reporting.charts import render_chart
from caretrail.reporting.column_kinds import Label, Percentage
from caretrail.reporting.released_figure import ReleasedFigure, release_figure

_COLOURS = ["#2b7a9b", "#d9822b", "#5a9e4b", "#a0529c", "#c4453c", "#7a6a53"]
_MAX_CHARTED_DISEASES = 20
_PERCENT_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100)
_shorten_label = partial(shorten, placeholder="…")


def draw_charts(released: ReleasedResult, threshold: float) -> dict[str, ReleasedFigure]:
    """Draw the charts that have data, for at most one stratum per colour."""
    strata = released.strata.values.nlargest(len(_COLOURS), "patients").sort_index()
    titles = dict(strata[["stratum", "title"]].to_numpy())
    patient_count = released.policy.format_count(strata["patients"].sum())
    subtitle = f"{patient_count} patients"
    if len(strata) < len(released.strata):
        subtitle += f" in the {len(strata)} largest strata"
    release = partial(release_figure, policy=released.policy)
    figures = {}
    if released.prevalence.values["stratum"].isin(titles).any():
        svg = _draw_prevalence_chart(released, titles)
        figures["prevalence"] = release(
            svg, Percentage, title="The most prevalent diseases", subtitle=subtitle
        )
    if released.sweep.values["threshold"].nunique() > 1:
        svg = _draw_sweep_chart(released.sweep.values, titles, threshold)
        figures["sweep"] = release(svg, Label, title="Clusters by threshold", subtitle=subtitle)
    if len(released.calibration):
        held_out_count = released.prediction_scores.values.groupby("stratum")["patients"].first().sum()
        figures["calibration"] = release(
            _draw_calibration_chart(released.calibration.values),
            Percentage,
            title="Calibration of each prediction's ten most probable diseases",
            subtitle=f"{released.policy.format_count(held_out_count)} patients held out",
        )
    return figures


def _draw_prevalence_chart(released: ReleasedResult, titles: dict[str, str]) -> str:
    percents = released.prevalence.values.pivot(index="code", columns="stratum", values="percent")
    percents = percents.reindex(columns=list(titles)).dropna(how="all")
    codes = percents.max(axis=1).sort_values(ascending=False, kind="stable").index[:_MAX_CHARTED_DISEASES]
    labels = []
    for code in codes:
        name = released.diseases[code].name
        labels.append(_shorten_label(name, 58) + ("" if code == name else f" ({code})"))

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        bar_height = 0.8 / len(titles)
        for index, (stratum, title) in enumerate(titles.items()):
            positions = np.arange(len(codes)) - 0.4 + (index + 0.5) * bar_height
            widths = percents.loc[codes, stratum].to_numpy(float)
            axes.barh(
                positions,
                np.nan_to_num(widths),
                bar_height,
                color=_COLOURS[index],
                label=_shorten_label(title, 40),
            )
            for position in positions[np.isnan(widths)]:
                axes.text(0, position, " redacted", color=_COLOURS[index], fontsize=6, va="center")
        axes.set_yticks(range(len(codes)), labels)
        axes.set(xlabel="Share of the cohort's patients", ylim=(len(codes) - 0.4, -0.6), xlim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter())
        axes.tick_params(axis="y", length=0)
        axes.grid(axis="x")
        figure.legend(loc="outside upper right", ncols=3)

    return render_chart(draw_figure, 10, 1 + 0.23 * max(len(codes), 3))


def _draw_sweep_chart(sweep: pd.DataFrame, titles: dict[str, str], run_threshold: float) -> str:
    thresholds = sorted(set(sweep["threshold"]))
    legend_columns = 2 if len(titles) < 3 else 1

    def draw_figure(figure: Figure) -> None:
        count_axes, share_axes = figure.subplots(1, 2)
        curves = [
            (count_axes, "clusters", "o-", "all"),
            (count_axes, "large_clusters", "s--", "10 or more trajectories"),
            (share_axes, "fragmentation", "o-", "fragmentation"),
            (share_axes, "merging", "s--", "merging"),
        ]
        for (stratum, title), colour in zip(titles.items(), _COLOURS, strict=False):
            rows = sweep[sweep["stratum"] == stratum].infer_objects()
            for axes, column, style, description in curves:
                label = f"{_shorten_label(title, 28)}: {description}"
                axes.plot(rows["threshold"], rows[column], style, label=label, color=colour, markersize=4)
        x_label = "Threshold (the dotted line is this run's)"
        for axes, y_label in ((count_axes, "Clusters"), (share_axes, "Share of trajectories")):
            axes.axvline(run_threshold, color="#8a94a0", linewidth=1, linestyle=":")
            axes.set(xscale="log", xlabel=x_label, ylabel=y_label, ylim=(0, None))
            axes.set_xticks(thresholds, [f"{threshold:,.10g}" for threshold in thresholds])
            axes.minorticks_off()
            axes.grid(axis="y")
            axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=legend_columns, fontsize=8)
        share_axes.yaxis.set_major_formatter(PercentFormatter(1))

    return render_chart(draw_figure, 10, 3.6 if len(titles) < 3 else 3.3 + 0.35 * len(titles))


def _draw_calibration_chart(points: pd.DataFrame) -> str:
    """Chart the percentage `observed` against `predicted`, with one curve per `model`."""
    percents = points[["predicted", "observed"]].to_numpy()
    low = percents[percents > 0].min() / 1.5
    high = min(percents.max() * 1.5, 100)
    ticks = [tick for tick in _PERCENT_TICKS if low <= tick <= high]

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        axes.plot([low, high], [low, high], ":", color="#8a94a0", label="As predicted")
        for (model, rows), colour in zip(points.groupby("model", sort=False), _COLOURS[2::-1], strict=False):
            label = str(model).capitalize()
            axes.plot(rows["predicted"], rows["observed"], "o-", color=colour, markersize=4, label=label)
        axes.set(xscale="log", yscale="log", xlabel="Predicted", ylabel="Observed")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks, [f"{tick:g}%" for tick in ticks])
        axes.minorticks_off()
        axes.legend(loc="upper left")

    return render_chart(draw_figure, 6.5, 3.6)
