"""The tables of a comparison of two registries."""

import pyarrow as pa

from caretrail.results.schema import FLOAT, INTEGER, TEXT, Column, TableSchema

_STRATUM = Column("stratum", TEXT, "A stratum that both results have.")
_VERDICT = "`replicated`, `not replicated`, `reversed`, or `too few` if below the other result's cut-off."

REPLICATED_PAIRS = TableSchema(
    "replicated_pairs",
    "Each significant pair of the first result, tested in the other.",
    [
        _STRATUM,
        Column("code_a", TEXT, "The lower code."),
        Column("code_b", TEXT, "The higher code."),
        Column("patients", INTEGER, "Patients with both diseases in the first result."),
        Column("other_patients", INTEGER, "Those in the other result, if it has the pair.", optional=True),
        Column("odds_ratio", FLOAT, "The odds ratio in the first result."),
        Column("other_odds_ratio", FLOAT, "The odds ratio in the other result."),
        Column("other_log10_p", FLOAT, "log10 of the p-value of Fisher's test in the other result."),
        Column("verdict", TEXT, f"{_VERDICT} `unsupported` if neither order survives in the first."),
        Column("direction", TEXT, "The first result's adjusted direction: `a_first`, `b_first` or `none`."),
        Column("direction_verdict", TEXT, "The verdict on `direction`. Null if that is `none`."),
    ],
)
REPLICATED_RISKS = TableSchema(
    "replicated_risks",
    "Each risk that survives in the first result, tested in the other.",
    [
        _STRATUM,
        Column("exposure", TEXT, "The earlier disease."),
        Column("outcome", TEXT, "The later disease."),
        Column("exposed_events", INTEGER, "The events after the exposure in the first result."),
        Column("other_exposed_events", INTEGER, "Those in the other, if it has the step.", optional=True),
        Column("rr", FLOAT, "The adjusted rate ratio in the first result."),
        Column("other_rr", FLOAT, "The adjusted rate ratio in the other result."),
        Column("other_lower", FLOAT, "The lower 95% confidence limit of `other_rr`."),
        Column("other_upper", FLOAT, "The upper 95% confidence limit of `other_rr`."),
        Column("verdict", TEXT, _VERDICT),
    ],
)
REPLICATED_CLUSTERS = TableSchema(
    "replicated_clusters",
    "Each cluster of the first result, matched in the other.",
    [
        _STRATUM,
        Column("cluster", INTEGER, "Its number in the first result."),
        Column("leading", TEXT, "Its trajectory with the most patients."),
        Column("leading_patients", INTEGER, "The patients who follow `leading`."),
        Column("trajectories", INTEGER, "The number of member trajectories."),
        Column("found", INTEGER, "Member trajectories that the other result also clusters."),
        Column("found_share", FLOAT, "Their share, weighted by patients in the first result."),
        Column("other_cluster", INTEGER, "The other result's best match, or null.", optional=True),
        Column("jaccard", FLOAT, "Its Jaccard index, over the trajectories that both results cluster."),
        Column(
            "verdict",
            TEXT,
            "`unsupported` without a supported trajectory. Otherwise `replicated` if `found_share` and "
            "`jaccard` are at least 0.5 and all steps of one trajectory replicate, `too few` if `found` is "
            "0, or `not replicated`.",
        ),
    ],
)
REPLICATED_TRAJECTORIES = TableSchema(
    "replicated_trajectories",
    "Each supported trajectory of the first result, tested in the other.",
    [
        _STRATUM,
        Column("trajectory", INTEGER, "Its number in the first result."),
        Column("codes", pa.list_(TEXT), "Its diseases, in order."),
        Column("patients", INTEGER, "The patients who follow it in the first result."),
        Column("other_patients", INTEGER, "Those in the other. Null below its cut-off.", optional=True),
        Column("replicated_steps", INTEGER, "Its consecutive steps that replicate."),
        Column(
            "verdict",
            TEXT,
            "`reversed` if any step is, otherwise `too few` if `other_patients` is null, `replicated` if all "
            "steps are, or `not replicated`.",
        ),
    ],
)
_HAZARD_RATIO_COLUMNS = [
    Column("hr", FLOAT, "The hazard ratio in the first result."),
    Column("other_hr", FLOAT, "The hazard ratio in the other result."),
    Column("other_lower", FLOAT, "The lower 95% confidence limit of `other_hr`."),
    Column("other_upper", FLOAT, "The upper 95% confidence limit of `other_hr`."),
]
REPLICATED_INDEX_OUTCOMES = TableSchema(
    "replicated_index_outcomes",
    "If both have an index study of the same diseases: each raised outcome of the first result.",
    [
        _STRATUM,
        Column("outcome", TEXT, "A category's code, or `death`."),
        Column("index_events", INTEGER, "The events among the index patients of the first result."),
        *_HAZARD_RATIO_COLUMNS,
        Column("verdict", TEXT, f"{_VERDICT} `unsupported` if no step from an index disease survives."),
    ],
)
REPLICATED_MORTALITY = TableSchema(
    "replicated_mortality",
    "If both have `mortality_ratios`: each raised ratio of the first result, tested in the other.",
    [
        _STRATUM,
        Column("subject", TEXT, "`disease`, `trajectory` or `cluster`."),
        Column("codes", pa.list_(TEXT), "Its diseases, in order. Null for a cluster."),
        Column("cluster", INTEGER, "A cluster's number in the first result.", optional=True),
        Column(
            "other_cluster",
            INTEGER,
            "Its match in `replicated_clusters`, if `found_share` and `jaccard` are at least 0.5.",
            optional=True,
        ),
        Column("reference", TEXT, "`cohort` or `earlier steps`."),
        Column("deaths", INTEGER, "The subject's deaths in the first result."),
        *_HAZARD_RATIO_COLUMNS,
        Column("verdict", TEXT, _VERDICT),
    ],
)
ALL = [
    REPLICATED_PAIRS,
    REPLICATED_RISKS,
    REPLICATED_TRAJECTORIES,
    REPLICATED_CLUSTERS,
    REPLICATED_INDEX_OUTCOMES,
    REPLICATED_MORTALITY,
]
