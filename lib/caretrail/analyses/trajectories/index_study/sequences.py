"""Choose the diseases and sequences to compare, from both arms pooled.

A sequence that was chosen for being common in one arm would look raised in it. For the same reason, a
comparator counts once, however many sets they are in.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import to_offsets
from caretrail.analyses.trajectories.index_study.matched_sets import MatchedSets
from caretrail.analyses.trajectories.mining.matching import assign_shards
from caretrail.analyses.trajectories.mining.shards import SearchPlan, route_histories, search_shard_or_raise
from caretrail.analyses.trajectories.settings import MethodSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import PartitionStore
from caretrail.execution.thresholds import Workload
from caretrail.ingest.parsers.follow_up import INFINITE_DAY
from caretrail.kernels.histories import count_pairs
from caretrail.stats.sparse_counts import SparseCounts

_BYTES_PER_FOLLOWER = 100  # of a first step, in the shards of the search


class Hypotheses(NamedTuple):
    """`sequences` is [sequence, position], padded with -1. `error` is the search's limit error, if any."""

    diseases: Array
    sequences: Array
    error: str | None


def build_pooled_histories(
    sets: MatchedSets, candidates: ArrayDict, rules: CohortRules
) -> tuple[ArrayDict, ArrayDict]:
    """Return a history for each patient and arm, which spans all their follow-up in it, and their counts."""
    patient_count = len(candidates["history_lengths"])
    keys = (sets.arms, sets.patients)
    first_days = np.full((2, patient_count), INFINITE_DAY, np.int32)
    np.minimum.at(first_days, keys, sets.repeat_by_member(sets.days))
    stop_days = np.full((2, patient_count), -INFINITE_DAY, np.int32)
    np.maximum.at(stop_days, keys, sets.stops)
    entry_patients = np.repeat(np.arange(patient_count), candidates["history_lengths"])
    days = candidates["days"]
    arms, entries = np.nonzero((first_days[:, entry_patients] < days) & (days < stop_days[:, entry_patients]))
    lengths = np.bincount(arms * patient_count + entry_patients[entries])
    offsets = to_offsets(lengths[lengths > 0])
    codes = candidates["codes"][entries]
    strata = np.zeros(len(offsets) - 1, np.int16)

    counts = np.zeros((1, rules.category_count, rules.category_count, 2), np.int32)
    count_pairs(offsets, codes, *rules.gaps.find_successor_ranges(offsets, days[entries]), strata, counts)
    step_counts = counts[..., 0].ravel()
    steps = np.flatnonzero(step_counts)
    summary = SparseCounts(steps, step_counts[steps]).to_arrays("step")
    summary["code_counts"] = np.bincount(codes, minlength=rules.category_count)
    return {"offsets": offsets, "codes": codes, "days": days[entries], "strata": strata}, summary


def _mine_sequences(
    shards: PartitionStore,
    rules: CohortRules,
    settings: MethodSettings,
    member_count: int,
    executor: Executor,
) -> Array:
    cutoffs = settings.cutoffs[1:]  # the index disease is the first step
    max_length = len(cutoffs) - 1
    rows = [np.zeros((0, 1 + 2 * max_length), np.int64)]
    step_counts = np.zeros((1, rules.category_count, rules.category_count), np.int64)
    steps = SparseCounts.from_summaries(shards.iter_summaries(), "step")
    step_counts.ravel()[steps.keys] = steps.counts
    follower_count = int(step_counts[step_counts >= min(cutoffs[2:])].sum()) if max_length > 1 else 0
    if follower_count:
        min_shard_count = -(-follower_count * _BYTES_PER_FOLLOWER // executor.get_task_bytes())
        plan = SearchPlan(
            step_counts.shape,
            *assign_shards(step_counts, cutoffs, executor.get_task_count(min_count=min_shard_count)),
            cutoffs=np.array(cutoffs),
            max_trajectories=settings.max_trajectories,
            max_work=settings.max_steps or 2_000_000_000 + 5_000 * member_count,
            gaps=rules.gaps,
        )
        backend = executor.select_backend(Workload.DIAGNOSIS_PAIRS, follower_count)
        search = partial(search_shard_or_raise, plan=plan)
        results = backend.shuffle([shards], partial(route_histories, plan=plan), search, plan.shard_count)
        plan.check_limits(*results.sum_summaries()["totals"])
        rows += [result["rows"] for result in results.iter_data()]
    sequences = np.concatenate(rows)[:, 1 : 1 + max_length]
    return sequences[np.lexsort(sequences.T[::-1])]


def choose_hypotheses(
    shards: PartitionStore,
    rules: CohortRules,
    settings: MethodSettings,
    member_count: int,
    executor: Executor,
) -> Hypotheses:
    """Return the common diseases and sequences. A search over its limits costs only the sequences."""
    code_counts = sum(summary["code_counts"] for summary in shards.iter_summaries())
    diseases = np.flatnonzero(code_counts >= settings.cutoffs[2])
    try:
        return Hypotheses(diseases, _mine_sequences(shards, rules, settings, member_count, executor), None)
    except InputError as error:
        return Hypotheses(diseases, np.zeros((0, 1), np.int64), str(error))
