"""Find patients with several rows from 32-bit hashes of their ids, which avoids a shuffle of the ids."""

import numpy as np
import pandas as pd
import pyarrow as pa

from caretrail.arrays import Array, map_in_threads
from caretrail.errors import InputError
from caretrail.execution.partitions import read_partition_data
from caretrail.ingest.encoding import unpack_ids
from caretrail.ingest.source import Source
from caretrail.storage.path import StoragePath


def find_duplicate_rows(
    id_hashes: Array, columns: list[Array], id_files: list[StoragePath], row_offsets: Array, source: Source
) -> Array:
    """Return the rows whose id occurs in an earlier row. A hash of 0 means that the id is missing.

    Raises `InputError` if two rows with one id differ in any of `columns`.
    """
    ordered = np.sort(id_hashes)
    shared_hashes = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] > 0)]
    candidates = np.flatnonzero(pd.Series(id_hashes).isin(shared_hashes))
    if not len(candidates):
        return candidates
    partition_rows = np.split(candidates, np.searchsorted(candidates, row_offsets[1:-1]))

    def read_ids(index: int) -> pa.Array:
        partition_ids = unpack_ids(read_partition_data(id_files[index]))
        return partition_ids.take(partition_rows[index] - row_offsets[index])

    ids = pa.concat_arrays(map_in_threads(read_ids, range(len(id_files))))
    patient_index = ids.dictionary_encode().indices.to_numpy()
    first_rows = candidates[np.unique(patient_index, return_index=True)[1][patient_index]]
    for column in columns:
        values, first_values = column[candidates], column[first_rows]
        is_conflict = (values != first_values) & ~(np.isnan(values) & np.isnan(first_values))
        if is_conflict.any():
            location = source.locate_cell("patient_id", ids[is_conflict.argmax()].as_py().__eq__)
            raise InputError(
                f"{location}: this patient has several rows with different values. "
                "Supply one row per patient, such as that of the first visit."
            )
    return candidates[candidates != first_rows]
