"""Read the observations and outcomes, and describe them for `caretrail check`."""

from typing import NamedTuple

import numpy as np

from caretrail.analyses.context import RunContext
from caretrail.analyses.subphenotypes.adjustment.fixed_variables import FixedVariable, read_fixed_variables
from caretrail.analyses.subphenotypes.cohort.conditions import find_eligible_ids
from caretrail.analyses.subphenotypes.cohort.features import (
    Feature,
    build_features,
    check_features,
    get_variable_keys,
)
from caretrail.analyses.subphenotypes.cohort.flow import PATIENT_STEPS
from caretrail.analyses.subphenotypes.cohort.selection import Cohort, select_cohort
from caretrail.analyses.subphenotypes.outcomes import Outcomes, join_outcomes
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.errors import InputError, format_setting
from caretrail.ingest.column_mapping import ColumnSpec
from caretrail.ingest.description import CheckSections, describe_columns, format_truncated_list
from caretrail.ingest.layouts.detection import open_registry
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.measurements import Measurements, read_measurements
from caretrail.ingest.partitioning import fits_in_driver
from caretrail.reporting.cohort_flow import format_flow_lines
from caretrail.reporting.disclosure import DisclosurePolicy


class StudyData(NamedTuple):
    observations: Measurements
    cohort: Cohort
    outcomes: Outcomes | None
    fixed_variables: list[FixedVariable]

    @property
    def input_tables(self) -> dict[str, Measurements]:
        optional_tables = {"outcomes": self.outcomes.table} if self.outcomes else {}
        return {"observations": self.observations} | optional_tables


def read_inputs(
    context: RunContext[SubphenotypeSettings], saved_features: list[Feature] | None = None
) -> StudyData:
    """Read and check the inputs. `saved_features`, from an earlier result, override the settings' rules."""
    settings = context.settings
    executor = context.executor
    for name in ("adjust_for", "where"):
        if getattr(settings, name) and context.inputs["outcomes"] is None:
            raise InputError(f"{format_setting(name)} requires {format_setting('outcomes')}.")
    with context.progress.track_stage("start", "Opening the input and preparing Spark"):
        assert context.inputs["observations"] is not None  # `open_run_context` requires the first input.
        spec = ColumnSpec(
            ("patient_id", "hour"), ("variable", "value"), settings, maps_remaining_columns=True
        )
        sources = open_registry(context.inputs["observations"], None, spec, executor, name="observations")
        outcome_sources = None
        if context.inputs["outcomes"] is not None:
            spec = ColumnSpec(("patient_id",), (), settings, is_auxiliary=True, maps_remaining_columns=True)
            outcome_sources = open_registry(context.inputs["outcomes"], None, spec, executor, name="outcomes")
        executor.prepare_session(is_small=fits_in_driver(sources))
    with context.progress.track_stage("read", "Reading and checking the observations"):
        observations = read_measurements(sources, settings.missing_values, executor)
        outcome_table = None
        if outcome_sources:
            outcome_table = read_measurements(outcome_sources, settings.missing_values, executor)
        features = saved_features or build_features(observations, settings)
        check_features(features, observations, allow_absent=bool(saved_features) and observations.is_long)
    with context.progress.track_stage("slots", "Dividing the stays into slots"):
        eligible_ids = find_eligible_ids(outcome_table, settings.conditions) if outcome_table else {}
        cohort = select_cohort(observations, features, eligible_ids, context)
        outcomes = join_outcomes(outcome_table, cohort.ids, settings) if outcome_table else None
        tables = [outcome_table, observations] if outcome_table else [observations]
        fixed_variables = read_fixed_variables(tables, cohort.ids, context)
    return StudyData(observations, cohort, outcomes, fixed_variables)


def _describe_features(cohort: Cohort, settings: SubphenotypeSettings, policy: DisclosurePolicy) -> list[str]:
    """List the features and the unused variables, without the names that few patients have."""
    common_names = [name for name, count in cohort.variable_patients.items() if count >= policy.min_count]
    lines = [
        f"{feature.kind:<12}{feature.name}"
        for feature in cohort.features
        if feature.name in settings.features or feature.name in common_names
    ]
    used_keys = {*get_variable_keys(cohort.features), *settings.fixed_keys}
    if unused_names := [name for name in common_names if normalize_label(name) not in used_keys]:
        lines.append(f"Not used: {format_truncated_list(unused_names)}.")
    if policy.is_active:
        lines.append(f"A variable of fewer than {policy.min_count} patients is not named.")
    return lines


def _describe_fixed_variable(variable: FixedVariable, policy: DisclosurePolicy) -> str:
    kind = "categorical" if variable.levels else "numeric"
    missing_count = policy.format_count(np.isnan(variable.values).sum())
    return f"{kind:<12}{variable.name}, missing for {missing_count} stays"


def describe_inputs(context: RunContext[SubphenotypeSettings]) -> CheckSections:
    settings = context.settings
    data = read_inputs(context)
    policy = DisclosurePolicy(settings.small_count)
    stay_count = policy.format_count(len(data.cohort.ids))
    clustered_count = policy.format_count(min(len(data.cohort.ids), settings.sample))
    distance_count = 1 + len({"lddr", "medal"} & set(settings.compare_with))
    fixed_lines = [_describe_fixed_variable(variable, policy) for variable in data.fixed_variables]
    return {
        "Columns": list(describe_columns({name: table.source for name, table in data.input_tables.items()})),
        "Features": _describe_features(data.cohort, settings, policy),
        **({"Fixed variables": fixed_lines} if fixed_lines else {}),
        "Left out": format_flow_lines(data.cohort.flow, policy, PATIENT_STEPS)[2:],
        "Work": [
            f"Cohort: {stay_count} stays of {settings.count_slots(settings.slot_hours):,} slots.",
            f"{clustered_count} are clustered, in {settings.subsamples:,} subsamples for each k up to "
            f"{settings.max_clusters}, by {distance_count} distances.",
        ],
    }
