"""Time MCL against markov_clustering, and silhouettes against scikit-learn, on data in ../shared/data."""

from functools import partial

import numpy as np
from sklearn import metrics

import caretrail
from tests.benchmarks import peers
from tests.benchmarks.measurement import print_comparison, time_call
from tests.prescriptions import read_lambert_counts
from tests.registries import ROOT


def compare_mcl(name, counts):
    expected, peer_seconds = peers.run_mcl(counts, 0.6)
    for pruning in ("per-patient", "flow"):
        seconds, labels = time_call(
            partial(caretrail.network_clusters, counts, threshold=0.6, pruning=pruning)
        )
        agreement = metrics.adjusted_rand_score(expected, labels)
        print_comparison(
            f"MCL, {name} ({len(counts):,}), {pruning}, ARI {agreement:.3f}", seconds, peer_seconds
        )


def compare_silhouettes(name, counts):
    labels = counts.argmax(axis=1)
    peer_seconds, expected = time_call(lambda: metrics.silhouette_samples(counts.astype(float), labels), 3)
    seconds, actual = time_call(lambda: caretrail.silhouette_samples(counts, labels))
    np.testing.assert_allclose(actual, expected, atol=1e-12)
    print_comparison(f"silhouettes, 15,000 {name}", seconds, peer_seconds)


def main():
    data_directory = ROOT.parent / "shared" / "data"
    counts_by_age = [read_lambert_counts(data_directory, age).to_numpy(float) for age in range(60, 66)]
    compare_mcl("age 60", counts_by_age[0])
    compare_mcl("age 65", counts_by_age[5])
    compare_mcl("three ages pooled", np.vstack(counts_by_age[:3]))
    rng = np.random.default_rng(0)
    all_counts = np.vstack(counts_by_age)
    compare_silhouettes("drawn from the authors' ages", all_counts[rng.integers(0, len(all_counts), 15_000)])
    random_counts = rng.integers(1, 13, (15_000, 200)) * (rng.random((15_000, 200)) < 0.04)
    compare_silhouettes("without duplicates, 8 of 200 drugs", random_counts)
