"""Common trajectories, with the result of comparing all pairs of patients but without enumerating the pairs.

The paper's rule: two patients yield a trajectory when the codes that they share number two or more and come
in the same strict order in both. So a sequence is a common trajectory exactly when two of the patients who
follow it share no other code: a *witness* pair. Sequences are extended depth first while they have enough
followers, and each is searched for one witness pair.

Histories are laid out as in `kernels.histories`. `code_positions[code]` is the code's index in the current
sequence, or -1. A follower's other codes are their *residue*. `work` counts elementary operations, so that
the search can be limited independently of the clock.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

_MAX_BRUTE_FORCE_SIZE = 48  # a group up to this size is compared pair by pair


@compile_inline
def _has_disjoint_residues(
    patient: int, other: int, offsets: Array, codes: Array, code_positions: Array, last_patients: Array
) -> bool:
    for entry in range(offsets[patient], offsets[patient + 1]):
        last_patients[codes[entry]] = patient
    shares_code = False
    for entry in range(offsets[other], offsets[other + 1]):
        if last_patients[codes[entry]] == patient and code_positions[codes[entry]] < 0:
            shares_code = True
            break
    return not shares_code


@compile_kernel
def _partition_by_code(patients: Array, code: int, offsets: Array, codes: Array) -> int:
    """Reorder `patients` in place so that those without `code` come first, and return their number."""
    split = 0
    for i in range(len(patients)):
        patient = patients[i]
        has_code = False
        for entry in range(offsets[patient], offsets[patient + 1]):
            has_code |= codes[entry] == code
        if not has_code:
            patients[i], patients[split] = patients[split], patient
            split += 1
    return split


@compile_kernel
def _has_witness(
    left: Array,
    right: Array,
    offsets: Array,
    codes: Array,
    code_positions: Array,
    patient_masks: Array,
    residue_mask: int,
    last_patients: Array,
    side_counts: Array,
) -> tuple[bool, int]:
    """Return whether two followers have disjoint residues, and the work done.

    `left` and `right` both list the followers. A follower paired with themself passes only with an empty
    residue, and then any other follower completes the pair. `patient_masks` has a bit for each of the most
    frequent codes, and `residue_mask` the bits outside the sequence, which rejects most pairs in one
    instruction. `last_patients` [code] and `side_counts` [side, code] are work arrays.

    Large groups are split on the code that the most pairs share, since those pairs need no comparison. That
    keeps a sequence with many followers and no witness far from quadratic time.
    """
    work = 0
    stack = [(0, len(left), 0, len(right))]
    if len(left) > _MAX_BRUTE_FORCE_SIZE:  # most sequences have a witness among their first followers
        stack.append((0, _MAX_BRUTE_FORCE_SIZE, 0, _MAX_BRUTE_FORCE_SIZE))
    while stack:
        left_start, left_stop, right_start, right_stop = stack.pop()
        if min(left_stop - left_start, right_stop - right_start) <= _MAX_BRUTE_FORCE_SIZE:
            for i in range(left_start, left_stop):
                patient = left[i]
                mask = patient_masks[patient] & residue_mask
                for j in range(right_start, right_stop):
                    other = right[j]
                    if not mask & patient_masks[other]:
                        work += offsets[patient + 1] - offsets[patient]
                        if _has_disjoint_residues(
                            patient, other, offsets, codes, code_positions, last_patients
                        ):
                            return True, work
                work += 1 + (right_stop - right_start) // 8
            continue
        for side in range(2):
            for code in range(len(code_positions)):
                side_counts[side, code] = 0
            for patient in right[right_start:right_stop] if side else left[left_start:left_stop]:
                work += offsets[patient + 1] - offsets[patient]
                for entry in range(offsets[patient], offsets[patient + 1]):
                    side_counts[side, codes[entry]] += 1
        pivot, max_pair_count = len(code_positions), 0
        for code in range(len(code_positions)):
            if code_positions[code] < 0 and side_counts[0, code] * side_counts[1, code] > max_pair_count:
                pivot, max_pair_count = code, side_counts[0, code] * side_counts[1, code]
        if max_pair_count == 0:
            return True, work
        left_split = left_start + _partition_by_code(left[left_start:left_stop], pivot, offsets, codes)
        right_split = right_start + _partition_by_code(right[right_start:right_stop], pivot, offsets, codes)
        # The second item is popped first. It reorders only within the first item's ranges or outside them.
        stack.append((left_start, left_split, right_start, right_stop))
        stack.append((left_split, left_stop, right_start, right_split))
    return False, work


@compile_kernel
def _can_prune_extensions(
    last_entries: Array,
    entry_patients: Array,
    offsets: Array,
    codes: Array,
    next_starts: Array,
    code_positions: Array,
    code_stamps: Array,
    work: int,
) -> tuple[bool, int]:
    """Return whether all followers share a residue code too early to be a next step, and the updated `work`.

    No extension can include such a code, so none has a witness. `work` only increases, so it also serves as
    the timestamp in `code_stamps` that marks the codes shared by all followers so far.
    """
    initial_work = work
    for last_entry in last_entries:
        previous_stamp = work
        first_entry = offsets[entry_patients[last_entry]]
        shared_count = 0
        work += next_starts[last_entry] - first_entry
        for entry in range(first_entry, next_starts[last_entry]):
            code = codes[entry]
            if code_positions[code] < 0 and (
                previous_stamp == initial_work or code_stamps[code] == previous_stamp
            ):
                code_stamps[code] = work
                shared_count += 1
        if shared_count == 0:
            return False, work
    return True, work


@compile_kernel
def search_common_trajectories(
    offsets: Array,
    codes: Array,
    days: Array,
    next_starts: Array,
    next_stops: Array,
    entry_patients: Array,
    code_bits: Array,
    first_steps: Array,
    allowed_steps: Array,
    min_support: Array,
    max_trajectories: int,
    max_work: int,
) -> tuple[Array, int]:
    """Find the common trajectories that start with a step a → b for which `first_steps[a, b]` is set.

    Each further step must be set in `allowed_steps`. `code_bits[code]` is a distinct bit for each of the most
    frequent codes and 0 for the rest. `min_support[length]` is the number of followers required, up to the
    maximum length L.

    Returns a flattened table and the work done. The search stops once either maximum is exceeded. A row has
    the support, L codes padded with -1, and L sums of the days on which the followers reached each code.
    """
    max_length = len(min_support) - 1
    code_count = len(code_bits)
    patient_count = len(offsets) - 1
    min_prefix_support = np.full(max_length + 2, len(codes) + 1)  # the minimum over this and greater lengths
    for length in range(max_length, 0, -1):
        min_prefix_support[length] = min(min_prefix_support[length + 1], min_support[max(length, 2)])
    patient_masks = np.full(patient_count, 0)
    for entry in range(len(codes)):
        patient_masks[entry_patients[entry]] |= code_bits[codes[entry]]
    is_first_code = np.full(code_count, 0)
    for a in range(code_count):
        for b in range(code_count):
            is_first_code[a] |= first_steps[a, b]

    # last_entries[d] lists, for each stacked sequence of d + 1 codes, the entries at which its followers
    # complete it. parents[d] has the index of the same follower in last_entries[d - 1].
    last_entries = np.empty((max_length, len(codes)), np.int32)
    parents = np.empty((max_length, len(codes)), np.int32)
    followers = np.empty((2, patient_count), np.int32)
    next_ranges = np.empty((3, patient_count), np.int32)
    side_counts = np.empty((2, code_count), np.int64)
    code_positions = np.full(code_count, -1)
    last_patients = np.full(code_count, -1)
    cursors = np.full(code_count, -1)
    next_code_counts = np.full(code_count, 0)
    next_codes = np.full(code_count + 1, 0)
    code_stamps = np.full(code_count, -1)
    sequence = np.full(max_length, -1)
    day_sums = np.full(max_length, 0)
    table = [0 for _ in range(0)]
    stack = [(0, -1, 0, patient_count)]  # the length, the last code, and the range in `last_entries`
    work = 0

    while stack and work <= max_work and len(table) <= max_trajectories * (1 + 2 * max_length):
        length, code, start, stop = stack.pop()
        depth = max(length - 1, 0)
        for i in range(depth, max_length):
            if sequence[i] >= 0:
                code_positions[sequence[i]] = -1
                sequence[i] = -1
        if length:
            sequence[depth] = code
            code_positions[code] = depth
        support = stop - start

        if length >= 2 and support >= min_support[length]:
            residue_mask = ~code_bits[sequence[0]]  # a literal -1 would make numba compile the callee twice
            for i in range(1, length):
                residue_mask &= ~code_bits[sequence[i]]
            for i in range(support):
                followers[0, i] = followers[1, i] = entry_patients[last_entries[depth, start + i]]
            left, right = followers[0, :support], followers[1, :support]
            has_witness, witness_work = _has_witness(
                left,
                right,
                offsets,
                codes,
                code_positions,
                patient_masks,
                residue_mask,
                last_patients,
                side_counts,
            )
            work += support + witness_work
            if has_witness:
                for i in range(max_length):
                    day_sums[i] = 0
                for i in range(start, stop):
                    index = i
                    for position in range(depth, 0, -1):
                        day_sums[position] += days[last_entries[position, index]]
                        index = parents[position, index]
                    day_sums[0] += days[last_entries[0, index]]
                table.append(support)
                for i in range(2 * max_length):
                    table.append(sequence[i] if i < max_length else day_sums[i - max_length])
            else:
                entries = last_entries[depth, start:stop]
                can_prune, work = _can_prune_extensions(
                    entries, entry_patients, offsets, codes, next_starts, code_positions, code_stamps, work
                )
                if can_prune:
                    continue
        if support < min_prefix_support[length + 1]:
            continue

        # Followers are scattered in memory. A separate, branchless loop lets their cache misses overlap.
        for i in range(support):
            begin = next_starts[last_entries[depth, start + i]] if length else offsets[i]
            end = next_stops[last_entries[depth, start + i]] if length else offsets[i + 1]
            next_ranges[0, i], next_ranges[1, i] = begin, end
            next_ranges[2, i] = codes[begin - (begin == len(codes))]  # a prefetch: the value is not used

        # Group the followers by next code with a counting sort: pass 0 counts, and pass 1 scatters.
        distinct_count = 0
        for pass_index in range(2):
            for i in range(support):
                begin, end = next_ranges[0, i], next_ranges[1, i]
                work += end - begin if length > 1 else 0  # shorter prefixes are repeated across shards
                for entry in range(begin, end):
                    code = codes[entry]
                    if not pass_index:
                        next_codes[distinct_count] = code
                        distinct_count += next_code_counts[code] == 0
                        next_code_counts[code] += 1
                    elif cursors[code] >= 0:
                        last_entries[length, cursors[code]] = entry
                        if length:
                            parents[length, cursors[code]] = start + i
                        cursors[code] += 1
            if pass_index:
                break
            offset = 0
            for i in range(distinct_count):
                code = next_codes[i]
                if length == 0:
                    is_allowed = is_first_code[code] > 0
                else:
                    is_allowed = (allowed_steps if length > 1 else first_steps)[sequence[depth], code]
                cursors[code] = -1
                if is_allowed and next_code_counts[code] >= min_prefix_support[length + 1]:
                    cursors[code] = offset
                    stack.append((length + 1, code, offset, offset + next_code_counts[code]))
                    offset += next_code_counts[code]
                next_code_counts[code] = 0
            if offset == 0:
                break
    return np.array(table), work
