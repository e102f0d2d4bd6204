"""The three models of the next diagnosis, on plain dicts. Imports nothing from caretrail."""

import math
from collections import Counter
from itertools import pairwise

from tests.reference.trajectories import follows_trajectory


def count_transitions(cohort):
    counts = Counter()
    for history in cohort:
        next_day = dict(pairwise(sorted(set(history.values()))))
        counts.update((a, b) for a in history for b in history if next_day.get(history[a]) == history[b])
    return counts


def average_distributions(distributions):
    return {code: sum(p[code] for p in distributions) / len(distributions) for code in distributions[0]}


def normalise_over(weights, codes):
    total = sum(weights[code] for code in codes)
    return {code: weights[code] / total for code in codes}


def predict_next_codes(cohort, trajectories, history):
    """Return each model's probabilities by code. `trajectories` maps a trajectory to its patient count."""
    transitions = count_transitions(cohort)
    codes = sorted(set().union(*cohort))
    incoming = {b: 0.5 + sum(transitions[a, b] for a in codes) for b in codes}
    outgoing = {a: sum(transitions[a, b] for b in codes) for a in codes}
    prevalence = normalise_over(incoming, codes)

    def compute_leave_one_out_likelihood(prior):
        return sum(
            n * math.log((n - 1 + prior * prevalence[b]) / (outgoing[a] - 1 + prior))
            for (a, b), n in transitions.items()
        )

    fitted_prior = max((2**power for power in range(17)), key=compute_leave_one_out_likelihood)

    def smooth_transitions(a):
        total = outgoing[a] + fitted_prior
        return {b: (transitions[a, b] + fitted_prior * prevalence[b]) / total for b in codes}

    def apply_context(probabilities, context):
        counts = {steps[-1]: count for steps, count in trajectories.items() if steps[:-1] == context}
        followers = [other for other in cohort if follows_trajectory(other, context)]
        total = sum(day > follower[context[-1]] for follower in followers for day in follower.values())
        prior = 100 if len(context) > 1 else fitted_prior
        posterior = {code: (counts[code] + prior * probabilities[code]) / (total + prior) for code in counts}
        scale = (1 - sum(posterior.values())) / (1 - sum(probabilities[code] for code in counts))
        return {code: posterior.get(code, scale * probabilities[code]) for code in codes}

    last_codes = [code for code, day in history.items() if day == max(history.values())]
    markov = average_distributions([smooth_transitions(code) for code in last_codes])
    probabilities = prevalence
    for length in range(1, 6):
        prefixes = {steps[:-1] for steps in trajectories if len(steps) == length + 1}
        updates = [
            apply_context(probabilities, prefix) for prefix in prefixes if follows_trajectory(history, prefix)
        ]
        probabilities = average_distributions(updates or [probabilities])
        if length == 1:
            probabilities = average_distributions([probabilities, markov])
    models = {"prevalence": prevalence, "markov": markov, "trajectories": probabilities}
    new_codes = [code for code in codes if code not in history]
    return {name: normalise_over(distribution, new_codes) for name, distribution in models.items()}
