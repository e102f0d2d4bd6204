"""Parse the covariates of adjusted risks into levels: one per label, or one per quantile band of numbers."""

from collections.abc import Callable, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting
from caretrail.ingest.encoding import decode_patients
from caretrail.ingest.parsers.numbers import mask_non_numeric, parse_values

_MAX_UNBANDED_NUMBERS = 30
_MAX_BANDS = 10
_MIN_BAND_ROWS = 20
_MAX_LEVELS = 1000
_MISSING_LEVEL = 0


class Covariate(NamedTuple):
    """Each distinct value's 1-based level, or 0 if missing, and a `description` that is safe to publish."""

    levels: dict[str, int]
    description: str


def _band_numbers(name: str, row_counts: Mapping[str, int], numbers: Array) -> Covariate:
    """Bin `numbers` at their quantiles, which are rounded so that the report discloses no patient's value."""
    is_number = ~np.isnan(numbers)
    weights = np.array(list(row_counts.values()))[is_number]
    band_count = int(np.clip(weights.sum() // _MIN_BAND_ROWS, 2, _MAX_BANDS))
    order = np.argsort(numbers[is_number])
    sorted_numbers = numbers[is_number][order]
    cumulative_shares = np.cumsum(weights[order]) / weights.sum()
    quantiles = sorted_numbers[np.searchsorted(cumulative_shares, np.arange(1, band_count) / band_count)]
    quartile_deviation = np.ptp(np.quantile(np.unique(sorted_numbers), [0.25, 0.75])) / 2
    upper_bounds = np.unique(quantiles.round(1 - int(np.floor(np.log10(quartile_deviation)))))
    levels = np.where(is_number, 1 + np.searchsorted(upper_bounds, numbers), _MISSING_LEVEL)
    bounds_text = ", ".join(f"{bound:.10g}" for bound in upper_bounds)
    description = f"{name} (bands up to {bounds_text}, and above)"
    return Covariate(dict(zip(row_counts, levels.tolist(), strict=True)), description)


def parse_covariate(
    row_counts: Mapping[str, int], *, name: str, is_categorical: bool, cite: Callable[[str], str]
) -> Covariate:
    """Assign a level to each distinct value of the column `name`."""
    values = list(row_counts)
    numbers, labels = parse_values(values)
    number_count = len(np.unique(numbers[~np.isnan(numbers)]))
    if not is_categorical and number_count > max(_MAX_UNBANDED_NUMBERS, int(np.count_nonzero(labels))):
        if invalid_values := list(compress(values, mask_non_numeric(labels))):
            raise InputError(
                f"{cite(min(invalid_values))} is not a number, unlike most values of the covariate {name!r}. "
                "Correct it, or leave the cell empty."
            )
        return _band_numbers(name, row_counts, numbers)
    keys = np.where(np.isnan(numbers), labels, numbers.astype(str)).tolist()
    level_by_key = {key: level for level, key in enumerate(sorted(set(keys) - {""}), 1)}
    if not 0 < len(level_by_key) <= _MAX_LEVELS:
        raise InputError(
            f"{format_setting('covariates')}: {name!r} has {len(level_by_key):,} different values. "
            f"It must have 1 to {_MAX_LEVELS:,}, or be numeric."
        )
    levels = {value: level_by_key.get(key, _MISSING_LEVEL) for value, key in zip(values, keys, strict=True)}
    return Covariate(levels, f"{name} ({len(level_by_key):,} levels)")


def decode_covariates(arrays: ArrayDict, lookups: ArrayDict, roles: tuple[str, ...]) -> tuple[Array, Array]:
    """Return the levels, with shape `(patients, roles)`, and each role's count of conflicting patients.

    A patient with several levels of a covariate is assigned the missing level.
    """
    levels = np.zeros((len(arrays["is_listed"]), len(roles)), np.int16)
    conflict_counts = np.zeros(len(roles), np.int64)
    for column, role in enumerate(roles):
        max_level = decode_patients(arrays, lookups, role, np.maximum, _MISSING_LEVEL)
        stated_levels = np.where(lookups[role] == _MISSING_LEVEL, _MAX_LEVELS, lookups[role])
        min_level = decode_patients(arrays, lookups | {role: stated_levels}, role, np.minimum, _MAX_LEVELS)
        has_conflict = min_level < max_level
        levels[:, column] = np.where(has_conflict, _MISSING_LEVEL, max_level)
        conflict_counts[column] = has_conflict.sum()
    return levels, conflict_counts
