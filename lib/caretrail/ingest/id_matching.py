"""Detect patient ids that fail to join only because one table's export changed how they are written."""

import pyarrow as pa
import pyarrow.compute as pc

from caretrail.errors import InputError, format_setting
from caretrail.ingest.source import Source


def coarsen_ids(ids: pa.Array) -> pa.Array:
    """Map `ids` to keys that are equal whenever the results of the slower `_normalize_ids` are equal."""
    return pc.ascii_trim(pc.ascii_lower(ids), "0.")


def _normalize_ids(ids: pa.Array) -> pa.Array:
    return pc.ascii_ltrim(pc.replace_substring_regex(pc.ascii_lower(ids), r"\.0+$", ""), "0")


def find_near_match(ids: pa.Array, reference_ids: pa.Array) -> str | None:
    """Return the first id that is in `reference_ids` only up to leading zeros, case or a trailing `.0`."""
    unmatched_ids = ids.filter(pc.invert(pc.is_in(ids, reference_ids)))
    if not len(unmatched_ids):
        return None
    is_near_match = pc.is_in(_normalize_ids(unmatched_ids), _normalize_ids(reference_ids))
    return pc.min(unmatched_ids.filter(is_near_match)).as_py()


def describe_near_match(patient_id: str, source: Source, reference_label: str) -> str:
    """Return an error message that cites the line of `patient_id`, and never the id itself."""
    location = source.locate_cell("patient_id", lambda cell: cell == patient_id)
    return (
        f"{location}: the id differs from one in {reference_label} only by leading zeros, case or a trailing "
        f".0, so the rows would not join. Export both as text, or set {format_setting('exact_ids')} if "
        "they are different patients."
    )


def check_cohort_join(table_ids: pa.Array, cohort_ids: pa.Array, source: Source) -> None:
    """Raise `InputError` if a cohort patient is absent from `table_ids` but has a near match there."""
    patients_without_rows = cohort_ids.filter(pc.invert(pc.is_in(cohort_ids, table_ids)))
    other_ids = table_ids.filter(pc.invert(pc.is_in(table_ids, cohort_ids)))
    if near_match := find_near_match(other_ids, patients_without_rows):
        raise InputError(describe_near_match(near_match, source, "the cohort"))
