"""The executor task that turns a partition of diagnoses into history vectors and partial counts."""

from collections.abc import Iterator

import numpy as np

from caretrail.analyses.trajectories.cohort.characteristics import build_histograms
from caretrail.analyses.trajectories.cohort.death_step import append_deaths
from caretrail.analyses.trajectories.cohort.exclusions import (
    exclude_unassigned_patients,
    select_eligible_rows,
    select_index_patients,
    select_usable_rows,
)
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import find_onsets, find_visits, sort_by_day, to_offsets
from caretrail.analyses.trajectories.cohort.years import count_patients_by_year
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition
from caretrail.ingest.diagnoses import decode_diagnoses
from caretrail.ingest.encoding import pack_ids
from caretrail.kernels.histories import count_pairs, count_transitions, find_later_entries

IMPOSSIBLE_DATE_KINDS = ("before_birth", "after_death", "two_births", "two_deaths")
"""The summary's entries that count diagnoses outside a lifetime, and patients with conflicting dates."""


def build_histories(arrays: ArrayDict, rules: CohortRules) -> Iterator[Partition]:
    """Yield the histories in the layout of `kernels.histories`, with each patient's id and follow-up."""
    diagnoses = decode_diagnoses(arrays, rules.lookups)
    intervals = rules.follow_up.decode_intervals(arrays, rules.lookups)
    eligible_time = rules.eligibility.find_eligible_time(arrays, intervals)
    patient_count = len(diagnoses.ids)
    selection = select_usable_rows(diagnoses, rules)
    row_mask = selection.row_mask  # each exclusion updates it in place
    period_starts, period_stops = rules.follow_up.resolution.get_period_bounds(diagnoses.day[row_mask])
    row_patients = diagnoses.patient[row_mask]
    is_after_death = np.zeros(len(row_mask), bool)
    is_after_death[row_mask] = period_starts > intervals.death[row_patients]
    summary = {
        "before_birth": (period_stops <= intervals.birth[row_patients]).sum(),
        "after_death": is_after_death.sum(),
        "two_births": intervals.conflicts["birth"].sum(),
        "two_deaths": intervals.conflicts["death"].sum(),
    }
    if rules.death_code is not None:
        selection.exclude_rows("after_death", is_after_death)
    index_days = None
    if rules.index_codes is None:
        select_eligible_rows(selection, diagnoses, intervals, eligible_time, rules)
    else:
        index_days = select_index_patients(selection, diagnoses, intervals, eligible_time, rules)
    visit_patients, visit_days = find_visits(diagnoses.patient[row_mask], diagnoses.day[row_mask])
    visit_counts = np.bincount(visit_patients, minlength=patient_count)
    if index_days is None:
        selection.exclude_patients("few_visits", visit_counts < rules.min_visits)
    exclude_unassigned_patients(selection, diagnoses, rules)
    members = np.flatnonzero(selection.patient_mask)

    onsets = find_onsets(diagnoses.patient[row_mask], diagnoses.code[row_mask], diagnoses.day[row_mask])
    patient, day, code = sort_by_day(*onsets)
    # The time before the visit that qualifies a patient for the cohort is immortal time.
    if index_days is None:
        intervals = eligible_time.clip_follow_up(intervals)
        qualifying_days = visit_days[to_offsets(visit_counts)[members] + rules.min_visits - 1]
    else:
        intervals = intervals._replace(periods=intervals.periods.clip_dates(index_days, intervals.exit))
        qualifying_days = index_days[members]
    periods = intervals.periods.select_patients(selection.patient_mask)
    periods = periods.clip_dates(qualifying_days, intervals.exit[members])
    histories = {
        "offsets": to_offsets(np.bincount(patient, minlength=patient_count)[members]),
        "codes": code.astype(np.int16),
        "days": day.astype(np.int32),
        "strata": rules.assign_strata(diagnoses)[members],
        "birth": intervals.birth[members],
        "period_patients": periods.patient.astype(np.int32),
        "period_starts": periods.start.astype(np.int32),
        "period_stops": periods.stop.astype(np.int32),
        "died": intervals.died[members],
        "sex": diagnoses.sex[members].astype(np.int8),
    }
    has_two_deaths = intervals.conflicts["death"][members]
    summary["histograms"] = build_histograms(
        histories,
        histories["days"][histories["offsets"][:-1]] if index_days is None else index_days[members],
        visit_counts[members],
        intervals.followed_days[members],
        has_two_deaths,
        rules.stratum_count,
    )
    if rules.needs_code_counts and rules.needs_year_counts:
        summary["year_counts"] = count_patients_by_year(histories["offsets"], histories["days"])
    if rules.death_code is not None:
        is_step = intervals.died
        if index_days is not None:
            is_step &= intervals.death <= index_days + rules.index_window[1]
        histories |= _add_death_steps(histories, is_step[members], intervals.death[members], rules.death_code)
    if rules.needs_code_counts:
        summary |= _count_codes(histories, rules)
    yield Partition(histories | pack_ids(diagnoses.ids.take(members)), summary | selection.summary)


def _add_death_steps(histories: ArrayDict, died: Array, death_days: Array, death_code: int) -> ArrayDict:
    patient = np.repeat(np.arange(len(died)), np.diff(histories["offsets"]))
    _, days, codes = append_deaths(
        patient, histories["days"], histories["codes"], died, death_days, death_code
    )
    return {"offsets": histories["offsets"] + to_offsets(died), "days": days, "codes": codes}


def _count_codes(histories: ArrayDict, rules: CohortRules) -> ArrayDict:
    """Count the patients by code, by pair and by transition. The last two are sparse, with flat indices."""
    offsets, codes, days, strata = (histories[name] for name in ("offsets", "codes", "days", "strata"))
    shape = (rules.stratum_count, rules.category_count, rules.category_count)
    pair_counts = np.zeros((*shape, 2), np.int32)
    count_pairs(offsets, codes, *rules.gaps.find_successor_ranges(offsets, days), strata, pair_counts)
    transition_counts = np.zeros(shape, np.int32)
    day_sums = np.zeros(shape, np.int64)
    next_entries = find_later_entries(offsets, days, 1)
    count_transitions(offsets, codes, days, next_entries, strata, transition_counts, day_sums)
    pair_cells = np.flatnonzero(pair_counts).astype(np.int32)
    transition_cells = np.flatnonzero(transition_counts).astype(np.int32)
    code_cells = np.repeat(strata.astype(np.int64), np.diff(offsets)) * rules.category_count + codes
    return {
        "prevalence": np.bincount(code_cells, minlength=rules.stratum_count * rules.category_count).reshape(
            shape[:2]
        ),
        "pair_cells": pair_cells,
        "pair_counts": pair_counts.ravel()[pair_cells],
        "transition_cells": transition_cells,
        "transition_counts": transition_counts.ravel()[transition_cells],
        "transition_day_sums": day_sums.ravel()[transition_cells],
    }
