import doctest
from itertools import pairwise

import dtaidistance.dtw
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caretrail import InputError, dtw_matrix, dtw_path
from caretrail.analyses.trajectories.clustering import dtw
from tests.reference import trajectories as reference

SEQUENCES = st.lists(st.integers(-1000, 1000), min_size=1, max_size=24)


def compute_reference_matrix(sequences):
    return [[reference.compute_dtw(x, y) for y in sequences] for x in sequences]


def test_distance_equals_the_papers_example():
    assert dtw_matrix([[491, 466, 519, 494, 162, 280, 410, 428, 402], [491, 519, 162, 428]])[0, 1] == 16_174


def test_docstring_examples_pass():
    outcome = doctest.testmod(dtw)
    assert outcome.attempted
    assert not outcome.failed


@given(st.lists(SEQUENCES, min_size=1, max_size=8))
def test_matrix_equals_the_recurrence(sequences):
    assert dtw_matrix(sequences).tolist() == compute_reference_matrix(sequences)


@pytest.mark.parametrize(("count", "min_length", "max_length"), [(1500, 1, 6), (700, 8, 30)])
def test_matrix_equals_dtaidistance_across_tiles(count, min_length, max_length):
    rng = np.random.default_rng(count)
    sequences = [rng.integers(1, 1000, rng.integers(min_length, max_length + 1)) for _ in range(count)]
    floats = [sequence.astype(float) for sequence in sequences]
    expected = dtaidistance.dtw.distance_matrix_fast(floats, use_pruning=False) ** 2
    assert np.array_equal(dtw_matrix(sequences), np.rint(expected))


@pytest.mark.parametrize("max_value", [18_918, 18_919, 46_341, 10**9])
def test_large_values_do_not_overflow(max_value):
    sequences = [[0] * 6, [max_value] * 6, [max_value], [0, max_value, 0, max_value, 0]]
    assert dtw_matrix(sequences).tolist() == compute_reference_matrix(sequences)


def test_narrow_types_do_not_wrap():
    assert dtw_matrix(np.array([[-128], [127]], np.int8))[0, 1] == 255**2


@given(SEQUENCES, SEQUENCES)
def test_path_is_a_valid_warping_whose_cost_is_the_distance(x, y):
    distance, path, accumulated = dtw_path(x, y)
    assert distance == reference.compute_dtw(x, y) == accumulated[-1, -1]
    assert distance == sum((x[n] - y[m]) ** 2 for n, m in path)
    assert (path[0], path[-1]) == ((0, 0), (len(x) - 1, len(y) - 1))
    assert {(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(path)} <= {(0, 1), (1, 0), (1, 1)}


def test_empty_input_gives_empty_matrix():
    assert dtw_matrix([]).shape == (0, 0)


@pytest.mark.parametrize(
    ("sequences", "message"),
    [
        ([[1], []], "Sequence 1 is empty"),
        ([[1.5], [2]], "integers"),
        ([[float("nan")], [2]], "integers"),
        ([["428"], ["410"]], "integers"),
        ([1, 2], "integers"),
        ([[0], [2**40]], "overflow"),
        ([[1]] * 1_000_000, "matrix needs"),
    ],
)
def test_invalid_sequences_are_rejected(sequences, message):
    with pytest.raises(InputError, match=message):
        dtw_matrix(sequences)


@pytest.mark.parametrize(
    ("dtype", "sequences"),
    [
        (np.float32, [[-3, 16777214], [3, 5]]),
        (np.float16, [[-3, 2046], [3, 5]]),
        (np.int8, [[-128, 127], [3, 5]]),
        (np.uint8, [[0, 255], [3, 5]]),
    ],
)
def test_narrow_types_give_the_distances_of_integers(dtype, sequences):
    expected = (sequences[0][0] - 3) ** 2 + (sequences[0][1] - 5) ** 2
    assert dtw_matrix(np.array(sequences, dtype))[0, 1] == expected
    assert dtw_path(*np.array(sequences, dtype)).distance == expected
