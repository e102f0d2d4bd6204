"""Open a table of patient attributes, and assemble birth and death dates that span several columns."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from caretrail.ingest.column_mapping import ColumnSpec, is_patient_role
from caretrail.ingest.input_table import InputTable
from caretrail.ingest.source import Source, assign_columns

_DATE_COMPONENT_ROLES = (
    "month_of_birth",
    "day_of_birth",
    "birth_datetime",
    "death_datetime",
    "anchor_year",
    "anchor_age",
)


def _parse_positive_integers(table: pa.Table, role: str) -> pa.Array:
    """Parse the column of `role`. An invalid cell, or an absent column, gives nulls."""
    if role not in table.column_names:
        return pa.nulls(len(table), pa.int64())
    matches = pc.extract_regex(table[role], r"^\s*0?(?P<digits>[1-9]\d{0,3})(?:\.0)?\s*$")
    return pc.struct_field(matches, "digits").cast(pa.int64())


def _get_date_cells(table: pa.Table, role: str) -> pa.Array:
    """Return the column of `role`. A cell without digits, or an absent column, gives nulls."""
    if role not in table.column_names:
        return pa.nulls(len(table), pa.string())
    return pc.if_else(pc.match_substring_regex(table[role], r"\d"), table[role], None)


def _coalesce_death_dates(table: pa.Table) -> pa.Table:
    death_dates = pc.coalesce(_get_date_cells(table, "death_date"), table["death_datetime"])
    return assign_columns(table, death_date=death_dates)


def _join_birth_components(table: pa.Table) -> pa.Table:
    """Join year, month and day, which defaults to 1. Without a month, use `birth_datetime` or the year."""
    year = _parse_positive_integers(table, "birth_date")
    month = _parse_positive_integers(table, "month_of_birth")
    day = _parse_positive_integers(table, "day_of_birth").fill_null(1)
    joined_dates = pc.binary_join_element_wise(*(part.cast(pa.string()) for part in (year, month, day)), "-")
    birth_dates = pc.coalesce(joined_dates, _get_date_cells(table, "birth_datetime"), table["birth_date"])
    return assign_columns(table, birth_date=birth_dates)


def _compute_birth_years(table: pa.Table) -> pa.Table:
    """Subtract `anchor_age` from `anchor_year`, the year in which a MIMIC-IV patient had that age."""
    years = _parse_positive_integers(table, "anchor_year")
    ages = _parse_positive_integers(table, "anchor_age")
    return assign_columns(table, birth_date=pc.subtract(years, ages).cast(pa.string()))


def open_patients(table: InputTable, events_spec: ColumnSpec) -> Source:
    """Open `table` with the patient roles among the optional roles of `events_spec`."""
    roles = tuple(filter(is_patient_role, events_spec.optional))
    if "birth_date" in roles:
        roles += _DATE_COMPONENT_ROLES
    source = table.open_source(ColumnSpec(("patient_id",), roles, events_spec.settings, is_auxiliary=True))
    if {"birth_date", "month_of_birth"} <= source.column_names.keys():
        return replace(source, transform_batch=_join_birth_components)
    if {"death_date", "death_datetime"} <= source.column_names.keys():
        return replace(source, transform_batch=_coalesce_death_dates)
    if (
        "birth_date" not in source.column_names
        and {"anchor_year", "anchor_age"} <= source.column_names.keys()
    ):
        column_names = source.column_names | {"birth_date": "anchor_year − anchor_age"}
        return replace(source, column_names=column_names, transform_batch=_compute_birth_years)
    return source
