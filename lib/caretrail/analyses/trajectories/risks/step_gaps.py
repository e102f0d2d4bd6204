"""The days from a step's exposure to its outcome, over the events that `exposed_events` counts.

Shards return sparse *histograms*, so the quartiles are exact for any partitioning. A histogram has two rows:
distinct ascending keys `step << _DAY_BITS | days`, and their event counts. A step is `a × code_count + b`.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.cohort.vectors import GapLimits, expand_ranges, to_offsets
from caretrail.analyses.trajectories.risks.design import Estimator
from caretrail.analyses.trajectories.risks.risk_set import RiskSet
from caretrail.analyses.trajectories.risks.segments import Births, Calendar
from caretrail.analyses.trajectories.risks.sharding import Aggregation
from caretrail.analyses.trajectories.risks.steps import AdjustedRisks
from caretrail.analyses.trajectories.risks.sums import select_time_at_risk
from caretrail.arrays import Array

_DAY_BITS = 20  # valid dates span 600 years, which is under 2**18 days
_TICK_BITS = 32
_BATCH_PAIRS = 1_000_000  # bounds memory, since a history's pairs grow with the square of its length
_QUANTILES = {"median_days": 0.5, "lower_quartile_days": 0.25, "upper_quartile_days": 0.75}
_EMPTY_HISTOGRAM = np.zeros((2, 0), np.int64)


def _merge_histograms(left: Array, right: Array) -> Array:
    keys, counts = np.concatenate([left, right], axis=1)
    order = np.argsort(keys, kind="stable")  # linear time for two sorted runs
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    return np.array([keys[order[starts]], np.add.reduceat(counts[order], starts)])


def _find_events(risk_set: RiskSet, estimator: Estimator, calendar: Calendar, owns_unit: Array) -> Array:
    """Mark the entries that lie in the estimator's time at risk, and in a unit of this shard."""
    periods, _ = select_time_at_risk(risk_set, estimator)
    patients = np.repeat(np.arange(len(risk_set.strata), dtype=np.int64), risk_set.history_lengths)
    entry_keys = (patients << _TICK_BITS) + risk_set.ticks
    period_keys = periods.patient.astype(np.int64) << _TICK_BITS
    started_counts = np.searchsorted(period_keys + periods.start, entry_keys, "right")
    stop_keys = np.append(-1 << _TICK_BITS, period_keys + periods.stop)  # by the number of started periods
    is_at_risk = entry_keys < stop_keys[started_counts]
    births = Births(risk_set.birth_years[patients], risk_set.birthdays[patients])
    return is_at_risk & owns_unit[calendar.find_units(risk_set.ticks, births)]


def _count_gaps(
    risk_set: RiskSet,
    _stratum: int,
    owns_unit: Array,
    steps: Array,
    code_count: int,
    estimator: Estimator,
    lags: tuple[int, int],
    calendar: Calendar,
) -> Array:
    """Return the histogram of `steps` over the shard's events."""
    is_listed = np.zeros(code_count**2, bool)
    is_listed[steps] = True
    is_event = _find_events(risk_set, estimator, calendar, owns_unit)
    event_codes = risk_set.codes[is_event]
    event_days = risk_set.days[is_event]

    # An entry is the exposure of a range of consecutive events.
    next_starts, next_stops = GapLimits(*lags).find_successor_ranges(
        to_offsets(risk_set.history_lengths), risk_set.ticks
    )
    event_indices = to_offsets(is_event)
    first_events = event_indices[next_starts]
    event_counts = event_indices[next_stops] - first_events
    batches = np.cumsum(event_counts) // _BATCH_PAIRS
    batch_starts = np.flatnonzero(np.diff(batches, prepend=-1))

    histogram = _EMPTY_HISTOGRAM
    for start, stop in pairwise([*batch_starts, len(batches)]):
        exposures = np.repeat(np.arange(start, stop), event_counts[start:stop])
        events = expand_ranges(first_events[start:stop], event_counts[start:stop])
        pair_steps = risk_set.codes[exposures].astype(np.int64) * code_count + event_codes[events]
        pairs = np.flatnonzero(is_listed[pair_steps])
        days = event_days[events[pairs]] - risk_set.days[exposures[pairs]]
        batch_histogram = np.array(np.unique(pair_steps[pairs] << _DAY_BITS | days, return_counts=True))
        histogram = _merge_histograms(histogram, batch_histogram)
    return histogram


def plan_step_gaps(risks: AdjustedRisks, relative_risks: pd.DataFrame) -> Aggregation | None:
    """Plan the histograms of each step that survives or has a verdict in any stratum, if there is one."""
    rows = relative_risks[relative_risks["survives"] | relative_risks["verdict"].notna()]
    if rows.empty:
        return None
    code_count = risks.population.code_counts.shape[1]
    compute = partial(
        _count_gaps,
        steps=np.unique(rows["a"] * code_count + rows["b"]),
        code_count=code_count,
        estimator=risks.design.estimators["age_sex"],  # the source of `exposed_events`
        lags=risks.lags,
        calendar=risks.calendar,
    )
    return Aggregation(compute, _merge_histograms)


def tabulate_step_gaps(histograms: dict[int, Array], cohort: Cohort) -> pd.DataFrame:
    """Return the `step_gaps` table, from the histograms by stratum index."""
    codes = cohort.codes
    frames = []
    for index, stratum in enumerate(cohort.strata):
        keys, counts = histograms.get(index, _EMPTY_HISTOGRAM)
        steps, days = np.divmod(keys, 1 << _DAY_BITS)
        starts = np.flatnonzero(np.diff(steps, prepend=-1))
        exposures, outcomes = np.divmod(steps[starts], len(codes))
        event_counts = np.add.reduceat(counts, starts)
        rows = pd.DataFrame({"exposure": codes[exposures], "outcome": codes[outcomes]})
        cumulative_counts = np.cumsum(counts)
        for name, share in _QUANTILES.items():
            ranks = to_offsets(event_counts)[:-1] + np.ceil(share * event_counts).astype(np.int64)
            rows[name] = days[np.searchsorted(cumulative_counts, ranks)]
        frames.append(rows.assign(stratum=stratum, events=event_counts))
    return pd.concat(frames, ignore_index=True)
