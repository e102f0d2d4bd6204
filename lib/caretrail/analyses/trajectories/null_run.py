"""The null run: count the findings that the same settings give after the codes are permuted."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from caretrail.analyses.context import RunContext
from caretrail.analyses.trajectories.clustering.clusters import cluster_trajectories
from caretrail.analyses.trajectories.clustering.costs import Costs
from caretrail.analyses.trajectories.clustering.membership import match_patients
from caretrail.analyses.trajectories.clustering.numbering import number_clusters
from caretrail.analyses.trajectories.clustering.review import Review
from caretrail.analyses.trajectories.clustering.stability import (
    STABLE_VERDICT,
    choose_run_count,
    tabulate_stability,
)
from caretrail.analyses.trajectories.cohort.permutation import iter_permuted_registries
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.sampling import sample_registry, scale_cutoffs
from caretrail.analyses.trajectories.cohort.selection import select_cohort
from caretrail.analyses.trajectories.mining.matching import match_trajectories
from caretrail.analyses.trajectories.mining.pairs import find_comorbidity_pairs
from caretrail.analyses.trajectories.risks.design import get_population_skip_reason
from caretrail.analyses.trajectories.risks.population import build_population
from caretrail.analyses.trajectories.risks.steps import (
    AdjustedRisks,
    estimate_steps,
    has_significant_adjusted_step,
)
from caretrail.analyses.trajectories.risks.support import find_supported
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.arrays import Array
from caretrail.errors import InputError
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.reading import Registry

_SURVIVING_STEPS = "surviving steps"
FindingCounts = dict[str, Array]
"""The count in each stratum, by kind of finding."""


def count_findings(
    strata: list[str],
    pairs: pd.DataFrame,
    risks: AdjustedRisks | None,
    trajectories: pd.DataFrame | None = None,
    stability: pd.DataFrame | None = None,
) -> FindingCounts:
    """Count the findings in the tables that are not None."""

    def count_rows(rows: pd.DataFrame) -> Array:
        return rows["stratum"].value_counts().reindex(strata, fill_value=0).to_numpy()

    counts = {"significant pairs": count_rows(pairs[pairs["significant"]])}
    if risks:
        counts[_SURVIVING_STEPS] = risks.build_mask("survives").sum(axis=(1, 2))
    if risks and trajectories is not None:
        counts["supported trajectories"] = count_rows(trajectories[trajectories["supported"]])
    if risks and stability is not None:
        counts["stable clusters"] = count_rows(stability[stability["verdict"] == STABLE_VERDICT])
    return counts


def _analyse_registry(
    context: RunContext[TrajectorySettings],
    registry: Registry[ValueMappings],
    rules: CohortRules,
    costs: Costs,
    is_adjusted: bool,
) -> FindingCounts:
    """Analyse a permuted or sampled registry, with no review. Findings absent from the result count as 0."""
    settings = context.settings
    executor = context.executor
    cohort = select_cohort(registry, rules, executor)
    pairs = [find_comorbidity_pairs(cohort, index, settings) for index in range(len(cohort.strata))]
    risks = None
    if is_adjusted:
        population = build_population(registry, rules, executor)
        if skip_reason := get_population_skip_reason(population, settings):
            raise InputError(f"In the null run, {skip_reason}.")
        if has_significant_adjusted_step(population, registry.mappings, cohort, settings, executor):
            risks = estimate_steps(population, registry.mappings, cohort, settings, executor)
    # Without a frequent surviving step there is no supported trajectory or stable cluster, so skip mining.
    if not risks or not (cohort.step_counts[risks.build_mask("survives")] >= settings.min_cutoff).any():
        return count_findings(cohort.strata, pd.concat(pairs), risks)

    allowed_steps = risks.build_mask("survives") if settings.surviving_only else None
    mined = match_trajectories(cohort, settings, executor, allowed_steps)
    clusterings = cluster_trajectories(cohort, mined, pairs, costs, settings, executor)
    trajectories, names, _ = number_clusters(cohort, clusterings, Review(), None, settings.threshold)
    trajectories["supported"] = find_supported(mined, risks)
    stability = None
    if run_count := choose_run_count(clusterings, settings):
        _, sample_counts = match_patients(cohort, mined, trajectories, names, None, run_count, executor)
        stability = tabulate_stability(clusterings, trajectories, sample_counts, settings, executor)
    return count_findings(cohort.strata, pd.concat(pairs), risks, trajectories, stability)


def run_null_analyses(
    context: RunContext[TrajectorySettings],
    registry: Registry[ValueMappings],
    rules: CohortRules,
    costs: Costs,
    real_counts: FindingCounts,
    share: float,
) -> tuple[list[dict[str, object]], str | None]:
    """Return the rows of the `null_run` table, and any error from analysing the permuted registry.

    If `share` is below 1, both the real and the permuted counts come from one sample of its patients.
    """
    findings = list(real_counts)
    context = replace(context, settings=scale_cutoffs(context.settings, share))
    analyse = partial(
        _analyse_registry, context, rules=rules, costs=costs, is_adjusted=_SURVIVING_STEPS in findings
    )
    try:
        if share < 1:
            registry = sample_registry(registry, share, rules.seed, context.executor)
            real_counts = analyse(registry)
        permutations = iter_permuted_registries(registry, rules, context.settings.null_runs, context.executor)
        counts_by_run = list(map(analyse, permutations))
    except InputError as error:  # permuted histories are longer, so they can exceed a limit
        return [], str(error)
    zeros = np.zeros(len(rules.stratum_names), np.int64)
    return [
        {
            "stratum": stratum,
            "finding": finding,
            "run": run,
            "real": real_counts.get(finding, zeros)[index],
            "permuted": permuted_counts.get(finding, zeros)[index],
        }
        for run, permuted_counts in enumerate(counts_by_run, 1)
        for index, stratum in enumerate(rules.stratum_names)
        for finding in findings
    ], None
