"""Comorbidity pairs: whether two diseases occur together, and which comes first."""

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtri

from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.settings import MethodSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.kernels.fisher import compute_fisher_log10_p
from caretrail.stats.multiplicity import compute_log10_q


def _count_hypotheses(code_count: int) -> int:
    """Count all pairs of a stratum's codes, tested or not, as the paper's level of 9.0e-8 implies."""
    return max(code_count * (code_count - 1) // 2, 1)


def compute_significance_level(pairs: pd.DataFrame, code_count: int, settings: MethodSettings) -> float:
    """Return the p-value below which one stratum's `pairs` are significant."""
    if settings.correction == "fdr":
        return settings.fdr * max(int(pairs["significant"].sum()), 1) / _count_hypotheses(code_count)
    return settings.alpha / _count_hypotheses(code_count)


def compute_association(both: Array, with_a: Array, with_b: Array, total: int, alternative: str) -> ArrayDict:
    """Compute the statistics of 2 × 2 tables from their patient counts.

    The odds ratio has Woolf's 95% interval, which is NaN if a cell is zero.
    """
    both, with_a, with_b = (np.array(counts, np.int64) for counts in (both, with_a, with_b))
    cells = np.array([both, with_a - both, with_b - both, total - with_a - with_b + both], float)
    with np.errstate(divide="ignore", invalid="ignore"):
        odds_ratio = cells[0] * cells[3] / (cells[1] * cells[2])
        error_factor = np.exp(ndtri(0.975) * np.sqrt((1 / np.where(cells > 0, cells, np.nan)).sum(axis=0)))
        margin_product = with_a * (cells[2] + cells[3]) * with_b * (cells[1] + cells[3])
        phi = (cells[0] * cells[3] - cells[1] * cells[2]) / np.sqrt(margin_product)
    expected = with_a * with_b / max(total, 1)
    return {
        "relative_risk": both / expected,
        "phi": phi,
        "expected": expected,
        "odds_ratio": odds_ratio,
        "odds_ratio_lower": odds_ratio / error_factor,
        "odds_ratio_upper": odds_ratio * error_factor,
        "log10_p": compute_fisher_log10_p(both, with_a, with_b, int(total), alternative == "two-sided"),
    }


def _compute_direction_p(a_first: Array, b_first: Array) -> Array:
    """Return the p-value of the two-sided binomial test at one half, which is twice the smaller tail."""
    smaller = np.minimum(a_first, b_first)
    larger = np.maximum(a_first, b_first)
    return np.where(larger - smaller > 1, 2 * betainc(np.maximum(larger, 1), smaller + 1, 0.5), 1.0)


def find_comorbidity_pairs(cohort: Cohort, stratum: int, settings: MethodSettings) -> pd.DataFrame:
    """Return the stratum's rows of the `pairs` table, with its index in `s` and the codes' in `a` and `b`."""
    cooccurrences = cohort.count_cooccurrences(stratum)
    a, b = np.nonzero(cooccurrences >= settings.min_patients)
    both = cooccurrences[a, b]
    prevalence = cohort.prevalence[stratum]
    patient_count = cohort.patient_counts[stratum]
    statistics = compute_association(both, prevalence[a], prevalence[b], patient_count, settings.alternative)
    hypothesis_count = _count_hypotheses(int(np.count_nonzero(prevalence)))
    log10_q = compute_log10_q(statistics["log10_p"], hypothesis_count)
    if settings.correction == "fdr":
        is_significant = log10_q < np.log10(settings.fdr)
    else:
        is_significant = statistics["log10_p"] < np.log10(settings.alpha / hypothesis_count)
    a_first = cohort.step_counts[stratum, a, b]
    b_first = cohort.step_counts[stratum, b, a]
    direction_p = _compute_direction_p(a_first, b_first)
    index_codes = cohort.rules.index_codes
    if index_codes is not None and cohort.rules.biases_index_order:
        direction_p[np.isin(a, index_codes) != np.isin(b, index_codes)] = np.nan
    direction_p[b == cohort.rules.death_code] = np.nan  # death is the last category, and has only one order
    is_undirected = np.isnan(direction_p) | (direction_p >= settings.direction_alpha)
    columns = {
        "stratum": cohort.strata[stratum],
        "s": stratum,
        "a": a,
        "b": b,
        "code_a": cohort.codes[a],
        "code_b": cohort.codes[b],
        "patients": both,
        "a_first": a_first,
        "b_first": b_first,
        **statistics,
        "log10_q": log10_q,
        "significant": is_significant,
        "association": np.where(both >= statistics["expected"], "together", "apart"),
        "direction_p": direction_p,
        "direction": np.select([is_undirected, a_first > b_first], ["none", "a_first"], "b_first"),
    }
    pairs = pd.DataFrame(columns)
    return pairs.sort_values(["patients", "a", "b"], ascending=[False, True, True], ignore_index=True)


def find_accepted_steps(pairs: pd.DataFrame, category_count: int, index_codes: Array | None) -> Array:
    """Mark each step `[a, b]` whose pair is significant and whose direction is not b → a.

    Only those trajectories of length 2 are clustered. A pair with one of `index_codes` need not be
    significant, because the cohort was selected for that disease.
    """
    has_index_code = pairs[["a", "b"]].isin([] if index_codes is None else index_codes.tolist()).any(axis=1)
    is_associated = pairs["significant"] | has_index_code
    is_accepted = np.zeros((category_count, category_count), bool)
    for first, second, opposite_direction in (("a", "b", "b_first"), ("b", "a", "a_first")):
        steps = pairs[is_associated & (pairs["direction"] != opposite_direction)]
        is_accepted[steps[first], steps[second]] = True
    return is_accepted
