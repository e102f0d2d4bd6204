"""Read a registry in one pass: partition its rows by patient, then parse and validate the distinct values."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar

import pyarrow as pa

from caretrail.arrays import ArrayDict
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.execution.partitions import PartitionStore
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import format_code_role
from caretrail.ingest.encoding import ROUNDED_ID_PATTERN, encode_partition, normalize_cells
from caretrail.ingest.id_matching import describe_near_match
from caretrail.ingest.partitioning import count_value_columns, partition_by_patient
from caretrail.ingest.settings import TableSettings
from caretrail.ingest.source import Source
from caretrail.missing_values import is_missing

MAX_DISTINCT_VALUES = 500_000

MappingsT = TypeVar("MappingsT")


@dataclass
class ColumnValues:
    """The distinct values of each role with their row counts, their parsed values, and the parse errors.

    `deferred_errors` holds parse errors of optional roles. They are raised only if a later stage requires the
    role. `totals` has the sums of the scalars in the partitions' summaries.
    """

    row_counts: dict[str, Counter[str]]
    sources: dict[str, Source]
    settings: TableSettings
    executor: SparkExecutor
    errors: list[str] = field(default_factory=list)
    deferred_errors: list[str] = field(default_factory=list)
    parsed_values: dict[str, Any] = field(default_factory=dict)
    totals: Counter[str] = field(default_factory=Counter)

    def parse_role(
        self, role: str, parser: Callable[..., Any], *, is_required: bool = True, **options: object
    ) -> Any:
        """Apply `parser` to the values of `role`.

        On an `InputError`, record it and return an empty dict, so that all errors can be raised together.
        """
        try:
            self.parsed_values[role] = parser(
                self.row_counts[role], cite=self.create_locator(role), **options
            )
        except InputError as error:
            (self.errors if is_required else self.deferred_errors).append(str(error))
            return {}
        return self.parsed_values[role]

    def create_locator(self, role: str) -> Callable[[str], str]:
        """Return a function that describes the first occurrence of a value of `role`, for a message."""
        column = format_code_role(1) if role == "code" else role
        sources = [source for source in self.sources.values() if column in source.column_names]

        def describe_value(value: str) -> str:
            def matches_value(cell: str) -> bool:
                if cell == value:
                    return True
                may_match = bool(value) and cell.startswith(value)
                return may_match and normalize_cells(role, pa.scalar(cell)).as_py() == value

            # A date cell with digits and no separators may be a patient id from a misaligned row.
            may_be_id = role.endswith("date") and re.fullmatch(r"[^\W\d]*[-_]?\d\w*", value)
            location = sources[-1].locate_cell(column, matches_value)
            return f"{location}: {'the value' if may_be_id else repr(value)}"

        return describe_value


@dataclass(frozen=True)
class Registry(Generic[MappingsT]):
    """Encoded partitions, the mappings that decode them, the roles that have data, and input fingerprints."""

    partitions: PartitionStore
    mappings: MappingsT
    event_count: int
    roles: set[str]
    fingerprints: dict[str, dict[str, Any]]
    values: ColumnValues


def _add_row_counts(row_counts: dict[str, Counter[str]], summary: ArrayDict, roles: tuple[str, ...]) -> None:
    for role in roles:
        pairs = zip(summary[f"{role}_values"].tolist(), summary[f"{role}_rows"].tolist(), strict=True)
        row_counts[role].update({value: count for value, count in pairs if count})
        if len(row_counts[role]) > MAX_DISTINCT_VALUES:
            raise InputError(
                f"The {role} column has over {MAX_DISTINCT_VALUES:,} distinct values. "
                "Check that the correct column is selected."
            )


def read_registry(
    sources: dict[str, Source],
    roles: tuple[str, ...],
    parse_values: Callable[[ColumnValues], MappingsT],
    settings: TableSettings,
    executor: SparkExecutor,
) -> Registry[MappingsT]:
    """Read the ids, the codes and `roles` from `sources`. A role that no table has is read as empty."""
    events = sources["events"]
    tables = list(sources.values())
    population_index = list(sources).index("patients") if "patients" in sources else 0
    build_partition = partial(
        encode_partition,
        roles=roles,
        code_column_count=count_value_columns(events),
        population_index=population_index,
    )
    partitions = partition_by_patient(sources, build_partition, executor)
    row_counts: dict[str, Counter[str]] = defaultdict(Counter)
    near_matches: list[list[str]] = [[] for _ in tables]
    for summary in partitions.iter_summaries():
        _add_row_counts(row_counts, summary, ("code", *roles))
        for index, ids in enumerate(near_matches):
            ids.extend(map(str, summary.get(f"{index}_near_match", ())))
    totals = sum_summary_scalars(partitions)
    fingerprints, errors = build_fingerprints(sources, totals)
    for source, ids in zip(tables, near_matches, strict=True):
        if ids and not settings.exact_ids:
            errors.append(describe_near_match(min(ids), source, tables[population_index].label))
    if events.is_filtered and (dropped_count := events.row_count - fingerprints["events"]["rows"]):
        count_text = "1 to 99" if dropped_count < 100 else f"{dropped_count:,}"
        events.notes.append(f"Its other {count_text} events were not read.")
    values = ColumnValues(row_counts, sources, settings, executor, totals=totals)
    try:
        mappings = parse_values(values)
    except InputError as error:
        errors += error.faults
    raise_input_errors(events.deferred_errors + errors)
    present_roles = {role for source in tables for role in source.column_names}
    if all(map(is_missing, row_counts["sex"])):
        present_roles.discard("sex")
    return Registry(partitions, mappings, row_counts["code"].total(), present_roles, fingerprints, values)


def build_fingerprint(source: Source, row_count: int, digest: int) -> dict[str, Any]:
    """Build the entry of `source` under `inputs` in `run.json`."""
    return {
        "source": source.label,
        "files": [{"path": str(file), "bytes": file.info.size} for file in source.files],
        "skipped_files": source.skipped_files,
        "columns": source.column_names,
        "rows": row_count,
        "digest": f"{digest % 2**64:016x}",
    }


def sum_summary_scalars(partitions: PartitionStore) -> Counter[str]:
    """Sum the scalars in the summaries of `partitions`, by key."""
    totals: Counter[str] = Counter()
    for summary in partitions.iter_summaries():
        totals.update({name: int(total) for name, total in summary.items() if total.ndim == 0})
    return totals


def build_fingerprints(
    sources: dict[str, Source], totals: Counter[str]
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return each table's fingerprint and the errors in its ids, from the `totals` of `summarize_rows`.

    Raises `InputError` if the events or the patients have no rows.
    """
    fingerprints = {}
    id_errors = []
    for index, (name, source) in enumerate(sources.items()):
        fingerprints[name] = build_fingerprint(source, totals[f"{index}_rows"], totals[f"{index}_digest"])
        id_errors += describe_id_errors(source, str(index), totals)
    empty_table_errors = [
        " ".join([f"{source.label} has column names and no rows.", *source.notes])
        for name, source in sources.items()
        if name in ("events", "patients") and not fingerprints[name]["rows"]
    ]
    raise_input_errors(empty_table_errors)
    return fingerprints, id_errors


def describe_id_errors(source: Source, key_prefix: str, totals: Counter[str]) -> list[str]:
    """Return messages for the garbled and rounded patient ids that `totals` counts under `key_prefix`."""
    errors = []
    if totals[f"{key_prefix}_garbled_ids"]:
        location = source.locate_cell("patient_id", lambda cell: "\ufffd" in cell)
        errors.append(
            f"{location}: a patient id contains the Unicode replacement character. "
            f"Check {format_setting('encoding')}."
        )
    if totals[f"{key_prefix}_rounded_ids"]:
        location = source.locate_cell("patient_id", lambda cell: bool(re.match(ROUNDED_ID_PATTERN, cell)))
        errors.append(
            f"{location}: ids are in scientific notation or too large for a float. A spreadsheet or a "
            "numeric column has rounded them, which merges patients. Export them again as text."
        )
    return errors
