"""The population at risk: all eligible patients, since the visit filter selects on future events."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from caretrail.analyses.trajectories.cohort.death_step import append_deaths
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import find_onsets, sort_by_day, to_offsets
from caretrail.analyses.trajectories.metadata import PopulationMetadata
from caretrail.analyses.trajectories.risks.risk_set import RiskSet
from caretrail.analyses.trajectories.risks.segments import Births, Calendar, iter_segments
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition, PartitionStore
from caretrail.execution.thresholds import Workload
from caretrail.ingest.diagnoses import Diagnoses, ValueMappings
from caretrail.ingest.encoding import NO_DAY
from caretrail.ingest.parsers.covariates import decode_covariates
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.parsers.follow_up import FollowUpIntervals
from caretrail.ingest.reading import Registry
from caretrail.kernels.histories import count_pairs
from caretrail.kernels.segments import START, STOP

EXCLUSION_LABELS = {
    "unlisted": "whom the table of patients lacks",
    "no_stratum": "of no stratum",
    "held_out": "held out",
    "no_birth": "with no date of birth, or two",
    "two_deaths": "with two dates of death",
    "no_time": "with no time at risk",
    "ineligible": "who were never eligible",
}
SEX_COUNT = 3
GAP_BAND_STARTS = (1, 366)
"""The missed days at which a band starts. A disease that began in a gap was not recorded, so a patient who
has missed time is compared only with others who have."""


def _find_exclusion_reasons(diagnoses: Diagnoses, intervals: FollowUpIntervals, rules: CohortRules) -> Array:
    """Return 0 for each patient at risk, and otherwise the 1-based index in `EXCLUSION_LABELS`."""
    exclusions = [
        ~diagnoses.is_listed,
        rules.assign_strata(diagnoses) < 0,
        rules.find_holdout_exclusions(diagnoses) if rules.holdout else False,
        (intervals.birth == NO_DAY) & ("birth_date" in rules.follow_up.known_roles),
        intervals.conflicts["death"],
        np.bincount(intervals.observed_periods.patient, minlength=len(diagnoses.ids)) == 0,
        intervals.followed_days == 0,
    ]
    return np.select(exclusions, list(range(1, len(EXCLUSION_LABELS) + 1)))


def _build_histories(
    diagnoses: Diagnoses, intervals: FollowUpIntervals, is_at_risk: Array, rules: CohortRules
) -> ArrayDict:
    """Return the fields of a `RiskSet` that follow from the diagnoses."""
    resolution = rules.follow_up.resolution
    rows = np.flatnonzero(np.append(is_at_risk, False)[diagnoses.patient] & (diagnoses.day != NO_DAY))
    patient = diagnoses.patient[rows]
    ticks = resolution.to_ticks(diagnoses.day[rows])
    birth_ticks = resolution.to_ticks(intervals.birth)
    exit_ticks = resolution.to_stop_ticks(intervals.exit)
    is_possible = (ticks >= birth_ticks[patient]) & (ticks < exit_ticks[patient])
    rows = rows[is_possible]
    days = diagnoses.day[rows]
    patient = (np.cumsum(is_at_risk) - 1)[patient[is_possible]]
    patient_count = int(is_at_risk.sum())
    last_ticks = np.full(patient_count, NO_DAY, np.int32)
    np.maximum.at(last_ticks, patient, ticks[is_possible])

    def list_first_diagnoses(labels: Array) -> tuple[Array, Array, Array]:
        is_used = (labels >= 0) & (diagnoses.primary[rows] | (not rules.primary_only))
        return sort_by_day(*find_onsets(patient[is_used], labels[is_used], days[is_used]))

    entry_patient, entry_days, codes = list_first_diagnoses(diagnoses.code[rows])
    disease_patient, disease_days = entry_patient, entry_days
    if rules.lookups["disease"].max() >= rules.category_count - (rules.death_code is not None):
        disease_patient, disease_days, _ = list_first_diagnoses(diagnoses.disease[rows])
    if rules.death_code is not None:
        deaths = (intervals.died[is_at_risk], intervals.death[is_at_risk], rules.death_code)
        entry_patient, entry_days, codes = append_deaths(entry_patient, entry_days, codes, *deaths)
    return {
        "last_ticks": last_ticks,
        "history_lengths": np.bincount(entry_patient, minlength=patient_count).astype(np.int32),
        "codes": codes.astype(np.int16),
        "ticks": resolution.to_ticks(entry_days),
        "days": entry_days.astype(np.int32),
        "disease_counts": np.bincount(disease_patient, minlength=patient_count).astype(np.int32),
        "disease_ticks": resolution.to_ticks(disease_days) + resolution.period_ticks,
    }


def _count_shared_patients(risk_set: RiskSet, rules: CohortRules) -> ArrayDict:
    """Count the patients with each code, and sparsely those with each two codes a < b, by stratum."""
    counts = np.zeros((rules.stratum_count, rules.category_count, rules.category_count, 2), np.int32)
    no_steps = np.zeros(len(risk_set.codes), np.int32)
    count_pairs(
        to_offsets(risk_set.history_lengths), risk_set.codes, no_steps, no_steps, risk_set.strata, counts
    )
    pair_cells = np.flatnonzero(counts[..., 1])
    entry_strata = np.repeat(risk_set.strata.astype(np.int64), risk_set.history_lengths)
    code_cells = entry_strata * rules.category_count + risk_set.codes
    code_counts = np.bincount(code_cells, minlength=rules.stratum_count * rules.category_count)
    return {
        "pair_cells": pair_cells.astype(np.int32),
        "pair_counts": counts.reshape(-1, 2)[pair_cells, 1],
        "code_counts": code_counts.reshape(rules.stratum_count, -1),
    }


def _sum_days_and_deaths(
    risk_set: RiskSet, intervals: FollowUpIntervals, is_at_risk: Array, rules: CohortRules
) -> ArrayDict:
    """Sum by stratum, sex and unit. Time is in days, regardless of the resolution of the diagnoses."""
    calendar = Calendar.from_span(rules.follow_up.span, DateResolution())
    shape = (rules.stratum_count, SEX_COUNT, calendar.unit_count)
    groups = risk_set.strata.astype(np.int64) * SEX_COUNT + risk_set.sexes
    periods = intervals.periods.select_patients(is_at_risk)
    days = np.zeros(np.prod(shape))
    for segments, cells in iter_segments(periods, groups[periods.patient], risk_set.births, calendar):
        days += np.bincount(cells, segments[:, STOP] - segments[:, START], len(days))
    died = intervals.died[is_at_risk]
    births = Births(risk_set.birth_years[died], risk_set.birthdays[died])
    death_units = calendar.find_units(intervals.death[is_at_risk][died], births)
    deaths = np.bincount(groups[died] * calendar.unit_count + death_units, minlength=len(days))
    return {"days": days.astype(np.int64).reshape(shape), "deaths": deaths.reshape(shape)}


def _build_risk_set(
    arrays: ArrayDict, rules: CohortRules, covariate_roles: tuple[str, ...]
) -> Iterator[Partition]:
    diagnoses, intervals = rules.decode_partition(arrays)
    reasons = _find_exclusion_reasons(diagnoses, intervals, rules)
    is_at_risk = reasons == 0
    resolution = rules.follow_up.resolution
    periods = intervals.periods.select_patients(is_at_risk)
    missed_days = intervals.missed_days[is_at_risk[intervals.periods.patient]]
    covariates, conflict_counts = decode_covariates(arrays, rules.lookups, covariate_roles)
    births = Births.from_days(intervals.birth[is_at_risk])
    risk_set = RiskSet(
        strata=rules.assign_strata(diagnoses)[is_at_risk],
        sexes=(diagnoses.sex[is_at_risk] % SEX_COUNT).astype(np.int8),
        covariates=covariates[is_at_risk],
        birth_years=births.year,
        birthdays=births.day,
        period_counts=np.bincount(periods.patient, minlength=len(births.year)).astype(np.int32),
        period_starts=resolution.to_start_ticks(periods.start),
        period_stops=resolution.to_stop_ticks(periods.stop),
        gap_bands=np.searchsorted(GAP_BAND_STARTS, missed_days, "right").astype(np.int8),
        **_build_histories(diagnoses, intervals, is_at_risk, rules),
    )
    record_counts = np.bincount(diagnoses.patient + 1, minlength=len(is_at_risk) + 1)[1:]
    summary = {
        "patient_counts": np.bincount(reasons, minlength=1 + len(EXCLUSION_LABELS)),
        "undiagnosed_count": np.array((record_counts[is_at_risk] == 0).sum()),
        "single_disease_count": np.array((risk_set.disease_counts == 1).sum()),
        "gap_patient_count": np.array((risk_set.period_counts > 1).sum()),
        "covariate_conflict_counts": conflict_counts,
        **_count_shared_patients(risk_set, rules),
        **_sum_days_and_deaths(risk_set, intervals, is_at_risk, rules),
    }
    yield Partition(risk_set.to_arrays(), summary)


@dataclass(frozen=True)
class Population:
    """Partitions of `RiskSet`, and their totals.

    `shared_counts[stratum, a, b]` counts the patients with both codes. `days` and `deaths` are by stratum,
    sex and unit. `patient_counts` has those at risk, and then those excluded for each of `EXCLUSION_LABELS`.
    """

    partitions: PartitionStore
    shared_counts: Array
    code_counts: Array
    days: Array
    deaths: Array
    patient_counts: Array
    undiagnosed_count: Array
    single_disease_count: Array
    gap_patient_count: Array
    covariate_conflict_counts: Array

    @property
    def death_rates(self) -> Array:
        """Deaths per day, by stratum, sex and unit."""
        return self.deaths / np.maximum(self.days, 1)

    def to_metadata(self) -> PopulationMetadata:
        return {
            "patients": int(self.patient_counts[0]),
            "left_out": dict(zip(EXCLUSION_LABELS, self.patient_counts[1:].tolist(), strict=True)),
            "undiagnosed": int(self.undiagnosed_count),
            "person_days": int(self.days.sum()),
        }


def build_population(registry: Registry[ValueMappings], rules: CohortRules, executor: Executor) -> Population:
    # The population has no index date: each patient contributes all of their eligible time.
    rules = replace(rules, eligibility=replace(rules.eligibility, at_index=False))
    build = partial(_build_risk_set, rules=rules, covariate_roles=tuple(registry.mappings.covariates))
    backend = executor.select_backend(Workload.DIAGNOSES, registry.event_count)
    partitions = backend.map_partitions(registry.partitions, build)
    shared_counts = np.zeros((rules.stratum_count, rules.category_count, rules.category_count), np.int32)
    totals: ArrayDict = {}
    for summary in partitions.iter_summaries():
        pair_cells = summary.pop("pair_cells")
        shared_counts.ravel()[pair_cells] += summary.pop("pair_counts")
        totals = {name: totals.get(name, 0) + counts for name, counts in summary.items()}
    return Population(partitions, shared_counts + shared_counts.swapaxes(1, 2), **totals)
