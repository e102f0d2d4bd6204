"""Read long or wide tables of measurements, which have too many distinct values to parse on the driver.

Executors convert each cell to a number or a label. The driver receives only a summary of each variable.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, raise_input_errors
from caretrail.execution.partitions import Partition, PartitionStore
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import is_remaining_column_role
from caretrail.ingest.encoding import EncodedColumn, encode_column, index_patients, pack_ids, summarize_rows
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.numbers import (
    THOUSANDS_PATTERN,
    format_ambiguous_comma_error,
    format_non_numeric_error,
    has_decimal_commas,
    mask_missing_values,
    mask_non_numeric,
    match_pattern,
    parse_values,
    select_missing_values,
)
from caretrail.ingest.partitioning import partition_by_patient
from caretrail.ingest.reading import build_fingerprints, sum_summary_scalars
from caretrail.ingest.source import Source

_MAX_VARIABLES = 5000
_MAX_SAMPLE_SIZE = 50
_DURATION_PATTERN = r"^(?P<sign>-?)(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?$"


@dataclass
class VariableSummary:
    """A variable's value count, and sorted samples of its smallest distinct values.

    `ambiguous_texts` samples cells such as 1,200, whose comma may be a thousands separator.
    """

    name: str
    value_count: int = 0
    numbers: list[float] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    ambiguous_texts: list[str] = field(default_factory=list)

    def merge_summary(self, other: "VariableSummary") -> None:
        """Merge `other` into this summary. The result does not depend on the order of merges."""
        self.name = min(self.name, other.name)
        self.value_count += other.value_count
        self.numbers = sorted({*self.numbers, *other.numbers})[:_MAX_SAMPLE_SIZE]
        self.labels = sorted({*self.labels, *other.labels})[:_MAX_SAMPLE_SIZE]
        self.ambiguous_texts = sorted({*self.ambiguous_texts, *other.ambiguous_texts})[:_MAX_SAMPLE_SIZE]

    @property
    def is_binary(self) -> bool:
        return not self.labels and set(self.numbers) <= {0, 1}


def _parse_hours(texts: Array) -> tuple[Array, list[str]]:
    """Parse numbers or hh:mm[:ss] durations to hours. Also return the `texts` that are neither."""
    hours, labels = parse_values(texts)
    matches = pc.extract_regex(pa.array(labels, pa.string()), _DURATION_PATTERN)
    is_duration = matches.is_valid().to_numpy(zero_copy_only=False)
    signs, *fields = matches.filter(is_duration).flatten()
    # Absent seconds are "", which the padding turns into "0".
    full_hours, minutes, seconds = (
        pc.utf8_lpad(text, 1, "0").cast(pa.float64()).to_numpy() for text in fields
    )
    magnitudes = full_hours + minutes / 60 + seconds / 3600
    hours[is_duration] = np.where(match_pattern(signs, "-"), -magnitudes, magnitudes)
    return hours, texts[mask_non_numeric(labels) & ~is_duration].tolist()


def _melt_columns(
    cells: dict[str, EncodedColumn], wide_columns: dict[str, str]
) -> tuple[Array, EncodedColumn, EncodedColumn]:
    """Return each measurement's row index, variable name and text, the last two dictionary-encoded.

    `wide_columns` maps role to column name, and is empty for a long table.
    """
    if not wide_columns:
        return np.arange(len(cells["value"][0])), cells["variable"], cells["value"]
    rows = []
    text_indices = []
    offset = 0
    for role in wide_columns:
        indices, texts = cells[role]
        rows.append(np.flatnonzero((texts != "")[indices]))
        text_indices.append(indices[rows[-1]].astype(np.int64) + offset)
        offset += len(texts)
    name_indices = np.repeat(np.arange(len(wide_columns)), list(map(len, rows)))
    names = np.array(list(wide_columns.values()))
    all_texts = np.concatenate([cells[role][1] for role in wide_columns])
    return np.concatenate(rows), (name_indices, names), (np.concatenate(text_indices), all_texts)


def _sample_distinct(values: Array) -> Array:
    return np.unique(values)[:_MAX_SAMPLE_SIZE]


def _encode_partition(
    table: pa.Table,
    row_keys: Array,
    roles: Sequence[str],
    wide_columns: dict[str, str],
    missing_markers: Sequence[str],
) -> Partition:
    """Parse the measurements of one partition of patients.

    `row_patient` and `row_hour` have an element per non-blank row. `row`, `number` and `label` have one per
    measurement, and `bounds[i]:bounds[i + 1]` is the slice of `variables[i]`. `label` indexes `labels`.
    """
    row_patients, ids = index_patients(table, row_keys)
    cells = {role: encode_column(table, role, role) for role in roles}
    is_filled, totals = summarize_rows(table, row_patients, ids, cells)
    hour_indices, hour_texts = cells["hour"]
    hours, invalid_hours = _parse_hours(hour_texts)
    row_indices_by_cell, (name_indices, names), (text_indices, texts) = _melt_columns(cells, wide_columns)
    numbers, labels = parse_values(texts)
    variable_keys, key_index_by_name = np.unique(
        [normalize_label(name) for name in names.tolist()], return_inverse=True
    )
    if len(variable_keys) > _MAX_VARIABLES:
        raise InputError(
            f"The table has over {_MAX_VARIABLES:,} variables. Check the column of variable names."
        )
    # NumPy radix-sorts 16-bit integers.
    variable_indices_by_cell = key_index_by_name.astype(np.int16)[name_indices]

    global_missing = select_missing_values("", missing_markers)
    is_present = (~np.isnan(numbers) | (labels != "")) & ~mask_missing_values(texts, global_missing)
    is_retained = is_present[text_indices] & (row_patients[row_indices_by_cell] >= 0)
    for key_index, key in enumerate(variable_keys.tolist()):
        if (variable_missing := select_missing_values(key, missing_markers)) != global_missing:
            missing_mask = mask_missing_values(texts, variable_missing)[text_indices]
            is_retained &= ~(missing_mask & (variable_indices_by_cell == key_index))
    retained_cells = np.flatnonzero(is_retained)
    retained_cells = retained_cells[np.argsort(variable_indices_by_cell[retained_cells], kind="stable")]
    bounds = np.searchsorted(variable_indices_by_cell[retained_cells], np.arange(len(variable_keys) + 1))
    text_indices = text_indices[retained_cells]

    is_ambiguous = match_pattern(pa.array(texts), THOUSANDS_PATTERN)
    variables = {}
    for key_index, key in enumerate(variable_keys.tolist()):
        variable_indices = text_indices[bounds[key_index] : bounds[key_index + 1]]
        distinct = np.unique(variable_indices)
        variable = VariableSummary(
            name=min(names[key_index_by_name == key_index].tolist()),
            value_count=len(variable_indices),
            numbers=_sample_distinct(numbers[distinct][~np.isnan(numbers[distinct])]).tolist(),
            labels=_sample_distinct(labels[distinct][mask_non_numeric(labels[distinct])]).tolist(),
            ambiguous_texts=_sample_distinct(texts[distinct[is_ambiguous[distinct]]]).tolist(),
        )
        variables[key] = vars(variable)
    summary = {
        "variables": variables,
        "invalid_hours": sorted(invalid_hours)[:1],
        "has_decimal_commas": has_decimal_commas(
            pa.array(np.concatenate([texts[~np.isnan(numbers)], hour_texts]))
        ),
        "patient_count": len(ids),
    }
    distinct_labels, label_indices = np.unique(labels, return_inverse=True)
    data = {
        "row_patient": row_patients[is_filled],
        "row_hour": hours[hour_indices[is_filled]],
        "row": (np.cumsum(is_filled) - 1)[row_indices_by_cell[retained_cells]].astype(np.int32),
        "number": numbers[text_indices],
        "label": label_indices[text_indices].astype(np.min_scalar_type(len(distinct_labels))),
        "labels": distinct_labels,
        "variables": variable_keys,
        "bounds": bounds,
    }
    return Partition(data | pack_ids(ids), totals | {"json": np.array([json.dumps(summary)])})


def get_measurement_indices(arrays: ArrayDict, key: str) -> Array:
    """Return the indices of the measurements of the variable `key` in a partition's `arrays`."""
    matches = np.flatnonzero(arrays["variables"] == key)
    if not len(matches):
        return np.zeros(0, np.intp)
    start, stop = arrays["bounds"][matches[0] : matches[0] + 2]
    return np.arange(start, stop)


