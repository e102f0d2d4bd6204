"""The lines of `caretrail check` on negative controls and variants, and the input errors of a run's."""

from caretrail.analyses.context import RunContext
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.selection import read_diagnosis_registry, select_cohort
from caretrail.analyses.trajectories.method_files import read_method_files
from caretrail.analyses.trajectories.robustness.calibration import match_controls
from caretrail.analyses.trajectories.robustness.variants import open_variant_context
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.errors import InputError, raise_input_errors
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.reporting.disclosure import DisclosurePolicy


def _count_variant_patients(context: RunContext[TrajectorySettings], name: str) -> int:
    """Select a variant's cohort, and return its released size."""
    with open_variant_context(context, name) as variant_context:
        settings = variant_context.settings
        registry = read_diagnosis_registry(variant_context, read_method_files(settings).get("groups"))
        cohort = select_cohort(
            registry, CohortRules.from_settings(registry, settings), variant_context.executor
        )
    return DisclosurePolicy(settings.small_count).sum_counts(cohort.patient_counts)


def describe_robustness(context: RunContext[TrajectorySettings], mappings: ValueMappings) -> list[str]:
    """Match the controls and select each variant's cohort. Raise one `InputError` for all the variants."""
    settings = context.settings
    lines = []
    if settings.negative_controls:
        controls = match_controls(settings.negative_controls, mappings)
        lines.append(f"Negative controls: {len(controls.codes):,} categories.")
        if controls.unmatched_entries:
            lines.append(f"These controls match no category: {', '.join(controls.unmatched_entries)}.")
    errors = []
    policy = DisclosurePolicy(settings.small_count)
    for name in settings.sensitivity:
        try:
            lines.append(
                f"Variant {name}: {policy.format_count(_count_variant_patients(context, name))} patients."
            )
        except InputError as error:
            errors += error.faults
    raise_input_errors(errors)
    return lines
