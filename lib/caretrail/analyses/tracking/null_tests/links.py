"""Test whether more patients stay in a matching cluster at the next age than under independence.

Other transitions are not tested. The cohort needs enough prescriptions at some age, and that selection alone
sends patients from clusters of low counts to clusters of high counts.
"""

import numpy as np

from caretrail.analyses.tracking.cohort.panel import AgeGroup
from caretrail.analyses.tracking.settings import MAX_TESTED_CLUSTERS
from caretrail.arrays import Array
from caretrail.clustering.silhouette import build_profile_membership
from caretrail.kernels.fisher import compute_fisher_log10_p
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE, NullComparison


def match_clusters(group: AgeGroup, labels: Array, next_group: AgeGroup, next_labels: Array) -> Array:
    """Return, for clusters 1 to `MAX_TESTED_CLUSTERS`, the cluster of the next age's nearest profile.

    `labels` are by profile, and distances are from a cluster's mean counts. The match does not use which
    patients the ages share, so it cannot bias the test.
    """
    membership = build_profile_membership(group.profiles, labels - 1)[:, :MAX_TESTED_CLUSTERS]
    centres = (membership.T @ group.profiles.matrix).toarray() / membership.sum(axis=0)[:, None]
    distances = next_group.profiles.squared_norms[:, None] - 2 * (next_group.profiles.matrix @ centres.T)
    return next_labels[distances.argmin(axis=0)]


def compare_links_with_null(sources: Array, targets: Array, matches: Array, level: float) -> NullComparison:
    """Apply Fisher's one-sided exact test to each match, and return the most significant comparison.

    `sources` and `targets` are the clusters of two or more patients at the two ages. The p-value has
    Bonferroni's correction for the number of `matches`.
    """
    patient_count = len(sources)
    stay_counts = np.array(
        [(targets[sources == index + 1] == match).sum() for index, match in enumerate(matches)]
    )
    source_sizes = np.bincount(sources - 1, minlength=len(matches))[: len(matches)]
    target_sizes = np.bincount(targets, minlength=matches.max() + 1)[matches]
    log10_p = compute_fisher_log10_p(stay_counts, source_sizes, target_sizes, patient_count, False)
    index = log10_p.argmin()
    p_value = min(float(10 ** log10_p[index]) * len(matches), 1.0)

    source_share = source_sizes[index] / patient_count
    target_share = target_sizes[index] / patient_count
    mean = float(patient_count * source_share * target_share)
    variance = mean * (1 - source_share) * (1 - target_share) * patient_count / (patient_count - 1)
    verdict = STRUCTURE if p_value < level else NO_STRUCTURE
    return NullComparison(float(stay_counts[index]), mean, float(np.sqrt(variance)), 0, p_value, verdict)
