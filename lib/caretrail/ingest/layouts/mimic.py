"""MIMIC-III and MIMIC-IV, in which a diagnosis has the date of its admission."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.ingest.column_mapping import PATIENT_ROLES, ColumnSpec
from caretrail.ingest.encoding import IS_EVENT
from caretrail.ingest.input_table import InputTable
from caretrail.ingest.layouts.datasets import Dataset, find_tables
from caretrail.ingest.layouts.patients import open_patients
from caretrail.ingest.layouts.protocol import InputLayout
from caretrail.ingest.source import Source, assign_columns

_EVENT_TABLES = {"diagnoses": "diagnoses_icd", "drugs": "prescriptions"}


def _join_admission_dates(table: pa.Table) -> pa.Table:
    """Give each row the date of its admission, or the earliest date if the admission is listed twice."""
    if "date" not in table.column_names or "hadm_id" not in table.column_names:
        return table
    keys = pc.binary_join_element_wise(table["patient_id"], pc.utf8_trim_whitespace(table["hadm_id"]), " ")
    is_admission = pc.and_(pc.invert(table[IS_EVENT]), pc.is_valid(table["date"]))
    admission_rows = np.flatnonzero(is_admission.to_numpy())
    admission_rows = admission_rows[pc.sort_indices(table["date"].take(admission_rows)).to_numpy()]
    admission_indices = pc.index_in(keys, keys.take(admission_rows).combine_chunks(), skip_nulls=True)
    return assign_columns(table, date=table["date"].take(admission_rows).take(admission_indices))


def _find_dataset(table: InputTable, events_name: str) -> Dataset:
    required_names = [events_name, "diagnoses_icd", "admissions"]
    tables = find_tables(table, [*required_names, "patients"])
    return tables if set(required_names) <= tables.keys() else {}


def _open_diagnoses(dataset: Dataset, spec: ColumnSpec) -> dict[str, Source]:
    required_roles = (*(role for role in spec.required if role != "date"), "hadm_id")
    optional_roles = tuple(role for role in spec.optional if role != "date")
    events_spec = replace(spec, required=required_roles, optional=optional_roles)
    events = dataset["diagnoses_icd"].open_source(events_spec)
    admissions_spec = ColumnSpec(
        ("patient_id", "hadm_id", "date"), (), spec.settings, default_names={"date": ["admittime"]}
    )
    admissions = dataset["admissions"].open_source(admissions_spec)
    events = replace(
        events,
        column_names=events.column_names | {"date": admissions.column_names["date"]},
        column_types=events.column_types | {"date": admissions.column_types.get("date", "text")},
        transform_partition=_join_admission_dates,
        notes=["Each diagnosis has the date of its admission in MIMIC."],
    )
    return {"events": events, "admissions": admissions}


class MimicLayout(InputLayout[Dataset]):
    """A directory or schema of MIMIC tables, detected by their names."""

    def detect(self, table: InputTable, spec: ColumnSpec) -> Dataset | None:
        return _find_dataset(table, _EVENT_TABLES[spec.event_kind]) or None

    def open(self, match: Dataset, spec: ColumnSpec) -> dict[str, Source]:
        if spec.event_kind == "drugs":
            # The start and end dates in this table are those of the prescription, not of follow-up.
            events_spec = replace(
                spec, optional=("date",), default_names={"date": ["startdate", "starttime"]}
            )
            sources = {"events": match["prescriptions"].open_source(events_spec)}
        else:
            sources = _open_diagnoses(match, spec)
        if "patients" in match and set(spec.optional) & set(PATIENT_ROLES):
            sources["patients"] = open_patients(match["patients"], spec)
        return sources

    def list_files(self, table: InputTable) -> list[str]:
        datasets = [_find_dataset(table, events_name) for events_name in _EVENT_TABLES.values()]
        return [member.path for dataset in datasets for member in dataset.values()]
