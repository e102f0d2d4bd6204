"""Hazard ratios, intervals and tests from the counts of risk sets."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from caretrail.analyses.trajectories.mining.trie import Trie
from caretrail.analyses.trajectories.risks.estimates import compute_log10_p
from caretrail.arrays import Array
from caretrail.execution.partitions import PartitionStore
from caretrail.kernels.matched_sets import MAX_SET_SIZE
from caretrail.stats.matched_cox import RiskSetCounts, fit_matched_cox
from caretrail.stats.multiplicity import compute_log10_q
from caretrail.stats.sparse_counts import SparseCounts

_PRIOR_EVENT_COUNT = 10


class EventCounts(NamedTuple):
    """The sum of the counts that `count_shard_events` stored under one name."""

    risk_sets: SparseCounts
    shared_pairs: SparseCounts
    node_count: int

    @classmethod
    def from_partitions(cls, partitions: PartitionStore, name: str, trie: Trie) -> Self:
        return cls(
            SparseCounts.from_summaries(partitions.iter_summaries(), f"{name}_risk_set"),
            SparseCounts.from_summaries(partitions.iter_summaries(), f"{name}_pair"),
            len(trie.node_codes),
        )

    def select_outcomes(self, strata: list[int], nodes: Array) -> tuple[RiskSetCounts, Array]:
        """Return the risk sets and shared pairs of `strata`, with the outcomes numbered as in `nodes`."""
        positions = np.full((max(strata) + 2, self.node_count), -1)  # the last row is for all later strata
        positions[np.ix_(strata, nodes)] = np.arange(len(nodes))
        outcomes, kinds = np.divmod(self.risk_sets.keys, 2 * MAX_SET_SIZE**2)
        outcomes = positions.take(outcomes, mode="clip")
        rows = outcomes >= 0
        at_risk, exposed, unexposed = np.unravel_index(kinds[rows], (MAX_SET_SIZE, 2, MAX_SET_SIZE))
        risk_sets = RiskSetCounts(outcomes[rows], at_risk, exposed, unexposed, self.risk_sets.counts[rows])
        pair_outcomes = positions.take(self.shared_pairs.keys, mode="clip")
        return risk_sets, np.bincount(pair_outcomes + 1, self.shared_pairs.counts, len(nodes) + 1)[1:]


def _estimate_reuse(shared_pairs: Array, comparator_events: Array) -> Array:
    """Return the mean number of other sets in which a comparator's event counts.

    It is shrunk to the mean of all outcomes, since it would be too low just where comparators' events are
    few by chance, and the ratio high.
    """
    mean_reuse = shared_pairs.sum() / max(comparator_events.sum(), 1)
    prior_weight = _PRIOR_EVENT_COUNT * (1 + mean_reuse)
    return (shared_pairs + prior_weight * mean_reuse) / (comparator_events + prior_weight)


def _test_events(risk_sets: RiskSetCounts, reuse: Array) -> Array:
    """Return log10 p of the index patients' share of the events. A Wald test is unreliable for few."""
    event_counts = risk_sets.exposed_events + risk_sets.unexposed_events
    shares = 1 / (1 + risk_sets.unexposed_at_risk)
    variances = event_counts * shares * (1 - shares)
    observed, trials, expected, variance, reuse_variance = (
        risk_sets.sum_by_outcome(values, len(reuse))
        for values in (
            risk_sets.exposed_events,
            event_counts,
            event_counts * shares,
            variances,
            variances * shares,
        )
    )
    dispersion = 1 + reuse * reuse_variance / np.where(variance > 0, variance, 1)
    return compute_log10_p(observed / dispersion, trials / dispersion, expected / dispersion)


def estimate_hazard_ratios(counts: EventCounts, strata: list[int], nodes: Array) -> pd.DataFrame:
    """Return a row for each of `nodes`, from the sets of `strata`."""
    risk_sets, shared_pairs = counts.select_outcomes(strata, nodes)
    is_informative = risk_sets.unexposed_at_risk > 0
    informative = RiskSetCounts(*(column[is_informative] for column in risk_sets))
    columns = {}
    for prefix, rows in (("", risk_sets), ("informative_", informative)):
        for arm, events in (("index", rows.exposed_events), ("comparator", rows.unexposed_events)):
            columns[f"{prefix}{arm}_events"] = rows.sum_by_outcome(events, len(nodes)).astype(np.int64)
    fit = fit_matched_cox(informative, len(nodes))
    reuse = _estimate_reuse(shared_pairs, columns["informative_comparator_events"])
    standard_error = np.sqrt(fit.information + reuse * fit.reuse_information) / fit.information
    margin = ndtri(0.975) * standard_error
    return pd.DataFrame(columns).assign(
        hr=np.exp(fit.log_hr),
        lower=np.exp(fit.log_hr - margin),
        upper=np.exp(fit.log_hr + margin),
        se=standard_error,
        model_se=fit.information**-0.5,
        log10_p=_test_events(informative, reuse),
    )


def add_verdicts(rows: pd.DataFrame, fdr: float) -> pd.DataFrame:
    """Drop the rows without an event, and correct the others' tests as one family."""
    rows = rows[rows["index_events"] + rows["comparator_events"] > 0]
    log10_q = compute_log10_q(rows["log10_p"].to_numpy(), len(rows))
    return rows.assign(log10_q=log10_q, raised=(log10_q < np.log10(fdr)) & (rows["hr"] > 1))
