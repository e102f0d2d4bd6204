"""The executor task that counts the matched sets' risk sets, for every disease, sequence and death."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from caretrail.analyses.trajectories.cohort.vectors import GapLimits, to_offsets
from caretrail.analyses.trajectories.index_study.matched_sets import MatchedSets
from caretrail.analyses.trajectories.mining.trie import Trie
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition
from caretrail.ingest.parsers.follow_up import INFINITE_DAY
from caretrail.kernels.histories import build_child_table
from caretrail.kernels.matched_sets import list_set_events
from caretrail.stats.sparse_counts import SparseCounts

_SETS_PER_BATCH = 2000  # bounds the memory of the listed events


def _list_batch_bounds(cells: Array) -> list[int]:
    """Split the sets only between cells, so that all sets of one comparator are in one batch."""
    return np.unique([*np.searchsorted(cells, cells[::_SETS_PER_BATCH]), len(cells)]).tolist()


def _count_events(
    name: str, histories: tuple[Array, Array, Array], sets: MatchedSets, trie: Trie, gaps: GapLimits
) -> ArrayDict:
    """Count the kinds of risk set, and by outcome the ordered pairs of sets that share one event."""
    offsets, codes, days = histories
    successor_ranges = gaps.find_successor_ranges(offsets, days)
    child_table = build_child_table(trie.node_codes, trie.child_offsets)
    code_count = int(max(codes.max(initial=0), trie.node_codes.max())) + 1
    risk_set_parts = []
    pair_parts = []
    for start, stop in pairwise(_list_batch_bounds(sets.cells)):
        batch = (sets.offsets[start : stop + 1], sets.days[start:stop], sets.strata[start:stop])
        members = (sets.patients, sets.stops)
        nodes = (trie.node_codes, trie.parents, child_table)
        risk_set_keys, comparator_keys = list_set_events(
            *histories, *successor_ranges, *batch, *members, *nodes, code_count
        )
        risk_set_parts.append(SparseCounts.from_keys(risk_set_keys))
        keys, set_counts = SparseCounts.from_keys(comparator_keys)
        pair_parts.append(SparseCounts.from_keys(keys // (len(offsets) - 1), set_counts * (set_counts - 1)))
    risk_sets = SparseCounts.from_parts(risk_set_parts).to_arrays(f"{name}_risk_set")
    return risk_sets | SparseCounts.from_parts(pair_parts).to_arrays(f"{name}_pair")


def build_trie(sequences: Array) -> Trie:
    """Return the trie of [sequence, position] codes, with one root for all strata."""
    return Trie.from_trajectories(1, np.zeros(len(sequences), int), sequences)


DEATH_TRIE = build_trie(np.zeros((1, 1), int))


def count_shard_events(shard: ArrayDict, trie: Trie, gaps: GapLimits) -> Iterator[Partition]:
    """Yield the counts under the names `diagnosis`, for the nodes of `trie`, and `death`."""
    sets = MatchedSets(*(shard[f"set_{name}"] for name in MatchedSets._fields))
    diagnoses = (shard["history_offsets"], shard["history_codes"], shard["history_days"])
    has_death = shard["death_days"] < INFINITE_DAY
    deaths = (to_offsets(has_death), np.zeros(has_death.sum(), np.int16), shard["death_days"][has_death])
    death_sets = sets._replace(days=sets.days - 1, stops=sets.death_stops)  # a death on the index date counts
    summary = _count_events("diagnosis", diagnoses, sets, trie, gaps)
    yield Partition({}, summary | _count_events("death", deaths, death_sets, DEATH_TRIE, gaps))