@dataclass(frozen=True)
class Measurements:
    """A parsed table of measurements. `variables` is keyed by `normalize_label` of each variable's name."""

    source: Source
    partitions: PartitionStore
    variables: dict[str, VariableSummary]
    patient_count: int
    has_decimal_commas: bool
    fingerprint: dict[str, Any]

    @property
    def is_long(self) -> bool:
        return "value" in self.source.column_names

    def locate_cell(self, key: str, predicate: Callable[[str], bool]) -> str:
        """Format, for an error message, the location of a cell of variable `key` that meets `predicate`."""
        if self.is_long:
            return f"{self.source.label}, variable {self.variables[key].name!r}"
        role = next(
            role for role, name in _get_wide_columns(self.source).items() if normalize_label(name) == key
        )
        return self.source.locate_cell(role, predicate)

    def list_numeric_errors(self, key: str) -> list[str]:
        """Return an error message if the variable `key` is not numeric, and otherwise an empty list."""
        variable = self.variables[key]
        if variable.labels:
            label = variable.labels[0]
            location = self.locate_cell(key, lambda cell: normalize_label(cell) == label)
            return [format_non_numeric_error(f"{location}: {label!r}")]
        if variable.ambiguous_texts and not self.has_decimal_commas:
            text = variable.ambiguous_texts[0]
            location = self.locate_cell(key, lambda cell: cell == text)
            return [format_ambiguous_comma_error(f"{location}: {text!r}")]
        return []


