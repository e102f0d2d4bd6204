"""The report's charts: the threshold scan, the choice of k, and the comparison."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from caretrail.analyses.tracking.report.overview import SIMILARITIES
from caretrail.analyses.tracking.report.released import ReleasedTracking
from caretrail.reporting.charts import render_chart
from caretrail.reporting.column_kinds import Estimate
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.svg import PALETTE

APPROACHES = {
    "mcl": "Tracking, MCL on networks",
    "kmeans": "Tracking, k-means",
    "kml3d": "K-means on whole series (kml3d)",
    "features": "K-means on features",
    "gmm": "Growth mixture model",
    "lcga": "Latent class growth analysis",
}
_CRITERIA = {
    "calinski_harabasz": "Calinski–Harabasz",
    "kryszczuk": "Kryszczuk",
    "genolini": "Genolini",
    "ray_turi": "Ray–Turi",
    "davies_bouldin": "Davies–Bouldin",
}
_PRIMARY_COLOUR = "#2b7a9b"
_SECONDARY_COLOUR = "#d9822b"
_GUIDE_COLOUR = "#8a94a0"
_LINE_COLOURS = [_PRIMARY_COLOUR, _SECONDARY_COLOUR, PALETTE[9], PALETTE[1], PALETTE[16]]


def _release_chart(svg: str, released: ReleasedTracking, title: str, note: str) -> ReleasedFigure:
    subtitle = f"{released.totals['patients']} patients. {note}"
    return release_figure(svg, Estimate, released.policy, title=title, subtitle=subtitle)


def _draw_variances(axes: Axes, released: ReleasedTracking) -> None:
    rows = released.similarities.values
    ages = released.ages.values["age"].tolist()
    for (name, label), colour in zip(SIMILARITIES.items(), _LINE_COLOURS, strict=False):
        variances = rows[rows["similarity"] == name].set_index("age")["variance"]
        if len(variances):
            label = label if variances.notna().any() else f"{label} (withheld)"
            axes.plot(ages, variances.reindex(ages), "o-", color=colour, markersize=3, label=label)
    axes.set(
        title="Variance of each similarity", xlabel=released.axis.title, xlim=(ages[0] - 0.5, ages[-1] + 0.5)
    )
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.grid(axis="y")


def draw_scan_chart(released: ReleasedTracking) -> ReleasedFigure:
    """Draw each similarity's variance by age, and the threshold scan."""
    totals = released.scan_totals
    thresholds = totals.values["threshold"].to_numpy(float)

    def draw_figure(figure: Figure) -> None:
        variance_axes, *scan_axes = figure.subplots(1, 3)
        _draw_variances(variance_axes, released)
        titles = {"edges": "Edges", "isolated": "Isolated patients"}
        for axes, (name, title) in zip(scan_axes, titles.items(), strict=True):
            counts = totals.values[name].to_numpy()
            axes.plot(thresholds, counts, "o-", color=_PRIMARY_COLOUR, markersize=4, clip_on=False)
            if (is_redacted := np.isnan(counts)).any():
                # These are at a fixed height of the axes, because they have no value to plot.
                axes.plot(
                    thresholds[is_redacted],
                    np.full(is_redacted.sum(), 0.04),
                    "x",
                    color=_GUIDE_COLOUR,
                    transform=axes.get_xaxis_transform(),
                    label=f"{title}: {totals.text[name][is_redacted].iloc[0]}",
                )
            axes.axvline(released.settings["threshold"], color=_GUIDE_COLOUR, linewidth=1, linestyle=":")
            axes.set(title=f"{title}, all {released.axis.noun}s", xlabel="Threshold")
            axes.set_ylim(0, 1.05 * np.nanmax([*counts, released.policy.min_count]))
            axes.yaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(6, integer=True))
            axes.grid(axis="y")
        figure.legend(loc="outside lower center", ncols=6, fontsize=8)

    note = "The dotted line is this run's threshold. A withheld variance is not drawn."
    return _release_chart(render_chart(draw_figure, 10, 3.4), released, "Similarities and thresholds", note)


