import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact

from caretrail.kernels.fisher import compute_fisher_log10_p


def compute_log10_p(table, alternative):
    (both, only_a), (only_b, neither) = table
    counts = (np.array([count]) for count in (both, both + only_a, both + only_b))
    return compute_fisher_log10_p(*counts, both + only_a + only_b + neither, alternative == "two-sided")[0]


@pytest.mark.parametrize("alternative", ["greater", "two-sided"])
@given(cells=st.tuples(*[st.integers(0, 12) | st.integers(0, 300)] * 4))
def test_p_value_equals_scipy(cells, alternative):
    table = [cells[:2], cells[2:]]
    expected = fisher_exact(table, alternative=alternative).pvalue
    assert compute_log10_p(table, alternative) == pytest.approx(math.log10(expected), abs=1e-9)


@pytest.mark.parametrize("alternative", ["greater", "two-sided"])
def test_p_value_equals_scipy_for_counts_in_millions(alternative):
    table = [[5829225, 5692693], [5760959, 5760959]]
    expected = fisher_exact(table, alternative=alternative).pvalue
    assert compute_log10_p(table, alternative) == pytest.approx(math.log10(expected), abs=1e-6)


def test_p_value_is_accurate_far_below_smallest_float():
    both, a, b, n = 1500, 2000, 2500, 40_000
    tail_count = sum(math.comb(a, k) * math.comb(n - a, b - k) for k in range(both, a + 1))
    expected = math.log10(tail_count) - math.log10(math.comb(n, b))
    assert expected < -1000
    table = [[both, a - both], [b - both, n - a - b + both]]
    assert compute_log10_p(table, "greater") == pytest.approx(expected, abs=1e-8)
