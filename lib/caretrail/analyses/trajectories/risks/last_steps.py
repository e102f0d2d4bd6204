"""Test whether a trajectory's earlier steps matter to its last step, or it is merely overlapping pairs.

For a trajectory … → y → z, the population is everyone after their y, and the outcome is z. The exposure is
having reached y by the trajectory's earlier steps. The cells are those of the adjusted rate ratios.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.cohort.vectors import GapLimits, to_offsets
from caretrail.analyses.trajectories.mining.trie import Trie
from caretrail.analyses.trajectories.risks.design import Estimator
from caretrail.analyses.trajectories.risks.estimates import compute_estimates
from caretrail.analyses.trajectories.risks.risk_set import RiskSet
from caretrail.analyses.trajectories.risks.segments import Calendar
from caretrail.analyses.trajectories.risks.sharding import Aggregation
from caretrail.analyses.trajectories.risks.steps import AdjustedRisks
from caretrail.analyses.trajectories.risks.sums import SUM_COUNT, PairList, compute_sums
from caretrail.arrays import Array
from caretrail.ingest.parsers.follow_up import INFINITE_DAY
from caretrail.kernels.person_time import find_completions
from caretrail.stats.multiplicity import compute_log10_q


class _LastSteps(NamedTuple):
    """One stratum's trajectories. `prefixes` is a trie of all but their last steps, which are `outcomes`."""

    prefixes: Trie
    outcomes: Array

    @classmethod
    def from_codes(cls, codes: Array) -> "_LastSteps":
        last_steps = (np.arange(len(codes)), (codes >= 0).sum(axis=1) - 1)
        prefix_codes = codes.copy()
        prefix_codes[last_steps] = -1
        return cls(Trie.from_trajectories(1, np.zeros(len(codes), np.int64), prefix_codes), codes[last_steps])


def _replace_histories(
    risk_set: RiskSet, outcomes: Array, exposed_patients: Array, exposure_codes: Array
) -> RiskSet:
    """Keep only the `outcomes`, numbered from 0, and prepend exposures that apply from the start."""
    is_outcome = np.isin(risk_set.codes, outcomes, kind="table")
    entry_patients = np.repeat(np.arange(len(risk_set.strata)), risk_set.history_lengths)
    patient = np.concatenate([exposed_patients, entry_patients[is_outcome]])
    codes = np.concatenate([exposure_codes, np.searchsorted(outcomes, risk_set.codes[is_outcome])])
    exposure_times = np.full(len(exposure_codes), -INFINITE_DAY, np.int32)
    ticks = np.concatenate([exposure_times, risk_set.ticks[is_outcome]])
    days = np.concatenate([exposure_times, risk_set.days[is_outcome]])
    order = np.argsort(patient, kind="stable")
    lengths = np.bincount(patient, minlength=len(risk_set.strata))
    return replace(
        risk_set, history_lengths=lengths, codes=codes[order], ticks=ticks[order], days=days[order]
    )


def _restrict_periods(risk_set: RiskSet, min_start: Array, max_stop: Array) -> RiskSet:
    patient = risk_set.periods.patient
    return replace(
        risk_set,
        period_starts=np.maximum(risk_set.period_starts, min_start[patient]),
        period_stops=np.minimum(risk_set.period_stops, max_stop[patient]),
    )


def _sum_last_steps(
    risk_set: RiskSet,
    stratum: int,
    owns_unit: Array,
    tests: list[_LastSteps],
    estimator: Estimator,
    lags: tuple[int, int],
    calendar: Calendar,
) -> Array:
    trie, outcomes = tests[stratum]
    sums = np.zeros((SUM_COUNT, len(outcomes)), np.int64)
    offsets = to_offsets(risk_set.history_lengths)
    is_prefix = trie.scatter_to_nodes(np.ones(len(outcomes), bool), False)
    next_ranges = GapLimits(*lags).find_successor_ranges(offsets, risk_set.ticks)
    matches = find_completions(
        offsets, risk_set.codes, *next_ranges, trie.node_codes, trie.child_offsets, is_prefix
    )
    completed_entries, completed_nodes = np.divmod(matches, len(trie.node_codes))
    completed_codes = trie.node_codes[completed_nodes]
    entry_patients = np.repeat(np.arange(len(risk_set.strata), dtype=np.int32), risk_set.history_lengths)
    code_counts = np.bincount(risk_set.codes, minlength=trie.node_codes.max() + 1)
    entries_by_code = np.split(np.argsort(risk_set.codes, kind="stable"), np.cumsum(code_counts))
    penultimate_codes = trie.node_codes[trie.terminal_nodes]
    for code in np.unique(penultimate_codes):
        rows = np.flatnonzero(penultimate_codes == code)
        nodes, exposure_index = np.unique(trie.terminal_nodes[rows], return_inverse=True)
        outcome_codes, outcome_index = np.unique(outcomes[rows], return_inverse=True)
        is_listed = np.zeros((len(outcome_codes), len(outcome_codes) + len(nodes)), bool)
        is_listed[outcome_index, len(outcome_codes) + exposure_index] = True
        pairs = PairList.from_mask(is_listed)

        entries = entries_by_code[code]
        onsets = risk_set.ticks[entries]
        patients = risk_set.take_patients(entry_patients[entries])
        patients = _restrict_periods(patients, onsets + lags[0], onsets + lags[1] + 1)
        exposures = np.flatnonzero(completed_codes == code)
        exposed_patients = np.searchsorted(entries, completed_entries[exposures])
        exposure_codes = len(outcome_codes) + np.searchsorted(nodes, completed_nodes[exposures])
        patients = _replace_histories(patients, outcome_codes, exposed_patients, exposure_codes)
        pair_sums = compute_sums(patients, pairs, estimator, (1, 2 * INFINITE_DAY), calendar, owns_unit)
        sums[:, rows] = pair_sums[:, pairs.index_matrix[outcome_index, len(outcome_codes) + exposure_index]]
    return sums


def plan_last_steps(risks: AdjustedRisks, codes_by_stratum: list[Array]) -> Aggregation | None:
    """Plan the sums for any trajectories of three or more steps, given by stratum as padded codes."""
    if not any(map(len, codes_by_stratum)):
        return None
    compute = partial(
        _sum_last_steps,
        tests=list(map(_LastSteps.from_codes, codes_by_stratum)),
        estimator=replace(risks.design.estimators["adjusted"], has_totals=True),
        lags=risks.lags,
        calendar=risks.calendar,
    )
    return Aggregation(compute)


def estimate_last_steps(
    sums: dict[int, Array], risks: AdjustedRisks, codes_by_stratum: list[Array], fdr: float
) -> pd.DataFrame:
    """Return the estimates of `last_steps`, from the totals of `plan_last_steps`."""
    is_robust = risks.design.estimators["adjusted"].by_disease_count
    frames = []
    for stratum, codes in enumerate(codes_by_stratum):
        stratum_sums = sums.get(stratum, np.zeros((SUM_COUNT, len(codes)), np.int64))
        estimates = compute_estimates(stratum_sums, is_robust=is_robust)
        raised_log10_p = np.where(estimates["rr"] > 1, estimates["log10_p"], 0)
        estimates["log10_q"] = compute_log10_q(raised_log10_p, len(codes))
        frames.append(estimates.assign(raised=estimates["log10_q"] < np.log10(fdr)))
    column_names = {"exposed_events": "events_with", "unexposed_events": "events_without"}
    return pd.concat(frames, ignore_index=True).rename(columns=column_names)
