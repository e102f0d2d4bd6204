"""Natural cubic splines as sparse columns, since a long daily series has hundreds of knots."""

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline

from caretrail.arrays import Array

_DEGREE = 3


def build_natural_spline(values: Array, degrees_of_freedom: int) -> sparse.csr_array:
    """Return [row, term], which with an intercept spans the same space as R's `ns(values, df)`.

    Knots are at quantiles of `values`, and ties are merged. So an indicator has one term, and a constant
    has none.
    """
    knots = np.unique(np.quantile(values, np.linspace(0, 1, degrees_of_freedom + 1)))
    if len(knots) < 2:
        return sparse.csr_array((len(values), 0))
    padded_knots = np.pad(knots, _DEGREE, "edge")
    identity = np.eye(len(knots) + 2)
    # The second derivative is 0 at both boundaries, which determines the first and last coefficients.
    first, last = BSpline(padded_knots, identity, _DEGREE)(knots[[0, -1]], nu=2)
    constraints = identity[:, 1:-1]
    constraints[0] = -first[1:-1] / first[0]
    constraints[-1] = -last[1:-1] / last[-1]
    return BSpline.design_matrix(values, padded_knots, _DEGREE) @ sparse.csr_array(constraints[:, 1:])
