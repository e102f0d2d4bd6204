import numpy as np
import pytest
from sklearn import metrics

from caretrail import InputError, silhouette_samples
from tests.prescriptions import draw_drug_counts


@pytest.mark.parametrize("seed", range(6))
def test_silhouettes_match_scikit_learn_with_split_duplicates_singletons_and_zero_rows(seed):
    rng = np.random.default_rng(seed)
    counts = draw_drug_counts(seed, 900, drug_count=2 + 2 * seed) if seed else rng.normal(size=(600, 5))
    labels = np.where(rng.random(len(counts)) < 0.7, counts.argmax(axis=1), rng.geometric(0.3, len(counts)))
    counts[:5] = 0
    labels[-1] = -7
    expected = metrics.silhouette_samples(counts, labels)
    np.testing.assert_allclose(silhouette_samples(counts, labels), expected, atol=1e-9)


@pytest.mark.parametrize("value", [0, 3])
def test_identical_patients_score_zero(value):
    assert silhouette_samples(np.full((4, 2), value), [1, 1, 2, 2]).tolist() == [0] * 4


@pytest.mark.parametrize(
    ("labels", "message"), [([1, 1], "two or more clusters"), ([1, 2, 3], "2 rows"), (["a", None], "missing")]
)
def test_invalid_labels_raise_input_error(labels, message):
    with pytest.raises(InputError, match=message):
        silhouette_samples([[1], [2]], labels)
