"""Partition the cells into shards. Mantel-Haenszel sums are additive over cells, so shards are independent.

A shard owns consecutive units of one stratum. A patient's units only increase with time, so their history
goes to the few shards between their first and last.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from caretrail.analyses.trajectories.cohort.vectors import to_offsets
from caretrail.analyses.trajectories.risks.population import Population
from caretrail.analyses.trajectories.risks.risk_set import RiskSet
from caretrail.analyses.trajectories.risks.segments import Calendar
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition
from caretrail.execution.thresholds import Workload

_BYTES_PER_ENTRY = 120  # in a shard, with its copies in transit and those sent to a neighbouring shard
_BYTES_PER_PATIENT = 500

ShardFunction = Callable[[RiskSet, int, Array], Array]
"""Takes a shard's patients, its stratum and the mask of its units. Returns an integer array."""


class Aggregation(NamedTuple):
    """A function of a shard, and the commutative and associative function that merges two of its results."""

    compute: ShardFunction
    merge: Callable[[Array, Array], Array] = np.add


def _plan_shards(population: Population, executor: Executor) -> Array:
    """Return the shard of each `[stratum, unit]`, so that the shards have about equal person-time."""
    unit_days = population.days.sum(axis=1)
    stratum_days = unit_days.sum(axis=1, keepdims=True)
    total_bytes = _BYTES_PER_ENTRY * population.code_counts.sum()
    total_bytes += _BYTES_PER_PATIENT * population.patient_counts[0]
    shard_count = executor.get_task_count(min_count=ceil(total_bytes / executor.get_task_bytes()), per_core=2)
    quotas = np.maximum(np.rint(shard_count * (stratum_days / stratum_days.sum())), 1).astype(np.int64)
    midpoints = (np.cumsum(unit_days, axis=1) - unit_days / 2) / np.maximum(stratum_days, 1)
    first_shards = np.cumsum(quotas)[:, None] - quotas
    shards = first_shards + np.minimum((midpoints * quotas).astype(np.int64), quotas - 1)
    return np.unique(shards, return_inverse=True)[1].reshape(shards.shape)


def _route_patients(
    arrays: ArrayDict, shard_by_unit: Array, calendar: Calendar
) -> Iterator[tuple[int, ArrayDict]]:
    risk_set = RiskSet(**arrays)
    period_offsets = to_offsets(risk_set.period_counts)
    first_ticks = risk_set.period_starts[period_offsets[:-1]]
    last_ticks = risk_set.period_stops[period_offsets[1:] - 1] - 1
    first_shards = shard_by_unit[risk_set.strata, calendar.find_units(first_ticks, risk_set.births)]
    last_shards = shard_by_unit[risk_set.strata, calendar.find_units(last_ticks, risk_set.births)]
    for shard in range(int(last_shards.max(initial=-1)) + 1):
        patients = np.flatnonzero((first_shards <= shard) & (shard <= last_shards))
        if len(patients):
            yield shard, risk_set.take_patients(patients).to_arrays()


def _run_shard(
    shard: int, fragments: list[ArrayDict], shard_by_unit: Array, functions: dict[int, ShardFunction]
) -> Partition:
    risk_set = RiskSet.from_fragments(fragments)
    stratum = int(risk_set.strata[0])
    owns_unit = shard_by_unit[stratum] == shard
    results = {str(index): compute(risk_set, stratum, owns_unit) for index, compute in functions.items()}
    return Partition({"stratum": np.array(stratum), **results}, {})


def aggregate_over_shards(
    population: Population, calendar: Calendar, aggregations: Sequence[Aggregation | None], executor: Executor
) -> list[dict[int, Array]]:
    """Run the aggregations in one shuffle, and return the totals of each by stratum.

    A stratum without patients has no total, and neither has an aggregation that is None.
    """
    totals: list[dict[int, Array]] = [{} for _ in aggregations]
    active = {index: aggregation for index, aggregation in enumerate(aggregations) if aggregation}
    if not active:
        return totals
    functions = {index: aggregation.compute for index, aggregation in active.items()}
    shard_by_unit = _plan_shards(population, executor)
    partitions = executor.select_backend(Workload.FIRST_DIAGNOSES, population.code_counts.sum()).shuffle(
        [population.partitions],
        partial(_route_patients, shard_by_unit=shard_by_unit, calendar=calendar),
        partial(_run_shard, shard_by_unit=shard_by_unit, functions=functions),
        int(shard_by_unit.max()) + 1,
    )
    for arrays in partitions.iter_data():
        stratum = int(arrays["stratum"])
        for index, aggregation in active.items():
            result = arrays[str(index)]
            if stratum in totals[index]:
                result = aggregation.merge(totals[index][stratum], result)
            totals[index][stratum] = result
    partitions.directory.remove()
    return totals
