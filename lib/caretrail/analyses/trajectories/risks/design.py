"""Decide what the rate ratios can be adjusted for, and which time counts, from what the registry records."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from caretrail.analyses.trajectories.cohort.years import has_shifted_dates
from caretrail.analyses.trajectories.risks.population import Population
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.parsers.follow_up import FollowUp

MIN_COUNTED_DISEASES = 5
"""With fewer diseases in the registry, the exposure and the outcome would make up most of the count."""
_MAX_PAIRS_PER_STRATUM = 4_000_000
_EXIT_ROLES = {"death_date", "end_date"}


@dataclass(frozen=True)
class Estimator:
    """One set of Mantel-Haenszel sums. Its cells are always by sex, age band, year and missed time.

    Attributes
    ----------
    from_first_disease, until_last_record
        Whether time at risk starts after the patient's first disease, and ends before their last record.
    drops_exposure_period
        Whether the exposure's period is excluded, rather than counted as unexposed.
    has_totals
        Whether the events and ticks on each side are summed too.
    """

    by_covariates: bool
    by_disease_count: bool
    from_first_disease: bool
    until_last_record: bool
    drops_exposure_period: bool
    has_totals: bool = False


@dataclass(frozen=True)
class Design:
    """The `estimators` by name, all of which must be raised for a step to survive.

    `adjusted_for` and `remarks` describe them in words that may be released.
    """

    estimators: dict[str, Estimator]
    adjusted_for: list[str]
    remarks: list[str]


def has_known_time_at_risk(follow_up: FollowUp) -> bool:
    """Return whether it is known when each patient was observed."""
    has_periods = {"start_date", "end_date"} <= follow_up.known_roles
    return has_periods or not has_shifted_dates(follow_up)


def _raise_if_required(reason: str, hint: str, settings: TrajectorySettings) -> str:
    if settings.needs_adjustment:
        raise InputError(f"Risks cannot be adjusted, since {reason}. {hint}")
    return reason


def get_skip_reason(follow_up: FollowUp, settings: TrajectorySettings) -> str | None:
    """Return why the input allows no adjustment, or raise that as an error if adjustment is required."""
    if follow_up.errors and (settings.needs_adjustment or settings.washout_days):
        raise InputError(*follow_up.errors)
    if settings.adjust is False:
        return "adjustment was switched off"
    if follow_up.errors:
        return "some of the patients' own dates or sexes could not be read"
    resolution = follow_up.resolution
    if settings.max_gap_days and settings.max_gap_days < 0.9 * resolution.tick_days * resolution.period_ticks:
        reason = f"the dates are known only to the {resolution.name}, which is longer than max_gap_days"
        return _raise_if_required(reason, f"Raise {format_setting('max_gap_days')}.", settings)
    if not has_known_time_at_risk(follow_up):
        reason = "the dates have been shifted into the future, so the time at risk is unknown"
        return _raise_if_required(reason, "Give each patient a start_date and an end_date.", settings)
    return None


def get_population_skip_reason(population: Population, settings: TrajectorySettings) -> str | None:
    """Return or raise as `get_skip_reason` does, for the conditions that depend on `population`."""
    raise_input_errors(
        [
            f"{format_setting('covariates')}: {name!r} has several values for over a tenth of the patients. "
            "A covariate needs one value for each patient, such as that at entry."
            for name, count in zip(settings.covariates, population.covariate_conflict_counts, strict=True)
            if 10 * count > population.patient_counts.sum()
        ]
    )
    if not population.patient_counts[0]:
        return _raise_if_required(
            "nobody has any time at risk", "Check the patients' ids and dates.", settings
        )
    pair_counts = np.count_nonzero(population.shared_counts >= settings.min_cutoff, axis=(1, 2))
    if pair_counts.max() > _MAX_PAIRS_PER_STRATUM:
        reason = f"a stratum has over {_MAX_PAIRS_PER_STRATUM:,} ordered pairs to estimate"
        hint = f"Raise {format_setting('min_patients')}, or set {format_setting('commonest_codes')}."
        return _raise_if_required(reason, hint, settings)
    return None


def _lacks_undiagnosed_patients(population: Population) -> bool:
    """Return whether the population was evidently selected for having a record.

    If many patients have exactly one disease, an unselected population would also have many with none.
    """
    single_count = int(population.single_disease_count)
    is_common = 20 * single_count >= int(population.patient_counts[0])
    return is_common and 10 * int(population.undiagnosed_count) < single_count


def choose_design(mappings: ValueMappings, population: Population) -> Design:
    follow_up = mappings.follow_up
    disease_count = int(mappings.lookups["disease"].max()) + 1
    counts_diseases = disease_count >= MIN_COUNTED_DISEASES
    is_attenders_only = counts_diseases and _lacks_undiagnosed_patients(population)
    lacks_exits = not follow_up.known_roles & _EXIT_ROLES
    is_coarse = bool(follow_up.resolution.months)
    age_sex = Estimator(
        by_covariates=False,
        by_disease_count=False,
        from_first_disease=is_attenders_only,
        until_last_record=False,
        drops_exposure_period=is_coarse,
        has_totals=True,
    )
    adjusted = Estimator(
        by_covariates=True,
        by_disease_count=counts_diseases,
        from_first_disease=counts_diseases,  # nobody is exposed before it, so those cells add nothing
        until_last_record=counts_diseases and lacks_exits,
        drops_exposure_period=is_coarse,
    )
    estimators = {"age_sex": age_sex, "adjusted": adjusted}
    # With few diseases the ratio by their number is distorted, but still guards against frailty and unknown
    # deaths. With two it has no comparison, so it withholds every verdict.
    if not counts_diseases and (disease_count > 2 or lacks_exits):
        estimators["guard"] = replace(adjusted, by_disease_count=True, drops_exposure_period=False)
    elif is_coarse:  # dropping the period removes outcomes that share a visit from the unexposed side only
        estimators["guard"] = replace(adjusted, drops_exposure_period=False)

    variables = {
        "age": "birth_date" in follow_up.known_roles,
        "sex": mappings.lookups["sex"].any(),
        "calendar year": True,
        "earlier gaps in follow-up": {"start_date", "end_date"} <= follow_up.known_roles,
        **dict.fromkeys(mappings.covariates.values(), True),
        "the number of diseases so far": counts_diseases,
    }
    adjusted_for = [name for name, applies in variables.items() if applies]
    return Design(estimators, adjusted_for, list(_iter_remarks(follow_up, estimators)))


def _iter_remarks(follow_up: FollowUp, estimators: dict[str, Estimator]) -> Iterator[str]:
    adjusted = estimators["adjusted"]
    needs_comparison = any(estimator.by_disease_count for estimator in estimators.values())
    if "birth_date" not in follow_up.known_roles:
        yield "The input gives no dates of birth, so two diseases of old age can still look linked."
    if not adjusted.by_disease_count:
        yield f"There are fewer than {MIN_COUNTED_DISEASES} diseases, too few to adjust for their number."
        if needs_comparison:
            yield "A step survives only if it is also raised against patients with as many other diseases."
        else:
            yield "The verdicts rest on the ratios without it."
    if estimators["age_sex"].from_first_disease:
        yield (
            "Nearly everyone has a diagnosis, though many have only one, so the registry seems to list only "
            "those who attended. Time at risk therefore starts at each patient's first diagnosis."
        )
    if adjusted.until_last_record:
        yield (
            "No deaths were given, so the adjusted ratios use only the time before each patient's last "
            "record, when they are known to be alive."
        )
    elif not follow_up.known_roles & _EXIT_ROLES:
        yield "No deaths were given, so the dead count as at risk."
    if adjusted.drops_exposure_period:
        yield (
            f"Dates are known only to the {follow_up.resolution.name}, so the ratios leave out the period of "
            "the exposure. A step survives only if it is also raised with that period counted as unexposed."
        )
