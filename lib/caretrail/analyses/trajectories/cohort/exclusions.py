"""Apply the exclusions of the cohort flow to one partition. The order of the calls is that of the flow."""

import numpy as np

from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import find_visits
from caretrail.arrays import Array
from caretrail.cohort_flow import RowSelection
from caretrail.ingest.diagnoses import Diagnoses
from caretrail.ingest.eligibility.criteria import EligibleTime
from caretrail.ingest.encoding import NO_CODE, NO_DAY, RARE_CODE, SUPPLEMENTARY_CODE, UNKNOWN_CODE
from caretrail.ingest.parsers.follow_up import INFINITE_DAY, FollowUpIntervals
from caretrail.ingest.parsers.labels import FEMALE, MALE


def select_usable_rows(diagnoses: Diagnoses, rules: CohortRules) -> RowSelection:
    selection = RowSelection(diagnoses.patient, len(diagnoses.ids))
    selection.exclude_rows("no_diagnosis", False)  # every step drops the patients who have no rows
    selection.exclude_rows("no_id", diagnoses.patient < 0)
    selection.exclude_patients("unlisted", ~diagnoses.is_listed)
    selection.exclude_rows("no_date", diagnoses.day == NO_DAY)
    selection.exclude_rows("secondary", ~diagnoses.primary & rules.primary_only)
    selection.exclude_rows("no_code", diagnoses.code == NO_CODE)
    selection.exclude_rows("unknown_code", diagnoses.code == UNKNOWN_CODE)
    selection.exclude_rows("supplementary", diagnoses.code == SUPPLEMENTARY_CODE)
    selection.exclude_rows("rare_code", diagnoses.code == RARE_CODE)
    return selection


def select_eligible_rows(
    selection: RowSelection,
    diagnoses: Diagnoses,
    intervals: FollowUpIntervals,
    eligible_time: EligibleTime,
    rules: CohortRules,
) -> None:
    """Keep the diagnoses in follow-up and in `eligible_time`, of the diseases that began in both.

    `intervals` must not be restricted to the eligible time, since the washout starts at entry.
    """
    usable_mask = selection.row_mask.copy()
    if rules.follow_up.has_enrolment_limits:
        # A coarse date stands for a period, any part of which may be in follow-up.
        period_bounds = rules.follow_up.resolution.get_period_bounds(diagnoses.day)
        is_enrolled = intervals.enrolment.find_overlaps(diagnoses.patient, *period_bounds)
        selection.exclude_rows("outside_follow_up", ~is_enrolled)
    eligible_time.exclude_rows(selection, diagnoses.patient, diagnoses.day)
    if rules.follow_up.has_enrolment_limits or eligible_time.periods_by_step:
        is_excluded = usable_mask & ~selection.row_mask
        selection.exclude_rows("prevalent", _find_rows_by_onset(diagnoses, usable_mask, is_excluded, rules))
    if rules.follow_up.washout_days:
        is_early = diagnoses.day < np.append(intervals.entry, 0)[diagnoses.patient]
        selection.exclude_rows("washout", _find_rows_by_onset(diagnoses, selection.row_mask, is_early, rules))


def select_index_patients(
    selection: RowSelection,
    diagnoses: Diagnoses,
    intervals: FollowUpIntervals,
    eligible_time: EligibleTime,
    rules: CohortRules,
) -> Array:
    """Keep the patients who are eligible at their first index diagnosis, and the window around it.

    Returns each patient's index date. No exclusion of a patient depends on a record after that date.
    """
    assert rules.index_codes is not None
    is_index = selection.row_mask & np.isin(diagnoses.code, rules.index_codes)
    index_days = np.full(len(diagnoses.ids), INFINITE_DAY, np.int32)
    np.minimum.at(index_days, diagnoses.patient[is_index], diagnoses.day[is_index])
    selection.exclude_patients("no_index", index_days == INFINITE_DAY)
    _exclude_unobserved_index_dates(selection, index_days, intervals, rules)
    eligible_time.exclude_patients(selection, index_days)
    select_eligible_rows(selection, diagnoses, intervals, EligibleTime({}), rules)

    row_index_days = np.append(index_days, 0)[diagnoses.patient]
    if rules.min_visits > 1:
        is_prior = selection.row_mask & (diagnoses.day <= row_index_days)
        visit_patients, _ = find_visits(diagnoses.patient[is_prior], diagnoses.day[is_prior])
        visit_counts = np.bincount(visit_patients, minlength=len(index_days))
        selection.exclude_patients("few_visits_at_index", visit_counts < rules.min_visits)
    days_before, days_after = rules.index_window
    is_early = diagnoses.day < row_index_days - days_before
    is_late = diagnoses.day > row_index_days + days_after
    began_early = _find_rows_by_onset(diagnoses, selection.row_mask, is_early, rules)
    selection.exclude_rows("outside_window", began_early | is_late)
    return index_days


def _exclude_unobserved_index_dates(
    selection: RowSelection, index_days: Array, intervals: FollowUpIntervals, rules: CohortRules
) -> None:
    patients = np.arange(len(index_days))
    period_bounds = rules.follow_up.resolution.get_period_bounds(index_days)
    is_observed = intervals.observed_periods.find_overlaps(patients, *period_bounds)
    if rules.follow_up.washout_days:
        is_observed &= index_days >= intervals.entry
    selection.exclude_patients("index_outside_follow_up", ~is_observed)


def exclude_unassigned_patients(selection: RowSelection, diagnoses: Diagnoses, rules: CohortRules) -> None:
    """Exclude the patients who have no stratum, or are held out."""
    selection.exclude_patients("unknown_sex", (diagnoses.sex == 0) & rules.by_sex)
    selection.exclude_patients("conflicting_sex", (diagnoses.sex == MALE | FEMALE) & rules.by_sex)
    if rules.levels:
        selection.exclude_patients("no_level", diagnoses.level < 0)
    if rules.holdout:
        selection.exclude_patients("held_out", rules.find_holdout_exclusions(diagnoses))


def _find_rows_by_onset(diagnoses: Diagnoses, row_mask: Array, is_marked: Array, rules: CohortRules) -> Array:
    """Among `row_mask`, mark all of a patient's rows of a disease if its first one `is_marked`."""
    is_match = np.zeros(len(row_mask), bool)
    if not (row_mask & is_marked).any():
        return is_match
    keys = diagnoses.patient[row_mask].astype(np.int64) * rules.category_count + diagnoses.code[row_mask]
    distinct_keys, inverse_index = np.unique(keys, return_inverse=True)
    days = diagnoses.day[row_mask]
    onset_days = np.full(len(distinct_keys), INFINITE_DAY, days.dtype)
    np.minimum.at(onset_days, inverse_index, days)
    has_marked_onset = np.zeros(len(distinct_keys), bool)
    has_marked_onset[inverse_index[is_marked[row_mask] & (days == onset_days[inverse_index])]] = True
    is_match[row_mask] = has_marked_onset[inverse_index]
    return is_match
