"""Deaths and time at risk in states that a patient enters once and never leaves, such as a trajectory.

`histories` is (`offsets`, `codes`, `onset_days`, `next_starts`, `next_stops`, `strata`) in the layout of
`kernels.histories`, where `onset_days` has the day from which each entry counts.

`trie` is (`node_codes`, `child_offsets`, `state_offsets`, `node_states`, `unordered_states`,
`has_unordered_child`). A patient who reaches node v enters the `node_states` from `state_offsets[v]` to
`state_offsets[v + 1]`. One who has reached v's parent and has v's code, in either order, enters
`unordered_states[v]` unless that is negative.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.histories import build_child_table, find_child
from caretrail.kernels.jit import compile_inline, compile_kernel
from caretrail.kernels.person_time import WEIGHT_SCALE

_MIN_DAY = -(1 << 30)
_BUFFER_ROWS = 1 << 16
_DAYS, _DEATHS, _NET_ENTRIES = range(3)

Arrays = tuple[Array, ...]


@compile_kernel
def list_state_onsets(
    patients: Array, histories: Arrays, trie: Arrays, child_table: Array, state_count: int, out: Array
) -> tuple[int, int]:
    """Fill `out` with a row (index in `patients`, state, onset day) for each state that a patient enters.

    It stops before a patient who could overflow `out`, which needs at least `state_count` rows. Returns the
    numbers of patients processed and of rows written.
    """
    offsets, codes, onset_days, next_starts, next_stops, strata = histories
    _, child_offsets, state_offsets, node_states, unordered_states, has_unordered_child = trie
    state_rows = np.full(state_count, -1)
    stack = np.empty((len(child_offsets), 4), np.int64)
    row_count = 0
    for index in range(len(patients)):
        if row_count + state_count > len(out):
            return index, row_count
        first_row = row_count
        first_entry, end_entry = offsets[patients[index]], offsets[patients[index] + 1]
        stack[0, 0], stack[0, 1] = strata[patients[index]], _MIN_DAY
        stack[0, 2], stack[0, 3] = first_entry, end_entry
        depth = 1
        while depth:
            depth -= 1
            node, day, begin, end = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
            for link in range(state_offsets[node], state_offsets[node + 1]):
                state = node_states[link]
                if state_rows[state] < first_row:
                    state_rows[state] = row_count
                    out[row_count, 0], out[row_count, 1], out[row_count, 2] = index, state, day
                    row_count += 1
                out[state_rows[state], 2] = min(out[state_rows[state], 2], day)
            if child_offsets[node] == child_offsets[node + 1]:
                continue
            scans_history = has_unordered_child[node]
            for entry in range(first_entry if scans_history else begin, end_entry if scans_history else end):
                child = find_child(codes[entry], node, child_table)
                if child < 0:
                    continue
                if scans_history and unordered_states[child] >= 0:
                    out[row_count, 0], out[row_count, 1] = index, unordered_states[child]
                    out[row_count, 2] = max(day, onset_days[entry])
                    row_count += 1
                if begin <= entry < end:
                    stack[depth, 0], stack[depth, 1] = child, onset_days[entry]
                    stack[depth, 2], stack[depth, 3] = next_starts[entry], next_stops[entry]
                    depth += 1
    return len(patients), row_count


@compile_kernel
def split_periods(offsets: Array, onset_days: Array, follow_up: Arrays, band_by_count: Array) -> Arrays:
    """Split the periods wherever the band of the patient's number of diseases changes.

    `follow_up` is (`period_offsets`, `starts`, `stops`, `ends_in_death`). Returns the same for the parts,
    followed by their bands. Empty periods are dropped.
    """
    period_offsets, starts, stops, ends_in_death = follow_up
    capacity = len(starts) + len(onset_days)
    part_offsets = np.zeros(len(offsets), np.int64)
    part_starts = np.empty(capacity, np.int32)
    part_stops = np.empty(capacity, np.int32)
    part_deaths = np.empty(capacity, np.bool_)
    part_bands = np.empty(capacity, np.int32)
    count = 0
    for patient in range(len(offsets) - 1):
        entry, end_entry = offsets[patient], offsets[patient + 1]
        for period in range(period_offsets[patient], period_offsets[patient + 1]):
            start, stop = starts[period], stops[period]
            while start < stop:
                while entry < end_entry and onset_days[entry] <= start:
                    entry += 1
                band = band_by_count[entry - offsets[patient]]
                while (
                    entry < end_entry
                    and onset_days[entry] < stop
                    and band_by_count[entry + 1 - offsets[patient]] == band
                ):
                    entry += 1
                part_starts[count] = start
                start = min(onset_days[entry], stop) if entry < end_entry else stop
                part_stops[count] = start
                part_deaths[count] = ends_in_death[period] and start == stop
                part_bands[count] = band
                count += 1
        part_offsets[patient + 1] = count
    return part_offsets, part_starts[:count], part_stops[:count], part_deaths[:count], part_bands[:count]


@compile_inline
def _add_cell(d1: int, t1: int, d0: int, t0: int, sums: Array, design: int, row: int) -> None:
    exposed_share = t1 / (t1 + t0)
    reference_share = t0 / (t1 + t0)
    sums[design, 0, row] += d1
    sums[design, 1, row] += d0
    sums[design, 2, row] += t1
    sums[design, 3, row] += t0
    sums[design, 4, row] += d1 + d0
    sums[design, 5, row] += d1
    sums[design, 6, row] += int(d1 * reference_share * WEIGHT_SCALE + 0.5)
    sums[design, 7, row] += int(d0 * exposed_share * WEIGHT_SCALE + 0.5)
    sums[design, 8, row] += int((d1 + d0) * exposed_share * reference_share * WEIGHT_SCALE + 0.5)
    sums[design, 9, row] += int(d1 * exposed_share * reference_share * WEIGHT_SCALE + 0.5)


@compile_kernel
def _add_comparisons(cells: Array, is_occupied: Array, comparisons: Array, sums: Array) -> None:
    """Add each year and band of `cells` to `sums[1]`, and each year with its bands pooled to `sums[0]`."""
    _, band_count, year_count, _ = cells.shape
    pooled = np.zeros((year_count, 4), np.int64)
    for row in range(len(comparisons)):
        exposed, base, subset = comparisons[row, 0], comparisons[row, 1], comparisons[row, 2]
        occupied_count = 0
        for band in range(band_count):
            occupied_count += is_occupied[exposed, band]
        if not occupied_count:
            continue
        for band in range(band_count):
            if not is_occupied[base, band]:
                continue
            for year in range(year_count):
                d1, t1 = cells[exposed, band, year, _DEATHS], cells[exposed, band, year, _DAYS]
                d0 = cells[base, band, year, _DEATHS] - cells[subset, band, year, _DEATHS]
                t0 = cells[base, band, year, _DAYS] - cells[subset, band, year, _DAYS]
                if d1 + d0 > 0 and t1 > 0 and t0 > 0:
                    _add_cell(d1, t1, d0, t0, sums, 1, row)
                pooled[year, 0] += d1
                pooled[year, 1] += t1
                pooled[year, 2] += d0
                pooled[year, 3] += t0
        for year in range(year_count):
            d1, t1, d0, t0 = pooled[year, 0], pooled[year, 1], pooled[year, 2], pooled[year, 3]
            if d1 + d0 > 0 and t1 > 0 and t0 > 0:
                _add_cell(d1, t1, d0, t0, sums, 0, row)
            for column in range(4):
                pooled[year, column] = 0


@compile_kernel
def accumulate_death_cells(
    patients: Array,
    group_offsets: Array,
    histories: Arrays,
    follow_up: Arrays,
    year_starts: Array,
    trie: Arrays,
    comparisons: Array,
    sums: Array,
) -> None:
    """Add the Mantel-Haenszel sums of `person_time.accumulate_cells` to `sums[design, :, comparison]`.

    Group g has `patients[group_offsets[g]:group_offsets[g + 1]]`. In design 0 a cell is one year of one
    group, and in design 1 also one band. Only the cells with a death and with time on both sides are summed.
    `follow_up` comes from `split_periods`, and lies within `year_starts`. A row of `comparisons` has three
    states: the exposed, a base, and a subset of the base. The reference is the base without that subset.

    A period changes only the years of its start and its stop. A running count of the open periods then
    gives the days of the years between, so the cost does not depend on the length of follow-up.
    """
    period_offsets, starts, stops, ends_in_death, bands = follow_up
    child_table = build_child_table(trie[0], trie[1])
    state_count = comparisons.max() + 1
    band_count = bands.max() + 1
    year_count = len(year_starts) - 1
    year_by_day = np.repeat(np.arange(year_count), year_starts[1:] - year_starts[:-1])
    rows = np.empty((_BUFFER_ROWS + state_count, 3), np.int32)
    cells = np.zeros((state_count, band_count, year_count, 3), np.int64)
    is_occupied = np.zeros((state_count, band_count), np.bool_)
    for group in range(len(group_offsets) - 1):
        remaining = patients[group_offsets[group] : group_offsets[group + 1]]
        while len(remaining):
            patient_count, row_count = list_state_onsets(
                remaining, histories, trie, child_table, state_count, rows
            )
            for row in range(row_count):
                patient, state, onset = remaining[rows[row, 0]], rows[row, 1], rows[row, 2]
                for period in range(period_offsets[patient + 1] - 1, period_offsets[patient] - 1, -1):
                    start, stop, band = max(starts[period], onset), stops[period], bands[period]
                    if start >= stop:
                        break
                    is_occupied[state, band] = True
                    first_year = year_by_day[start - year_starts[0]]
                    last_year = year_by_day[stop - 1 - year_starts[0]]
                    cells[state, band, first_year, _DAYS] += year_starts[first_year + 1] - start
                    cells[state, band, first_year, _NET_ENTRIES] += 1
                    cells[state, band, last_year, _DAYS] -= year_starts[last_year + 1] - stop
                    cells[state, band, last_year, _NET_ENTRIES] -= 1
                    cells[state, band, last_year, _DEATHS] += ends_in_death[period]
            remaining = remaining[patient_count:]

        occupied_states, occupied_bands = np.nonzero(is_occupied)
        for state, band in zip(occupied_states, occupied_bands):  # noqa: B905 (numba lacks `strict`)
            open_count = 0
            for year in range(year_count):
                cells[state, band, year, _DAYS] += open_count * (year_starts[year + 1] - year_starts[year])
                open_count += cells[state, band, year, _NET_ENTRIES]
        _add_comparisons(cells, is_occupied, comparisons, sums)
        for state, band in zip(occupied_states, occupied_bands):  # noqa: B905
            is_occupied[state, band] = False
            for year in range(year_count):
                for column in range(3):
                    cells[state, band, year, column] = 0
