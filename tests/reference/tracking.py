"""Lambert et al. (2022), transcribed naively, one patient at a time. Imports nothing from caretrail."""

from collections import Counter, defaultdict
from itertools import combinations, pairwise, product

import numpy as np
from scipy.stats import multivariate_normal


def compute_similarities(counts, measure):
    def compare_rows(x, y):
        if measure == "cosine":
            return x @ y / np.sqrt((x @ x) * (y @ y))
        if measure == "jaccard":
            return ((x > 0) & (y > 0)).sum() / ((x > 0) | (y > 0)).sum()
        if measure == "generalised-jaccard":
            return np.minimum(x, y).sum() / np.maximum(x, y).sum()
        return np.sqrt(((x - y) ** 2).sum())

    matrix = np.array([[compare_rows(x, y) for y in counts] for x in counts], float)
    return 1 - matrix / (matrix.max() or 1) if measure == "euclidean" else matrix


def build_network(counts, measure, threshold):
    matrix = compute_similarities(counts, measure)
    return np.where(matrix >= threshold - 1e-12, matrix, 0)


def find_components(nodes, edges):
    components = {node: {node} for node in nodes}
    for a, b in edges:
        if components[a] is not components[b]:
            union = components[a] | components[b]
            components.update(dict.fromkeys(union, union))
    return set(map(frozenset, components.values()))


def compute_mcl_flow(weights, duplicates=None, prune_below=0.001, inflation=2, expansion=2):
    """Run MCL. Given the 0/1 matrix `duplicates`, prune by the total flow into a patient's duplicates."""
    if duplicates is None:
        duplicates = np.eye(len(weights))
    flow = weights / weights.sum(axis=0)
    for _ in range(100):
        previous_flow = flow
        flow = np.linalg.matrix_power(flow, expansion) ** inflation
        flow /= flow.sum(axis=0)
        pooled_flow = duplicates @ flow
        max_rows = (pooled_flow >= pooled_flow.max(axis=0) * (1 - 1e-12)).argmax(axis=0)
        is_column_max = duplicates[:, max_rows] > 0
        flow = np.where((pooled_flow >= prune_below) | is_column_max, flow, 0)
        if np.allclose(flow, previous_flow):
            break
    return flow


def find_network_clusters(counts, measure, threshold, pruning, run_mcl=None, **mcl_options):
    """Return the clusters as sets of rows, or None if two components tie for largest or clusters overlap."""
    weights = build_network(counts, measure, threshold)
    edges = np.argwhere(weights).tolist()
    components = sorted(find_components(range(len(counts)), edges), key=len, reverse=True)
    if len(components) > 1 and len(components[0]) == len(components[1]):
        return None
    largest = np.array(sorted(components[0]))
    weights = weights[np.ix_(largest, largest)]
    duplicates = (weights > 1 - 1e-12).astype(float) if pruning == "flow" else None
    flow = run_mcl(weights) if run_mcl else compute_mcl_flow(weights, duplicates, **mcl_options)
    clusters = {frozenset(largest[row > 1e-9].tolist()) for row in flow[flow.diagonal() > 1e-9]}
    return clusters | set(components[1:]) if sum(map(len, clusters)) == len(largest) else None


def compute_age(day, birth):
    return day.year - birth.year - ((day.month, day.day) < (birth.month, birth.day))


def count_drugs_by_age(events, patients, ages, prefix="", consecutive_months=2):
    """Return {(patient, age): drug counts} from (patient, date, code) rows and {patient: (birth, death)}."""
    eligible_rows = defaultdict(list)
    for patient, day, code in set(events):
        birth, death = patients[patient]
        if code.startswith(prefix) and compute_age(day, birth) in ages and (death is None or day <= death):
            eligible_rows[patient].append((day, code))
    counts = defaultdict(Counter)
    for patient, rows in eligible_rows.items():
        months = {day.year * 12 + day.month for day, _ in rows}
        if any(months.issuperset(range(month, month + consecutive_months)) for month in months):
            for day, code in rows:
                counts[patient, compute_age(day, patients[patient][0])][code] += 1
    return counts


def get_untreated_state(age, birth, death, registry_start, registry_end):
    """Return the state of a patient who has no prescription at `age`."""
    last_age = compute_age(registry_end, birth)
    if death is not None and age > compute_age(death, birth) and compute_age(death, birth) <= last_age:
        return "dead"
    if age < compute_age(registry_start, birth):
        return "not yet followed"
    return "no longer followed" if age > last_age else "no prescription"


