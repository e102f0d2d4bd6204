"""Assemble the report's figures, tables and template variables."""

from caretrail.analyses.tracking.report import figures, verdicts
from caretrail.analyses.tracking.report.alluvial import draw_alluvial_plot
from caretrail.analyses.tracking.report.clusters import assign_drug_colours, exclude_states
from caretrail.analyses.tracking.report.flowchart import MAX_BOXES_PER_AGE, draw_flow_chart
from caretrail.analyses.tracking.report.network_drawing import MAX_RELEASED_NODES, draw_network
from caretrail.analyses.tracking.report.overview import (
    build_overview,
    describe_missing_trajectories,
    rank_trajectories,
)
from caretrail.analyses.tracking.report.released import MAX_ALLUVIAL_CLUSTERS, ReleasedTracking
from caretrail.analyses.tracking.settings import (
    MAX_BOOTSTRAP_PATIENTS,
    MAX_NULL_PATIENTS,
    MAX_TESTED_CLUSTERS,
    TimeSettings,
)
from caretrail.arrays import map_in_threads
from caretrail.reporting.flow_diagram import draw_flow_diagram
from caretrail.reporting.released_figure import ReleasedFigure
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Report

_MAX_FLOW_CHARTS = 100
_LIMITS = {
    "alluvial_clusters": MAX_ALLUVIAL_CLUSTERS,
    "boxes": MAX_BOXES_PER_AGE,
    "nodes": MAX_RELEASED_NODES,
    "flow_charts": _MAX_FLOW_CHARTS,
    "tested_clusters": MAX_TESTED_CLUSTERS,
    "null_patients": MAX_NULL_PATIENTS,
    "bootstrap_patients": MAX_BOOTSTRAP_PATIENTS,
}
_DESCRIPTION = ("cluster", "patients", "men", "top_drugs", "top_illnesses")


def _draw_figures(released: ReleasedTracking, trajectory_names: list[str]) -> dict[str, ReleasedFigure]:
    colours = assign_drug_colours(released.clusters)
    charts = {"alluvial": draw_alluvial_plot(released, colours)}
    charts["cohort-flow"] = draw_flow_diagram(released.flow, released.policy, "rows")
    if len(released.scan_totals):
        charts["threshold-scan"] = figures.draw_scan_chart(released)
    if len(released.kmeans_scan):
        charts["kmeans-scan"] = figures.draw_kmeans_chart(released)
    if released.comparison.values["silhouette"].notna().any():
        charts["comparison"] = figures.draw_comparison_chart(released)
    if len(released.criteria):
        charts["criteria"] = figures.draw_criteria_chart(released)
    for name in trajectory_names:
        charts[f"trajectory-{name}"] = draw_flow_chart(released, name, colours)
    ages = released.ages.values["age"].tolist()
    networks = map_in_threads(lambda age: draw_network(released, age, colours), ages)
    return charts | {f"network-{age}": svg for age, svg in zip(ages, networks, strict=True) if svg}


def _select_file_tables(released: ReleasedTracking) -> dict[str, ReleasedTable]:
    clusters = exclude_states(released.clusters)
    tables = {
        "ages": released.ages,
        "age_clusters": clusters.select_columns("age", *_DESCRIPTION, "trajectory", "silhouette"),
        "cluster_trajectories": released.trajectories.select_columns(
            "trajectory", "patients", "leading_drugs"
        ),
        "links": released.links.select_columns("trajectory", "age", "cluster", "next_cluster", "patients"),
        "similarities": released.similarities,
        "threshold_scan": released.threshold_scan,
        "kmeans_scan": released.kmeans_scan.select_columns(
            "age", "k", "silhouette", "cluster_silhouette", "bootstrap_share"
        ),
        "comparison": released.comparison,
        "criteria": released.criteria,
        "longitudinal_clusters": released.longitudinal_clusters.select_columns("approach", *_DESCRIPTION),
        "cohort_flow": released.flow,
    }
    noun = released.axis.noun.replace("-", "_")
    file_names = {"ages": f"{noun}s", "age_clusters": f"{noun}_clusters"}
    return {
        file_names.get(name, name): _rename_age_column(table, noun)
        for name, table in tables.items()
        if len(table)
    }


def _rename_age_column(table: ReleasedTable, new_name: str) -> ReleasedTable:
    names = {"age": new_name}
    kinds = {names.get(name, name): kind for name, kind in table.kinds.items()}
    return ReleasedTable(kinds, table.values.rename(columns=names), table.text.rename(columns=names))


def _add_approach_titles(table: ReleasedTable) -> ReleasedTable:
    return table.add_labels(title=[figures.APPROACHES[name] for name in table.text["approach"]])


def _format_washout(released: ReleasedTracking) -> str:
    """Return the months of follow-up that were required before the origin, or "" for none."""
    saved_values = {
        name: value for name, value in released.settings.items() if name in TimeSettings.model_fields
    }
    return str(TimeSettings.from_values(saved_values).min_prior_months or "")


def build_report(released: ReleasedTracking) -> Report:
    trajectories = rank_trajectories(released)
    drawn_trajectories = trajectories.select_rows(slice(_MAX_FLOW_CHARTS))
    charts = _draw_figures(released, drawn_trajectories.text["trajectory"].tolist())
    values = {
        "axis": released.axis.build_template_words(),
        "washout_months": _format_washout(released),
        "totals": released.totals,
        "ages": released.ages,
        "clusters": exclude_states(released.clusters),
        "trajectories": trajectories,
        "drawn_trajectories": drawn_trajectories,
        "no_trajectories_note": describe_missing_trajectories(released),
        "verdicts": released.verdicts,
        "k_stability": verdicts.tabulate_k_stability(released),
        "scan_totals": released.scan_totals,
        "comparison": _add_approach_titles(released.comparison),
        "longitudinal_k": str(released.longitudinal_k or ""),
        "longitudinal_clusters": _add_approach_titles(released.longitudinal_clusters),
        "missing_data": released.missing_data,
        "notes": released.notes,
        "has_dates": released.has_dates,
        "limits": {name: f"{limit:,}" for name, limit in _LIMITS.items()},
    }
    return Report(
        released.settings,
        build_overview(released),
        "analyses/tracking/report/report.html",
        values,
        figures=charts,
        tables=_select_file_tables(released),
    )
