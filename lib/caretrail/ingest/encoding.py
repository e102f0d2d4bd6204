"""Dictionary-encode partitions of text rows on the executors, and decode them to numbers.

Encoding replaces each cell by its index among the partition's distinct values. The driver then parses each
distinct value of all partitions once, and decoding looks up the parsed values.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition
from caretrail.ingest.column_mapping import (
    format_code_role,
    is_condition_role,
    is_covariate_role,
    is_named_role,
    is_patient_role,
)
from caretrail.ingest.id_matching import find_near_match
from caretrail.ingest.parsers.dates import TIME_OF_DAY_PATTERN
from caretrail.missing_values import MISSING_MARKERS

IS_EVENT = "is_event"
TABLE_INDEX = "origin"
"""The column with the index of each row's table among the registry's sources. The events have index 0."""
ROUNDED_ID_PATTERN = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d+$"
NO_DAY = np.iinfo(np.int32).min
NO_CODE = -1
UNKNOWN_CODE = -2
SUPPLEMENTARY_CODE = -3
RARE_CODE = -4
MAX_CODE_LENGTH = 200
_MAX_VALUE_LENGTH = 40
_QUALIFIER_SEPARATOR = "\x1f"
_LABEL_ROLES = ("code", "variable", "site", "strata")

EncodedColumn = tuple[Array, Array]
"""Each row's index among a column's distinct values, and those values."""


def normalize_cells(role: str, cells: pa.Array) -> pa.Array:
    """Trim and truncate `cells`. Dates lose their time of day, which would make nearly all distinct."""
    cells = pc.utf8_trim_whitespace(cells)
    if role.endswith("date"):
        cells = pc.replace_substring_regex(cells, TIME_OF_DAY_PATTERN, r"\1")
    is_label = (
        role in _LABEL_ROLES or is_named_role(role) or is_covariate_role(role) or is_condition_role(role)
    )
    return pc.utf8_slice_codeunits(cells, 0, MAX_CODE_LENGTH + 1 if is_label else _MAX_VALUE_LENGTH)


def encode_column(table: pa.Table, column: str, role: str) -> EncodedColumn:
    """Dictionary-encode the normalized cells of `column`. An absent column has only empty strings."""
    if column not in table.column_names:
        return np.zeros(len(table), np.int32), np.array([""])
    raw = table[column].combine_chunks().dictionary_encode(null_encoding="encode")
    normalized = normalize_cells(role, raw.dictionary.fill_null("")).dictionary_encode()
    indices = normalized.indices.to_numpy()[raw.indices.to_numpy()]
    return indices, np.array(normalized.dictionary.to_pylist(), str)


def index_patients(table: pa.Table, keys: Array) -> tuple[Array, pa.Array]:
    """Return each row's patient index, or -1 without an id, and the distinct ids.

    The ids are sorted by partitioning key and then by id, so their order does not depend on that of the rows.
    """
    encoded_ids = table["patient_id"].combine_chunks().dictionary_encode(null_encoding="encode")
    id_indices = encoded_ids.indices.to_numpy()
    ids = encoded_ids.dictionary.fill_null("").cast(pa.large_string())
    id_keys = np.empty(len(ids), keys.dtype)
    id_keys[id_indices] = keys
    sort_keys = [("key", "ascending"), ("id", "ascending")]
    order = pc.sort_indices(pa.table({"key": id_keys, "id": ids}), sort_keys).to_numpy()
    is_missing = pc.is_in(pc.utf8_upper(ids), pa.array(sorted(MISSING_MARKERS), pa.large_string()))
    order = order[~is_missing.to_numpy(zero_copy_only=False)[order]]
    patient_indices = np.full(len(ids), -1, np.int32)
    patient_indices[order] = np.arange(len(order))
    return patient_indices[id_indices], ids.take(order)


def pack_ids(ids: pa.LargeStringArray) -> ArrayDict:
    _, offsets, characters = ids.buffers()
    return {
        "id_offsets": np.frombuffer(offsets, np.int64, len(ids) + 1),
        "id_bytes": np.frombuffer(characters, np.uint8),
    }


def unpack_ids(arrays: ArrayDict) -> pa.LargeStringArray:
    offsets = arrays["id_offsets"]
    characters = arrays["id_bytes"]
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(characters))


def sort_patient_ids(partitions: list[ArrayDict]) -> tuple[pa.Array, Array]:
    """Return the sorted ids of all `partitions`, and the index of each in their concatenation."""
    ids = pa.concat_arrays([unpack_ids(arrays) for arrays in partitions])
    order = pc.sort_indices(ids).to_numpy()
    return ids.take(order), order


def hash_rows(columns: Sequence[EncodedColumn], extra_hashes: Sequence[Array] = ()) -> Array:
    """Hash each row to a uint64. The sum of the hashes is a fingerprint that ignores the order of rows."""
    column_hashes = (
        pd.util.hash_array(values.astype(object), categorize=False)[indices] for indices, values in columns
    )
    digests = np.zeros((), np.uint64)
    for hashes in chain(column_hashes, extra_hashes):
        digests = (digests ^ hashes) * np.uint64(0x9E3779B97F4A7C15)
        digests ^= digests >> np.uint64(32)
    return digests


def summarize_rows(
    table: pa.Table,
    patient: Array,
    ids: pa.Array,
    columns: dict[str, EncodedColumn],
    extra_columns: Sequence[EncodedColumn] = (),
) -> tuple[Array, ArrayDict]:
    """Return the mask of non-blank rows, and each table's totals for `reading.build_fingerprints`."""
    all_columns = [*columns.values(), *extra_columns]
    is_nonblank = patient >= 0
    for indices, values in all_columns:
        is_nonblank |= (values != "")[indices]
    id_column = (patient, np.append(ids.to_numpy(zero_copy_only=False), ""))
    digests = hash_rows([id_column, *all_columns])
    table_indices = table[TABLE_INDEX].to_numpy()
    totals = {}
    for index in np.flatnonzero(np.bincount(table_indices)):
        in_table = table_indices == index
        table_ids = ids.take(np.flatnonzero(np.bincount(patient[in_table & (patient >= 0)])))
        totals[f"{index}_rows"] = np.array((in_table & is_nonblank).sum())
        totals[f"{index}_rounded_ids"] = np.array(
            pc.match_substring_regex(table_ids, ROUNDED_ID_PATTERN).true_count
        )
        totals[f"{index}_garbled_ids"] = np.array(pc.match_substring(table_ids, "\ufffd").true_count)
        totals[f"{index}_digest"] = np.array(digests[in_table & is_nonblank].sum())
    return is_nonblank, totals


