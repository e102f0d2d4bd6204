"""Decide from what the registry records whether and how to match, and describe that in releasable words."""

from collections.abc import Iterator

from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.index_study.candidates import MatchingRules
from caretrail.analyses.trajectories.index_study.metadata import IndexStudyMetadata
from caretrail.analyses.trajectories.index_study.patient_columns import parse_patient_columns
from caretrail.analyses.trajectories.risks.design import has_known_time_at_risk
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.parsers.follow_up import INFINITE_DAY, FollowUp, get_calendar_year, get_year_start_day
from caretrail.ingest.reading import Registry


def get_input_skip_reason(follow_up: FollowUp) -> str | None:
    """Return why the input allows no matching, if it does not."""
    if follow_up.errors:
        return "some of the patients' own dates or sexes could not be read"
    if not has_known_time_at_risk(follow_up):
        return "the dates have been shifted into the future, and patients have no start_date and end_date"
    return None


def get_matching_skip_reason(flow: IndexStudyMetadata) -> str | None:
    """Return why matching gave no set, if it did not."""
    if flow["index_patients"]:
        return None
    if flow["left_out"]["unmatched"]:
        return "no index patient has a match who is at risk and free of the index disease on the index date"
    return "no patient's first index diagnosis falls in their eligible time"


def build_matching_rules(
    registry: Registry[ValueMappings],
    cohort_rules: CohortRules,
    settings: TrajectorySettings,
    death_years: list[int] | None,
) -> MatchingRules:
    assert cohort_rules.index_codes is not None
    death_span = (0, 0)
    if death_years:
        death_span = (int(get_year_start_day(death_years[0])), int(get_year_start_day(death_years[1] + 1)))
    return MatchingRules(
        cohort_rules,
        cohort_rules.index_codes,
        covariate_roles=tuple(registry.mappings.covariates),
        columns=parse_patient_columns(registry, settings),
        comparator_count=settings.comparators,
        max_follow_up_days=INFINITE_DAY if settings.index_days_after is None else settings.index_days_after,
        death_span=death_span,
    )


def _iter_remarks(registry: Registry[ValueMappings], death_years: list[int] | None) -> Iterator[str]:
    follow_up = registry.mappings.follow_up
    if "birth_date" not in follow_up.known_roles:
        yield "The input gives no dates of birth, so the arms can differ in age."
    if "patients" not in registry.values.sources:
        yield (
            "The input has no table of patients, so every comparator has a diagnosis at some time, which "
            "lowers the ratios."
        )
    if not death_years:
        yield "No deaths were given, so patients who have died can count as at risk."
    elif death_years[1] < get_calendar_year(follow_up.span[1]):
        yield (
            f"Deaths are recorded only until {death_years[1]}, so follow-up for death ends then. For other "
            "outcomes, patients who died later count as at risk."
        )
    if follow_up.resolution.months:
        name = follow_up.resolution.name
        yield f"Dates are known only to the {name}, so follow-up starts when the index {name} ends."


def describe_design(
    registry: Registry[ValueMappings], rules: MatchingRules, death_years: list[int] | None
) -> IndexStudyMetadata:
    mappings = registry.mappings
    variables = {
        "sex": mappings.lookups["sex"].any(),
        "year of birth": "birth_date" in mappings.follow_up.known_roles,
        "stratum": bool(mappings.levels),
        **dict.fromkeys(mappings.covariates.values(), True),
    }
    return {
        "index_codes": [mappings.categories[code].code for code in rules.index_codes],
        "matched_on": [name for name, applies in variables.items() if applies],
        "death_years": death_years,
        "remarks": list(_iter_remarks(registry, death_years)),
    }
