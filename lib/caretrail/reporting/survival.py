"""Kaplan–Meier curves from rounded counts.

The cumulative numbers of events and of censored patients are rounded at each time of a grid, so rounding
errors do not add up. A curve ends where those counts no longer bound the exact curve within `MAX_ERROR`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from caretrail.arrays import Array
from caretrail.reporting.column_kinds import COUNT, LABEL, ColumnKind, Estimate, Label
from caretrail.reporting.disclosure import ROUNDING_BASE, DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table

MAX_ERROR = 0.1
"""The maximum absolute difference between a released probability and the exact one at the same time."""
_GRID_INTERVALS = 50
_MAX_TICK_INTERVALS = 10
_TAIL_SHARE = 0.05  # The grid may end where this share is at risk, so that outliers do not coarsen it.
_Z_95 = 1.959963984540054
_TIME = Label(",.10g")
_CURVE_KINDS: dict[str, ColumnKind] = {
    "time": _TIME,
    **dict.fromkeys(["survival", "lower", "upper"], Estimate("events", decimals=3)),
    **dict.fromkeys(["at_risk", "events", "censored"], COUNT),
}


class ReleasedSurvival(NamedTuple):
    """The first column of both tables is the group.

    Attributes
    ----------
    curves
        `time`, `survival`, its 95% interval from `lower` to `upper`, `at_risk`, and the cumulative `events`
        and `censored`. `survival` is withheld at the first times, while `events` is redacted.
    at_risk
        `time` and `at_risk` at the ticks of a time axis, for each group in `curves`.
    withheld_groups
        The groups with no curve, because their events are redacted or rounding could distort it.
    """

    curves: ReleasedTable
    at_risk: ReleasedTable
    withheld_groups: list[object]


def _build_grid(follow_up: pd.DataFrame, policy: DisclosurePolicy) -> Array:
    """Return evenly spaced times from 0, at a step of 1, 2 or 5 times a power of ten."""
    exit_counts = (follow_up["events"] + follow_up["censored"]).groupby(follow_up["time"]).sum()
    at_risk = exit_counts[::-1].cumsum()
    min_at_risk = max(policy.min_count, _TAIL_SHARE * exit_counts.sum()) if policy.is_active else 0
    min_step = max(at_risk.index[at_risk >= min_at_risk], default=0) / _GRID_INTERVALS or 1
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_step))
    step = steps[steps >= min_step * (1 - 1e-9)][0]
    return np.array([float(f"{step * index:.9g}") for index in range(_GRID_INTERVALS + 1)])


def _count_cumulative(follow_up: pd.DataFrame, times: Array) -> pd.DataFrame:
    """Count the events and censored patients up to each of `times`, and the patients at risk at it."""
    rows = follow_up.sort_values("time")
    events, censored = (np.append(0, rows[name].to_numpy(float).cumsum()) for name in ("events", "censored"))
    before, through = (rows["time"].searchsorted(times, side) for side in ("left", "right"))
    at_risk = events[-1] + censored[-1] - events[before] - censored[before]
    return pd.DataFrame(
        {"time": times, "at_risk": at_risk, "events": events[through], "censored": censored[through]}
    )


def _lag_counts(cumulative_counts: Array) -> Array:
    return np.append(0, cumulative_counts[:-1])


def _compute_hazards(size: float, events: Array, censored_before: Array) -> tuple[Array, Array]:
    """Return each interval's hazard and number at risk, from cumulative counts."""
    new_events = events - _lag_counts(events)
    at_risk = np.maximum(size - _lag_counts(events) - censored_before, np.maximum(new_events, 1))
    return new_events / at_risk, at_risk


def _estimate_curve(counts: pd.DataFrame, policy: DisclosurePolicy) -> pd.DataFrame:
    """Add the product-limit estimate of the rounded `counts`, with Greenwood's log(-log) interval."""
    sizes, events, censored = np.nan_to_num(policy.round_counts(counts[["at_risk", "events", "censored"]].T))
    hazards, at_risk = _compute_hazards(sizes[0], events, _lag_counts(censored))
    survival = np.cumprod(1 - hazards)
    with np.errstate(divide="ignore", invalid="ignore"):  # The interval is undefined at a probability of 0.
        variance = np.cumsum(hazards / (at_risk * (1 - hazards)))
        exponent = np.exp(_Z_95 * np.sqrt(variance) / -np.log(survival))
    return counts.assign(survival=survival, lower=survival**exponent, upper=survival ** (1 / exponent))


