"""The two clustering methods, MCL and k-means, and the silhouettes of their clusters."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from caretrail.analyses.tracking.clustering.networks import (
    NO_THRESHOLDS,
    Network,
    SimilarityScan,
    iter_adjacency_matrices,
    scan_networks,
)
from caretrail.analyses.tracking.cohort.panel import Panel
from caretrail.analyses.tracking.limits import check_network_size
from caretrail.analyses.tracking.settings import MethodSettings, NetworkSettings, TrackingSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.kmeans import fit_kmeans
from caretrail.clustering.kmeans_search import refine_kmeans
from caretrail.clustering.mcl import MclParameters, find_markov_clusters
from caretrail.clustering.profiles import Profiles
from caretrail.clustering.silhouette import Silhouettes, build_profile_membership, compute_silhouettes
from caretrail.execution.executor import Executor

_RANDOM_STREAM = 1
MclFit = tuple[Array, bool]
"""The cluster labels, and whether MCL converged."""


class Clustering(NamedTuple):
    """The clusters of one age. `labels` are by profile. K-means has `candidates` for k = 2, 3 and so on."""

    labels: Array
    silhouettes: Silhouettes
    converged: bool = True
    candidates: Sequence["Clustering"] = ()


def cluster_ages(
    method: str, panel: Panel, settings: TrackingSettings, executor: Executor
) -> list[Clustering]:
    """Cluster each of `panel.nonempty_groups` by `method`, which is "mcl" or "kmeans"."""
    age_profiles = [group.profiles for group in panel.nonempty_groups]
    if method == "kmeans":
        return _select_kmeans_fits(age_profiles, settings, executor)
    return score_mcl_fits(age_profiles, fit_mcl_to_profiles(age_profiles, settings, executor), executor)


def fit_mcl_to_networks(
    networks: Sequence[Network],
    scans: Sequence[SimilarityScan],
    settings: NetworkSettings,
    executor: Executor,
) -> list[MclFit]:
    """Run MCL on each network. The labels are by node."""
    options = settings.model_dump(include={"expansion", "inflation", "prune_below", "rounds", "max_steps"})
    parameters = MclParameters(per_patient=settings.pruning == "per-patient", **options)
    matrices = iter_adjacency_matrices(networks, scans, settings.threshold, executor)
    return [
        find_markov_clusters(next(matrices), network.nodes.patient_counts, parameters, executor.local)
        for network in networks
    ]


def fit_mcl_to_profiles(
    age_profiles: Sequence[Profiles], settings: NetworkSettings, executor: Executor
) -> list[MclFit]:
    """Build each age's network and run MCL on it. The labels are by profile."""
    networks, node_indices = build_networks(age_profiles, settings.similarity)
    for network in networks:
        check_network_size(network, "The network", settings)
    scans = scan_networks(networks, NO_THRESHOLDS, settings.threshold, executor)
    return expand_to_profiles(fit_mcl_to_networks(networks, scans, settings, executor), node_indices)


def build_networks(age_profiles: Sequence[Profiles], similarity: str) -> tuple[list[Network], list[Array]]:
    """Return each age's network, and the node indices of its profiles."""
    pairs = [Network.from_profiles(profiles, similarity) for profiles in age_profiles]
    return [network for network, _ in pairs], [node_index for _, node_index in pairs]


def expand_to_profiles(fits: Sequence[MclFit], node_indices: Sequence[Array]) -> list[MclFit]:
    return [(labels[index], converged) for (labels, converged), index in zip(fits, node_indices, strict=True)]


def score_mcl_fits(
    age_profiles: Sequence[Profiles], fits: Sequence[MclFit], executor: Executor
) -> list[Clustering]:
    silhouettes = score_labelings(age_profiles, [[labels] for labels, _ in fits], executor)
    return [
        Clustering(labels, scores, converged)
        for (labels, converged), (scores,) in zip(fits, silhouettes, strict=True)
    ]


def score_labelings(
    age_profiles: Sequence[Profiles], labelings: Sequence[Sequence[Array]], executor: Executor
) -> list[list[Silhouettes]]:
    """Return the silhouettes of `labelings`, which are indexed as [age][labeling][profile]."""
    groups = [
        (profiles, [build_profile_membership(profiles, labels) for labels in age_labelings])
        for profiles, age_labelings in zip(age_profiles, labelings, strict=True)
    ]
    return compute_silhouettes(groups, executor)


def fit_each_k(
    profiles: Profiles,
    k_values: Sequence[int],
    settings: MethodSettings,
    executor: Executor,
    relocations: int = 0,
) -> list[Array]:
    """Return the k-means labels for each k, refined by `relocations` trials per cluster."""

    def fit_labels(k: int) -> ArrayDict:
        labels = fit_kmeans(profiles, k, settings.starts, settings.seed)
        if relocations:
            rng = np.random.default_rng([settings.seed, _RANDOM_STREAM, k])
            labels = refine_kmeans(profiles, labels, relocations, rng)
        return {"labels": labels}

    (outputs,) = executor.local.run_tasks([[partial(fit_labels, k) for k in k_values]])
    return [output["labels"] for output in outputs]


def _select_kmeans_fits(
    age_profiles: Sequence[Profiles], settings: MethodSettings, executor: Executor
) -> list[Clustering]:
    """Select each age's k by the mean silhouette over patients. A tie goes to the smallest k.

    Local optima of almost equal fit differ more in silhouette than neighbouring k do, so without
    `relocations` the seed would determine k.
    """
    labelings = []
    for profiles in age_profiles:
        max_k = max(min(settings.max_clusters, len(profiles)), 2)
        labelings.append(fit_each_k(profiles, range(2, max_k + 1), settings, executor, settings.relocations))
    clusterings = []
    for fits, silhouettes in zip(labelings, score_labelings(age_profiles, labelings, executor), strict=True):
        candidates = list(map(Clustering, fits, silhouettes))
        best = max(candidates, key=lambda candidate: candidate.silhouettes.means[0])
        clusterings.append(best._replace(candidates=candidates))
    return clusterings
