import numpy as np
import pytest
from scipy import stats

from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE, compare_with_null


def test_p_value_equals_two_sample_t_test_with_one_observation():
    null_values = [0.21, 0.25, 0.19, 0.23, 0.22]
    expected = stats.ttest_ind([0.4], null_values, alternative="greater").pvalue
    actual = compare_with_null(0.4, null_values)
    assert actual.p_value == pytest.approx(expected)
    assert actual.verdict == STRUCTURE


def test_false_positive_rate_is_at_most_the_level():
    samples = np.random.default_rng(0).normal(size=(3000, 6))
    verdicts = [compare_with_null(sample[0], sample[1:]).verdict for sample in samples]
    assert verdicts.count(STRUCTURE) / len(verdicts) < 0.015


@pytest.mark.parametrize(
    ("observed", "expected"), [(0.3, NO_STRUCTURE), (0.1 + 0.2, NO_STRUCTURE), (0.4, STRUCTURE)]
)
def test_constant_null_values_are_compared_by_rank(observed, expected):
    assert compare_with_null(observed, [0.3, 0.3, 0.3]).verdict == expected
