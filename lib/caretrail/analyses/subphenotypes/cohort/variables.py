"""Count the patients who have each variable. A report names a variable only if enough patients have it."""

from collections.abc import Sequence

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.parsers.measurements import get_measurement_indices


def count_variable_patients(arrays: ArrayDict, keys: Sequence[str]) -> Array:
    """Return the number of distinct patients in a partition's `arrays` with a value of each of `keys`."""
    rows_by_key = (arrays["row"][get_measurement_indices(arrays, key)] for key in keys)
    return np.array([np.count_nonzero(np.bincount(arrays["row_patient"][rows])) for rows in rows_by_key], int)
