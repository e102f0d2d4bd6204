"""The statistics and null spaces of tracking and subtypes, from their definitions. No caretrail imports."""

from collections import Counter
from itertools import combinations, permutations, product
from math import log2

import numpy as np


def compute_similarity_variance(counts):
    return np.var([x @ y / np.sqrt((x @ x) * (y @ y)) for x, y in combinations(counts, 2)])


def list_drug_shuffles(counts):
    """Return every matrix with each column's values and each row's number of nonzero entries."""
    column_orders = [set(permutations(column)) for column in counts.T.tolist()]
    matrices = (np.transpose(columns) for columns in product(*column_orders))
    entry_counts = np.count_nonzero(counts, axis=1)
    return [matrix for matrix in matrices if np.array_equal(np.count_nonzero(matrix, axis=1), entry_counts)]


def compute_entropy(values):
    return -sum(count / len(values) * log2(count / len(values)) for count in Counter(values).values())


def compute_total_correlation(columns):
    return sum(map(compute_entropy, columns)) - compute_entropy(list(zip(*columns, strict=True)))


def compute_pairwise_information(columns):
    return sum(compute_total_correlation(pair) for pair in combinations(columns, 2))
