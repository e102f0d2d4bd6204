"""Consensus clustering (Monti et al. 2003) of an integer distance matrix, as in ConsensusClusterPlus.

For k-means, each row of a subsample's distance matrix is a point. Integer distances keep every inner product
exact, so no result depends on the order of summation in BLAS.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from threadpoolctl import threadpool_limits

from caretrail.arrays import Array, map_in_threads
from caretrail.clustering.agreement import compute_agreement
from caretrail.clustering.profiles import renumber_by_size
from caretrail.clustering.ward import cut_merges
from caretrail.kernels.consensus import (
    copy_submatrix,
    fill_consensus_distances,
    fit_gram_kmeans,
    select_greedy_seeds,
)
from caretrail.kernels.ward import label_components, link_ward_matrix

_CANDIDATES_PER_CENTRE = 4
_PERFECT_STABILITY = 0.995

GramFunction = Callable[[Array], Array]


@dataclass(frozen=True)
class ConsensusPlan:
    """The parameters of a consensus run. Every k, algorithm and distance uses the same subsamples."""

    ks: Sequence[int]
    subsample_count: int
    subsample_share: float
    start_count: int
    seed: int

    def draw_subsample(self, item_count: int, subsample_index: int) -> tuple[Array, np.random.Generator]:
        """Return the sorted items of one subsample, and the generator for clustering them."""
        rng = np.random.default_rng([self.seed, 1, subsample_index])
        return np.sort(rng.permutation(item_count)[: int(self.subsample_share * item_count + 1e-9)]), rng


class Consensus(NamedTuple):
    """The consensus for one k.

    `labels` are numbered from 1 by descending size. `leaf_order` is the items' order in the dendrogram.
    `runs` is [item, subsample], with 0 where the item was not drawn.
    """

    labels: Array
    leaf_order: Array
    runs: Array
    scores: dict[str, float]


def _take_submatrix(matrix: Array, rows: Array, columns: Array) -> Array:
    # NumPy allocates the output because it requests huge pages, which numba does not.
    submatrix = np.empty((len(rows), len(columns)), matrix.dtype)
    copy_submatrix(matrix, rows, columns, submatrix)
    return submatrix


def build_gram_function(distances: Array) -> GramFunction:
    """Return a function from a subsample's items to the Gram matrix of their rows of `distances`.

    It subtracts the contribution of the omitted columns from the full Gram matrix, which is computed once.
    """
    is_exact_in_float32 = len(distances) * float(distances.max()) ** 2 < 2**24
    points: Array = distances.astype(np.float32 if is_exact_in_float32 else np.float64)
    full_gram = points @ points.T

    def compute_gram(items: Array) -> Array:
        omitted_columns = _take_submatrix(points, items, np.setdiff1d(np.arange(len(points)), items))
        gram = _take_submatrix(full_gram, items, items)
        gram -= omitted_columns @ omitted_columns.T
        return gram

    return compute_gram


def draw_initial_centres(gram: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the indices of `k` initial centres, by greedy k-means++."""
    return select_greedy_seeds(gram, gram.diagonal().astype(float), rng.random((k, _CANDIDATES_PER_CENTRE)))


def _run_kmeans(
    compute_gram: GramFunction, plan: ConsensusPlan, items: Array, rng: np.random.Generator
) -> list[Array]:
    gram = compute_gram(items)
    squared_norms = gram.diagonal().astype(float)
    labelings = []
    for k in plan.ks:
        fits = (
            fit_gram_kmeans(gram, squared_norms, draw_initial_centres(gram, k, rng))
            for _ in range(plan.start_count)
        )
        labels, _inertia = min(fits, key=itemgetter(1))
        labelings.append(labels)
    return labelings


def _run_ward(
    squared_distances: Array, plan: ConsensusPlan, items: Array, rng: np.random.Generator
) -> list[Array]:
    pairs, costs = link_ward_matrix(_take_submatrix(squared_distances, items, items))
    return [cut_merges(pairs, costs, k) for k in plan.ks]


