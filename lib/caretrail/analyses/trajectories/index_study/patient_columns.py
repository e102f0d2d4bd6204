"""Parse `covariates` and `baseline_columns` for Table 1, which describes their values and not their bands."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.column_mapping import map_covariate_roles
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.encoding import build_lookups, decode_patients
from caretrail.ingest.parsers.labels import parse_labels
from caretrail.ingest.parsers.numbers import mask_non_numeric, parse_values
from caretrail.ingest.reading import Registry

MISSING = -1
_MAX_INDEX = np.iinfo(np.int32).max


class PatientColumn(NamedTuple):
    """`values` are the distinct numbers or labels. `lookups` has a cell's index in them, or `MISSING`."""

    role: str
    name: str
    is_numeric: bool
    values: Array
    lookups: ArrayDict

    def decode_indices(self, arrays: ArrayDict) -> Array:
        """Return each patient's index in `values`, or `MISSING` if they have none or several."""
        indices = self.lookups[self.role]
        stated_indices = {self.role: np.where(indices == MISSING, _MAX_INDEX, indices)}
        max_indices = decode_patients(arrays, self.lookups, self.role, np.maximum, MISSING)
        min_indices = decode_patients(
            arrays, self.lookups | stated_indices, self.role, np.minimum, _MAX_INDEX
        )
        return np.where(min_indices == max_indices, max_indices, MISSING)


def _parse_column(role: str, name: str, row_counts: Mapping[str, int], is_categorical: bool) -> PatientColumn:
    """Treat a column as numeric if it has over two distinct numbers, and more of those than other labels."""
    cells = list(row_counts) or [""]
    numbers, labels = parse_values(cells)
    is_stated = np.isfinite(numbers)
    parsed = numbers
    number_count = len(np.unique(numbers[is_stated]))
    is_numeric = not is_categorical and number_count > max(2, int(mask_non_numeric(labels).sum()))
    if not is_numeric:
        spellings = parse_labels(row_counts, cite=repr)
        parsed = np.array([spellings.get(cell) or "" for cell in cells])
        is_stated = parsed != ""
    values = np.unique(parsed[is_stated])
    indices = np.where(is_stated, np.searchsorted(values, parsed), MISSING)
    lookups = build_lookups({role: (dict(zip(cells, indices.tolist(), strict=True)), np.int32)})
    return PatientColumn(role, name, is_numeric, values, lookups)


def parse_patient_columns(
    registry: Registry[ValueMappings], settings: TrajectorySettings
) -> list[PatientColumn]:
    roles = {name: role for role, (_, name) in map_covariate_roles(settings).items()}  # one for each name
    return [
        _parse_column(role, name, registry.values.row_counts[role], name in settings.categorical_covariates)
        for name, role in roles.items()
    ]
