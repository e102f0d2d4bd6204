"""Kaplan-Meier curves in a landmark design: groups are fixed on one date, and followed from it."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.mortality.exposure import ExposureRules
from caretrail.analyses.trajectories.mortality.schema import (
    CLUSTER,
    COHORT,
    EARLIER_STEPS,
    EXPOSED,
    TRAJECTORY,
)
from caretrail.analyses.trajectories.mortality.subjects import SUBJECT_KEYS, StateQuery, build_comparisons
from caretrail.analyses.trajectories.study import Study
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.kernels.hazards import list_state_onsets
from caretrail.kernels.histories import build_child_table

_MAX_SUBJECTS = {TRAJECTORY: 4, CLUSTER: 2}
_LANDMARK_QUANTILE = 1 / 3  # of the deaths; a later landmark has more exposed patients, but fewer deaths


def choose_landmark(daily_deaths: Array, start_day: int) -> int:
    """Return the first day of the month in which the cohort reaches `_LANDMARK_QUANTILE` of its deaths."""
    day = start_day + np.searchsorted(daily_deaths.cumsum(), _LANDMARK_QUANTILE * daily_deaths.sum())
    month_starts, _ = DateResolution("month").get_period_bounds(np.array([day]))
    return max(int(month_starts[0]), start_day)


def select_leading_subjects(ratios: pd.DataFrame) -> pd.DataFrame:
    """Rank by `raised` and `supported`, and then by the lower limit of the excess over the earlier steps."""
    rows = ratios[(ratios["reference"] == EARLIER_STEPS) & ratios["hr"].notna()]
    excess = (rows["deaths"] * (1 - 1 / rows["lower"])).clip(lower=0)
    rows = rows.assign(excess=excess).sort_values(
        ["raised", "supported", "excess", "deaths"], ascending=False
    )
    is_leading = rows.groupby("subject").cumcount() < rows["subject"].map(_MAX_SUBJECTS).astype(int)
    return rows[is_leading].reset_index(drop=True)[[*SUBJECT_KEYS, "source_index"]]


def _count_exits(
    arrays: ArrayDict, rules: ExposureRules, landmark: int, query: StateQuery
) -> Iterator[Partition]:
    """Count the exits by `[comparison, is reference, days since landmark, is death]`."""
    trie, states = query
    periods, ends_in_death = rules.select_follow_up(arrays)
    is_followed = (periods.start <= landmark) & (landmark < periods.stop)
    histories = rules.build_histories(arrays["offsets"], arrays["codes"], arrays["days"], arrays["strata"])
    patients = periods.patient[is_followed].astype(np.int64)
    state_count = int(states.max()) + 1
    onsets = np.empty((len(patients) * state_count, 3), np.int32)
    _, row_count = list_state_onsets(
        patients, histories, trie, build_child_table(*trie[:2]), state_count, onsets
    )
    patient_indices, entered_states, onset_days = onsets[:row_count].T
    is_in_state = np.zeros((len(patients), state_count), bool)
    is_in_state[patient_indices, entered_states] = onset_days <= landmark
    exit_cells = 2 * (periods.stop[is_followed] - 1 - landmark) + ends_in_death[is_followed]
    counts = [
        np.bincount(exit_cells[mask], minlength=2 * (rules.death_span[1] - landmark))
        for exposed, base, subset in states
        for mask in (is_in_state[:, exposed], is_in_state[:, base] & ~is_in_state[:, subset])
    ]
    yield Partition({}, {"exits": np.array(counts, np.int32).reshape(len(states), 2, -1, 2)})


def _estimate_curve(exits: Array) -> pd.DataFrame:
    days = np.flatnonzero(exits.any(axis=1))
    censored, deaths = exits[days].T
    at_risk = (censored + deaths)[::-1].cumsum()[::-1]
    survival = np.cumprod(1 - deaths / at_risk)
    return pd.DataFrame(
        {"day": days + 1, "at_risk": at_risk, "deaths": deaths, "censored": censored, "survival": survival}
    )


def estimate_curves(
    study: Study, subjects: pd.DataFrame, rules: ExposureRules, landmark: int
) -> pd.DataFrame:
    """Return the rows of `mortality_curves` for `subjects`, which must be trajectories or clusters."""
    _, query = build_comparisons(study, subjects)
    count = partial(_count_exits, rules=rules, landmark=landmark, query=query)
    backend = study.cohort.select_backend(study.context.executor)
    exits = backend.map_partitions(study.cohort.histories, count).sum_summaries()["exits"]
    against_cohort, against_earlier_steps = np.split(exits, 2)
    exits_by_group = {
        EXPOSED: against_cohort[:, 0],
        EARLIER_STEPS: against_earlier_steps[:, 1],
        COHORT: against_cohort[:, 1],
    }
    curves = [
        _estimate_curve(group_exits[index]).assign(group=group, subject_index=index)
        for index in range(len(subjects))
        for group, group_exits in exits_by_group.items()
    ]
    return pd.concat(curves, ignore_index=True).join(subjects, on="subject_index")
