"""Describe clusters by their size, sex ratio, and most frequent drugs and illnesses."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import sparse

from caretrail.analyses.tracking.clustering.methods import Clustering
from caretrail.analyses.tracking.cohort.panel import STATES
from caretrail.analyses.tracking.inputs import TrackingInputs
from caretrail.arrays import Array
from caretrail.clustering.profiles import get_row_indices, replace_csr_values
from caretrail.ingest.parsers.labels import FEMALE, MALE


def _find_top_codes(
    membership: sparse.csr_array, counts: sparse.csr_array, codes: list[str], top_count: int
) -> tuple[list[list[str]], list[list[int]]]:
    """Return each cluster's top codes and their patient counts. Ties go by total count, and then by code.

    `membership` is [cluster, patient], and `counts` is [patient, code].
    """
    patients = membership @ replace_csr_values(counts, np.ones(counts.nnz))
    totals = membership @ counts.astype(float)
    patients.sort_indices()
    totals.sort_indices()
    order = np.lexsort((-totals.data, -patients.data, get_row_indices(patients)))
    ranked_codes = np.array(codes, object)[patients.indices[order]].tolist()
    ranked_counts = patients.data[order].astype(int).tolist()
    offsets = patients.indptr.tolist()
    slices = [slice(start, min(stop, start + top_count)) for start, stop in pairwise(offsets)]
    return [ranked_codes[top] for top in slices], [ranked_counts[top] for top in slices]


def describe_clusters(
    inputs: TrackingInputs, labels: Array, age_indices: slice, top_count: int
) -> pd.DataFrame:
    """Return a row per distinct value of the patients' `labels`, over the panel's ages at `age_indices`."""
    cohort = inputs.cohort
    panel = cohort.panel
    patient_count = panel.patient_count
    clusters, cluster_index, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    membership = sparse.csr_array((np.ones(patient_count), (cluster_index, np.arange(patient_count))))
    men = np.bincount(cluster_index[cohort.sex == MALE], minlength=len(sizes))
    women = np.bincount(cluster_index[cohort.sex == FEMALE], minlength=len(sizes))
    columns: dict[str, object] = {"cluster": clusters, "patients": sizes, "men": men, "women": women}
    columns["sex_ratio"] = men / np.where(men + women, men + women, np.nan)

    cells = panel.cells[age_indices]
    entries = (np.ones((cells > 0).sum()), (np.nonzero(cells > 0)[1], cells[cells > 0] - 1))
    drug_counts = sparse.csr_array(entries, (patient_count, panel.matrix.shape[0])) @ panel.matrix
    top_drugs = _find_top_codes(membership, drug_counts, cohort.drugs, top_count)
    columns["top_drugs"], columns["top_drug_patients"] = top_drugs
    indicators = sparse.csr_array((patient_count, 0))
    if inputs.illnesses:
        indicators = inputs.illnesses.build_indicators(patient_count, panel.ages[age_indices][-1])
    top_illnesses = _find_top_codes(membership, indicators, list(inputs.illness_names), top_count)
    columns["top_illnesses"], columns["top_illness_patients"] = top_illnesses
    return pd.DataFrame(columns)


def describe_age_clusters(
    inputs: TrackingInputs, clusters: Array, clusterings: dict[int, Clustering], top_count: int
) -> pd.DataFrame:
    """Return each age's clusters, followed by its states. `clusters` is [age, patient]."""
    frames = []
    for index, age in enumerate(inputs.cohort.panel.ages.tolist()):
        rows = describe_clusters(inputs, clusters[index], slice(index, index + 1), top_count)
        scores = dict(enumerate(clusterings[age].silhouettes.cluster_means)) if age in clusterings else {}
        rows = rows.assign(age=age, silhouette=rows["cluster"].map(scores).astype(float))
        frames.append(rows.iloc[np.lexsort((rows["cluster"].abs(), rows["cluster"] <= 0))])
    frame = pd.concat(frames, ignore_index=True)
    return frame.assign(state=np.array([STATES.get(cluster) for cluster in frame["cluster"].tolist()]))
