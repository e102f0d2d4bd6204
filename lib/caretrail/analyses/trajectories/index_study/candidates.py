"""The executor task that reduces a partition to its candidates for matching, and routes them to shards.

A diagnosis is dated to the last day of the period that its date stands for. With coarse dates, follow-up
therefore starts after the index diagnosis's period, and only a period observed to its end adds an event.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from caretrail.analyses.trajectories.cohort.random_draws import hash_ids
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import find_onsets, sort_by_day
from caretrail.analyses.trajectories.index_study.patient_columns import PatientColumn
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition
from caretrail.ingest.diagnoses import Diagnoses
from caretrail.ingest.encoding import NO_DAY, pack_ids, unpack_ids
from caretrail.ingest.parsers.covariates import decode_covariates
from caretrail.ingest.parsers.follow_up import INFINITE_DAY, FollowUpIntervals, get_calendar_year
from caretrail.ingest.parsers.periods import Periods
from caretrail.stats.splitmix import mix_bits

EXCLUSION_LABELS = {
    "unlisted": "Not in the table of patients",
    "no_stratum": "In no stratum",
    "held_out": "Held out",
    "no_birth": "No date of birth, or two",
    "no_time": "No eligible time",
    "prevalent": "First diagnosed before their eligible time",
    "not_eligible": "First diagnosed after their eligible time, or in a gap",
    "unmatched": "No comparator",
}
"""Why a patient with the index disease has no matched set. The last is known only after matching."""
_RAGGED_COLUMNS = {
    "history_lengths": ("codes", "days"),
    "period_counts": ("period_starts", "period_stops", "enrolment_starts", "enrolment_stops"),
}
_SHARD_KEY_BITS = 16


@dataclass(frozen=True)
class MatchingRules:
    """The settings of matching, resolved against one registry."""

    cohort: CohortRules
    index_codes: Array
    covariate_roles: tuple[str, ...]
    columns: list[PatientColumn]
    comparator_count: int
    max_follow_up_days: int
    death_span: tuple[int, int]  # the first day that deaths cover, and the day after the last


def _list_first_diagnoses(
    diagnoses: Diagnoses, birth: Array, rules: CohortRules
) -> tuple[Array, Array, Array]:
    is_used = (diagnoses.patient >= 0) & (diagnoses.day != NO_DAY) & (diagnoses.code >= 0)
    rows = np.flatnonzero(is_used & (diagnoses.primary | (not rules.primary_only)))
    days = rules.follow_up.resolution.get_period_bounds(diagnoses.day[rows])[1] - 1
    is_possible = days >= birth[diagnoses.patient[rows]]
    rows = rows[is_possible]
    return sort_by_day(*find_onsets(diagnoses.patient[rows], diagnoses.code[rows], days[is_possible]))


def _find_matchable_periods(intervals: FollowUpIntervals, rules: CohortRules) -> Periods:
    """Start each eligible period on the last day of the first calendar period that it covers in full."""
    get_bounds = rules.follow_up.resolution.get_period_bounds
    periods = intervals.periods
    starts = get_bounds(get_bounds(periods.start - 1)[1])[1] - 1
    return periods._replace(start=starts).select_rows(starts < periods.stop)


def _find_enrolment(periods: Periods, arrays: ArrayDict, rules: CohortRules) -> Periods:
    """Return the period of continuous observation that contains each eligible period.

    Eligibility applies on the index date. To end follow-up with it would censor at an age limit, or at an
    excluded diagnosis.
    """
    observed = replace(rules.follow_up, washout_days=0).decode_intervals(arrays, rules.lookups).periods
    observed_keys, keys = (
        rows.patient.astype(np.int64) * 4 * INFINITE_DAY + rows.start for rows in (observed, periods)
    )
    return observed.select_rows(np.searchsorted(observed_keys, keys, "right") - 1)


def _hash_cells(columns: list[Array]) -> Array:
    """Return a 64-bit key for each combination of matching variables, which is the same in any partition."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = mix_bits(keys + np.uint64(0x9E3779B97F4A7C15) + column.astype(np.uint64))
    return keys


