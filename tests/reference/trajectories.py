"""Giannoula et al. (2018), transcribed literally. Imports nothing from caretrail.

A history is a dict from code to the day of its first diagnosis, and a cohort is a list of histories.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import combinations, groupby, pairwise

from scipy.stats import binomtest, fisher_exact


def build_histories(events, min_visits=3):
    """Return histories by patient, from (patient, day, code) without secondary and supplementary codes."""
    rows_by_patient = defaultdict(list)
    for patient, day, code in events:
        rows_by_patient[patient].append((day, code))
    result = {}
    for patient, rows in rows_by_patient.items():
        if len({day for day, _ in rows}) >= min_visits:
            result[patient] = {code: min(day for day, other in rows if other == code) for _, code in rows}
    return result


def follows_trajectory(history, codes):
    return all(code in history for code in codes) and all(history[a] < history[b] for a, b in pairwise(codes))


def find_common_trajectories(cohort, min_support):
    """Compare every pair of patients. `min_support` maps each retained length to the patients required.

    Returns (patient count, mean days between steps) by trajectory, in the order of clustering.
    """
    matches = set()
    for first, second in combinations(cohort, 2):
        shared_codes = first.keys() & second.keys()
        if len(shared_codes) in min_support:
            codes = tuple(sorted(shared_codes, key=first.get))
            if follows_trajectory(first, codes) and follows_trajectory(second, codes):
                matches.add(codes)
    patients_by_code = defaultdict(set)
    for patient, history in enumerate(cohort):
        for code in history:
            patients_by_code[code].add(patient)
    trajectories = {}
    for codes in matches:
        candidates = set.intersection(*(patients_by_code[code] for code in codes))
        followers = [cohort[patient] for patient in candidates if follows_trajectory(cohort[patient], codes)]
        if len(followers) >= min_support[len(codes)]:
            gap_sums = [sum(history[b] - history[a] for history in followers) for a, b in pairwise(codes)]
            trajectories[codes] = (len(followers), [total / len(followers) for total in gap_sums])
    return dict(sorted(trajectories.items(), key=lambda item: (-item[1][0], item[0])))


def compute_pair_statistics(cohort, min_patients, alternative="greater"):
    patient_counts = defaultdict(int)
    histories_by_pair = defaultdict(list)
    for history in cohort:
        for code in history:
            patient_counts[code] += 1
        for pair in combinations(sorted(history), 2):
            histories_by_pair[pair].append(history)
    bonferroni_alpha = 0.05 / max(len(patient_counts) * (len(patient_counts) - 1) / 2, 1)
    statistics = {}
    for (a, b), pair_histories in histories_by_pair.items():
        both = len(pair_histories)
        if both < min_patients:
            continue
        only_a, only_b = patient_counts[a] - both, patient_counts[b] - both
        table = [[both, only_a], [only_b, len(cohort) - both - only_a - only_b]]
        odds_ratio, p = fisher_exact(table, alternative=alternative)
        a_first = sum(follows_trajectory(history, (a, b)) for history in pair_histories)
        b_first = sum(follows_trajectory(history, (b, a)) for history in pair_histories)
        direction = "none"
        if a_first + b_first > 0 and binomtest(a_first, a_first + b_first).pvalue < 0.05:
            direction = "a_first" if a_first > b_first else "b_first"
        statistics[a, b] = {
            "patients": both,
            "a_first": a_first,
            "b_first": b_first,
            "odds_ratio": odds_ratio,
            "p": p,
            "significant": p < bonferroni_alpha,
            "direction": direction,
        }
    return statistics


def is_clustered(codes, pair_statistics):
    if len(codes) > 2:
        return True
    pair = pair_statistics.get(tuple(sorted(codes)))
    opposite_direction = "b_first" if codes[0] < codes[1] else "a_first"
    return pair is not None and pair["significant"] and pair["direction"] != opposite_direction


def compute_dtw(x, y, cost=lambda a, b: (a - b) ** 2):
    """Apply equations 1 and 2."""
    matrix = {}
    for n, a in enumerate(x):
        for m, b in enumerate(y):
            neighbours = [matrix[cell] for cell in ((n - 1, m), (n, m - 1), (n - 1, m - 1)) if cell in matrix]
            matrix[n, m] = cost(a, b) + min(neighbours, default=0)
    return matrix[len(x) - 1, len(y) - 1]


def cluster_by_threshold(item_count, distance, threshold):
    """Apply Figure 5b to the items `range(item_count)`. Return their labels, numbered from 1."""
    clusters, labels = [], []
    for item in range(item_count):
        means = [Fraction(sum(distance(item, other) for other in group), len(group)) for group in clusters]
        if means and min(means) < threshold:
            nearest = means.index(min(means))
            clusters[nearest].append(item)
            labels.append(nearest + 1)
        else:
            clusters.append([item])
            labels.append(len(clusters))
    return labels


def assign_subclusters(trajectories, labels, get_section):
    """Number each cluster's distinct sequences of sections from 1, and return each trajectory's number."""
    paths = defaultdict(list)
    subcluster_labels = []
    for codes, label in zip(trajectories, labels, strict=True):
        path = [section for section, _ in groupby(map(get_section, codes))]
        if path not in paths[label]:
            paths[label].append(path)
        subcluster_labels.append(paths[label].index(path) + 1)
    return subcluster_labels
