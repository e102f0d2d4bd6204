"""Oh et al. (2024) and the methods that they cite, transcribed naively. Imports nothing from caretrail."""

from itertools import combinations, pairwise, permutations, product
from math import ceil, log, prod, sqrt

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage


def fit_unified_distance(rows, nominal_features=()):
    """Return ND as a function of two rows. r and s are features, t and h levels of r, g and u levels of s."""
    rows = np.array(rows)
    levels = {r: sorted(set(rows[:, r])) for r in range(rows.shape[1]) if len(set(rows[:, r])) > 1}

    def count_rows(r, t, s, g):
        return int(((rows[:, r] == t) & (rows[:, s] == g)).sum())

    def compute_dependence(r, s):
        table = {(t, g): count_rows(r, t, s, g) for t, g in product(levels[r], levels[s])}
        minors = [
            table[t, g] * table[h, u] - table[t, u] * table[h, g]
            for t, h in combinations(levels[r], 2)
            for g, u in combinations(levels[s], 2)
        ]
        equal_pairs = sum(count * (count - 1) / 2 for count in table.values())
        is_nominal = r in nominal_features or s in nominal_features
        net_concordant_pairs = sum(map(abs, minors)) if is_nominal else abs(sum(minors))
        return (equal_pairs + net_concordant_pairs) / (len(rows) * (len(rows) - 1) / 2)

    def compute_entropy(r, s, t, h):
        fractions = [(count_rows(r, t, s, g) + count_rows(r, h, s, g)) / len(rows) for g in levels[s]]
        return -sum(fraction * log(fraction) for fraction in fractions if fraction) / log(len(levels[s]))

    def compute_psi(r, s, t, h):
        if r in nominal_features:
            return compute_entropy(r, s, t, h) if t != h else 0
        path = [level for level in levels[r] if min(t, h) <= level <= max(t, h)]
        return sum(compute_entropy(r, s, *step) for step in pairwise(path))

    dependence = {(r, s): compute_dependence(r, s) for r, s in product(levels, repeat=2)}
    phi = {r: {} for r in levels}
    for r in levels:
        for t, h in product(levels[r], repeat=2):
            phi[r][t, h] = sum(dependence[r, s] * compute_psi(r, s, t, h) for s in levels) / len(levels)
    max_distance = sqrt(sum(max(phi[r].values()) ** 2 for r in levels)) or 1
    return lambda x, y: sqrt(sum(phi[r][x[r], y[r]] ** 2 for r in levels)) / max_distance


def compute_mld(a, b, distance, threshold):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        previous_row, row = row, [i]
        for j, y in enumerate(b, 1):
            is_mismatch = distance(x, y) > threshold + 1e-12
            row.append(min(previous_row[j] + 1, row[-1] + 1, previous_row[j - 1] + is_mismatch))
    return row[-1]


# Whether the prefix, infix, suffix, right shift and left shift are equal (E) or not (N).
CATEGORIES = {"insertion": "ENNEN", "deletion": "ENNNE", "match": "EEENN", "substitution": "ENENN"}


def compute_threshold_score(patients, distance, threshold, context, divisor=4):
    """Return the threshold discovery score, and the number of window pairs in each category."""
    length = 2 * context + 1
    windows = [
        patient[start : start + length] for patient in patients for start in range(len(patient) - length + 1)
    ]
    second_half = range(context, 2 * context)
    fragments = [
        [(slot, slot) for slot in range(context)],
        [(context, context)],
        [(slot + 1, slot + 1) for slot in second_half],
        [(slot + 1, slot) for slot in second_half],
        [(slot, slot + 1) for slot in second_half],
    ]
    likelihoods = {name: {True: [], False: []} for name in CATEGORIES}
    for a, b in permutations(windows, 2):
        for name, pattern in CATEGORIES.items():
            terms = []
            for relation, slot_pairs in zip(pattern, fragments, strict=True):
                terms += [(relation == "E", distance(a[i], b[j])) for i, j in slot_pairs]
            in_category = all((value <= threshold) == is_equal for is_equal, value in terms)
            factors = (max(1 - value, 0) if is_equal else value for is_equal, value in terms)
            likelihoods[name][in_category].append(prod(factors) ** (1 / len(terms)))
    same = sum(np.mean(likelihoods[name][True] or [0]) for name in CATEGORIES)
    different = sum(np.mean(likelihoods[name][False] or [0]) for name in CATEGORIES)
    return same / 4 + 1 - different / divisor, {name: len(likelihoods[name][True]) for name in CATEGORIES}


