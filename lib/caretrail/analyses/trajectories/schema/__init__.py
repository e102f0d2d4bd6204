"""The tables of a trajectory result, which are declared by stage."""

from caretrail.analyses.trajectories.index_study import schema as index_study_schema
from caretrail.analyses.trajectories.lookup.schema import HISTORIES
from caretrail.analyses.trajectories.mortality import schema as mortality_schema
from caretrail.analyses.trajectories.robustness import schema as robustness_schema
from caretrail.analyses.trajectories.schema.clustering import (
    CLUSTERS,
    DISTANCES,
    PATIENT_CLUSTERS,
    SUBCLUSTERS,
    SWEEP,
)
from caretrail.analyses.trajectories.schema.cohort import (
    CHARACTERISTICS,
    CODE_VALUES,
    DIAGNOSIS_YEARS,
    DISEASES,
    METHOD_FILES,
    PREVALENCE,
)
from caretrail.analyses.trajectories.schema.mining import PAIRS, TRAJECTORIES
from caretrail.analyses.trajectories.schema.risks import (
    DISEASE_MORTALITY,
    LAST_STEPS,
    MORTALITY,
    RELATIVE_RISKS,
    STEP_GAPS,
)
from caretrail.analyses.trajectories.schema.validation import (
    CALIBRATION,
    CLUSTER_STABILITY,
    CONTINUATIONS,
    NEXT_STEPS,
    NULL_RUN,
    PREDICTION_SCORES,
)

__all__ = [
    "ALL",
    "CALIBRATION",
    "CHARACTERISTICS",
    "CLUSTERS",
    "CLUSTER_STABILITY",
    "CODE_VALUES",
    "CONTINUATIONS",
    "DIAGNOSIS_YEARS",
    "DISEASES",
    "DISEASE_MORTALITY",
    "DISTANCES",
    "LAST_STEPS",
    "METHOD_FILES",
    "MORTALITY",
    "NEXT_STEPS",
    "NULL_RUN",
    "PAIRS",
    "PATIENT_CLUSTERS",
    "PREDICTION_SCORES",
    "PREVALENCE",
    "RELATIVE_RISKS",
    "STEP_GAPS",
    "SUBCLUSTERS",
    "SWEEP",
    "TRAJECTORIES",
]

ALL = [
    PAIRS,
    RELATIVE_RISKS,
    STEP_GAPS,
    NULL_RUN,
    TRAJECTORIES,
    LAST_STEPS,
    CLUSTERS,
    SUBCLUSTERS,
    CLUSTER_STABILITY,
    PATIENT_CLUSTERS,
    MORTALITY,
    DISEASE_MORTALITY,
    CHARACTERISTICS,
    DIAGNOSIS_YEARS,
    NEXT_STEPS,
    CONTINUATIONS,
    PREDICTION_SCORES,
    CALIBRATION,
    PREVALENCE,
    DISEASES,
    CODE_VALUES,
    METHOD_FILES,
    SWEEP,
    DISTANCES,
    HISTORIES,
    *index_study_schema.ALL,
    *mortality_schema.ALL,
    *robustness_schema.ALL,
]
