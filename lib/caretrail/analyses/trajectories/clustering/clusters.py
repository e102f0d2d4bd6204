"""Select and cluster each stratum's trajectories, and build their rows of the `trajectories` table."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.clustering.costs import Costs
from caretrail.analyses.trajectories.clustering.distributed import cluster_in_batches
from caretrail.analyses.trajectories.clustering.refinement import (
    factorize_paths,
    number_subclusters,
    renumber_after_review,
)
from caretrail.analyses.trajectories.clustering.review import ClusterNames, Review
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.mining.matching import Trajectories
from caretrail.analyses.trajectories.mining.pairs import find_accepted_steps
from caretrail.analyses.trajectories.settings import MethodSettings
from caretrail.arrays import Array, map_in_threads
from caretrail.clustering.threshold import Sequences
from caretrail.errors import InputError, format_setting
from caretrail.execution.spark import SparkExecutor


@dataclass(frozen=True)
class Clustering:
    """One stratum's clusters. `sequences` and `labels` (from 0) cover the `rows` of its `trajectories`."""

    stratum: str
    trajectories: Trajectories
    rows: Array
    sequences: Sequences
    labels: Array

    @property
    def codes(self) -> Array:
        return self.trajectories.codes[self.rows]


def _check_distance_limit(sequences: Sequences, settings: MethodSettings) -> None:
    """Reject thresholds that give huge clusters, since a trajectory is compared with all of its cluster."""
    for threshold in [settings.threshold, *(settings.sweep or ())]:
        if sequences.exceeds_distance_limit(settings.max_distances, threshold):
            raise InputError(
                f"At threshold {threshold:,.10g}, {len(sequences):,} trajectories form such large clusters "
                f"that they need over {settings.max_distances:,} distances. Lower the threshold, or raise "
                f"{format_setting('min_patients')}. For a longer run, raise "
                f"{format_setting('max_distances')}."
            )


def cluster_trajectories(
    cohort: Cohort,
    mined: list[Trajectories],
    pairs: list[pd.DataFrame],
    costs: Costs,
    settings: MethodSettings,
    executor: SparkExecutor,
) -> list[Clustering]:
    """Cluster the trajectories of three or more codes, and those of two whose pair is accepted.

    `mined`, `pairs` and the result have one item per stratum.
    """

    def select_sequences(index: int) -> tuple[Array, Sequences]:
        codes = mined[index].codes
        is_accepted = find_accepted_steps(pairs[index], len(cohort.categories), cohort.rules.index_codes)
        rows = np.flatnonzero((mined[index].lengths > 2) | is_accepted[codes[:, 0], codes[:, 1]])
        sequences = costs.build_sequences(codes[rows], cohort.categories)
        _check_distance_limit(sequences, settings)
        return rows, sequences

    def cluster_stratum(index: int) -> Clustering:
        rows, sequences = selections[index]
        labels = cluster_in_batches(sequences, settings.threshold, executor)
        return Clustering(cohort.strata[index], mined[index], rows, sequences, labels)

    selections = map_in_threads(select_sequences, range(len(mined)))  # checks every stratum's limit first
    return map_in_threads(cluster_stratum, range(len(mined)))


def compute_fingerprint(cohort: Cohort, clusterings: list[Clustering]) -> str:
    """Return a digest that changes whenever a trajectory's cluster or subcluster may have changed."""
    encoded_codes = np.array([*(code.encode() for code in cohort.codes), b""])
    digest = hashlib.sha256()
    for clustering in clusterings:
        digest.update(encoded_codes[clustering.codes].tobytes())
        digest.update(clustering.labels.astype("<i8").tobytes())
    return digest.hexdigest()[:8]


def tabulate_stratum(
    cohort: Cohort, clustering: Clustering, review: Review
) -> tuple[pd.DataFrame, ClusterNames]:
    """Return the stratum's rows of `trajectories` after refinement and review, and its clusters' names."""
    mined = clustering.trajectories
    lengths = mined.lengths.tolist()
    codes = [row[:length] for row, length in zip(cohort.codes[mined.codes].tolist(), lengths, strict=True)]
    mean_days = [row[: length - 1] for row, length in zip(mined.mean_days.tolist(), lengths, strict=True)]
    columns = {
        "stratum": clustering.stratum,
        "trajectory": np.arange(1, len(codes) + 1),
        "codes": pd.Series(codes, dtype=object),
        "patients": mined.support,
        "mean_days": pd.Series(mean_days, dtype=object),
    }
    section_paths = factorize_paths(clustering.codes, [category.section for category in cohort.categories])
    unreviewed_clusters = clustering.labels + 1
    subclusters = number_subclusters(unreviewed_clusters, section_paths)
    clusters, is_merged, names = review.apply_edits(
        clustering.stratum, [codes[row] for row in clustering.rows], unreviewed_clusters, subclusters
    )
    labels = {
        "cluster": clusters,
        "subcluster": renumber_after_review(clusters, section_paths, subclusters, is_merged),
        "unreviewed_cluster": unreviewed_clusters,
    }
    return pd.DataFrame(columns).join(pd.DataFrame(labels, index=clustering.rows, dtype="Int64")), names
