"""Adapt the shared eligibility rules to the counting of cases."""

from dataclasses import dataclass, replace

import numpy as np

from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.codes.parsing import ParsedCodes
from caretrail.cohort_flow import Exclusion, RowSelection
from caretrail.ingest.column_mapping import map_condition_roles
from caretrail.ingest.eligibility.builder import build_eligibility
from caretrail.ingest.eligibility.criteria import Eligibility
from caretrail.ingest.encoding import build_lookups
from caretrail.ingest.parsers.codes import parse_code_column
from caretrail.ingest.parsers.follow_up import FollowUp, convert_date_range, parse_follow_up
from caretrail.ingest.reading import ColumnValues
from caretrail.ingest.settings import DiagnosisSettings

_ROW_NOUN = "Listed codes"


def relabel_exclusion(exclusion: Exclusion) -> Exclusion:
    """Label an exclusion of patients by their listed codes, which are what the event flow counts."""
    if not exclusion.is_by_patient:
        return exclusion
    return exclusion._replace(label=f"{_ROW_NOUN} of {exclusion.label[0].lower()}{exclusion.label[1:]}")


def list_rule_roles(settings: SeasonalSettings) -> tuple[str, ...]:
    """Return the optional roles of the registry that the rules of `settings` may use."""
    if not settings.rule_names:
        return ()
    code_roles = ("code_system",) if settings.has_diagnosis_rules else ()
    return (*code_roles, "birth_date", "start_date", "end_date", *map_condition_roles(settings))


@dataclass(frozen=True)
class CaseEligibility:
    """The rules, and the inclusive `day_range` outside which no patient can be eligible. It is picklable."""

    rules: Eligibility
    follow_up: FollowUp
    lookups: ArrayDict  # of the patients' dates
    day_range: tuple[int, int]

    @property
    def exclusions(self) -> list[Exclusion]:
        return [relabel_exclusion(exclusion) for exclusion in self.rules.exclusions]

    def exclude_rows(self, selection: RowSelection, arrays: ArrayDict, patient: Array, day: Array) -> None:
        """Exclude the rows of `selection` whose `patient` in the partition is not eligible on their `day`."""
        intervals = self.follow_up.decode_intervals(arrays, self.lookups)
        self.rules.find_eligible_time(arrays, intervals).exclude_rows(selection, patient, day)

    def describe_rules(self) -> str:
        phrases = [exclusion.label.removeprefix(f"{_ROW_NOUN} ") for exclusion in self.exclusions]
        return f"Only eligible patients were counted, which excluded the codes {'; '.join(phrases)}."


def build_case_eligibility(
    values: ColumnValues, lookups: ArrayDict, settings: SeasonalSettings
) -> CaseEligibility:
    """Build the rules, or raise `InputError`. `lookups` has the roles `code` and `date` of the events."""
    parse_settings = DiagnosisSettings.from_values(
        {"date_format": settings.date_format, "skip_bad_dates": settings.skip_bad_dates}
    )
    follow_up, patient_days = parse_follow_up(values, values.parsed_values["date"], parse_settings)
    if settings.recorded:
        follow_up = replace(follow_up, span=convert_date_range(*settings.recorded))
    codes = ParsedCodes("labels", {})
    if settings.has_diagnosis_rules:  # No other rule requires codes that form categories.
        codes = parse_code_column(values, None, parse_settings, zeros_kept=settings.zeros_kept)
    rules = build_eligibility(settings, values, lookups, follow_up, codes, row_noun=_ROW_NOUN)
    first_day, last_day = convert_date_range(settings.eligible_from, settings.eligible_until)
    if settings.prior_observation_days:
        first_day = max(first_day, follow_up.span[0] + settings.prior_observation_days)
    date_lookups = build_lookups({role: (days, np.int32) for role, days in patient_days.items()})
    return CaseEligibility(rules, follow_up, date_lookups, (first_day, last_day))
