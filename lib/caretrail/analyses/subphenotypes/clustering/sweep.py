"""Measure stability at every slot length and threshold (Figures 3 to 6 of Oh et al.)."""

import numpy as np

from caretrail.analyses.context import RunContext
from caretrail.analyses.subphenotypes.clustering.stability import ConsensusGrid
from caretrail.analyses.subphenotypes.cohort.selection import Cohort
from caretrail.analyses.subphenotypes.distances import fitting
from caretrail.analyses.subphenotypes.distances.levenshtein import MldCalculator
from caretrail.analyses.subphenotypes.distances.unified import compute_costs
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.reporting.released_table import Row


def run_sweep(cohort: Cohort, context: RunContext[SubphenotypeSettings]) -> list[Row]:
    """Return the rows of `resolution_sweep`. Every slot length uses the stays selected at `slot_hours`."""
    settings = context.settings
    patients = cohort.draw_sample(settings.sweep_sample, settings.seed)
    rows: list[Row] = []
    for hours in dict.fromkeys(map(float, settings.sweep_hours)):
        sample = cohort.sequences_by_hours[hours].select_patients(patients)
        costs = compute_costs(fitting.fit_cohort_distances(cohort, hours))
        scores, _ = fitting.score_cohort_thresholds(cohort, hours, costs, settings)
        previous_matrix = np.zeros(0)
        for threshold, tds in zip(scores["threshold"], scores["tds"], strict=True):
            matrix = MldCalculator(sample, costs, threshold).compute_matrix_in_tasks(context.executor)
            if not np.array_equal(matrix, previous_matrix):  # Adjacent thresholds often give equal matrices.
                grid = ConsensusGrid.from_matrix(matrix, settings)
                previous_matrix = matrix
            rows += grid.list_scores(slot_hours=hours, distance="mld", threshold=threshold, tds=tds)
        for name, matrix in fitting.iter_comparison_matrices(sample, cohort.features, context):
            rows += ConsensusGrid.from_matrix(matrix, settings).list_scores(slot_hours=hours, distance=name)
    return rows
