"""Fisher's exact test in log scale, accurate for p-values far below the smallest float.

Of n patients, a have one disease, b have the other, and x have both. X is hypergeometric given a, b and n.
"""

import math

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_kernel

_TIE_TOLERANCE = 1e-7  # tables this close in log probability count as equally likely


@compile_kernel
def _compute_log_pmf(x: int, a: int, b: int, n: int) -> float:
    margins = math.lgamma(a + 1) + math.lgamma(n - a + 1) + math.lgamma(b + 1) + math.lgamma(n - b + 1)
    concordant = math.lgamma(x + 1) + math.lgamma(n - a - b + x + 1)
    discordant = math.lgamma(a - x + 1) + math.lgamma(b - x + 1)
    return margins - math.lgamma(n + 1) - (concordant + discordant)


@compile_kernel
def _compute_log_tail(x: int, a: int, b: int, n: int) -> float:
    """Return ln P(X >= x). `x` must be at or above the mode, so that the terms decrease."""
    if x > min(a, b):
        return -math.inf
    term = total = 1.0
    for k in range(x, min(a, b)):
        term *= (a - k) / (k + 1) * ((b - k) / (n - a - b + k + 1))
        total += term
        if term < total * 1e-17:
            break
    return _compute_log_pmf(x, a, b, n) + math.log(total)


@compile_kernel
def _compute_log_p(x: int, a: int, b: int, n: int, two_sided: bool) -> float:
    # The lower tail of x is the upper tail of a - x, the patients with the one disease and not the other.
    mode = (a + 1) * (b + 1) // (n + 2)
    if not two_sided:
        if x > mode:
            return _compute_log_tail(x, a, b, n)
        return math.log1p(-math.exp(_compute_log_tail(a - x + 1, a, n - b, n)))
    max_log_pmf = _compute_log_pmf(x, a, b, n) + _TIE_TOLERANCE
    if _compute_log_pmf(mode, a, b, n) <= max_log_pmf:
        return 0.0
    if x > mode:  # reflect the table, so that x is in the lower tail
        x, b, mode = a - x, n - b, a - mode
    low, high = mode, min(a, b) + 1
    while high - low > 1:  # bisect for the start of the upper tail
        middle = (low + high) // 2
        if _compute_log_pmf(middle, a, b, n) <= max_log_pmf:
            high = middle
        else:
            low = middle
    lower_tail = _compute_log_tail(a - x, a, n - b, n)
    upper_tail = _compute_log_tail(high, a, b, n)
    return min(0.0, max(lower_tail, upper_tail) + math.log1p(math.exp(-abs(lower_tail - upper_tail))))


@compile_kernel
def compute_fisher_log10_p(x: Array, a: Array, b: Array, n: int, two_sided: bool) -> Array:
    """Return log10 p of each 2 × 2 table: P(X >= x) or, if `two_sided`, that of all tables no likelier."""
    log10_p = np.empty(len(x))
    for i in range(len(x)):
        log10_p[i] = _compute_log_p(x[i], a[i], b[i], n, two_sided) / math.log(10) + 0.0  # avoids -0.0
    return log10_p
