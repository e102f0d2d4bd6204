"""The rate ratio of each step a → b, whether it survives, and which order of a pair is the stronger.

A step *survives* if both of its rate ratios exceed 1 at the false discovery rate. A *tick* is a day, or half
a period at a coarser `DateResolution`. A *unit* is a five-year age band in one calendar year.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.metadata import PopulationMetadata
from caretrail.analyses.trajectories.risks.design import Design, Estimator, choose_design
from caretrail.analyses.trajectories.risks.estimates import compute_direction_z, compute_estimates
from caretrail.analyses.trajectories.risks.population import Population
from caretrail.analyses.trajectories.risks.risk_set import RiskSet
from caretrail.analyses.trajectories.risks.segments import Calendar
from caretrail.analyses.trajectories.risks.sharding import Aggregation, aggregate_over_shards
from caretrail.analyses.trajectories.risks.sums import SUM_COUNT, PairList, compute_sums
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.arrays import Array
from caretrail.execution.executor import Executor
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.stats.multiplicity import compute_log10_q

MIN_EVENTS = 5
"""A step with fewer exposed events never survives, unless the cut-off is lower still."""


@dataclass(frozen=True)
class AdjustedRisks:
    """`steps` has the rows of `relative_risks`, with the stratum's and codes' indices in `s`, `a`, `b`.

    `lags` are the minimum and maximum ticks from an exposure to its outcome, inclusive.
    """

    population: Population
    design: Design
    calendar: Calendar
    lags: tuple[int, int]
    steps: pd.DataFrame

    def build_mask(self, column: str) -> Array:
        """Return a boolean column of `steps` as `[stratum, a, b]`, false for a step that is not listed."""
        mask = np.zeros(self.population.shared_counts.shape, bool)
        rows = self.steps[self.steps[column]]
        mask[rows["s"], rows["a"], rows["b"]] = True
        return mask

    def to_metadata(self) -> PopulationMetadata:
        return self.population.to_metadata() | {
            "adjusted_for": self.design.adjusted_for,
            "remarks": self.design.remarks,
            "date_resolution": self.calendar.resolution.name,
        }


def _sum_steps(
    risk_set: RiskSet,
    stratum: int,
    owns_unit: Array,
    packed_masks: Array,
    estimators: list[Estimator],
    lags: tuple[int, int],
    calendar: Calendar,
) -> Array:
    """Return [estimator, sum, pair]. `packed_masks` is [stratum, outcome, exposure], in bits."""
    is_estimated = np.unpackbits(packed_masks[stratum], axis=1, count=packed_masks.shape[1]).astype(bool)
    pairs = PairList.from_mask(is_estimated)
    return np.array(
        [compute_sums(risk_set, pairs, estimator, lags, calendar, owns_unit) for estimator in estimators]
    )


def _test_directions(
    steps: pd.DataFrame, adjusted: pd.DataFrame, reverse_index: Array, fdr: float, death_code: int | None
) -> pd.DataFrame:
    """Add the test of each order against its reverse, corrected over the pairs with a surviving order."""
    z = compute_direction_z(adjusted, reverse_index)
    z = np.where(steps[["a", "b"]].isin([death_code]).any(axis=1), np.nan, z)  # death has only one order
    log10_p = (log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10)
    survives = steps["survives"].to_numpy()
    is_tested = (survives | survives[reverse_index]) & (z > 0)
    is_significant = np.zeros(len(steps), bool)
    is_significant[is_tested] = compute_log10_q(log10_p[is_tested], int(is_tested.sum())) < np.log10(fdr)
    return steps.assign(direction_log10_p=log10_p, directed=survives & is_significant)


def correct_for_all_pairs(log10_p: Array, code_counts: Array, exposures: Array, outcomes: Array) -> Array:
    """Apply the weighted Benjamini-Hochberg procedure over all ordered pairs of a stratum's codes.

    Most pairs are too rare to show anything, and equal weights would waste power on them. A pair's
    weight is proportional to the geometric mean of its codes' patients. That does not depend on any link
    between them, so the false discovery rate holds (Genovese, Roeder and Wasserman, 2006).
    """
    roots = np.sqrt(code_counts)
    weight_shares = roots[exposures] * roots[outcomes] / (roots.sum() ** 2 - code_counts.sum())
    return compute_log10_q(
        log10_p - np.log10(weight_shares), 1
    )  # the shares already divide by the test count


def _combine_tests(estimates: dict[str, pd.DataFrame]) -> Array:
    """Return log10 p of the intersection-union test, which is that of the least significant estimate."""
    return np.max([np.where(frame["rr"] > 1, frame["log10_p"], 0) for frame in estimates.values()], axis=0)


def _tabulate_stratum(
    estimates: dict[str, pd.DataFrame],
    is_estimated: Array,
    code_counts: Array,
    calendar: Calendar,
    settings: TrajectorySettings,
    death_code: int | None,
) -> pd.DataFrame:
    """Build one stratum's rows from each estimator's estimates, which are in the order of `is_estimated`."""
    outcomes, exposures = np.nonzero(is_estimated)
    age_sex = estimates["age_sex"]
    adjusted = estimates["adjusted"]
    joint_log10_p = _combine_tests(estimates)
    joint_log10_p[age_sex["exposed_events"] < min(settings.min_cutoff, MIN_EVENTS)] = 0
    joint_log10_q = correct_for_all_pairs(joint_log10_p, code_counts, exposures, outcomes)
    tick_days = calendar.resolution.tick_days
    exposed_years = age_sex["exposed_ticks"] * tick_days / DAYS_PER_YEAR
    unexposed_years = age_sex["unexposed_ticks"] * tick_days / DAYS_PER_YEAR
    unexposed_rate = age_sex["unexposed_events"] / unexposed_years
    steps = adjusted[["rr", "lower", "upper", "log10_p"]].assign(
        a=exposures,
        b=outcomes,
        log10_q=correct_for_all_pairs(adjusted["log10_p"].to_numpy(), code_counts, exposures, outcomes),
        adjusted_events=adjusted["observed"],
        age_sex_rr=age_sex["rr"],
        age_sex_lower=age_sex["lower"],
        age_sex_upper=age_sex["upper"],
        joint_log10_p=joint_log10_p,
        joint_log10_q=joint_log10_q,
        survives=joint_log10_q < np.log10(settings.fdr),
        crude_rr=age_sex["exposed_events"] / exposed_years / unexposed_rate,
        exposed_events=age_sex["exposed_events"],
        exposed_years=exposed_years,
        unexposed_events=age_sex["unexposed_events"],
        unexposed_years=unexposed_years,
    )
    reverse_index = np.lexsort((outcomes, exposures))  # `is_estimated` is symmetric
    steps = _test_directions(steps, adjusted, reverse_index, settings.fdr, death_code)
    return steps[steps["a"] != death_code]


def _estimate_pairs(
    population: Population,
    is_estimated: Array,
    estimators: dict[str, Estimator],
    lags: tuple[int, int],
    calendar: Calendar,
    executor: Executor,
) -> Iterator[dict[str, pd.DataFrame]]:
    """Yield each stratum's estimates by estimator."""
    compute = partial(
        _sum_steps,
        packed_masks=np.packbits(is_estimated, axis=2),
        estimators=list(estimators.values()),
        lags=lags,
        calendar=calendar,
    )
    aggregation = Aggregation(compute) if is_estimated.any() else None
    [sums] = aggregate_over_shards(population, calendar, [aggregation], executor)
    for stratum, pair_count in enumerate(is_estimated.sum(axis=(1, 2))):
        stratum_sums = sums.pop(stratum, np.zeros((len(estimators), SUM_COUNT, pair_count), np.int64))
        yield {
            name: compute_estimates(estimator_sums, is_robust=estimator.by_disease_count)
            for (name, estimator), estimator_sums in zip(estimators.items(), stratum_sums, strict=True)
        }


