"""The probability of each disease being a patient's next new one, by three nested models.

1. *Prevalence*: P(x) is the fraction of all transitions that end in x.
2. *Markov*: P(x) = (n(a, x) + k P(x)) / (n(a) + k), averaged over the last day's diseases a.
3. *Trajectories*: a context is a sequence s that the history follows, and that trajectories s → x continue.
   It gives each such x the probability (n(s → x) + k P(x)) / (N(s) + k), where N(s) counts all its followers'
   later diseases, and divides the remainder in proportion to P. The contexts of each length are averaged, and
   are the P of the next length. Those of length 1 start from prevalence, and are averaged with model 2.

k is the stratum's `prior_weights` for the Markov model and contexts of length 1, and 100 for longer ones.
Diseases in the history have probability 0. Histories and the trie are laid out as in `kernels.histories`.
"""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.histories import build_child_table, find_child
from caretrail.kernels.jit import compile_inline, compile_kernel

MODEL_NAMES = ("prevalence", "markov", "trajectories")
_PREVALENCE, _MARKOV, _TRAJECTORIES = range(3)
_LONG_CONTEXT_PRIOR_WEIGHT = 100.0  # k, in diagnoses
DELAY_PRIOR_WEIGHT = 10.0  # in patients

TransitionArrays = tuple[Array, Array, Array, Array]
"""A CSR matrix with a row per (stratum, code): offsets, next codes, patient counts and mean delays (days)."""
ContextArrays = tuple[Array, Array, Array, Array]
"""By trie node: `node_codes`, `child_offsets`, the patient count of its trajectory or 0, and N."""


@compile_inline
def _apply_markov_model(
    rows: list[int],
    transitions: TransitionArrays,
    prevalence: Array,
    prior_weight: float,
    probabilities: Array,
    delays: Array,
) -> None:
    """Set `probabilities` from the `rows` of `transitions`, and update the prior mean `delays` in place."""
    offsets, next_codes, patient_counts, mean_delays = transitions
    weight = 1 / len(rows)
    delay_weights = np.full(len(probabilities), DELAY_PRIOR_WEIGHT)
    prior_mass = 0.0
    for code in range(len(probabilities)):
        probabilities[code] = 0
    for row in rows:
        total = prior_weight
        for entry in range(offsets[row], offsets[row + 1]):
            total += patient_counts[entry]
        for entry in range(offsets[row], offsets[row + 1]):
            code = next_codes[entry]
            weighted_count = weight * patient_counts[entry]
            probabilities[code] += weighted_count / total
            delay_weights[code] += weighted_count
            delays[code] += weighted_count * (mean_delays[entry] - delays[code]) / delay_weights[code]
        prior_mass += weight * prior_weight / total
    for code in range(len(probabilities)):
        probabilities[code] += prior_mass * prevalence[code]


@compile_inline
def _apply_contexts(
    frontier: list[tuple[int, int, int]],
    contexts: ContextArrays,
    prior_weight: float,
    probabilities: Array,
    corrections: Array,
    best_nodes: Array,
) -> None:
    """Update `probabilities` by the contexts in `frontier`, which have one length.

    `best_nodes[code]` tracks the longest trajectory that ends in `code`, and among those the most frequent.
    `corrections` is a work array that is zero before and after the call.
    """
    node_codes, child_offsets, patient_counts, successor_counts = contexts
    scale_sum = 0.0
    context_count = 0
    first_child = len(node_codes)  # nodes are numbered by depth, so smaller ones are shorter trajectories
    for node, _, _ in frontier:
        first_child = min(first_child, child_offsets[node])
    for node, _, _ in frontier:
        if not successor_counts[node]:
            continue
        total = successor_counts[node] + prior_weight
        child_total = 0
        child_mass = 0.0
        for child in range(child_offsets[node], child_offsets[node + 1]):
            child_total += patient_counts[child]
            child_mass += probabilities[node_codes[child]] * (patient_counts[child] > 0)
        scale = (prior_weight + (successor_counts[node] - child_total) / max(1 - child_mass, 1e-12)) / total
        for child in range(child_offsets[node], child_offsets[node + 1]):
            code = node_codes[child]
            if patient_counts[child]:
                posterior = (patient_counts[child] + prior_weight * probabilities[code]) / total
                corrections[code] += posterior - scale * probabilities[code]
                best = best_nodes[code]
                if best < first_child or (patient_counts[child], -child) > (patient_counts[best], -best):
                    best_nodes[code] = child
        scale_sum += scale
        context_count += 1
    if context_count:
        for code in range(len(probabilities)):
            probabilities[code] = (scale_sum * probabilities[code] + corrections[code]) / context_count
            corrections[code] = 0


