"""Agreement between clusterings, vectorised over many runs."""

import numpy as np
from scipy.special import entr

from caretrail.arrays import Array
from caretrail.stats.rand_index import compute_adjusted_rand_index


def compute_agreement(runs: Array, labels: Array) -> tuple[Array, Array]:
    """Return the adjusted Rand index and normalised mutual information (NMI) of each run with `labels`.

    `runs` is [item, run], with 0 for an item that is absent from a run. NMI is normalised by the geometric
    mean of the entropies.
    """
    run_count = runs.shape[1]
    shape = (run_count, int(runs.max()) + 1, int(labels.max()) + 1)
    cells = np.ravel_multi_index((np.arange(run_count), runs, labels[:, None]), shape)
    tables = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)[:, 1:].astype(float)
    distributions = (tables.reshape(run_count, -1), tables.sum(axis=2), tables.sum(axis=1))
    item_counts = tables.sum(axis=(1, 2))[:, None]
    joint_entropy, run_entropy, label_entropy = (
        entr(counts / item_counts).sum(axis=1) for counts in distributions
    )
    information = run_entropy + label_entropy - joint_entropy
    normaliser = np.sqrt(run_entropy * label_entropy)
    with np.errstate(invalid="ignore", divide="ignore"):
        nmi = np.where(normaliser > 0, information / normaliser, run_entropy == label_entropy)
    return compute_adjusted_rand_index(*distributions), nmi.clip(0, 1)
