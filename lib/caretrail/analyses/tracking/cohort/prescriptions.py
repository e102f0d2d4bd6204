"""Open a registry of prescriptions, and parse the distinct values of its columns."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from caretrail.analyses.context import RunContext
from caretrail.analyses.tracking.cohort.date_encoding import MIN_DATE, YEAR, encode_epoch_days
from caretrail.analyses.tracking.cohort.origins import match_index_codes
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.ingest.column_mapping import PATIENT_DATE_ROLES, ColumnSpec, map_condition_roles
from caretrail.ingest.encoding import NO_CODE, build_lookups
from caretrail.ingest.layouts.detection import open_registry
from caretrail.ingest.parsers.dates import compute_date_span, parse_dates, parse_patient_dates
from caretrail.ingest.parsers.labels import describe_sex_coding, normalize_label, parse_labels, parse_sexes
from caretrail.ingest.parsers.numbers import parse_integers
from caretrail.ingest.reading import ColumnValues, Registry, read_registry
from caretrail.ingest.source import Source

_ROLES = ("date", "age", "count", "sex", *PATIENT_DATE_ROLES)
_DRUG_COLUMNS = ("code", "atc_code", "atc", "drug_code", "drug", "drug_name")


@dataclass(frozen=True)
class PrescriptionMappings:
    lookups: ArrayDict  # maps a code to the index of its label, and other roles to their values
    drug_by_label: Array  # each label's index in `drugs`, or -1 if `code_prefix` excludes it
    drugs: list[str]
    is_index_label: Array  # whether a prescription of each label can be the origin
    date_span: tuple[int, int] | None  # the first and last encoded date of the prescriptions
    notes: list[str]


def open_prescriptions(context: RunContext[TrackingSettings]) -> dict[str, Source]:
    roles = (*_ROLES, *map_condition_roles(context.settings))
    spec = ColumnSpec(("patient_id", "code"), roles, context.settings, _DRUG_COLUMNS, event_kind="drugs")
    table = context.inputs["events"]
    assert table is not None  # `open_run_context` requires the first input.
    sources = open_registry(table, context.inputs["patients"], spec, context.executor)
    events = sources["events"]
    if not context.settings.axis.is_age:
        _check_axis_columns(sources, context.settings)
        return sources
    has_birth = any("birth_date" in source.column_names for source in sources.values())
    if "age" not in events.column_names and "date" not in events.column_names:
        raise InputError(
            f"{events.label} has no column 'date' or 'age'. Name one with {format_setting('date_column')} or "
            f"{format_setting('age_column')}."
        )
    if "age" not in events.column_names and not has_birth and not events.deferred_errors:
        raise InputError(
            f"{events.label} has dates, but no table has the 'birth_date' column that ages require. Pass "
            f"{format_setting('patients')} with one, or name it with {format_setting('birth_column')}. To "
            f"count time from the first prescription, set {format_setting('time_origin')} to prescription."
        )
    return sources


def _check_axis_columns(sources: dict[str, Source], settings: TrackingSettings) -> None:
    """Check that the tables have the dates that an axis other than age needs."""
    events = sources["events"]
    axis_name = f"{settings.axis.noun}s{settings.axis.qualifier}"
    if "date" not in events.column_names:
        raise InputError(
            f"{events.label} has no column 'date', which {axis_name} require. Name it with "
            f"{format_setting('date_column')}."
        )
    reasons = {}
    if settings.time_origin in ("birth", "start"):
        reasons[settings.time_origin] = axis_name
    if settings.limits_origin_age:
        reasons["birth"] = "min_age and max_age"
    roles = {role for source in sources.values() for role in source.column_names}
    for name, reason in reasons.items():
        if f"{name}_date" not in roles and not events.deferred_errors:
            raise InputError(
                f"No table has the column '{name}_date', which {reason} require. Pass "
                f"{format_setting('patients')} with one, or name it with {format_setting(f'{name}_column')}."
            )


def read_prescriptions(
    sources: dict[str, Source], context: RunContext[TrackingSettings]
) -> Registry[PrescriptionMappings]:
    parse_values = partial(_parse_values, settings=context.settings)
    roles = (*_ROLES, *map_condition_roles(context.settings))
    return read_registry(sources, roles, parse_values, context.settings, context.executor)


def parse_date_role(values: ColumnValues, role: str, kind: str, settings: TrackingSettings) -> dict[str, int]:
    """Parse and encode a column of dates whose format may differ from that of the prescriptions."""
    parser = partial(parse_patient_dates, date_format=settings.date_format, skip_bad=settings.skip_bad_dates)
    return encode_epoch_days(values.parse_role(role, parser, kind=kind))


def _parse_values(values: ColumnValues, settings: TrackingSettings) -> PrescriptionMappings:
    events = values.sources["events"]
    date_format = None if events.column_types.get("date") == "date" else settings.date_format
    days = values.parse_role("date", parse_dates, date_format=date_format, skip_bad=settings.skip_bad_dates)
    parsed = {role: parse_date_role(values, role, role, settings) for role in PATIENT_DATE_ROLES}
    parsed["date"] = encode_epoch_days(days)
    parsed["age"] = values.parse_role("age", parse_integers, require_integer=False)
    parsed["count"] = {"": 1}
    if "count" in events.column_names:
        parsed["count"] = values.parse_role("count", parse_integers, require_integer=True)
    parsed["sex"] = values.parse_role("sex", parse_sexes, male=settings.male, female=settings.female)
    label_by_value = values.parse_role("code", parse_labels)
    raise_input_errors(values.errors)

    labels = sorted(set(label_by_value.values()) - {None})
    label_indices = {label: index for index, label in enumerate(labels)}
    parsed["code"] = {value: label_indices.get(label, NO_CODE) for value, label in label_by_value.items()}
    drug_by_label, drugs = _group_labels(labels, settings)
    is_index_label = (drug_by_label >= 0) & (settings.time_origin == "prescription")
    if settings.time_origin == "prescription" and settings.index_codes:
        is_index_label = match_index_codes(labels, settings.index_codes, "drug code")
    row_counts: Counter[int] = Counter()
    for value, row_count in values.row_counts["date"].items():
        row_counts[parsed["date"][value]] += row_count
    del row_counts[MIN_DATE]
    date_span = None
    if dates := sorted(row_counts):
        date_span = compute_date_span(np.array(dates), np.array([row_counts[date] for date in dates]), YEAR)
    lookups = build_lookups({role: (mapping, np.int32) for role, mapping in parsed.items()})
    notes = events.notes + describe_sex_coding(parsed["sex"])
    has_end_dates = any(date != MIN_DATE for date in parsed["end_date"].values())
    if not settings.axis.is_age and not has_end_dates:
        notes.append(
            "There are no end dates, so a patient who left the registry counts as having no prescription."
        )
    return PrescriptionMappings(lookups, drug_by_label, drugs, is_index_label, date_span, notes)


def _group_labels(labels: list[str], settings: TrackingSettings) -> tuple[Array, list[str]]:
    """Apply `code_prefix` and `code_length`, and return `drug_by_label` and `drugs`."""
    prefixes = tuple(map(normalize_label, settings.code_prefix)) or ("",)
    codes = {
        label: label[: settings.code_length].rstrip()
        for label in labels
        if normalize_label(label).startswith(prefixes)
    }
    # Of a drug's spellings, the first in sort order is shown.
    spellings = {normalize_label(code): code for code in sorted(codes.values(), reverse=True)}
    drug_indices = {key: index for index, key in enumerate(sorted(spellings))}
    drug_by_label = [
        drug_indices[normalize_label(codes[label])] if label in codes else -1 for label in labels
    ]
    return np.array([*drug_by_label, -1]), [spellings[key] for key in drug_indices]  # -1 is for `NO_CODE`.