@compile_kernel
def predict_next_codes(
    histories: tuple[Array, Array, Array, Array, Array, Array],
    patients: Array,
    end_entries: Array,
    model: int,
    prevalence: Array,
    prior_weights: Array,
    prior_delays: Array,
    transitions: TransitionArrays,
    contexts: ContextArrays,
    top_predictions: Array,
    observed_predictions: Array,
) -> None:
    """Make prediction i for `patients[i]` from the entries before `end_entries[i]`.

    `model` is an index into `MODEL_NAMES`. `prevalence` and `prior_delays` (days) are [stratum, code].
    `top_predictions[i, rank]` must be zero, and receives (code, probability, delay, node of the trajectory
    that the code would complete or -1). `observed_predictions[entry]` receives (probability, delay) for the
    entries of the patient's actual next day.
    """
    offsets, codes, days, next_starts, next_stops, strata = histories
    code_count = prevalence.shape[1]
    top_count = top_predictions.shape[1]
    child_table = build_child_table(contexts[0], contexts[1])
    probabilities = np.empty(code_count)
    markov = np.empty(code_count)
    delays = np.empty(code_count)
    corrections = np.zeros(code_count)
    best_nodes = np.empty(code_count, np.int64)
    for i in range(len(patients)):
        begin, end = offsets[patients[i]] + 0, end_entries[i] + 0
        stratum = int(strata[patients[i]]) + 0
        for code in range(code_count):
            probabilities[code] = prevalence[stratum, code]
            delays[code] = prior_delays[stratum, code]
            best_nodes[code] = -1
        if model != _PREVALENCE:
            rows = [stratum * code_count + codes[j] for j in range(begin, end) if days[j] == days[end - 1]]
            _apply_markov_model(
                rows, transitions, prevalence[stratum], prior_weights[stratum], markov, delays
            )
        # The trie is searched breadth first. An item is a node and the range of entries that may extend it.
        frontier = [(stratum, begin, end)]
        depth = 0
        while model != _PREVALENCE and frontier:
            next_frontier = [(0, 0, 0) for _ in range(0)]
            if model == _TRAJECTORIES:
                for node, start, stop in frontier:
                    for entry in range(start, min(stop, end)):
                        child = find_child(codes[entry], node, child_table)
                        if child >= 0:
                            next_frontier.append((child, next_starts[entry] + 0, next_stops[entry] + 0))
            prior_weight = _LONG_CONTEXT_PRIOR_WEIGHT if depth else prior_weights[stratum]
            _apply_contexts(next_frontier, contexts, prior_weight, probabilities, corrections, best_nodes)
            if depth == 0:
                for code in range(code_count):
                    mean = (probabilities[code] + markov[code]) / 2
                    probabilities[code] = mean if model == _TRAJECTORIES else markov[code]
            frontier = next_frontier
            depth += 1

        for entry in range(begin, end):
            probabilities[codes[entry]] = 0
        total = 0.0
        top = top_predictions[i]
        for code in range(code_count):  # insertion sort by descending probability
            total += probabilities[code]
            if probabilities[code] > top[top_count - 1, 1]:
                rank = top_count - 1
                while rank and probabilities[code] > top[rank - 1, 1]:
                    top[rank, 0], top[rank, 1] = top[rank - 1, 0], top[rank - 1, 1]
                    rank -= 1
                top[rank, 0], top[rank, 1] = code, probabilities[code]
        if total:
            for rank in range(top_count):
                code = int(top[rank, 0])
                top[rank, 1] /= total
                top[rank, 2] = delays[code]
                top[rank, 3] = best_nodes[code]
        for entry in range(end, offsets[patients[i] + 1]):
            if days[entry] == days[end]:
                observed_predictions[entry, 0] = probabilities[codes[entry]] / total
                observed_predictions[entry, 1] = delays[codes[entry]]
