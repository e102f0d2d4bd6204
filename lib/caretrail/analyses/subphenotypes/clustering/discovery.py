"""Discover subphenotypes: choose the threshold, cluster a sample, and compare it with null references."""

from caretrail.analyses.context import RunContext
from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.clustering import null_comparison
from caretrail.analyses.subphenotypes.clustering.k_votes import count_elbow_votes
from caretrail.analyses.subphenotypes.clustering.model import Model
from caretrail.analyses.subphenotypes.clustering.stability import ConsensusGrid
from caretrail.analyses.subphenotypes.cohort.features import binarize_sequences
from caretrail.analyses.subphenotypes.cohort.selection import Cohort
from caretrail.analyses.subphenotypes.distances import fitting
from caretrail.analyses.subphenotypes.distances.levenshtein import MldCalculator
from caretrail.analyses.subphenotypes.distances.medal import factorize_feature_series
from caretrail.analyses.subphenotypes.distances.threshold import find_best_threshold
from caretrail.analyses.subphenotypes.distances.unified import compute_costs
from caretrail.analyses.subphenotypes.metadata import DiscoveryMetadata
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.analyses.subphenotypes.tables import build_consensus_tables
from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting
from caretrail.results.schema import ArrowTables, build_table

_MIN_PATIENTS = 4


def discover_subphenotypes(
    cohort: Cohort, patients: Array, context: RunContext[SubphenotypeSettings]
) -> tuple[Model, DiscoveryMetadata, ArrowTables]:
    """Cluster the stays of `cohort` at the indices `patients`."""
    if len(patients) < _MIN_PATIENTS:
        raise InputError(
            f"Clustering needs {_MIN_PATIENTS} or more complete stays. Check the cohort, or "
            f"lower {format_setting('window_hours')}."
        )
    settings = context.settings
    sample = cohort.sequences.select_patients(patients)
    if "medal" in settings.compare_with:  # Check its size limit before computing the other distances.
        factorize_feature_series(binarize_sequences(sample, cohort.features))
    metadata = DiscoveryMetadata(clustered=len(sample), scored=None, best_threshold=None, reproduced=None)
    tables: ArrowTables = {}
    with context.progress.track_stage("threshold", "Scoring thresholds"):
        level_distances = fitting.fit_cohort_distances(cohort, settings.slot_hours)
        costs = compute_costs(level_distances)
        if settings.can_score_thresholds(settings.slot_hours):
            scores, scored_count = fitting.score_cohort_thresholds(
                cohort, settings.slot_hours, costs, settings
            )
            metadata["scored"] = scored_count
            metadata["best_threshold"] = find_best_threshold(scores)
            tables |= build_table(schema.THRESHOLD_SCORES, scores)
        threshold = (metadata["best_threshold"] or 0.0) if settings.threshold is None else settings.threshold
    with context.progress.track_stage("mld", "Consensus clustering by MLD"):
        matrix = MldCalculator(sample, costs, threshold).compute_matrix_in_tasks(context.executor)
        grids = {"mld": ConsensusGrid.from_matrix(matrix, settings)}
    with context.progress.track_stage("comparison", "Consensus clustering by other distances"):
        for name, matrix in fitting.iter_comparison_matrices(sample, cohort.features, context):
            grids[name] = ConsensusGrid.from_matrix(matrix, settings)
        k = settings.clusters or grids["mld"].find_elbow(settings.algorithm)
        labels = grids["mld"].get_labels(settings.algorithm, k)
        tables |= build_consensus_tables(grids, cohort.ids.take(patients), int(labels.max()), settings)
    null_tables: ArrowTables = {}
    if settings.null_runs:
        with context.progress.track_stage("null", "Comparing with null references"):
            consensus_by_k = grids["mld"].by_algorithm[settings.algorithm]
            null_size = null_comparison.get_null_sample_size(len(sample))
            null_sample = cohort.sequences.select_patients(cohort.draw_sample(null_size, settings.seed))
            comparisons = null_comparison.compare_subphenotypes_with_null(
                null_sample, costs, threshold, list(consensus_by_k), settings.null_runs, settings.seed
            )
            null_tables = build_table(schema.SUBPHENOTYPE_NULL, comparisons)
            if not settings.clusters:
                votes = count_elbow_votes(consensus_by_k, settings.seed)
                tables |= build_table(schema.SUBPHENOTYPE_K_VOTES, votes)
    return Model(cohort.features, level_distances, threshold, sample, labels, null_tables), metadata, tables
