"""Draw the report's figures from released values. A function returns None if it has nothing to draw."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from caretrail.analyses.subphenotypes.report.contrasts import compute_count_bounds
from caretrail.analyses.subphenotypes.report.released import ReleasedResult
from caretrail.analyses.subphenotypes.report.verdict import build_verdict
from caretrail.arrays import Array
from caretrail.reporting.charts import render_chart
from caretrail.reporting.column_kinds import Count, Estimate, Percentage
from caretrail.reporting.flow_diagram import draw_flow_diagram
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.sankey import SankeyNode, render_sankey
from caretrail.reporting.survival_figure import CurveStyle, draw_survival_figure
from caretrail.reporting.svg import DISTINCT_COLOURS, POOLED_COLOUR, truncate_text

DISTANCE_TITLES = {"mld": "MLD", "lddr": "LDDR", "medal": "MedAl"}
ALGORITHM_TITLES = {"kmeans": "k-means", "ward": "Ward"}
_SCORE_TITLES = {
    "ari": "Adjusted Rand index",
    "nmi": "Normalised mutual information",
    "pac": "Ambiguous pairs (PAC)",
}
_CATEGORY_TITLES = {"insertion": "Insertion, and deletion", "match": "Match", "substitution": "Substitution"}
_DISTANCE_COLOURS = {"mld": "#2b7a9b", "lddr": "#d9822b", "medal": "#56b28a"}
_MAX_PANELS = 40
_MAX_CONSENSUS_KS = 6
_CONSENSUS_PIXELS = 200


def _get_cluster_colour(cluster: int) -> str:
    return DISTINCT_COLOURS[(cluster - 1) % len(DISTINCT_COLOURS)]


def get_cluster_styles(released: ReleasedResult) -> dict[object, CurveStyle]:
    noun = build_verdict(released).cluster_noun.capitalize()
    return {
        cluster: CurveStyle(f"{noun} {cluster}", _get_cluster_colour(cluster))
        for cluster in released.clusters
    }


def _describe_sample(released: ReleasedResult, sample_name: str) -> str:
    size = released.sampling[sample_name]
    return f"A sample of {size} patients." if size else f"{released.patient_count} patients."


def _describe_omission(released: ReleasedResult, plural_noun: str) -> str:
    policy = released.policy
    return f" {plural_noun} of fewer than {policy.min_count} are not drawn." if policy.is_active else ""


def _add_legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6)


def _draw_reference_line(axes: Axes, value: float) -> None:
    axes.axvline(value, color="#8a94a0", linewidth=1, linestyle=":")


def _plot_profile(
    axes: Axes, rows: pd.DataFrame, slot_hours: float, colour: str, max_redacted: float
) -> None:
    """Plot one cluster's shares. A redacted slot is a band from 0 to the share `max_redacted`."""
    hours = rows["hour"].to_numpy(float)
    is_redacted = rows["share"].isna().to_numpy()
    has_neighbour = np.convolve(~is_redacted, [1, 0, 1])[1:-1] > 0
    marker_indices = np.flatnonzero(~is_redacted & ~has_neighbour).tolist()
    axes.plot(
        hours + slot_hours / 2, rows["share"], "o-", color=colour, markersize=3, markevery=marker_indices
    )
    runs = np.flatnonzero(np.diff(is_redacted, prepend=False, append=False)).reshape(-1, 2)
    if len(runs):
        starts, ends = np.append(hours, hours[-1] + slot_hours)[runs].T
        spans = list(zip(starts, ends - starts, strict=True))
        axes.broken_barh(spans, (0, max_redacted), color=colour, alpha=0.13, linewidth=0)
        axes.hlines(np.full(len(runs), max_redacted), starts, ends, colour, linestyles=":", linewidth=1.2)


