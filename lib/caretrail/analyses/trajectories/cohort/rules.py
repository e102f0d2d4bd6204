"""The parameters with which executors select patients and diagnoses, and assign patients to strata."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from caretrail.analyses.trajectories.cohort.random_draws import sample_patients
from caretrail.analyses.trajectories.cohort.vectors import GapLimits
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.arrays import Array, ArrayDict
from caretrail.codes.lists import find_category_indices
from caretrail.errors import InputError, format_setting
from caretrail.ingest.diagnoses import Diagnoses, ValueMappings, decode_diagnoses
from caretrail.ingest.eligibility.builder import build_eligibility
from caretrail.ingest.eligibility.criteria import Eligibility
from caretrail.ingest.eligibility.rules import ConditionRule
from caretrail.ingest.parsers.follow_up import INFINITE_DAY, FollowUp, FollowUpIntervals
from caretrail.ingest.parsers.labels import FEMALE, MALE
from caretrail.ingest.reading import Registry

_MAX_PAIR_CELLS = 100_000_000


@dataclass(frozen=True)
class CohortRules:
    """The settings of cohort selection, resolved against one registry."""

    lookups: ArrayDict
    follow_up: FollowUp
    category_count: int
    primary_only: bool
    min_visits: int
    by_sex: bool
    levels: list[str]  # the values of `strata_column`
    gaps: GapLimits
    index_codes: Array | None  # the categories of the index disease
    index_window: tuple[int, int]  # days before and after the index date
    holdout: float
    seed: int
    eligibility: Eligibility
    death_code: int | None = None  # the category of death, with `death_step`
    selects_holdout: bool = False  # select the held-out patients instead of all the others
    needs_code_counts: bool = True
    needs_year_counts: bool = False  # has no effect without `needs_code_counts`

    @classmethod
    def from_settings(cls, registry: Registry[ValueMappings], settings: TrajectorySettings) -> Self:
        mappings = registry.mappings
        codes = [category.code for category in mappings.categories]
        index_codes = None
        if settings.index:
            index_codes = np.array(find_category_indices(codes, settings.index, mappings.system))
        eligibility = build_eligibility(
            settings,
            registry.values,
            mappings.lookups,
            mappings.follow_up,
            mappings.parsed_codes,
            at_index=bool(settings.index),
        )
        rules = cls(
            mappings.lookups,
            mappings.follow_up,
            category_count=len(codes),
            primary_only=settings.diagnoses == "primary",
            min_visits=settings.min_visits,
            by_sex="sex" in registry.roles and settings.by_sex,
            levels=mappings.levels,
            gaps=GapLimits(settings.min_gap_days, settings.max_gap_days or INFINITE_DAY),
            index_codes=index_codes,
            index_window=(
                INFINITE_DAY if settings.index_days_before is None else settings.index_days_before,
                INFINITE_DAY if settings.index_days_after is None else settings.index_days_after,
            ),
            holdout=settings.holdout,
            seed=settings.seed,
            eligibility=eligibility,
            death_code=len(codes) - 1 if settings.death_step else None,
        )
        if rules.stratum_count * len(codes) ** 2 > _MAX_PAIR_CELLS:
            raise InputError(
                f"{rules.stratum_count} strata of {len(codes):,} categories give over {_MAX_PAIR_CELLS:,} "
                "pairs. "
                f"Choose a {format_setting('strata_column')} with fewer values, or set "
                f"{format_setting('commonest_codes')}."
            )
        return rules

    @property
    def stratum_keys(self) -> list[tuple[str | None, str | None]]:
        """Each stratum's sex and level. Either is None if the strata do not depend on it."""
        return list(product(("male", "female") if self.by_sex else (None,), self.levels or (None,)))

    @property
    def stratum_names(self) -> list[str]:
        return [", ".join(filter(None, key)) or "all" for key in self.stratum_keys]

    @property
    def stratum_count(self) -> int:
        return len(self.stratum_keys)

    @property
    def biases_index_order(self) -> bool:
        """Whether the design favours one order of an index disease and another disease.

        An asymmetric window does, and so does a rule that restricts the index date and not the other dates.
        """
        days_before, days_after = self.index_window
        has_time_rule = any(not isinstance(rule, ConditionRule) for rule, _ in self.eligibility.criteria)
        return days_before != days_after or has_time_rule or self.min_visits > 1

    def decode_partition(self, arrays: ArrayDict) -> tuple[Diagnoses, FollowUpIntervals]:
        """Return all diagnoses, and the follow-up restricted to each patient's eligible time."""
        intervals = self.follow_up.decode_intervals(arrays, self.lookups)
        eligible_time = self.eligibility.find_eligible_time(arrays, intervals)
        return decode_diagnoses(arrays, self.lookups), eligible_time.clip_follow_up(intervals)

    def assign_strata(self, diagnoses: Diagnoses) -> Array:
        """Return each patient's stratum index, or -1 if their sex or level is missing or conflicting."""
        sex = np.select([diagnoses.sex == MALE, diagnoses.sex == FEMALE], [0, 1], -1) * self.by_sex
        level = diagnoses.level if self.levels else 0
        stratum = sex * max(len(self.levels), 1) + level
        return np.where((sex < 0) | (level < 0), -1, stratum).astype(np.int16)

    def find_holdout_exclusions(self, diagnoses: Diagnoses) -> Array:
        """Mark the held-out patients or, with `selects_holdout`, all the others."""
        return sample_patients(diagnoses.ids, self.holdout, self.seed) != self.selects_holdout
