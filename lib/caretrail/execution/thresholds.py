"""The size from which each kind of work repays the overhead of Spark. docs/limits.md lists them for users."""

from enum import Enum, auto


class Workload(Enum):
    """A kind of work, named after the unit in which its size is measured."""

    REGISTRY_CELLS = auto()
    REMOTE_FILE_BYTES = auto()
    PATIENT_TABLE_CELLS = auto()
    DIAGNOSES = auto()
    DIAGNOSIS_PAIRS = auto()
    FIRST_DIAGNOSES = auto()
    TRAJECTORIES = auto()
    DTW_DISTANCES = auto()
    PRESCRIPTIONS = auto()
    PROFILE_PAIRS = auto()
    BOOTSTRAP_PATIENTS = auto()
    MEASUREMENTS = auto()
    MLD_STEPS = auto()
    DATED_EVENTS = auto()


MIN_SPARK_SIZES = {
    Workload.REGISTRY_CELLS: 10_000_000,  # codes and patients, to parse and partition
    Workload.REMOTE_FILE_BYTES: 1 << 30,  # to scan for quoted line breaks
    Workload.PATIENT_TABLE_CELLS: 50_000_000,  # to assign to leaves of the discovery tree
    Workload.DIAGNOSES: 5_000_000,  # in one pass over the histories
    Workload.DIAGNOSIS_PAIRS: 10_000_000,  # total support of the first steps, for matching
    Workload.FIRST_DIAGNOSES: 5_000_000,  # for adjusted risks
    Workload.TRAJECTORIES: 100_000,  # in one stratum, to cluster
    Workload.DTW_DISTANCES: 20_000_000,  # in the full matrix
    Workload.PRESCRIPTIONS: 10_000_000,  # rows to count
    Workload.PROFILE_PAIRS: 4 * 10**9,  # for similarities and silhouettes
    Workload.BOOTSTRAP_PATIENTS: 200_000,  # summed over the samples
    Workload.MEASUREMENTS: 20_000_000,  # rows to cut into slots
    Workload.MLD_STEPS: 10**11,  # pairs of stays times slots
    Workload.DATED_EVENTS: 20_000_000,  # to count by day
}


def is_small(workload: Workload, size: int) -> bool:
    """Return whether the driver does this work in less time than Spark would."""
    return size < MIN_SPARK_SIZES[workload]
