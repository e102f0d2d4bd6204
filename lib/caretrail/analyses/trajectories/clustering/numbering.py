"""Give clusters their final numbers: after any review, and persistent across the versions of a refresh."""

from dataclasses import replace

import numpy as np
import pandas as pd

from caretrail.analyses.lineage import Lineage
from caretrail.analyses.trajectories.clustering.clusters import (
    Clustering,
    compute_fingerprint,
    tabulate_stratum,
)
from caretrail.analyses.trajectories.clustering.review import ClusterNames, Review
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.arrays import Array
from caretrail.clustering.identity import assign_persistent_ids
from caretrail.clustering.threshold import Sequences
from caretrail.stats.rand_index import compute_adjusted_rand_index


def number_clusters(
    cohort: Cohort, clusterings: list[Clustering], review: Review, lineage: Lineage | None, threshold: float
) -> tuple[pd.DataFrame, dict[str, ClusterNames], str]:
    """Return the `trajectories` table, each stratum's cluster names, and the fingerprint for review files."""
    fingerprint = compute_fingerprint(cohort, clusterings)
    if not (lineage and lineage.continues):
        review.check_clustering(fingerprint, cohort.strata)
    frames = []
    names_by_stratum = {}
    for clustering in clusterings:
        stratum = clustering.stratum
        if lineage and lineage.continues:  # the previous clusters already reflect the splits and merges
            continued = _continue_clustering(lineage, cohort, clustering, threshold)
            rows, _ = tabulate_stratum(cohort, continued, Review())
            names = _read_previous_names(lineage, stratum) | review.resolve_names(stratum, rows)
        else:
            rows, names = tabulate_stratum(cohort, clustering, review)
            if lineage:
                ids = _match_previous_ids(lineage, stratum, rows)
                rows["cluster"] = rows["cluster"].map(ids).astype("Int64")
                names = {ids[number]: name for number, name in names.items() if number in ids}
        frames.append(rows)
        names_by_stratum[stratum] = names
    if lineage and lineage.previous:  # a review would cite the numbers of a new run, which are not these ids
        fingerprint = "refreshed"
    return pd.concat(frames, ignore_index=True), names_by_stratum, fingerprint


def _index_clusters(trajectories: pd.DataFrame, stratum: str) -> pd.Series:
    """Return the cluster of each clustered trajectory, indexed by its tab-separated codes."""
    rows = trajectories[(trajectories["stratum"] == stratum) & trajectories["cluster"].notna()]
    return pd.Series(rows["cluster"].to_numpy(np.int64), ["\t".join(codes) for codes in rows["codes"]])


def _read_previous_ids(lineage: Lineage, stratum: str) -> pd.Series:
    if not lineage.previous:
        return pd.Series([], dtype=int)
    return _index_clusters(lineage.previous.trajectories, stratum)


def _read_previous_names(lineage: Lineage, stratum: str) -> ClusterNames:
    rows = lineage.previous.read_arrow("clusters").to_pylist() if lineage.previous else []
    return {row["cluster"]: row["name"] for row in rows if row["stratum"] == stratum and row["name"]}


def _match_previous_ids(lineage: Lineage, stratum: str, rows: pd.DataFrame) -> dict[int, int]:
    """Map each cluster to the id of the previous cluster that it overlaps most, or to a new id."""
    clusters = _index_clusters(rows, stratum)
    ids, lineage.next_ids[stratum] = assign_persistent_ids(
        _read_previous_ids(lineage, stratum), clusters, clusters, lineage.next_ids.get(stratum, 1)
    )
    return ids


def _continue_clustering(lineage: Lineage, cohort: Cohort, fresh: Clustering, threshold: float) -> Clustering:
    """Keep known trajectories in their previous clusters, and assign new ones by the paper's rule."""
    keys = ["\t".join(cohort.codes[row[row >= 0]]) for row in fresh.codes]
    previous_ids = _read_previous_ids(lineage, fresh.stratum).reindex(keys).to_numpy(float)
    order = np.argsort(previous_ids, kind="stable")  # oldest cluster first, new trajectories (NaN) last
    known_count = int((~np.isnan(previous_ids)).sum())
    ids, labels = np.unique(previous_ids[order[:known_count]].astype(np.int64), return_inverse=True)
    labels = np.append(labels, np.zeros(len(keys) - known_count, np.int64))
    sequences = fresh.sequences
    sequences = Sequences.from_costs(sequences.symbols[order], sequences.costs, sequences.coordinates)
    sequences.assign_labels(threshold, labels, known_count, len(keys))
    new_cluster_count = int(labels.max(initial=-1)) + 1 - len(ids)
    next_id = lineage.next_ids.get(fresh.stratum, 1)
    lineage.next_ids[fresh.stratum] = next_id + new_cluster_count
    ids = np.append(ids, next_id + np.arange(new_cluster_count))
    labels = ids[labels[np.argsort(order)]] - 1
    if keys:
        lineage.drift[fresh.stratum] = _measure_drift(labels, fresh.labels)
    return replace(fresh, labels=labels)


def _measure_drift(labels: Array, fresh_labels: Array) -> dict[str, float]:
    """Match clusters by largest overlap. A trajectory has moved unless its two clusters are matched."""
    label_pairs = pd.DataFrame({"continued": labels, "fresh": fresh_labels})
    overlaps = label_pairs.value_counts(sort=False).rename("size").reset_index()
    matches = overlaps.sort_values("size", ascending=False, kind="stable")
    matches = matches.drop_duplicates("continued").drop_duplicates("fresh")
    margins = (np.bincount(labels), np.bincount(fresh_labels))
    return {
        "ari": float(compute_adjusted_rand_index(overlaps["size"].to_numpy(), *margins)),
        "moved": 1 - int(matches["size"].sum()) / len(labels),
        "clusters": overlaps["continued"].nunique(),
        "fresh_clusters": overlaps["fresh"].nunique(),
    }
