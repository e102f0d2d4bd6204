"""The keys that the trajectory analysis adds to `run.json`."""

from typing import Any, TypedDict

from caretrail.analyses.trajectories.index_study.metadata import IndexStudyMetadata
from caretrail.analyses.trajectories.mortality.metadata import MortalityMetadata
from caretrail.analyses.trajectories.robustness.metadata import RobustnessMetadata
from caretrail.results.metadata import RunMetadata


class StratumMetadata(TypedDict, total=False):
    patients: int
    codes: int  # the number of categories that occur
    level: float  # the corrected significance level of a pair
    sex: str | None
    level_of: str | None  # the value of `strata_column`


class PopulationMetadata(TypedDict, total=False):
    """The population at risk of the adjusted rate ratios."""

    patients: int
    left_out: dict[str, int]  # excluded patients by reason
    undiagnosed: int
    person_days: int
    adjusted_for: list[str]
    remarks: list[str]
    date_resolution: str


class TrajectoryMetadata(RunMetadata, total=False):
    code_system: str
    icd9_mapped: bool
    primary_only: bool
    impossible_dates: dict[str, int]
    date_faults: list[str]  # parse errors of optional date columns
    strata: dict[str, StratumMetadata]
    cost: str
    unadjusted: str | None  # why risks were not adjusted
    at_risk: PopulationMetadata | None
    null_run_error: str | None
    null_run_share: float
    index_study: IndexStudyMetadata | None
    mortality: MortalityMetadata | None
    robustness: RobustnessMetadata | None
    stability_runs: int
    clustering: str  # the fingerprint that a review file cites
    review: dict[str, Any] | None
    drift: dict[str, dict[str, float]]


def is_icd9_mapped(run: TrajectoryMetadata) -> bool:
    """Return whether ICD-9 codes were mapped to ICD-10. Results without the key record it only in a note."""
    return run.get("icd9_mapped", any("General Equivalence Mappings" in note for note in run["notes"]))
