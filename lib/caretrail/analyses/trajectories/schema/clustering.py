"""The tables of clusters and their patients."""

import pyarrow as pa

from caretrail.analyses.trajectories.schema.columns import (
    CLUSTER,
    MEMBER_COUNT,
    PATIENT_COUNT,
    STRATUM,
    TRAJECTORY,
)
from caretrail.results.schema import DATE, FLOAT, INTEGER, TEXT, Column, TableSchema

CLUSTERS = TableSchema(
    "clusters",
    "Each cluster, in descending order of patients.",
    [
        STRATUM,
        CLUSTER,
        Column("name", TEXT, "Its name in the review file, or null."),
        MEMBER_COUNT,
        PATIENT_COUNT,
        Column("chapters", pa.list_(TEXT), "The chapters of its trajectories' steps, most frequent first."),
        Column("chapter_shares", pa.list_(FLOAT), "Each chapter's share of those steps."),
        Column("supported_share", FLOAT, "The share of its trajectories that are supported."),
    ],
)
SUBCLUSTERS = TableSchema(
    "subclusters",
    "Each cluster, split by path through sections.",
    [
        STRATUM,
        CLUSTER,
        Column("subcluster", INTEGER, "Its number within the cluster."),
        Column("sections", pa.list_(TEXT), "The path, with repeats merged."),
        MEMBER_COUNT,
        PATIENT_COUNT,
    ],
)
PATIENT_CLUSTERS = TableSchema(
    "patient_clusters",
    "The clusters that each patient follows, which may be many or none. A directory of Parquet files.",
    [
        STRATUM,
        Column("patient_id", TEXT, "The patient's id in the input."),
        CLUSTER,
        Column("trajectories", INTEGER, "The number of the cluster's trajectories that the patient follows."),
        Column("first_completed", DATE, "The first day on which the patient had completed one of them."),
    ],
)
SWEEP = TableSchema(
    "sweep",
    "The clustering under each threshold of the sweep, before any review.",
    [
        STRATUM,
        Column("threshold", FLOAT, "The threshold on the mean DTW distance."),
        Column("clusters", INTEGER, "The number of clusters."),
        Column("large_clusters", INTEGER, "Clusters with 10 or more trajectories."),
        Column("largest", INTEGER, "Trajectories in the largest cluster."),
        Column("fragmentation", FLOAT, "The share of trajectories in clusters of fewer than 10."),
        Column("merging", FLOAT, "The share whose path through chapters is not their cluster's modal path."),
    ],
)
DISTANCES = TableSchema(
    "distances",
    "With `write_matrix`: the DTW matrix of each stratum's clustered trajectories, as Parquet parts.",
    [
        STRATUM,
        TRAJECTORY,
        Column(
            "distances",
            pa.list_(INTEGER),
            "The distance to each clustered trajectory of the stratum, by number.",
        ),
    ],
)
