"""The settings of the trajectory analysis. The defaults are the paper's, except for the one-sided test."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from caretrail.analyses.trajectories.index_study.settings import IndexStudySettings
from caretrail.analyses.trajectories.mortality.settings import MortalitySettings
from caretrail.analyses.trajectories.robustness.settings import RobustnessSettings
from caretrail.config.settings import (
    CommaList,
    Float,
    Integer,
    IntegerKeyMap,
    PathSetting,
    RunSettings,
    Settings,
    parse_list,
)
from caretrail.ingest.eligibility.settings import EligibilitySettings
from caretrail.ingest.settings import Days, DiagnosisSettings

_Threshold = Annotated[Float, Field(gt=0, le=1e12)]
_Cutoff = Annotated[Integer, Field(ge=2, le=10**12)]


class MethodSettings(Settings):
    """Trajectories"""

    min_patients: _Cutoff = Field(10, description="Minimum patients with a pair or a trajectory.")
    min_visits: Integer = Field(
        3,
        ge=1,
        description="Minimum distinct dates of a patient in the cohort. With index, only dates up to the "
        "index date count, and the default is 1.",
    )
    threshold: _Threshold = Field(
        1500,
        description="A trajectory joins a cluster if their mean DTW distance is below this. The default is "
        "100 if cost is hierarchy, and 150 if it is match.",
    )
    diagnoses: Literal["primary", "all"] = Field(
        "primary", description="Which diagnoses to use, if the input marks the primary ones."
    )
    death_step: bool = Field(False, description="Add death as a step that can only end a trajectory.")
    max_length: Integer = Field(6, ge=2, le=20, description="Maximum codes in a trajectory.")
    min_patients_by_length: IntegerKeyMap[_Cutoff] = Field(
        {}, description="Overrides of min_patients by trajectory length, such as 2=50,3=20."
    )
    alternative: Literal["greater", "two-sided"] = Field(
        "greater", description="Whether Fisher's test detects only positive, or also negative, association."
    )
    alpha: Float = Field(0.05, gt=0, lt=1, description="Significance level before Bonferroni's correction.")
    correction: Literal["bonferroni", "fdr"] = Field(
        "bonferroni", description="Multiple-testing correction of Fisher's tests, at the level alpha or fdr."
    )
    fdr: Float = Field(
        0.05, gt=0, lt=1, description="False discovery rate of adjusted risks, and of the fdr correction."
    )
    direction_alpha: Float = Field(
        0.05, gt=0, lt=1, description="Significance level of the binomial test of direction."
    )
    min_gap_days: Annotated[Days, Field(ge=1)] = Field(
        1, description="Minimum days from one step to the next."
    )
    max_gap_days: Annotated[Days, Field(ge=1)] | None = Field(
        None, description="Maximum days from one step to the next. By default, unlimited."
    )
    adjust: bool | None = Field(
        None, description="Estimate adjusted rate ratios. By default, wherever the time at risk is known."
    )
    surviving_only: bool = Field(
        False, description="Build trajectories only from steps that survive adjustment."
    )
    stability_runs: Integer | None = Field(
        None,
        ge=0,
        le=100,
        description="Number of samples, and of shuffles. By default 20, or 5 above 10,000 trajectories.",
    )
    null_runs: Integer = Field(1, ge=0, le=100, description="Number of runs with permuted codes.")
    holdout: Float = Field(0, ge=0, le=0.9, description="Share of patients held out to test predictions.")
    seed: Integer = Field(0, ge=0, description="Random seed for samples, shuffles, permutations and holdout.")
    sweep: CommaList[_Threshold] | None = Field(
        None, description="Thresholds to compare, or none. By default ¼, ½, 2 and 4 times threshold."
    )
    review: PathSetting = Field(None, description="A TOML file that merges, splits and names clusters.")
    cost: Literal["numbers", "hierarchy", "match"] | None = Field(
        None,
        description="DTW's local cost. By default, numbers for ICD, and otherwise hierarchy if there is one.",
    )
    costs: PathSetting = Field(
        None, description="A CSV of code_a, code_b, cost, which replaces the built-in local cost."
    )
    other_cost: Integer | None = Field(
        None, ge=0, le=10**9, description="The cost of pairs that are not listed in costs."
    )
    write_matrix: bool = Field(False, description="Also write all DTW distances, as Parquet parts.")
    max_trajectories: Integer = Field(
        1_000_000, ge=1, le=10**12, description="Fail if a run finds more trajectories."
    )
    max_steps: Integer | None = Field(
        None,
        ge=1,
        le=10**18,
        description="Fail if the search takes more steps. By default 2 billion plus 5,000 per patient.",
    )
    max_distances: Integer = Field(
        10**10, ge=1, description="Fail if a clustering is estimated to need more DTW distances."
    )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if any(not 2 <= length <= self.max_length for length in self.min_patients_by_length):
            raise ValueError(
                f"min_patients_by_length takes lengths from 2 to max_length ({self.max_length})."
            )
        if self.costs and "threshold" not in self.model_fields_set:
            raise ValueError("costs (--costs) needs a threshold (--threshold) on the scale of those costs.")
        if self.surviving_only and self.adjust is False:
            raise ValueError("surviving_only (--surviving-only) needs adjustment, which is switched off.")
        self.check_order("min_gap_days", "max_gap_days")
        return self

    @property
    def min_cutoff(self) -> int:
        return min(self.min_patients, *self.cutoffs[2:])

    @property
    def cutoffs(self) -> list[int]:
        """The minimum number of patients, indexed by trajectory length."""
        return [
            self.min_patients_by_length.get(length, self.min_patients)
            for length in range(self.max_length + 1)
        ]

    @property
    def thresholds(self) -> list[float]:
        """The thresholds of the sweep in ascending order, including `threshold`."""
        if self.sweep is None:
            return sorted({self.threshold * factor for factor in (0.25, 0.5, 1, 2, 4)})
        return sorted({self.threshold, *self.sweep})


class TrajectorySettings(
    RunSettings,
    DiagnosisSettings,
    EligibilitySettings,
    RobustnessSettings,
    MortalitySettings,
    IndexStudySettings,
    MethodSettings,
):
    @model_validator(mode="before")
    @classmethod
    def _set_default_min_visits(cls, values: object) -> object:
        if isinstance(values, dict) and parse_list(values.get("index")):
            return {"min_visits": 1} | values
        return values

    @model_validator(mode="after")
    def _check_covariates(self) -> Self:
        if self.covariates and self.adjust is False:
            raise ValueError("covariates (--covariates) needs adjustment, which is switched off.")
        return self

    @property
    def needs_adjustment(self) -> bool:
        return bool(self.adjust or self.surviving_only or self.covariates)


REPLICATED_SETTING_NAMES = [
    *"""
    diagnoses min_visits by_sex strata_column washout_days index index_days_before index_days_after atc_level
    code_system commonest_codes groups fdr covariates categorical_covariates
    min_patients min_patients_by_length max_length alternative alpha correction direction_alpha
    min_gap_days max_gap_days surviving_only cost costs other_cost threshold death_step
""".split(),
    *EligibilitySettings.model_fields,
    *IndexStudySettings.model_fields,
    "mortality_lag_days",
    "all_mortality_ratios",
]
"""The settings that a replication shares with the study that it repeats."""