def _draw_profiles(released: ReleasedResult) -> ReleasedFigure | None:
    """Draw a panel for each of the `_MAX_PANELS` features that differ most between clusters."""
    if not len(released.profiles):
        return None
    policy = released.policy
    styles = get_cluster_styles(released)
    sizes = released.sizes.values.set_index("cluster")["patients"]
    min_counts, _ = compute_count_bounds(released)
    means = min_counts / sizes[min_counts.columns]
    features = set((means.max(axis=1) - means.min(axis=1)).nlargest(_MAX_PANELS).index)
    profiles = released.profiles.values[released.profiles.values["feature"].isin(features)]
    column_count = min(len(features), 5 if len(features) > 8 else 4)
    row_count = math.ceil(len(features) / column_count)
    legend = [
        Line2D(
            [], [], color=styles[cluster].colour, label=f"{styles[cluster].label} (n = {sizes[cluster]:,.0f})"
        )
        for cluster in means.columns
    ]
    if profiles["share"].isna().any():
        legend.append(Line2D([], [], color="#5b6775", linestyle=":", label="Redacted: at or below this line"))

    def draw_figure(figure: Figure) -> None:
        panels = figure.subplots(row_count, column_count, squeeze=False, sharey=True).ravel()
        for axes, (feature, rows) in zip(panels, profiles.groupby("feature", sort=False), strict=False):
            for cluster in means.columns:
                max_redacted = (policy.min_count - 1) / sizes[cluster]
                slot_hours = released.settings["slot_hours"]
                _plot_profile(
                    axes, rows[rows["cluster"] == cluster], slot_hours, styles[cluster].colour, max_redacted
                )
            axes.set_title(truncate_text(str(feature), 130 // column_count), fontsize=9)
            axes.set(xlim=(0, released.settings["window_hours"]), ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
            axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 3, 5, 6, 10]))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.grid(axis="y")
        for axes in panels[len(features) :]:
            axes.remove()
        figure.supxlabel("Hours since the stay began", fontsize=9)
        figure.legend(handles=legend, loc="outside upper center", ncols=4)

    svg = render_chart(draw_figure, 10, 0.6 + 0.2 * math.ceil(len(legend) / 4) + 1.5 * row_count)
    subtitle = f"{released.patient_count} patients.{_describe_omission(released, 'Groups')}"
    if len(features) < len(means):
        subtitle += f" The {len(features)} features that differ most, of {len(means):,}."
    title = "Share of patients with each feature over time"
    return release_figure(svg, Percentage, policy, title=title, subtitle=subtitle)


def _draw_survival(released: ReleasedResult) -> ReleasedFigure | None:
    if not released.survival_names or not len(released.survival.curves):
        return None
    time_name, event_name = released.survival_names
    return draw_survival_figure(
        released.survival,
        get_cluster_styles(released),
        released.policy,
        title=f"Survival by {build_verdict(released).cluster_noun}",
        time_title=time_name,
        y_title=f"Share without “{truncate_text(event_name, 60)}”",
    )


def _draw_threshold_scores(released: ReleasedResult) -> ReleasedFigure | None:
    table = released.threshold_scores.values
    if not len(table):
        return None

    def draw_figure(figure: Figure) -> None:
        score_axes, count_axes = figure.subplots(1, 2, sharex=True)
        score_axes.plot(table["threshold"], table["tds"], "o-", color=_DISTANCE_COLOURS["mld"], markersize=4)
        score_axes.set(title="Threshold discovery score")
        for (category, title), colour in zip(_CATEGORY_TITLES.items(), DISTINCT_COLOURS, strict=False):
            count_axes.plot(
                table["threshold"], table[category], "o-", color=colour, markersize=3, label=title
            )
        count_axes.set(title="Pairs of windows in each category", yscale="symlog", ylim=(0, None))
        count_axes.yaxis.set_major_formatter("{x:,.0f}")
        count_axes.legend()
        for axes in (score_axes, count_axes):
            _draw_reference_line(axes, released.threshold)
            axes.set(xlabel="Threshold (the dotted line is this run's)")
            axes.grid(axis="y")

    subtitle = _describe_sample(released, "scored") + _describe_omission(released, "Categories")
    svg = render_chart(draw_figure, 10, 3.2)
    return release_figure(svg, Estimate, released.policy, title="Choice of the threshold", subtitle=subtitle)


