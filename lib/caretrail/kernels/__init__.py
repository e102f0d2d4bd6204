"""Loops compiled by numba, which take and return only arrays, scalars and tuples of them.

A *lane* is one of a batch of independent computations. It is the innermost index, so that the loop over it
is vectorised (SIMD). Three idioms serve numba's type inference:

- `[0 for _ in range(0)]` is an empty list with a known element type.
- `value + 0` widens an integer to 64 bits, so that the tuples in one list have one type.
- An index is cast to an unsigned type to remove the check for negative indices.
"""
