"""Read tables of user-selected columns, whose rows need no patient id and are not partitioned by patient."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array
from caretrail.errors import InputError
from caretrail.ingest.encoding import EncodedColumn, encode_column, hash_rows
from caretrail.ingest.reading import build_fingerprint
from caretrail.ingest.source import IS_NONBLANK, Source

MAX_ROWS = 5_000_000


def find_nonblank_rows(
    table: pa.Table, columns: Sequence[EncodedColumn] = (), masks: Sequence[Array] = ()
) -> Array:
    """Return the mask of non-blank rows.

    In a table with ids, a row is non-blank if it has a value in any of `columns` or `masks`.
    """
    if IS_NONBLANK in table.column_names:
        return table[IS_NONBLANK].to_numpy()
    if "patient_id" not in table.column_names:
        return np.ones(len(table), bool)
    has_value = [(values != "")[indices] for indices, values in columns]
    return np.logical_or.reduce([*has_value, *masks])


def collect_columns(source: Source) -> tuple[dict[str, EncodedColumn], dict[str, Any]]:
    """Read `source` into the driver. Return the encoded column of each role, and the table's fingerprint."""
    if source.frame is not None:
        source = replace(source, frame=source.frame.limit(MAX_ROWS + 1))
    if source.row_count > MAX_ROWS or len(table := source.collect_rows()) > MAX_ROWS:
        raise InputError(f"{source.label} has over {MAX_ROWS:,} rows, which is the limit.")
    table = table.filter(find_nonblank_rows(table))
    if not len(table):
        raise InputError(f"{source.label} has column names and no rows.")
    columns = {role: encode_column(table, role, role) for role in source.column_names}
    digest = int(hash_rows(list(columns.values())).sum())
    return columns, build_fingerprint(source, len(table), digest)
