"""The report's networks: one for each cluster, and one of each stratum's surviving steps."""

from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import urlencode

from caretrail.analyses.trajectories.report.diagram import (
    DiagramTrajectory,
    NetworkStep,
    draw_cluster_diagram,
    draw_step_network,
)
from caretrail.analyses.trajectories.report.findings import ClusterKey, Findings
from caretrail.reporting.column_kinds import Count, Estimate
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.released_table import ReleasedTable


def iter_cluster_diagrams(
    findings: Findings, clusters: ReleasedTable
) -> Iterator[tuple[ClusterKey, ReleasedFigure]]:
    """Draw each of `clusters`, which are rows of `findings.clusters`."""
    patients = findings.trajectories.text["patients"].to_numpy()
    mean_years = findings.trajectories.text["mean_years"].to_numpy()
    risks = findings.released.risks
    surviving_steps = defaultdict(set)
    for stratum, exposure, outcome in (
        risks.filter_rows(survives=True).text[["stratum", "exposure", "outcome"]].to_numpy()
    ):
        surviving_steps[stratum].add((exposure, outcome))
    for cluster in clusters:
        key = (cluster["stratum"], cluster["cluster"])
        trajectories = [
            DiagramTrajectory(findings.code_lists[index], patients[index], mean_years[index].split("; "))
            for index in findings.member_indices[key]
        ]
        svg = draw_cluster_diagram(
            trajectories,
            findings.released.diseases,
            with_examples=True,
            surviving_steps=surviving_steps[key[0]] if risks else None,
        )
        title = f"{findings.stratum_titles[key[0]]}, cluster {key[1]}"
        if cluster["name"]:
            title += f": {cluster['name']}"
        noun = "trajectory" if len(trajectories) == 1 else "trajectories"
        subtitle = f"{cluster['patients']} patients, {cluster['trajectories']} {noun}"
        if cluster["stability"]:
            subtitle += f" ({cluster['supported']} supported). The cluster is {cluster['stability']}."
        yield key, release_figure(svg, Count, findings.released.policy, title=title, subtitle=subtitle)


def draw_overview_network(findings: Findings, stratum: dict[str, str]) -> ReleasedFigure | None:
    """Draw the leading surviving steps of a row of the released strata, or return None if it has none."""
    table = findings.surviving_steps.filter_rows(stratum=stratum["stratum"])
    table = table.select_rows(table.values["rr"].notna())
    steps = [
        NetworkStep(
            row["exposure"],
            row["outcome"],
            int(events),
            ratio,
            f"{row['exposure']} → {row['outcome']}: {row['events']} events, adjusted rate ratio {row['rr']}",
        )
        for row, events, ratio in zip(table, table.values["events"], table.values["rr"], strict=True)
    ]
    if not steps:
        return None
    svg = draw_step_network(
        steps,
        findings.released.diseases,
        lambda code: "#" + urlencode({"section": "disease", "disease": code}),
    )
    title = f"{stratum['title']}: steps that survive adjustment"
    subtitle = (
        f"A cohort of {stratum['patients']} patients. Steps with too few events for a ratio are omitted."
    )
    return release_figure(svg, Estimate, findings.released.policy, title=title, subtitle=subtitle)
