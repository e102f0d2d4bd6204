"""Select the complete stays, and collect their sequences of slots on the driver."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from caretrail.analyses.context import RunContext
from caretrail.analyses.subphenotypes.cohort.features import Feature
from caretrail.analyses.subphenotypes.cohort.flow import tabulate_flow
from caretrail.analyses.subphenotypes.cohort.slots import build_slots
from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array
from caretrail.cohort_flow import FlowStep
from caretrail.errors import InputError, format_setting
from caretrail.execution.thresholds import Workload
from caretrail.ingest.encoding import sort_patient_ids
from caretrail.ingest.parsers.measurements import Measurements

_MAX_CELLS = 10**9


@dataclass(frozen=True)
class Cohort:
    """The complete stays, sorted by id. `unusable_counts` is the `unusable_values` of each feature.

    `variable_patients` is the number of patients in the input with a value of each variable, by its name.
    """

    ids: pa.Array
    features: list[Feature]
    sequences_by_hours: dict[float, Sequences]
    unusable_counts: Array
    flow: list[FlowStep]
    variable_patients: dict[str, int]

    @property
    def sequences(self) -> Sequences:
        """The sequences at `slot_hours`."""
        return next(iter(self.sequences_by_hours.values()))

    def draw_sample(self, size: int, seed: int) -> Array:
        """Return the sorted indices of up to `size` patients. Samples with the same `seed` are nested."""
        return np.sort(np.random.default_rng([seed, 0]).permutation(len(self.ids))[:size])


def select_cohort(
    observations: Measurements,
    features: list[Feature],
    eligible_ids: dict[str, pa.Array],
    context: RunContext[SubphenotypeSettings],
) -> Cohort:
    settings = context.settings
    slot_count = sum(map(settings.count_slots, settings.resolutions))
    if (cell_count := observations.patient_count * slot_count * len(features)) > _MAX_CELLS:
        raise InputError(
            f"There are {cell_count:,} patients × slots × features, and the limit is {_MAX_CELLS:,}. Raise "
            f"{format_setting('slot_hours')}, or analyse some patients and add the rest with "
            f"{format_setting('assign_to')}."
        )
    backend = context.executor.select_backend(Workload.MEASUREMENTS, observations.fingerprint["rows"])
    convert_partition = partial(
        build_slots,
        features=features,
        variable_keys=list(observations.variables),
        eligible_ids=eligible_ids,
        settings=settings,
    )
    store = backend.map_partitions(observations.partitions, convert_partition)
    totals = store.sum_summaries()
    flow = tabulate_flow(totals, settings)
    partitions = list(store.iter_data())
    ids, order = sort_patient_ids(partitions)
    sequences_by_hours = {
        hours: Sequences.from_levels(
            np.concatenate([arrays.pop(f"levels_{index}") for arrays in partitions])[order]
        )
        for index, hours in enumerate(settings.resolutions)
    }
    names = [variable.name for variable in observations.variables.values()]
    variable_patients = dict(zip(names, totals["variable_patients"].tolist(), strict=True))
    return Cohort(ids, features, sequences_by_hours, totals["unusable"], flow, variable_patients)
