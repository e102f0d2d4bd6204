"""What changed, as a page of a version's report.

Changes in size come from the two versions' rounded sizes, so they add nothing to those versions' reports.
"""

from collections import Counter

import numpy as np
import pandas as pd

from caretrail.analyses.registry import ANALYSES
from caretrail.refresh import schema
from caretrail.refresh.metadata import ChangeMetadata
from caretrail.reporting.column_kinds import LABEL, REQUIRED_COUNT, Label
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.reporting.report import Overview, Report
from caretrail.results.result import Result

_CLUSTER_KINDS = dict.fromkeys(["analysis", "group", "id", "cluster", "change"], LABEL) | {
    "by": Label(",")  # a difference of rounded sizes, so 5 is not a redacted count
}
_FINDING_LABELS = ("stratum", "kind", "change", "codes", "diseases")


class ChangeResult(Result):
    """How a version differs from the previous one. docs/output.md lists the tables."""

    analysis = "changes"
    title = "What changed"
    schemas = schema.ALL
    run: ChangeMetadata

    def summary(self) -> str:
        return "\n".join(self._format_lines(self._release_cluster_changes()))

    def build_report(self) -> Report:
        clusters = self._release_cluster_changes()
        tables = {"clusters": clusters} if self.run["compared"] else {}
        if self._get_finding_titles():
            tables["pairs_and_trajectories"] = self._release_finding_changes()
        baseline, *changes = self._format_lines(clusters)
        return Report(
            self.run["settings"],
            Overview(baseline, exclusions="", findings=changes, null_run=""),
            "refresh/report/report.html",
            values={"has_drift": bool(self.run["drift"])},
            tables=tables,
        )

    def _release_cluster_changes(self) -> ReleasedTable:
        """List the clusters whose rounded size changed. One with a redacted size counts as absent."""
        policy = self.disclosure_policy
        rows = self.read_frame(schema.CLUSTER_IDS)
        size, previous_size = np.nan_to_num(policy.round_counts(rows[["size", "earlier_size"]])).T
        is_in_both = (size > 0) & (previous_size > 0)
        # Where ids are issued in sequence to clusters of any size, a new one would count the unlisted ones.
        has_public_id = rows["analysis"].map(lambda name: ANALYSES[name].assigns_cluster_ids).to_numpy(bool)
        rows = rows.assign(
            id=rows["id"].astype("Int64").where(has_public_id | (not policy.is_active)),
            cluster=rows["label"].astype(object).fillna(rows["cluster"].astype(object).where(size > 0)),
            change=np.select(
                [previous_size == 0, size == 0, size > previous_size], ["new", "gone", "grew"], "shrank"
            ),
            by=pd.Series(abs(size - previous_size), dtype="Int64").where(is_in_both | (not policy.is_active)),
        )
        rows = rows[rows["analysis"].isin(self.run["compared"]) & (size != previous_size)]
        return release_table(rows[list(_CLUSTER_KINDS)], _CLUSTER_KINDS, policy).sort_rows("-by")

    def _read_finding_changes(self) -> pd.DataFrame:
        rows = self.read_frame(schema.CHANGES)
        return rows[~rows["stratum"].isin(self.run["small_strata"])]

    def _release_finding_changes(self) -> ReleasedTable:
        policy = self.disclosure_policy
        rows = self._read_finding_changes().fillna({"patients": policy.min_count})  # null in format 1
        kinds = dict.fromkeys(_FINDING_LABELS, LABEL) | {"patients": REQUIRED_COUNT}
        return release_table(rows, kinds, policy).select_columns(*_FINDING_LABELS)

    def _get_finding_titles(self) -> dict[str, str]:
        return dict(item for name in self.run["compared"] for item in ANALYSES[name].finding_titles.items())

    def _format_lines(self, clusters: ReleasedTable) -> list[str]:
        if not self.run["earlier"]:
            return ["There is no earlier version to compare with."]
        lines = [f"Against version {self.run['earlier']}."]
        finding_counts = Counter(map(tuple, self._read_finding_changes()[["kind", "change"]].to_numpy()))
        for kind, title in self._get_finding_titles().items():
            lines.append(
                f"{title}: {finding_counts[kind, 'new']:,} new, {finding_counts[kind, 'lost']:,} lost."
            )
        cluster_counts = Counter(clusters.text["change"])
        totals = [f"{cluster_counts[change]:,} {change}" for change in ("new", "gone", "grew", "shrank")]
        lines.append(f"Clusters: {', '.join(totals)}.")
        if reason := self.run["afresh"]:
            lines.append(
                f"The trajectories were clustered from scratch, {reason}, and ids matched by overlap."
            )
        return lines + [
            f"Drift from a fresh clustering, {stratum}: {drift['moved']:.1%} of the trajectories would move, "
            f"and {drift['clusters']:,} clusters would be {drift['fresh_clusters']:,} "
            f"(ARI {drift['ari']:.2f})."
            for stratum, drift in self.run["drift"].items()
            if stratum not in self.run["small_strata"]
        ]