def split_qualified_code(value: str) -> tuple[str, str]:
    """Split a distinct value of the `code` role into its qualifier, which may be empty, and its code."""
    qualifier, _, code = value.rpartition(_QUALIFIER_SEPARATOR)
    return qualifier, code


def _qualify_codes(code_column: EncodedColumn, qualifier_column: EncodedColumn) -> EncodedColumn:
    """Prefix each code with its row's code system or concept, on which its interpretation may depend."""
    code_indices, code_values = code_column
    qualifier_indices, qualifier_values = qualifier_column
    indices, pairs = pd.factorize(qualifier_indices.astype(np.int64) * len(code_values) + code_indices)
    qualifiers = qualifier_values[pairs // len(code_values)]
    codes = code_values[pairs % len(code_values)]
    qualified_codes = np.char.add(np.char.add(qualifiers, _QUALIFIER_SEPARATOR), codes)
    return indices, np.where(qualifiers == "", codes, qualified_codes)


def _count_varying_patients(patient: Array, values: Array) -> Array:
    """Count the patients whose rows have more than one distinct value."""
    last_values = np.zeros(patient.max() + 1, values.dtype)
    last_values[patient] = values
    return np.array(len(np.unique(patient[last_values[patient] != values])))


def _join_tables(
    table: pa.Table, keys: Array, population_index: int
) -> tuple[Array, pa.Array, Array, ArrayDict]:
    """Index the patients of the events and of the table at `population_index`, which lists the population.

    Returns each row's patient or -1, the ids, whether each is listed, and any near match of each table.
    A row of another table, such as one of deaths, has no patient unless one of those two tables has its id.
    """
    patient, ids = index_patients(table, keys)
    table_indices = table[TABLE_INDEX].to_numpy()
    table_count = max(table_indices.max(initial=0), population_index) + 1
    in_table = np.zeros((table_count, len(ids) + 1), bool)
    in_table[table_indices, patient] = True
    in_table = in_table[:, :-1]  # The last column received the rows without an id.
    is_listed = in_table[population_index]
    near_matches = {}
    for index in np.flatnonzero((in_table & ~is_listed).any(axis=1)):
        if near_match := find_near_match(ids.filter(in_table[index] & ~is_listed), ids.filter(is_listed)):
            near_matches[f"{index}_near_match"] = np.array([near_match])
    is_patient = in_table[0] | is_listed
    if not is_patient.all():
        new_index = np.where(is_patient, np.cumsum(is_patient) - 1, -1)
        patient = np.append(new_index, -1).astype(np.int32)[patient]
        ids = ids.take(np.flatnonzero(is_patient))
    return patient, ids, is_listed[is_patient], near_matches


def _stack_codes(
    code_columns: list[EncodedColumn],
    qualifier_columns: list[EncodedColumn],
    is_event: Array,
    is_nonblank: Array,
) -> tuple[list[Array], EncodedColumn]:
    """Convert wide code columns to one entry per event. Return the rows of each position, and the codes."""
    # An empty cell is a missing code in the first position, and no event in a later position.
    rows_by_position = [np.flatnonzero(is_event & is_nonblank)]
    for indices, values in code_columns[1:]:
        is_present = ~np.isin(np.char.upper(values), list(MISSING_MARKERS))
        rows_by_position.append(np.flatnonzero(is_present[indices] & is_event))
    for qualifier_column in qualifier_columns:
        code_columns = [_qualify_codes(column, qualifier_column) for column in code_columns]
    distinct_codes = np.unique(np.concatenate([values for _, values in code_columns]))
    code_indices = [
        np.searchsorted(distinct_codes, values)[indices[rows]]
        for (indices, values), rows in zip(code_columns, rows_by_position, strict=True)
    ]
    return rows_by_position, (np.concatenate(code_indices), distinct_codes)


def encode_partition(
    table: pa.Table, keys: Array, roles: Sequence[str], code_column_count: int, population_index: int
) -> Partition:
    """Encode all rows of some patients.

    An event role gets one entry per event. A patient role gets one per non-empty cell, with its patient in
    `<role>_patient`. The summary has each role's distinct values and their row counts.
    """
    patient, ids, is_listed, near_matches = _join_tables(table, keys, population_index)
    columns = {role: encode_column(table, role, role) for role in roles}
    code_columns = [
        encode_column(table, format_code_role(index + 1), "code") for index in range(code_column_count)
    ]
    qualifier_roles = [role for role in ("code_system", "concept") if role in table.column_names]
    qualifier_columns = [encode_column(table, role, role) for role in qualifier_roles]
    is_nonblank, summary = summarize_rows(table, patient, ids, columns, code_columns + qualifier_columns)
    is_event = table[IS_EVENT].to_numpy()
    rows_by_position, codes = _stack_codes(code_columns, qualifier_columns, is_event, is_nonblank)
    event_rows = np.concatenate(rows_by_position)
    data = {
        "patient": patient[event_rows],
        "is_listed": is_listed,
        "first_positions": np.array(len(rows_by_position[0])),
    }
    entries = {"code": codes}
    for role, (indices, values) in columns.items():
        rows = event_rows
        if is_patient_role(role):
            rows = np.flatnonzero((values != "")[indices] & (patient >= 0))
            data[f"{role}_patient"] = patient[rows]
        if role in ("start_date", "end_date"):
            # In the events table, these may be the dates of a stay. They then vary between visits.
            data[f"{role}_row"] = rows.astype(np.int32)
            data[f"{role}_of_event"] = is_event[rows]
            stay_rows = rows[is_event[rows]]
            if len(stay_rows):
                date_indices, _ = columns["date"]
                stay_patient = patient[stay_rows]
                summary[f"{role}_varies"] = _count_varying_patients(stay_patient, indices[stay_rows])
                summary[f"{role}_revisits"] = _count_varying_patients(stay_patient, date_indices[stay_rows])
        entries[role] = (indices[rows], values)
    for role, (indices, values) in entries.items():
        data[role] = indices.astype(np.min_scalar_type(len(values)))
        data[f"{role}_values"] = summary[f"{role}_values"] = values
        summary[f"{role}_rows"] = np.bincount(indices, minlength=len(values))
    return Partition(data | pack_ids(ids), summary | near_matches)


def select_patients(arrays: ArrayDict, patient_mask: Array) -> ArrayDict:
    """Return the data of an encoded partition with only these patients, and no rows that lack an id."""
    is_selected = np.append(patient_mask, False)
    new_indices = (np.cumsum(patient_mask) - 1).astype(np.int32)
    event_mask = is_selected[arrays["patient"]]
    selected = arrays | pack_ids(unpack_ids(arrays).filter(pa.array(patient_mask)))
    selected["patient"] = new_indices[arrays["patient"][event_mask]]
    selected["is_listed"] = arrays["is_listed"][patient_mask]
    selected["first_positions"] = np.array(event_mask[: int(arrays["first_positions"])].sum())
    for role in (name for name in arrays if f"{name}_values" in arrays):
        entry_mask = event_mask
        if is_patient_role(role):
            entry_mask = is_selected[arrays[f"{role}_patient"]]
            selected[f"{role}_patient"] = new_indices[arrays[f"{role}_patient"][entry_mask]]
        for name in {role, f"{role}_row", f"{role}_of_event"} & arrays.keys():
            selected[name] = arrays[name][entry_mask]
    return selected


def build_lookups(mappings: Mapping[str, tuple[Mapping[str, object], type]]) -> ArrayDict:
    """Build the lookup arrays for `decode_role` from each role's parsed values by text, and their dtype."""
    lookups = {}
    for role, (parsed_values, dtype) in mappings.items():
        texts = sorted(parsed_values)
        lookups[f"{role}_values"] = np.array(texts, str)
        lookups[role] = np.array([parsed_values[text] for text in texts], dtype)
    return lookups


def decode_role(arrays: ArrayDict, lookups: ArrayDict, role: str) -> Array:
    """Return the parsed value of each entry of `role` in a partition."""
    texts = lookups[f"{role}_values"]
    # A partition's dictionary may have values that no entry uses. They were not parsed, hence the clipping.
    indices = np.searchsorted(texts, arrays[f"{role}_values"]).clip(max=len(texts) - 1)
    return lookups[role][indices][arrays[role]] if len(arrays[role]) else lookups[role][:0]


def decode_patients(
    arrays: ArrayDict, lookups: ArrayDict, role: str, reducer: np.ufunc, initial_value: int
) -> Array:
    """Reduce the parsed entries of a patient role to one int32 per patient, starting from `initial_value`."""
    values = np.full(len(arrays["id_offsets"]) - 1, initial_value, np.int32)
    reducer.at(values, arrays[f"{role}_patient"], decode_role(arrays, lookups, role))
    return values
