"""Time `dtw_matrix` and threshold clustering against dtaidistance, in one process.

The sequences are the first 10,245 clustered trajectories of men among 643,358 simulated patients.
"""

import tempfile

import numpy as np
from dtaidistance import dtw

import caretrail
from caretrail.clustering.threshold import Sequences, cluster_by_threshold
from tests.benchmarks.measurement import print_comparison, time_call

PAPER_TRAJECTORY_COUNT = 10_245


def cluster_with_numpy(matrix, threshold):
    """Apply the paper's assignment rule to the peer's full matrix, vectorised over clusters."""
    labels = np.zeros(len(matrix), int)
    sizes = np.zeros(len(matrix))
    sizes[0] = 1
    cluster_count = 1
    for row in range(1, len(matrix)):
        sums = np.bincount(labels[:row], np.rint(matrix[row, :row] ** 2), cluster_count)
        means = sums / sizes[:cluster_count]
        labels[row] = means.argmin() if means.min() < threshold else cluster_count
        sizes[labels[row]] += 1
        cluster_count = max(cluster_count, labels[row] + 1)
    return labels


def cluster_with_caretrail(sequences, threshold):
    """Encode and cluster `sequences`, so that the time starts from the same lists as the peer's."""
    lengths = np.array([len(sequence) for sequence in sequences])
    flattened = [number for sequence in sequences for number in sequence]
    numbers, symbols = np.unique(flattened, return_inverse=True)
    padded = np.full((len(sequences), lengths.max()), -1)
    padded[np.arange(lengths.max()) < lengths[:, None]] = symbols
    return cluster_by_threshold(Sequences.from_numbers(padded, numbers), threshold)


def compare_dtw(name, sequences, threshold=None):
    floats = [np.array(sequence, float) for sequence in sequences]
    peer_seconds, peer_matrix = time_call(
        lambda: dtw.distance_matrix_fast(floats, parallel=True, use_pruning=False), 3
    )
    seconds, matrix = time_call(lambda: caretrail.dtw_matrix(sequences))
    for row, peer_row in zip(matrix, peer_matrix, strict=True):
        assert np.array_equal(row, np.rint(peer_row**2))
    print_comparison(f"dtw_matrix, {name}", seconds, peer_seconds)
    if threshold:
        numpy_seconds, expected = time_call(lambda: cluster_with_numpy(peer_matrix, threshold), 3)
        seconds, labels = time_call(lambda: cluster_with_caretrail(sequences, threshold))
        assert np.array_equal(labels, expected)
        print_comparison(f"clustering, {name}", seconds, peer_seconds + numpy_seconds)


def main():
    with tempfile.TemporaryDirectory() as directory:
        result = caretrail.find_trajectories(*caretrail.simulate(643_358, directory)[:2], quiet=True)
    code_numbers = dict(zip(result.diseases["code"], result.diseases["number"], strict=True))
    trajectories = result.trajectories.query("stratum == 'male' and cluster.notna()")["codes"]
    sequences = [[code_numbers[code] for code in codes] for codes in trajectories[:PAPER_TRAJECTORY_COUNT]]
    compare_dtw(f"{len(sequences):,} trajectories", sequences, 1500)

    rng = np.random.default_rng(1)
    for count, min_length, max_length, threshold in [
        (PAPER_TRAJECTORY_COUNT, 2, 6, 1500),
        (500, 2, 6, None),
        (1000, 20, 60, None),
    ]:
        sequences = [
            rng.integers(1, 1000, rng.integers(min_length, max_length + 1)).tolist() for _ in range(count)
        ]
        compare_dtw(f"{count:,} uniform sequences of {min_length} to {max_length}", sequences, threshold)
