"""Resolve the eligibility settings against a registry's values, and label each rule for the cohort flow."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from caretrail.arrays import ArrayDict
from caretrail.codes.lists import find_matching_values
from caretrail.codes.parsing import ParsedCodes
from caretrail.cohort_flow import Exclusion
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.ingest.column_mapping import map_condition_roles
from caretrail.ingest.eligibility.conditions import describe_condition, evaluate_condition
from caretrail.ingest.eligibility.criteria import Criterion, Eligibility
from caretrail.ingest.eligibility.rules import (
    AgeRule,
    CalendarRule,
    ConditionRule,
    DiagnosisRule,
    PriorObservationRule,
    Rule,
)
from caretrail.ingest.eligibility.settings import ConditionSettings, EligibilitySettings, split_alternatives
from caretrail.ingest.parsers.codes import build_code_column
from caretrail.ingest.parsers.follow_up import FollowUp, convert_date_range, format_day_range
from caretrail.ingest.reading import ColumnValues


class _TimeRule(NamedTuple):
    """`violation` completes both "Diagnoses ..." and "Patients whose index diagnosis was ..."."""

    step: str
    rule: Rule
    violation: str
    setting_names: tuple[str, ...]

    def to_criterion(self, at_index: bool, row_noun: str) -> Criterion:
        hint = f"Check {' and '.join(map(format_setting, self.setting_names))}."
        if at_index:
            label = f"Patients whose index diagnosis was {self.violation}"
            return Criterion(self.rule, Exclusion(f"{self.step}_at_index", label, hint, is_by_patient=True))
        return Criterion(self.rule, Exclusion(self.step, f"{row_noun} {self.violation}", hint))


def build_eligibility(
    settings: EligibilitySettings,
    values: ColumnValues,
    lookups: ArrayDict,
    follow_up: FollowUp,
    codes: ParsedCodes,
    *,
    at_index: bool = False,
    row_noun: str = "Diagnoses",
) -> Eligibility:
    """Build the rules that `settings` has, or raise `InputError` if the registry cannot support one.

    The registry must have been read with the roles of `map_condition_roles`. `lookups` must have the roles
    `code` and `date`, the latter in days.
    """
    time_rules = [
        *_iter_date_rules(settings, follow_up),
        *_iter_diagnosis_rules(settings, values, lookups, follow_up, codes),
    ]
    if time_rules:
        raise_input_errors(follow_up.errors)
    time_criteria = [time_rule.to_criterion(at_index, row_noun) for time_rule in time_rules]
    return Eligibility((*_iter_condition_criteria(settings, values), *time_criteria), at_index)


def _iter_condition_criteria(settings: ConditionSettings, values: ColumnValues) -> Iterator[Criterion]:
    for index, (role, condition) in enumerate(map_condition_roles(settings).items()):
        texts = sorted(values.row_counts[role])
        flags = evaluate_condition(condition, texts, values.create_locator(role))
        rule = ConditionRule(role, {f"{role}_values": np.array(texts, str), role: flags})
        yield Criterion(rule, describe_condition(index, condition))


def _iter_date_rules(settings: EligibilitySettings, follow_up: FollowUp) -> Iterator[_TimeRule]:
    if settings.min_age is not None or settings.max_age is not None:
        if "birth_date" not in follow_up.known_roles and not follow_up.errors:
            raise InputError(
                f"{format_setting('min_age')} and {format_setting('max_age')} need dates of birth, and the "
                f"input has none. Check {format_setting('patients')} and {format_setting('birth_column')}."
            )
        limits = [f"under {settings.min_age}"] if settings.min_age else []
        if settings.max_age is not None:
            limits.append(f"over {settings.max_age}")
        violation = f"at an age {', '.join(limits)} or unknown" if limits else "at an unknown age"
        age_rule = AgeRule(settings.min_age or 0, settings.max_age)
        yield _TimeRule("age", age_rule, violation, ("min_age", "max_age"))
    if settings.eligible_from or settings.eligible_until:
        day_range = convert_date_range(settings.eligible_from, settings.eligible_until)
        violation = f"outside the eligible period ({format_day_range(*day_range)})"
        yield _TimeRule("period", CalendarRule(*day_range), violation, ("eligible_from", "eligible_until"))
    if day_count := settings.prior_observation_days:
        observation_rule = PriorObservationRule(day_count, follow_up.span[0])
        violation = f"not preceded by {day_count:,} days of continuous observation"
        yield _TimeRule("prior_observation", observation_rule, violation, ("prior_observation_days",))


def _iter_diagnosis_rules(
    settings: EligibilitySettings,
    values: ColumnValues,
    lookups: ArrayDict,
    follow_up: FollowUp,
    codes: ParsedCodes,
) -> Iterator[_TimeRule]:
    def build_rule(step: str, entries: tuple[str, ...], setting_name: str) -> _TimeRule:
        column, _ = build_code_column(values)
        matching_values = find_matching_values(column, codes, entries, setting_name)
        rule_lookups = {name: lookups[name] for name in ("date", "date_values", "code_values")}
        rule_lookups["code"] = np.array([value in matching_values for value in lookups["code_values"]], bool)
        is_required = setting_name == "require_diagnoses"
        rule = DiagnosisRule(is_required, rule_lookups, follow_up.resolution, f"{step}_first_days")
        code_list = " or ".join(entries)
        violation = f"not preceded by a record of {code_list}"
        if not is_required:
            violation = f"on or after a record of {code_list}"
        return _TimeRule(step, rule, violation, (setting_name,))

    for index, entry in enumerate(settings.require_diagnoses):
        yield build_rule(f"required_{index}", split_alternatives(entry), "require_diagnoses")
    if settings.exclude_diagnoses:
        excluded_entries = tuple(chain.from_iterable(map(split_alternatives, settings.exclude_diagnoses)))
        yield build_rule("excluded", excluded_entries, "exclude_diagnoses")
