"""Reduce a partition of rows, on an executor, to its distinct combinations of values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.subtypes.levels import MAX_VALUES, check_value_count
from caretrail.analyses.subtypes.settings import SubtypeSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition
from caretrail.ingest.column_mapping import format_named_role, map_condition_roles
from caretrail.ingest.encoding import ROUNDED_ID_PATTERN, EncodedColumn, encode_column, hash_rows, pack_ids
from caretrail.ingest.parsers.numbers import parse_float_column, select_missing_values
from caretrail.ingest.unpartitioned import find_nonblank_rows
from caretrail.kernels.hashing import hash_byte_strings
from caretrail.missing_values import MISSING_MARKERS
from caretrail.stats.factorize import factorize_rows


def _discretize_numbers(numbers: Array, band_edges: Sequence[float] | None) -> EncodedColumn:
    """Encode each number's band index or, without `band_edges`, its floor. NaN becomes the empty string."""
    indices, values = pd.factorize(
        np.floor(numbers) + 0.0 if band_edges is None else np.searchsorted(band_edges, numbers, "right")
    )
    indices[np.isnan(numbers)] = len(values)
    # A column over the limit is rejected, so its remaining values need no formatting.
    return indices, np.array([*(f"{value:.0f}" for value in values[: MAX_VALUES + 2]), ""])


def _normalize_ids(table: pa.Table) -> tuple[pa.LargeStringArray, ArrayDict]:
    """Return the trimmed ids, empty where missing, and the counts that `describe_id_errors` reads."""
    ids = pc.utf8_trim_whitespace(table["patient_id"].combine_chunks()).fill_null("")
    is_missing = pc.is_in(pc.ascii_upper(ids), pa.array(sorted(MISSING_MARKERS)))
    ids = pc.if_else(is_missing, "", ids).cast(pa.large_string())
    exponent_ids = ids.filter(pc.or_(pc.match_substring(ids, "E"), pc.match_substring(ids, "e")))
    return ids, {
        "table_rounded_ids": np.array(pc.match_substring_regex(exponent_ids, ROUNDED_ID_PATTERN).true_count),
        "table_garbled_ids": np.array(pc.match_substring(ids, "\ufffd").true_count),
    }


def encode_partition(table: pa.Table, settings: SubtypeSettings) -> Partition:
    """Return the patient ids as the partition's data, and everything else as its summary.

    `leaves` has [leaf, split] indices into `values_<split>`. By row, `leaf_index` is -1 for a blank row, and
    `id_hashes` is 0 for a missing id. Each condition's column is encoded under its role, for `decode_role`.
    """
    summary = ArrayDict()
    split_columns = []
    numeric_columns = []
    for index, name in enumerate(settings.input_columns):
        role = format_named_role(index)
        if name in settings.described_columns:
            missing_values = select_missing_values(name, settings.missing_values)
            parsed = parse_float_column(table[role].combine_chunks(), missing_values)
            numeric_columns.append(parsed.numbers)
            summary |= {f"numbers_{index}": parsed.numbers, f"sample_cells_{index}": parsed.sample_cells}
        if name in settings.columns:
            if name in settings.whole or name in settings.bands:
                indices, values = _discretize_numbers(parsed.numbers, settings.bands.get(name))
            else:
                indices, values = encode_column(table, role, role)
            check_value_count(name, len(values) - 1)  # one value may be the empty string
            split_columns.append((indices, values))
            summary[f"values_{index}"] = values
    condition_columns = {role: encode_column(table, role, role) for role in map_condition_roles(settings)}
    for role, (indices, values) in condition_columns.items():
        summary |= {role: indices.astype(np.min_scalar_type(len(values))), f"{role}_values": values}
    packed_ids = ArrayDict()
    row_hashes = [numbers.view(np.uint64) for numbers in numeric_columns]
    row_hashes += [hash_rows([column]) for column in condition_columns.values()]
    value_masks = [~np.isnan(numbers) for numbers in numeric_columns]
    if "patient_id" in table.column_names:
        ids, id_error_counts = _normalize_ids(table)
        packed_ids = pack_ids(ids)
        offsets = packed_ids["id_offsets"]
        has_id = np.diff(offsets) > 0
        id_hashes = (hash_byte_strings(offsets, packed_ids["id_bytes"].view(np.int8)) | 1) * has_id
        summary |= id_error_counts | {"id_hashes": id_hashes.astype(np.uint32)}
        row_hashes.append(id_hashes.view(np.uint64))
        value_masks.append(has_id)
    is_nonblank = find_nonblank_rows(table, [*split_columns, *condition_columns.values()], value_masks)
    leaf_index, first_rows = factorize_rows((indices for indices, _ in split_columns), len(table))
    leaf_columns = [(indices[first_rows], values) for indices, values in split_columns]
    summary["leaves"] = np.column_stack([indices for indices, _ in leaf_columns]).astype(np.uint16)
    summary["leaf_index"] = np.where(is_nonblank, leaf_index, -1).astype(np.int32)
    summary["patient_counts"] = np.bincount(leaf_index[is_nonblank], minlength=len(first_rows))
    leaf_hashes = hash_rows(leaf_columns)
    summary["digest"] = np.array(hash_rows([], [leaf_hashes[leaf_index], *row_hashes])[is_nonblank].sum())
    return Partition(packed_ids, summary)
