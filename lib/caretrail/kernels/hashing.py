"""A string hash that is the same in every process, and equals Spark's `hash` modulo 2³²."""

import numpy as np

from caretrail.arrays import Array
from caretrail.kernels.jit import compile_inline, compile_kernel

_WORD_MASK = 0xFFFFFFFF
_SEED = 42


@compile_inline
def _rotate_left(word: int, bit_count: int) -> int:
    return (word << bit_count | word >> (32 - bit_count)) & _WORD_MASK


@compile_inline
def _mix_word(state: int, word: int) -> int:
    word = _rotate_left(word * 0xCC9E2D51 & _WORD_MASK, 15) * 0x1B873593 & _WORD_MASK
    return (_rotate_left(state ^ word, 13) * 5 + 0xE6546B64) & _WORD_MASK


@compile_kernel
def hash_byte_strings(offsets: Array, signed_bytes: Array) -> Array:
    """Return the 32-bit MurmurHash3 of each `signed_bytes[offsets[i]:offsets[i + 1]]`.

    As in Spark, each byte after the last complete word is sign-extended and mixed as a word.
    """
    hashes = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(hashes)):
        state = _SEED
        start, stop = offsets[row], offsets[row + 1]
        tail_start = stop - (stop - start) % 4
        for index in range(start, tail_start, 4):
            word = 0
            for byte in range(4):
                word |= (signed_bytes[index + byte] & 0xFF) << 8 * byte
            state = _mix_word(state, word)
        for index in range(tail_start, stop):
            state = _mix_word(state, signed_bytes[index] & _WORD_MASK)
        state ^= stop - start
        state = (state ^ state >> 16) * 0x85EBCA6B & _WORD_MASK
        state = (state ^ state >> 13) * 0xC2B2AE35 & _WORD_MASK
        hashes[row] = state ^ state >> 16
    return hashes
