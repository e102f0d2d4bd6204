"""What the negative controls and the variants show, in sentences for the summary and the report."""

from typing import TYPE_CHECKING

from caretrail.analyses.trajectories.report.released import ReleasedResult
from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.robustness.released_controls import ReleasedControls
from caretrail.analyses.trajectories.robustness.released_variants import release_summary
from caretrail.analyses.trajectories.robustness.statuses import COUNTED_STATUSES
from caretrail.reporting.released_table import ReleasedTable

if TYPE_CHECKING:
    from caretrail.analyses.trajectories.result import TrajectoryResult

_FINDING_NOUNS = {schema.INDEX_OUTCOME: "raised index outcomes", schema.STEP: "surviving steps"}


def describe_controls(nulls: ReleasedTable) -> list[str]:
    """Return a sentence for each kind of estimate, of the pooled stratum if it has one."""
    sentences = []
    for kind, noun in _FINDING_NOUNS.items():
        rows = nulls.filter_rows(kind=kind)
        rows = rows.filter_rows(stratum=schema.POOLED_STRATUM) or rows
        fitted = rows.select_rows(rows.values["bias"].notna()).sort_rows("bias")
        if len(fitted) and not rows.values["findings"].sum():
            continue
        if len(fitted):
            confirmed_count, finding_count = fitted.values[["confirmed", "findings"]].sum()
            bias = " to ".join(dict.fromkeys(fitted.text["bias"].iloc[[0, -1]]))
            scope = "" if len(fitted) == len(rows) else f", in {len(fitted)} of {len(rows)} strata"
            sentences.append(
                f"Negative controls have a mean ratio of {bias}{scope}. Calibration on them confirms "
                f"{confirmed_count:,} of {finding_count:,} {noun}."
            )
        elif len(rows):
            sentences.append(
                f"The {noun} are not calibrated, since under {schema.MIN_CONTROLS} negative controls have "
                "enough events."
            )
    return sentences


def describe_variants(summary: ReleasedTable) -> list[str]:
    """Return a sentence for each variant."""
    totals = summary.values.groupby("variant", sort=False)[list(COUNTED_STATUSES)].sum()
    return [
        f"Variant {name}: {kept:,} findings kept, {lost:,} lost and {gained:,} gained."
        for name, kept, lost, gained in totals.itertuples()
    ]


def summarize_robustness(result: "TrajectoryResult") -> list[str]:
    """Return the lines of `result.summary()`, which are none without controls or variants."""
    metadata = result.run.get("robustness") or {}
    lines = []
    if "controls" in metadata:
        lines += describe_controls(ReleasedControls(result, ReleasedResult(result)).nulls)
    if unmatched_entries := metadata.get("unmatched_controls"):
        lines.append(f"These negative controls match no category: {', '.join(unmatched_entries)}.")
    if "variants" in metadata:
        lines += describe_variants(release_summary(result, metadata))
    return lines
