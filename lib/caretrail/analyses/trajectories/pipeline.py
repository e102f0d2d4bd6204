"""The trajectory analysis from end to end. `run_stages` follows Figure 5 of Giannoula et al."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from caretrail.analyses.context import (
    AnalysisOutput,
    Inputs,
    InputTable,
    RunContext,
    run_analysis,
    select_paths,
)
from caretrail.analyses.lineage import Lineage
from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.clustering.clusters import cluster_trajectories
from caretrail.analyses.trajectories.clustering.costs import choose_costs
from caretrail.analyses.trajectories.clustering.matrix import write_distance_matrix
from caretrail.analyses.trajectories.clustering.membership import build_reference_rates, match_patients
from caretrail.analyses.trajectories.clustering.numbering import number_clusters
from caretrail.analyses.trajectories.clustering.review import Review
from caretrail.analyses.trajectories.clustering.stability import choose_run_count, tabulate_stability
from caretrail.analyses.trajectories.clustering.sweep import sweep_thresholds
from caretrail.analyses.trajectories.cohort.death_step import drop_mortality_after_death
from caretrail.analyses.trajectories.cohort.outputs import build_cohort_metadata, build_cohort_tables
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.sampling import get_sample_share
from caretrail.analyses.trajectories.cohort.selection import read_diagnosis_registry, select_cohort
from caretrail.analyses.trajectories.cohort.years import has_calendar_dates
from caretrail.analyses.trajectories.index_study import stage as index_study_stage
from caretrail.analyses.trajectories.lookup.histories import save_histories
from caretrail.analyses.trajectories.metadata import TrajectoryMetadata
from caretrail.analyses.trajectories.method_files import MethodFiles, read_method_files, tabulate_method_files
from caretrail.analyses.trajectories.mining.matching import match_trajectories
from caretrail.analyses.trajectories.mining.pairs import find_comorbidity_pairs
from caretrail.analyses.trajectories.mortality import stage as mortality_stage
from caretrail.analyses.trajectories.null_run import count_findings, run_null_analyses
from caretrail.analyses.trajectories.prediction.evaluation import evaluate_predictions
from caretrail.analyses.trajectories.prediction.model import PredictionModel
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.analyses.trajectories.risks.design import get_population_skip_reason, get_skip_reason
from caretrail.analyses.trajectories.risks.population import build_population
from caretrail.analyses.trajectories.risks.second_pass import build_step_tables
from caretrail.analyses.trajectories.risks.steps import (
    estimate_steps,
    find_adjusted_directions,
    tabulate_risks,
)
from caretrail.analyses.trajectories.risks.support import find_supported
from caretrail.analyses.trajectories.robustness import stage as robustness_stage
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.analyses.trajectories.study import Study
from caretrail.config.study_file import resolve_settings
from caretrail.errors import InputError, format_setting
from caretrail.results.schema import build_table
from caretrail.storage.path import PathLike

_STUDY_STAGES = {
    "index_study": index_study_stage.run_stage,
    "mortality": mortality_stage.run_stage,
    "robustness": robustness_stage.run_stage,
}


def find_trajectories(
    events: InputTable | None = None,
    patients: InputTable | None = None,
    *,
    config: PathLike | None = None,
    **settings: Any,
) -> TrajectoryResult:
    """Find comorbidity pairs and common disease trajectories, and cluster the trajectories by DTW.

    Parameters
    ----------
    events
        Diagnoses, with `patient_id`, `date` and `code`: a path or URI, a pandas frame or a Spark frame.
    patients
        Optional, in the same forms, with `patient_id` and `sex`. Without sex there is one stratum, `all`.
        Risks are also adjusted for age with `birth_date`, and use `death_date`, `start_date` and `end_date`.
    config
        The path of a study file. Keyword arguments override its settings.
    **settings
        Any setting of docs/settings.md, such as `min_patients=10` or `threshold=1500`. With `out`, the
        result is saved there, and its patient-level table is never loaded into the driver's memory.

    Returns
    -------
    TrajectoryResult

    Raises
    ------
    InputError
        If the input or a setting is invalid.
    """
    inputs = {"events": events, "patients": patients}
    lineage = settings.pop("lineage", None)  # passed only by `TrajectorySpec.run_version`
    overrides = settings | select_paths(inputs)
    resolved_settings = resolve_settings(TrajectorySettings, "trajectories", config, overrides)
    return run_trajectories(inputs, resolved_settings, lineage=lineage)


def run_trajectories(
    inputs: Inputs,
    settings: TrajectorySettings,
    *,
    lineage: Lineage | None = None,
    inherited_files: MethodFiles | None = None,
) -> TrajectoryResult:
    """Run with validated settings. `lineage` comes from a refresh, and `inherited_files` from `compare`."""
    if settings.write_matrix and not settings.out:
        raise InputError(
            f"{format_setting('write_matrix')} needs {format_setting('out')}, since the matrix is written "
            "to disk."
        )
    analyse = partial(
        run_stages,
        saves_histories=True,
        lineage=lineage,
        method_files=read_method_files(settings, inherited_files),
    )
    return run_analysis(TrajectoryResult, settings, inputs, analyse)


def run_stages(
    context: RunContext[TrajectorySettings],
    lineage: Lineage | None,
    method_files: MethodFiles,
    *,
    saves_histories: bool = False,
) -> AnalysisOutput:
    """Run the analysis. A sensitivity variant runs it too, without `saves_histories`."""
    executor = context.executor
    track_stage = context.progress.track_stage
    review = Review.from_path(context.settings.review)

    # 1. Read the registry, and reduce each patient of the cohort to a history of first diagnoses.
    registry = read_diagnosis_registry(context, method_files.get("groups"))
    costs, settings = choose_costs(registry.mappings, method_files.get("costs"), context.settings)
    context = replace(context, settings=settings)  # the default threshold depends on the costs
    rules = CohortRules.from_settings(registry, settings)
    skip_reason = get_skip_reason(rules.follow_up, settings)
    with track_stage("histories", "Building the cohort's histories"):
        cohort = select_cohort(
            registry, replace(rules, needs_year_counts=has_calendar_dates(rules)), executor
        )
        tables = build_cohort_tables(cohort, registry) | tabulate_method_files(method_files)
        if saves_histories:
            tables |= save_histories(cohort, executor)

    # 2. Mine the common trajectories. This comes early, so that a search over its limits fails fast.
    if not settings.surviving_only:
        with track_stage("matching", "Matching common trajectories"):
            mined = match_trajectories(cohort, settings, executor, None)

    # 3. Test the comorbidity pairs, and estimate the adjusted rate ratio of each step.
    with track_stage("pairs", "Testing comorbidity pairs"):
        pairs_by_stratum = [
            find_comorbidity_pairs(cohort, index, settings) for index in range(len(cohort.strata))
        ]
    pairs = pd.concat(pairs_by_stratum)
    risks = None
    if not skip_reason:
        with track_stage("adjust", "Estimating adjusted rate ratios"):
            population = build_population(registry, rules, executor)
            skip_reason = get_population_skip_reason(population, settings)
            if not skip_reason:
                risks = estimate_steps(population, registry.mappings, cohort, settings, executor)
    if risks:
        pairs["adjusted_direction"] = find_adjusted_directions(risks, pairs)
        relative_risks = tabulate_risks(risks, cohort, pairs)
        tables |= build_table(schema.RELATIVE_RISKS, relative_risks)
    tables |= build_table(schema.PAIRS, pairs)
    if risks and settings.surviving_only:  # stage 2, deferred until the surviving steps are known
        with track_stage("matching", "Matching common trajectories"):
            mined = match_trajectories(cohort, settings, executor, risks.build_mask("survives"))

    # 4. Cluster the trajectories by DTW, refine the clusters, and apply any review.
    with track_stage("clustering", "Clustering by DTW"):
        clusterings = cluster_trajectories(cohort, mined, pairs_by_stratum, costs, settings, executor)
        trajectories, names, fingerprint = number_clusters(
            cohort, clusterings, review, lineage, settings.threshold
        )
        trajectories["supported"] = find_supported(mined, risks)
        tables |= build_table(schema.TRAJECTORIES, trajectories)
    if risks:
        with track_stage("last_steps", "Testing last steps and measuring gaps"):
            tables |= build_step_tables(
                cohort, risks, relative_risks, trajectories, mined, settings.fdr, executor
            )
    if settings.write_matrix:
        with track_stage("matrix", "Computing the DTW matrix"):
            tables[schema.DISTANCES.name] = write_distance_matrix(clusterings, executor)
    with track_stage("sweep", "Sweeping the threshold"):
        tables |= build_table(schema.SWEEP, sweep_thresholds(cohort, clusterings, settings, executor))

    # 5. Find each cluster's patients, in the cohort and in each sample for stability.
    run_count = choose_run_count(clusterings, settings)
    with track_stage("followers", "Matching patients to clusters"):
        reference = build_reference_rates(rules.follow_up, risks.population if risks else None)
        cluster_tables, sample_counts = match_patients(
            cohort, mined, trajectories, names, reference, run_count, executor
        )
        tables |= cluster_tables

    # 6. Validate the findings by resampling, by permuting the codes, and on held-out patients.
    stability = None
    if run_count:
        with track_stage("stability", "Resampling and shuffling the clusters"):
            stability = tabulate_stability(clusterings, trajectories, sample_counts, settings, executor)
            tables |= build_table(schema.CLUSTER_STABILITY, stability)
    null_run_error = None
    sample_share = get_sample_share(registry.event_count, int(cohort.patient_counts.sum()))
    if settings.null_runs:
        with track_stage("null_run", "Repeating with permuted codes"):
            real_counts = count_findings(cohort.strata, pairs, risks, trajectories, stability)
            null_rows, null_run_error = run_null_analyses(
                context, registry, rules, costs, real_counts, sample_share
            )
            tables |= build_table(schema.NULL_RUN, null_rows)
    if settings.holdout:
        with track_stage("holdout", "Testing predictions"):
            model = PredictionModel.from_tables(tables.__getitem__, cohort.strata, rules.gaps)
            tables |= evaluate_predictions(registry, cohort, model, executor)

    # 7. Compare with matched patients, compare mortality, and test the robustness of all of that.
    study = Study(context, registry, cohort, risks, mined, trajectories, tables)
    stage_metadata: dict[str, Any] = {}
    for name, run_stage in _STUDY_STAGES.items():
        stage_tables, stage_metadata[name] = run_stage(study)
        tables |= stage_tables
    if settings.death_step:
        tables |= drop_mortality_after_death(tables, trajectories)

    metadata: TrajectoryMetadata = {
        **build_cohort_metadata(cohort, registry, pairs_by_stratum, settings),
        "cost": costs.kind,
        "unadjusted": skip_reason,
        "at_risk": risks.to_metadata() if risks else None,
        "null_run_error": null_run_error,
        "null_run_share": sample_share,
        "index_study": stage_metadata["index_study"],
        "mortality": stage_metadata["mortality"],
        "robustness": stage_metadata["robustness"],
        "stability_runs": run_count,
        "clustering": fingerprint,
        "review": review.model_dump(mode="json") if review.edits else None,
    }
    if lineage and lineage.continues:
        metadata["drift"] = lineage.drift
    ordered_tables = {table.name: tables[table.name] for table in schema.ALL if table.name in tables}
    return AnalysisOutput(metadata, ordered_tables)
