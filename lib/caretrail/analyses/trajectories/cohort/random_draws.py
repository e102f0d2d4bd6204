"""Random numbers that depend only on a patient's id and a seed, and not on row order or partitioning."""

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array
from caretrail.ingest.encoding import pack_ids
from caretrail.kernels.hashing import hash_byte_strings
from caretrail.stats.splitmix import mix_bits


def hash_ids(ids: pa.Array) -> Array:
    packed = pack_ids(ids)
    hashes = hash_byte_strings(packed["id_offsets"], packed["id_bytes"].view(np.int8))
    return hashes.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)


def draw_uniform(ids: pa.Array, seed: int, streams: Array) -> Array:
    """Return `[patient, stream]` samples, uniform on [0, 1) with 24 bits. Streams are independent."""
    keys = np.random.SeedSequence(seed).generate_state(int(streams.max(initial=0)) + 1, np.uint64)
    return (mix_bits(hash_ids(ids)[:, None] + keys[streams]) >> np.uint64(40)).astype(np.float32) / (1 << 24)


def sample_patients(ids: pa.Array, share: float, seed: int) -> Array:
    """Return a mask that selects each patient with probability `share`, using stream 0."""
    return draw_uniform(ids, seed, np.zeros(1, int))[:, 0] < share
