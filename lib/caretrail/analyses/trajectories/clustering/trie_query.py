"""On executors: match histories against a trie, to list each cluster's patients and sum by trajectory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from caretrail.analyses.trajectories.clustering.mortality import ReferenceRates, compute_person_time
from caretrail.analyses.trajectories.cohort.random_draws import draw_uniform
from caretrail.analyses.trajectories.cohort.vectors import GapLimits
from caretrail.analyses.trajectories.schema import PATIENT_CLUSTERS
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition
from caretrail.ingest.encoding import unpack_ids
from caretrail.kernels.histories import accumulate_trie_matches

_SAMPLE_SHARE = 0.8  # of the patients, in each sample for cluster stability
_ROWS_PER_PART = 2_000_000


@dataclass(frozen=True)
class TrieQuery:
    """A trie in the layout of `accumulate_trie_matches`, and what to accumulate over it.

    `node_groups[node]` has the group indices of a cluster and a subcluster. Clusters come first, and group g
    is cluster `cluster_numbers[g]`. Deaths are summed only if there are `reference_rates`.
    """

    strata: list[str]
    node_codes: Array
    child_offsets: Array
    node_groups: Array
    cluster_numbers: Array
    gaps: GapLimits
    reference_rates: ReferenceRates | None = None
    sample_count: int = 0
    seed: int = 0


def match_histories(arrays: ArrayDict, query: TrieQuery) -> Iterator[Partition]:
    """Yield Parquet parts of `patient_clusters`. The summary of the last part has the partition's totals.

    These are the counts `patients[group]` and `samples[node, sample]`, and `value_sums[node]`. The values
    are the number of diagnoses that could be the next step, followed by any from `compute_person_time`.
    """
    strata = arrays["strata"]
    ids = unpack_ids(arrays)
    next_starts, next_stops = query.gaps.find_successor_ranges(arrays["offsets"], arrays["days"])
    person_time = compute_person_time(arrays, query.reference_rates) if query.reference_rates else []
    entry_values = np.column_stack([next_stops - next_starts, *person_time]).astype(np.int64)
    in_sample = draw_uniform(ids, query.seed, 1 + np.arange(query.sample_count)) < _SAMPLE_SHARE
    histories = (arrays["offsets"], arrays["codes"], arrays["days"], next_starts, next_stops, strata)
    summands = (entry_values, in_sample.astype(np.int32))
    trie = (query.node_codes, query.child_offsets, query.node_groups)
    group_count = int(query.node_groups.max()) + 1
    patient_counts = np.zeros(group_count, np.int64)
    value_sums = np.zeros((len(query.node_codes), entry_values.shape[1]), np.int64)
    sample_counts = np.zeros((len(query.node_codes), query.sample_count), np.int32)
    totals: ArrayDict = {"patients": patient_counts, "value_sums": value_sums, "samples": sample_counts}
    buffer = np.empty((_ROWS_PER_PART + group_count, 4), np.int32)
    next_patient = 0
    while next_patient < len(strata):
        next_patient, row_count = accumulate_trie_matches(
            *histories, *summands, *trie, patient_counts, value_sums, sample_counts, next_patient, buffer
        )
        rows = buffer[:row_count]
        order = np.argsort(rows[:, 0].astype(np.int64) << 32 | rows[:, 1], kind="stable")
        patients, groups, trajectory_counts, days = (column[order] for column in rows.T)
        columns = {
            "stratum": pa.array(query.strata).take(strata[patients]),
            "patient_id": ids.take(patients),
            "cluster": query.cluster_numbers[groups],
            "trajectories": trajectory_counts,
            "first_completed": pa.array(days, pa.date32()),
        }
        summary = totals if next_patient == len(strata) else {}
        yield Partition({"parquet": PATIENT_CLUSTERS.serialize_part(columns)}, summary)
