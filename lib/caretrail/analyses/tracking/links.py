"""Link the clusters of consecutive ages, and group the links into cluster-trajectories."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from caretrail.analyses.tracking.cohort.panel import DEAD, NO_PRESCRIPTION
from caretrail.arrays import Array


def count_transitions(ages: Array, clusters: Array) -> pd.DataFrame:
    """Count the patients from each cluster or state to each at the next age. `clusters` is [age, patient].

    A cluster is linked to its most frequent destinations. The only state that links is no prescription.
    """
    radix = int(clusters.max()) - DEAD + 1
    blocks = [np.zeros((0, 4), np.int64)]
    for age, sources, targets in zip(ages, clusters, clusters[1:], strict=False):
        patient_keys = (sources.astype(np.int64) - DEAD) * radix + targets - DEAD
        keys, counts = np.unique(patient_keys, return_counts=True)
        columns = [np.full(len(keys), age), keys // radix + DEAD, keys % radix + DEAD, counts]
        blocks.append(np.column_stack(columns))
    frame = pd.DataFrame(np.concatenate(blocks), columns=["age", "cluster", "next_cluster", "patients"])
    eligible = frame["patients"].where((frame[["cluster", "next_cluster"]] >= NO_PRESCRIPTION).all(axis=1))
    maxima = eligible.groupby([frame["age"], frame["cluster"]]).transform("max")
    return frame.assign(linked=eligible == maxima)


def format_trajectory_name(index: int) -> str:
    """Convert a 0-based index to A, ..., Z, AA, AB and so on."""
    return (format_trajectory_name(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def find_cluster_trajectories(
    age_clusters: pd.DataFrame, transitions: pd.DataFrame, ages: Array, clusters: Array, min_cluster_size: int
) -> tuple[Array, pd.DataFrame]:
    """Return the trajectory of each row of `age_clusters` or None, and the trajectories by descending size.

    A trajectory's patients are those in any of its clusters, excluding the state of no prescription.
    """
    node_count = len(age_clusters)
    nodes = pd.MultiIndex.from_frame(age_clusters[["age", "cluster"]])
    links = transitions[transitions["linked"]]
    sources = nodes.get_indexer(pd.MultiIndex.from_arrays([links["age"], links["cluster"]]))
    targets = nodes.get_indexer(pd.MultiIndex.from_arrays([links["age"] + 1, links["next_cluster"]]))
    is_large = age_clusters["patients"].to_numpy() >= min_cluster_size
    link_mask = is_large[sources] & is_large[targets]
    entries = (np.ones(link_mask.sum()), (sources[link_mask], targets[link_mask]))
    _, components = connected_components(sparse.csr_array(entries, (node_count, node_count)), directed=False)
    is_member = (np.bincount(components)[components] > 1) & (age_clusters["cluster"] > NO_PRESCRIPTION)
    members = age_clusters.assign(component=components)[is_member]

    # Distinct (component, patient) keys count each patient once in a trajectory.
    patient_count = clusters.shape[1]
    keys = [np.zeros(0, np.int64)]
    for age, rows in members.groupby("age"):
        labels = clusters[age - ages[0]]
        component_by_cluster = np.full(labels.max() + 1, -1)
        component_by_cluster[rows["cluster"]] = rows["component"]
        patient_components = component_by_cluster[np.maximum(labels, NO_PRESCRIPTION)]
        keys.append((patient_components * patient_count + np.arange(patient_count))[patient_components >= 0])
    sizes = np.bincount(np.unique(np.concatenate(keys)) // patient_count, minlength=node_count)
    frame = members.groupby("component").agg(
        first_age=("age", "min"), last_age=("age", "max"), clusters=("age", "size")
    )
    frame = frame.assign(patients=sizes[frame.index]).sort_values("patients", ascending=False, kind="stable")
    names = np.full(node_count, None)
    names[frame.index] = [format_trajectory_name(index) for index in range(len(frame))]
    return names[components], frame.assign(trajectory=names[frame.index])
