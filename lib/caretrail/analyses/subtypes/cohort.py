"""Read the table in one pass without a shuffle, and assign each row to a leaf."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from caretrail.analyses.context import RunContext
from caretrail.analyses.subtypes.conditions import count_satisfied_conditions
from caretrail.analyses.subtypes.duplicates import find_duplicate_rows
from caretrail.analyses.subtypes.encoding import encode_partition
from caretrail.analyses.subtypes.levels import Split, parse_split
from caretrail.analyses.subtypes.settings import SubtypeSettings
from caretrail.arrays import Array, ArrayDict, map_in_threads
from caretrail.cohort_flow import CohortFlow, Exclusion, FlowStep
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.execution.executor import Executor
from caretrail.execution.spark import SparkExecutor
from caretrail.execution.thresholds import Workload
from caretrail.ingest.column_mapping import ColumnSpec, format_named_role, map_condition_roles
from caretrail.ingest.eligibility.conditions import describe_condition
from caretrail.ingest.input_table import open_table
from caretrail.ingest.parsers.numbers import parse_floats, select_missing_values
from caretrail.ingest.reading import ColumnValues, build_fingerprint, describe_id_errors
from caretrail.ingest.source import Source
from caretrail.stats.factorize import factorize_rows
from caretrail.storage.path import StoragePath

MAX_LEAVES = 1_000_000

_DUPLICATE = Exclusion("repeated", "Rows that repeat a patient's id and values")
_INCOMPLETE = Exclusion(
    "missing",
    "Patients with a missing value",
    f"Set {format_setting('keep_missing')}, or choose other {format_setting('columns')}.",
    is_by_patient=True,
)


@dataclass(frozen=True)
class Cohort:
    source: Source
    splits: list[Split]
    leaf_levels: Array  # [leaf, split]
    leaf_index: Array  # by input row, and -1 for an excluded row
    numeric_columns: dict[str, Array]  # by input row
    id_files: list[StoragePath]  # the patient ids of each partition
    row_offsets: Array  # the first row of each partition, and then the total
    flow: list[FlowStep]
    fingerprint: dict[str, object]


def open_patients(context: RunContext[SubtypeSettings]) -> Source:
    settings = context.settings
    named_columns = tuple(
        ("columns" if name in settings.columns else "describe", name) for name in settings.input_columns
    )
    condition_roles = tuple(map_condition_roles(settings))
    column_spec = ColumnSpec(condition_roles, ("patient_id",), settings, named_columns=named_columns)
    table = context.inputs["table"]
    assert table is not None  # `open_run_context` requires the first input
    source = open_table(table, "table", column_spec, context.executor)
    if context.executor.is_spark_requested():
        context.executor.prepare_session(is_small=False)
    return source


def _select_backend(source: Source, executor: SparkExecutor) -> Executor:
    if source.frame is not None:
        return executor
    if not executor.is_spark_requested():
        # There is no shuffle to spill, so local Spark has no advantage over the driver's threads at any size.
        return executor.local
    return executor.select_backend(Workload.PATIENT_TABLE_CELLS, source.row_count * len(source.column_names))


def _apply_conditions(
    source: Source, summaries: list[ArrayDict], context: RunContext[SubtypeSettings]
) -> Array:
    """Return `count_satisfied_conditions` by input row, and restrict `patient_counts` to eligible rows."""
    settings = context.settings
    values = ColumnValues({}, {"table": source}, settings, context.executor)
    satisfied_counts = count_satisfied_conditions(summaries, values, settings)
    if settings.where:
        for summary, counts in zip(summaries, satisfied_counts, strict=True):
            leaf_index = summary["leaf_index"][counts == len(settings.where)]
            summary["patient_counts"] = np.bincount(leaf_index, minlength=len(summary["leaves"]))
        if not any(summary["patient_counts"].any() for summary in summaries):
            raise InputError(
                f"No patient meets {' and '.join(settings.where)}. Check {format_setting('where')}."
            )
    return np.concatenate(satisfied_counts)


def _parse_splits(
    source: Source, summaries: list[ArrayDict], context: RunContext[SubtypeSettings]
) -> list[tuple[Split, dict[str, int]]]:
    """Validate the ids and all columns, and return each split with the level of each of its values."""
    settings = context.settings
    totals: Counter[str] = Counter()
    for summary in summaries:
        totals.update({key: int(count) for key, count in summary.items() if key.startswith("table_")})
    id_errors = describe_id_errors(source, "table", totals)
    values = ColumnValues({}, {"table": source}, settings, context.executor, id_errors)
    parsed_splits = []
    for index, name in enumerate(settings.input_columns):
        role = format_named_role(index)
        error_count = len(values.errors)
        if name in settings.described_columns:
            samples = (summary[f"sample_cells_{index}"].tolist() for summary in summaries)
            values.row_counts[role] = Counter(cell for sample in samples for cell in sample)
            missing_values = select_missing_values(name, settings.missing_values)
            values.parse_role(role, parse_floats, missing=missing_values)
        if name in settings.columns and len(values.errors) == error_count:
            values.row_counts[role] = Counter()
            for summary in summaries:
                cells = summary[f"values_{index}"].tolist()
                counts = np.bincount(summary["leaves"][:, index], summary["patient_counts"], len(cells))
                # A value that only ineligible patients have must not affect the column's kind or levels.
                cell_counts = zip(cells, counts.astype(int).tolist(), strict=True)
                values.row_counts[role].update(
                    {cell: count for cell, count in cell_counts if count or not cell}
                )
            parsed_splits.append(values.parse_role(role, partial(parse_split, name), settings=settings))
    raise_input_errors(values.errors)
    return parsed_splits


def _merge_leaves(summaries: list[ArrayDict], level_maps: list[dict[str, int]]) -> tuple[Array, Array]:
    """Return the [leaf, split] levels of the distinct leaves of all partitions, and each row's leaf index."""
    leaf_levels = np.zeros((0, len(level_maps)), np.uint16)
    leaf_indices = []
    for summary in summaries:
        columns = []
        for index, level_map in enumerate(level_maps):
            cells = summary[f"values_{index}"].tolist()
            levels = np.array([level_map.get(cell, 0) for cell in cells], np.uint16)  # 0 only if ineligible
            columns.append(levels[summary["leaves"][:, index]])
        stacked = np.vstack([leaf_levels, np.column_stack(columns)])
        inverse_index, first_rows = factorize_rows(stacked.T, len(stacked))
        global_index = np.append(inverse_index[len(leaf_levels) :], -1).astype(np.int32)
        leaf_indices.append(global_index[summary.pop("leaf_index")])
        leaf_levels = stacked[first_rows]
        if len(leaf_levels) > MAX_LEAVES:
            raise InputError(
                f"The columns define over {MAX_LEAVES:,} subtypes. Choose fewer {format_setting('columns')}."
            )
    return leaf_levels, np.concatenate(leaf_indices)