def _plot_score_by_k(axes: Axes, table: pd.DataFrame, score: str) -> None:
    for _, line in table.groupby(["distance", "algorithm"], sort=False):
        distance, algorithm = line[["distance", "algorithm"]].iloc[0]
        label = f"{DISTANCE_TITLES[distance]}, {ALGORITHM_TITLES[algorithm]}"
        style = "o-" if algorithm == "kmeans" else "s--"
        axes.plot(line["k"], line[score], style, color=_DISTANCE_COLOURS[distance], markersize=4, label=label)
    axes.set(xlabel="Clusters", ylim=(-0.03, 1.03))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")


def _draw_stability(released: ReleasedResult) -> ReleasedFigure | None:
    if not len(released.stability):
        return None

    def draw_figure(figure: Figure) -> None:
        for axes, (score, title) in zip(figure.subplots(1, 3), _SCORE_TITLES.items(), strict=True):
            _plot_score_by_k(axes, released.stability.values, score)
            _draw_reference_line(axes, released.k)
            axes.set_title(title)
        _add_legend(figure, axes)

    subtitle = f"{_describe_sample(released, 'clustered')} The dotted line is the reported k."
    svg = render_chart(draw_figure, 10, 3.3)
    return release_figure(
        svg, Estimate, released.policy, title="Stability by number of clusters", subtitle=subtitle
    )


def _build_block_images(released: ReleasedResult) -> dict[tuple[str, int], Array]:
    """Return an image for each distance and k, in which a cluster's width is its rounded size."""
    images = {}
    for distance, k in released.consensus_blocks.values[["distance", "k"]].drop_duplicates().to_numpy():
        blocks = released.consensus_blocks.filter_rows(distance=distance, k=k).values
        matrix = blocks.pivot(index="cluster_a", columns="cluster_b", values="consensus").to_numpy()
        ends = (
            released.consensus_sizes.filter_rows(distance=distance, k=k)
            .values["patients"]
            .cumsum()
            .to_numpy()
        )
        indices = np.searchsorted(ends / ends[-1], (np.arange(_CONSENSUS_PIXELS) + 0.5) / _CONSENSUS_PIXELS)
        images[distance, k] = matrix[np.ix_(indices, indices)]
    return images


def _draw_consensus(released: ReleasedResult) -> ReleasedFigure | None:
    """Draw each distance's consensus matrices for the values of k nearest to the reported one."""
    images = released.consensus_maps or _build_block_images(released)
    if not images:
        return None
    distances = list(dict.fromkeys(distance for distance, _ in images))
    ks = sorted(sorted({k for _, k in images}, key=lambda k: (abs(k - released.k), k))[:_MAX_CONSENSUS_KS])

    def draw_figure(figure: Figure) -> None:
        panels = figure.subplots(len(distances), len(ks), squeeze=False)
        for (row, column), axes in np.ndenumerate(panels):
            key = (distances[row], ks[column])
            axes.set_axis_off()
            if key in images:
                image = axes.imshow(images[key], cmap="Blues", vmin=0, vmax=1, interpolation="none")
                weight = "bold" if key == ("mld", released.k) else None
                axes.set_title(f"{DISTANCE_TITLES[key[0]]}, k = {key[1]}", fontsize=9, fontweight=weight)
        figure.colorbar(image, ax=panels, label="Clustered together", format=PercentFormatter(1), pad=0.02)

    subtitle = _describe_sample(released, "clustered") + _describe_omission(released, "Clusters")
    svg = render_chart(draw_figure, min(1.2 + 2 * len(ks), 10), max(1.75 * len(distances), 2.3))
    return release_figure(svg, Estimate, released.policy, title="Consensus matrices", subtitle=subtitle)


def _draw_agreement(released: ReleasedResult) -> ReleasedFigure | None:
    if not len(released.overlaps):
        return None
    columns: dict[str, dict[int, SankeyNode]] = {}
    for name, k in released.compared_ks.items():
        nodes = columns[DISTANCE_TITLES[name]] = {}
        sizes = released.consensus_sizes.filter_rows(distance=name, k=k).values
        for cluster, size in zip(sizes["cluster"], sizes["patients"].astype(int), strict=True):
            colour = _get_cluster_colour(cluster) if name == "mld" else POOLED_COLOUR
            nodes[cluster] = SankeyNode(str(cluster), f"{size:,} patients", size, colour)
    links = {
        (column, source, target): int(count)
        for column, source, target, count in released.overlaps.values.to_numpy()
    }
    styles = get_cluster_styles(released)
    legend = {styles[cluster].label: node.colour for cluster, node in columns["MLD"].items()}
    title = "Patients shared by the clusters of each distance"
    subtitle = _describe_sample(released, "clustered") + _describe_omission(released, "Clusters and links")
    svg = render_sankey(columns, links, legend, title, 380, reference_column="MLD")
    return release_figure(svg, Count, released.policy, title=title, subtitle=subtitle)


