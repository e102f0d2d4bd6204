"""The tables of negative controls and sensitivity analyses."""

from caretrail.results.schema import BOOLEAN, FLOAT, INTEGER, TEXT, Column, TableSchema

KINDS = ("step", "trajectory", "index outcome", "mortality")
STEP, TRAJECTORY, INDEX_OUTCOME, MORTALITY = KINDS
POOLED_STRATUM = "all"
"""The stratum of `index_outcomes` that pools the others."""
MIN_CONTROLS = 5
"""With fewer usable controls, no empirical null is fitted."""

_STRATUM = Column("stratum", TEXT, "The stratum's name. For index outcomes, `all` pools the others.")
_CALIBRATED_KIND = Column(
    "kind", TEXT, "`step` for `relative_risks`, or `index outcome` for `index_outcomes`."
)
_FINDING_KIND = Column("kind", TEXT, "`step`, `trajectory`, `index outcome` or `mortality`.")
_ESTIMATE_COLUMNS = [
    Column("ratio", FLOAT, "The adjusted rate ratio or hazard ratio."),
    Column("lower", FLOAT, "The lower 95% confidence limit of `ratio`."),
    Column("upper", FLOAT, "The upper 95% confidence limit of `ratio`."),
    Column("events", INTEGER, "The exposed group's events, or a trajectory's patients.", optional=True),
    Column("reference_events", INTEGER, "The reference group's events.", optional=True),
    Column("found", BOOLEAN, "The source table's verdict: `survives`, `supported` or `raised`."),
]

EMPIRICAL_NULL = TableSchema(
    "empirical_null",
    "With `negative_controls`: the distribution of bias that the controls' estimates show.",
    [
        _STRATUM,
        _CALIBRATED_KIND,
        Column("controls", INTEGER, f"Control outcomes with a usable estimate. A fit needs {MIN_CONTROLS}."),
        Column("estimates", INTEGER, "Their usable estimates. A control has a step from each exposure."),
        Column("mean", FLOAT, "The mean bias of the log ratio. Null without a fit."),
        Column("sd", FLOAT, "The standard deviation of that bias."),
        Column("effective_count", FLOAT, "The number of independent estimates that they are worth."),
        Column("mean_variance", FLOAT, "The sampling variance of `mean`."),
        Column("squared_precision_sum", FLOAT, "2 divided by the sampling variance of `sd` squared."),
        Column("significant", INTEGER, "The controls' estimates with p < 0.05 before calibration."),
        Column("calibrated_significant", INTEGER, "Those with p < 0.05 after it.", optional=True),
    ],
)
CALIBRATED_RATIOS = TableSchema(
    "calibrated_ratios",
    "With `negative_controls`: each row of `relative_risks` and `index_outcomes` that has an empirical null.",
    [
        _STRATUM,
        _CALIBRATED_KIND,
        Column("exposure", TEXT, "A step's earlier disease. Null for an index outcome."),
        Column("outcome", TEXT, "A category's code, or `death`."),
        Column("control", BOOLEAN, "Whether the empirical null was fitted to this estimate."),
        *_ESTIMATE_COLUMNS,
        Column("se", FLOAT, "The standard error of the log of `ratio`. Null if a group has no event."),
        Column("log10_p", FLOAT, "log10 of the two-sided p-value before calibration."),
        Column(
            "exposure_mean", FLOAT, f"The mean bias of the exposure's own controls, if it has {MIN_CONTROLS}."
        ),
        Column("plug_in_log10_p", FLOAT, "log10 of the p-value of Schuemie et al., for a known null."),
        Column(
            "calibrated_log10_p",
            FLOAT,
            "log10 of the p-value that also allows for the fit's error, and for `exposure_mean`.",
        ),
        Column(
            "calibrated_log10_q",
            FLOAT,
            "log10 of its q-value: for a step as in `relative_risks`, and otherwise over the stratum's rows.",
        ),
        Column(
            "confirmed",
            BOOLEAN,
            "Whether it is `found`, `ratio` exceeds the mean bias, and the calibrated q is below `fdr`.",
        ),
    ],
)
SENSITIVITY = TableSchema(
    "sensitivity",
    "With `sensitivity`: each finding of any analysis, with a row for the main one and for each variant.",
    [
        Column("finding", INTEGER, "The finding's number, which its rows share."),
        Column(
            "stratum", TEXT, "A stratum of any analysis. One with coarser strata gives the enclosing one."
        ),
        _FINDING_KIND,
        Column("codes", TEXT, "Its codes, joined by ` > `."),
        Column("diseases", TEXT, "Their names, joined likewise."),
        Column("reference", TEXT, "For mortality, `cohort` or `earlier steps`. Otherwise empty."),
        Column("variant", TEXT, "The variant's name, or `main`."),
        *_ESTIMATE_COLUMNS,
        Column(
            "status",
            TEXT,
            "Against the main analysis: `kept`, `lost`, `gained`, `absent` from both, or `not compared` if "
            "either lacks that stratum or kind of finding. Null for `main`.",
        ),
    ],
)
SENSITIVITY_SUMMARY = TableSchema(
    "sensitivity_summary",
    "With `sensitivity`: the findings of each kind that each variant keeps, loses and gains.",
    [
        Column("variant", TEXT, "The variant's name."),
        _FINDING_KIND,
        Column("kept", INTEGER, "Findings of both the main analysis and the variant."),
        Column("lost", INTEGER, "Findings of only the main analysis."),
        Column("gained", INTEGER, "Findings of only the variant."),
    ],
)
ALL = [EMPIRICAL_NULL, CALIBRATED_RATIOS, SENSITIVITY, SENSITIVITY_SUMMARY]
