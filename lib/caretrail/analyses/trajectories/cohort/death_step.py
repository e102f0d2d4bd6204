"""Death as a category that can only end a history, for the setting `death_step`.

It is added to finished histories, and is no row of the registry. So it is no visit, does not count as a
disease, and keeps its date in the null run.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.arrays import Array
from caretrail.codes.catalogue import Category
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.results.result import StoredTables

DEATH_CODE = "death"
_DEATH_NUMBER = 10_000  # ICD numbers are under 2,700, so DTW's cost between death and a disease is over 5e7


def add_death_category(mappings: ValueMappings) -> ValueMappings:
    """Append death to the categories, in a section and a chapter of its own."""
    raise_input_errors(mappings.follow_up.errors)
    if "death_date" not in mappings.follow_up.known_roles:
        raise InputError(
            f"{format_setting('death_step')} needs dates of death, and the input has none. Check "
            f"{format_setting('patients')} and {format_setting('death_column')}."
        )
    if any(category.code.casefold() == DEATH_CODE for category in mappings.categories):
        raise InputError(
            f"{format_setting('death_step')} adds the category {DEATH_CODE!r}, which the events already "
            "have. Remove those rows, or rename that code."
        )
    chapter = max(category.chapter for category in mappings.categories) + 1
    death = Category(DEATH_CODE, "Death", DEATH_CODE, "Death", chapter, "Death", _DEATH_NUMBER)
    return replace(mappings, categories=[*mappings.categories, death])


def append_deaths(
    patient: Array, day: Array, code: Array, died: Array, death_days: Array, death_code: int
) -> tuple[Array, Array, Array]:
    """Add a last entry for each patient who `died`, to entries that are sorted by `patient` and `day`."""
    dead_patients = np.flatnonzero(died)
    death_days = death_days.copy()
    np.maximum.at(death_days, patient, day)  # a coarse date can be later than a death in its period
    positions = np.searchsorted(patient, dead_patients, "right")
    return (
        np.insert(patient, positions, dead_patients),
        np.insert(day, positions, death_days[dead_patients]),
        np.insert(code, positions, death_code),
    )


def drop_mortality_after_death(tables: StoredTables, trajectories: pd.DataFrame) -> StoredTables:
    """Return `mortality` and `disease_mortality` without the rows whose last step is death.

    `mortality` has one row for each row of `trajectories`.
    """
    mortality = tables.get("mortality")
    disease_mortality = tables.get("disease_mortality")
    if not isinstance(mortality, pa.Table) or not isinstance(disease_mortality, pa.Table):
        return {}
    ends_in_disease = pa.array([codes[-1] != DEATH_CODE for codes in trajectories["codes"]], pa.bool_())
    return {
        "mortality": mortality.filter(ends_in_disease),
        "disease_mortality": disease_mortality.filter(pc.not_equal(disease_mortality["code"], DEATH_CODE)),
    }
