"""Find the features that distinguish each cluster from the others, in the released profiles."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from caretrail.analyses.subphenotypes.report.released import ReleasedResult

_MIN_DIFFERENCE = 0.1
_MAX_CONTRASTS = 4


class Contrast(NamedTuple):
    """The percentages of slots with `feature`. One that includes redacted counts is a bound, such as ≤5%.

    `is_intermediate` is true if one other cluster is known to differ further in the same direction.
    """

    feature: str
    is_higher: bool
    share: str
    other_share: str
    is_intermediate: bool

    def __str__(self) -> str:
        return f"{self.feature} {self.share} against {self.other_share}"


def compute_count_bounds(released: ReleasedResult) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the mean patients per slot by feature and cluster, with redacted counts at both extremes."""
    rows = released.profiles.values

    def compute_means(redacted_count: int) -> pd.DataFrame:
        filled = rows.assign(patients=rows["patients"].fillna(redacted_count))
        return filled.pivot_table("patients", "feature", "cluster", sort=False)

    return compute_means(0), compute_means(released.policy.min_count - 1)


def _format_share(lower: float, upper: float, *, is_higher: bool) -> str:
    if f"{lower:.0%}" == f"{upper:.0%}":
        return f"{lower:.0%}"
    return f"≥{np.floor(100 * lower):.0f}%" if is_higher else f"≤{np.ceil(100 * upper):.0f}%"


def find_contrasts(released: ReleasedResult) -> dict[int, list[Contrast]]:
    """Return each cluster's largest differences, among those that hold for any value of a redacted count.

    Features on which it is the highest or lowest of all clusters come first.
    """
    if released.profiles.values["cluster"].nunique() < 2:
        return {}
    bounds = compute_count_bounds(released)
    clusters = list(map(int, bounds[0].columns))
    sizes = released.sizes.values.set_index("cluster")["patients"][clusters]
    contrasts: dict[int, list[Contrast]] = {}
    for cluster in clusters:
        other_size = sizes.sum() - sizes[cluster]
        lower, upper = (counts[cluster] / sizes[cluster] for counts in bounds)
        other_lower, other_upper = (
            counts.drop(columns=cluster).sum(axis=1) / other_size for counts in bounds
        )
        differences = (lower - other_upper).clip(lower=other_lower - upper)
        lower_shares, upper_shares = ((counts / sizes).drop(columns=cluster) for counts in bounds)
        is_extreme = (lower > lower_shares.max(axis=1)) | (lower < lower_shares.min(axis=1))
        is_intermediate = (lower_shares.max(axis=1) > upper).where(
            lower > other_upper, upper_shares.min(axis=1) < lower
        )
        ranks = differences + is_extreme  # No difference exceeds 1.
        contrasts[cluster] = []
        for name in ranks[differences >= _MIN_DIFFERENCE].nlargest(_MAX_CONTRASTS).index:
            is_higher = bool(lower[name] > other_upper[name])
            share = _format_share(lower[name], upper[name], is_higher=is_higher)
            other_share = _format_share(other_lower[name], other_upper[name], is_higher=not is_higher)
            contrasts[cluster].append(
                Contrast(name, is_higher, share, other_share, bool(is_intermediate[name]))
            )
    return contrasts
