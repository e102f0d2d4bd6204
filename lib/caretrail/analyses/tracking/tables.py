"""Convert the arrays of a run to its output tables. Dictionaries with integer keys are by age."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from caretrail.analyses.tracking import schema
from caretrail.analyses.tracking.clustering.methods import Clustering, MclFit
from caretrail.analyses.tracking.clustering.networks import Network, SimilarityScan
from caretrail.analyses.tracking.cohort.panel import Panel
from caretrail.analyses.tracking.cohort.selection import Cohort
from caretrail.analyses.tracking.description import describe_clusters
from caretrail.analyses.tracking.inputs import TrackingInputs
from caretrail.arrays import Array
from caretrail.clustering.profiles import get_row_indices
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.reporting.released_table import Row
from caretrail.results.schema import ArrowTables, TableSchema, build_table


def _concatenate_blocks(table: TableSchema, blocks: Sequence[Sequence[Array | pa.Array]]) -> ArrowTables:
    """Build a long table without pandas. Each block has the columns in order, the first as a scalar."""
    parts = [table.convert_columns(pa.repeat(key, len(columns[0])), *columns) for key, *columns in blocks]
    return {table.name: pa.concat_tables(parts)}


def build_patient_tables(cohort: Cohort, clusters: Array) -> ArrowTables:
    drugs = pa.array(cohort.drugs, pa.string())
    memberships = []
    drug_counts = []
    for group, labels in zip(cohort.panel.age_groups, clusters, strict=True):
        memberships.append((group.age, cohort.ids.take(group.patients), labels[group.patients]))
        counts = group.profiles.matrix[group.profile_index]
        ids = cohort.ids.take(group.patients[get_row_indices(counts)])
        ages = np.full(counts.nnz, group.age)
        codes = drugs.take(counts.indices)
        drug_counts.append(schema.DRUG_COUNTS.convert_columns(ids, ages, codes, counts.data))
    return {
        **_concatenate_blocks(schema.MEMBERSHIPS, memberships),
        schema.DRUG_COUNTS.name: pa.concat_tables(drug_counts),
        **build_table(schema.FOLLOW_UP, {"patient_id": cohort.ids.to_pandas(), **cohort.follow_up}),
    }


def build_name_table(inputs: TrackingInputs) -> ArrowTables:
    names = inputs.drug_names
    rows = [("drug", code, names.get(normalize_label(code), code)) for code in inputs.cohort.drugs]
    rows += [("illness", code, name) for code, name in inputs.illness_names.items()]
    return build_table(schema.CODE_NAMES, pd.DataFrame(rows, columns=schema.CODE_NAMES.arrow_schema.names))


def build_scan_tables(
    ages: Sequence[int], networks: Sequence[Network], scans: Sequence[SimilarityScan], thresholds: Array
) -> ArrowTables:
    similarity_rows = []
    scan_rows = []
    for age, network, scan in zip(ages, networks, scans, strict=True):
        key = {"age": age, "similarity": network.similarity}
        statistics = {"mean": scan.mean, "variance": scan.variance, "diameter": network.diameter}
        similarity_rows.append(key | statistics)
        for index, threshold in enumerate(thresholds):
            counts = {"edges": scan.edge_counts[index], "isolated": scan.isolated_counts[index]}
            scan_rows.append(key | {"threshold": threshold} | counts)
    return build_table(schema.SIMILARITIES, similarity_rows) | build_table(schema.THRESHOLD_SCAN, scan_rows)


def build_node_table(
    drugs: list[str], ages: Sequence[int], networks: Sequence[Network], fits: Sequence[MclFit]
) -> ArrowTables:
    drug_codes = pa.array(drugs, pa.string())
    blocks = []
    for age, network, (labels, _) in zip(ages, networks, fits, strict=True):
        matrix = network.nodes.matrix
        codes = pa.ListArray.from_arrays(matrix.indptr, drug_codes.take(matrix.indices))
        values = pa.ListArray.from_arrays(matrix.indptr, matrix.data)
        blocks.append((age, labels, network.nodes.patient_counts, codes, values))
    return _concatenate_blocks(schema.NETWORK_NODES, blocks)


def build_kmeans_table(clusterings: dict[int, Clustering], bootstrap_shares: dict[int, Array]) -> ArrowTables:
    rows = []
    for age, clustering in clusterings.items():
        for k, candidate in enumerate(clustering.candidates, 2):
            row = {"age": age, "k": k, "bootstrap_share": bootstrap_shares[age][k - 2]}
            row["silhouette"], row["cluster_silhouette"] = candidate.silhouettes.means
            rows.append(row)
    return build_table(schema.KMEANS_SCAN, rows)


def build_age_table(
    panel: Panel, clusterings: dict[int, Clustering], network_sizes: dict[int, Row]
) -> ArrowTables:
    """Build `ages`. `network_sizes` has the columns `edges` and `isolated`, and is empty for k-means."""
    rows = []
    for group in panel.age_groups:
        row: Row = {"age": group.age, "patients": len(group.patients), "profiles": len(group.profiles)}
        row |= {"clusters": 0, "settled": True}
        if clustering := clusterings.get(group.age):
            row |= {"clusters": clustering.labels.max(), "settled": clustering.converged}
            row["silhouette"], row["cluster_silhouette"] = clustering.silhouettes.means
        if network_sizes:
            row |= network_sizes.get(group.age, {"edges": 0, "isolated": 0})
        rows.append(row)
    return build_table(schema.AGES, rows)


def build_longitudinal_tables(
    inputs: TrackingInputs, labels_by_approach: dict[str, Array], top_count: int
) -> ArrowTables:
    frames = []
    memberships = []
    for approach, labels in labels_by_approach.items():
        frames.append(describe_clusters(inputs, labels, slice(None), top_count).assign(approach=approach))
        memberships.append((approach, inputs.cohort.ids.filter(labels > 0), labels[labels > 0]))
    clusters = pd.concat(frames)
    tables = build_table(schema.LONGITUDINAL_CLUSTERS, clusters[clusters["cluster"] > 0])
    return tables | _concatenate_blocks(schema.LONGITUDINAL_MEMBERSHIPS, memberships)