def _get_wide_columns(source: Source) -> dict[str, str]:
    return {role: str(name) for role, name in source.column_names.items() if is_remaining_column_role(role)}


def read_measurements(
    sources: dict[str, Source], missing: Sequence[str], executor: SparkExecutor
) -> Measurements:
    """Partition the table `sources["events"]` by patient and parse it, dropping the `missing` values."""
    source = sources["events"]
    wide_columns = dict(sorted(_get_wide_columns(source).items()))
    if not wide_columns and "value" not in source.column_names:
        raise InputError(
            f"{source.label} has no column of values. It needs one per variable, or 'variable' and 'value'."
        )
    roles = ("hour", *(wide_columns or ("variable", "value")))
    encode = partial(_encode_partition, roles=roles, wide_columns=wide_columns, missing_markers=missing)
    partitions = partition_by_patient(sources, encode, executor)
    fingerprints, errors = build_fingerprints(sources, sum_summary_scalars(partitions))
    summaries = [json.loads(summary["json"][0]) for summary in partitions.iter_summaries()]
    variables: dict[str, VariableSummary] = {}
    for summary in summaries:
        for key, fields in summary["variables"].items():
            if key:
                variables.setdefault(key, VariableSummary(fields["name"])).merge_summary(
                    VariableSummary(**fields)
                )
    if invalid_hours := [text for summary in summaries for text in summary["invalid_hours"]]:
        example = min(invalid_hours)
        location = source.locate_cell("hour", lambda cell: cell.startswith(example))
        errors.append(f"{location}: {example!r} is not hours since the stay began, such as 7.5 or 07:30.")
    raise_input_errors(errors)
    return Measurements(
        source=source,
        partitions=partitions,
        variables=dict(sorted(variables.items())),
        patient_count=sum(summary["patient_count"] for summary in summaries),
        has_decimal_commas=any(summary["has_decimal_commas"] for summary in summaries),
        fingerprint=fingerprints["events"],
    )
