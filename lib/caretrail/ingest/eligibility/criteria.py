"""Apply a study's eligibility rules to a partition: to its follow-up, and to its cohort flow."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from caretrail.arrays import Array, ArrayDict
from caretrail.cohort_flow import Exclusion, RowSelection
from caretrail.ingest.eligibility.rules import DiagnosisRule, Rule, RuleInput
from caretrail.ingest.parsers.follow_up import FollowUpIntervals
from caretrail.ingest.parsers.periods import Periods


class Criterion(NamedTuple):
    """A rule, and its line of the cohort flow."""

    rule: Rule
    exclusion: Exclusion


class EligibleTime(NamedTuple):
    """Each rule's step of the cohort flow, and the periods in which a partition's patients satisfy it."""

    periods_by_step: dict[str, Periods]

    def clip_follow_up(self, intervals: FollowUpIntervals) -> FollowUpIntervals:
        """Restrict `intervals` to the time in which all rules are satisfied."""
        for periods in self.periods_by_step.values():
            intervals = intervals.intersect_periods(periods)
        return intervals

    def exclude_rows(self, selection: RowSelection, patient: Array, day: Array) -> None:
        """Exclude the rows whose `patient` is not eligible on their `day`."""
        for step, periods in self.periods_by_step.items():
            selection.exclude_rows(step, ~periods.find_overlaps(patient, day, day + 1))

    def exclude_patients(self, selection: RowSelection, index_days: Array) -> None:
        """Exclude the patients who are not eligible on their day in `index_days`."""
        patient = np.arange(len(index_days))
        for step, periods in self.periods_by_step.items():
            selection.exclude_patients(step, ~periods.find_overlaps(patient, index_days, index_days + 1))


@dataclass(frozen=True)
class Eligibility:
    """A study's criteria in the order of its cohort flow, from `build_eligibility`. It is picklable.

    With `at_index`, the flow counts patients at their index date, and a required diagnosis may be on it.
    """

    criteria: tuple[Criterion, ...] = ()
    at_index: bool = False

    @property
    def exclusions(self) -> list[Exclusion]:
        return [criterion.exclusion for criterion in self.criteria]

    def find_eligible_time(self, arrays: ArrayDict, intervals: FollowUpIntervals) -> EligibleTime:
        partition = RuleInput(arrays, intervals, self.at_index)
        return EligibleTime(
            {exclusion.step: rule.find_periods(partition) for rule, exclusion in self.criteria}
        )

    def freeze_diagnoses(self, arrays: ArrayDict) -> ArrayDict:
        """Return the partition with the dates of its required and excluded diagnoses stored in it.

        Its eligible time then stays the same if its codes are replaced.
        """
        rules = [rule for rule, _ in self.criteria if isinstance(rule, DiagnosisRule)]
        return arrays | {rule.array_name: rule.find_first_days(arrays) for rule in rules}
