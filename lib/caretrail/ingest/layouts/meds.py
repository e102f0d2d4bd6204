"""The Medical Event Data Standard (MEDS): subject_id, time and code, with birth, death and sex as events."""

import re
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from caretrail.errors import format_setting
from caretrail.ingest.column_mapping import ColumnSpec, format_code_role
from caretrail.ingest.encoding import IS_EVENT
from caretrail.ingest.input_table import InputTable
from caretrail.ingest.layouts.protocol import InputLayout
from caretrail.ingest.source import MappedTable, Source

# MEDS defines the codes of birth and death, which were SNOMED concepts in its first releases.
# The other codes are those that its converters for MIMIC and OMOP write.
_DEFAULT_PREFIXES = {
    "diagnoses": ("DIAGNOSIS/", "ICD9CM/", "ICD10CM/", "ICD9/", "ICD10/"),
    "drugs": ("MEDICATION//START/", "RxNorm/", "ATC/", "NDC/"),
}
_PATTERN_BY_ROLE = {
    "birth_date": "^MEDS_BIRTH|^SNOMED/184099003$",
    "death_date": "^MEDS_DEATH|^SNOMED/419620001$",
    "sex": r"(?i)^(\w+_)?(gender|sex)/+",
}
_CODE_SYSTEM_PATTERN = r"^(?:.*/)?(?P<system>ICD/*(?:9|10)(?:CM)?)/"


def _pivot_events(
    table: pa.Table, event_pattern: str, patient_roles: list[str], is_diagnoses: bool
) -> pa.Table:
    """Keep the codes that match `event_pattern`, and move the events for `patient_roles` into columns."""
    patterns = [event_pattern, *(_PATTERN_BY_ROLE[role] for role in patient_roles)]
    encoded_codes = table[format_code_role(1)].combine_chunks().dictionary_encode()
    is_relevant = pc.match_substring_regex(encoded_codes.dictionary, f"({')|('.join(patterns)})")
    table = table.filter(is_relevant.take(encoded_codes.indices))
    codes = table[format_code_role(1)]
    is_event = pc.match_substring_regex(codes, event_pattern)
    prefix_pattern = event_pattern + "(ICD/*(9|10)(CM)?/+)?" if is_diagnoses else event_pattern
    stripped_codes = pc.replace_substring_regex(codes, prefix_pattern, "", max_replacements=1)
    columns = {
        "patient_id": table["patient_id"],
        "date": table["date"],
        format_code_role(1): pc.if_else(is_event, stripped_codes, None),
    }
    for role in patient_roles:
        pattern = _PATTERN_BY_ROLE[role]
        values = pc.replace_substring_regex(codes, pattern, "") if role == "sex" else table["date"]
        columns[role] = pc.if_else(pc.match_substring_regex(codes, pattern), values, None)
    if is_diagnoses:
        columns["code_system"] = pc.struct_field(pc.extract_regex(codes, _CODE_SYSTEM_PATTERN), "system")
    return pa.table(columns | {IS_EVENT: is_event})


class MedsLayout(InputLayout[MappedTable]):
    def detect(self, table: InputTable, spec: ColumnSpec) -> MappedTable:
        default_names = {"patient_id": ["subject_id"], "date": ["time"]}
        return table.map_columns(
            ColumnSpec(
                ("patient_id", "date", "code"), (), spec.settings, ("code",), default_names=default_names
            )
        )

    def open(self, match: MappedTable, spec: ColumnSpec) -> dict[str, Source]:
        prefixes = () if spec.is_auxiliary else getattr(spec.settings, "meds_prefix", ())
        prefixes = prefixes or _DEFAULT_PREFIXES[spec.event_kind]
        patient_roles = [role for role in _PATTERN_BY_ROLE if role in spec.optional]
        transform = partial(
            _pivot_events,
            event_pattern=f"^(?:{'|'.join(map(re.escape, prefixes))})/*",
            patient_roles=patient_roles,
            is_diagnoses=spec.event_kind == "diagnoses",
        )
        source = match.create_source()
        events = replace(
            source,
            column_names=source.column_names | dict.fromkeys(patient_roles, "its events"),
            column_types=source.column_types | {format_code_role(1): "text"},
            transform_batch=transform,
            notes=[f"The MEDS codes under {', '.join(prefixes)} were read: {format_setting('meds_prefix')}."],
            is_filtered=bool(source.column_types),  # Only the typed formats have an exact row count.
        )
        return {"events": events}
