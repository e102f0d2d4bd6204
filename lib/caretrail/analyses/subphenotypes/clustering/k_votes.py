"""Measure how much the elbow depends on which subsamples the consensus drew."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from caretrail.clustering.agreement import compute_agreement
from caretrail.clustering.consensus import Consensus, find_elbow
from caretrail.reporting.released_table import Row

_RESAMPLE_COUNT = 500
_BOOTSTRAP_STREAM = 3


def count_elbow_votes(consensus_by_k: Mapping[int, Consensus], seed: int) -> list[Row]:
    """Return the share of bootstrap resamples of the subsamples whose elbow is at each k.

    A resample has half as many subsamples as the run. That doubles its variance, to that of the difference
    between two independent runs, so the share estimates how often another seed would choose the same k.
    """
    if not consensus_by_k:
        return []
    scores = np.array(
        [compute_agreement(result.runs, result.labels)[0] for result in consensus_by_k.values()]
    )
    subsample_count = scores.shape[1]
    rng = np.random.default_rng([seed, _BOOTSTRAP_STREAM])
    votes = Counter[int]()
    for _ in range(_RESAMPLE_COUNT):
        means = scores[:, rng.integers(subsample_count, size=subsample_count // 2)].mean(axis=1)
        votes[find_elbow(dict(zip(consensus_by_k, means.tolist(), strict=True)))] += 1
    return [{"k": k, "share": votes[k] / _RESAMPLE_COUNT} for k in consensus_by_k]
