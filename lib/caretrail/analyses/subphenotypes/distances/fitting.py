"""Apply the distances to a cohort, with the settings of a run."""

from collections.abc import Iterator

import pandas as pd

from caretrail.analyses.context import RunContext
from caretrail.analyses.subphenotypes.cohort.features import Feature, binarize_sequences
from caretrail.analyses.subphenotypes.cohort.selection import Cohort
from caretrail.analyses.subphenotypes.distances.lddr import build_lddr_calculator
from caretrail.analyses.subphenotypes.distances.medal import compute_medal_matrix
from caretrail.analyses.subphenotypes.distances.threshold import compute_threshold_scores
from caretrail.analyses.subphenotypes.distances.unified import fit_level_distances
from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array


def fit_cohort_distances(cohort: Cohort, slot_hours: float) -> Array:
    """Fit φ, as [feature, level, level], on all slots of length `slot_hours`."""
    is_ordinal = [feature.kind != "nominal" for feature in cohort.features]
    level_count = max(len(feature.levels) for feature in cohort.features)
    return fit_level_distances(cohort.sequences_by_hours[slot_hours], is_ordinal, level_count)


def score_cohort_thresholds(
    cohort: Cohort, slot_hours: float, costs: Array, settings: SubphenotypeSettings
) -> tuple[pd.DataFrame, int]:
    """Score all thresholds on the same sample of patients. Also return the size of that sample."""
    windows_per_patient = settings.count_slots(slot_hours) - 2 * settings.context
    patients = cohort.draw_sample(max(settings.score_windows // windows_per_patient, 2), settings.seed)
    sample = cohort.sequences_by_hours[slot_hours].select_patients(patients)
    thresholds = set(settings.thresholds)
    if settings.threshold is not None:
        thresholds.add(settings.threshold)
    divisor = 6 if settings.printed_divisor else 4
    return compute_threshold_scores(sample, costs, sorted(thresholds), settings.context, divisor), len(sample)


def iter_comparison_matrices(
    sample: Sequences, features: list[Feature], context: RunContext[SubphenotypeSettings]
) -> Iterator[tuple[str, Array]]:
    """Yield the name and matrix of each distance in `compare_with`, one at a time to save memory."""
    settings = context.settings
    binary = binarize_sequences(sample, features)
    if "lddr" in settings.compare_with:
        calculator = build_lddr_calculator(binary, settings.lddr_components, settings.lddr_symbols)
        yield "lddr", calculator.compute_matrix_in_tasks(context.executor)
    if "medal" in settings.compare_with:
        yield "medal", compute_medal_matrix(binary)