def _plot_score_by_tds(axes: Axes, table: pd.DataFrame, score: str) -> None:
    for k in sorted(set(table["k"])):
        points = table[table["k"] == k]
        colour = _get_cluster_colour(k - 1)
        axes.plot(points["tds"], points[score], "o", color=colour, markersize=2.5, label=f"k = {k}")
        if points["tds"].nunique() > 1:
            trend = np.polynomial.Polynomial.fit(points["tds"], points[score], 1)
            axes.plot(*trend.linspace(2), color=colour)


def _draw_sweep(
    released: ReleasedResult, title: str, plot_panel: Callable[[Axes, pd.DataFrame, str, str], None]
) -> ReleasedFigure | None:
    """Call `plot_panel(axes, rows, score, heading)` for each slot length, with ARI above NMI."""
    resolutions = list(released.sweep.values.groupby("slot_hours"))
    if not resolutions:
        return None

    def draw_figure(figure: Figure) -> None:
        panels = figure.subplots(2, len(resolutions), squeeze=False, sharey=True)
        for column, (hours, table) in zip(panels.T, resolutions, strict=True):
            for axes, score in zip(column, ("ari", "nmi"), strict=True):
                plot_panel(axes, table, score, f"{score.upper()}, {hours:g} h")
        _add_legend(figure, panels[0, 0])

    svg = render_chart(draw_figure, 10, 5)
    return release_figure(
        svg, Estimate, released.policy, title=title, subtitle=_describe_sample(released, "sweep")
    )


def _draw_sweep_by_tds(released: ReleasedResult) -> ReleasedFigure | None:
    """Draw Figures 3 and 4 of Oh et al."""

    def plot_panel(axes: Axes, table: pd.DataFrame, score: str, heading: str) -> None:
        is_plotted = (table["distance"] == "mld") & (table["algorithm"] == released.settings["algorithm"])
        _plot_score_by_tds(axes, table[is_plotted], score)
        axes.set(title=heading, xlabel="Threshold discovery score")

    return _draw_sweep(released, "Stability by threshold discovery score", plot_panel)


def _draw_sweep_by_k(released: ReleasedResult) -> ReleasedFigure | None:
    """Draw Figures 5 and 6 of Oh et al."""

    def plot_panel(axes: Axes, table: pd.DataFrame, score: str, heading: str) -> None:
        best_threshold = table["threshold"][table["tds"] == table["tds"].max()].min()
        is_plotted = (table["threshold"] == best_threshold) | (table["distance"] != "mld")
        _plot_score_by_k(axes, table[is_plotted], score)
        axes.set_title(f"{heading}, threshold {best_threshold:g}")

    return _draw_sweep(released, "Stability by slot length", plot_panel)


_DRAW_FUNCTIONS = {
    "features": _draw_profiles,
    "survival": _draw_survival,
    "threshold": _draw_threshold_scores,
    "stability": _draw_stability,
    "consensus": _draw_consensus,
    "agreement": _draw_agreement,
    "score-against-stability": _draw_sweep_by_tds,
    "stability-by-resolution": _draw_sweep_by_k,
    "cohort-flow": lambda released: draw_flow_diagram(released.flow, released.policy, "rows"),
}


def draw_figures(released: ReleasedResult, selected_name: str | None = None) -> dict[str, ReleasedFigure]:
    """Return, by name, each figure that has released values, or only the one called `selected_name`."""
    figures = {
        name: draw(released) for name, draw in _DRAW_FUNCTIONS.items() if selected_name in (name, None)
    }
    return {name: figure for name, figure in figures.items() if figure}
