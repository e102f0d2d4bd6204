"""Read the table of long-term illnesses, which describes the clusters and may give the time origin."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from caretrail.analyses.context import InputTable, RunContext
from caretrail.analyses.tracking.cohort.date_encoding import MIN_DATE, MONTH, YEAR
from caretrail.analyses.tracking.cohort.origins import OriginDates, find_first_dates, match_index_codes
from caretrail.analyses.tracking.cohort.prescriptions import parse_date_role
from caretrail.analyses.tracking.cohort.selection import Cohort
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.analyses.tracking.time_axis import TimeAxis
from caretrail.arrays import Array, ArrayDict
from caretrail.codes.catalogue import SYSTEM_DESCRIPTIONS, Category
from caretrail.codes.parsing import ParsedCodes
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition
from caretrail.execution.thresholds import Workload
from caretrail.ingest.column_mapping import ColumnSpec
from caretrail.ingest.encoding import NO_CODE, build_lookups, decode_role, pack_ids, unpack_ids
from caretrail.ingest.id_matching import check_cohort_join
from caretrail.ingest.layouts.detection import open_registry
from caretrail.ingest.parsers.codes import parse_code_column
from caretrail.ingest.parsers.numbers import parse_integers
from caretrail.ingest.reading import ColumnValues, Registry, read_registry
from caretrail.ingest.settings import SystemSettings
from caretrail.ingest.source import Source

_CODE_COLUMNS = ("code", "icd_code", "icd10_code", "icd9_code", "diagnosis_code", "illness", "diagnosis")
_DECODED_ROLES = ("code", "date", "age")


class IllnessMappings(NamedTuple):
    lookups: ArrayDict
    names: dict[str, str]  # by code, in the order of the codes' indices
    note: str
    parsed_codes: ParsedCodes


class IllnessRows(NamedTuple):
    """All rows of `registry`, decoded."""

    registry: Registry[IllnessMappings]
    ids: pa.Array
    code: Array
    date: Array
    age: Array


@dataclass(frozen=True)
class Illnesses:
    """The cohort's rows of `registry`. An unknown `onset_age` is negative, so it counts at every age."""

    registry: Registry[IllnessMappings]
    patient: Array
    code: Array
    onset_age: Array
    unusable_row_counts: dict[str, int]

    def build_indicators(self, patient_count: int, age: int) -> sparse.csr_array:
        """Return [patient, illness]: whether the onset was at or before `age`."""
        has_begun = self.onset_age <= age
        entries = (np.ones(has_begun.sum(), bool), (self.patient[has_begun], self.code[has_begun]))
        return sparse.csr_array(entries, (patient_count, len(self.registry.mappings.names)))


def open_illnesses(table: InputTable, context: RunContext[TrackingSettings]) -> dict[str, Source]:
    settings = context.settings
    roles = ("date", "age", "code_system")
    spec = ColumnSpec(
        ("patient_id", "code"), roles, settings, _CODE_COLUMNS, is_auxiliary=True, event_kind="diagnoses"
    )
    return open_registry(table, None, spec, context.executor, name="illnesses")


def read_illnesses(
    sources: dict[str, Source], context: RunContext[TrackingSettings]
) -> Registry[IllnessMappings]:
    parse_values = partial(_parse_values, settings=context.settings)
    return read_registry(sources, ("date", "age"), parse_values, context.settings, context.executor)


def _parse_values(values: ColumnValues, settings: TrackingSettings) -> IllnessMappings:
    parsed = {
        "age": values.parse_role("age", parse_integers, require_integer=False),
        "date": parse_date_role(values, "date", "start_date", settings),
    }
    raise_input_errors(values.errors)
    system = None if settings.code_system == "atc" else settings.code_system  # ATC applies only to drugs.
    column = parse_code_column(values, system, SystemSettings.from_values({}), zeros_kept=settings.zeros_kept)
    categories = {
        value: category
        for value, category in column.category_by_value.items()
        if isinstance(category, Category)
    }
    names = dict(sorted((category.code, category.name) for category in categories.values()))
    code_indices = {code: index for index, code in enumerate(names)}
    parsed["code"] = dict.fromkeys(values.row_counts["code"], NO_CODE)
    parsed["code"] |= {value: code_indices[category.code] for value, category in categories.items()}
    lookups = build_lookups({role: (mapping, np.int32) for role, mapping in parsed.items()})
    note = f"Illnesses were read as {SYSTEM_DESCRIPTIONS[column.system]}."
    return IllnessMappings(lookups, names, note, column)


