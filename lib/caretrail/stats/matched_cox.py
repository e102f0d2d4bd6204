"""Cox regression stratified by matched sets that each have one exposed member, for many outcomes at once.

The partial likelihood then depends only on how often each kind of risk set occurs, and those counts add up
over partitions. With Efron's (1977) treatment of ties, a day with d1 exposed and d0 unexposed events among n
unexposed members adds d1 β - Σ log((1 - j d1 / d) exp(β) + n - j d0 / d) over j < d = d1 + d0.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from caretrail.arrays import Array

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-11


class RiskSetCounts(NamedTuple):
    """Each row is a kind of risk set, with its frequency. A fit needs an unexposed member in each."""

    outcome: Array
    unexposed_at_risk: Array
    exposed_events: Array
    unexposed_events: Array
    frequency: Array

    def sum_by_outcome(self, values: Array, outcome_count: int) -> Array:
        return np.bincount(self.outcome, self.frequency * values, outcome_count)


class CoxFit(NamedTuple):
    """Arrays by outcome. `log_hr` is infinite if one arm has no event, and NaN if neither has.

    `reuse_information` is Σ p² (1 - p) over the events, where p is the exposed member's share of the hazard.
    If an unexposed member's event also counts in m other sets, the score's variance is `information` plus m
    times that, since the event adds -p to the score in each.
    """

    log_hr: Array
    information: Array
    reuse_information: Array


def fit_matched_cox(risk_sets: RiskSetCounts, outcome_count: int) -> CoxFit:
    """Maximise each outcome's partial likelihood by Newton's method."""
    event_counts = risk_sets.exposed_events + risk_sets.unexposed_events
    terms = RiskSetCounts(*(np.repeat(column, event_counts) for column in risk_sets))
    tie_ranks = np.arange(len(terms.frequency)) - np.repeat(
        np.cumsum(event_counts) - event_counts, event_counts
    )
    fractions = tie_ranks / np.repeat(event_counts, event_counts)
    null_log_odds = np.log1p(-fractions * terms.exposed_events)
    null_log_odds -= np.log(terms.unexposed_at_risk - fractions * terms.unexposed_events)

    exposed = risk_sets.sum_by_outcome(risk_sets.exposed_events, outcome_count)
    unexposed = risk_sets.sum_by_outcome(risk_sets.unexposed_events, outcome_count)
    is_finite = (exposed > 0) & (unexposed > 0)
    log_hr = np.zeros(outcome_count)
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(_MAX_ITERATIONS):
            shares = expit(log_hr[terms.outcome] + null_log_odds)
            information = terms.sum_by_outcome(shares * (1 - shares), outcome_count)
            score = exposed - terms.sum_by_outcome(shares, outcome_count)
            steps = np.where(is_finite, score / information, 0).clip(-1, 1)  # a long step can overshoot
            log_hr += steps
            if np.abs(steps).max(initial=0) < _TOLERANCE:
                break
        return CoxFit(
            np.where(is_finite, log_hr, np.log(exposed / unexposed)),
            np.where(is_finite, information, np.nan),
            terms.sum_by_outcome(shares**2 * (1 - shares), outcome_count),
        )
