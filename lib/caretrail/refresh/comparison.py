"""Compare a version with the previous one: which clusters correspond, and which findings are new or lost."""

from collections.abc import Iterator

import pandas as pd

from caretrail.analyses.lineage import Lineage
from caretrail.analyses.registry import ANALYSES
from caretrail.clustering.identity import assign_persistent_ids
from caretrail.reporting.released_table import Row
from caretrail.results.result import Result


def iter_cluster_id_rows(result: Result, lineage: Lineage, previous_ids: pd.DataFrame) -> Iterator[Row]:
    """Yield the rows of `cluster_ids`, given the previous such table, and update `lineage.next_ids`."""
    members = result.list_members()
    previous_members = members[:0].assign(id=0)
    if lineage.previous:
        id_rows = previous_ids[previous_ids["analysis"] == result.analysis].dropna(subset="cluster")
        previous_members = lineage.previous.list_members().merge(id_rows[["group", "cluster", "id"]])
    groups = {str(group): rows for group, rows in members.groupby("group")}
    previous_groups = {str(group): rows for group, rows in previous_members.groupby("group")}
    for group in sorted({*groups, *previous_groups}):
        rows = groups.get(group, members[:0])
        previous_rows = previous_groups.get(group, previous_members[:0])
        sizes = rows.groupby("cluster")["size"].sum()
        previous_sizes = previous_rows.groupby("id")["size"].sum()
        labels, previous_labels = (
            dict(zip(frame[key], frame.get("label", ()), strict=False))
            for frame, key in ((rows, "cluster"), (previous_rows, "id"))
        )
        if ANALYSES[result.analysis].assigns_cluster_ids:
            id_by_cluster = {cluster: cluster for cluster in sizes.index}
        else:
            id_by_cluster, lineage.next_ids[group] = assign_persistent_ids(
                previous_rows.set_index("member")["id"],
                rows.set_index("member")["cluster"],
                sizes.index,
                lineage.next_ids.get(group, 1),
            )
        cluster_by_id = {cluster_id: cluster for cluster, cluster_id in id_by_cluster.items()}
        for cluster_id in sorted({*previous_sizes.index, *cluster_by_id}):
            cluster = cluster_by_id.get(cluster_id)
            yield {
                "analysis": result.analysis,
                "group": group,
                "id": cluster_id,
                "cluster": cluster,
                "label": labels.get(cluster, previous_labels.get(cluster_id)),
                "size": sizes.get(cluster, 0),
                "earlier_size": previous_sizes.get(cluster_id, 0),
            }


def iter_change_rows(result: Result, previous: Result) -> Iterator[Row]:
    """Yield the rows of `changes`."""
    findings = result.list_findings()
    previous_findings = previous.list_findings()
    for change, present, absent in (
        ("new", findings, previous_findings),
        ("lost", previous_findings, findings),
    ):
        for key in sorted(present.keys() - absent.keys()):
            stratum, kind, codes = key
            diseases, patients = present[key]
            yield {
                "stratum": stratum,
                "kind": kind,
                "change": change,
                "codes": codes,
                "diseases": diseases,
                "patients": patients,
            }
