"""Every patient's prescription counts, or follow-up state, at every age."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from caretrail.arrays import Array
from caretrail.clustering.profiles import Profiles

# States share a column with cluster numbers, which start at 1.
NO_PRESCRIPTION, NOT_YET_FOLLOWED, NO_LONGER_FOLLOWED, DEAD = 0, -1, -2, -3
STATES = {
    NO_PRESCRIPTION: "no prescription",
    NOT_YET_FOLLOWED: "not yet followed",
    NO_LONGER_FOLLOWED: "no longer followed",
    DEAD: "dead",
}


class AgeGroup(NamedTuple):
    """The cohort indices of the `patients` with a prescription at `age`, and each one's row in `profiles`."""

    age: int
    profiles: Profiles
    patients: Array
    profile_index: Array


@dataclass(frozen=True)
class Panel:
    """`matrix` is [distinct profile, drug]. `cells[age, patient]` is a state, or 1 + a row of `matrix`."""

    ages: Array
    matrix: sparse.csr_array
    cells: Array

    @property
    def patient_count(self) -> int:
        return self.cells.shape[1]

    @cached_property
    def age_groups(self) -> list[AgeGroup]:
        groups = []
        for age, cells in zip(self.ages.tolist(), self.cells, strict=True):
            patients = np.flatnonzero(cells > 0)
            rows, inverse, counts = np.unique(cells[patients] - 1, return_inverse=True, return_counts=True)
            groups.append(AgeGroup(age, Profiles(self.matrix[rows], counts), patients, inverse))
        return groups

    @property
    def nonempty_groups(self) -> list[AgeGroup]:
        return [group for group in self.age_groups if len(group.patients)]

    def take_patients(self, patients: Array | slice) -> Self:
        return replace(self, cells=self.cells[:, patients])

    def expand_profile_values(self, values: Array) -> Array:
        """Map `values` by profile to [patient, age], with 0 for no prescription and NaN outside follow-up."""
        # Negative states index the trailing NaNs.
        return np.concatenate([[0.0], values, np.full(-DEAD, np.nan)])[self.cells.T]

    def assign_clusters(self, labels_by_age: dict[int, Array]) -> Array:
        """Return a copy of `cells` in which each profile is replaced by its cluster at that age."""
        clusters = self.cells.copy()
        for row, group in zip(clusters, self.age_groups, strict=True):
            if len(group.patients):
                row[group.patients] = labels_by_age[group.age][group.profile_index]
        return clusters
