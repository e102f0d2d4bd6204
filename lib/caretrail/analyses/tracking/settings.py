"""The settings of cluster tracking. The defaults are the paper's, except for the pruning."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from caretrail.analyses.tracking.time_axis import TimeAxis, TimeOrigin, TimeStep
from caretrail.config.settings import CommaList, Float, Integer, PathSetting, RunSettings, Settings
from caretrail.errors import format_setting
from caretrail.ingest.eligibility.settings import EligibilitySettings
from caretrail.ingest.settings import RegistrySettings
from caretrail.stats.null_settings import NullRuns

MAX_AGE = 120
MAX_STEP = 12 * (MAX_AGE + 1) - 1
NEW_USER_WASHOUT_MONTHS = 12
MAX_K = 100
MIN_NULL_PATIENTS = 20
MAX_NULL_PATIENTS = 4000
MAX_TESTED_CLUSTERS = 20
MAX_BOOTSTRAP_PATIENTS = 2000
Similarity = Literal["cosine", "euclidean", "jaccard", "generalised-jaccard"]
_Threshold = Annotated[Float, Field(gt=0, le=1)]
_Age = Annotated[Integer, Field(ge=0, le=MAX_AGE)]
_ClusterCount = Annotated[Integer, Field(ge=2, le=MAX_K)]


class TimeSettings(Settings):
    """Time axis"""

    time_origin: TimeOrigin = Field(
        "birth",
        description="Count time from birth, the first prescription, an illness's onset, or the start date.",
    )
    index_codes: CommaList[str] = Field(
        (), description="Code prefixes of the drugs or illnesses whose first date is the origin."
    )
    time_step: TimeStep = Field("year", description="The period over which prescriptions are counted.")
    last_step: Integer | None = Field(
        None, ge=0, le=MAX_STEP, description="The last step, from 0. Default: the last with a prescription."
    )
    washout_months: Integer | None = Field(
        None,
        ge=0,
        le=1200,
        description="Minimum months of follow-up before the origin. Default: "
        f"{NEW_USER_WASHOUT_MONTHS} if that is a prescription, and otherwise 0.",
    )

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        has_index_event = self.time_origin in ("prescription", "illness")
        for name in ("index_codes", "washout_months"):
            if getattr(self, name) and not has_index_event:
                raise ValueError(
                    f"{format_setting(name)} requires {format_setting('time_origin')} to be prescription or "
                    f"illness, and it is {self.time_origin}."
                )
        if self.time_origin == "illness" and not self.index_codes:
            raise ValueError(f"time_origin = illness requires {format_setting('index_codes')}.")
        if self.time_origin == "birth" and self.last_step is not None:
            raise ValueError(
                f"{format_setting('last_step')} does not apply to time_origin = birth. Set "
                f"{format_setting('max_age')}."
            )
        return self

    @property
    def axis(self) -> TimeAxis:
        return TimeAxis(self.time_origin, self.time_step, self.index_codes)

    @property
    def min_prior_months(self) -> int:
        """`washout_months`, or its default for `time_origin`."""
        if self.washout_months is not None:
            return self.washout_months
        return NEW_USER_WASHOUT_MONTHS if self.time_origin == "prescription" else 0


class PrescriptionSettings(Settings):
    """Prescriptions"""

    code_prefix: CommaList[str] = Field((), description="Keep only drugs with one of these code prefixes.")
    code_length: Integer | None = Field(
        None, ge=1, description="Truncate codes to this length, such as 5 for ATC's chemical subgroups."
    )
    consecutive_months: Integer = Field(
        2,
        ge=1,
        le=1200,
        description="Minimum consecutive months with a prescription, if rows have dates. The default is 1 "
        "unless time_origin is birth.",
    )
    keep_repeats: bool = Field(False, description="Count duplicate rows instead of dropping them.")
    illnesses: PathSetting = Field(
        None, description="Long-term illnesses: patient_id, code, and optionally the date or age of onset."
    )
    drug_names: PathSetting = Field(None, description="A table of code, name. By default, OMOP's concepts.")
    age_column: str | None = Field(None, description="The column of ages, if not age.")
    count_column: str | None = Field(None, description="The column of counts, if not count.")


class SelectionSettings(TimeSettings, PrescriptionSettings, EligibilitySettings):
    """The settings that select the cohort and its steps."""

    min_age: _Age | None = Field(
        None,
        description="The first age. By default, the first with a prescription. If time_origin is not birth, "
        "this and max_age bound the age at the origin.",
    )
    max_age: _Age | None = Field(None, description="The last age. By default, the last with a prescription.")

    @model_validator(mode="before")
    @classmethod
    def _set_default_months(cls, values: object) -> object:
        # After an index date, sustained use would select patients on what is being studied.
        if isinstance(values, Mapping) and values.get("time_origin", "birth") != "birth":
            return {"consecutive_months": 1, **values}
        return values

    @property
    def age_range(self) -> tuple[int, int]:
        """The inclusive bounds on the age at a prescription or, unless it is birth, at the origin."""
        return self.min_age or 0, MAX_AGE if self.max_age is None else self.max_age

    @property
    def limits_origin_age(self) -> bool:
        return self.time_origin != "birth" and (self.min_age, self.max_age) != (None, None)

    @property
    def step_bounds(self) -> tuple[int | None, int | None]:
        """The first and last step of the panel. A bound of None is that of the prescriptions."""
        if self.time_origin != "birth":
            return 0, self.last_step
        steps_per_year = 12 // self.axis.step_months
        first_step = None if self.min_age is None else self.min_age * steps_per_year
        last_step = None if self.max_age is None else (self.max_age + 1) * steps_per_year - 1
        return first_step, last_step

    @property
    def step_range(self) -> tuple[int, int]:
        """The inclusive bounds on the step of a prescription."""
        first_step, last_step = self.step_bounds
        return first_step or 0, MAX_STEP // self.axis.step_months if last_step is None else last_step


class NetworkSettings(Settings):
    """Networks and MCL"""

    similarity: Similarity = Field("cosine", description="The measure of similarity between patients.")
    threshold: _Threshold = Field(0.8, description="Minimum similarity for an edge between patients.")
    pruning: Literal["flow", "per-patient"] = Field(
        "flow", description="flow does not depend on the cohort's size. per-patient is the paper's rule."
    )
    prune_below: Float = Field(0.001, ge=0, lt=1, description="Each round prunes flows below this value.")
    inflation: Float = Field(2, gt=1, le=10, description="MCL's inflation. Higher gives smaller clusters.")
    expansion: Integer = Field(2, ge=2, le=5, description="Steps of the random walk in each round of MCL.")
    rounds: Integer = Field(100, ge=1, le=10_000, description="Maximum number of rounds of MCL.")
    max_profiles: Integer = Field(200_000, ge=1, description="Maximum distinct profiles at one age.")
    max_edges: Integer = Field(40_000_000, ge=1, description="Maximum edges between profiles at one age.")
    max_steps: Integer = Field(5 * 10**11, ge=1, description="Maximum multiplications per MCL round.")


class MethodSettings(Settings):
    """Tracking"""

    method: Literal["mcl", "kmeans"] = Field("mcl", description="The method that clusters each age.")
    min_cluster_size: Integer = Field(
        100, ge=1, description="Minimum number of patients in a cluster of a cluster-trajectory."
    )
    top: Integer = Field(2, ge=1, le=10, description="Number of drugs and of illnesses listed per cluster.")
    scan: CommaList[_Threshold] = Field(
        (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95),
        max_length=100,
        description="Other thresholds to compare, or none.",
    )
    scan_similarities: CommaList[Similarity] = Field(
        get_args(Similarity), description="Other similarities to compare, or none."
    )
    max_clusters: _ClusterCount = Field(12, description="Maximum k for k-means and the comparison, from 2.")
    starts: Integer = Field(
        20, ge=1, le=1000, description="Random starts of each k-means. A mixture model uses half as many."
    )
    relocations: Integer = Field(
        25, ge=0, le=1000, description="Trial relocations of a centre, per cluster, that refine k-means."
    )
    stability_runs: Integer = Field(
        20, ge=0, le=1000, description="Bootstrap samples on which k-means chooses each age's k again."
    )
    null_runs: NullRuns = Field(
        20, description="Shuffles of each kind that test an age's clusters. 0 disables the null tests."
    )
    compare: bool = Field(
        False, description="Also run the other method and the longitudinal ones, and compare."
    )
    clusters: _ClusterCount | None = Field(
        None, description="The longitudinal methods' k. By default, the number of cluster-trajectories."
    )
    bootstrap: Integer = Field(100, ge=0, le=10_000, description="Bootstrap samples for the comparison.")
    seed: Integer = Field(0, ge=0, description="Random seed for k-means, the bootstraps and the shuffles.")


class TrackingSettings(RunSettings, RegistrySettings, SelectionSettings, NetworkSettings, MethodSettings):
    pass
