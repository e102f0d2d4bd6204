"""The cohort flow: the exclusions of an analysis, counted in each partition and then summed."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict, cast

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError


class FlowStep(TypedDict, total=False):
    """A step of `cohort_flow` in `run.json`. It counts diagnoses or rows, and patients if there are ids."""

    step: str
    label: str
    diagnoses: int
    rows: int
    patients: int
    diagnoses_left_out: int
    rows_left_out: int
    patients_left_out: int


class Exclusion(NamedTuple):
    """A rule that removes rows or, if `is_by_patient`, whole patients. `hint` is shown if no row remains."""

    step: str
    label: str
    hint: str = ""
    is_by_patient: bool = False


UNLISTED = Exclusion(
    "unlisted", "Patients whom the table of patients lacks", "Check that both tables write ids alike.", True
)
_READ = Exclusion("read", "Read")
_SUMMARY_PREFIX = "flow."


class RowSelection:
    """Applies exclusions to the rows of one partition, and counts what remains after each.

    `patient_index` gives each row's patient, or -1 for a row without an id. `summary` belongs in the
    partition's summary, from which `CohortFlow.tabulate_summary` reads it.
    """

    def __init__(self, patient_index: Array, patient_count: int) -> None:
        self.row_mask = np.ones(len(patient_index), bool)
        self.patient_mask = np.ones(patient_count, bool)
        self.summary = {_SUMMARY_PREFIX + _READ.step: np.array([len(patient_index), patient_count])}
        self._patient_index = patient_index

    def exclude_rows(self, step: str, is_excluded: Array | bool) -> None:
        np.logical_and(self.row_mask, np.logical_not(is_excluded), out=self.row_mask)
        row_counts = np.bincount(self._patient_index[self.row_mask] + 1, minlength=len(self.patient_mask) + 1)
        self.patient_mask = row_counts[1:] > 0
        self.summary[_SUMMARY_PREFIX + step] = np.array([self.row_mask.sum(), self.patient_mask.sum()])

    def exclude_patients(self, step: str, is_excluded: Array) -> None:
        """Exclude the rows of these patients, and any without an id."""
        self.exclude_rows(step, np.append(is_excluded, True)[self._patient_index])


class CohortFlow(NamedTuple):
    """The exclusions of an analysis. `unit` is what its input rows are called in `run.json`."""

    unit: Literal["diagnoses", "rows"]
    exclusions: Sequence[Exclusion]

    @property
    def patient_steps(self) -> frozenset[str]:
        return frozenset(exclusion.step for exclusion in self.exclusions if exclusion.is_by_patient)

    def tabulate_summary(self, totals: ArrayDict) -> list[FlowStep]:
        """Tabulate the summed summaries of partitions, which include those of their `RowSelection`."""
        return self.tabulate_counts(
            {
                name.removeprefix(_SUMMARY_PREFIX): counts.tolist()
                for name, counts in totals.items()
                if name.startswith(_SUMMARY_PREFIX)
            }
        )

    def tabulate_counts(self, remaining: Mapping[str, Sequence[int]]) -> list[FlowStep]:
        """Return the flow, and raise `InputError` if a step leaves no row.

        `remaining` has the steps that were applied, in order, starting with "read". Each has the number of
        rows after it and, optionally, that of patients.
        """
        exclusions = {exclusion.step: exclusion for exclusion in (_READ, *self.exclusions)}
        units = (self.unit, "patients")
        flow = []
        previous_counts = remaining[_READ.step]
        for step, counts in remaining.items():
            _, label, hint, _ = exclusions[step]
            if not counts[0]:
                raise InputError(f"The cohort is empty after excluding {label[0].lower()}{label[1:]}. {hint}")
            entry: dict[str, object] = {"step": step, "label": label}
            entry |= dict(zip(units, counts, strict=False))
            for unit, previous_count, count in zip(units, previous_counts, counts, strict=False):
                entry[f"{unit}_left_out"] = previous_count - count
            flow.append(cast(FlowStep, entry))
            previous_counts = counts
        return flow
