"""Compare the shares of a binary outcome. The report passes rounded counts."""

import numpy as np

from caretrail.arrays import Array


def compare_shares(events: Array, totals: Array) -> tuple[Array, Array, float]:
    """Return Wilson's 95% limits of each share, and the p-value of Pearson's test across the shares."""
    from scipy import special  # slow to import

    z = special.ndtri(0.975)
    centres = (events + z**2 / 2) / (totals + z**2)
    margins = z * np.sqrt(events * (totals - events) / totals + z**2 / 4) / (totals + z**2)
    pooled_share = events.sum() / totals.sum()
    p_value = np.nan
    if len(events) > 1 and 0 < pooled_share < 1:
        statistic = ((events - totals * pooled_share) ** 2 / totals).sum() / pooled_share / (1 - pooled_share)
        p_value = special.chdtrc(len(events) - 1, statistic)
    return (centres - margins).clip(0), centres + margins, p_value
