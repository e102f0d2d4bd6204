"""Compare a statistic with its values on data in which the structure has been removed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

STRUCTURE = "structure"
NO_STRUCTURE = "no structure"
NULL_TEST_LEVEL = 0.01


class NullComparison(NamedTuple):
    """A statistic and a summary of its null distribution. `verdict` is `STRUCTURE` or `NO_STRUCTURE`."""

    observed: float
    null_mean: float
    null_sd: float
    null_runs: int
    p_value: float
    verdict: str


def compare_with_null(
    observed: float, null_values: Sequence[float], level: float = NULL_TEST_LEVEL
) -> NullComparison:
    """Test whether `observed` exceeds two or more `null_values` of the same statistic.

    A rank test cannot reach `level` with few null runs, so the p-value is that of Student's prediction
    interval for one more run. That assumes a normal statistic. To protect against a heavier tail, the verdict
    `STRUCTURE` also requires `observed` to exceed every null value.
    """
    values = np.asarray(null_values, float)
    mean = values.mean()
    standard_deviation = values.std(ddof=1)
    standard_error = standard_deviation * np.sqrt(1 + 1 / len(values))
    exceeds_all = observed > values.max() and not np.isclose(observed, values.max(), rtol=1e-9, atol=0)
    if np.ptp(values) > 0:
        p_value = float(stdtr(len(values) - 1, (mean - observed) / standard_error))
    else:
        p_value = 0.0 if exceeds_all else 1.0
    verdict = STRUCTURE if exceeds_all and p_value < level else NO_STRUCTURE
    return NullComparison(
        float(observed), float(mean), float(standard_deviation), len(values), p_value, verdict
    )
