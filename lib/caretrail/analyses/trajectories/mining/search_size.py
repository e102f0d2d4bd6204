"""Reject a search for trajectories early if a sample of its first steps predicts far more than a limit."""

from dataclasses import replace
from functools import partial

import numpy as np

from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.mining.shards import SearchPlan, route_histories, search_shard
from caretrail.arrays import ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition

_SAMPLE_SIZE = 16
_MARGIN = 4
_MIN_FIRST_STEPS = 1000  # with fewer, the sample would cost about as much as the search


def _measure_shard(shard: int, fragments: list[ArrayDict], plan: SearchPlan, budgets: list[int]) -> Partition:
    return Partition({}, search_shard(shard, fragments, replace(plan, max_work=budgets[shard])).summary)


def check_search_size(cohort: Cohort, plan: SearchPlan, executor: Executor) -> None:
    """Raise `InputError` if three quarters of the sample each predict `_MARGIN` times a limit of `plan`.

    First steps are drawn in proportion to their support, so each gives an unbiased estimate of the
    complete search. By Markov's inequality, a search within a limit is rejected with probability under
    0.0002. The sample is skipped unless the histories are long enough to approach `plan.max_work`.
    """
    support = cohort.step_counts.ravel()[plan.first_steps]
    mean_history_length = cohort.prevalence.sum() / max(cohort.patient_counts.sum(), 1)
    if len(support) < _MIN_FIRST_STEPS or support.sum() * mean_history_length < plan.max_work / 4:
        return
    probabilities = support / support.sum()
    draws = np.random.default_rng(0).choice(len(support), _SAMPLE_SIZE, p=probabilities)
    sampled, draw_shards = np.unique(draws, return_inverse=True)
    sample_plan = replace(plan, first_steps=plan.first_steps[sampled], shards=np.arange(len(sampled)))
    budgets = np.ceil(2 * _MARGIN * plan.max_work * probabilities[sampled]).astype(np.int64).tolist()
    route = partial(route_histories, plan=sample_plan)
    measure = partial(_measure_shard, plan=sample_plan, budgets=budgets)
    shards = cohort.select_backend(executor).shuffle([cohort.histories], route, measure, len(sampled))
    totals = np.array([summary["totals"] for summary in shards.iter_summaries()])
    estimates = (totals / probabilities[sampled, None])[draw_shards]
    trajectory_count, work = np.sort(estimates, axis=0)[_SAMPLE_SIZE // 4] / _MARGIN
    plan.check_limits(int(trajectory_count), int(work))
