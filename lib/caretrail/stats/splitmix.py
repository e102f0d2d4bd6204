"""SplitMix64 (Steele et al. 2014), as a hash of 64-bit integers."""

import numpy as np

from caretrail.arrays import Array


def mix_bits(words: Array) -> Array:
    """Apply the output function of SplitMix64 to each element of a uint64 array."""
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(multiplier)
    return words ^ (words >> np.uint64(31))
