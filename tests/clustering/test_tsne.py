import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.manifold import TSNE, trustworthiness

from caretrail.clustering.tsne import compute_affinities, compute_tsne_embedding
from caretrail.kernels.tsne import compute_forces


def compute_student_weights(embedding):
    return (1 - np.eye(len(embedding))) / (1 + cdist(embedding, embedding, "sqeuclidean"))


def test_forces_match_published_gradient():
    rng = np.random.default_rng(0)
    affinities = compute_affinities(rng.normal(size=(300, 4)), 10)
    assert affinities.sum() == pytest.approx(1)
    embedding = rng.normal(0, 3, (300, 2))
    weights = compute_student_weights(embedding)
    coefficients = (affinities.toarray() - weights / weights.sum()) * weights
    expected = (coefficients[:, :, None] * (embedding[:, None] - embedding)).sum(axis=1)
    x, y = embedding.T.astype(np.float32, order="C")
    structure = (affinities.indptr.astype(np.uint32), affinities.indices.astype(np.uint32))
    sums = compute_forces(x, y, *structure, affinities.data.astype(np.float32), 0, 300)
    np.testing.assert_allclose((sums[:2] - sums[2:4] / sums[4].sum()).T, expected, atol=1e-7)


@pytest.mark.slow
def test_embedding_matches_scikit_learn_in_quality_and_is_independent_of_cpu_count(monkeypatch):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(600, 5)) + 3 * rng.integers(0, 2, (600, 5))
    actual = compute_tsne_embedding(points, 30)
    expected = TSNE(random_state=0).fit(points)
    affinities = compute_affinities(points, 30).tocoo()
    weights = compute_student_weights(actual)
    ratios = affinities.data * weights.sum() / weights[affinities.row, affinities.col]
    assert affinities.data @ np.log(ratios) == pytest.approx(expected.kl_divergence_, rel=0.06)
    assert trustworthiness(points, actual) > trustworthiness(points, expected.embedding_) - 0.005
    monkeypatch.setattr("caretrail.clustering.tsne.get_cpu_count", lambda: 1)
    assert np.array_equal(compute_tsne_embedding(points, 30), actual)


def test_embedding_is_finite_with_many_duplicate_points():
    assert np.isfinite(compute_tsne_embedding(np.repeat([[0.0, 0], [1, 0], [0, 5]], 120, axis=0), 30)).all()
