"""The tables that a refresh adds to those of its analyses."""

from caretrail.results.schema import INTEGER, TEXT, Column, TableSchema

_ANALYSIS = Column("analysis", TEXT, "Such as `trajectories`.")
_GROUP = Column("group", TEXT, "The stratum, age or series within which clusters are numbered. May be empty.")

CLUSTER_IDS = TableSchema(
    "cluster_ids",
    "Each cluster of this version, and each of the previous version that no longer exists.",
    [
        _ANALYSIS,
        _GROUP,
        Column("id", INTEGER, "Persistent across versions, and never reused within its group."),
        Column(
            "cluster",
            INTEGER,
            "Its number in this version's tables: for trajectories, the id. Null if it no longer exists.",
            True,
        ),
        Column("label", TEXT, "A subtype's description, in the latest version that has it. Otherwise null."),
        Column("size", INTEGER, "Its patients, or a seasonal cluster's periods."),
        Column("earlier_size", INTEGER, "Its size in the previous version, or 0."),
    ],
)
CHANGES = TableSchema(
    "changes",
    "The significant pairs and the trajectories that are new or lost since the last version.",
    [
        Column("stratum", TEXT, "As in `pairs`."),
        Column("kind", TEXT, "`pair` or `trajectory`."),
        Column("change", TEXT, "`new` or `lost`."),
        Column("codes", TEXT, "Joined by ` + ` in a pair, and ` > ` in a trajectory."),
        Column("diseases", TEXT, "Their names, joined in the same way."),
        Column("patients", INTEGER, "Its patients, in the version that has it."),
    ],
)

ALL = [CLUSTER_IDS, CHANGES]
