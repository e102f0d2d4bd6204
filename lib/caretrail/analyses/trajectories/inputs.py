"""The output of `caretrail check` for a registry of diagnoses."""

from collections.abc import Iterator

import numpy as np

from caretrail.analyses.context import RunContext
from caretrail.analyses.trajectories.clustering.costs import choose_costs
from caretrail.analyses.trajectories.clustering.review import Review
from caretrail.analyses.trajectories.cohort.flow import PATIENT_STEPS
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.selection import Cohort, read_diagnosis_registry, select_cohort
from caretrail.analyses.trajectories.cohort.warnings import format_impossible_dates
from caretrail.analyses.trajectories.index_study.design import get_input_skip_reason
from caretrail.analyses.trajectories.method_files import read_method_files
from caretrail.analyses.trajectories.mining.matching import plan_search
from caretrail.analyses.trajectories.mining.search_size import check_search_size
from caretrail.analyses.trajectories.risks.design import (
    choose_design,
    get_population_skip_reason,
    get_skip_reason,
)
from caretrail.analyses.trajectories.risks.population import build_population
from caretrail.analyses.trajectories.robustness.checks import describe_robustness
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.codes.catalogue import SYSTEM_DESCRIPTIONS
from caretrail.errors import format_setting
from caretrail.ingest.description import (
    CheckSections,
    describe_columns,
    describe_dates,
    describe_sexes,
    format_truncated_list,
)
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.reporting.cohort_flow import format_flow_lines
from caretrail.reporting.disclosure import DisclosurePolicy

_EXAMPLE_COUNT = 3


def describe_inputs(context: RunContext[TrajectorySettings]) -> CheckSections:
    """Describe how the registry is read and what a run would do. Raise the input errors that a run would."""
    executor = context.executor
    Review.from_path(context.settings.review)  # only to validate the file
    method_files = read_method_files(context.settings)
    registry = read_diagnosis_registry(context, method_files.get("groups"))
    rules = CohortRules.from_settings(registry, context.settings)
    skip_reason = get_skip_reason(rules.follow_up, context.settings)
    cohort = select_cohort(registry, rules, executor)
    costs, settings = choose_costs(registry.mappings, method_files.get("costs"), context.settings)
    plan, total_support = plan_search(cohort, settings, executor)
    if not settings.surviving_only:  # that search is much smaller, and its size is unknown before adjustment
        check_search_size(cohort, plan, executor)
    if not skip_reason:
        population = build_population(registry, rules, executor)
        skip_reason = get_population_skip_reason(population, settings)
    if skip_reason:
        adjustment = [f"Risks will not be adjusted, since {skip_reason}."]
    else:
        design = choose_design(registry.mappings, population)
        adjustment = [f"Risks will be adjusted for: {'; '.join(design.adjusted_for)}.", *design.remarks]
    policy = DisclosurePolicy(settings.small_count)
    cooccurrences = map(cohort.count_cooccurrences, range(len(cohort.strata)))
    pair_count = sum((counts >= settings.min_patients).sum() for counts in cooccurrences)
    return {
        "Columns": list(describe_columns(registry.values.sources)),
        "Dates": list(describe_dates(registry.values)),
        "Codes": list(_describe_codes(registry.mappings, policy.min_count)),
        "Sex": list(describe_sexes(registry.values, policy.min_count)),
        "Left out": format_flow_lines(cohort.flow, policy, PATIENT_STEPS)[2:],
        "Work": [
            f"Cohort: {_format_stratum_sizes(cohort, policy)}.",
            f"Pairs to test: {pair_count:,}.",
            *adjustment,
            *rules.follow_up.errors,
            *format_impossible_dates(cohort.impossible_dates, policy),
            f"The search for trajectories starts from {len(plan.first_steps):,} first steps with a total "
            f"support of {total_support:,}, and stops at {plan.max_work:,} operations: "
            f"{format_setting('max_steps')}.",
            f"DTW's cost is {costs.kind}, with a threshold of {settings.threshold:,g}.",
            *_describe_matching(settings, rules),
            *describe_robustness(context, registry.mappings),
        ],
    }


def _describe_matching(settings: TrajectorySettings, rules: CohortRules) -> Iterator[str]:
    if settings.index and settings.comparators:
        reason = get_input_skip_reason(rules.follow_up)
        yield (
            f"No comparators will be matched, since {reason}."
            if reason
            else f"Each index patient will be matched with up to {settings.comparators} comparators."
        )


def _describe_codes(mappings: ValueMappings, min_row_count: int) -> Iterator[str]:
    """Quote only values with at least `min_row_count` rows, since a rarer one could identify a patient."""
    names = {category.code: category.name for category in mappings.categories}
    disease_count = len(np.unique(mappings.lookups["code"][mappings.lookups["code"] >= 0]))  # without death
    yield f"Read as {disease_count:,} {SYSTEM_DESCRIPTIONS[mappings.system]}."
    yield from mappings.code_notes
    rows = sorted((row for row in mappings.code_values if row[1] >= min_row_count), key=lambda row: -row[1])
    examples = [(value, code) for value, _, code, outcome in rows if outcome == "read" and code is not None]
    for value, code in examples[:_EXAMPLE_COUNT]:
        yield f"{value!r} is {code}" if code == names[code] else f"{value!r} is {code}, {names[code]}"
    for problem in ("unknown", "missing"):
        if values := [f"{value!r} ({count:,})" for value, count, _, outcome in rows if outcome == problem]:
            yield f"{problem.capitalize()}: {format_truncated_list(values)}"


def _format_stratum_sizes(cohort: Cohort, policy: DisclosurePolicy) -> str:
    strata = zip(cohort.strata, cohort.patient_counts, strict=True)
    if not cohort.rules.levels:
        return ", ".join(f"{policy.format_count(size)} {name}" for name, size in strata)
    # Levels come from the data, so the name of a small stratum could identify a patient.
    return "; ".join(
        f"{policy.format_count(size)} {'in another stratum' if size < policy.min_count else name}"
        for name, size in strata
        if size
    )
