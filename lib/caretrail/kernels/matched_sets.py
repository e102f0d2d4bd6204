"""Risk-set sampling of matched sets, and the events that each set contributes to a Cox regression.

Set s has the members `set_offsets[s]` to `set_offsets[s + 1]`, of whom the first is the index patient.
Histories and tries are laid out as in `kernels.histories`.
"""

from typing import Final

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.histories import find_child
from caretrail.kernels.jit import compile_inline, compile_kernel

MAX_SET_SIZE: Final = 32
_NEVER_AT_RISK: Final = -(1 << 30)


@compile_inline
def _swap_slots(active: Array, slots: Array, slot: int, other_slot: int) -> None:
    active[slot], active[other_slot] = active[other_slot], active[slot]
    slots[active[slot]] = slot
    slots[active[other_slot]] = other_slot


@compile_kernel
def sample_risk_sets(
    starts: Array, stops: Array, start_order: Array, stop_order: Array, times: Array, uniform_samples: Array
) -> Array:
    """Draw, for each of the ascending `times`, distinct intervals with `start <= time < stop`.

    The orders sort the intervals, none of which may be empty. `uniform_samples` is [time, draw], on [0, 1).
    The result has that shape, and -1 where too few intervals are open. One sweep maintains the open
    intervals, and a partial Fisher-Yates shuffle draws from them, so the cost is linear. Intervals open and
    close in order of time, so a draw does not depend on what preceded a time at which none was open.
    """
    samples = np.full(uniform_samples.shape, -1, np.int64)
    active = np.empty(len(starts), np.int64)
    slots = np.empty(len(starts), np.int64)
    opened_count = 0
    closed_count = 0
    for row in range(len(times)):
        while True:
            next_start = starts[start_order[opened_count]] if opened_count < len(starts) else times[row] + 1
            next_stop = stops[stop_order[closed_count]] if closed_count < len(stops) else times[row] + 1
            if min(next_start, next_stop) > times[row]:
                break
            if next_stop <= next_start:
                _swap_slots(active, slots, slots[stop_order[closed_count]], opened_count - closed_count - 1)
                closed_count += 1
            else:
                active[opened_count - closed_count] = start_order[opened_count]
                slots[start_order[opened_count]] = opened_count - closed_count
                opened_count += 1
        active_count = opened_count - closed_count
        for draw in range(min(samples.shape[1], active_count)):
            _swap_slots(active, slots, draw, draw + int(uniform_samples[row, draw] * (active_count - draw)))
            samples[row, draw] = active[draw]
    return samples


@compile_inline
def _count_risk_set(exit_days: Array, size: int, event_mask: int, day: int) -> tuple[int, int, int]:
    """Return the comparators at risk on `day` (0 unless the index patient is), and its events by arm."""
    at_risk_count = 0
    comparator_events = 0
    for member in range(1, size):
        at_risk_count += exit_days[member] >= day
        comparator_events += (event_mask >> member & 1) * (exit_days[member] == day)
    index_events = (event_mask & 1) * (exit_days[0] == day)
    return at_risk_count * (exit_days[0] >= day), index_events, comparator_events


@compile_kernel
def list_set_events(
    offsets: Array,
    codes: Array,
    days: Array,
    next_starts: Array,
    next_stops: Array,
    set_offsets: Array,
    set_days: Array,
    set_strata: Array,
    member_patients: Array,
    member_stops: Array,
    node_codes: Array,
    parents: Array,
    child_table: Array,
    code_count: int,
) -> tuple[Array, Array]:
    """List the days on which a member completes a sequence of the trie, whose root is node 0.

    A member is followed from the day after `set_days` until before `member_stops`, and is at risk of a
    sequence only if they had none of its codes earlier. An outcome is `stratum * node count + node`.

    Returns a flat index into (outcome, comparators at risk, index events, comparator events) of shape
    (any, `MAX_SET_SIZE`, 2, `MAX_SET_SIZE`) for each set, outcome and day with an event. Also returns
    `outcome * patient count + patient` for each event of a comparator whose index patient was at risk.
    """
    event_days = np.empty((len(node_codes), MAX_SET_SIZE), np.int32)
    event_masks = np.zeros(len(node_codes), np.int64)  # a bit for each member
    baseline_masks = np.zeros(code_count, np.int64)
    exit_days = np.empty(MAX_SET_SIZE, np.int64)
    stack = [(0, 0, 0) for _ in range(0)]
    reached_nodes = [0 for _ in range(0)]
    risk_set_keys = [0 for _ in range(0)]
    comparator_keys = [0 for _ in range(0)]
    for set_index in range(len(set_days)):
        first_member = set_offsets[set_index]
        size = set_offsets[set_index + 1] - first_member
        for member in range(size):
            patient = member_patients[first_member + member]
            first_entry = offsets[patient]
            while first_entry < offsets[patient + 1] and days[first_entry] <= set_days[set_index]:
                baseline_masks[codes[first_entry]] |= 1 << member
                first_entry += 1
            stack.append((0, first_entry, offsets[patient + 1]))
            while stack:
                node, begin, end = stack.pop()
                for entry in range(begin, end):
                    if days[entry] >= member_stops[first_member + member]:
                        break
                    child = find_child(codes[entry], node, child_table)
                    if child >= 0:
                        if not event_masks[child]:
                            reached_nodes.append(child)
                        event_masks[child] |= 1 << member
                        event_days[child, member] = days[entry]
                        stack.append((child, next_starts[entry] + 0, next_stops[entry] + 0))

        while reached_nodes:
            node = reached_nodes.pop()
            outcome = set_strata[set_index] * len(node_codes) + node
            event_mask = event_masks[node]
            event_masks[node] = 0
            baseline_mask = 0
            ancestor = node
            while ancestor > 0:
                baseline_mask |= baseline_masks[node_codes[ancestor]]
                ancestor = parents[ancestor]
            for member in range(size):
                if event_mask >> member & 1:
                    exit_days[member] = event_days[node, member]
                elif baseline_mask >> member & 1:
                    exit_days[member] = _NEVER_AT_RISK
                else:
                    exit_days[member] = member_stops[first_member + member] - 1
            for member in range(size):
                if not event_mask >> member & 1:
                    continue
                day = exit_days[member]
                at_risk_count, index_events, comparator_events = _count_risk_set(
                    exit_days, size, event_mask, day
                )
                if member and at_risk_count:
                    patient = member_patients[first_member + member]
                    comparator_keys.append(outcome * (len(offsets) - 1) + patient)
                is_first_of_day = True
                for other in range(member):
                    if event_mask >> other & 1 and exit_days[other] == day:
                        is_first_of_day = False
                if is_first_of_day:
                    key = (outcome * MAX_SET_SIZE + at_risk_count) * 2 + index_events
                    risk_set_keys.append(key * MAX_SET_SIZE + comparator_events)

        for patient in member_patients[first_member : first_member + size]:
            for entry in range(offsets[patient], offsets[patient + 1]):
                baseline_masks[codes[entry]] = 0
    return np.array(risk_set_keys), np.array(comparator_keys)
