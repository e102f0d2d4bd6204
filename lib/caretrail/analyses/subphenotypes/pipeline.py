"""Run the stages of the analysis, as in Figure 1 of Oh et al."""

from functools import partial
from typing import Any

import numpy as np

from caretrail.analyses.context import AnalysisOutput, InputTable, RunContext, run_analysis, select_paths
from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.adjustment.description import build_fixed_variable_table
from caretrail.analyses.subphenotypes.adjustment.effects import build_adjusted_outcome_table
from caretrail.analyses.subphenotypes.clustering.discovery import discover_subphenotypes
from caretrail.analyses.subphenotypes.clustering.model import Model
from caretrail.analyses.subphenotypes.clustering.sweep import run_sweep
from caretrail.analyses.subphenotypes.inputs import read_inputs
from caretrail.analyses.subphenotypes.metadata import SubphenotypeMetadata
from caretrail.analyses.subphenotypes.notes import list_notes
from caretrail.analyses.subphenotypes.outcomes import build_outcome_tables, count_unused_outcomes
from caretrail.analyses.subphenotypes.result import SubphenotypeResult
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.analyses.subphenotypes.tables import build_patient_tables
from caretrail.config.study_file import resolve_settings
from caretrail.errors import InputError, format_setting
from caretrail.results.result import Result
from caretrail.results.schema import ArrowTables, build_table
from caretrail.storage.path import PathLike


def find_subphenotypes(
    observations: InputTable | None = None,
    outcomes: InputTable | None = None,
    *,
    config: PathLike | None = None,
    **settings: Any,
) -> SubphenotypeResult:
    """Cluster stays by the multivariate Levenshtein distance between their measurements and treatments.

    Parameters
    ----------
    observations
        A path or URI, a pandas frame or a Spark frame. It has `patient_id`, `hour`, and either a column per
        variable, or `variable` and `value`.
    outcomes
        An optional table in the same forms, with `patient_id` and a column per outcome. The columns `time`
        and `event` give survival curves. With `adjust_for=["age"]`, they are also adjusted for age.
    config
        The path of a study file. Keyword arguments override its settings.
    **settings
        Any setting of docs/settings.md, such as `clusters=4`, `slot_hours=1.5` or
        `features={"shock": {"variable": "SBP", "below": 90}}`. With `assign_to`, a result or its directory,
        the patients are assigned to its subphenotypes. With `out`, the result is saved there.

    Returns
    -------
    SubphenotypeResult

    Raises
    ------
    InputError
        If the input or the settings are invalid.
    """
    inputs = {"observations": observations, "outcomes": outcomes}
    earlier = settings.pop("assign_to") if isinstance(settings.get("assign_to"), Result) else None
    overrides = settings | select_paths(inputs)
    resolved = resolve_settings(SubphenotypeSettings, "subphenotypes", config, overrides)
    if earlier is None and not resolved.assign_to:
        return run_analysis(SubphenotypeResult, resolved, inputs, _analyse_stays)
    earlier = SubphenotypeResult.from_result(earlier or resolved.require_value("assign_to"))
    overrides = _inherit_settings(overrides, earlier)
    analyse = partial(_analyse_stays, model=Model.from_result(earlier))
    resolved = resolve_settings(SubphenotypeSettings, "subphenotypes", config, overrides)
    return run_analysis(SubphenotypeResult, resolved, inputs, analyse, [earlier])


def _inherit_settings(overrides: dict[str, object], earlier: SubphenotypeResult) -> dict[str, object]:
    # Only flags and keywords conflict, because the study file may be the one that produced `earlier`.
    for name in ("slot_hours", "window_hours", "threshold", "clusters"):
        if overrides.get(name) is not None:
            raise InputError(f"{format_setting(name)} comes from the result in assign_to. Omit it.")
    saved_settings = earlier.run["settings"]
    return overrides | {
        "slot_hours": saved_settings["slot_hours"],
        "window_hours": saved_settings["window_hours"],
        "threshold": earlier.run["model"]["threshold"],
        "missing_values": overrides.get("missing_values") or saved_settings["missing_values"],
        "sweep": False,
    }


def _analyse_stays(context: RunContext[SubphenotypeSettings], model: Model | None = None) -> AnalysisOutput:
    """Assign the stays with `model` or, if it is None, with a new model that is fitted on a sample."""
    settings = context.settings
    data = read_inputs(context, model.features if model else None)
    cohort = data.cohort
    is_clustered = np.zeros(len(cohort.ids), bool)
    discovery = None
    discovery_tables: ArrowTables = {}
    if model is None:
        patients = cohort.draw_sample(settings.sample, settings.seed)
        is_clustered[patients] = True
        model, discovery, discovery_tables = discover_subphenotypes(cohort, patients, context)
    with context.progress.track_stage("describing", "Assigning and describing the patients"):
        labels = model.labels
        if not is_clustered.all():
            labels = model.assign_patients(cohort.sequences, context.executor)
            if discovery:
                discovery["reproduced"] = float((labels[is_clustered] == model.labels).mean())
                labels[is_clustered] = model.labels
        tables = build_patient_tables(cohort, labels, is_clustered, settings.slot_hours)
        tables |= model.build_tables(cohort.unusable_counts)
        survival_names = []
        if data.outcomes:
            tables |= build_outcome_tables(data.outcomes, labels)
            survival_names = [data.outcomes.table.variables[key].name for key in data.outcomes.survival_keys]
            if covariates := [variable for variable in data.fixed_variables if variable.is_covariate]:
                tables |= build_adjusted_outcome_table(data.outcomes, covariates, labels)
        if data.fixed_variables:
            tables |= build_fixed_variable_table(data.fixed_variables, labels)
        tables |= discovery_tables
    if settings.sweep:
        with context.progress.track_stage("sweep", "Sweeping resolutions and thresholds"):
            tables |= build_table(schema.RESOLUTION_SWEEP, run_sweep(cohort, context))
    metadata = SubphenotypeMetadata(
        inputs={name: table.fingerprint for name, table in data.input_tables.items()},
        notes=list_notes(data, model, settings, is_new_model=discovery is not None),
        cohort_flow=cohort.flow,
        model={"threshold": model.threshold, "clusters": int(model.labels.max())},
        discovery=discovery,
        survival=survival_names or None,
        variable_patients=cohort.variable_patients,
        unused_outcome_patients=count_unused_outcomes(data.outcomes, settings.fixed_keys)
        if data.outcomes
        else {},
    )
    return AnalysisOutput(metadata, tables)
