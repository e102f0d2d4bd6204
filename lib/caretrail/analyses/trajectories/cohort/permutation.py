"""Permuted codes: the same patients and visits, with every association between diseases removed.

Each diagnosis is replaced by a draw from those of its *cell*: a stratum, a sex, five years of age and a year.
A *disease* is a category as recorded, before `groups` or `commonest_codes` is applied.
Eligibility depends on the recorded codes, so that the permuted registry has the same eligible time.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from caretrail.analyses.trajectories.cohort.random_draws import hash_ids
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import find_distinct_rows, to_offsets
from caretrail.analyses.trajectories.risks.segments import Births, Calendar
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition, PartitionStore
from caretrail.execution.thresholds import Workload
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.encoding import NO_DAY
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.reading import Registry
from caretrail.stats.splitmix import mix_bits

_DISEASE_BITS = 20  # a key is `cell << _DISEASE_BITS | disease`
_POSITION_BITS = 20
_RUN_BITS = 8  # `null_runs` is at most 100
_SEX_MASK_COUNT = 4  # unknown, male, female and both


def _hash_rows(id_hashes: Array, patient: Array, day: Array) -> Array:
    """Hash each sorted row's patient id, day, and position among that patient's rows of the day."""
    indices = np.arange(len(day))
    starts_visit = (np.diff(patient, prepend=-1) != 0) | (np.diff(day, prepend=0) != 0)
    positions = indices - np.maximum.accumulate(indices * starts_visit)
    return mix_bits(id_hashes)[patient] + ((day << _POSITION_BITS) + positions).astype(np.uint64)


def _index_rows(arrays: ArrayDict, rules: CohortRules) -> Iterator[Partition]:
    """Add the `permuted_rows` to a partition, with the cell and hash of each. Duplicate rows share a hash.

    The summary counts the distinct rows for each occupied combination of a cell and a disease.
    """
    diagnoses, intervals = rules.decode_partition(arrays)
    is_listed = np.append(diagnoses.is_listed, False)[diagnoses.patient]  # -1, for no id, selects False
    is_usable = is_listed & (diagnoses.day != NO_DAY) & (diagnoses.disease >= 0)
    rows = np.flatnonzero(is_usable & (diagnoses.primary | (not rules.primary_only)))
    patient, day, disease, inverse_index = find_distinct_rows(
        diagnoses.patient[rows], diagnoses.day[rows], diagnoses.disease[rows]
    )
    calendar = Calendar.from_span(rules.follow_up.span, DateResolution())
    births = Births.from_days(intervals.birth)
    age_year_indices = calendar.find_units(day, Births(births.year[patient], births.day[patient]))
    strata = rules.assign_strata(diagnoses).astype(np.int64) + 1  # 0 is unassigned
    stratum_sex_indices = strata * _SEX_MASK_COUNT + diagnoses.sex
    cells = stratum_sex_indices[patient] * calendar.unit_count + age_year_indices
    keys, counts = np.unique(cells << _DISEASE_BITS | disease, return_counts=True)
    row_index = {
        "permuted_rows": rows.astype(np.int32),
        "row_cells": cells.astype(np.int32)[inverse_index],
        "row_hashes": _hash_rows(hash_ids(diagnoses.ids), patient, day)[inverse_index],
    }
    yield Partition(rules.eligibility.freeze_diagnoses(arrays) | row_index, {"keys": keys, "counts": counts})


def _draw_codes(
    arrays: ArrayDict, keys: Array, cumulative_counts: Array, disease_values: Array, seed: int
) -> Iterator[Partition]:
    """Replace the code of each of the `permuted_rows` with a draw from its cell.

    `cumulative_counts` has the offsets of the sorted `keys`. `disease_values[d]` is an input code of d.
    """
    rows, cells, hashes = (arrays.pop(name) for name in ("permuted_rows", "row_cells", "row_hashes"))
    cell_bounds = np.arange(cells.max(initial=0) + 2, dtype=np.int64) << _DISEASE_BITS
    cell_offsets = cumulative_counts[np.searchsorted(keys, cell_bounds)]
    random_bits = mix_bits(mix_bits(hashes) + np.random.SeedSequence(seed).generate_state(1, np.uint64))
    cell_sizes = np.diff(cell_offsets).astype(np.uint64)
    draws = cell_offsets[cells] + (random_bits % cell_sizes[cells]).astype(np.int64)
    diseases = keys[np.searchsorted(cumulative_counts, draws, "right") - 1] % (1 << _DISEASE_BITS)
    codes = arrays["code"].astype(np.int32)
    codes[rows] = len(arrays["code_values"]) + diseases
    code_values = np.append(arrays["code_values"], disease_values)
    yield Partition(arrays | {"code": codes, "code_values": code_values}, {})


def _sum_counts(partitions: PartitionStore) -> tuple[Array, Array]:
    keys = np.zeros(0, np.int64)
    counts = np.zeros(0, np.int64)
    for summary in partitions.iter_summaries():
        keys, inverse_index = np.unique(np.append(keys, summary["keys"]), return_inverse=True)
        counts = np.bincount(inverse_index, np.append(counts, summary["counts"])).astype(np.int64)
    return keys, counts


def iter_permuted_registries(
    registry: Registry[ValueMappings], rules: CohortRules, run_count: int, executor: Executor
) -> Iterator[Registry[ValueMappings]]:
    """Yield `run_count` permutations. The files of each are deleted when the next is requested."""
    backend = executor.select_backend(Workload.DIAGNOSES, registry.event_count)
    indexed_partitions = backend.map_partitions(registry.partitions, partial(_index_rows, rules=rules))
    keys, counts = _sum_counts(indexed_partitions)
    diseases, first_values = np.unique(rules.lookups["disease"], return_index=True)
    disease_values = rules.lookups["code_values"][first_values[diseases >= 0]]
    draw = partial(
        _draw_codes, keys=keys, cumulative_counts=to_offsets(counts), disease_values=disease_values
    )
    for run in range(run_count):
        partitions = backend.map_partitions(
            indexed_partitions, partial(draw, seed=(rules.seed << _RUN_BITS) + run)
        )
        yield replace(registry, partitions=partitions)
        partitions.directory.remove()
