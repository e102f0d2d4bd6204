"""The exclusions that define the cohort of complete stays."""

from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import ArrayDict
from caretrail.cohort_flow import CohortFlow, Exclusion, FlowStep
from caretrail.errors import format_setting
from caretrail.ingest.eligibility.conditions import describe_condition
from caretrail.ingest.eligibility.settings import ELIGIBILITY_PATIENT_STEPS

COHORT_FLOW = CohortFlow(
    "rows",
    [
        Exclusion("no_id", "Rows with no patient id", f"Check {format_setting('patient_column')}."),
        Exclusion("no_hour", "Rows with no hour", f"Check {format_setting('hour_column')}."),
        Exclusion(
            "short",
            "Stays with no row from hour {last_slot_start:g} on",
            f"Lower {format_setting('window_hours')}, or check that the times are in hours.",
            is_by_patient=True,
        ),
        Exclusion("outside", "Rows outside hours 0 to {window:g}", "Hours must count from the stay's start."),
    ],
)
PATIENT_STEPS = COHORT_FLOW.patient_steps | ELIGIBILITY_PATIENT_STEPS


def tabulate_flow(totals: ArrayDict, settings: SubphenotypeSettings) -> list[FlowStep]:
    """Tabulate the partitions' summed summaries, with the hours of `settings` in the labels."""
    last_slot_start = (settings.count_slots(settings.slot_hours) - 1) * settings.slot_hours
    hours = {"last_slot_start": last_slot_start, "window": settings.window_hours}
    exclusions = [step._replace(label=step.label.format(**hours)) for step in COHORT_FLOW.exclusions]
    exclusions += [describe_condition(*entry) for entry in enumerate(settings.conditions)]
    return COHORT_FLOW._replace(exclusions=exclusions).tabulate_summary(totals)
