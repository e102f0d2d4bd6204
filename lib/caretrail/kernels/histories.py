"""Passes over history vectors, and lookups in a trie of trajectories.

Patient p's history is entries `offsets[p]` to `offsets[p + 1]` of `codes` and `days`: each code once, on
its first day, sorted by day. Codes of one day are unordered. The entries that may be the next step after
entry e are `next_starts[e]` to `next_stops[e]`. `strata[p]` is the patient's stratum. Ranges are half-open.

In a trie, node s is the root of stratum s. The children of node v are nodes `child_offsets[v]` to
`child_offsets[v + 1]`, sorted by `node_codes`.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel


@compile_kernel
def find_later_entries(offsets: Array, days: Array, min_gap: int) -> Array:
    """Return, for each entry, the patient's first entry at least `min_gap` days later, or the end offset."""
    result = np.empty(len(days), np.int32)
    for patient in range(len(offsets) - 1):
        later_entry = offsets[patient + 1]
        for entry in range(offsets[patient + 1] - 1, offsets[patient] - 1, -1):
            while days[later_entry - 1] >= days[entry] + min_gap:
                later_entry -= 1
            result[entry] = later_entry
    return result


@compile_kernel
def count_pairs(
    offsets: Array, codes: Array, next_starts: Array, next_stops: Array, strata: Array, counts: Array
) -> None:
    """Add the patients who have the step a → b to `counts[stratum, a, b, 0]`.

    Those who have both codes but a step in neither direction are added to `counts[stratum, a, b, 1]`, a < b.
    """
    for patient in range(len(strata)):
        for i in range(offsets[patient], offsets[patient + 1]):
            for j in range(i + 1, offsets[patient + 1]):
                if next_starts[i] <= j < next_stops[i]:
                    counts[strata[patient], codes[i], codes[j], 0] += 1
                else:
                    counts[strata[patient], min(codes[i], codes[j]), max(codes[i], codes[j]), 1] += 1


@compile_kernel
def count_transitions(
    offsets: Array, codes: Array, days: Array, next_days: Array, strata: Array, counts: Array, day_sums: Array
) -> None:
    """Add to `counts[stratum, a, b]` the patients whose next code after a is b, and to `day_sums` the gaps.

    `next_days[entry]` is the patient's first entry on a later day.
    """
    for patient in range(len(strata)):
        for i in range(offsets[patient], offsets[patient + 1]):
            if next_days[i] < offsets[patient + 1]:
                for j in range(next_days[i], next_days[next_days[i]]):
                    counts[strata[patient], codes[i], codes[j]] += 1
                    day_sums[strata[patient], codes[i], codes[j]] += days[j] - days[i]


@compile_kernel
def route_to_shards(
    offsets: Array,
    codes: Array,
    next_starts: Array,
    next_stops: Array,
    strata: Array,
    step_shards: Array,
    shard_count: int,
) -> Array:
    """Return `shard * patient_count + patient` once for each shard that owns a step of a patient's history.

    `step_shards[stratum, a, b]` is the shard that owns the step a → b, or negative if none does.
    """
    last_patients = np.full(shard_count, -1)
    keys = [0 for _ in range(0)]
    for patient in range(len(strata)):
        for i in range(offsets[patient], offsets[patient + 1]):
            for j in range(next_starts[i], next_stops[i]):
                shard = step_shards[strata[patient], codes[i], codes[j]]
                if shard >= 0 and last_patients[shard] != patient:
                    last_patients[shard] = patient
                    keys.append(shard * len(strata) + patient)
    return np.array(keys)


@compile_inline
def _find_bucket(key: int, table: Array) -> int:
    """Return the row of `table` that has `key`, or else the first empty row by linear probing."""
    bucket = (key * 0x1E3779B97F4A7C15 >> 32) & (len(table) - 1)
    while table[bucket, 0] != key and table[bucket, 0] >= 0:
        bucket = (bucket + 1) & (len(table) - 1)
    return bucket


@compile_kernel
def build_child_table(node_codes: Array, child_offsets: Array) -> Array:
    """Build the hash table of (key, child) rows for `find_child`. Bisection would double a traversal time."""
    bucket_count = 1
    while bucket_count < 3 * len(node_codes):
        bucket_count *= 2
    table = np.empty((bucket_count, 2), np.int64)
    for bucket in range(bucket_count):
        table[bucket, 0] = table[bucket, 1] = -1
    for node in range(len(node_codes)):
        for child in range(child_offsets[node], child_offsets[node + 1]):
            key = node << 16 | node_codes[child]
            bucket = _find_bucket(key, table)
            table[bucket, 0], table[bucket, 1] = key, child
    return table


@compile_inline
def find_child(code: int, node: int, child_table: Array) -> int:
    """Return the child of `node` that has `code`, or -1 if there is none."""
    return child_table[_find_bucket(node << 16 | code, child_table), 1]


@compile_kernel
def accumulate_trie_matches(
    offsets: Array,
    codes: Array,
    days: Array,
    next_starts: Array,
    next_stops: Array,
    strata: Array,
    entry_values: Array,
    in_sample: Array,
    node_codes: Array,
    child_offsets: Array,
    node_groups: Array,
    patient_counts: Array,
    value_sums: Array,
    sample_counts: Array,
    first_patient: int,
    out: Array,
) -> tuple[int, int]:
    """Match histories against a trie, from `first_patient` until the next patient could overflow `out`.

    `node_groups[v]` is the (cluster, subcluster) of the trajectory that ends at node v, or negative. Both
    index `patient_counts`, which counts each patient once. For each patient who reaches v, `value_sums[v]`
    accumulates the `entry_values` row of the last matched entry, and `sample_counts[v]` the patient's row of
    `in_sample`. A row of `out` is (patient, cluster, trajectories followed, first day on which one was
    complete). `out` needs at least `len(patient_counts)` rows.

    Returns the next patient to process and the number of rows written.
    """
    last_patients = np.full(len(patient_counts), -1)
    cluster_rows = np.full(len(patient_counts), -1)
    child_table = build_child_table(node_codes, child_offsets)
    stack = [(0, 0, 0) for _ in range(0)]
    row_count = 0
    for patient in range(first_patient, len(strata)):
        if row_count + len(patient_counts) > len(out):
            return patient, row_count
        stack.append((int(strata[patient]) + 0, offsets[patient] + 0, offsets[patient + 1] + 0))
        while stack:
            node, begin, end = stack.pop()
            for entry in range(begin, end):
                child = find_child(codes[entry], node, child_table)
                if child < 0:
                    continue
                if child_offsets[child] < child_offsets[child + 1]:
                    stack.append((child, next_starts[entry] + 0, next_stops[entry] + 0))
                for column in range(entry_values.shape[1]):
                    value_sums[child, column] += entry_values[entry, column]
                for column in range(in_sample.shape[1]):
                    sample_counts[child, column] += in_sample[patient, column]
                cluster, subcluster = node_groups[child, 0], node_groups[child, 1]
                if cluster < 0:
                    continue
                if last_patients[cluster] != patient:
                    out[row_count, 0], out[row_count, 1] = patient, cluster
                    out[row_count, 2], out[row_count, 3] = 0, days[entry]
                    cluster_rows[cluster] = row_count
                    row_count += 1
                for group in (cluster, subcluster):
                    patient_counts[group] += last_patients[group] != patient
                    last_patients[group] = patient
                row = cluster_rows[cluster]
                out[row, 2] += 1
                out[row, 3] = min(out[row, 3], days[entry])
    return len(strata), row_count
