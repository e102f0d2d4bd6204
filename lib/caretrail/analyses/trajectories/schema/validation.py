"""The tables of the null run, cluster stability and the prediction model."""

from caretrail.analyses.trajectories.schema.columns import CLUSTER, CODE, MODEL, STRATUM, TRAJECTORY
from caretrail.results.schema import FLOAT, INTEGER, TEXT, Column, TableSchema

NULL_RUN = TableSchema(
    "null_run",
    "The number of findings with real and with permuted codes, under the same settings.",
    [
        STRATUM,
        Column(
            "finding",
            TEXT,
            "`significant pairs`, `surviving steps`, `supported trajectories` or `stable clusters`.",
        ),
        Column("run", INTEGER, "The permutation, from 1 to `null_runs`."),
        Column("real", INTEGER, "The count in the registry, or in the null run's sample of a large one."),
        Column("permuted", INTEGER, "The count with permuted codes."),
    ],
)
CLUSTER_STABILITY = TableSchema(
    "cluster_stability",
    "Each cluster's mean Jaccard index with its best match in each repeated clustering.",
    [
        STRATUM,
        CLUSTER,
        Column("resampled", FLOAT, "The mean over samples of 80% of the patients."),
        Column("shuffled", FLOAT, "The mean over random orders of the trajectories."),
        Column(
            "verdict",
            TEXT,
            "`unsupported` without a supported trajectory. Otherwise, by the lower score: `stable` from "
            "0.75, `doubtful` from 0.5, or `unstable`.",
        ),
    ],
)
NEXT_STEPS = TableSchema(
    "next_steps",
    "For predictions: the transitions from each disease to the next new one.",
    [
        STRATUM,
        CODE,
        Column("next_code", TEXT, "A disease first recorded on the patient's next day with a new one."),
        Column("patients", INTEGER, "Patients with this transition."),
        Column("mean_days", FLOAT, "Their mean days from `code` to `next_code`."),
    ],
)
CONTINUATIONS = TableSchema(
    "continuations",
    "For predictions: the diagnoses that compete with each trajectory's last step.",
    [
        STRATUM,
        TRAJECTORY,
        Column("diagnoses", INTEGER, "All later diseases of the patients who follow its preceding steps."),
    ],
)
PREDICTION_SCORES = TableSchema(
    "prediction_scores",
    "With `holdout`: each model's accuracy on the held-out patients' next new disease.",
    [
        STRATUM,
        MODEL,
        Column("patients", INTEGER, "Held-out patients with new diseases on two or more days."),
        Column("predictions", INTEGER, "Predictions made: one for each such day except the first."),
        Column("top_1", FLOAT, "The share in which the most probable disease occurred next."),
        Column("top_10", FLOAT, "The share in which one of the ten most probable occurred next."),
        Column("log_loss", FLOAT, "The mean of −ln(probability of the next disease). Lower is better."),
        Column("gain", FLOAT, "The Markov model's `log_loss` minus this model's."),
        Column("gain_lower", FLOAT, "Its lower 95% confidence limit, with patients as the units."),
        Column("gain_upper", FLOAT, "Its upper 95% confidence limit."),
        Column("days_error", FLOAT, "The mean absolute error of the predicted days to the next disease."),
    ],
)
CALIBRATION = TableSchema(
    "calibration",
    "With `holdout`: the ten most probable diseases of each prediction, binned by probability.",
    [
        STRATUM,
        MODEL,
        Column("from_probability", FLOAT, "The bin's lower edge."),
        Column("forecasts", INTEGER, "Predicted diseases whose probability is in the bin."),
        Column("predicted", FLOAT, "Their mean probability."),
        Column("observed", FLOAT, "The share of them that occurred next."),
    ],
)
