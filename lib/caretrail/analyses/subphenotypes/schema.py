"""The tables of a subphenotype result."""

import pyarrow as pa

from caretrail.results.schema import BOOLEAN, FLOAT, INTEGER, TEXT, Column, TableSchema

_PATIENT = Column("patient_id", TEXT, "The patient's id, as in the input.")
_CLUSTER = Column("cluster", INTEGER, "The subphenotype, from 1, by descending size in the clustered sample.")
_DISTANCE = Column("distance", TEXT, "`mld`, `lddr` or `medal`.")
_ALGORITHM = Column("algorithm", TEXT, "`kmeans` or `ward`.")
_K = Column("k", INTEGER, "The number of clusters.")
_SCORES = [
    Column("ari", FLOAT, "The mean adjusted Rand index of the subsamples' clusters with the consensus."),
    Column("nmi", FLOAT, "The subsamples' mean normalised mutual information with the consensus."),
    Column("pac", FLOAT, "The share of pairs with a consensus over 0.1 and up to 0.9. Lower is better."),
]

ASSIGNMENTS = TableSchema(
    "assignments",
    "Each complete stay's subphenotype.",
    [
        _PATIENT,
        _CLUSTER,
        Column("clustered", BOOLEAN, "Whether the stay was in the consensus, and not assigned afterwards."),
    ],
)
FEATURE_PROFILES = TableSchema(
    "feature_profiles",
    "Each subphenotype's features over time.",
    [
        _CLUSTER,
        Column("feature", TEXT, "A binary feature, or one level of an ordinal or nominal feature."),
        Column("hour", FLOAT, "The start of the slot."),
        Column("patients", INTEGER, "The number of patients with the feature in that slot."),
        Column("share", FLOAT, "Their share of the subphenotype."),
    ],
)
FEATURES = TableSchema(
    "features",
    "The definition of each feature.",
    [
        Column("name", TEXT, "The name of the rule or of the variable."),
        Column("kind", TEXT, "`binary`, `ordinal` or `nominal`."),
        Column("rule", TEXT, "The rule, as JSON."),
        Column("levels", pa.list_(TEXT), "The names of the levels. A slot with no value has level 0."),
        Column("level_distances", pa.list_(FLOAT), "φ between levels, in row-major order. 0 if constant."),
        Column("unusable_values", INTEGER, "The number of values outside `valid`, or with no divisor."),
    ],
)
SEQUENCES = TableSchema(
    "sequences",
    "Each complete stay's slots.",
    [_PATIENT, Column("states", pa.list_(INTEGER), "Each slot's `state`.")],
)
SLOT_STATES = TableSchema(
    "slot_states",
    "Each distinct slot.",
    [
        Column("state", INTEGER, "The index of the distinct slot, from 0."),
        Column("levels", pa.list_(INTEGER), "One level per row of `features`."),
        Column("slots", INTEGER, "The number of occurrences."),
    ],
)
REFERENCE = TableSchema(
    "reference",
    "The clustered patients, who are the reference for assigning others.",
    [_CLUSTER, Column("levels", pa.list_(INTEGER), "The levels by slot and feature, row-major.")],
)
OUTCOMES = TableSchema(
    "outcomes",
    "Each outcome by subphenotype. With `outcomes` only.",
    [
        Column("outcome", TEXT, "The name of the outcome's column."),
        _CLUSTER,
        Column("patients", INTEGER, "The number of patients with a known value."),
        Column("events", INTEGER, "For a binary outcome, the number of patients with 1.", optional=True),
        Column("value", FLOAT, "The share of events if binary, or else the median."),
        Column("lower", FLOAT, "The lower end of Wilson's 95% interval, or else the first quartile."),
        Column("upper", FLOAT, "The upper end, or else the third quartile."),
        Column("p", FLOAT, "Across subphenotypes: Pearson's chi-squared test, or else Kruskal–Wallis."),
    ],
)
FIXED_VARIABLES = TableSchema(
    "fixed_variables",
    "Each fixed variable, or each of its levels, by subphenotype. With `fixed_variables` or `adjust_for`.",
    [
        Column("variable", TEXT, "The name of the variable."),
        Column("level", TEXT, "The category. Null for a numeric variable."),
        _CLUSTER,
        Column("known", INTEGER, "The number of patients with a known value."),
        Column("patients", INTEGER, "The number of patients with `level`.", optional=True),
        Column("mean", FLOAT, "The mean, or the share of `known` with `level`."),
        Column("sd", FLOAT, "The standard deviation of a numeric variable."),
        Column(
            "standardised_difference",
            FLOAT,
            "`mean` less that of all other stays, over the root mean of the two groups' variances.",
        ),
    ],
)
ADJUSTED_OUTCOMES = TableSchema(
    "adjusted_outcomes",
    "Each outcome in each subphenotype against subphenotype 1, among complete cases. With `adjust_for` only.",
    [
        Column("outcome", TEXT, "The name of the outcome's column, which for `cox` is the event's."),
        Column("model", TEXT, "`cox`, `logistic` or `linear`."),
        _CLUSTER,
        Column("patients", INTEGER, "The number of patients with the outcome and all of `adjust_for` known."),
        Column("events", INTEGER, "Their number of events. Null for `linear`.", optional=True),
        Column("reference_patients", INTEGER, "`patients` in subphenotype 1."),
        Column("reference_events", INTEGER, "`events` in subphenotype 1.", optional=True),
        Column("crude_estimate", FLOAT, "`estimate` without adjustment, among the same patients."),
        Column("crude_lower", FLOAT, "The lower end of its 95% interval."),
        Column("crude_upper", FLOAT, "The upper end."),
        Column("estimate", FLOAT, "The adjusted hazard ratio, odds ratio or mean difference."),
        Column("lower", FLOAT, "The lower end of Wald's 95% interval."),
        Column("upper", FLOAT, "The upper end."),
        Column("se", FLOAT, "The standard error of the log ratio, or of the difference."),
        Column("p", FLOAT, "Wald's test of `estimate`."),
        Column("overall_p", FLOAT, "Wald's test of all subphenotypes. Null if any has separation."),
        Column("status", TEXT, "`estimated`, `too few stays`, `separation` or `collinear`."),
    ],
)
SURVIVAL = TableSchema(
    "survival",
    "Kaplan–Meier curves, if `outcomes` has a time and an event.",
    [
        _CLUSTER,
        Column("time", FLOAT, "Each time of an event or of censoring."),
        Column("at_risk", INTEGER, "The number of patients at risk at `time`."),
        Column("events", INTEGER, "The number of events at `time`."),
        Column("survival", FLOAT, "The probability of no event up to `time`."),
        Column("se", FLOAT, "Greenwood's standard error of `survival`."),
        Column("log_rank_p", FLOAT, "The p-value of the log-rank test across subphenotypes."),
    ],
)
SUBPHENOTYPE_NULL = TableSchema(
    "subphenotype_null",
    "MLD's clusters against each null reference. A k has structure if all its rows have. With `assign_to`, "
    "it is the earlier result's. Absent with `null_runs` = 0.",
    [
        Column("reference", TEXT, "`continuum` or `permuted`."),
        _K,
        Column("stays", INTEGER, "The number of stays in the seeded sample, and in each null run."),
        Column("slot_step", INTEGER, "1 if every slot was used, 2 if every second, and so on."),
        Column("observed", FLOAT, "The separation: log(total / within-cluster sum of squares)."),
        Column("null_mean", FLOAT, "The mean separation of the null runs."),
        Column("null_sd", FLOAT, "The standard deviation of the null runs' separation."),
        Column("null_runs", INTEGER, "The number of null runs."),
        Column("p_value", FLOAT, "One-sided, from Student's prediction interval for another null run."),
        Column("level", FLOAT, "0.01 divided by the number of k tried."),
        Column("verdict", TEXT, "`structure` or `no structure`."),
    ],
)
THRESHOLD_SCORES = TableSchema(
    "threshold_scores",
    "The threshold discovery score. This and the following tables are absent with `assign_to`.",
    [
        Column("threshold", FLOAT, "Each value of the settings `thresholds` and `threshold`."),
        Column("tds", FLOAT, "`tds_same` + 1 − `tds_different`."),
        Column("tds_same", FLOAT, "The mean likelihood of each category over the pairs of windows in it."),
        Column("tds_different", FLOAT, "The mean likelihood of each category over all other pairs."),
        *(
            Column(category, INTEGER, "The number of ordered pairs of windows in this category.")
            for category in "insertion deletion match substitution others".split()
        ),
    ],
)
STABILITY = TableSchema(
    "stability",
    "The stability of each consensus.",
    [
        _DISTANCE,
        _ALGORITHM,
        _K,
        *_SCORES,
        Column("ari_sd", FLOAT, "The SD of `ari` over subsamples."),
        Column("nmi_sd", FLOAT, "The SD of `nmi` over subsamples."),
        Column("area", FLOAT, "The area under the consensus values' distribution function."),
        Column("area_gain", FLOAT, "The relative increase of `area` over the previous k."),
        Column("elbow", BOOLEAN, "Whether this k is the elbow of `ari`."),
    ],
)
SUBPHENOTYPE_K_VOTES = TableSchema(
    "subphenotype_k_votes",
    "The reproducibility of the chosen k. Absent if `clusters` is set, or with `null_runs` = 0.",
    [_K, Column("share", FLOAT, "The share of bootstrap resamples of the subsamples with this elbow.")],
)
CONSENSUS_LABELS = TableSchema(
    "consensus_labels",
    "Each clustered patient's label for each distance and k, by `algorithm`.",
    [_DISTANCE, _K, _PATIENT, Column("cluster", INTEGER, "The cluster, from 1, by descending size.")],
)
CONSENSUS_MAPS = TableSchema(
    "consensus_maps",
    "The consensus matrix of each distance and k, in dendrogram order, pooled into up to 50 equal bins.",
    [_DISTANCE, _K, Column("consensus", pa.list_(FLOAT), "The matrix, in row-major order.")],
)
CONSENSUS_BLOCKS = TableSchema(
    "consensus_blocks",
    "The consensus matrix of each distance and k, averaged over each pair of its clusters.",
    [
        _DISTANCE,
        _K,
        Column("cluster_a", INTEGER, "A cluster, as in `consensus_labels`."),
        Column("cluster_b", INTEGER, "The same cluster or another."),
        Column("consensus", FLOAT, "The share of co-sampled pairs of patients that were clustered together."),
    ],
)
CONSENSUS_RUNS = TableSchema(
    "consensus_runs",
    "The subsample labels from which the subphenotypes were derived, in dendrogram order.",
    [
        _PATIENT,
        Column("labels", pa.list_(INTEGER), "The patient's cluster in each subsample, or 0 if not drawn."),
    ],
)
AGREEMENT = TableSchema(
    "agreement",
    "The agreement between the subphenotypes of each pair of distances, at the chosen k.",
    [
        Column("distance_a", TEXT, "The first distance."),
        Column("distance_b", TEXT, "The second distance."),
        Column("ari", FLOAT, "The adjusted Rand index."),
        Column("nmi", FLOAT, "The normalised mutual information."),
    ],
)
RESOLUTION_SWEEP = TableSchema(
    "resolution_sweep",
    "Stability at each slot length and threshold. With `sweep` only.",
    [
        Column("slot_hours", FLOAT, "The slot length, in hours."),
        _DISTANCE,
        Column("threshold", FLOAT, "The threshold, for `mld` only."),
        Column("tds", FLOAT, "The threshold discovery score."),
        _ALGORITHM,
        _K,
        *_SCORES,
    ],
)
ALL = [table for table in list(globals().values()) if isinstance(table, TableSchema)]
