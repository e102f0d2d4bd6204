"""The tables of comorbidity pairs and common trajectories."""

import pyarrow as pa

from caretrail.analyses.trajectories.schema.columns import (
    STRATUM,
    TRAJECTORY,
)
from caretrail.results.schema import BOOLEAN, FLOAT, INTEGER, TEXT, Column, TableSchema

PAIRS = TableSchema(
    "pairs",
    "Each pair of diseases that `min_patients` or more patients share.",
    [
        STRATUM,
        Column("code_a", TEXT, "The lower code."),
        Column("code_b", TEXT, "The higher code."),
        Column("patients", INTEGER, "Patients with both, in any order or on one day."),
        Column("a_first", INTEGER, "Patients who had `code_a` on an earlier day, within any gap limits."),
        Column("b_first", INTEGER, "Patients who had `code_b` on an earlier day, within any gap limits."),
        Column("expected", FLOAT, "Patients expected to have both if the two were independent."),
        Column("odds_ratio", FLOAT, "The sample odds ratio. Infinite or null if a 2 × 2 cell is 0."),
        Column("odds_ratio_lower", FLOAT, "Its lower 95% confidence limit (Woolf). Null if a cell is 0."),
        Column("odds_ratio_upper", FLOAT, "Its upper 95% confidence limit."),
        Column("relative_risk", FLOAT, "`patients` divided by `expected`, without adjustment."),
        Column("phi", FLOAT, "The correlation between the two diseases' indicators."),
        Column("log10_p", FLOAT, "log10 of the p-value of Fisher's exact test, before correction."),
        Column(
            "log10_q", FLOAT, "log10 of the Benjamini-Hochberg q-value over all the stratum's pairs of codes."
        ),
        Column(
            "significant",
            BOOLEAN,
            "Whether p is below the stratum's level: Bonferroni's, unless `correction` is fdr.",
        ),
        Column("association", TEXT, "`together`, or `apart` if fewer patients than expected have both."),
        Column(
            "direction_p",
            FLOAT,
            "The two-sided binomial p-value of `a_first` against `b_first`. Null for an index disease and "
            "another, if the design favours one order, and for death.",
        ),
        Column(
            "direction", TEXT, "`a_first`, `b_first`, or `none` if that test is not significant or not made."
        ),
        Column(
            "adjusted_direction",
            TEXT,
            "The direction according to `directed` in `relative_risks`. Unlike `direction`, it does not "
            "favour the more frequent code. Null without adjustment.",
        ),
    ],
)
TRAJECTORIES = TableSchema(
    "trajectories",
    "Each common trajectory, in the order in which they were clustered.",
    [
        STRATUM,
        TRAJECTORY,
        Column("codes", pa.list_(TEXT), "Its diseases, in order."),
        Column("patients", INTEGER, "Patients whose history contains `codes` as a subsequence."),
        Column("mean_days", pa.list_(FLOAT), "The mean days from each step to the next."),
        Column(
            "cluster",
            INTEGER,
            "Null for a pair that is not significant or opposes its direction.",
            optional=True,
        ),
        Column(
            "subcluster",
            INTEGER,
            "Within the cluster: one number for each path through sections.",
            optional=True,
        ),
        Column(
            "unreviewed_cluster", INTEGER, "The cluster before the review file was applied.", optional=True
        ),
        Column("supported", BOOLEAN, "Whether each consecutive step survives. False without adjustment."),
    ],
)
