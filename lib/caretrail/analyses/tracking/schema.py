"""The tables of a tracking result."""

import pyarrow as pa

from caretrail.results.schema import BOOLEAN, FLOAT, INTEGER, TEXT, Column, TableSchema

_AGE = Column("age", INTEGER, "The age in completed years or, on another time axis, the completed steps.")
_PATIENT = Column("patient_id", TEXT, "The id, as in the input.")
_CLUSTER = Column("cluster", INTEGER, "Numbered from 1 at each age, by descending size.")
_CLUSTER_OR_STATE = Column(
    "cluster",
    INTEGER,
    "Numbered from 1 at each age, by descending size. 0 is no prescription, -1 not yet followed, "
    "-2 no longer followed, and -3 dead.",
)
_SIMILARITY = Column("similarity", TEXT, "`cosine`, `euclidean`, `jaccard` or `generalised-jaccard`.")
_APPROACH = Column("approach", TEXT, "`kml3d`, `features`, `gmm` or `lcga`.")
_ANY_APPROACH = Column(
    "approach", TEXT, "`mcl` or `kmeans` for tracking, or `kml3d`, `features`, `gmm` or `lcga`."
)
_LONGITUDINAL_CLUSTER = Column("cluster", INTEGER, "Numbered from 1, by descending size.")
_SMALLEST_CLUSTER = Column("smallest_cluster", INTEGER, "Patients in the smallest cluster, of any age.")
_SILHOUETTES = [
    Column("silhouette", FLOAT, "The mean over patients. Null with fewer than two clusters."),
    Column("cluster_silhouette", FLOAT, "The mean over clusters of their patients' mean, as in the paper."),
]
_MODIFIED_SILHOUETTES = [
    Column("silhouette", FLOAT, "The modified silhouette: the mean over ages of the mean over patients."),
    Column("cluster_silhouette", FLOAT, "The modified silhouette from each age's mean over clusters."),
]
_DESCRIPTION = [
    Column("patients", INTEGER, "The number of patients."),
    Column("men", INTEGER, "The number of men."),
    Column("women", INTEGER, "The number of women."),
    Column("sex_ratio", FLOAT, "The share of men among those of known sex."),
    Column("top_drugs", pa.list_(TEXT), "The drug codes with the most patients."),
    Column("top_drug_patients", pa.list_(INTEGER), "The number of patients with each of `top_drugs`."),
    Column("top_illnesses", pa.list_(TEXT), "The most frequent long-term illnesses with onset by this age."),
    Column("top_illness_patients", pa.list_(INTEGER), "The number of patients with each of `top_illnesses`."),
]

