"""Test the columns for mutual independence, by permuting each column separately."""

import numpy as np
from scipy import sparse
from scipy.special import entr

from caretrail.analyses.subtypes import schema
from caretrail.analyses.subtypes.settings import MAX_NULL_CELLS, MIN_NULL_PATIENTS
from caretrail.analyses.subtypes.tree import Tree
from caretrail.arrays import Array
from caretrail.results.schema import ArrowTables, build_table
from caretrail.stats.factorize import factorize_rows
from caretrail.stats.null_reference import NULL_TEST_LEVEL, compare_with_null


def _sum_entropies(counts: Array, patient_count: int) -> float:
    """Return the summed entropy, in bits, of distributions with these counts, identically in any order."""
    frequencies = np.bincount(counts)
    return float((frequencies * entr(np.arange(len(frequencies)) / patient_count)).sum() / np.log(2))


def _sum_column_entropies(columns: Array) -> float:
    return _sum_entropies(np.concatenate([np.bincount(column) for column in columns]), columns.shape[1])


def compute_total_correlation(columns: Array) -> float:
    """Return the summed marginal entropies minus the joint entropy of [column, patient] levels, in bits.

    It is high where patients concentrate in few subtypes, whatever the order of the dependence.
    """
    patient_count = columns.shape[1]
    leaf_index, _ = factorize_rows(columns, patient_count)
    leaf_entropy = _sum_entropies(np.bincount(leaf_index), patient_count)
    return round(_sum_column_entropies(columns) - leaf_entropy, 10) + 0.0


def compute_pairwise_information(columns: Array) -> float:
    """Return the mutual information of the [column, patient] levels, summed over pairs of columns, in bits.

    It keeps its power with so many columns that almost every subtype has one patient.
    """
    column_count, patient_count = columns.shape
    level_counts = columns.max(axis=1) + 1
    indices = (columns.T + np.cumsum(level_counts) - level_counts).ravel()
    offsets = np.arange(patient_count + 1) * column_count
    indicators = sparse.csr_array((np.ones(len(indices), np.int64), indices, offsets))
    # The Burt table holds the contingency table of each ordered pair of columns, and of each with itself.
    burt_table = indicators.T @ indicators
    joint_entropy = _sum_entropies(burt_table.data, patient_count)
    information = ((2 * column_count - 1) * _sum_column_entropies(columns) - joint_entropy) / 2
    return round(information, 10) + 0.0


STATISTICS = {
    "total correlation": compute_total_correlation,
    "pairwise information": compute_pairwise_information,
}


def _sample_columns(tree: Tree, rng: np.random.Generator) -> Array:
    """Return the [column, patient] levels of a sample, identically for any order of rows and columns."""
    levels = tree.levels[:, np.argsort([split.name for split in tree.splits])]
    order = np.lexsort(levels.T)
    bounds = np.cumsum(tree.patient_counts[order])
    sample_size = min(bounds[-1], MAX_NULL_CELLS // len(tree.splits))
    patients = rng.choice(bounds[-1], sample_size, replace=False)
    return levels[order[bounds.searchsorted(patients, "right")]].T.astype(np.int64, order="C")


def build_null_table(tree: Tree, null_runs: int, seed: int) -> ArrowTables:
    """Compare each of `STATISTICS` with `null_runs` permutations, with Bonferroni's correction for both."""
    if len(tree.splits) < 2 or tree.patient_counts.sum() < MIN_NULL_PATIENTS:
        return build_table(schema.SUBTYPE_NULL, [])
    rng = np.random.default_rng(seed)
    columns = _sample_columns(tree, rng)
    null_values: dict[str, list[float]] = {name: [] for name in STATISTICS}
    for _ in range(null_runs):
        permuted = rng.permuted(columns, axis=1)
        for name, compute_statistic in STATISTICS.items():
            null_values[name].append(compute_statistic(permuted))
    level = NULL_TEST_LEVEL / len(STATISTICS)
    rows = []
    for name, compute_statistic in STATISTICS.items():
        comparison = compare_with_null(compute_statistic(columns), null_values[name], level)
        rows.append({"statistic": name, "patients": columns.shape[1], "level": level} | comparison._asdict())
    return build_table(schema.SUBTYPE_NULL, rows)
