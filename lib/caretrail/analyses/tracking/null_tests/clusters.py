"""Test whether an age's patients have more distinct drug compositions than shuffled counts do.

The statistic is the variance of the cosine similarity over all pairs of patients: clusters make pairs either
similar or dissimilar. The clusters' silhouette is not used, because it needs a refit for each shuffle and is
low for well-separated groups once MCL adds a few clusters of outliers.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from caretrail.analyses.tracking.cohort.panel import AgeGroup
from caretrail.analyses.tracking.settings import MAX_NULL_PATIENTS
from caretrail.arrays import Array
from caretrail.clustering.profiles import get_csr_arrays, get_row_indices, replace_csr_values
from caretrail.kernels.count_shuffle import trade_entries
from caretrail.stats.null_reference import NullComparison, compare_with_null

_MAX_PRESCRIPTIONS = 100_000
_TRADE_ROUNDS = 12
_RANDOM_STREAM = 3


def compute_similarity_variance(counts: sparse.csr_array) -> float:
    """Return the variance of the cosine over pairs of distinct rows, none of which may be empty.

    With U the normalised rows, the squares of U Uᵀ sum to those of Uᵀ U, which is only [drug, drug].
    """
    row_count = counts.shape[0]
    pair_count = row_count * (row_count - 1)
    norms = np.sqrt(np.add.reduceat(counts.data**2, counts.indptr[:-1]))
    directions = replace_csr_values(counts, counts.data / norms[get_row_indices(counts)])
    column_sums = np.bincount(directions.indices, directions.data)
    gram = directions.T @ directions
    mean = ((column_sums**2).sum() - row_count) / pair_count
    mean_square = ((gram.data**2).sum() - row_count) / pair_count
    # Rounding makes shuffles that only reorder the patients tie exactly.
    return round(max(float(mean_square - mean**2), 0.0), 10)


def shuffle_drugs(counts: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Make the drugs independent, keeping each drug's counts and each patient's number of drugs.

    Permuting each column would be biased. Only patients with a prescription are clustered, and that
    selection makes independent drugs negatively correlated.
    """
    offsets, columns, values = get_csr_arrays(counts.copy())
    orders = np.array([rng.permutation(counts.shape[0]) for _ in range(_TRADE_ROUNDS)])
    uniform_samples = rng.random((_TRADE_ROUNDS, counts.nnz))
    trade_entries((offsets, columns, values), counts.shape[1], orders, uniform_samples)
    return sparse.csr_array((values, columns, offsets), counts.shape)


def shuffle_prescriptions(counts: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """Permute single prescriptions between patients, keeping each patient's and each drug's total."""
    repeats = counts.data.astype(np.int64)
    columns = rng.permutation(np.repeat(counts.indices, repeats))
    offsets = np.append(0, np.cumsum(repeats))[counts.indptr]
    # By column, the rows are already in order, so duplicates are summed without a sort.
    shuffled = sparse.csr_array((np.ones(len(columns)), columns, offsets), counts.shape).tocsc()
    shuffled.sum_duplicates()
    return shuffled.tocsr()


_SHUFFLES: dict[str, Callable[[sparse.csr_array, np.random.Generator], sparse.csr_array]] = {
    "independent drugs": shuffle_drugs,
    "one mix": shuffle_prescriptions,
}


def _sample_counts(group: AgeGroup, rng: np.random.Generator) -> sparse.csr_array:
    """Return up to `MAX_NULL_PATIENTS` rows, with counts in a unit that bounds the cost of shuffling them."""
    profile_index: Array = rng.permutation(np.sort(group.profile_index))[:MAX_NULL_PATIENTS]
    counts = group.profiles.matrix[profile_index].astype(float)
    unit = np.ceil(counts.data.sum() / _MAX_PRESCRIPTIONS)
    return replace_csr_values(counts, np.ceil(counts.data / unit))


def compare_age_with_nulls(
    group: AgeGroup, null_runs: int, seed: int, level: float
) -> dict[str, NullComparison]:
    """Compare a sample of the age's patients with `null_runs` of each of `_SHUFFLES`, by its name."""
    rng = np.random.default_rng([seed, _RANDOM_STREAM, group.age])
    counts = _sample_counts(group, rng)
    observed = compute_similarity_variance(counts)
    comparisons = {}
    for name, shuffle in _SHUFFLES.items():
        null_values = [compute_similarity_variance(shuffle(counts, rng)) for _ in range(null_runs)]
        comparisons[name] = compare_with_null(observed, null_values, level)
    return comparisons
