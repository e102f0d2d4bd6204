"""`mld_matrix`, the public function that computes MLD from arrays."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from caretrail.analyses.subphenotypes.distances.levenshtein import MldCalculator
from caretrail.analyses.subphenotypes.distances.unified import compute_costs, fit_level_distances
from caretrail.analyses.subphenotypes.rules import MAX_LEVELS
from caretrail.analyses.subphenotypes.sequences import Sequences, find_unique_rows
from caretrail.arrays import Array, get_memory_bytes
from caretrail.errors import InputError


def mld_matrix(patients: Iterable[ArrayLike], threshold: float, *, nominal: Sequence[int] = ()) -> Array:
    """Compute the multivariate Levenshtein distance between all patients, on all cores and without Spark.

    Parameters
    ----------
    patients
        An array of shape (patients, slots, features), or a list of (slots, features) arrays of any lengths.
        Features must be discrete, with no missing values.
    threshold
        Two slots match when their normalised unified distance, fitted on all these slots, is at most this.
        At 0 only equal slots match.
    nominal
        The indices of the unordered features. The others are binary or ordinal.

    Returns
    -------
    numpy.ndarray
        A symmetric int16 matrix. Above a threshold of 0 it need not obey the triangle inequality.

    Examples
    --------
    >>> mld_matrix([[[0, 0], [1, 1], [1, 0]], [[1, 1], [1, 0]]], 0).tolist()
    [[0, 1], [1, 0]]
    """
    is_number = isinstance(threshold, int | float | np.number) and not isinstance(threshold, bool)
    if not is_number or not 0 <= threshold <= 1:
        raise InputError(f"threshold is {threshold!r}. It must be a number from 0 to 1.")
    rows, lengths = _stack_slots(patients)
    feature_count = rows.shape[1]
    if 2 * len(lengths) ** 2 > get_memory_bytes():
        raise InputError(f"The matrix of {len(lengths):,} patients is larger than this machine's memory.")
    if lengths.max(initial=0) > 30_000:
        raise InputError(f"A patient has {lengths.max():,} slots, and the limit is 30,000.")
    if np.ndim(nominal) != 1 or not set(nominal) <= set(range(feature_count)):
        raise InputError(f"nominal is {nominal!r}. It must list feature indices below {feature_count}.")
    if not rows.size:
        return abs(lengths[:, None] - lengths).astype(np.int16)
    slots, row_symbols = find_unique_rows(_encode_levels(rows))
    symbols = np.full((len(lengths), lengths.max()), -1, np.int32)
    symbols[np.arange(lengths.max()) < lengths[:, None]] = row_symbols
    sequences = Sequences(slots, symbols)
    is_ordinal = [feature not in nominal for feature in range(feature_count)]
    costs = compute_costs(fit_level_distances(sequences, is_ordinal, int(slots.max()) + 1))
    return MldCalculator(sequences, costs, float(threshold)).compute_matrix()


def _stack_slots(patients: Iterable[ArrayLike]) -> tuple[Array, Array]:
    """Return all slots as [slot, feature], and each patient's number of slots."""
    if np.ma.is_masked(patients):
        raise InputError("patients has a missing value. Use 0 for absent.")
    with suppress(ValueError, TypeError):
        if isinstance(patients, np.ndarray) and patients.ndim == 3:
            patient_count, slot_count, feature_count = patients.shape
            rows = np.asarray(patients).reshape(patient_count * slot_count, feature_count)
            return rows, np.full(patient_count, slot_count)
        arrays = [np.asarray(patient) for patient in patients]
        rows = np.concatenate([array for array in arrays if len(array)] or [np.zeros((0, 1))])
        if rows.ndim == 2:
            return rows, np.array([len(array) for array in arrays], np.int64)
    raise InputError("patients must have shape (patients, slots, features), with the same features for all.")


def _encode_levels(rows: Array) -> Array:
    """Convert `rows` to uint8 levels. Values other than small non-negative integers become ranks."""
    if rows.dtype.kind not in "biufU" or (rows.dtype.kind == "f" and np.isnan(rows).any()):
        raise InputError(
            "patients has a missing value, or one that is neither a number nor text. Use 0 for absent."
        )
    if rows.dtype.kind != "U" and rows.min() >= 0 and rows.max() < MAX_LEVELS:
        levels = rows.astype(np.uint8, order="F")
        if rows.dtype.kind != "f" or (levels == rows).all():
            return levels
    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in rows.T])
    if ranks.max() >= MAX_LEVELS:
        feature = int(ranks.max(axis=0).argmax())
        raise InputError(f"Feature {feature} has over {MAX_LEVELS} distinct values. Discretise it first.")
    return ranks.astype(np.uint8)
