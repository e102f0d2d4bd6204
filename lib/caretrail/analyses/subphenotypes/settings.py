"""The settings of the subphenotype analysis."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from caretrail.analyses.subphenotypes.rules import Rule
from caretrail.config.settings import IS_TOML, CommaList, Float, Integer, PathSetting, RunSettings, Settings
from caretrail.errors import format_setting
from caretrail.ingest.eligibility.settings import ConditionSettings
from caretrail.ingest.settings import MissingSettings, TableSettings
from caretrail.stats.null_settings import NullRuns

_MAX_SLOTS = 1000
_VariableNames = Annotated[CommaList[str], Field(max_length=50)]
_Threshold = Annotated[Float, Field(ge=0, le=1)]
_Hours = Annotated[Float, Field(gt=0)]
_ClusterCount = Annotated[Integer, Field(ge=2, le=30)]
_SampleSize = Annotated[Integer, Field(ge=10, le=10_000)]


class ObservationSettings(Settings):
    """Observations"""

    observations: PathSetting = Field(
        None, description="Measurements and treatments: a CSV or Parquet file, directory, glob or URI."
    )
    features: Annotated[dict[str, Rule], IS_TOML] = Field(
        {},
        description='Rules by name, such as shock = {variable = "SBP", below = 90}. Optional if binary.',
    )
    ignore: CommaList[str] = Field((), description="Variables or outcomes to exclude.")
    slot_hours: _Hours = Field(1.5, description="The length of a slot, in hours.")
    window_hours: _Hours = Field(24, description="The number of hours of each stay to use, from hour 0.")
    outcomes: PathSetting = Field(None, description="A table with patient_id and a column per outcome.")
    time_column: str | None = Field(None, description="The outcome column of times to event, if not time.")
    event_column: str | None = Field(None, description="The event indicator column (1 or 0), if not event.")
    hour_column: str | None = Field(None, description="The column of hours into the stay, if not hour.")
    variable_column: str | None = Field(None, description="A long table's column of names, if not variable.")
    value_column: str | None = Field(None, description="A long table's column of values, if not value.")

    def count_slots(self, slot_hours: float) -> int:
        """Return the number of slots in the window, including a truncated last slot."""
        return max(math.ceil(self.window_hours / slot_hours - 1e-9), 1)


class FixedVariableSettings(Settings):
    """Fixed variables"""

    fixed_variables: _VariableNames = Field(
        (), description="Outcome columns or observed variables to describe by subphenotype, such as age,sex."
    )
    adjust_for: _VariableNames = Field(
        (), description="Fixed variables to adjust the outcomes for. They are described too."
    )
    categorical_variables: _VariableNames = Field(
        (), description="Fixed variables whose numbers are categories, such as a unit's code."
    )

    @model_validator(mode="after")
    def _check_categorical_variables(self) -> Self:
        fixed_names = {name.casefold() for name in (*self.fixed_variables, *self.adjust_for)}
        for name in self.categorical_variables:
            if name.casefold() not in fixed_names:
                raise ValueError(
                    f"{format_setting('categorical_variables')} has {name!r}, which is in neither "
                    "fixed_variables nor adjust_for."
                )
        return self

    @property
    def fixed_keys(self) -> list[str]:
        """The distinct normalised names of all fixed variables."""
        from caretrail.ingest.parsers.labels import normalize_label  # It imports numpy.

        return list(dict.fromkeys(map(normalize_label, (*self.adjust_for, *self.fixed_variables))))


class MethodSettings(Settings):
    """Subphenotypes"""

    clusters: _ClusterCount | None = Field(
        None, description="The number of subphenotypes. By default, the elbow of the stability curve."
    )
    max_clusters: _ClusterCount = Field(7, description="Stability is measured for each k from 2 to this.")
    threshold: _Threshold | None = Field(
        None, description="The maximum distance between matching slots. By default, the best of thresholds."
    )
    thresholds: CommaList[_Threshold] = Field(
        tuple(step / 20 for step in range(1, 16)),
        min_length=1,
        max_length=100,
        description="The candidate thresholds to score.",
    )
    context: Integer = Field(
        2, ge=1, le=10, description="L: the threshold score uses windows of 2L + 1 slots."
    )
    printed_divisor: bool = Field(
        False, description="Divide the threshold score's second term by the paper's 6, and not by 4."
    )
    algorithm: Literal["kmeans", "ward"] = Field(
        "kmeans", description="The algorithm whose consensus defines the subphenotypes."
    )
    compare_with: CommaList[Literal["lddr", "medal", "kmeans", "ward"]] = Field(
        ("lddr", "medal", "kmeans", "ward"), description="The other distances and algorithm to run, or none."
    )
    subsamples: Integer = Field(100, ge=2, le=10_000, description="The number of subsamples per consensus.")
    subsample_share: Float = Field(0.8, ge=0.5, lt=1, description="The share of patients in each subsample.")
    starts: Integer = Field(3, ge=1, le=100, description="The number of initialisations of each k-means.")
    sample: _SampleSize = Field(
        4000, description="The maximum number of patients to cluster. The others are assigned."
    )
    score_windows: Integer = Field(
        25_000,
        ge=100,
        le=500_000,
        description="With more windows than this, thresholds are scored on a sample of patients.",
    )
    lddr_components: Integer = Field(10, ge=1, description="The number of components of LDDR's logistic PCA.")
    lddr_symbols: Integer = Field(10, ge=2, le=250, description="The number of LDDR's clusters of slots.")
    sweep: bool = Field(
        False, description="Also measure stability at every threshold and each of sweep_hours."
    )
    sweep_hours: CommaList[_Hours] = Field(
        (1, 1.5, 2, 3), min_length=1, description="The slot lengths of the sweep, in hours."
    )
    sweep_sample: _SampleSize = Field(1200, description="The maximum number of patients in the sweep.")
    assign_to: PathSetting = Field(
        None, description="Assign patients to this saved result's subphenotypes, by its features and slots."
    )
    null_runs: NullRuns = Field(
        20, description="The number of runs of each null reference. 0 disables the verdict and the k votes."
    )
    seed: Integer = Field(
        0, ge=0, description="Random seed for the samples, subsamples, starts and null runs."
    )


class SubphenotypeSettings(
    RunSettings,
    TableSettings,
    MissingSettings,
    ObservationSettings,
    ConditionSettings,
    FixedVariableSettings,
    MethodSettings,
):
    @property
    def resolutions(self) -> list[float]:
        """The distinct slot lengths in hours, with `slot_hours` first."""
        sweep_hours = self.sweep_hours if self.sweep else ()
        return list(dict.fromkeys(map(float, [self.slot_hours, *sweep_hours])))

    @property
    def algorithms(self) -> list[str]:
        other = "ward" if self.algorithm == "kmeans" else "kmeans"
        return [self.algorithm, other] if other in self.compare_with else [self.algorithm]

    def can_score_thresholds(self, slot_hours: float) -> bool:
        return self.count_slots(slot_hours) > 2 * self.context

    @model_validator(mode="after")
    def _check_slot_counts(self) -> Self:
        needs_scores = self.sweep or (self.threshold is None and not self.assign_to)
        for hours in self.resolutions:
            slot_count = self.count_slots(hours)
            prefix = f"window_hours = {self.window_hours:g} gives {slot_count:,} slots of {hours:g} h"
            if slot_count > _MAX_SLOTS:
                raise ValueError(
                    f"{prefix}, and the limit is {_MAX_SLOTS:,}. Raise slot_hours (--slot-hours)."
                )
            if needs_scores and not self.can_score_thresholds(hours):
                raise ValueError(
                    f"{prefix}, and threshold discovery requires {2 * self.context + 1}. Lower slot_hours "
                    "(--slot-hours) or context (--context), or set threshold (--threshold)."
                )
        return self
