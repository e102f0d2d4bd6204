"""The OMOP Common Data Model, version 5."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from caretrail.ingest.column_mapping import PATIENT_ROLES, ColumnSpec, format_code_role, is_patient_role
from caretrail.ingest.input_table import InputTable
from caretrail.ingest.layouts.datasets import Dataset, find_tables
from caretrail.ingest.layouts.patients import open_patients
from caretrail.ingest.layouts.protocol import InputLayout
from caretrail.ingest.source import MappedTable, Source, assign_columns

CONCEPT_SYSTEM = "omop"
"""The value of `code_system` under which the codes are concept ids."""
NO_CONCEPT = "0"
"""The concept id of a source value that is not mapped."""
_EVENT_TABLES = {"diagnoses": "condition_occurrence", "drugs": "drug_exposure"}
_ROLE_BY_PATIENT_TABLE = {"death": "death_date", "observation_period": "start_date"}


def uses_concept_ids(code_system: str) -> bool:
    """Return whether `code_system` takes its codes from the `concept` role, not from the source values."""
    return code_system == CONCEPT_SYSTEM


def _nullify_unmapped_codes(table: pa.Table) -> pa.Table:
    codes = table[format_code_role(1)]
    return assign_columns(table, code_1=pc.if_else(pc.equal(codes, NO_CONCEPT), None, codes))


class OmopTableLayout(InputLayout[MappedTable]):
    """A single table of conditions or drug exposures, detected by its columns."""

    def detect(self, table: InputTable, spec: ColumnSpec) -> MappedTable:
        optional_roles = tuple(filter(is_patient_role, spec.optional))
        if spec.event_kind == "drugs":
            code_names = ["drug_concept_id"]
            default_names = {"date": ["drug_exposure_start_date"]}
        else:
            # Both the source value and the concept are read, and the code parser chooses between them.
            code_names = ["condition_source_value", "condition_concept_id"]
            default_names = {"date": ["condition_start_date"], "concept": ["condition_concept_id"]}
            if spec.is_auxiliary or not getattr(spec.settings, "code_columns", ()):
                optional_roles += ("concept",)
        omop_spec = replace(
            spec,
            required=tuple(dict.fromkeys([*spec.required, "date"])),
            optional=optional_roles,
            default_code_names=tuple(code_names),
            default_names=default_names,
        )
        return table.map_columns(omop_spec)

    def open(self, match: MappedTable, spec: ColumnSpec) -> dict[str, Source]:
        source = match.create_source()
        if spec.event_kind == "drugs":
            source.transform_batch = _nullify_unmapped_codes
        table_name = _EVENT_TABLES[spec.event_kind]
        source.notes = [f"The {spec.event_kind} are those of an OMOP {table_name} table, of every type."]
        return {"events": source}


def _find_dataset(table: InputTable, events_name: str) -> Dataset:
    tables = find_tables(table, [events_name, "person", "concept", *_ROLE_BY_PATIENT_TABLE])
    return tables if events_name in tables else {}


class OmopDatasetLayout(InputLayout[Dataset]):
    """A directory or schema of OMOP tables, detected by the name of its events table."""

    def detect(self, table: InputTable, spec: ColumnSpec) -> Dataset | None:
        return _find_dataset(table, _EVENT_TABLES[spec.event_kind]) or None

    def open(self, match: Dataset, spec: ColumnSpec) -> dict[str, Source]:
        table_layout = OmopTableLayout()
        events = table_layout.detect(match[_EVENT_TABLES[spec.event_kind]], spec)
        sources = table_layout.open(events, spec)
        if "concept" in match:
            sources["events"].vocabulary = match["concept"].path
        if "person" in match and set(spec.optional) & set(PATIENT_ROLES):
            sources["patients"] = open_patients(match["person"], spec)
        for name, role in _ROLE_BY_PATIENT_TABLE.items():
            if name in match and role in spec.optional:
                sources[name] = open_patients(match[name], spec)
        return sources

    def list_files(self, table: InputTable) -> list[str]:
        datasets = [_find_dataset(table, events_name) for events_name in _EVENT_TABLES.values()]
        return [member.path for dataset in datasets for member in dataset.values()]
