"""The text summary of a result."""

from caretrail.analyses.tracking.report import verdicts
from caretrail.analyses.tracking.report.overview import describe_cohort, describe_missing_trajectories
from caretrail.analyses.tracking.report.released import ReleasedTracking
from caretrail.reporting.column_kinds import WITHHELD

_MAX_LISTED_TRAJECTORIES = 12


def format_summary(released: ReleasedTracking) -> str:
    lines = [*verdicts.format_verdicts(released), *verdicts.format_k_stability(released)]
    lines.append(describe_cohort(released))
    if released.totals["silhouette"]:
        template = (
            "Modified silhouette of the listed clusters: {silhouette} over patients, "
            "{cluster_silhouette} over clusters."
        )
        lines.append(template.format_map(released.totals))
    lines += [*released.notes, released.policy.describe_rule()]
    for block in (
        _format_trajectories(released),
        _format_k_table(released),
        _format_comparison(released),
        verdicts.format_convergence(released),
    ):
        lines += ["", *block] if block else []
    return "\n".join(lines + released.format_flow_lines())


def _format_trajectories(released: ReleasedTracking) -> list[str]:
    trajectories = released.trajectories
    if not len(trajectories):
        return [describe_missing_trajectories(released)]
    lines = [f"{'trajectory':<12}{'patients':>16}  leading drugs"]
    for row in trajectories.select_rows(slice(_MAX_LISTED_TRAJECTORIES)):
        lines.append(f"{row['trajectory']:<12}{row['patients']:>16}  {row['leading_drugs']}")
    if len(trajectories) > _MAX_LISTED_TRAJECTORIES:
        lines.append(f"and {len(trajectories) - _MAX_LISTED_TRAJECTORIES:,} more")
    return lines


def _format_k_table(released: ReleasedTracking) -> list[str]:
    lines = [
        f"{row['age']:<12}{row['k']:>16}  {row['agreement']} (their k: {row['k_range']})"
        for row in verdicts.tabulate_k_stability(released)
    ]
    return lines and [f"{released.axis.noun:<12}{'k':>16}  bootstrap samples that agree", *lines]


def _format_comparison(released: ReleasedTracking) -> list[str]:
    lines = []
    for row in released.comparison:
        has_interval = row["silhouette_lower"] not in ("", WITHHELD)
        interval = f"{row['silhouette_lower']} to {row['silhouette_upper']}" if has_interval else ""
        lines.append(f"{row['approach']:<12}{row['silhouette'] or 'none':>16}  {interval}")
    return lines and [f"{'approach':<12}{'silhouette':>16}  95% interval", *lines]