# Rows and columns are the states start, continue, end and gap. "lo" and "hi" are the extreme neighbours.
MEDAL_RULES = {
    "S": ["lo", "hi", "hi+1", "lo+1"],
    "C": ["hi", "lo", "hi", "hi+1"],
    "E": ["hi+1", "hi", "lo", "hi"],
    "G": ["lo+1", "hi+1", "hi", "lo"],
}


def list_medal_states(sequence):
    return ["GSEC"[2 * previous + current] for previous, current in pairwise([0, *sequence])]


def compute_medal(a, b):
    """Return the distance from binary sequence `a` to `b`, which is not symmetric, and the score table."""
    a_states, b_states = list_medal_states(a), list_medal_states(b)
    table = np.zeros((len(a) + 1, len(b) + 1), int)
    for i, j in product(range(len(a)), range(len(b))):
        neighbours = (table[i, j], table[i, j + 1], table[i + 1, j])
        rule = MEDAL_RULES[a_states[i]]["SCEG".index(b_states[j])]
        table[i + 1, j + 1] = (min(neighbours) if "lo" in rule else max(neighbours)) + ("+" in rule)
    i, j = len(a), len(b)
    gap_count = 0
    while i and j:
        if a[i - 1] == b[j - 1]:
            i, j = i - 1, j - 1
        elif table[i - 1, j] <= table[i, j - 1]:
            i -= 1
            gap_count += 1
        else:
            j -= 1
            gap_count += 1
    return (gap_count + i + j) / 2, table[1:, 1:]


def compute_logistic_pca(rows, component_count):
    natural_parameters = 8.0 * (2 * rows - 1)
    means = natural_parameters.mean(axis=0)
    axes = np.linalg.svd(natural_parameters - means, full_matrices=False)[2][:component_count].T
    previous_loss = np.inf
    for iteration in range(1, 1001):
        logits = means + (natural_parameters - means) @ axes @ axes.T
        working_response = logits + 4 * (rows - 1 / (1 + np.exp(-logits)))
        means = (working_response - natural_parameters @ axes @ axes.T).mean(axis=0)
        a, b = natural_parameters - means, working_response - means
        axes = np.linalg.eigh(a.T @ b + b.T @ a - a.T @ a)[1][:, -component_count:]
        loss = np.logaddexp(0, -(2 * rows - 1) * (means + a @ axes @ axes.T)).mean()
        if iteration >= 5 and previous_loss - loss < 1e-5:
            break
        previous_loss = loss
    return a @ axes


def compute_consensus(runs, item_count, cluster_count):
    """Return M, the labels, the area under the CDF and PAC. A run maps each sampled item to its cluster."""
    matrix = np.eye(item_count)
    for a, b in permutations(range(item_count), 2):
        agreements = [run[a] == run[b] for run in runs if a in run and b in run]
        matrix[a, b] = sum(agreements) / max(len(agreements), 1)
    condensed = matrix[np.triu_indices(item_count, 1)]
    labels = fcluster(linkage(1 - condensed, "average"), cluster_count, "maxclust")
    area = sum((condensed <= percent / 100).mean() for percent in range(1, 101)) / 100
    pac = (condensed <= 0.9).mean() - (condensed <= 0.1).mean()
    return matrix, labels, area, pac


def compute_slot_levels(rows, get_level, slot_hours, window_hours, hold_hours=0):
    """Return one patient's level of a feature in each slot, from (hour, value) rows."""
    levels = [0] * ceil(window_hours / slot_hours)
    for hour, value in rows:
        expiry = min([hour + hold_hours, *(other_hour for other_hour, _ in rows if other_hour > hour)])
        for slot, level in enumerate(levels):
            start, stop = slot * slot_hours, min((slot + 1) * slot_hours, window_hours)
            if hour < stop and (hour >= start or expiry > start):
                levels[slot] = max(level, int(get_level(value)))
    return levels
