"""Events and time at risk by cell, and their Mantel-Haenszel sums.

Histories and segments are laid out as in `kernels.segments`.

With a lag of L ticks since the exposure, a patient is unexposed while L < `unexposed_lag`, exposed while
`min_lag` <= L <= `max_lag`, and otherwise neither. They are at risk up to and including the outcome's tick.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.histories import build_child_table, find_child
from caretrail.kernels.jit import compile_inline, compile_kernel
from caretrail.kernels.segments import END_ENTRY, FIRST_ENTRY, START, STOP

COUNT_SUMS = ("exposed_events", "unexposed_events", "exposed_ticks", "unexposed_ticks", "trials", "observed")
WEIGHTED_SUMS = ("numerator", "denominator", "variance", "exposed_variance")
WEIGHT_SCALE = 1 << 35
"""Weighted sums are fixed-point integers, so that they do not depend on the order of the cells."""


@compile_inline
def _measure_overlap(start: int, stop: int, other_start: int, other_stop: int) -> int:
    return max(min(stop, other_stop) - max(start, other_start), 0)


@compile_inline
def _to_fixed_point(value: float) -> int:
    return int(value * WEIGHT_SCALE + 0.5)


@compile_kernel
def accumulate_cells(
    codes: Array,
    ticks: Array,
    segments: Array,
    cell_offsets: Array,
    pair_index: Array,
    pair_offsets: Array,
    pair_exposures: Array,
    unexposed_lag: int,
    min_lag: int,
    max_lag: int,
    has_totals: bool,
    sums: Array,
) -> None:
    """Add the `COUNT_SUMS` and then the `WEIGHTED_SUMS` of some cells to `sums[:, pair]`.

    Cell c has the segments from `cell_offsets[c]` to `cell_offsets[c + 1]`. Outcome b has the pairs from
    `pair_offsets[b]` to `pair_offsets[b + 1]`, and `pair_index[b, a]` is that of exposure a, or -1. Unless
    `has_totals`, the first four sums are omitted, and cells without an event of the outcome are skipped.

    With D events and T ticks in a cell, 1 for exposed and 0 for unexposed, the rate ratio is the `numerator`
    Σ D1 T0 / T over the `denominator` Σ D0 T1 / T, and `variance` is Σ D T1 T0 / T², of which
    `exposed_variance` is the part from D1. `trials` and `observed` are Σ D and Σ D1 over the cells that have
    time on both sides.

    T1 and T0 follow from per-code sums, minus the time that patients with both codes spend after
    the outcome. So a segment costs the square of its history's length, and not the number of pairs.
    """
    outcome_count, code_count = pair_index.shape
    # By code: ticks not unexposed, ticks exposed, ticks after it as an outcome, and events.
    margins = np.zeros((code_count, 4), np.int64)
    last_cells = np.zeros(code_count, np.int64)
    present_codes = np.zeros(code_count, np.int64)
    # By pair, after the outcome: ticks not unexposed and ticks exposed. Then events likewise.
    overlaps = np.zeros((len(pair_exposures), 4), np.int64)
    has_overlap = np.zeros(len(pair_exposures), np.bool_)
    for cell in range(len(cell_offsets) - 1):
        total_ticks = 0
        present_count = 0
        for segment in range(cell_offsets[cell], cell_offsets[cell + 1]):
            start, stop = segments[segment, START], segments[segment, STOP]
            total_ticks += stop - start
            for entry in range(segments[segment, FIRST_ENTRY], segments[segment, END_ENTRY]):
                code, tick = codes[entry], ticks[entry]
                if last_cells[code] != cell + 1:
                    last_cells[code] = cell + 1
                    present_codes[present_count] = code
                    present_count += 1
                margins[code, 0] += _measure_overlap(start, stop, tick + unexposed_lag, stop)
                margins[code, 1] += _measure_overlap(start, stop, tick + min_lag, tick + max_lag + 1)
                margins[code, 2] += _measure_overlap(start, stop, tick + 1, stop)
                margins[code, 3] += tick >= start

        for segment in range(cell_offsets[cell], cell_offsets[cell + 1]):
            first_entry, end_entry = segments[segment, FIRST_ENTRY], segments[segment, END_ENTRY]
            start, stop = segments[segment, START], segments[segment, STOP]
            if end_entry - first_entry < 2:
                continue
            for outcome_entry in range(first_entry, end_entry):
                outcome, onset = codes[outcome_entry], ticks[outcome_entry]
                if outcome >= outcome_count or not (has_totals or margins[outcome, 3]):
                    continue
                risk_stop = max(start, onset + 1)
                for entry in range(first_entry, end_entry):
                    pair, tick = pair_index[outcome, codes[entry]], ticks[entry]
                    if pair < 0:
                        continue
                    has_overlap[pair] = True
                    overlaps[pair, 0] += _measure_overlap(risk_stop, stop, tick + unexposed_lag, stop)
                    overlaps[pair, 1] += _measure_overlap(risk_stop, stop, tick + min_lag, tick + max_lag + 1)
                    if onset >= start:
                        overlaps[pair, 2] += onset - tick >= unexposed_lag
                        overlaps[pair, 3] += min_lag <= onset - tick <= max_lag

        for outcome in range(outcome_count):
            if not (has_totals or margins[outcome, 3]):
                continue
            event_count = margins[outcome, 3]
            ticks_at_risk = total_ticks - margins[outcome, 2]
            for pair in range(np.uint64(pair_offsets[outcome]), np.uint64(pair_offsets[outcome + 1])):
                d1 = 0
                d0 = event_count
                t1 = margins[pair_exposures[pair], 1]
                t0 = ticks_at_risk - margins[pair_exposures[pair], 0]
                if has_overlap[pair]:
                    has_overlap[pair] = False
                    t0 += overlaps[pair, 0]
                    t1 -= overlaps[pair, 1]
                    d0 -= overlaps[pair, 2]
                    d1 = overlaps[pair, 3]
                    for column in range(4):
                        overlaps[pair, column] = 0
                if has_totals:
                    sums[0, pair] += d1
                    sums[1, pair] += d0
                    sums[2, pair] += t1
                    sums[3, pair] += t0
                inverse_ticks = 1 / max(t1 + t0, 1)
                is_informative = (t1 > 0) & (t0 > 0)
                sums[4, pair] += (d1 + d0) * is_informative
                sums[7, pair] += _to_fixed_point(d0 * t1 * inverse_ticks)
                sums[8, pair] += _to_fixed_point((d1 + d0) * (t1 * inverse_ticks) * (t0 * inverse_ticks))
                if d1:
                    sums[5, pair] += d1 * is_informative
                    sums[6, pair] += _to_fixed_point(d1 * t0 * inverse_ticks)
                    sums[9, pair] += _to_fixed_point(d1 * (t1 * inverse_ticks) * (t0 * inverse_ticks))
        for position in range(present_count):
            for column in range(4):
                margins[present_codes[position], column] = 0


@compile_kernel
def accumulate_time_since(days: Array, segments: Array, rates: Array, sums: Array) -> None:
    """Add to `sums[entry]` the segments' days from the entry's day on, and those days times their `rates`."""
    for segment in range(len(segments)):
        for entry in range(segments[segment, FIRST_ENTRY], segments[segment, END_ENTRY]):
            day_count = segments[segment, STOP] - max(segments[segment, START], days[entry])
            sums[entry, 0] += day_count
            sums[entry, 1] += day_count * rates[segment]


@compile_kernel
def find_completions(
    offsets: Array,
    codes: Array,
    next_starts: Array,
    next_stops: Array,
    node_codes: Array,
    child_offsets: Array,
    is_target: Array,
) -> Array:
    """Match each history against a trie with one root, laid out as in `kernels.histories`.

    Returns `entry * node_count + node` for each entry at which a patient reaches a node set in `is_target`.
    """
    child_table = build_child_table(node_codes, child_offsets)
    completions = [0 for _ in range(0)]
    stack = [(0, 0, 0) for _ in range(0)]
    for patient in range(len(offsets) - 1):
        stack.append((0, offsets[patient] + 0, offsets[patient + 1] + 0))
        while stack:
            node, begin, end = stack.pop()
            for entry in range(begin, end):
                child = find_child(codes[entry], node, child_table)
                if child < 0:
                    continue
                if is_target[child]:
                    completions.append(entry * len(node_codes) + child)
                if child_offsets[child] < child_offsets[child + 1]:
                    stack.append((child, next_starts[entry] + 0, next_stops[entry] + 0))
    return np.array(completions)
