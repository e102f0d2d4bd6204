"""Convert a partition of irregular observations to [patient, slot, feature] levels, on an executor."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.subphenotypes.cohort.features import Feature, find_level_indices
from caretrail.analyses.subphenotypes.cohort.variables import count_variable_patients
from caretrail.analyses.subphenotypes.rules import BASELINE, Rule
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.cohort_flow import RowSelection
from caretrail.execution.partitions import Partition
from caretrail.ingest.encoding import pack_ids, unpack_ids
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.measurements import get_measurement_indices
from caretrail.ingest.parsers.numbers import NONE_LABEL

_TOLERANCE = 1e-9  # 0.3 / 0.1 is just under 3, but hour 0.3 belongs in the fourth slot of 0.1 hours.
_COMPARISONS = {"below": np.less, "at_most": np.less_equal, "above": np.greater, "at_least": np.greater_equal}


class _Series(NamedTuple):
    """Measurements, sorted by patient, hour and value."""

    patient: Array
    hour: Array
    number: Array
    label: Array

    @property
    def sort_keys(self) -> Array:
        """(patient, hour) as complex numbers, which `numpy.searchsorted` compares lexicographically."""
        return self.patient + 1j * self.hour

    def select_rows(self, rows: Array) -> "_Series":
        return _Series(*(column[rows] for column in self))


def _read_series(arrays: ArrayDict, variables: tuple[str, ...], *, is_numeric: bool) -> _Series:
    keys = set(map(normalize_label, variables))
    indices = np.concatenate([get_measurement_indices(arrays, key) for key in keys])
    rows = arrays["row"][indices]
    series = _Series(
        arrays["row_patient"][rows],
        arrays["row_hour"][rows],
        arrays["number"][indices],
        arrays["label"][indices],
    )
    series = series.select_rows(~np.isnan(series.hour + series.number if is_numeric else series.hour))
    return series.select_rows(np.lexsort(series[::-1]))


def _find_divisors(arrays: ArrayDict, series: _Series, per: str) -> Array:
    """Return the patient's first value for `BASELINE`, and otherwise the latest value of `per`, or NaN."""
    if per == BASELINE:
        return series.number[np.searchsorted(series.patient, series.patient)]
    divisors = _read_series(arrays, (per,), is_numeric=True)
    latest = np.searchsorted(divisors.sort_keys, series.sort_keys, "right") - 1
    is_same_patient = np.append(divisors.patient, -1)[latest] == series.patient
    return np.where(is_same_patient, np.append(divisors.number, 0)[latest], np.nan)


def _select_usable_values(arrays: ArrayDict, series: _Series, rule: Rule) -> _Series:
    """Drop the values outside `rule.valid`, divide by `rule.per`, and drop the ratios that are not finite."""
    if rule.valid:
        series = series.select_rows((rule.valid[0] <= series.number) & (series.number <= rule.valid[1]))
    if rule.per:
        with np.errstate(divide="ignore", invalid="ignore"):
            # Rounding makes a ratio such as 60 / 0.4 equal to a bound of 150.
            ratios = (series.number / _find_divisors(arrays, series, rule.per)).round(9)
        series = series._replace(number=ratios).select_rows(np.isfinite(ratios))
    return series


def _compute_levels(arrays: ArrayDict, series: _Series, feature: Feature) -> Array:
    rule = feature.rule
    if rule.cuts:
        compare = np.greater_equal if rule.cuts[0] <= rule.cuts[-1] else np.less
        return compare(series.number[:, None], rule.cuts).sum(axis=1)
    if rule.bounds:
        conditions = [_COMPARISONS[name](series.number, bound) for name, bound in rule.bounds.items()]
        return np.logical_and.reduce(conditions)
    listed_values = rule.equals or rule.levels or feature.levels[1:-1]
    labels = arrays["labels"][series.label]
    indices = find_level_indices(listed_values, series.number, labels)
    if rule.nominal:
        return np.where(labels == NONE_LABEL, 0, np.where(indices < 0, len(listed_values), indices) + 1)
    return indices >= 0 if rule.equals else indices.clip(0)


