"""The sensitivity analyses as released tables.

Two variants may differ by a few patients, and the quotient of their ratios would then give the difference of
their events. So the report has no variant's events, and a ratio that lies within a redacted number of events
of one in an earlier column is shown as that one.
"""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.robustness.metadata import RobustnessMetadata
from caretrail.analyses.trajectories.robustness.statuses import (
    ABSENT,
    COUNTED_STATUSES,
    LOST,
    NOT_COMPARED,
    assign_statuses,
)
from caretrail.arrays import Array
from caretrail.reporting.column_kinds import COUNT, FINDING_COUNT, LABEL, ColumnKind, Estimate, RatioLimit
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table

if TYPE_CHECKING:
    from caretrail.analyses.trajectories.result import TrajectoryResult

NO_ESTIMATE = "no estimate"
"""Stands for both a missing and a redacted estimate, which must not be told apart."""
_EVENTS = ("events", "reference_events")
_ESTIMATE_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(_EVENTS, COUNT),
    "ratio": Estimate(*_EVENTS),
    **dict.fromkeys(["lower", "upper"], RatioLimit("ratio", *_EVENTS)),
}
_KIND_ORDER = (schema.INDEX_OUTCOME, schema.STEP, schema.TRAJECTORY, schema.MORTALITY)
_FINDING_LABELS = ["stratum", "kind", "codes", "diseases", "reference"]
_SUMMARY_KINDS: dict[str, ColumnKind] = {
    **dict.fromkeys(["variant", "changes"], LABEL),
    "patients": COUNT,
    "kind": LABEL,
    **dict.fromkeys(COUNTED_STATUSES, FINDING_COUNT),
}


def release_summary(result: "TrajectoryResult", metadata: RobustnessMetadata) -> ReleasedTable:
    """Return a row for each variant and kind of finding, and one for a variant that tested no kind."""
    policy = result.disclosure_policy
    variants = pd.DataFrame(
        {
            "variant": variant["name"],
            "changes": variant["changes"],
            "patients": policy.sum_counts(variant["stratum_sizes"]),
        }
        for variant in metadata["variants"][1:]
    )
    counts = result.read_frame(schema.SENSITIVITY_SUMMARY).astype(dict.fromkeys(COUNTED_STATUSES, "Int64"))
    return release_table(variants.merge(counts, how="left", on="variant"), _SUMMARY_KINDS, policy)


def _format_estimates(
    columns: list[ReleasedTable], is_trajectory: Array, policy: DisclosurePolicy
) -> list[Array]:
    """Return the text of each analysis's ratios or, for a trajectory, of its patients."""
    cells_by_column = []
    earlier_columns: list[tuple[Array, Array, Array]] = []
    for column in columns:
        text = column.text
        with np.errstate(divide="ignore"):
            log_ratios = np.log(column.values["ratio"].to_numpy(float))
        event_counts = column.values[list(_EVENTS)].min(axis=1).to_numpy(float)
        intervals = (" (" + text["lower"] + "–" + text["upper"] + ")").where(text["lower"] != "", "")
        cells = np.where(np.isnan(log_ratios), "", (text["ratio"] + intervals).to_numpy(object))
        shown_ratios = text["ratio"].to_numpy(object, copy=True)
        for earlier_log_ratios, earlier_counts, earlier_text in earlier_columns if policy.is_active else ():
            tolerance = policy.min_count / np.minimum(event_counts, earlier_counts)
            with np.errstate(invalid="ignore"):
                is_close = np.abs(log_ratios - earlier_log_ratios) < tolerance
            shown_ratios[is_close] = earlier_text[is_close]
            cells[is_close] = "≈" + earlier_text[is_close]
        earlier_columns.append((log_ratios, event_counts, shown_ratios))
        has_patients = is_trajectory & column.values["events"].notna().to_numpy()
        cells = np.where(has_patients, text["events"] + " patients", cells)
        cells_by_column.append(np.where(cells == "", NO_ESTIMATE, cells))
    return cells_by_column


def release_findings(result: "TrajectoryResult", metadata: RobustnessMetadata) -> ReleasedTable:
    """Return a row for each finding, with the columns `NAME: estimate` and `NAME: status` of each analysis.

    A finding of too few events counts as none, or its status would show that a redacted count is not 0.
    """
    policy = result.disclosure_policy
    titles = {
        name: stratum["title"]
        for name, stratum in metadata["strata"].items()
        if stratum["patients"] >= policy.min_count or not policy.is_active
    }
    rows = result.read_frame(schema.SENSITIVITY)
    rows["found"] &= rows["events"].fillna(0).astype(int) >= policy.min_count
    rows = rows[rows["stratum"].isin(titles) & rows.groupby("finding")["found"].transform("any")]
    names = [variant["name"] for variant in metadata["variants"]]
    frames = [rows[rows["variant"] == name].reset_index(drop=True) for name in names]
    main = frames[0]
    columns = [release_table(frame[list(_ESTIMATE_KINDS)], _ESTIMATE_KINDS, policy) for frame in frames]
    estimates = _format_estimates(columns, (main["kind"] == schema.TRAJECTORY).to_numpy(bool), policy)
    is_main_finding = main["found"].to_numpy(bool)
    labels = {}
    is_lost = np.zeros(len(main), bool)
    for name, frame, cells in zip(names, frames, estimates, strict=True):
        is_compared = (frame["status"] != NOT_COMPARED).to_numpy(bool)
        if frame is main:
            statuses = np.where(is_main_finding, "found", ABSENT)
        else:
            statuses = assign_statuses(is_main_finding, frame["found"].to_numpy(bool), is_compared)
        is_lost |= statuses == LOST
        labels[f"{name}: estimate"] = np.where(~is_compared & (cells == NO_ESTIMATE), "", cells)
        labels[f"{name}: status"] = statuses
    findings = main[_FINDING_LABELS].assign(stratum=main["stratum"].map(titles))
    table = release_table(findings, dict.fromkeys(_FINDING_LABELS, LABEL), policy).add_labels(**labels)
    # The exact rows are in the order of their codes, which ranks no count.
    max_events = np.nan_to_num([column.values["events"].to_numpy(float) for column in columns]).max(axis=0)
    kind_indices = np.array([_KIND_ORDER.index(kind) for kind in main["kind"]], int)
    return table.select_rows(np.lexsort([-max_events, is_main_finding, ~is_lost, kind_indices]))
