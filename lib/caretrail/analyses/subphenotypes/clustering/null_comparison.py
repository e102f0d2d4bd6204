"""Compare the separation of the subphenotypes with that of stays from one distribution.

Stability cannot make this comparison, because a cut through a continuum is stable too. There are two null
references, and each keeps every feature's prevalence in every slot. `permuted` keeps each feature's
autocorrelation exactly, but no dependence between features. `continuum` keeps approximately all pairwise
dependence, in one latent normal distribution. Structure must exceed both, so the test is valid if either is.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy.linalg import eigh
from threadpoolctl import threadpool_limits

from caretrail.analyses.subphenotypes.distances.levenshtein import MldCalculator
from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.arrays import Array, map_in_threads
from caretrail.clustering.consensus import draw_initial_centres
from caretrail.kernels.consensus import fit_gram_kmeans
from caretrail.reporting.released_table import Row
from caretrail.stats.gaussian_copula import GaussianCopula
from caretrail.stats.null_reference import NULL_TEST_LEVEL, compare_with_null

_MIN_SAMPLE_SIZE = 400
_MAX_SAMPLE_SIZE = 1000
_MAX_NULL_CELLS = 600
"""The copula has a correlation for each pair of cells, where a cell is one feature in one slot."""
_KMEANS_STARTS = 3
_MIN_WITHIN_SHARE = 1e-6
_NULL_STREAM = 2  # Streams 0 and 1 of the seed draw the cohort's sample and the consensus's subsamples.


def get_null_sample_size(clustered_count: int) -> int:
    """Return a quarter of the clustered stays, within bounds, which costs a small share of the consensus."""
    return min(clustered_count, int(np.clip(clustered_count // 4, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE)))


def compute_separations(distances: Array, ks: Sequence[int], rng: np.random.Generator) -> list[float]:
    """Return log(total / within-cluster sum of squares) of k-means for each k in `ks`.

    The points are the rows of `distances`, projected on their first k - 1 principal components. Those span
    the means of k separate clusters. The other components would only measure how well a null fits the noise.
    """
    points = distances - distances.mean(axis=0)
    size = len(points)
    eigenvalues, eigenvectors = eigh(points @ points.T, subset_by_index=[size - max(ks) + 1, size - 1])
    components = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, ::-1]
    separations = []
    for k in ks:
        projected = np.ascontiguousarray(components[:, : k - 1])
        gram = projected @ projected.T
        norms = gram.diagonal().copy()
        inertia = min(
            fit_gram_kmeans(gram, norms, draw_initial_centres(gram, k, rng))[1] for _ in range(_KMEANS_STARTS)
        )
        total = norms.sum()
        within_share = inertia / total if total > 0 else 1.0
        separations.append(float(-np.log(max(within_share, _MIN_WITHIN_SHARE))))
    return separations


def permute_features(levels: Array, rng: np.random.Generator) -> Array:
    """Permute the stays of [stay, slot, feature] independently for each feature."""
    return np.stack([rng.permutation(feature) for feature in np.moveaxis(levels, 2, 0)], axis=2)


def _build_null_samplers(levels: Array) -> dict[str, Callable[[np.random.Generator], Array]]:
    copula = GaussianCopula.from_levels(levels.reshape(len(levels), -1))
    samplers: dict[str, Callable[[np.random.Generator], Array]] = {
        "continuum": lambda rng: copula.draw_levels(rng).reshape(levels.shape)
    }
    varying_feature_count = np.ptp(levels, axis=0).any(axis=0).sum()
    if varying_feature_count > 1:  # Permuting a single feature only reorders the stays.
        samplers["permuted"] = partial(permute_features, levels)
    return samplers


def compare_subphenotypes_with_null(
    sample: Sequences, costs: Array, threshold: float, ks: Sequence[int], null_runs: int, seed: int
) -> list[Row]:
    """Return a row of `subphenotype_null` for each null reference and each k in `ks`.

    The level is divided by the number of `ks`, because the reported k was chosen among them on these data.
    """
    if not ks:
        return []
    levels = sample.slots[sample.symbols]
    stay_count, slot_count, feature_count = levels.shape
    slot_step = -(-slot_count * feature_count // _MAX_NULL_CELLS)
    levels = levels[:, ::slot_step]
    level = NULL_TEST_LEVEL / len(ks)

    def measure_run(draw_levels: Callable[[np.random.Generator], Array], run: int) -> list[float]:
        rng = np.random.default_rng([seed, _NULL_STREAM, run])
        distances = MldCalculator(Sequences.from_levels(draw_levels(rng)), costs, threshold).compute_matrix()
        return compute_separations(distances, ks, rng)

    rows = []
    with threadpool_limits(1):  # The runs already use all cores, and BLAS threads could change last digits.
        observed = measure_run(lambda _: levels, 0)
        for reference, sampler in _build_null_samplers(levels).items():
            null_values = map_in_threads(partial(measure_run, sampler), range(1, null_runs + 1))
            for index, k in enumerate(ks):
                comparison = compare_with_null(observed[index], [run[index] for run in null_values], level)
                design = {"reference": reference, "k": k, "stays": stay_count, "slot_step": slot_step}
                rows.append(design | comparison._asdict() | {"level": level})
    return rows
