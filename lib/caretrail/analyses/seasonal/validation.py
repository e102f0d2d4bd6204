"""Cross-validate rules of thumb on held-out years.

The count is itself clustered, so high-incidence clusters arise even where weather is irrelevant. Each fold
of years is therefore held out in turn. The other years are clustered again, the cluster most similar to the
one under test gives a rule, and that rule selects periods of the fold by their weather alone.
"""

import numpy as np
from scipy.special import stdtrit

from caretrail.analyses.seasonal.clusters import Cluster
from caretrail.analyses.seasonal.rules import compute_rule_ranges, match_rule
from caretrail.analyses.seasonal.series import Series, standardise_columns
from caretrail.arrays import Array, map_in_threads
from caretrail.clustering.ward import compute_ward_labels
from caretrail.reporting.released_table import Row

_FOLD_COUNT = 5
_MIN_EXPOSED_MONTHS = 3


def compute_rate_ratio(
    counts: Array, lengths: Array, is_exposed: Array, strata: Array, months: Array
) -> list[float | None]:
    """Return the Mantel–Haenszel rate ratio of exposed to unexposed periods, and its 95% limits.

    Counts are overdispersed and autocorrelated, so the variance is a sandwich estimate clustered by month.
    The degrees of freedom of Student's t come from the number of months with an exposed period.
    """
    stratum = np.unique(strata, return_inverse=True)[1]
    groups = (is_exposed, ~is_exposed)
    exposed_cases, unexposed_cases = (np.bincount(stratum, counts * mask) for mask in groups)
    exposed_time, unexposed_time = (np.bincount(stratum, lengths * mask) for mask in groups)
    exposed_share = exposed_time / (exposed_time + unexposed_time)
    numerator = exposed_cases @ (1 - exposed_share)
    denominator = unexposed_cases @ exposed_share
    if not denominator:
        return [None] * 3
    ratio = float(numerator / denominator)
    month_count = len(np.unique(months[is_exposed & (exposed_share < 1)[stratum]]))
    if not ratio or month_count < _MIN_EXPOSED_MONTHS:
        return [ratio, None, None]
    baseline_rates = (exposed_cases + unexposed_cases) / (ratio * exposed_time + unexposed_time)
    expected_counts = lengths * baseline_rates[stratum] * np.where(is_exposed, ratio, 1)
    weights = np.where(is_exposed, 1 - exposed_share[stratum], -ratio * exposed_share[stratum])
    monthly_residuals = np.bincount(months - months.min(), (counts - expected_counts) * weights)
    standard_error = np.sqrt((monthly_residuals**2).sum() * month_count / (month_count - 1)) / numerator
    return [ratio, *(ratio * np.exp(stdtrit(month_count - 1, 0.975) * standard_error * np.array([-1, 1])))]


def _find_most_similar_cluster(member_mask: Array, labels_by_k: dict[int, Array]) -> Array:
    """Return the mask with the highest Jaccard index at any k, since fewer years may split at another k."""
    candidates = []
    for k, labels in labels_by_k.items():
        overlaps = np.bincount(labels, member_mask)
        jaccard = overlaps / (np.bincount(labels) + member_mask.sum() - overlaps)
        candidates.append((jaccard.max(), k, jaccard.argmax()))
    _, k, label = max(candidates)
    return labels_by_k[k] == label


def match_held_out_periods(series: Series, clusters: list[Cluster]) -> tuple[Array, Array]:
    """Return two masks of [cluster, period]: the periods that met their fold's rule, and those tested.

    A cluster with no period outside a fold cannot be tested on that fold.
    """
    folds = np.unique(series.months // 12, return_inverse=True)[1] % _FOLD_COUNT
    weather = series.weather.to_numpy()
    match_masks, test_masks = np.zeros((2, len(clusters), len(folds)), bool)
    max_k = max((cluster.k for cluster in clusters), default=0)

    def evaluate_fold(fold: int) -> None:
        is_training = folds != fold
        if not clusters or is_training.sum() < 2 * max_k:
            return
        points = standardise_columns(series.features[is_training])
        labels_by_k = compute_ward_labels(points, range(2, 2 * max_k + 1))
        for index, cluster in enumerate(clusters):
            if (member_mask := cluster.member_mask[is_training]).any():
                similar_mask = _find_most_similar_cluster(member_mask, labels_by_k)
                ranges = compute_rule_ranges(weather[is_training], similar_mask)
                match_masks[index, ~is_training] = match_rule(weather[~is_training], ranges)
                test_masks[index, ~is_training] = True

    map_in_threads(evaluate_fold, np.unique(folds))
    return match_masks, test_masks


def compute_held_out_row(series: Series, match_mask: Array, test_mask: Array) -> Row:
    """Return a rule's rate ratios, from its masks of `match_held_out_periods`."""
    months = series.months[test_mask]
    years = months // 12
    row: Row = {"test_years": len(np.unique(years)), "test_periods": int(match_mask.sum())}
    if test_mask.any():
        counts = series.counts[test_mask]
        lengths = series.person_time[test_mask]
        for prefix, strata in (("", years), ("monthly_", months)):
            estimates = compute_rate_ratio(counts, lengths, match_mask[test_mask], strata, months)
            row.update(zip((f"{prefix}rr", f"{prefix}lower", f"{prefix}upper"), estimates, strict=True))
    return row