def select_candidates(candidates: ArrayDict, mask: Array) -> ArrayDict:
    """Select patients from arrays that are by patient, except for the ids and `_RAGGED_COLUMNS`."""
    selected = pack_ids(unpack_ids(candidates).take(np.flatnonzero(mask)))
    for lengths, names in _RAGGED_COLUMNS.items():
        row_mask = np.repeat(mask, candidates[lengths])
        selected |= {name: candidates[name][row_mask] for name in names}
    return selected | {name: array[mask] for name, array in candidates.items() if name not in selected}


def build_candidates(arrays: ArrayDict, rules: MatchingRules) -> Iterator[Partition]:
    """Yield everyone who may be an index patient or a comparator. Histories omit the index disease."""
    cohort = rules.cohort
    diagnoses, intervals = cohort.decode_partition(arrays)
    patient_count = len(diagnoses.ids)
    patient, days, codes = _list_first_diagnoses(diagnoses, intervals.birth, cohort)
    is_index_code = np.isin(codes, rules.index_codes)
    index_days = np.full(patient_count, INFINITE_DAY, np.int64)
    np.minimum.at(index_days, patient[is_index_code], days[is_index_code])

    periods = _find_matchable_periods(intervals, cohort)
    period_index_days = index_days[periods.patient]
    has_index_day = (periods.start <= period_index_days) & (period_index_days < periods.stop)
    is_incident = np.bincount(periods.patient[has_index_day], minlength=patient_count) > 0
    has_earlier_time = np.bincount(periods.patient, periods.start <= period_index_days, patient_count) > 0
    period_counts = np.bincount(periods.patient, minlength=patient_count)
    strata = cohort.assign_strata(diagnoses)
    has_birth = intervals.birth != NO_DAY
    exclusions = [
        ~diagnoses.is_listed,
        strata < 0,
        cohort.find_holdout_exclusions(diagnoses) if cohort.holdout else False,
        ~has_birth & ("birth_date" in cohort.follow_up.known_roles),
        period_counts == 0,
        ~has_earlier_time,
    ]
    is_candidate = ~np.select(exclusions, [True] * len(exclusions), False)
    reasons = np.select([*exclusions, ~is_incident], list(range(1, len(EXCLUSION_LABELS))))

    birth_years = get_calendar_year(np.where(has_birth, intervals.birth, 0))
    covariates, _ = decode_covariates(arrays, cohort.lookups, rules.covariate_roles)
    enrolment = _find_enrolment(periods, arrays, cohort)
    candidates = {
        "cells": _hash_cells([strata, diagnoses.sex, birth_years, *covariates.T]),
        "id_hashes": hash_ids(diagnoses.ids),
        "strata": strata,
        "sexes": diagnoses.sex.astype(np.int8),
        "birth_days": intervals.birth,
        "death_days": intervals.death,
        "index_days": index_days.astype(np.int32),
        "history_lengths": np.bincount(patient[~is_index_code], minlength=patient_count).astype(np.int32),
        "codes": codes[~is_index_code].astype(np.int16),
        "days": days[~is_index_code].astype(np.int32),
        "period_counts": period_counts.astype(np.int32),
        "period_starts": periods.start.astype(np.int32),
        "period_stops": periods.stop.astype(np.int32),
        "enrolment_starts": enrolment.start.astype(np.int32),
        "enrolment_stops": enrolment.stop.astype(np.int32),
        **{column.role: column.decode_indices(arrays) for column in rules.columns},
        **pack_ids(diagnoses.ids),
    }
    summary = {
        "reason_counts": np.bincount(reasons[index_days < INFINITE_DAY], minlength=len(EXCLUSION_LABELS)),
        "row_count": np.array(patient_count + len(codes)),
    }
    yield Partition(select_candidates(candidates, is_candidate), summary)


def route_candidates(candidates: ArrayDict, shard_count: int) -> Iterator[tuple[int, ArrayDict]]:
    """Split by ranges of the cell's key, so that the order of the sets does not depend on `shard_count`."""
    prefixes = (candidates["cells"] >> np.uint64(64 - _SHARD_KEY_BITS)).astype(np.int64)
    shards = prefixes * shard_count >> _SHARD_KEY_BITS
    for shard in np.unique(shards).tolist():
        yield shard, select_candidates(candidates, shards == shard)
