"""The mean consensus within and between clusters (the cluster consensus of Monti et al. 2003)."""

import numpy as np
import pandas as pd

from caretrail.arrays import Array


def compute_block_consensus(runs: Array, labels: Array) -> pd.DataFrame:
    """Return, for each pair of clusters, the share of their co-sampled pairs that were clustered together.

    `runs` is [patient, subsample] labels, with 0 where a patient was not drawn. `labels` start at 1.
    """
    clusters = np.arange(1, labels.max() + 1)
    membership = (labels == clusters[:, None]).astype(float)
    drawn_counts = membership @ (runs > 0)
    self_pairs = np.diag(drawn_counts.sum(axis=1))
    member_counts = np.hstack([membership @ (runs == label) for label in range(1, int(runs.max()) + 1)])
    joined_pairs = member_counts @ member_counts.T - self_pairs
    drawn_pairs = drawn_counts @ drawn_counts.T - self_pairs
    return pd.DataFrame(
        {
            "cluster_a": np.repeat(clusters, len(clusters)),
            "cluster_b": np.tile(clusters, len(clusters)),
            "consensus": (joined_pairs / np.where(drawn_pairs > 0, drawn_pairs, np.nan)).ravel(),
        }
    )
