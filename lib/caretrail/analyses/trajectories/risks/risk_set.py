"""The patients of a partition or a shard, with the fields that the adjusted risks need."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from caretrail.analyses.trajectories.cohort.vectors import expand_ranges, to_offsets
from caretrail.analyses.trajectories.risks.segments import Births
from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.parsers.periods import Periods

_RAGGED_FIELDS = {
    "history_lengths": ("codes", "ticks", "days"),
    "disease_counts": ("disease_ticks",),
    "period_counts": ("period_starts", "period_stops", "gap_bands"),
}


@dataclass(frozen=True)
class RiskSet:
    """Arrays by patient, and ragged arrays whose rows have the lengths named in `_RAGGED_FIELDS`.

    `codes`, `ticks` and `days` are the first diagnoses in order of time. `disease_ticks` are the ticks from
    which the patient has each further disease. `last_ticks` has their last record.
    `gap_bands` says how much time a patient had missed before a period.
    """

    strata: Array
    sexes: Array
    covariates: Array
    birth_years: Array
    birthdays: Array
    last_ticks: Array
    history_lengths: Array
    codes: Array
    ticks: Array
    days: Array
    disease_counts: Array
    disease_ticks: Array
    period_counts: Array
    period_starts: Array
    period_stops: Array
    gap_bands: Array

    @classmethod
    def from_fragments(cls, fragments: Sequence[ArrayDict]) -> "RiskSet":
        return cls(**{name: np.concatenate([arrays[name] for arrays in fragments]) for name in fragments[0]})

    def to_arrays(self) -> ArrayDict:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _offsets(self) -> ArrayDict:
        return {name: to_offsets(getattr(self, name)) for name in _RAGGED_FIELDS}

    def take_patients(self, patients: Array) -> "RiskSet":
        arrays = self.to_arrays()
        indices = dict.fromkeys(arrays, patients)
        for lengths_name, names in _RAGGED_FIELDS.items():
            entries = expand_ranges(self._offsets[lengths_name][patients], arrays[lengths_name][patients])
            indices |= dict.fromkeys(names, entries)
        return RiskSet(**{name: array[indices[name]] for name, array in arrays.items()})

    @property
    def births(self) -> Births:
        return Births(self.birth_years, self.birthdays)

    @property
    def periods(self) -> Periods:
        patient = np.repeat(np.arange(len(self.strata), dtype=np.int32), self.period_counts)
        return Periods(patient, self.period_starts, self.period_stops)