MEMBERSHIPS = TableSchema(
    "memberships", "Each patient's cluster at each age with a prescription.", [_AGE, _PATIENT, _CLUSTER]
)
AGES = TableSchema(
    "ages",
    "Each age, including those without patients: the paper's Table 3.",
    [
        _AGE,
        Column("patients", INTEGER, "Patients with a prescription, who are the network's nodes."),
        Column("profiles", INTEGER, "The number of distinct rows of counts."),
        Column(
            "edges", INTEGER, "Pairs of patients at or above the threshold. Null for k-means.", optional=True
        ),
        Column("isolated", INTEGER, "Patients with no edge.", optional=True),
        Column("clusters", INTEGER, "The number of clusters of any size."),
        *_SILHOUETTES,
        Column("settled", BOOLEAN, "False if MCL reached `rounds` without converging."),
    ],
)
AGE_CLUSTERS = TableSchema(
    "age_clusters",
    "Each cluster and state at each age.",
    [
        _AGE,
        _CLUSTER_OR_STATE,
        Column("state", TEXT, "The name of the state. Null for a cluster."),
        Column("trajectory", TEXT, "The cluster-trajectory, if any."),
        *_DESCRIPTION,
        Column("silhouette", FLOAT, "The mean over the cluster's patients."),
    ],
)
TRANSITIONS = TableSchema(
    "transitions",
    "The number of patients who move from each cluster or state to each one at the next age.",
    [
        _AGE,
        _CLUSTER_OR_STATE,
        Column("next_cluster", INTEGER, "The cluster or state one step later."),
        Column("patients", INTEGER, "The number of patients in both."),
        Column("linked", BOOLEAN, "Whether this is a most frequent destination among clusters and state 0."),
    ],
)
CLUSTER_TRAJECTORIES = TableSchema(
    "cluster_trajectories",
    "Each connected component of links between clusters of `min_cluster_size` or more patients.",
    [
        Column("trajectory", TEXT, "A to Z, then AA and so on, by descending number of patients."),
        Column("first_age", INTEGER, "The age of its first cluster."),
        Column("last_age", INTEGER, "The age of its last cluster."),
        Column("clusters", INTEGER, "The number of clusters, excluding the state of no prescription."),
        Column("patients", INTEGER, "The number of distinct patients in those clusters."),
    ],
)
SIMILARITIES = TableSchema(
    "similarities",
    "Each similarity over all pairs of patients at each age. With MCL only.",
    [
        _AGE,
        _SIMILARITY,
        Column("mean", FLOAT, "The mean similarity. Null with fewer than two patients."),
        Column("variance", FLOAT, "Its variance, which the paper maximises to choose the similarity."),
        Column("diameter", FLOAT, "The maximum distance, which normalises `euclidean`. Otherwise 1."),
    ],
)
THRESHOLD_SCAN = TableSchema(
    "threshold_scan",
    "The network that each similarity and threshold would give. With MCL only.",
    [
        _AGE,
        _SIMILARITY,
        Column("threshold", FLOAT, "A value of the settings `scan` or `threshold`."),
        Column("edges", INTEGER, "Pairs of patients at or above the threshold."),
        Column("isolated", INTEGER, "Patients with no edge."),
    ],
)
NETWORK_NODES = TableSchema(
    "network_nodes",
    "Each node: a group of patients whom the similarity cannot distinguish. With MCL only.",
    [
        _AGE,
        _CLUSTER,
        Column("patients", INTEGER, "The number of patients in the node."),
        Column("codes", pa.list_(TEXT), "The node's drug codes."),
        Column(
            "values", pa.list_(FLOAT), "Their counts, divided by the maximum for `cosine`. 1 for `jaccard`."
        ),
    ],
)
KMEANS_SCAN = TableSchema(
    "kmeans_scan",
    "Each candidate k at each age. With k-means only.",
    [
        _AGE,
        Column("k", INTEGER, "The requested number of clusters."),
        *_SILHOUETTES,
        Column(
            "bootstrap_share",
            FLOAT,
            "The share of the `stability_runs` bootstrap samples that choose this k. Null if there are none.",
        ),
    ],
)
TRACKING_NULL = TableSchema(
    "tracking_null",
    "Each age's clusters and links compared with null references. Absent if `null_runs` is 0. An age's "
    "clusters have structure if both of their rows have that verdict.",
    [
        Column("subject", TEXT, "`clusters`, or `links` to the next age."),
        _AGE,
        Column(
            "reference",
            TEXT,
            "`independent drugs` or `one mix` for clusters, and `independent ages` for links, with the "
            "step's name on another time axis.",
        ),
        Column(
            "patients", INTEGER, "Patients tested: a sample of the age's, or all in a cluster at both ages."
        ),
        Column(
            "observed",
            FLOAT,
            "The variance of their cosine similarities, or the patients who stay in the most significant "
            "pair of matching clusters.",
        ),
        Column("null_mean", FLOAT, "The mean of the statistic under the reference."),
        Column("null_sd", FLOAT, "Its standard deviation under the reference."),
        Column("null_runs", INTEGER, "The number of shuffles. 0 for links, whose test is exact."),
        Column("p_value", FLOAT, "One-sided. For links, multiplied by the number of clusters tested."),
        Column("level", FLOAT, "0.005 divided by the number of ages tested for this subject."),
        Column(
            "verdict",
            TEXT,
            "`structure` if `p_value` is under `level` and `observed` exceeds every shuffle, or else "
            "`no structure`.",
        ),
    ],
)
DRUG_COUNTS = TableSchema(
    "drug_counts",
    "The clustered counts: the paper's Table 2, without its zeros. It is valid input as `events`.",
    [
        _PATIENT,
        _AGE,
        Column("code", TEXT, "The drug code."),
        Column("count", INTEGER, "The number of prescriptions."),
    ],
)
FOLLOW_UP = TableSchema(
    "follow_up",
    "Each patient of the cohort. The ages are null without a date of birth. On another time axis, they are "
    "steps that follow-up covers completely.",
    [
        _PATIENT,
        Column("first_age", INTEGER, "The age when follow-up starts.", optional=True),
        Column("last_age", INTEGER, "The age when follow-up ends, by death or otherwise.", optional=True),
        Column("death_age", INTEGER, "The age at death, if it is the last followed age.", optional=True),
    ],
)
CODE_NAMES = TableSchema(
    "code_names",
    "The name of each drug and illness.",
    [
        Column("kind", TEXT, "`drug` or `illness`."),
        Column("code", TEXT, "The code, as in the other tables."),
        Column("name", TEXT, "From `drug_names` or ICD, or else the code."),
    ],
)
COMPARISON = TableSchema(
    "comparison",
    "The scores of all approaches: the paper's Table 4B. This and the following tables need `compare`.",
    [
        _ANY_APPROACH,
        Column("k", INTEGER, "Requested clusters, for a longitudinal approach.", optional=True),
        Column("clusters", INTEGER, "The number of non-empty clusters.", optional=True),
        Column("patients", INTEGER, "Patients clustered. `kml3d` excludes those followed at a single age."),
        _SMALLEST_CLUSTER,
        _MODIFIED_SILHOUETTES[0],
        Column("silhouette_lower", FLOAT, "The 2.5th percentile over the bootstrap samples."),
        Column("silhouette_upper", FLOAT, "The 97.5th percentile."),
        _MODIFIED_SILHOUETTES[1],
        Column("cluster_silhouette_lower", FLOAT, "The 2.5th percentile."),
        Column("cluster_silhouette_upper", FLOAT, "The 97.5th percentile."),
    ],
)
CRITERIA = TableSchema(
    "criteria",
    "Each longitudinal approach at each k. Larger is better, except for AIC and BIC.",
    [
        _APPROACH,
        Column("k", INTEGER, "The requested number of clusters."),
        Column("clusters", INTEGER, "The number of non-empty clusters."),
        _SMALLEST_CLUSTER,
        *_MODIFIED_SILHOUETTES,
        Column(
            "calinski_harabasz", FLOAT, "For `kml3d` and `features`, as are the next four. Null if undefined."
        ),
        Column("kryszczuk", FLOAT, "Kryszczuk's variant."),
        Column("genolini", FLOAT, "Genolini's variant."),
        Column("ray_turi", FLOAT, "The Ray–Turi criterion, negated."),
        Column("davies_bouldin", FLOAT, "Negated, and from mean distances between patients, as in kml."),
        Column("log_likelihood", FLOAT, "For `gmm` and `lcga`, as are the rest."),
        Column("parameters", INTEGER, "3k + 3 for `gmm`, and 3k for `lcga`.", optional=True),
        Column("aic", FLOAT, "Akaike's criterion."),
        Column("bic", FLOAT, "The Bayesian criterion, counting patients."),
        Column("converged", BOOLEAN, "Whether the likelihood converged."),
    ],
)
LONGITUDINAL_CLUSTERS = TableSchema(
    "longitudinal_clusters",
    "The clusters of each longitudinal approach, described over all ages: the paper's Table 4A.",
    [_APPROACH, _LONGITUDINAL_CLUSTER, *_DESCRIPTION],
)
LONGITUDINAL_MEMBERSHIPS = TableSchema(
    "longitudinal_memberships",
    "Each patient's cluster in each longitudinal approach.",
    [_APPROACH, _PATIENT, _LONGITUDINAL_CLUSTER],
)
BOOTSTRAP = TableSchema(
    "bootstrap",
    "Each bootstrap sample's scores.",
    [Column("sample", INTEGER, "The sample number, from 1."), _ANY_APPROACH, *_MODIFIED_SILHOUETTES],
)
ALL = [table for table in list(globals().values()) if isinstance(table, TableSchema)]
