"""Find each patient's origin on the time axis, and the steps that their follow-up covers completely."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.tracking.cohort.date_encoding import MAX_DATE, MIN_DATE, shift_dates
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting
from caretrail.ingest.parsers.labels import normalize_label


class OriginDates(NamedTuple):
    """Encoded origins that come from another table than the prescriptions."""

    ids: pa.Array
    dates: Array

    def find_dates(self, ids: pa.Array) -> Array:
        """Return the origin of each of `ids`, or `MIN_DATE`."""
        indices = pc.index_in(ids, self.ids).fill_null(-1).to_numpy()
        return np.append(self.dates, MIN_DATE)[indices]


def match_index_codes(codes: Sequence[str], index_codes: Sequence[str], kind: str) -> Array:
    """Return whether each of `codes` starts with one of `index_codes`, plus False for `NO_CODE`."""
    keys = list(map(normalize_label, codes))
    is_match = np.zeros(len(keys), bool)
    for index_code in index_codes:
        prefix = normalize_label(index_code)
        has_prefix = np.array([key.startswith(prefix) for key in keys], bool)
        if not has_prefix.any():
            raise InputError(
                f"{format_setting('index_codes')} has {index_code!r}, and no {kind} starts with it."
            )
        is_match |= has_prefix
    return np.append(is_match, False)


def find_first_dates(patient: Array, dates: Array, patient_count: int) -> Array:
    """Return each patient's minimum of `dates`, or `MIN_DATE` for a patient without rows."""
    first_dates = np.full(patient_count, MAX_DATE)
    np.minimum.at(first_dates, patient, dates)
    return np.where(first_dates == MAX_DATE, MIN_DATE, first_dates)


def compute_complete_steps(dates: ArrayDict, step_length: int) -> ArrayDict:
    """Return `Cohort.follow_up` from the patients' encoded `origin`, `start`, `end` and `death`.

    A partly followed step has too few prescriptions, which would look like a change of treatment. So only
    complete steps are followed. The step of a death is complete, since no prescription in it is unobserved.
    """
    origin = dates["origin"]
    first_step = (shift_dates(dates["start"], -1) - origin) // step_length + 1
    last_step = (shift_dates(dates["end"], 1) - origin) // step_length - 1
    death_step = (dates["death"] - origin) // step_length
    has_died = dates["death"] <= dates["end"]
    return {
        "first_age": np.maximum(first_step, 0).astype(float),
        "last_age": np.where(has_died, death_step, last_step).astype(float),
        "death_age": np.where(has_died, death_step, np.nan),
    }