def _decode_partition(arrays: ArrayDict, lookups: ArrayDict) -> Iterator[Partition]:
    data = {role: decode_role(arrays, lookups, role) for role in _DECODED_ROLES}
    yield Partition(data | {"patient": arrays["patient"]} | pack_ids(unpack_ids(arrays)), {})


def decode_illnesses(registry: Registry[IllnessMappings], executor: Executor) -> IllnessRows:
    backend = executor.select_backend(Workload.PRESCRIPTIONS, registry.event_count)
    decode = partial(_decode_partition, lookups=registry.mappings.lookups)
    partitions = list(backend.map_partitions(registry.partitions, decode).iter_data())
    id_chunks = []
    for arrays in partitions:
        id_chunks.append(unpack_ids(arrays).take(pa.array(arrays["patient"], mask=arrays["patient"] < 0)))
    code, date, age = (np.concatenate([arrays[role] for arrays in partitions]) for role in _DECODED_ROLES)
    return IllnessRows(registry, pa.concat_arrays(id_chunks), code, date, age)


def find_illness_origins(rows: IllnessRows, index_codes: tuple[str, ...]) -> OriginDates:
    """Return each patient's first onset of an index illness. It is unknown if any such row has no date."""
    if "date" not in rows.registry.roles:
        raise InputError(f"{format_setting('illnesses')} has no column 'date', which time_origin requires.")
    kind = "illness category (such as I50, without a subcode)"
    is_index = match_index_codes(list(rows.registry.mappings.names), index_codes, kind)[rows.code]
    is_index &= rows.ids.is_valid().to_numpy(zero_copy_only=False)
    patients = rows.ids.filter(is_index).dictionary_encode()
    dates = find_first_dates(patients.indices.to_numpy(), rows.date[is_index], len(patients.dictionary))
    return OriginDates(patients.dictionary, dates)


def join_illnesses(cohort: Cohort, rows: IllnessRows, axis: TimeAxis) -> Illnesses:
    registry, ids, code, date, age = rows
    if not registry.values.settings.exact_ids:
        check_cohort_join(ids, cohort.ids, registry.values.sources["events"])
    patient = pc.index_in(ids, cohort.ids).fill_null(-1).to_numpy()
    if patient.max() < 0:
        source = registry.fingerprints["events"]["source"]
        raise InputError(f"{source} has no patient of the cohort. Check that the tables use one id format.")
    if not axis.is_age:  # An age of onset has a position on this axis only through its birthday.
        birth = cohort.birth[patient]
        has_birthday = (date == MIN_DATE) & (age >= 0) & (birth != MIN_DATE)
        date = np.where(has_birthday, birth + age.astype(np.int64) * YEAR, date)
        age = np.full(len(age), -1)
    origin = cohort.origin[patient]
    is_dated = (date != MIN_DATE) & (origin != MIN_DATE)
    onset_age = np.where(is_dated, (date - origin) // (axis.step_months * MONTH), age)
    row_mask = (patient >= 0) & (code != NO_CODE)
    unusable_row_counts = {
        "other_patients": int((patient < 0).sum()),
        "unknown_code": int(((patient >= 0) & ~row_mask).sum()),
        "no_onset": int((row_mask & ~is_dated & (age < 0)).sum()),
    }
    return Illnesses(registry, patient[row_mask], code[row_mask], onset_age[row_mask], unusable_row_counts)
