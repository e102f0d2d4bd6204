"""Run the stages of cluster tracking, as in section 2 of Lambert et al."""

import numpy as np

from caretrail.analyses.context import AnalysisOutput, InputTable, RunContext, run_analysis, select_paths
from caretrail.analyses.tracking import schema, tables
from caretrail.analyses.tracking.clustering import methods
from caretrail.analyses.tracking.clustering.components import fit_mcl_by_components
from caretrail.analyses.tracking.clustering.k_stability import compute_bootstrap_shares
from caretrail.analyses.tracking.clustering.methods import Clustering
from caretrail.analyses.tracking.clustering.networks import scan_networks
from caretrail.analyses.tracking.cohort.panel import Panel
from caretrail.analyses.tracking.cohort.selection import Cohort
from caretrail.analyses.tracking.comparison import approaches
from caretrail.analyses.tracking.description import describe_age_clusters
from caretrail.analyses.tracking.inputs import TrackingInputs, read_inputs
from caretrail.analyses.tracking.limits import needs_graphframes
from caretrail.analyses.tracking.links import count_transitions, find_cluster_trajectories
from caretrail.analyses.tracking.metadata import TrackingMetadata
from caretrail.analyses.tracking.null_tests.table import build_null_table
from caretrail.analyses.tracking.result import TrackingResult
from caretrail.analyses.tracking.settings import MAX_K, TrackingSettings
from caretrail.config.study_file import resolve_settings
from caretrail.reporting.released_table import Row
from caretrail.results.schema import ArrowTables, build_table
from caretrail.storage.path import PathLike


def track_clusters(
    events: InputTable | None = None,
    patients: InputTable | None = None,
    illnesses: InputTable | None = None,
    *,
    config: PathLike | None = None,
    **settings: object,
) -> TrackingResult:
    """Cluster patients by their prescriptions at each age, and track the clusters from age to age.

    Parameters
    ----------
    events : path, URI, pandas frame or Spark frame
        Prescriptions, with the columns `patient_id`, `date` and `code`, or counts of them, with `patient_id`,
        `age`, `code` and `count`.
    patients : path, URI, pandas frame or Spark frame, optional
        A table with `patient_id` and any of `sex`, `birth_date`, `death_date`, `start_date` and `end_date`.
        Dated prescriptions require `birth_date`, here or in `events`, if `time_origin` is birth.
    illnesses : path, URI, pandas frame or Spark frame, optional
        A table with `patient_id`, `code`, and optionally the `date` or `age` of onset.
    config : path, optional
        A study file. Keyword arguments override it.
    **settings
        Any setting in docs/settings.md, such as `threshold=0.8`, `method="kmeans"` or `compare=True`. If
        `out` is set, the result is saved there. `time_origin="prescription", time_step="quarter"` replaces
        ages by quarters since the first prescription.

    Returns
    -------
    TrackingResult

    Raises
    ------
    InputError
        If an input table or a setting is invalid.
    """
    inputs = {"events": events, "patients": patients, "illnesses": illnesses}
    resolved = resolve_settings(TrackingSettings, "tracking", config, settings | select_paths(inputs))
    return run_analysis(TrackingResult, resolved, inputs, _run_stages)


def _run_stages(context: RunContext[TrackingSettings]) -> AnalysisOutput:
    settings = context.settings
    inputs = read_inputs(context)
    panel = inputs.cohort.panel
    if settings.method == "mcl":
        clusterings, method_tables, network_sizes = _cluster_by_mcl(inputs.cohort, context)
    else:
        clusterings, method_tables = _cluster_by_kmeans(panel, context)
        network_sizes = {}
    with context.progress.track_stage("tracking", "Linking and describing the clusters"):
        clusters = panel.assign_clusters({age: clustering.labels for age, clustering in clusterings.items()})
        age_clusters = describe_age_clusters(inputs, clusters, clusterings, settings.top)
        transitions = count_transitions(panel.ages, clusters)
        age_clusters["trajectory"], trajectories = find_cluster_trajectories(
            age_clusters, transitions, panel.ages, clusters, settings.min_cluster_size
        )
        output_tables = {
            **tables.build_age_table(panel, clusterings, network_sizes),
            **build_table(schema.AGE_CLUSTERS, age_clusters),
            **build_table(schema.TRANSITIONS, transitions),
            **build_table(schema.CLUSTER_TRAJECTORIES, trajectories),
            **tables.build_patient_tables(inputs.cohort, clusters),
            **tables.build_name_table(inputs),
            **method_tables,
        }
    if settings.null_runs:
        with context.progress.track_stage("null", "Comparing with shuffled counts"):
            output_tables |= build_null_table(panel.nonempty_groups, clusterings, settings)
    if settings.compare:
        k = settings.clusters or min(max(len(trajectories), 2), MAX_K)
        output_tables |= _compare_approaches(inputs, list(clusterings.values()), k, context)
    return AnalysisOutput(_build_metadata(inputs), output_tables)


