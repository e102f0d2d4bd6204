"""The tables of a prediction."""

from dataclasses import replace

from caretrail.analyses.trajectories.schema import PATIENT_CLUSTERS
from caretrail.results.schema import FLOAT, INTEGER, TEXT, Column, TableSchema

NEXT_DIAGNOSES = TableSchema(
    "next_diagnoses",
    "Each patient's most probable next new diseases. A directory of Parquet files.",
    [
        *PATIENT_CLUSTERS.columns[:2],
        Column("rank", INTEGER, "The rank by descending probability, from 1."),
        Column("code", TEXT, "The predicted disease."),
        Column("name", TEXT, "The name of the disease."),
        Column("probability", FLOAT, "The probability of being the next new disease, if there is one."),
        Column("days", FLOAT, "The mean days from the patient's last new disease, if this one is next."),
        Column(
            "cluster",
            INTEGER,
            "The cluster of the longest trajectory that the disease would complete, or null.",
            True,
        ),
    ],
)
MATCHED_CLUSTERS = replace(
    PATIENT_CLUSTERS,
    name="matched_clusters",
    description="The clusters with a trajectory that each history follows. A directory of Parquet files.",
)
ALL = [NEXT_DIAGNOSES, MATCHED_CLUSTERS]
