"""Parse the distinct values of a registry of diagnoses, and decode its partitions."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array, ArrayDict
from caretrail.codes.catalogue import Category
from caretrail.codes.parsing import ParsedCodes
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.ingest.column_mapping import (
    PATIENT_DATE_ROLES,
    PATIENT_ROLES,
    is_code_role,
    map_covariate_roles,
)
from caretrail.ingest.encoding import (
    NO_CODE,
    NO_DAY,
    RARE_CODE,
    SUPPLEMENTARY_CODE,
    UNKNOWN_CODE,
    build_lookups,
    decode_patients,
    decode_role,
    split_qualified_code,
    unpack_ids,
)
from caretrail.ingest.formats.csv_file import SmallTable
from caretrail.ingest.layouts.omop import uses_concept_ids
from caretrail.ingest.parsers.codes import parse_code_column
from caretrail.ingest.parsers.covariates import parse_covariate
from caretrail.ingest.parsers.dates import parse_dates
from caretrail.ingest.parsers.follow_up import FollowUp, parse_follow_up
from caretrail.ingest.parsers.labels import describe_sex_coding, parse_labels, parse_ranks, parse_sexes
from caretrail.ingest.reading import ColumnValues
from caretrail.ingest.settings import MAX_CATEGORIES, DiagnosisSettings
from caretrail.ingest.source import Source

DIAGNOSIS_ROLES = ("date", "rank", *PATIENT_ROLES)
MAX_STRATUM_LEVELS = 30
_SENTINEL_BY_EXCLUSION = {"missing": NO_CODE, "unknown": UNKNOWN_CODE, "supplementary": SUPPLEMENTARY_CODE}

CodeValueRow = tuple[str, int, str | None, str]
"""A code as written, its row count, its category if any, and its outcome, such as "read" or "unknown"."""


@dataclass(frozen=True)
class ValueMappings:
    """The parsed values of a registry of diagnoses.

    `lookups` is for `encoding.decode_role`, and `categories` are sorted by code. `notes` describe how the
    input was interpreted, and are safe for the report. `levels` are those of `strata_column`. `covariates`
    has the description of each covariate, by role.
    """

    lookups: ArrayDict
    system: str
    categories: list[Category]
    code_values: list[CodeValueRow]
    has_primary_marker: bool
    notes: list[str]
    code_notes: list[str]
    is_icd9_mapped: bool
    follow_up: FollowUp
    levels: list[str]
    covariates: dict[str, str]
    parsed_codes: ParsedCodes


def _select_categories(codes: ParsedCodes, row_counts: Counter[str], limit: int | None) -> list[Category]:
    """Return the `limit` categories with the most rows, sorted by code."""
    category_counts: Counter[Category] = Counter()
    for value, category in codes.category_by_value.items():
        if isinstance(category, Category):
            category_counts[category] += row_counts[value]
    categories = sorted(category_counts, key=lambda entry: (-category_counts[entry], entry.code))[:limit]
    if len(categories) > MAX_CATEGORIES:
        raise InputError(
            f"The codes form {len(categories):,} categories, and the limit is {MAX_CATEGORIES:,}. Check "
            f"{format_setting('code_columns')} and {format_setting('code_system')}, group the codes with "
            f"{format_setting('groups')}, or set {format_setting('commonest_codes')}."
        )
    return sorted(categories, key=lambda category: category.code)


def _index_codes(codes: ParsedCodes, categories: list[Category]) -> dict[str, int]:
    """Map each distinct value to its index in `categories`, or to a negative sentinel."""
    index_by_code = {category.code: index for index, category in enumerate(categories)}
    indices = {}
    for value, category in codes.category_by_value.items():
        if isinstance(category, Category):
            indices[value] = index_by_code.get(category.code, RARE_CODE)
        else:
            indices[value] = _SENTINEL_BY_EXCLUSION[category]
    return indices


def _index_diseases(codes: ParsedCodes, lookups: ArrayDict) -> Array:
    """Index the diseases as they were recorded, before `groups` or `commonest_codes` reduced them.

    Returns the disease index of each of the `code_values` in `lookups`, or -1.
    """
    keys: list[tuple[str, str] | None] = []
    for value in lookups["code_values"].tolist():
        category = codes.category_by_value[value]
        if isinstance(category, Category):
            keys.append((category.code, codes.ungrouped_categories.get(value, "")))
        else:
            keys.append(
                ("", codes.ungrouped_categories[value]) if value in codes.ungrouped_categories else None
            )
    index_by_key = {key: index for index, key in enumerate(sorted(set(filter(None, keys))))}
    return np.array([index_by_key[key] if key else -1 for key in keys], np.int32)


def _tabulate_code_values(
    codes: ParsedCodes, code_indices: dict[str, int], row_counts: Counter[str]
) -> list[CodeValueRow]:
    totals: Counter[tuple[str, str | None, str]] = Counter()
    for value, category in codes.category_by_value.items():
        qualifier, code = split_qualified_code(value)
        text = qualifier if qualifier and uses_concept_ids(codes.system) else code
        if isinstance(category, Category):
            outcome = "rare" if code_indices[value] == RARE_CODE else "read"
            totals[text, category.code, outcome] += row_counts[value]
        else:
            totals[text, None, category] += row_counts[value]
    return sorted(((text, count, code, outcome) for (text, code, outcome), count in totals.items()), key=str)


def _list_code_columns(events: Source) -> list[str]:
    return [str(name) for role, name in events.column_names.items() if is_code_role(role)]


def _describe_code_columns(events: Source, code_system: str) -> str:
    columns = _list_code_columns(events)
    if uses_concept_ids(code_system) and "concept" in events.column_names:
        columns = [events.column_names["concept"]]
    return f"The codes came from the {'columns' if len(columns) > 1 else 'column'} {', '.join(columns)}."


def _describe_follow_up(sources: dict[str, Source], follow_up: FollowUp) -> list[str]:
    notes = [
        f"The events' column {sources['events'].column_names[role]} changes from visit to visit, "
        "so it was not "
        "taken for follow-up."
        for role in sorted(follow_up.per_event_roles)
    ]
    column_names = {role: name for source in sources.values() for role, name in source.column_names.items()}
    if roles := [role for role in PATIENT_DATE_ROLES if role in follow_up.known_roles]:
        usages = ", ".join(f"{column_names[role]} as {role.removesuffix('_date')}" for role in roles)
        notes.append(f"The patients' dates were read as follows: {usages}.")
    if follow_up.resolution.months:
        notes.append(f"Each diagnosis's date was taken to stand for its {follow_up.resolution.name}.")
    return notes


def _get_level_sort_key(level: str) -> tuple[bool, int, str]:
    """Order integers first, by magnitude, and then other labels alphabetically."""
    return (False, len(level), level) if level.isdigit() else (True, 0, level)


def parse_diagnosis_values(
    values: ColumnValues, settings: DiagnosisSettings, group_table: SmallTable | None
) -> ValueMappings:
    """Parse the distinct values of every role, and raise all errors together."""
    events = values.sources["events"]
    try:
        codes = parse_code_column(
            values, settings.code_system, settings, zeros_kept=settings.zeros_kept, group_table=group_table
        )
        categories = _select_categories(codes, values.row_counts["code"], settings.commonest_codes)
    except InputError as error:
        values.errors += error.faults
    date_format = None if events.column_types.get("date") == "date" else settings.date_format
    days = values.parse_role("date", parse_dates, date_format=date_format, skip_bad=settings.skip_bad_dates)
    has_rank = "rank" in events.column_names
    is_primary = (
        values.parse_role("rank", parse_ranks, primary=settings.primary_rank) if has_rank else {"": True}
    )
    sexes = values.parse_role(
        "sex", parse_sexes, male=settings.male, female=settings.female, is_required=settings.by_sex
    )
    sexes = sexes or dict.fromkeys(values.row_counts["sex"], 0)
    strata = values.parse_role("strata", parse_labels)
    levels = sorted(set(strata.values()) - {None}, key=_get_level_sort_key)
    if settings.strata_column and not 0 < len(levels) <= MAX_STRATUM_LEVELS:
        values.errors.append(
            f"{format_setting('strata_column')} has {len(levels):,} different values. It should have 1 to "
            f"{MAX_STRATUM_LEVELS}."
        )
    covariates = {}
    for role, name in zip(map_covariate_roles(settings), settings.covariates, strict=False):
        is_categorical = name in settings.categorical_covariates
        covariates[role] = values.parse_role(role, parse_covariate, name=name, is_categorical=is_categorical)
    raise_input_errors(values.errors)
    follow_up, patient_days = parse_follow_up(values, days, settings)

    code_indices = _index_codes(codes, categories)
    level_bits = {value: 1 << levels.index(level) if level else 0 for value, level in strata.items()}
    mappings: dict[str, tuple[Mapping[str, object], type]] = {
        "date": ({value: NO_DAY if day is None else day for value, day in days.items()}, np.int32),
        "code": (code_indices, np.int32),
        "rank": (is_primary, bool),
        "sex": (sexes, np.int32),
        "strata": (level_bits, np.int32),
        **{role: (role_days, np.int32) for role, role_days in patient_days.items()},
        **{role: (covariate.levels, np.int32) for role, covariate in covariates.items()},
    }
    lookups = build_lookups(mappings)
    return ValueMappings(
        lookups=lookups | {"disease": _index_diseases(codes, lookups)},
        system=codes.system,
        categories=categories,
        code_values=_tabulate_code_values(codes, code_indices, values.row_counts["code"]),
        has_primary_marker=has_rank or len(_list_code_columns(events)) > 1,
        notes=[
            *events.notes,
            _describe_code_columns(events, codes.system),
            *describe_sex_coding(sexes),
            *codes.notes,
            *_describe_follow_up(values.sources, follow_up),
        ],
        code_notes=codes.notes,
        is_icd9_mapped=codes.is_icd9_mapped,
        follow_up=follow_up,
        levels=levels,
        covariates={role: covariate.description for role, covariate in covariates.items()},
        parsed_codes=codes,
    )


@dataclass(frozen=True)
class Diagnoses:
    """A decoded partition. `ids`, `is_listed`, `sex` and `level` are by patient, and the rest by diagnosis.

    `is_listed` is false for a patient who is absent from the patients table. `sex` is a bit mask of every sex
    recorded for the patient. `level` is -1 unless exactly one is recorded. `patient` is -1 without an id, and
    `day` may be `NO_DAY`. `code` indexes the registry's categories, or is a negative sentinel. `disease` is
    defined in `_index_diseases`.
    """

    ids: pa.Array
    is_listed: Array
    sex: Array
    level: Array
    patient: Array
    day: Array
    code: Array
    disease: Array
    primary: Array


def decode_diagnoses(arrays: ArrayDict, lookups: ArrayDict) -> Diagnoses:
    is_primary = decode_role(arrays, lookups, "rank")
    is_primary[int(arrays["first_positions"]) :] = False
    # A mask with exactly one bit is a power of two, whose mantissa is 0.5.
    mantissa, exponent = np.frexp(decode_patients(arrays, lookups, "strata", np.bitwise_or, 0))
    return Diagnoses(
        ids=unpack_ids(arrays),
        is_listed=arrays["is_listed"],
        sex=decode_patients(arrays, lookups, "sex", np.bitwise_or, 0),
        level=np.where(mantissa == 0.5, exponent - 1, -1),
        patient=arrays["patient"],
        day=decode_role(arrays, lookups, "date"),
        code=decode_role(arrays, lookups, "code"),
        disease=decode_role(arrays, lookups | {"code": lookups["disease"]}, "code"),
        primary=is_primary,
    )
