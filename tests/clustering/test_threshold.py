from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caretrail.clustering.threshold import Sequences, cluster_by_threshold
from tests.reference import trajectories as reference

# A small alphabet makes ties common.
SYMBOL_LISTS = st.lists(st.lists(st.integers(0, 7), min_size=2, max_size=4), min_size=1, max_size=40)
THRESHOLDS = st.sampled_from([0.5, 1, 2, 4.5, 9, 20, 1e12])


def pad_rows(rows):
    return np.array([row + [-1] * (6 - len(row)) for row in rows])


def build_sequences(rows) -> Sequences:
    return Sequences.from_numbers(pad_rows(rows), np.arange(max(map(max, rows)) + 1))


def compute_expected_labels(rows, threshold, *dtw_arguments):
    def compute_distance(first, second):
        return reference.compute_dtw(rows[first], rows[second], *dtw_arguments)

    return [label - 1 for label in reference.cluster_by_threshold(len(rows), compute_distance, threshold)]


def cluster_in_blocks(sequences: Sequences, threshold, boundaries):
    labels = np.empty(len(sequences), np.int64)
    for start, stop in pairwise([0, *boundaries, len(sequences)]):
        hints = sequences.compute_hints(threshold, labels[:start], start, stop)
        sequences.assign_labels(threshold, labels, start, stop, hints)
    return labels.tolist()


def test_lower_bound_is_recomputed_when_cluster_grows_within_block():
    """The mean distance of (145, 200) is 2,025 to {(100, 200)}, and 1,037 once (138, 200) is added."""
    assert cluster_in_blocks(build_sequences([[100, 200], [138, 200], [145, 200]]), 1500, [1]) == [0, 0, 0]
    assert cluster_in_blocks(build_sequences([[100, 200], [145, 200]]), 1500, [1]) == [0, 1]


def test_threshold_is_exclusive():
    assert cluster_by_threshold(build_sequences([[10, 50], [20, 50]]), 100).tolist() == [0, 1]
    assert cluster_by_threshold(build_sequences([[10, 50], [20, 50]]), 100.001).tolist() == [0, 0]


def test_tie_selects_earliest_cluster():
    assert cluster_by_threshold(build_sequences([[30, 50], [10, 50], [20, 50]]), 200).tolist() == [0, 1, 0]


@given(SYMBOL_LISTS, THRESHOLDS)
def test_labels_match_reference(rows, threshold):
    actual = cluster_by_threshold(build_sequences(rows), threshold)
    assert actual.tolist() == compute_expected_labels(rows, threshold)


@given(SYMBOL_LISTS, THRESHOLDS, st.integers(0, 99))
def test_labels_match_reference_with_arbitrary_costs(rows, threshold, seed):
    costs = np.triu(np.random.default_rng(seed).integers(0, 9, (8, 8)), 1)
    costs += costs.T
    expected = compute_expected_labels(rows, threshold, lambda first, second: int(costs[first, second]))
    assert cluster_by_threshold(Sequences.from_costs(pad_rows(rows), costs), threshold).tolist() == expected


@pytest.mark.parametrize("threshold", [40, 120, 400])
def test_hints_do_not_change_labels(threshold):
    rng = np.random.default_rng(threshold)
    rows = [rng.integers(0, 20, rng.integers(2, 7)).tolist() for _ in range(400)]
    sequences = build_sequences(rows)
    expected = compute_expected_labels(rows, threshold)
    assert len(sequences.compute_hints(threshold, np.array(expected[:200]), 200, 400)) > 50
    assert cluster_in_blocks(sequences, threshold, [50, 51, 200, 330]) == expected


def test_distance_estimate_distinguishes_one_large_cluster_from_many_small_clusters():
    sequences = Sequences.from_numbers(np.random.default_rng(0).integers(0, 30, (200_000, 4)), np.arange(30))
    assert sequences.exceeds_distance_limit(10**10, 1500)
    assert not sequences.exceeds_distance_limit(10**10, 20)
