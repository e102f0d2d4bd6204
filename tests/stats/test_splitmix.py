import numpy as np

from caretrail.stats.splitmix import mix_bits


def test_output_matches_splitmix64_sequence_for_seed_zero():
    states = np.arange(1, 4, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    assert mix_bits(states).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