def select_cohort(source: Source, context: RunContext[SubtypeSettings]) -> Cohort:
    settings = context.settings
    backend = _select_backend(source, context.executor)
    store = backend.map_partitions(source.input_splits, lambda table: [encode_partition(table, settings)])
    summaries = list(store.iter_summaries())
    id_files = [file for _, file in store.files]
    row_count = sum(int(summary["patient_counts"].sum()) for summary in summaries)
    if not row_count:
        raise InputError(f"{source.label} has column names and no rows.")
    satisfied_counts = _apply_conditions(source, summaries, context)
    splits, level_maps = map(list, zip(*_parse_splits(source, summaries, context), strict=True))
    row_offsets = np.cumsum([0, *(len(summary["leaf_index"]) for summary in summaries)])
    leaf_levels, leaf_index = _merge_leaves(summaries, level_maps)
    keys = [f"numbers_{settings.input_columns.index(name)}" for name in settings.described_columns]
    numbers = map_in_threads(lambda key: np.concatenate([summary.pop(key) for summary in summaries]), keys)
    numeric_columns = dict(zip(settings.described_columns, numbers, strict=True))

    remaining = {"read": [row_count]}
    if "patient_id" in source.column_names:
        id_hashes = np.concatenate([summary["id_hashes"] for summary in summaries])
        columns = [leaf_index, satisfied_counts, *numbers]
        leaf_index[find_duplicate_rows(id_hashes, columns, id_files, row_offsets, source)] = -1
        remaining[_DUPLICATE.step] = [int((leaf_index >= 0).sum())]
    ineligible_steps = [describe_condition(*entry) for entry in enumerate(settings.conditions)]
    for index, exclusion in enumerate(ineligible_steps):
        leaf_index[satisfied_counts == index] = -1
        remaining[exclusion.step] = [int((leaf_index >= 0).sum())]
    if not settings.keep_missing:
        is_incomplete = (leaf_levels == [len(split.labels) for split in splits]).any(axis=1)
        leaf_index[is_incomplete[leaf_index]] = -1
        remaining[_INCOMPLETE.step] = [int((leaf_index >= 0).sum())]
    flow = CohortFlow("rows", [_DUPLICATE, *ineligible_steps, _INCOMPLETE]).tabulate_counts(remaining)
    fingerprint = build_fingerprint(source, row_count, sum(int(summary["digest"]) for summary in summaries))
    return Cohort(
        source, splits, leaf_levels, leaf_index, numeric_columns, id_files, row_offsets, flow, fingerprint
    )