def _build_metadata(inputs: TrackingInputs) -> TrackingMetadata:
    registry, cohort, illnesses, _ = inputs
    metadata: TrackingMetadata = {
        "inputs": dict(registry.fingerprints),
        "dated": "date" in registry.roles,
        "years": cohort.years,
        "notes": list(registry.mappings.notes),
        "cohort_flow": cohort.flow,
        "without_birth": int(np.isnan(cohort.follow_up["first_age"]).sum()),
        "illness_rows": None,
    }
    if illnesses:
        metadata["inputs"]["illnesses"] = illnesses.registry.fingerprints["events"]
        metadata["notes"].append(illnesses.registry.mappings.note)
        metadata["illness_rows"] = illnesses.unusable_row_counts
    return metadata


def _cluster_by_kmeans(
    panel: Panel, context: RunContext[TrackingSettings]
) -> tuple[dict[int, Clustering], ArrowTables]:
    """Return the clusterings by age, and the table of every candidate k."""
    settings = context.settings
    groups = panel.nonempty_groups
    with context.progress.track_stage("clustering", f"Clustering each {settings.axis.noun} by k-means"):
        clusterings = methods.cluster_ages("kmeans", panel, settings, context.executor)
    by_age = {group.age: clustering for group, clustering in zip(groups, clusterings, strict=True)}
    title = f"Choosing k again on {settings.stability_runs:,} bootstrap samples"
    with context.progress.track_stage("stability", title):
        shares = {group.age: compute_bootstrap_shares(group, by_age[group.age], settings) for group in groups}
    return by_age, tables.build_kmeans_table(by_age, shares)


def _cluster_by_mcl(
    cohort: Cohort, context: RunContext[TrackingSettings]
) -> tuple[dict[int, Clustering], ArrowTables, dict[int, Row]]:
    """Return the clusterings by age, the tables of the networks, and the networks' sizes by age."""
    settings = context.settings
    executor = context.executor
    ages = [group.age for group in cohort.panel.nonempty_groups]
    age_profiles = [group.profiles for group in cohort.panel.nonempty_groups]
    with context.progress.track_stage("scan", "Scanning similarities and thresholds"):
        networks, node_indices = methods.build_networks(age_profiles, settings.similarity)
        is_large = [needs_graphframes(*pair, settings, executor) for pair in zip(networks, ages, strict=True)]
        # The networks that are clustered come first, so they share their indices with `scans`.
        similarities = list(dict.fromkeys([settings.similarity, *settings.scan_similarities]))
        scanned_networks = networks.copy()
        for similarity in similarities[1:]:
            scanned_networks += methods.build_networks(age_profiles, similarity)[0]
        thresholds = np.unique([settings.threshold, *settings.scan])
        scans = scan_networks(scanned_networks, thresholds, settings.threshold, executor)
    with context.progress.track_stage("clustering", f"Clustering each {settings.axis.noun} by MCL"):
        small_networks = [network for index, network in enumerate(networks) if not is_large[index]]
        small_scans = [scans[index] for index in range(len(ages)) if not is_large[index]]
        fits = methods.fit_mcl_to_networks(small_networks, small_scans, settings, executor)
        for index in np.flatnonzero(is_large).tolist():
            fit = fit_mcl_by_components(networks[index], scans[index], ages[index], settings, executor)
            fits.insert(index, fit)
    with context.progress.track_stage("silhouettes", "Computing silhouettes"):
        profile_fits = methods.expand_to_profiles(fits, node_indices)
        clusterings = methods.score_mcl_fits(age_profiles, profile_fits, executor)

    threshold_index = thresholds.searchsorted(settings.threshold)
    network_sizes = {
        age: {"edges": scan.edge_counts[threshold_index], "isolated": scan.isolated_counts[threshold_index]}
        for age, scan in zip(ages, scans, strict=False)
    }
    network_tables = tables.build_scan_tables(ages * len(similarities), scanned_networks, scans, thresholds)
    network_tables |= tables.build_node_table(cohort.drugs, ages, networks, fits)
    return dict(zip(ages, clusterings, strict=True)), network_tables, network_sizes


def _compare_approaches(
    inputs: TrackingInputs, clusterings: list[Clustering], k: int, context: RunContext[TrackingSettings]
) -> ArrowTables:
    """Build the tables of `compare`. `clusterings` are those of `settings.method`, which is not refitted."""
    settings = context.settings
    panel = inputs.cohort.panel
    with context.progress.track_stage("comparison", "Fitting the other approaches"):
        by_method: dict[str, list[Clustering]] = {settings.method: clusterings}
        for method in approaches.TRACKING_METHODS:
            if method != settings.method:
                by_method[method] = methods.cluster_ages(method, panel, settings, context.executor)
        fits = approaches.fit_longitudinal(panel, k, settings, context.executor)
    with context.progress.track_stage("bootstrap", f"Refitting on {settings.bootstrap:,} bootstrap samples"):
        samples = approaches.compute_bootstrap_scores(panel, fits, settings, context.executor)
    comparison = approaches.build_comparison_frame(by_method, panel, fits, samples)
    return {
        **build_table(schema.COMPARISON, comparison),
        **build_table(schema.CRITERIA, fits.criteria),
        **tables.build_longitudinal_tables(inputs, fits.labels, settings.top),
        **build_table(schema.BOOTSTRAP, samples),
    }
