"""The tables of adjusted risks and mortality."""

from caretrail.analyses.trajectories.schema.columns import CODE, STRATUM, TRAJECTORY
from caretrail.results.schema import BOOLEAN, FLOAT, INTEGER, TEXT, Column, TableSchema

RELATIVE_RISKS = TableSchema(
    "relative_risks",
    "With adjustment: both orders of each pair that `min_patients` or more registered patients share.",
    [
        STRATUM,
        Column("exposure", TEXT, "The earlier disease."),
        Column("outcome", TEXT, "The disease whose rate is compared."),
        Column(
            "rr",
            FLOAT,
            "The Mantel-Haenszel rate ratio, adjusted for age, sex, year, any `covariates` and the number "
            "of prior diseases. Null if no cell has an event and both exposed and unexposed person-time.",
        ),
        Column("lower", FLOAT, "The lower 95% confidence limit of `rr`. Null if either group has no event."),
        Column("upper", FLOAT, "The upper 95% confidence limit of `rr`."),
        Column("log10_p", FLOAT, "log10 of the two-sided p-value."),
        Column(
            "log10_q",
            FLOAT,
            "log10 of the prevalence-weighted Benjamini-Hochberg q-value over all the stratum's ordered "
            "pairs of codes.",
        ),
        Column("adjusted_events", INTEGER, "The events after the exposure that contribute to `rr`."),
        Column("age_sex_rr", FLOAT, "The rate ratio adjusted only for age, sex and year."),
        Column("age_sex_lower", FLOAT, "The lower 95% confidence limit of `age_sex_rr`."),
        Column("age_sex_upper", FLOAT, "The upper 95% confidence limit of `age_sex_rr`."),
        Column("joint_log10_p", FLOAT, "log10 of the two ratios' larger p-value; 0 unless both exceed 1."),
        Column("joint_log10_q", FLOAT, "`joint_log10_p` with the same correction as `log10_q`."),
        Column("survives", BOOLEAN, "Whether both ratios exceed 1 and the joint q-value is below `fdr`."),
        Column(
            "direction_log10_p", FLOAT, "log10 of the two-sided p-value of `rr` against the reverse order's."
        ),
        Column(
            "directed",
            BOOLEAN,
            "Whether the step survives and `rr` exceeds the reverse order's, at the false discovery rate "
            "`fdr`.",
        ),
        Column(
            "verdict",
            TEXT,
            "`survives`, `explained` or `inconclusive` if Fisher's test finds that the pair co-occurs. "
            "Otherwise null.",
        ),
        Column("crude_rr", FLOAT, "The ratio of the two rates, without strata of age or year."),
        Column("exposed_events", INTEGER, "First diagnoses of the outcome after the exposure."),
        Column("exposed_years", FLOAT, "Person-years at risk after the exposure."),
        Column("unexposed_events", INTEGER, "First diagnoses of the outcome without or before the exposure."),
        Column("unexposed_years", FLOAT, "Person-years at risk without or before the exposure."),
    ],
)
STEP_GAPS = TableSchema(
    "step_gaps",
    "With adjustment: the days from exposure to outcome, for each step that survives or has a verdict in "
    "any stratum. A stratum without an event has no row.",
    [
        STRATUM,
        Column("exposure", TEXT, "The earlier disease."),
        Column("outcome", TEXT, "The later disease."),
        Column("events", INTEGER, "The events that `exposed_events` counts in `relative_risks`."),
        Column("median_days", INTEGER, "The smallest gap that 50% of these events do not exceed."),
        Column("lower_quartile_days", INTEGER, "The smallest gap that 25% do not exceed."),
        Column("upper_quartile_days", INTEGER, "The smallest gap that 75% do not exceed."),
    ],
)
LAST_STEPS = TableSchema(
    "last_steps",
    "With adjustment: for each supported trajectory of three or more steps, the rate of its last "
    "disease after the penultimate one, with and without the earlier steps.",
    [
        STRATUM,
        TRAJECTORY,
        Column(
            "rr", FLOAT, "The rate ratio, adjusted as in `relative_risks`. It is 1 for overlapping pairs."
        ),
        Column("lower", FLOAT, "The lower 95% confidence limit of `rr`. Null if either group has no event."),
        Column("upper", FLOAT, "The upper 95% confidence limit of `rr`."),
        Column("log10_p", FLOAT, "log10 of the two-sided p-value."),
        Column("log10_q", FLOAT, "log10 of the q-value over the stratum's rows, with p = 1 where `rr` ≤ 1."),
        Column("raised", BOOLEAN, "Whether q is below `fdr`, so that the earlier steps increase the risk."),
        Column("events_with", INTEGER, "First diagnoses of the last disease after the earlier steps."),
        Column("events_without", INTEGER, "First diagnoses of it after only the penultimate disease."),
    ],
)


def _list_mortality_columns(origin: str) -> list[Column]:
    """List the columns of deaths that are counted from `origin`."""
    return [
        Column(
            "patients",
            INTEGER,
            f"Patients at risk after {origin}. They need a birth date if `expected` is not null.",
        ),
        Column("deaths", INTEGER, "Of those, patients who died during follow-up."),
        Column("years", FLOAT, f"Person-years from the later of {origin} and cohort entry."),
        Column("rate", FLOAT, "Deaths per 1,000 person-years."),
        Column("rate_lower", FLOAT, "The exact lower 95% confidence limit of `rate`."),
        Column("rate_upper", FLOAT, "The exact upper 95% confidence limit of `rate`."),
        Column(
            "expected",
            FLOAT,
            "With adjustment for age: deaths expected at the stratum's rates by sex, age and year.",
        ),
        Column(
            "smr",
            FLOAT,
            "The standardised mortality ratio, `deaths` over `expected`. Null if there is no death, and "
            "its interval includes 1.",
        ),
        Column("smr_lower", FLOAT, "The exact lower 95% confidence limit of `smr`."),
        Column("smr_upper", FLOAT, "The exact upper 95% confidence limit of `smr`."),
    ]


MORTALITY = TableSchema(
    "mortality",
    "With dates of death: deaths after each trajectory's last step.",
    [STRATUM, TRAJECTORY, *_list_mortality_columns("the last step")],
)
DISEASE_MORTALITY = TableSchema(
    "disease_mortality",
    "With dates of death: deaths after the first diagnosis of each disease in `prevalence`.",
    [STRATUM, CODE, *_list_mortality_columns("the first diagnosis")],
)
