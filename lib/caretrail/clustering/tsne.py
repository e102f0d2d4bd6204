"""Two-dimensional t-SNE, with scikit-learn's affinities and update rule, and an exact gradient."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from caretrail.arrays import Array, get_cpu_count
from caretrail.kernels.tsne import compute_forces

_PHASES = ((250, 12, 0.5), (500, 1, 0.8))  # Each is (iteration count, exaggeration, momentum).
_BISECTION_STEPS = 40
_POINTS_PER_THREAD = 500


def compute_affinities(points: Array, perplexity: float) -> sparse.csr_array:
    """Return the symmetric probabilities p_ij over each point's 3 × `perplexity` nearest neighbours."""
    point_count = len(points)
    perplexity = min(perplexity, (point_count - 1) / 3)
    distances, neighbours = KDTree(points).query(points, min(point_count, int(3 * perplexity) + 2))
    is_other = neighbours != np.arange(point_count)[:, None]
    is_other[is_other.all(axis=1), -1] = False  # A point with many duplicates may be absent from its result.
    squared_distances = distances[is_other].reshape(point_count, -1) ** 2
    squared_distances -= squared_distances[:, :1]
    # Bisect on each point's log(1 / 2σ²) until its entropy is log(perplexity).
    lower = np.full((point_count, 1), -20.0)
    upper = np.full((point_count, 1), 20.0)
    for _ in range(_BISECTION_STEPS):
        midpoint = (lower + upper) / 2
        energies = np.exp(midpoint) * squared_distances
        weights = np.exp(-energies)
        totals = weights.sum(axis=1, keepdims=True)
        entropies = np.log(totals) + (weights * energies).sum(axis=1, keepdims=True) / totals
        is_too_wide = entropies > np.log(perplexity)
        lower = np.where(is_too_wide, midpoint, lower)
        upper = np.where(is_too_wide, upper, midpoint)
    entries = (np.nonzero(is_other)[0], neighbours[is_other])
    conditional = sparse.csr_array(((weights / totals).ravel(), entries), (point_count, point_count))
    return (conditional + conditional.T) / (2 * point_count)


def _initialise_embedding(points: Array) -> Array:
    """Return the first two principal components as [axis, point], with deterministic signs."""
    centred = points - points.mean(axis=0)
    axes = np.linalg.eigh(np.cov(centred.T))[1][:, :-3:-1]
    axes *= np.sign(axes[(np.abs(axes) > 0.01).argmax(axis=0), [0, 1]])
    components = (centred @ axes).T
    return np.ascontiguousarray(1e-4 * components / components[0].std(), np.float32)


def compute_tsne_embedding(points: Array, perplexity: float) -> Array:
    """Embed [point, dimension] as [point, 2]. The result is deterministic."""
    affinities = compute_affinities(points, perplexity)
    embedding = _initialise_embedding(points)
    sum_row_forces = partial(
        compute_forces,
        embedding[0],  # These rows are views, so they reflect the in-place updates below.
        embedding[1],
        affinities.indptr.astype(np.uint32),
        affinities.indices.astype(np.uint32),
        affinities.data.astype(np.float32),
    )
    thread_count = min(get_cpu_count(), len(points) // _POINTS_PER_THREAD + 1)
    bounds = np.linspace(0, len(points), thread_count + 1).astype(int)
    with ThreadPoolExecutor(thread_count) as pool:
        for iteration_count, exaggeration, momentum in _PHASES:
            # This is the rate of Belkina et al. (2019). It includes the gradient's factor of 4.
            learning_rate = max(len(points) / exaggeration, 200)
            update = np.zeros_like(embedding)
            gains = np.ones_like(embedding)
            for _ in range(iteration_count):
                sums = np.hstack(list(pool.map(sum_row_forces, bounds[:-1], bounds[1:])))
                gradient = exaggeration * sums[:2] - sums[2:4] / sums[4].sum()
                gains = np.where(update * gradient < 0, gains + 0.2, gains * 0.8).clip(0.01)
                update = momentum * update - learning_rate * gains * gradient
                embedding += update
    return embedding.T.astype(float)
