"""Common trajectories: divide the search evenly among shards, and collect their results."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.mining.search_size import check_search_size
from caretrail.analyses.trajectories.mining.shards import SearchPlan, route_histories, search_shard_or_raise
from caretrail.analyses.trajectories.settings import MethodSettings
from caretrail.arrays import Array
from caretrail.execution.executor import Executor
from caretrail.execution.thresholds import Workload

_SHARDS_PER_CORE = 2
_BYTES_PER_ENTRY = 36  # in a shard, including the copies that the shuffle makes
_MAX_ENTRIES_PER_FOLLOWER = 3  # an estimate of the entries shuffled for each follower of a first step


@dataclass(frozen=True)
class Trajectories:
    """One stratum's trajectories, sorted by descending support and then by codes."""

    codes: Array  # [trajectory, position]: category indices, padded with -1
    support: Array
    mean_days: Array  # [trajectory, step]

    @property
    def lengths(self) -> Array:
        return (self.codes >= 0).sum(axis=1)


def assign_shards(step_counts: Array, cutoffs: list[int], shard_count: int) -> tuple[Array, Array]:
    """Return the flat indices of the steps with enough support to start a trajectory, and their shards.

    Each shard gets consecutive steps of one stratum, with about equal total support. Splitting by step
    instead of by first code spreads a very common disease over several shards.
    """
    first_steps = np.flatnonzero(step_counts >= min(cutoffs[2:]))
    support = step_counts.ravel()[first_steps]
    strata = first_steps // step_counts[0].size
    totals = np.bincount(strata, support, len(step_counts))
    quotas = np.maximum(np.round(shard_count * totals / max(totals.sum(), 1)), 1)
    midpoints = np.cumsum(support) - support / 2 - (np.cumsum(totals) - totals)[strata]
    shards = (np.cumsum(quotas) - quotas)[strata] + midpoints * quotas[strata] // totals[strata]
    return first_steps, np.unique(shards, return_inverse=True)[1]


def _choose_shard_count(entry_counts: Array, follower_count: int, executor: Executor) -> int:
    """Return a shard count that keeps each shard within a task's memory. `entry_counts` is by stratum.

    A history is copied to every shard that owns one of its steps, so long histories go to nearly all shards,
    and more shards only add copies. If the largest stratum fits in a task, the copies are thus not counted.
    """
    capacity = executor.get_task_bytes() // _BYTES_PER_ENTRY
    fits_in_task = entry_counts.max() <= capacity
    entry_count = int(entry_counts.sum()) if fits_in_task else _MAX_ENTRIES_PER_FOLLOWER * follower_count
    return executor.get_task_count(min_count=-(-entry_count // capacity), per_core=_SHARDS_PER_CORE)


def plan_search(
    cohort: Cohort, settings: MethodSettings, executor: Executor, allowed_steps: Array | None = None
) -> tuple[SearchPlan, int]:
    """Return the plan, and the total support of its first steps."""
    step_counts = cohort.step_counts if allowed_steps is None else cohort.step_counts * allowed_steps
    follower_count = int(step_counts[step_counts >= min(settings.cutoffs[2:])].sum())
    shard_count = _choose_shard_count(cohort.prevalence.sum(axis=1), follower_count, executor)
    plan = SearchPlan(
        step_counts.shape,
        *assign_shards(step_counts, settings.cutoffs, shard_count),
        cutoffs=np.array(settings.cutoffs),
        max_trajectories=settings.max_trajectories,
        max_work=settings.max_steps or 2_000_000_000 + 5_000 * int(cohort.patient_counts.sum()),
        gaps=cohort.rules.gaps,
        allowed_steps=None if allowed_steps is None else np.flatnonzero(allowed_steps),
    )
    plan.check_limits(0, follower_count)
    return plan, follower_count


def match_trajectories(
    cohort: Cohort, settings: MethodSettings, executor: Executor, allowed_steps: Array | None
) -> list[Trajectories]:
    """Find each stratum's common trajectories. The mask `allowed_steps[stratum, a, b]` restricts steps."""
    plan, follower_count = plan_search(cohort, settings, executor, allowed_steps)
    check_search_size(cohort, plan, executor)
    rows_by_stratum = [[np.zeros((0, 1 + 2 * settings.max_length), np.int64)] for _ in cohort.strata]
    if plan.shard_count:
        backend = executor.select_backend(Workload.DIAGNOSIS_PAIRS, follower_count)
        route = partial(route_histories, plan=plan)
        shards = backend.shuffle(
            [cohort.histories], route, partial(search_shard_or_raise, plan=plan), plan.shard_count
        )
        plan.check_limits(*shards.sum_summaries()["totals"])
        for shard in shards.iter_data():
            rows_by_stratum[int(shard["stratum"])].append(shard["rows"])
    return [_sort_trajectories(np.concatenate(rows), settings.max_length) for rows in rows_by_stratum]


def _sort_trajectories(rows: Array, max_length: int) -> Trajectories:
    """Sort and unpack the rows of `search_common_trajectories`."""
    rows = rows[np.lexsort((*rows[:, max_length:0:-1].T, -rows[:, 0]))]
    support, codes, day_sums = np.split(rows, [1, 1 + max_length], axis=1)
    return Trajectories(codes, support[:, 0], np.diff(day_sums) / support)
