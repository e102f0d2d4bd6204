"""The division of follow-up periods into segments, each of which lies in one cell.

Histories are laid out as in `kernels.histories`, with `ticks` for days. A row of `segments` is
(`FIRST_ENTRY`, `END_ENTRY`, `START`, `STOP`): the patient's entries before the stop, and the segment's ticks.
A *unit* is `age_band × year_count + year`.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel

AGE_BAND_COUNT = 21
"""Age bands are five years wide, except that the last has all ages from 100."""
FIRST_ENTRY, END_ENTRY, START, STOP = range(4)


@compile_kernel
def cut_segments(
    patients: Array,
    starts: Array,
    stops: Array,
    groups: Array,
    offsets: Array,
    ticks: Array,
    disease_offsets: Array,
    disease_ticks: Array,
    count_limit: int,
    first_ages: Array,
    birthdays: Array,
    year_starts: Array,
    birthday_ticks: Array,
    unit_mask: Array,
    segments: Array,
    cells: Array,
) -> int:
    """Cut the periods (`patients`, `starts`, `stops`) at new years, fifth birthdays and new diseases.

    Patient p turns `first_ages[p] + y` in year y, on the tick `birthday_ticks[y, birthdays[p]]`, and has one
    more disease from each of the `disease_ticks` between `disease_offsets[p]` and `disease_offsets[p + 1]`.
    A segment's cell is `(group × unit_count + unit) × count_limit + disease_count`. Segments in units that
    are not set in `unit_mask` are dropped.

    Fills `segments` and `cells`, and returns the number of rows written.
    """
    year_count = len(year_starts) - 1
    max_year_ticks = year_starts[1] - year_starts[0] + 1
    count = 0
    for period in range(len(patients)):
        patient = patients[period]
        start = np.int64(starts[period])
        year = (start - year_starts[0]) // max_year_ticks
        end_entry = offsets[patient]
        next_disease = disease_offsets[patient]
        while start < stops[period]:
            while year_starts[year + 1] <= start:
                year += 1
            stop = np.int64(min(stops[period], year_starts[year + 1]))
            age = first_ages[patient] + year
            birthday = birthday_ticks[year, birthdays[patient]]
            if age % 5 == 0 and start < birthday:
                stop = min(stop, birthday)
                age -= 1
            while next_disease < disease_offsets[patient + 1] and disease_ticks[next_disease] <= start:
                next_disease += 1
            if next_disease < disease_offsets[patient + 1]:
                stop = min(stop, disease_ticks[next_disease])
            while end_entry < offsets[patient + 1] and ticks[end_entry] < stop:
                end_entry += 1
            unit = min(max(age // 5, 0), AGE_BAND_COUNT - 1) * year_count + year
            if unit_mask[unit]:
                segments[count, FIRST_ENTRY] = offsets[patient]
                segments[count, END_ENTRY] = end_entry
                segments[count, START] = start
                segments[count, STOP] = stop
                disease_count = next_disease - disease_offsets[patient]
                cells[count] = (groups[period] * len(unit_mask) + unit) * count_limit + disease_count
                count += 1
            start = stop
    return count