def _bound_counts(counts: "pd.Series[float]", policy: DisclosurePolicy) -> tuple[Array, Array]:
    """Return the minimum and maximum exact counts that have the same released values as `counts`."""
    rounded = policy.round_counts(counts)
    margin = ROUNDING_BASE // 2
    return np.nan_to_num(rounded - margin), np.nan_to_num(rounded + margin, nan=policy.min_count - 1)


def _compute_max_errors(curve: pd.DataFrame, policy: DisclosurePolicy) -> Array:
    """Return the worst-case error of `survival`, over all data with the same released counts.

    The exact curve is highest with the most patients and the fewest events, each as early as possible and
    before its interval's censoring. It is lowest in the opposite case.
    """
    min_sizes, max_sizes = _bound_counts(curve["at_risk"], policy)
    min_events, max_events = _bound_counts(curve["events"], policy)
    min_censored, max_censored = _bound_counts(curve["censored"], policy)
    min_next_at_risk = np.append(min_sizes[1:], 0)
    errors = []
    for index, survival in enumerate(curve["survival"]):
        early_events = np.minimum(max_events, min_events[index])
        late_events = np.append(min_events[:index], max_events[index])
        min_hazards, _ = _compute_hazards(max_sizes[0], early_events, _lag_counts(min_censored))
        # The patients at risk at the next time were not censored, which matters if `censored` is redacted.
        early_censored = np.minimum(
            max_censored[: index + 1], min_sizes[0] - late_events - min_next_at_risk[: index + 1]
        )
        max_hazards, _ = _compute_hazards(min_sizes[0], late_events, early_censored)
        errors.append(max(np.prod(1 - min_hazards) - survival, survival - np.prod(1 - max_hazards)))
    return np.array(errors)


def _compute_curve(follow_up: pd.DataFrame, grid: Array, policy: DisclosurePolicy) -> pd.DataFrame:
    """Return the rows of one group's curve, or no rows if it is withheld."""
    if not policy.is_active:
        curve = _estimate_curve(_count_cumulative(follow_up, np.union1d(0.0, follow_up["time"])), policy)
        return curve[curve["at_risk"] > 0]
    curve = _estimate_curve(_count_cumulative(follow_up, grid), policy)
    has_estimate = curve["events"] >= policy.min_count
    is_distorted = has_estimate & (_compute_max_errors(curve, policy) > MAX_ERROR)
    is_retained = ~(is_distorted | (curve["at_risk"] < policy.min_count)).cummax()
    return curve[is_retained] if (has_estimate & is_retained).any() else curve[:0]


def _select_ticks(grid: Array, end_time: float) -> Array:
    times = grid[: np.searchsorted(grid, end_time) + 1]
    stride = next(stride for stride in (1, 2, 5) if len(times) - 1 <= stride * _MAX_TICK_INTERVALS)
    return times[::stride]


def release_survival(
    follow_up: pd.DataFrame, group_column: str, groups: Sequence[object], policy: DisclosurePolicy
) -> ReleasedSurvival:
    """Release a Kaplan–Meier curve for each of `groups`. An inactive `policy` gives the exact curves.

    Parameters
    ----------
    follow_up
        `group_column`, `time` from 0, and the exact numbers of `events` and of `censored` patients at that
        time. A row may be one patient.
    groups
        Every group that could exist. One with no rows is withheld, like one with few.
    """
    grid = _build_grid(follow_up, policy)
    group_rows = {group: follow_up[follow_up[group_column] == group] for group in groups}
    curves = {group: _compute_curve(rows, grid, policy) for group, rows in group_rows.items()}
    curves = {group: curve for group, curve in curves.items() if len(curve)}
    ticks = _select_ticks(grid, max((curve["time"].max() for curve in curves.values()), default=0))
    at_risk = {group: _count_cumulative(group_rows[group], ticks)[["time", "at_risk"]] for group in curves}

    def release_groups(frames: dict[object, pd.DataFrame], kinds: dict[str, ColumnKind]) -> ReleasedTable:
        labelled = [
            frame.assign(**{group_column: pd.Series([group] * len(frame), frame.index)})
            for group, frame in frames.items()
        ]
        return release_table(pd.concat(labelled) if frames else [], {group_column: LABEL, **kinds}, policy)

    return ReleasedSurvival(
        release_groups(curves, _CURVE_KINDS),
        release_groups(at_risk, {"time": _TIME, "at_risk": COUNT}),
        [group for group in groups if group not in curves],
    )
