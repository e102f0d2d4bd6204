"""The `clusters` and `subclusters` tables, apart from their patient counts."""

from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.clustering.review import ClusterNames
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.arrays import Array


def describe_clusters(
    cohort: Cohort, trajectories: pd.DataFrame, names: dict[str, ClusterNames]
) -> tuple[pd.DataFrame, pd.DataFrame, Array]:
    """Return the clusters, the subclusters, and each trajectory's two group indices.

    A group index is a row of the two tables concatenated, or -1 for a trajectory that is not clustered.
    """
    members = trajectories[trajectories["cluster"].notna()]
    members = members.assign(stratum_index=members["stratum"].map(cohort.strata.index).astype(int))
    by_cluster = members.groupby(["stratum_index", "cluster"])
    by_subcluster = members.groupby(["stratum_index", "cluster", "subcluster"])
    clusters = by_cluster.agg(
        stratum=("stratum", "first"), trajectories=("codes", "size"), supported_share=("supported", "mean")
    ).reset_index()
    subclusters = by_subcluster.agg(
        stratum=("stratum", "first"), trajectories=("codes", "size"), codes=("codes", "first")
    ).reset_index()
    groups = np.full((len(trajectories), 2), -1, np.int32)
    groups[members.index] = np.column_stack([by_cluster.ngroup(), len(clusters) + by_subcluster.ngroup()])

    categories = {category.code: category for category in cohort.categories}
    codes_by_cluster: list[list[str]] = [[] for _ in range(len(clusters))]
    for group, codes in zip(groups[members.index, 0].tolist(), members["codes"], strict=True):
        codes_by_cluster[group] += codes
    chapters = []
    chapter_shares = []
    for codes in codes_by_cluster:
        chapter_counts = Counter(categories[code].chapter_name for code in codes).most_common()
        chapters.append([chapter for chapter, _ in chapter_counts])
        chapter_shares.append([count / len(codes) for _, count in chapter_counts])
    clusters["chapters"] = pd.Series(chapters, dtype=object)
    clusters["chapter_shares"] = pd.Series(chapter_shares, dtype=object)
    cluster_keys = zip(clusters["stratum"], clusters["cluster"], strict=True)
    clusters["name"] = [names[stratum].get(cluster) for stratum, cluster in cluster_keys]
    subclusters["sections"] = subclusters["codes"].map(
        lambda codes: [section for section, _ in groupby(categories[code].section for code in codes)]
    )
    return clusters, subclusters, groups
