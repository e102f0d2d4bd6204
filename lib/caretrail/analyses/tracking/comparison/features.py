"""Convert a panel to the input of each longitudinal method (sections 2.2.1 to 2.2.3 of Lambert et al.)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from caretrail.analyses.tracking.cohort.panel import NO_PRESCRIPTION, Panel
from caretrail.analyses.tracking.comparison.imputation import CopyMeanImputer
from caretrail.arrays import Array
from caretrail.clustering.growth import GrowthDesign, build_design
from caretrail.clustering.profiles import Profiles
from caretrail.stats.kurtosis import compute_excess_kurtosis


class Features(NamedTuple):
    """The distinct rows for k-means, and each patient's index among them, or -1 if excluded."""

    profiles: Profiles
    profile_index: Array

    def expand_labels(self, profile_labels: Array) -> Array:
        """Return each patient's label, or 0 if excluded."""
        return np.append(profile_labels, 0)[self.profile_index]


def _iter_drug_counts(panel: Panel) -> Iterator[Array]:
    """Yield each drug's counts as [patient, age]."""
    by_drug = panel.matrix.T.tocsr()
    return (panel.expand_profile_values(by_drug[[drug]].toarray()[0]) for drug in range(by_drug.shape[0]))


def _stack_features(blocks: list[sparse.csr_array], patient_mask: Array) -> Features:
    matrix = sparse.hstack(blocks or [sparse.csr_array((patient_mask.sum(), 1))], format="csr")
    profile_index = np.full(len(patient_mask), -1)
    profiles, profile_index[patient_mask] = Profiles.from_rows(matrix)
    return Features(profiles, profile_index)


def build_series_features(panel: Panel) -> Features:
    """Impute the patients followed at two or more ages, and scale each varying drug by its SD, as in kml3d.

    kml3d also centres each drug, which changes no distance and would make the matrix dense.
    """
    patient_mask = (panel.cells >= NO_PRESCRIPTION).sum(axis=0) >= 2
    panel = panel.take_patients(patient_mask)
    imputer = CopyMeanImputer(panel.cells.T < NO_PRESCRIPTION)
    blocks = []
    for counts in map(imputer.impute_values, _iter_drug_counts(panel)):
        if counts.size and counts.max() > counts.min():
            blocks.append(sparse.csr_array(counts / counts.std(ddof=1)))
    return _stack_features(blocks, patient_mask)


def _compute_moments(counts: Array) -> Array:
    """Return each row's mean, sample SD, skewness and excess kurtosis, ignoring NaN. Undefined ones are 0."""
    observed_count = (~np.isnan(counts)).sum(axis=1)
    mean = np.nansum(counts, axis=1) / observed_count
    deviations = np.nan_to_num(counts - mean[:, None])
    squares = deviations**2
    second, third, fourth = (
        (squares * factor).sum(axis=1) / observed_count for factor in (1, deviations, squares)
    )
    standard_deviation = np.sqrt(second * observed_count / np.maximum(observed_count - 1, 1))
    skewness = third / np.where(second > 0, second, 1) ** 1.5
    kurtosis = np.where(second > 0, compute_excess_kurtosis(second, fourth), 0)
    return np.column_stack([mean, standard_deviation, skewness, kurtosis])


def build_moment_features(panel: Panel) -> Features:
    """Compute four moments of each drug's counts, over the ages at which the patient is followed."""
    blocks = []
    for counts in _iter_drug_counts(panel):
        moments = np.zeros((panel.patient_count, 4))
        has_drug = (counts > 0).any(axis=1)
        # Sorting gives permutations of the same counts the same rounding errors.
        moments[has_drug] = _compute_moments(np.sort(counts[has_drug], axis=1))
        blocks.append(sparse.csr_array(moments))
    return _stack_features(blocks, np.ones(panel.patient_count, bool))


def build_growth_design(panel: Panel) -> GrowthDesign:
    """Model each patient's total of prescriptions at each age under follow-up as linear in age."""
    totals = panel.expand_profile_values(panel.matrix.sum(axis=1))
    patient, age = np.nonzero(~np.isnan(totals))
    covariates = np.zeros((panel.patient_count, 0))
    return build_design(patient, totals[patient, age], panel.ages[age, None].astype(float), covariates, 2)