def _plan_time_axis(mappings: ValueMappings, cohort: Cohort) -> tuple[tuple[int, int], Calendar]:
    resolution = mappings.follow_up.resolution
    calendar = Calendar.from_span(mappings.follow_up.span, resolution)
    return resolution.to_lag_ticks(*cohort.rules.gaps), calendar


def has_significant_adjusted_step(
    population: Population,
    mappings: ValueMappings,
    cohort: Cohort,
    settings: TrajectorySettings,
    executor: Executor,
) -> bool:
    """Test a necessary condition for any step to survive, which needs only one of the two estimators."""
    estimators = {"adjusted": choose_design(mappings, population).estimators["adjusted"]}
    is_estimated = population.shared_counts >= settings.min_cutoff
    lags, calendar = _plan_time_axis(mappings, cohort)
    strata = _estimate_pairs(population, is_estimated, estimators, lags, calendar, executor)
    for estimates, mask, code_counts in zip(strata, is_estimated, population.code_counts, strict=True):
        outcomes, exposures = np.nonzero(mask)
        joint_log10_q = correct_for_all_pairs(_combine_tests(estimates), code_counts, exposures, outcomes)
        if (joint_log10_q < np.log10(settings.fdr)).any():
            return True
    return False


def estimate_steps(
    population: Population,
    mappings: ValueMappings,
    cohort: Cohort,
    settings: TrajectorySettings,
    executor: Executor,
) -> AdjustedRisks:
    """Estimate both orders of each pair that at least `min_cutoff` patients of the population share."""
    design = choose_design(mappings, population)
    lags, calendar = _plan_time_axis(mappings, cohort)
    is_estimated = population.shared_counts >= settings.min_cutoff
    strata = _estimate_pairs(population, is_estimated, design.estimators, lags, calendar, executor)
    frames = []
    for index, estimates in enumerate(strata):
        code_counts = population.code_counts[index]
        rows = _tabulate_stratum(
            estimates, is_estimated[index], code_counts, calendar, settings, cohort.rules.death_code
        )
        frames.append(rows.assign(s=index))
    steps = pd.concat(frames).sort_values(
        ["s", "exposed_events", "a", "b"], ascending=[True, False, True, True], ignore_index=True
    )
    return AdjustedRisks(population, design, calendar, lags, steps)