def draw_kmeans_chart(released: ReleasedTracking) -> ReleasedFigure:
    rows = released.kmeans_scan.values

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        colour_scale = ScalarMappable(Normalize(rows["age"].min() - 0.5, rows["age"].max() + 0.5), "viridis")
        for _, candidates in rows.groupby("age"):
            selected = candidates.iloc[candidates["is_selected"].tolist().index(True)]
            colour = colour_scale.to_rgba(selected["age"])
            axes.plot(candidates["k"].tolist(), candidates["silhouette"], color=colour, linewidth=1)
            axes.plot(selected["k"], selected["silhouette"], "o", color=colour, markersize=6)
        figure.colorbar(
            colour_scale, ax=axes, label=released.axis.title, ticks=MaxNLocator(integer=True, min_n_ticks=1)
        )
        axes.set(xlabel="k", ylabel="Mean silhouette")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y")

    note = f"Each line is one {released.axis.noun}, and its dot is the selected k."
    return _release_chart(
        render_chart(draw_figure, 10, 3.2), released, "Silhouette by number of clusters", note
    )


def draw_comparison_chart(released: ReleasedTracking) -> ReleasedFigure:
    frame = released.comparison.values

    def draw_figure(figure: Figure) -> None:
        axes = figure.subplots()
        for offset, score, colour, label in (
            (-0.15, "silhouette", _PRIMARY_COLOUR, "Mean over patients"),
            (0.15, "cluster_silhouette", _SECONDARY_COLOUR, "Mean over clusters"),
        ):
            y = np.arange(len(frame)) + offset
            lower, upper = (frame[f"{score}_{bound}"].astype(float) for bound in ("lower", "upper"))
            axes.hlines(y, lower, upper, color=colour)
            axes.plot(frame[score].astype(float), y, "o", color=colour, markersize=5, label=label)
        axes.set_yticks(range(len(frame)), [APPROACHES[name] for name in frame["approach"]])
        axes.set(xlabel="Modified silhouette", ylim=(len(frame) - 0.5, -0.5))
        axes.axvline(0, color=_GUIDE_COLOUR, linewidth=1)
        axes.grid(axis="x")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)

    note = "A line is a 95% bootstrap interval." if released.settings["bootstrap"] else ""
    return _release_chart(render_chart(draw_figure, 10, 3), released, "Modified silhouette by approach", note)


def draw_criteria_chart(released: ReleasedTracking) -> ReleasedFigure:
    """Draw the criteria against k. The five criteria of k-means are each scaled to [0, 1], as in kml."""
    selected_k = released.longitudinal_k
    rows = released.criteria.values.astype({"k": int}).set_index("k")
    by_approach = {approach: rows[rows["approach"] == approach] for approach in APPROACHES}

    def draw_lines(axes: Axes, title: str, columns: "pd.DataFrame | dict[str, pd.Series[float]]") -> None:
        for (label, values), colour in zip(columns.items(), _LINE_COLOURS, strict=False):
            axes.plot(values, "o-", color=colour, markersize=3, linewidth=1.2, label=label)
        if selected_k:
            axes.axvline(selected_k, color=_GUIDE_COLOUR, linewidth=1, linestyle=":")
        axes.set(title=title, xlabel="Requested clusters")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8)
        axes.grid(axis="y")

    def draw_figure(figure: Figure) -> None:
        kmeans_axes, (mixture_axes, silhouette_axes) = figure.subplots(2, 2)
        for axes, approach in zip(kmeans_axes, ("kml3d", "features"), strict=True):
            values = by_approach[approach][list(_CRITERIA)].rename(columns=_CRITERIA)
            scaled_values = (values - values.min()) / (values.max() - values.min())
            draw_lines(axes, f"{APPROACHES[approach]}: higher is better", scaled_values)
        information_criteria = {
            f"{model}, {criterion}".upper(): by_approach[model][criterion]
            for model in ("gmm", "lcga")
            for criterion in ("aic", "bic")
        }
        draw_lines(mixture_axes, "Mixture models: lower is better", information_criteria)
        mixture_axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        labels = {"kml3d": "kml3d", "features": "Features", "gmm": "GMM", "lcga": "LCGA"}
        silhouettes = {label: by_approach[approach]["silhouette"] for approach, label in labels.items()}
        draw_lines(silhouette_axes, "Modified silhouette", silhouettes)

    note = "The five criteria of k-means are each scaled from 0 to 1. The dotted line is this run's k."
    return _release_chart(render_chart(draw_figure, 10, 5.6), released, "Criteria for k", note)
