import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from caretrail.stats.rand_index import compute_adjusted_rand_index


@pytest.mark.parametrize(
    ("labels", "other_labels"),
    [
        ([0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 2]),
        ([0, 0, 1, 1], [0, 1, 0, 1]),
        ([0, 0, 0], [0, 0, 0]),
        ([0, 1, 2], [2, 1, 0]),
        ([0], [0]),
    ],
)
def test_index_from_nonempty_cells_matches_scikit_learn(labels, other_labels):
    _, cell_counts = np.unique([labels, other_labels], axis=1, return_counts=True)
    actual = compute_adjusted_rand_index(cell_counts, np.bincount(labels), np.bincount(other_labels))
    assert actual == pytest.approx(adjusted_rand_score(labels, other_labels))


def test_leading_axis_indexes_separate_tables():
    tables = np.array([[[2, 0], [0, 2]], [[1, 1], [1, 1]]])
    actual = compute_adjusted_rand_index(tables.reshape(2, -1), tables.sum(axis=2), tables.sum(axis=1))
    assert actual == pytest.approx([1, -0.5])