def _assign_verdicts(steps: pd.DataFrame, pairs: pd.DataFrame) -> Array:
    """Return each step's verdict if the paper's test links its pair. Too few events give `inconclusive`."""
    linked = pairs.query("significant and association == 'together'")[["s", "a", "b", "odds_ratio"]]
    unordered = steps.assign(a=np.minimum(steps["a"], steps["b"]), b=np.maximum(steps["a"], steps["b"]))
    unordered = unordered.merge(linked, how="left", on=["s", "a", "b"], indicator="match")
    # `estimate_steps` sorts by exposed events, so "first" is the order of the pair that has more.
    by_pair = unordered.groupby(["s", "a", "b"], sort=False)
    is_below_odds_ratio = by_pair["upper"].transform("first", skipna=False) < unordered["odds_ratio"]
    is_explained = is_below_odds_ratio & (by_pair["lower"].transform("max") <= 1)
    return np.select(
        [unordered["match"] != "both", by_pair["survives"].transform("any"), is_explained],
        [np.array(None), "survives", "explained"],
        "inconclusive",
    )


def tabulate_risks(risks: AdjustedRisks, cohort: Cohort, pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the `relative_risks` table. `pairs` has the paper's tests, with the stratum's index in `s`."""
    steps = risks.steps
    return steps.assign(
        stratum=np.array(cohort.strata, object)[steps["s"]],
        exposure=cohort.codes[steps["a"]],
        outcome=cohort.codes[steps["b"]],
        verdict=_assign_verdicts(steps, pairs),
    )


def find_adjusted_directions(risks: AdjustedRisks, pairs: pd.DataFrame) -> Array:
    """Return the column `adjusted_direction` of `pairs`."""
    is_directed = risks.build_mask("directed")
    a_first = is_directed[pairs["s"], pairs["a"], pairs["b"]]
    b_first = is_directed[pairs["s"], pairs["b"], pairs["a"]]
    return np.select([a_first, b_first], ["a_first", "b_first"], "none")
