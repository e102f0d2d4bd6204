"""The table of null comparisons: which ages are tested, and at what level."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from caretrail.analyses.tracking import schema
from caretrail.analyses.tracking.clustering.methods import Clustering
from caretrail.analyses.tracking.cohort.panel import AgeGroup
from caretrail.analyses.tracking.null_tests.clusters import compare_age_with_nulls
from caretrail.analyses.tracking.null_tests.links import compare_links_with_null, match_clusters
from caretrail.analyses.tracking.settings import (
    MAX_NULL_PATIENTS,
    MIN_NULL_PATIENTS,
    MethodSettings,
    TrackingSettings,
)
from caretrail.arrays import map_in_threads
from caretrail.reporting.released_table import Row
from caretrail.results.schema import ArrowTables, build_table
from caretrail.stats.null_reference import NULL_TEST_LEVEL

_SUBJECT_LEVEL = NULL_TEST_LEVEL / 2  # The clusters and the links share the significance level.


def build_null_table(
    groups: Sequence[AgeGroup], clusterings: dict[int, Clustering], settings: TrackingSettings
) -> ArrowTables:
    """Test the clusters and the links, each with Bonferroni's correction for its number of ages."""
    rows = _build_cluster_rows(groups, settings) + _build_link_rows(groups, clusterings, settings.axis.noun)
    return build_table(schema.TRACKING_NULL, rows)


def _build_cluster_rows(groups: Sequence[AgeGroup], settings: MethodSettings) -> list[Row]:
    tested_groups = [group for group in groups if len(group.patients) >= MIN_NULL_PATIENTS]
    level = _SUBJECT_LEVEL / max(len(tested_groups), 1)
    compare = partial(compare_age_with_nulls, null_runs=settings.null_runs, seed=settings.seed, level=level)
    rows = []
    for group, comparisons in zip(tested_groups, map_in_threads(compare, tested_groups), strict=True):
        patient_count = min(len(group.patients), MAX_NULL_PATIENTS)
        key = {"subject": "clusters", "age": group.age, "patients": patient_count, "level": level}
        rows += [key | {"reference": name} | comparison._asdict() for name, comparison in comparisons.items()]
    return rows


def _build_link_rows(
    groups: Sequence[AgeGroup], clusterings: dict[int, Clustering], step_noun: str
) -> list[Row]:
    tests = []
    for group, next_group in pairwise(groups):
        _, indices, next_indices = np.intersect1d(
            group.patients, next_group.patients, assume_unique=True, return_indices=True
        )
        if next_group.age == group.age + 1 and len(indices) >= MIN_NULL_PATIENTS:
            labels = clusterings[group.age].labels
            next_labels = clusterings[next_group.age].labels
            sources = labels[group.profile_index[indices]]
            targets = next_labels[next_group.profile_index[next_indices]]
            matches = match_clusters(group, labels, next_group, next_labels)
            tests.append((group.age, sources, targets, matches))
    level = _SUBJECT_LEVEL / max(len(tests), 1)
    rows = []
    for age, sources, targets, matches in tests:
        key = {"subject": "links", "age": age, "patients": len(sources), "level": level}
        comparison = compare_links_with_null(sources, targets, matches, level)
        rows.append(key | {"reference": f"independent {step_noun}s"} | comparison._asdict())
    return rows
