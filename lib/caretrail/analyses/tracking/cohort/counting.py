"""Reduce one partition of prescriptions to each cohort patient's counts by step and drug."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from caretrail.analyses.tracking.cohort.date_encoding import MAX_DATE, MIN_DATE, MONTH, YEAR
from caretrail.analyses.tracking.cohort.eligibility import PrescriptionEligibility
from caretrail.analyses.tracking.cohort.origins import OriginDates, compute_complete_steps, find_first_dates
from caretrail.analyses.tracking.settings import MAX_AGE, MAX_STEP
from caretrail.analyses.tracking.time_axis import TimeAxis
from caretrail.arrays import Array, ArrayDict
from caretrail.cohort_flow import RowSelection
from caretrail.execution.partitions import Partition
from caretrail.ingest.encoding import NO_CODE, decode_patients, decode_role, pack_ids, unpack_ids
from caretrail.ingest.parsers.follow_up import decode_patient_dates
from caretrail.ingest.parsers.numbers import MISSING_INTEGER

_TIME_BITS = 20
_STEP_COUNT = MAX_STEP + 1


@dataclass(frozen=True)
class CountingRules:
    """What a task needs of the mappings and settings. Ranges are inclusive, and dates are encoded."""

    lookups: ArrayDict
    drug_by_label: Array
    has_dates: bool
    axis: TimeAxis
    derives_age: bool  # from the row's date and the origin, instead of the age column
    is_index_label: Array  # whether a prescription of each label can be the origin
    illness_origins: OriginDates | None
    washout_months: int
    drops_duplicates: bool
    date_range: tuple[int, int]
    step_range: tuple[int, int]
    origin_age_range: tuple[int, int] | None
    consecutive_months: int
    eligibility: PrescriptionEligibility | None


def count_prescriptions(arrays: ArrayDict, rules: CountingRules) -> Iterator[Partition]:
    """Yield the cohort patients' ids, sexes and dates, and their counts sorted by patient, age and drug."""
    ids = unpack_ids(arrays)
    patient = arrays["patient"].astype(np.int64)
    date, age, count, label = (
        decode_role(arrays, rules.lookups, role) for role in ("date", "age", "count", "code")
    )
    drug = rules.drug_by_label[label]
    label_count = len(rules.drug_by_label)
    attributes, conflicts, _ = decode_patient_dates(arrays, rules.lookups, MIN_DATE, MAX_DATE)
    attributes["sex"] = decode_patients(arrays, rules.lookups, "sex", np.bitwise_or, 0)

    def expand_to_rows(name: str) -> Array:
        return np.append(attributes[name], 0)[patient]  # Rows without an id have the index -1.

    selection = RowSelection(patient, len(ids))
    selection.exclude_rows("no_rows", False)  # Any step drops the patients who have no rows.
    selection.exclude_rows("no_id", patient < 0)
    selection.exclude_patients("unlisted", ~arrays["is_listed"])
    lacks_date = rules.has_dates & (date == MIN_DATE)
    selection.exclude_rows("no_time", lacks_date | ((not rules.derives_age) & (age == MISSING_INTEGER)))
    selection.exclude_rows("no_code", label == NO_CODE)
    selection.exclude_rows("no_count", count <= 0)
    # Rows of other drugs and rows outside follow-up can be the origin, so it precedes their exclusion.
    is_index_row = selection.row_mask & rules.is_index_label[label]
    attributes["origin"] = _find_origins(ids, attributes, patient[is_index_row], date[is_index_row], rules)
    attributes["start"] = np.maximum(attributes["start"], rules.date_range[0])
    attributes["end"] = np.minimum(attributes["end"], rules.date_range[1])
    selection.exclude_rows("other_drugs", drug < 0)
    time = date if rules.has_dates else np.minimum(age, MAX_AGE + 1)
    is_duplicate = rules.drops_duplicates and _find_duplicates(
        (patient << _TIME_BITS | time) * label_count + label, count, selection.row_mask
    )
    selection.exclude_rows("repeats", is_duplicate)
    lacks_birth = (attributes["birth"] == MIN_DATE) & ~conflicts["birth"]
    needs_birth = rules.derives_age and (rules.axis.origin == "birth" or rules.origin_age_range is not None)
    selection.exclude_patients("no_birth", lacks_birth & needs_birth)
    selection.exclude_patients("two_births", conflicts["birth"] & needs_birth)
    selection.exclude_patients("two_deaths", conflicts["death"])
    if rules.axis.origin != "birth":
        _exclude_by_origin(selection, attributes, rules)
    birth = expand_to_rows("birth")
    first_date = last_date = date
    if not rules.has_dates:  # A row covers its year of age, whose dates are unknown without a birth date.
        first_date = np.where(birth != MIN_DATE, birth + age.astype(np.int64) * YEAR, MIN_DATE)
        last_date = np.where(birth != MIN_DATE, first_date + YEAR - 1, MAX_DATE)
    is_after_exit = first_date > np.minimum(expand_to_rows("end"), expand_to_rows("death"))
    selection.exclude_rows("unfollowed", (last_date < expand_to_rows("start")) | is_after_exit)
    if rules.eligibility:
        eligible_start, eligible_end = rules.eligibility.select_rows(selection, arrays)
        attributes["start"] = np.maximum(attributes["start"], eligible_start)
        attributes["end"] = np.minimum(attributes["end"], eligible_end)
    step_length = rules.axis.step_months * MONTH
    if rules.derives_age:
        age = (date - expand_to_rows("origin")) // step_length
    selection.exclude_rows("other_ages", (age < rules.step_range[0]) | (age > rules.step_range[1]))
    if not rules.axis.is_age:
        attributes |= compute_complete_steps(attributes, step_length)
        is_partial = (age < expand_to_rows("first_age")) | (age > expand_to_rows("last_age"))
        selection.exclude_rows("partial_steps", is_partial)
    is_sustained = np.full(len(ids), not rules.has_dates)
    if rules.has_dates:
        # Sorted distinct months are consecutive if they differ by as much as their indices do.
        months = np.unique((patient << _TIME_BITS | date // MONTH)[selection.row_mask])
        lag = rules.consecutive_months - 1
        run_ends = months[lag:]
        is_sustained[run_ends[run_ends - months[: len(run_ends)] == lag] >> _TIME_BITS] = True
    selection.exclude_patients("not_sustained", ~is_sustained)

    row_mask = selection.row_mask
    cohort_index = np.cumsum(selection.patient_mask) - 1
    row_keys = (cohort_index[patient[row_mask]] * _STEP_COUNT + age[row_mask]) * label_count + drug[row_mask]
    keys, key_index = np.unique(row_keys, return_inverse=True)
    data = {
        "patient": (keys // label_count // _STEP_COUNT).astype(np.int32),
        "age": (keys // label_count % _STEP_COUNT).astype(np.int16),
        "drug": (keys % label_count).astype(np.int32),
        "count": np.bincount(key_index, count[row_mask], len(keys)),
    }
    cohort = np.flatnonzero(selection.patient_mask)
    data |= {name: values[cohort] for name, values in attributes.items()}
    yield Partition(data | pack_ids(ids.take(cohort)), selection.summary)


def _find_origins(
    ids: pa.Array, attributes: ArrayDict, index_patients: Array, index_dates: Array, rules: CountingRules
) -> Array:
    """Return each patient's origin, or `MIN_DATE`. The `index_` arrays are rows of the index drugs."""
    if rules.illness_origins is not None:
        return rules.illness_origins.find_dates(ids)
    if rules.axis.origin == "prescription":
        return find_first_dates(index_patients, index_dates, len(ids))
    return attributes[rules.axis.origin]


def _exclude_by_origin(selection: RowSelection, attributes: ArrayDict, rules: CountingRules) -> None:
    origin = attributes["origin"]
    selection.exclude_patients("no_origin", origin == MIN_DATE)
    if rules.washout_months:
        selection.exclude_patients("prevalent", origin < attributes["start"] + rules.washout_months * MONTH)
    if rules.origin_age_range:
        min_age, max_age = rules.origin_age_range
        origin_age = (origin - attributes["birth"]) // YEAR
        selection.exclude_patients("other_origin_ages", (origin_age < min_age) | (origin_age > max_age))


def _find_duplicates(keys: Array, counts: Array, row_mask: Array) -> Array:
    """Mark all but one of the rows in `row_mask` that share a key and a count."""
    rows = np.flatnonzero(row_mask)
    keys = keys[rows]
    counts = counts[rows]
    order = np.lexsort((counts, keys)) if (counts != 1).any() else np.argsort(keys)
    is_duplicate = np.zeros(len(row_mask), bool)
    is_duplicate[rows[order[1:]]] = (np.diff(keys[order]) == 0) & (np.diff(counts[order]) == 0)
    return is_duplicate
