"""The tables of the mortality stage."""

import pyarrow as pa

from caretrail.results.schema import BOOLEAN, FLOAT, INTEGER, TEXT, Column, TableSchema

DISEASE, TRAJECTORY, CLUSTER = "disease", "trajectory", "cluster"
EXPOSED, COHORT, EARLIER_STEPS = "exposed", "cohort", "earlier steps"

_SUBJECT_COLUMNS = [
    Column("stratum", TEXT, "As in `trajectories`."),
    Column("subject", TEXT, "`disease`, `trajectory` or `cluster`."),
    Column("codes", pa.list_(TEXT), "The disease, or the trajectory's steps. Null for a cluster."),
    Column("trajectory", INTEGER, "The trajectory's rank. Null for other subjects.", optional=True),
    Column("cluster", INTEGER, "The cluster's number. Null for other subjects.", optional=True),
]
MORTALITY_RATIOS = TableSchema(
    "mortality_ratios",
    "With dates of death: the hazard ratio of death after each disease, and after the supported and the most "
    "frequent trajectories and clusters, or all with `all_mortality_ratios`.",
    [
        *_SUBJECT_COLUMNS,
        Column(
            "reference",
            TEXT,
            "`cohort` for the rest of the cohort, or `earlier steps` for patients who have only those.",
        ),
        Column("deaths", INTEGER, "Deaths after the subject, in cells that have reference time."),
        Column("reference_deaths", INTEGER, "Deaths in the reference, in cells that have exposed time."),
        Column(
            "hr",
            FLOAT,
            "The Mantel-Haenszel hazard ratio, adjusted for age, sex, year and any `covariates`. Null if "
            "either count of deaths is 0.",
        ),
        Column("lower", FLOAT, "The lower 95% confidence limit of `hr`."),
        Column("upper", FLOAT, "The upper 95% confidence limit of `hr`."),
        Column("se", FLOAT, "The standard error of the natural logarithm of `hr`."),
        Column("log10_p", FLOAT, "log10 of the two-sided p-value of `hr`."),
        Column(
            "count_hr",
            FLOAT,
            "`hr` also adjusted for the number of diseases so far. Null with under five diseases.",
        ),
        Column("count_lower", FLOAT, "The lower 95% confidence limit of `count_hr`."),
        Column("count_upper", FLOAT, "The upper 95% confidence limit of `count_hr`."),
        Column("count_deaths", INTEGER, "The `deaths` that contribute to `count_hr`.", optional=True),
        Column("count_reference_deaths", INTEGER, "The `reference_deaths` that do.", optional=True),
        Column(
            "log10_q",
            FLOAT,
            "log10 of the q-value over the rows of the stratum and reference. It is of the two ratios' "
            "larger p-value, which is 1 unless both exceed 1.",
        ),
        Column("raised", BOOLEAN, "Whether q is below `fdr`, so that both ratios are raised."),
        Column("supported", BOOLEAN, "Whether the trajectory, or a member of the cluster, is supported."),
    ],
)
MORTALITY_CURVES = TableSchema(
    "mortality_curves",
    "With dates of death: Kaplan-Meier curves from a landmark date, for the leading trajectories and "
    "clusters of `mortality_ratios`.",
    [
        *_SUBJECT_COLUMNS,
        Column("group", TEXT, "The state on the landmark date: `exposed`, `earlier steps` or `cohort`."),
        Column("day", INTEGER, "A day on which follow-up ends for a patient. The landmark date is day 1."),
        Column("at_risk", INTEGER, "Patients who are followed on that day."),
        Column("deaths", INTEGER, "Of those, patients who die on it."),
        Column("censored", INTEGER, "Patients whose follow-up ends on it without death."),
        Column("survival", FLOAT, "The probability of surviving that day."),
    ],
)

ALL = [MORTALITY_RATIOS, MORTALITY_CURVES]
