import numpy as np

from caretrail.kernels.hashing import hash_byte_strings


def test_hashes_equal_spark_hash_function(spark):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("07aZ-Åß語😀"), length % 23)) for length in range(300)]
    encoded = [text.encode() for text in texts]
    actual = hash_byte_strings(np.cumsum([0, *map(len, encoded)]), np.frombuffer(b"".join(encoded), np.int8))
    rows = spark.createDataFrame([[text] for text in texts], "id string").selectExpr("hash(id)").collect()
    assert actual.tolist() == [row[0] % 2**32 for row in rows]
