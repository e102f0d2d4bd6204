"""Count the findings of each kind, with real and with permuted codes, for the summary and the report."""

from typing import TYPE_CHECKING

import pyarrow.compute as pc

from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.cohort.sampling import MIN_SCALED_CUTOFF
from caretrail.reporting.column_kinds import FINDING_COUNT, LABEL
from caretrail.reporting.released_table import ReleasedTable, release_table

if TYPE_CHECKING:
    from caretrail.analyses.trajectories.result import TrajectoryResult

_KINDS = {
    "stratum": LABEL,
    "finding": LABEL,
    "real": FINDING_COUNT,
    "sampled": FINDING_COUNT,  # the real count in the null run's sample. Null if it uses all patients.
    "permuted": FINDING_COUNT,  # the maximum over the null runs. Null if they lack this finding.
}


def _build_filters(result: "TrajectoryResult") -> dict[str, tuple[str, pc.Expression]]:
    """Return the table and the condition of each kind of finding that the result has."""
    every_row = pc.scalar(True)
    is_explained = (pc.field("verdict") == "explained") & (pc.field("exposure") < pc.field("outcome"))
    filters = {
        "significant pairs": ("pairs", pc.field("significant")),
        "pairs explained away": ("relative_risks", is_explained),
        "surviving steps": ("relative_risks", pc.field("survives")),
        "trajectories": ("trajectories", every_row),
        "supported trajectories": ("trajectories", pc.field("supported")),
        "clusters": ("clusters", every_row),
        "stable clusters": ("cluster_stability", pc.field("verdict") == "stable"),
    }
    if "last_steps" not in result.tables:  # the result has no adjustment, or is of format 1
        del filters["supported trajectories"]
    return {label: source for label, source in filters.items() if source[0] in result.tables}


def count_findings(result: "TrajectoryResult", strata: ReleasedTable) -> ReleasedTable:
    """Return a row for each kind of finding and each released stratum."""
    is_sampled = result.run.get("null_run_share", 1) < 1
    null_run = result.read_frame(schema.NULL_RUN).groupby(["finding", "stratum"]).max().to_dict("index")
    rows = []
    for finding, (table, condition) in _build_filters(result).items():
        finding_strata = result.read_arrow(table).filter(condition)["stratum"].combine_chunks()
        for stratum in strata.text["stratum"]:
            null_counts = null_run.get((finding, stratum), {})
            rows.append(
                {
                    "stratum": stratum,
                    "finding": finding,
                    "real": pc.equal(finding_strata, stratum).true_count,
                    "sampled": null_counts.get("real") if is_sampled else None,
                    "permuted": null_counts.get("permuted"),
                }
            )
    return release_table(rows, _KINDS, result.disclosure_policy)


def tabulate_null_run(counts: ReleasedTable) -> ReleasedTable:
    """Pair each permuted count with the real count of the same patients."""
    counts = counts.select_rows(counts.values["permuted"].notna())
    real = counts.values["sampled"].where(counts.values["sampled"].notna(), counts.values["real"])
    return counts.add_labels(real=real).select_columns("stratum", "finding", "real", "permuted")


def arrange_counts(counts: ReleasedTable, strata: ReleasedTable) -> list[list[str]]:
    """Return columns of text: the findings' names, then each stratum's counts and those of its null run."""
    columns = [["", "patients", *dict.fromkeys(counts.text["finding"])]]
    for stratum in strata:
        text = counts.filter_rows(stratum=stratum["stratum"]).text
        columns.append([stratum["title"], stratum["patients"], *text["real"]])
        columns += [[name, "", *text[name]] for name in ("sampled", "permuted") if any(counts.text[name])]
    return columns


def format_finding_counts(counts: ReleasedTable, strata: ReleasedTable) -> list[str]:
    columns = arrange_counts(counts, strata)
    widths = [max(map(len, column)) for column in columns]
    lines = []
    for label, *cells in zip(*columns, strict=True):
        aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
        lines.append("   ".join([label.ljust(widths[0]), *aligned]).rstrip())
    return lines


def describe_evidence(result: "TrajectoryResult") -> list[str]:
    """Describe the adjustment and the null run, in sentences that contain no counts."""
    at_risk = result.run.get("at_risk")
    sentences = []
    if result.run.get("unadjusted"):
        sentences.append(f"Risks were not adjusted, since {result.run['unadjusted']}.")
        if "null_run_error" in result.run:
            sentences.append("So no trajectory counts as supported, and no cluster as stable.")
    elif at_risk and "adjusted_for" in at_risk:
        if not pc.any(result.read_arrow("relative_risks")["survives"]).as_py():
            sentences.append("No step survives adjustment, so these trajectories may all be due to chance.")
        sentences.append(f"Rate ratios are adjusted for: {'; '.join(at_risk['adjusted_for'])}.")
        sentences += at_risk["remarks"]
    else:
        sentences.append(
            "This result was made without adjustment for the number of diseases, so its verdicts cannot tell "
            "findings from frailty. Run it again."
        )
    return sentences


def describe_null_run_limits(result: "TrajectoryResult") -> list[str]:
    if result.run.get("null_run_error"):
        return ["There is no null run, since the permuted registry could not be analysed."]
    if "null_run" in result.tables and (share := result.run.get("null_run_share", 1)) < 1:
        return [
            f"The null run uses a random {share:.1%} of the patients, with the cut-offs lowered in "
            f"proportion, but not below {MIN_SCALED_CUTOFF}. Compare its counts with those of that sample."
        ]
    return []
