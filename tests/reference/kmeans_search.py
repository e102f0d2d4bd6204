"""Hartigan's method and the k-means optimum, by recomputing every sum of squares. No caretrail imports."""

from itertools import product

import numpy as np


def compute_sum_of_squares(rows, weights, labels):
    total = 0.0
    for cluster in set(labels):
        is_member = labels == cluster
        centre = np.average(rows[is_member], axis=0, weights=weights[is_member])
        total += weights[is_member] @ ((rows[is_member] - centre) ** 2).sum(axis=1)
    return total


def apply_hartigan(rows, weights, labels, cluster_count):
    labels = labels.copy()
    while True:
        previous_labels = labels.copy()
        for row in range(len(rows)):
            if (labels == labels[row]).sum() > 1:
                trials = [np.where(np.arange(len(rows)) == row, k, labels) for k in range(cluster_count)]
                labels = min(trials, key=lambda trial: compute_sum_of_squares(rows, weights, trial))
        if np.array_equal(labels, previous_labels):
            return labels


def find_min_sum_of_squares(rows, weights, cluster_count):
    labelings = product(range(cluster_count), repeat=len(rows) - 1)
    return min(compute_sum_of_squares(rows, weights, np.array((0, *labels))) for labels in labelings)
