"""The exclusions of the cohort flow and their labels. `exclusions.py` applies them."""

from functools import partial
from typing import TYPE_CHECKING

from caretrail.arrays import ArrayDict
from caretrail.cohort_flow import UNLISTED, CohortFlow, Exclusion, FlowStep
from caretrail.errors import format_setting
from caretrail.ingest.eligibility.settings import ELIGIBILITY_PATIENT_STEPS

if TYPE_CHECKING:  # `load` imports this module, and should not import the kernels
    from caretrail.analyses.trajectories.cohort.rules import CohortRules


def _format_hint(setting: str, verb: str = "Check") -> str:
    return f"{verb} {format_setting(setting)}."


_FOLLOW_UP_HINT = (
    f"Check {format_setting('follow_up_start')}, {format_setting('follow_up_end')}, and the patients' dates."
)
_patient_exclusion = partial(Exclusion, is_by_patient=True)
_EXCLUSIONS = (
    _patient_exclusion(
        "no_diagnosis", "Patients with no diagnosis on record", _format_hint("patient_column")
    ),
    Exclusion("no_id", "Diagnoses with no patient id", _format_hint("patient_column")),
    UNLISTED,
    Exclusion("no_date", "Diagnoses with no usable date", _format_hint("date_column")),
    Exclusion(
        "secondary",
        "Secondary diagnoses",
        f"Set {format_setting('primary_rank')}, or set {format_setting('diagnoses')} to all.",
    ),
    Exclusion("no_code", "Diagnoses with no code", _format_hint("code_columns")),
    Exclusion("unknown_code", "Diagnoses with an unknown code", _format_hint("code_system")),
    Exclusion("supplementary", "External-cause and supplementary codes", _format_hint("code_system")),
    Exclusion(
        "rare_code", "Diagnoses with a rarer code than those kept", _format_hint("commonest_codes", "Raise")
    ),
    Exclusion("after_death", "Diagnoses dated after death", _format_hint("death_column")),
    _patient_exclusion("no_index", "Patients without the index disease", _format_hint("index")),
    _patient_exclusion(
        "index_outside_follow_up",
        "Patients whose first index diagnosis was outside follow-up{rules.follow_up.limits_text}"
        "{rules.follow_up.washout_text}",
        _FOLLOW_UP_HINT,
    ),
    Exclusion(
        "outside_follow_up", "Diagnoses outside follow-up{rules.follow_up.limits_text}", _FOLLOW_UP_HINT
    ),
    Exclusion("prevalent", "Diagnoses of a disease first recorded outside the time studied", _FOLLOW_UP_HINT),
    Exclusion(
        "washout",
        "Diagnoses of a disease first seen by the end of the washout",
        _format_hint("washout_days", "Lower"),
    ),
    _patient_exclusion(
        "few_visits_at_index",
        "Patients seen on fewer than {rules.min_visits} dates up to the index date",
        _format_hint("min_visits", "Lower"),
    ),
    Exclusion("outside_window", "Diagnoses outside the window around the index disease"),
    _patient_exclusion(
        "few_visits",
        "Patients seen on fewer than {rules.min_visits} dates",
        _format_hint("min_visits", "Lower"),
    ),
    _patient_exclusion(
        "unknown_sex",
        "Patients of unknown sex",
        "Check that both tables use the same id format, or pool the sexes with by_sex = false (--no-by-sex).",
    ),
    _patient_exclusion(
        "conflicting_sex",
        "Patients recorded with both sexes",
        f"Check {format_setting('sex_column')} in both tables.",
    ),
    _patient_exclusion(
        "no_level", "Patients with no value for the strata, or two", _format_hint("strata_column")
    ),
    _patient_exclusion("held_out", "Patients held out to test predictions", _format_hint("holdout", "Lower")),
)
PATIENT_STEPS = CohortFlow("diagnoses", _EXCLUSIONS).patient_steps | ELIGIBILITY_PATIENT_STEPS


def tabulate_flow(totals: ArrayDict, rules: "CohortRules", *overrides: Exclusion) -> list[FlowStep]:
    """Tabulate the summed summaries of `build_histories`. `overrides` replace exclusions of the same step."""
    exclusions = [
        exclusion._replace(label=exclusion.label.format(rules=rules))
        for exclusion in (*_EXCLUSIONS, *overrides)
    ]
    return CohortFlow("diagnoses", [*exclusions, *rules.eligibility.exclusions]).tabulate_summary(totals)
