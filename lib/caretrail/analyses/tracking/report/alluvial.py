"""The alluvial plot, as in Figure 4 of Lambert et al."""

from collections import Counter

from caretrail.analyses.tracking.cohort.panel import (
    DEAD,
    NO_LONGER_FOLLOWED,
    NO_PRESCRIPTION,
    NOT_YET_FOLLOWED,
    STATES,
)
from caretrail.analyses.tracking.report.clusters import exclude_states, format_shares, list_clusters
from caretrail.analyses.tracking.report.released import OTHER_CLUSTERS, ReleasedTracking
from caretrail.reporting.column_kinds import Count
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.sankey import SankeyNode, render_sankey
from caretrail.reporting.svg import render_svg, render_text

_BLOCK_STYLES = {
    OTHER_CLUSTERS: ("Other clusters", "#8fa3b8"),
    NO_PRESCRIPTION: (STATES[NO_PRESCRIPTION].capitalize(), "#e9dfc4"),
    NOT_YET_FOLLOWED: (STATES[NOT_YET_FOLLOWED].capitalize(), "#e0e6ec"),
    NO_LONGER_FOLLOWED: (STATES[NO_LONGER_FOLLOWED].capitalize(), "#b4bdc7"),
    DEAD: (STATES[DEAD].capitalize(), "#4a5561"),
}
_OTHER_DRUG_COLOUR = "#c9a77c"
_MIN_DRAWN_SHARE = 0.75
_Columns = dict[int, dict[int, SankeyNode]]


def _build_columns(released: ReleasedTracking, drug_colours: dict[str, str]) -> _Columns:
    """Return the nodes by age and cluster number, from top to bottom."""
    columns: _Columns = {age: {} for age in released.ages.values["age"]}
    for cluster in list_clusters(exclude_states(released.clusters)):
        if cluster.number < OTHER_CLUSTERS:
            tooltip = f"Cluster {cluster.age}.{cluster.number}: {cluster.patient_count:,} patients. "
            columns[cluster.age][cluster.number] = SankeyNode(
                str(cluster.number),
                tooltip + format_shares(cluster.drugs),
                cluster.patient_count,
                drug_colours.get(cluster.top_drug, _OTHER_DRUG_COLOUR),
            )
    for age, number, size in released.blocks.sort_rows("-cluster").values.to_numpy():
        name, colour = _BLOCK_STYLES[number]
        columns[age][number] = SankeyNode("", f"{name}: {size:,.0f} patients", int(size), colour)
    return columns


def _fit_nodes_to_streams(columns: _Columns, streams: dict[tuple[int, int, int], int]) -> None:
    """Enlarge each node whose rounded streams sum to more than its rounded size, so that none overlap."""
    outgoing: Counter[tuple[int, int]] = Counter()
    incoming: Counter[tuple[int, int]] = Counter()
    for (age, source, target), size in streams.items():
        outgoing[age, source] += size
        incoming[age + 1, target] += size
    for age, nodes in columns.items():
        for number, node in nodes.items():
            size = max(node.patient_count, outgoing[age, number], incoming[age, number])
            nodes[number] = node._replace(patient_count=size)


def _is_distorted(released: ReleasedTracking) -> bool:
    """Return whether the released streams omit too many of the patients who leave a cluster."""
    source_total = released.ages.values["patients"].iloc[:-1].sum()
    drawn_total = released.streams.values.query("cluster > 0")["patients"].sum()
    return not len(released.ages) or bool(drawn_total < _MIN_DRAWN_SHARE * source_total)


def draw_alluvial_plot(released: ReleasedTracking, drug_colours: dict[str, str]) -> ReleasedFigure:
    policy = released.policy
    title = f"Patients moving between clusters, by {released.axis.noun}{released.axis.qualifier}"
    subtitle = f"{released.totals['patients']} patients."
    if _is_distorted(released):
        note = (
            f"Withheld: streams under {policy.min_count} cannot be drawn, and without them it would mislead."
        )
        svg = render_svg(620, 30, title, [render_text(10, 16, note)])
        return release_figure(svg, Count, policy, title=title, subtitle=subtitle)

    columns = _build_columns(released, drug_colours)
    streams = {
        (age, source, target): int(size) for age, source, target, size in released.streams.values.to_numpy()
    }
    _fit_nodes_to_streams(columns, streams)
    used_colours = {node.colour for nodes in columns.values() for node in nodes.values()}
    legend = drug_colours | {"Another drug": _OTHER_DRUG_COLOUR} | dict(_BLOCK_STYLES.values())
    first_age = min(columns)
    svg = render_sankey(
        {str(age): nodes for age, nodes in columns.items()},
        {(age - first_age, source, target): size for (age, source, target), size in streams.items()},
        {name: colour for name, colour in legend.items() if colour in used_colours},
        title,
        520,
    )
    subtitle += " A cluster has the colour of its most frequent drug."
    if policy.is_active:
        subtitle += f" Blocks and streams under {policy.min_count} are not drawn."
    return release_figure(svg, Count, policy, title=title, subtitle=subtitle)
