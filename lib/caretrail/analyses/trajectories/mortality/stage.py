"""The mortality stage: find the years with deaths, estimate hazard ratios, and then the leading curves."""

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.clustering.membership import build_reference_rates, restrict_mortality
from caretrail.analyses.trajectories.mortality.coverage import DeathCoverage, find_death_coverage
from caretrail.analyses.trajectories.mortality.curves import (
    choose_landmark,
    estimate_curves,
    select_leading_subjects,
)
from caretrail.analyses.trajectories.mortality.exposure import ExposureRules
from caretrail.analyses.trajectories.mortality.metadata import MortalityMetadata
from caretrail.analyses.trajectories.mortality.ratios import estimate_ratios, has_enough_diseases
from caretrail.analyses.trajectories.mortality.schema import MORTALITY_CURVES, MORTALITY_RATIOS
from caretrail.analyses.trajectories.mortality.subjects import (
    FREQUENT_CLUSTERS,
    FREQUENT_TRAJECTORIES,
    select_subjects,
)
from caretrail.analyses.trajectories.study import StageOutput, Study
from caretrail.results.result import StoredTables
from caretrail.results.schema import build_table


def _describe_design(study: Study, coverage: DeathCoverage) -> MortalityMetadata:
    mappings = study.registry.mappings
    variables = {
        "age": "birth_date" in mappings.follow_up.known_roles,
        "sex": mappings.lookups["sex"].any(),
        "calendar year": True,
        **dict.fromkeys(mappings.covariates.values(), True),
    }
    estimates_all = study.context.settings.all_mortality_ratios
    return {
        "death_years": coverage.years,
        "is_restricted": coverage.is_restricted,
        "adjusted_for": [name for name, applies in variables.items() if applies],
        "counts_diseases": has_enough_diseases(study),
        "frequent_trajectories": None if estimates_all else FREQUENT_TRAJECTORIES,
        "frequent_clusters": None if estimates_all else FREQUENT_CLUSTERS,
        "landmark": None,
    }


def run_stage(study: Study) -> StageOutput:
    """Return the stage's tables. With restricted coverage, they replace the earlier tables of mortality."""
    cohort = study.cohort
    follow_up = cohort.rules.follow_up
    reference = build_reference_rates(follow_up, study.risks.population if study.risks else None)
    if reference is None:
        return StageOutput({})
    with study.context.progress.track_stage("mortality", "Comparing mortality"):
        coverage = find_death_coverage(study)
        assert coverage  # it has the same conditions as `reference`
        death_span = (coverage.start_day, coverage.stop_day)
        metadata = _describe_design(study, coverage)
        tables: StoredTables = {}
        if coverage.is_restricted:
            reference = reference._replace(death_span=death_span)
            tables |= restrict_mortality(
                cohort, study.mined, study.trajectories, reference, study.context.executor
            )
        rules = ExposureRules(
            cohort.rules.gaps,
            follow_up.resolution,
            study.context.settings.mortality_lag_days,
            death_span,
            needs_birth="birth_date" in follow_up.known_roles,
        )
        ratios, daily_deaths = estimate_ratios(study, select_subjects(study), rules)
        leading_subjects = select_leading_subjects(ratios)
        curves = pd.DataFrame()
        if len(leading_subjects):
            landmark = choose_landmark(daily_deaths, coverage.start_day)
            metadata["landmark"] = str(np.datetime64(landmark, "D"))
            curves = estimate_curves(study, leading_subjects, rules, landmark)
        tables |= build_table(MORTALITY_RATIOS, ratios) | build_table(MORTALITY_CURVES, curves)
    return StageOutput(tables, metadata)