def cluster_subsamples(distances: Array, algorithm: str, plan: ConsensusPlan) -> Array:
    """Return labels from 1 as [k, item, subsample], with 0 where the item was not drawn."""
    if algorithm == "kmeans":
        cluster_items = partial(_run_kmeans, build_gram_function(distances))
    else:
        cluster_items = partial(_run_ward, np.square(distances, dtype=float))
    runs = np.zeros((len(plan.ks), len(distances), plan.subsample_count), np.uint8)

    def run_subsample(subsample_index: int) -> None:
        items, rng = plan.draw_subsample(len(distances), subsample_index)
        runs[:, items, subsample_index] = np.add(cluster_items(plan, items, rng), 1)

    with threadpool_limits(1):  # The subsamples already use every core.
        map_in_threads(run_subsample, range(plan.subsample_count))
    return runs


def compute_consensus(runs: Array, k: int) -> Consensus:
    """Cluster the items of `runs` by average linkage on 1 - M, where M is the consensus matrix.

    Each run is scored against the consensus labels of the items that it contains.
    """
    item_count = len(runs)
    condensed_distances = np.empty(item_count * (item_count - 1) // 2)
    histogram = fill_consensus_distances(runs, condensed_distances)
    cdf = np.cumsum(histogram) / histogram.sum()  # cdf[i] is the share of pairs with M <= i / 100.
    tree = linkage(condensed_distances, "average")
    # Each merge links its two children, and the first child to the node that the merge creates.
    children = tree[: item_count - k, :2].astype(np.int64)
    parent_edges = np.column_stack([children[:, 0], item_count + np.arange(item_count - k)])
    components = label_components(np.vstack([children, parent_edges]), 2 * item_count - k)
    labels = renumber_by_size(components[:item_count], np.ones(item_count))
    ari, nmi = compute_agreement(runs, labels)
    scores: dict[str, float] = {
        "ari": ari.mean(),
        "ari_sd": ari.std(),
        "nmi": nmi.mean(),
        "nmi_sd": nmi.std(),
    }
    scores |= {"pac": cdf[90] - cdf[10], "area": cdf[1:].mean()}
    return Consensus(labels, leaves_list(tree), runs, scores)


def run_consensus_clustering(distances: Array, algorithm: str, plan: ConsensusPlan) -> dict[int, Consensus]:
    """Return the consensus for each k in `plan`. `algorithm` is "kmeans" or "ward"."""
    runs_by_k = dict(zip(plan.ks, cluster_subsamples(distances, algorithm, plan), strict=True))
    results = map_in_threads(lambda k: compute_consensus(runs_by_k[k], k), plan.ks)
    return dict(zip(plan.ks, results, strict=True))


def find_elbow(stability: dict[int, float]) -> int:
    """Return the last k before `stability` drops.

    That is the largest perfectly stable k. If there is none, it is the largest k within 0.02 of the maximum,
    or a later k within 0.1 of it, if the decrease after that k is at least three times the one before.
    """
    max_score = max(stability.values())
    if max_score >= _PERFECT_STABILITY:
        return max(k for k, score in stability.items() if score >= _PERFECT_STABILITY)
    k = max(k for k, score in stability.items() if score >= max_score - 0.02)
    while k + 1 in stability and k + 2 in stability and stability[k + 1] >= max_score - 0.1:
        if stability[k + 1] - stability[k + 2] < 3 * (stability[k] - stability[k + 1]):
            break
        k += 1
    return k


def compute_consensus_matrix(runs: Array, order: Array, bin_count: int) -> Array:
    """Return the consensus matrix with its items in `order`, aggregated to `bin_count` × `bin_count`."""
    bin_starts = np.arange(bin_count) * len(order) // bin_count
    ordered_runs = runs[order]
    indicators = np.hstack([ordered_runs == label for label in range(1, int(runs.max()) + 1)])
    member_counts = np.add.reduceat(indicators, bin_starts, dtype=float)
    drawn_counts = np.add.reduceat(ordered_runs > 0, bin_starts, dtype=float)
    return member_counts @ member_counts.T / np.maximum(drawn_counts @ drawn_counts.T, 1)
