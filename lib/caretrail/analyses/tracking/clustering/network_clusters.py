"""The public function that clusters one matrix of counts, without a registry."""

import numpy as np
from numpy.typing import ArrayLike

from caretrail.analyses.tracking.clustering.methods import fit_mcl_to_profiles
from caretrail.analyses.tracking.limits import check_profile_count
from caretrail.analyses.tracking.settings import NetworkSettings
from caretrail.arrays import Array
from caretrail.clustering.profiles import Profiles, convert_to_csr
from caretrail.errors import InputError
from caretrail.execution.local import THREADED_EXECUTOR


def network_clusters(counts: ArrayLike, **settings: object) -> Array:
    """Cluster one network of patients by MCL, on all cores and without Spark.

    Parameters
    ----------
    counts : array-like or sparse matrix of shape (patients, drugs)
        The prescription counts, none of which may be negative or missing.
    **settings
        The settings under "Networks and MCL" in docs/settings.md, such as `threshold=0.8`, `pruning="flow"`
        and `similarity="cosine"`.

    Returns
    -------
    numpy.ndarray of shape (patients,)
        Labels from 1, by descending cluster size. A row of zeros is not in the network, and has the label 0.
        The labels do not depend on the order of the rows.

    Examples
    --------
    >>> network_clusters([[12, 0], [0, 3], [6, 1], [0, 0]]).tolist()
    [1, 2, 1, 0]
    """
    network_settings = NetworkSettings.from_values(settings)
    matrix = convert_to_csr(counts, "counts")
    if (matrix.data < 0).any():
        raise InputError("counts has a negative value.")
    labels = np.zeros(matrix.shape[0], np.int64)
    nonzero_rows = np.flatnonzero(np.diff(matrix.indptr))
    if len(nonzero_rows):
        profiles, profile_index = Profiles.from_rows(matrix[nonzero_rows])
        check_profile_count(profiles, "counts", network_settings)
        [(profile_labels, _)] = fit_mcl_to_profiles([profiles], network_settings, THREADED_EXECUTOR)
        labels[nonzero_rows] = profile_labels[profile_index]
    return labels
