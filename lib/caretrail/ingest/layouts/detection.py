"""Detect the input layout of a registry, and open its tables."""

from typing import Any

from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import (
    ColumnSpec,
    LayoutMismatchError,
    get_column_setting,
    is_patient_role,
)
from caretrail.ingest.input_table import InputTable, TableArgument
from caretrail.ingest.layouts.flat import FlatLayout
from caretrail.ingest.layouts.matrices import CountMatrixLayout
from caretrail.ingest.layouts.meds import MedsLayout
from caretrail.ingest.layouts.mimic import MimicLayout
from caretrail.ingest.layouts.omop import OmopDatasetLayout, OmopTableLayout
from caretrail.ingest.layouts.patients import open_patients
from caretrail.ingest.layouts.protocol import InputLayout
from caretrail.ingest.parsers.dates import check_date_format
from caretrail.ingest.partitioning import fits_in_driver
from caretrail.ingest.source import Source, materialize_source

LAYOUTS: list[InputLayout[Any]] = [
    OmopDatasetLayout(),
    MimicLayout(),
    FlatLayout(),
    OmopTableLayout(),
    MedsLayout(),
    CountMatrixLayout(),
]
"""The first layout that matches is used. Those that match by table names precede the flat layout, which
would read their directory as one table. If none matches, the first `LayoutMismatchError` is raised."""


def list_input_paths(path: str, executor: SparkExecutor) -> list[str]:
    """Return the paths or catalog URIs of all tables that any analysis may read for `path`."""
    table = InputTable(path, "events", executor)
    return sorted({file for layout in LAYOUTS for file in layout.list_files(table)}) or [path]


def _open_events(table: InputTable, spec: ColumnSpec) -> dict[str, Source]:
    if not spec.event_kind:
        return {"events": table.open_source(spec)}
    mismatches = []
    for layout in LAYOUTS:
        try:
            match = layout.detect(table, spec)
        except LayoutMismatchError as error:
            mismatches.append(error)
            continue
        if match is not None:
            return layout.open(match, spec)
    raise mismatches[0]


def _check_patient_columns(sources: dict[str, Source], spec: ColumnSpec) -> list[str]:
    """Return an error message for each setting that names a patient column which no table has."""
    errors = []
    for role in filter(is_patient_role, spec.optional):
        setting_name, column = get_column_setting(role, spec)
        if setting_name and column and not any(role in source.column_names for source in sources.values()):
            errors.append(f"{format_setting(setting_name)} names {column!r}, and no table has that column.")
    return errors


def open_registry(
    events: TableArgument,
    patients: TableArgument | None,
    spec: ColumnSpec,
    executor: SparkExecutor,
    *,
    name: str = "events",
) -> dict[str, Source]:
    """Open a registry's tables, the events first. `spec` and `name`, for messages, describe the events.

    If the events are valid and fast to read, errors in the patients are deferred to `read_registry`, which
    raises them together with errors in the events' values.
    """
    if date_format := getattr(spec.settings, "date_format", None):
        check_date_format(date_format)
    sources: dict[str, Source] = {}
    errors: list[str] = []
    try:
        sources = _open_events(InputTable(events, name, executor), spec)
    except InputError as error:
        errors += error.faults
    if patients is not None:
        try:
            sources["patients"] = open_patients(InputTable(patients, "patients", executor), spec)
        except InputError as error:
            errors += error.faults
    errors = errors or _check_patient_columns(sources, spec)
    events_source = sources.get("events")
    if (
        events_source is None
        or events_source.frame is not None
        or not fits_in_driver({"events": events_source})
    ):
        raise_input_errors(errors)
    sources["events"].deferred_errors = errors
    return {table_name: materialize_source(source, executor) for table_name, source in sources.items()}
