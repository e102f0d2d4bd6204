"""Match index patients with comparators, in shards that each own whole cells of the matching variables."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from caretrail.analyses.trajectories.cohort.vectors import to_offsets
from caretrail.analyses.trajectories.index_study import schema
from caretrail.analyses.trajectories.index_study.candidates import (
    EXCLUSION_LABELS,
    MatchingRules,
    build_candidates,
    route_candidates,
)
from caretrail.analyses.trajectories.index_study.characteristics import count_characteristics
from caretrail.analyses.trajectories.index_study.matched_sets import MatchedSets, draw_matched_sets
from caretrail.analyses.trajectories.index_study.metadata import IndexStudyMetadata
from caretrail.analyses.trajectories.index_study.sequences import build_pooled_histories
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition, PartitionStore
from caretrail.ingest.encoding import unpack_ids

_BYTES_PER_ROW = 100  # of a patient or a first diagnosis in a shard, for each member of a set


class Matching(NamedTuple):
    """`shards` have the sets, their members' histories and the parts of `matched_sets`."""

    shards: PartitionStore
    flow: IndexStudyMetadata


def _serialize_sets(sets: MatchedSets, ids: pa.Array, rules: MatchingRules) -> Array:
    columns = {
        "stratum": pa.array(rules.cohort.stratum_names).take(sets.repeat_by_member(sets.strata)),
        "index_patient_id": ids.take(sets.repeat_by_member(sets.patients[sets.offsets[:-1]])),
        "patient_id": ids.take(sets.patients),
        "is_index": sets.arms == 0,
        "index_date": sets.repeat_by_member(sets.days),
        "end_date": sets.stops - 1,
    }
    return schema.MATCHED_SETS.serialize_part(columns)


def _match_shard(_: int, fragments: list[ArrayDict], rules: MatchingRules) -> Partition:
    ids = pa.concat_arrays([unpack_ids(fragment) for fragment in fragments])
    candidates = {name: np.concatenate([fragment[name] for fragment in fragments]) for name in fragments[0]}
    sets = draw_matched_sets(candidates, ids, rules)
    pooled_histories, step_counts = build_pooled_histories(sets, candidates, rules.cohort)
    data = {
        **{f"set_{name}": array for name, array in sets._asdict().items()},
        **pooled_histories,
        "history_offsets": to_offsets(candidates["history_lengths"]),
        "history_codes": candidates["codes"],
        "history_days": candidates["days"],
        "death_days": candidates["death_days"],
        "parquet": _serialize_sets(sets, ids, rules),
    }
    comparators = sets.patients[sets.arms == 1]
    flow_counts = [
        len(sets.days),
        (np.diff(sets.offsets) <= rules.comparator_count).sum(),
        len(comparators),
        len(np.unique(comparators)),
        sets.is_censored.sum(),
    ]
    summary = {"flow": np.array(flow_counts), **step_counts, **count_characteristics(sets, candidates, rules)}
    return Partition(data, summary)


def match_comparators(partitions: PartitionStore, rules: MatchingRules, backend: Executor) -> Matching:
    """Match the patients of a registry's `partitions`."""
    candidates = backend.map_partitions(partitions, partial(build_candidates, rules=rules))
    totals = candidates.sum_summaries()
    total_bytes = int(totals["row_count"]) * _BYTES_PER_ROW * (1 + rules.comparator_count)
    shard_count = backend.get_task_count(min_count=-(-total_bytes // backend.get_task_bytes()))
    route = partial(route_candidates, shard_count=shard_count)
    shards = backend.shuffle([candidates], route, partial(_match_shard, rules=rules), shard_count)
    candidates.directory.remove()

    flow_counts = sum((summary["flow"] for summary in shards.iter_summaries()), np.zeros(5, np.int64))
    set_count, incomplete_count, comparator_count, distinct_count, censored_count = flow_counts.tolist()
    incident_count, *excluded_counts = totals["reason_counts"].tolist()
    flow: IndexStudyMetadata = {
        "diagnosed": incident_count + sum(excluded_counts),
        "left_out": dict(zip(EXCLUSION_LABELS, [*excluded_counts, incident_count - set_count], strict=True)),
        "index_patients": set_count,
        "incomplete_sets": incomplete_count,
        "comparators": comparator_count,
        "distinct_comparators": distinct_count,
        "censored_comparators": censored_count,
    }
    return Matching(shards, flow)
