"""The steps of the cohort flow, in the order in which `count_prescriptions` applies them."""

from collections.abc import Sequence

from caretrail.analyses.tracking.settings import SelectionSettings
from caretrail.cohort_flow import UNLISTED, CohortFlow, Exclusion
from caretrail.errors import format_setting
from caretrail.ingest.eligibility.settings import ELIGIBILITY_PATIENT_STEPS


def build_cohort_flow(
    settings: SelectionSettings,
    time_roles: tuple[str, ...] = ("age",),
    eligibility_steps: Sequence[Exclusion] = (),
) -> CohortFlow:
    """Declare the exclusions. `time_roles` are the columns that every row needs: date, age or both."""

    def format_hint(*names: str) -> str:
        return f"Check {' and '.join(map(format_setting, names))}."

    min_age, max_age = settings.age_range
    axis = settings.axis
    range_label = f"Rows outside ages {min_age} to {max_age}"
    range_hint = f"{format_hint('min_age', 'max_age')} Also check the ages in the input."
    if axis.origin != "birth":
        range_label = f"Rows before {axis.origin_name}"
        if settings.last_step is not None:
            range_label = f"Rows outside {axis.noun}s 0 to {settings.last_step}{axis.qualifier}"
        range_hint = format_hint("time_origin", "last_step")
    prefixes = " or ".join(settings.code_prefix)
    exclusions = [
        Exclusion("no_rows", "Patients with no prescription on record", format_hint("patient_column"), True),
        Exclusion("no_id", "Rows with no patient id", format_hint("patient_column")),
        UNLISTED,
        Exclusion(
            "no_time",
            f"Rows with no usable {' or '.join(time_roles)}",
            format_hint(f"{time_roles[0]}_column"),
        ),
        Exclusion("no_code", "Rows with no code", format_hint("code_columns")),
        Exclusion("no_count", "Rows with a count of zero, or none", format_hint("count_column")),
        Exclusion(
            "other_drugs", f"Drugs whose code does not start with {prefixes}", format_hint("code_prefix")
        ),
        Exclusion("repeats", "Rows that repeat another"),
        Exclusion("no_birth", "Patients with no date of birth", UNLISTED.hint, True),
        Exclusion("two_births", "Patients with two dates of birth", format_hint("birth_column"), True),
        Exclusion("two_deaths", "Patients with two dates of death", format_hint("death_column"), True),
        Exclusion(
            "no_origin",
            f"Patients with no date for {axis.origin_name}",
            format_hint("start_column" if axis.origin == "start" else "index_codes"),
            is_by_patient=True,
        ),
        Exclusion(
            "prevalent",
            f"Patients followed for under {settings.min_prior_months} months before {axis.origin_name}",
            f"Lower {format_setting('washout_months')}. 0 keeps prevalent cases.",
            is_by_patient=True,
        ),
        Exclusion(
            "other_origin_ages",
            f"Patients outside ages {min_age} to {max_age} at {axis.origin_name}",
            format_hint("min_age", "max_age"),
            is_by_patient=True,
        ),
        Exclusion(
            "unfollowed",
            "Rows outside follow-up, or after death",
            f"{format_hint('follow_up_start', 'follow_up_end')} Also check the patients' dates.",
        ),
        *eligibility_steps,
        Exclusion("other_ages", range_label, range_hint),
        Exclusion(
            "partial_steps",
            f"Rows in a {axis.step} that is only partly followed",
            f"Shorten {format_setting('time_step')}.",
        ),
        Exclusion(
            "not_sustained",
            f"Patients without prescriptions in {settings.consecutive_months} consecutive months",
            f"Lower {format_setting('consecutive_months')}.",
            is_by_patient=True,
        ),
    ]
    return CohortFlow("rows", exclusions)


PATIENT_STEPS = build_cohort_flow(SelectionSettings.from_values({})).patient_steps | ELIGIBILITY_PATIENT_STEPS
