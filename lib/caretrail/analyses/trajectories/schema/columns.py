"""The columns that several tables share."""

from caretrail.results.schema import INTEGER, TEXT, Column

STRATUM = Column(
    "stratum", TEXT, "`male`, `female`, or `all` without sex. With `strata_column`, e.g. `male, North`."
)
CODE = Column("code", TEXT, "A three-character category.")
CLUSTER = Column("cluster", INTEGER, "The cluster's number within its stratum.")
MEMBER_COUNT = Column("trajectories", INTEGER, "The number of member trajectories.")
PATIENT_COUNT = Column("patients", INTEGER, "Distinct patients who follow any member trajectory.")
TRAJECTORY = Column("trajectory", INTEGER, "Its rank in the stratum, by descending patients, then by codes.")
MODEL = Column("model", TEXT, "`prevalence`, `markov` or `trajectories`.")