def find_links(members):
    """Link each cluster to those of the next age with which it shares the most patients.

    `members` is {age: {cluster: set of patients}}. Cluster 0 has the patients with no prescription.
    """
    edges = set()
    for age, next_age in pairwise(sorted(members)):
        for cluster, patients in members[age].items():
            overlaps = {target: len(patients & others) for target, others in members[next_age].items()}
            max_overlap = max(overlaps.values(), default=0)
            targets = [target for target in overlaps if overlaps[target] == max_overlap > 0]
            edges.update(((age, cluster), (next_age, target)) for target in targets)
    return edges


def find_cluster_trajectories(members, min_size):
    nodes = set()
    for age, clusters in members.items():
        nodes.update((age, cluster) for cluster in clusters if len(clusters[cluster]) >= min_size)
    components = find_components(nodes, [link for link in find_links(members) if set(link) <= nodes])
    return {group for group in components if len(group) > 1 and any(cluster for _, cluster in group)}


def run_lloyd(rows, centres):
    labels = None
    for _ in range(200):
        nearest = ((rows[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        if np.array_equal(nearest, labels):
            break
        labels = nearest
        centres = np.array(
            [rows[labels == k].mean(axis=0) if k in labels else centre for k, centre in enumerate(centres)]
        )
    return labels


def compute_silhouettes(rows, labels, patient_ids):
    """Return the silhouettes of a bootstrap sample, in which copies of one patient are not neighbours."""
    values = []
    for row, label, patient_id in zip(rows, labels, patient_ids, strict=True):
        distances = np.linalg.norm(rows - row, axis=1)
        is_neighbour = (labels == label) & (patient_ids != patient_id)
        nearest = min(distances[labels == other].mean() for other in set(labels) - {label})
        within = distances[is_neighbour].mean() if is_neighbour.any() else nearest
        values.append((nearest - within) / (max(within, nearest) or 1))
    return np.array(values)


def compute_criteria(rows, labels):
    """Return kml's five criteria: three variants of Calinski-Harabasz, Ray-Turi and Davies-Bouldin."""
    groups = [rows[labels == label] for label in np.unique(labels)]
    n, k = len(rows), len(groups)
    centres = [group.mean(axis=0) for group in groups]
    within = sum(((group - group.mean(axis=0)) ** 2).sum() for group in groups)
    between = sum(len(group) * ((group.mean(axis=0) - rows.mean(axis=0)) ** 2).sum() for group in groups)

    def compute_mean_distance(row_pairs):
        return np.mean([np.linalg.norm(a - b) for a, b in row_pairs] or [0])

    scatters = [compute_mean_distance(combinations(group, 2)) for group in groups]

    def compute_scatter_ratio(g, h):
        return (scatters[g] + scatters[h]) / compute_mean_distance(product(groups[g], groups[h]))

    return [
        between / within * (n - k) / (k - 1),
        between / within * (n - 1) / (n - k),
        between / within * (n - k) / np.sqrt(k - 1),
        -within / rows.size / min(((a - b) ** 2).sum() for a, b in combinations(centres, 2)),
        -np.mean([max(compute_scatter_ratio(g, h) for h in range(k) if h != g) for g in range(k)]),
    ]


def impute_copy_mean(rows):
    times = np.arange(rows.shape[1])
    means = np.nanmean(rows, axis=0)
    imputed = rows.copy()
    for row in imputed:
        is_observed = ~np.isnan(row)
        estimates = means + np.interp(times, times[is_observed], (row - means)[is_observed])
        row[~is_observed] = estimates.clip(np.nanmin(rows), np.nanmax(rows))[~is_observed]
    return imputed


def compute_class_densities(times, outcomes, coefficients, proportions, random_covariance, residual_sd):
    """Return each class's term of one subject's likelihood in a mixture of linear mixed models."""
    design = np.column_stack([np.ones(len(times)), times])
    covariance = design @ random_covariance @ design.T + residual_sd**2 * np.eye(len(times))
    densities = [multivariate_normal(design @ beta, covariance).pdf(outcomes) for beta in coefficients]
    return np.array([p * density for p, density in zip(proportions, densities, strict=True)])