def _fill_slots(
    out: Array, series: _Series, levels: Array, feature: Feature, slot_hours: float, window_hours: float
) -> None:
    """Set `out[patient, slot]` to the slot's maximum level or, if `feature` is nominal, its last level."""
    end_hours = series.hour
    if feature.rule.hold_hours:
        keys = series.sort_keys
        next_keys = np.append(keys, -1)[np.searchsorted(keys, keys, "right")]
        next_hours = np.where(next_keys.real == series.patient, next_keys.imag, np.inf)
        end_hours = np.minimum(series.hour + feature.rule.hold_hours, next_hours)
    starts = np.floor(series.hour.clip(-slot_hours, window_hours) / slot_hours + _TOLERANCE).astype(np.int64)
    stops = np.ceil(end_hours.clip(-slot_hours, window_hours) / slot_hours - _TOLERANCE).astype(np.int64)
    stops = np.maximum(stops, starts + 1).clip(0, out.shape[1])
    starts = starts.clip(0)
    lengths = (stops - starts).clip(0) * (series.hour < window_hours - _TOLERANCE)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    slots = starts[rows] + np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]
    if feature.kind == "nominal":
        last_rows = np.full(out.shape, -1)
        np.maximum.at(last_rows, (series.patient[rows], slots), rows)
        out[:] = np.append(levels, 0)[last_rows]
    else:
        np.maximum.at(out, (series.patient[rows], slots), levels[rows])


def _select_complete_stays(
    arrays: ArrayDict, ids: pa.Array, eligible_ids: dict[str, pa.Array], settings: SubphenotypeSettings
) -> RowSelection:
    """Apply `COHORT_FLOW`. A stay is complete if it has a row in or after the last slot of `slot_hours`."""
    patient, hour = arrays["row_patient"], arrays["row_hour"]
    selection = RowSelection(patient, len(ids))
    selection.exclude_rows("no_id", patient < 0)
    for step, matching_ids in eligible_ids.items():
        selection.exclude_patients(step, ~pc.is_in(ids, matching_ids).to_numpy(zero_copy_only=False))
    selection.exclude_rows("no_hour", np.isnan(hour))
    reaches_end = hour / settings.slot_hours + _TOLERANCE >= settings.count_slots(settings.slot_hours) - 1
    is_short = np.bincount(patient[reaches_end & selection.row_mask], minlength=len(ids)) == 0
    selection.exclude_patients("short", is_short)
    selection.exclude_rows("outside", (hour < 0) | (hour >= settings.window_hours - _TOLERANCE))
    return selection


def build_slots(
    arrays: ArrayDict,
    features: list[Feature],
    variable_keys: list[str],
    eligible_ids: dict[str, pa.Array],
    settings: SubphenotypeSettings,
) -> Iterator[Partition]:
    """Yield the complete stays' ids and, for each of `settings.resolutions`, their `levels_<index>`."""
    ids = unpack_ids(arrays)
    selection = _select_complete_stays(arrays, ids, eligible_ids, settings)
    grids = {
        hours: np.zeros((len(ids), settings.count_slots(hours), len(features)), np.uint8)
        for hours in settings.resolutions
    }
    unusable_counts = []
    for index, feature in enumerate(features):
        raw_series = _read_series(arrays, feature.rule.variable, is_numeric=feature.rule.is_numeric)
        series = _select_usable_values(arrays, raw_series, feature.rule)
        unusable_counts.append(len(raw_series.hour) - len(series.hour))
        levels = _compute_levels(arrays, series, feature).astype(np.uint8)
        for hours, grid in grids.items():
            _fill_slots(grid[:, :, index], series, levels, feature, hours, settings.window_hours)
    data = {f"levels_{index}": grid[selection.patient_mask] for index, grid in enumerate(grids.values())}
    summary = selection.summary | {"unusable": np.array(unusable_counts)}
    summary["variable_patients"] = count_variable_patients(arrays, variable_keys)
    yield Partition(data | pack_ids(ids.filter(selection.patient_mask)), summary)
