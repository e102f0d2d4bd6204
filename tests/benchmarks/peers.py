"""Short peer implementations of complete jobs. Each is timed as a process, so it has local imports."""

import time


def _get_session():
    """Return a session with caretrail's JVM flags."""
    from caretrail.execution.session import get_session

    return get_session()


def run_identity_udf():
    _get_session().range(1000).mapInPandas(lambda frames: frames, "id long").collect()


def run_mcl(counts, threshold):
    """Return the labels, and the seconds spent in markov_clustering, which gets a dense network."""
    import markov_clustering
    import numpy as np
    from scipy.sparse.csgraph import connected_components
    from sklearn.metrics.pairwise import cosine_similarity

    network = cosine_similarity(counts)
    network[network < threshold] = 0
    _, labels = connected_components(network, directed=False)
    largest_component = np.flatnonzero(labels == np.bincount(labels).argmax())
    network = network[np.ix_(largest_component, largest_component)]
    start_time = time.perf_counter()
    clusters = markov_clustering.get_clusters(markov_clustering.run_mcl(network))
    seconds = time.perf_counter() - start_time
    for index, cluster in enumerate(clusters):
        labels[largest_component[list(cluster)]] = len(labels) + index
    return labels, seconds


def run_mcl_by_age(result_directory):
    """Cluster the drug counts that caretrail saved, without a parameter scan, tracking or a report."""
    import pandas as pd

    for _, rows in pd.read_parquet(f"{result_directory}/tables/drug_counts.parquet").groupby("age"):
        run_mcl(rows.pivot(index="patient_id", columns="code", values="count").fillna(0).to_numpy(), 0.8)


def run_consensus_kmeans(result_directory):
    """Cluster the sequences that caretrail saved, with one of its three distances and two algorithms."""
    import numpy as np
    import pandas as pd
    from rapidfuzz import process
    from rapidfuzz.distance import Levenshtein
    from sklearn.cluster import KMeans

    sequences = pd.read_parquet(f"{result_directory}/tables/sequences.parquet")["states"][:4000]
    texts = ["".join(map(chr, states)) for states in sequences]
    distances = process.cdist(texts, texts, scorer=Levenshtein.distance, workers=-1).astype(np.float32)
    rng = np.random.default_rng(0)
    co_cluster_counts = np.zeros((8, *distances.shape), np.int16)
    for _ in range(100):
        subsample = np.flatnonzero(rng.random(len(texts)) < 0.8)
        cells = np.ix_(subsample, subsample)
        for k in range(2, 8):
            labels = KMeans(k, n_init=3).fit_predict(distances[cells])
            co_cluster_counts[k][cells] += labels[:, None] == labels


def run_pandas_group_by(input_path, columns, output_path):
    import pandas as pd

    table = pd.read_csv(input_path)
    groups = table.groupby(columns.split(","))
    groups.size().reset_index(name="patients").to_parquet(f"{output_path}-subtypes.parquet")
    table[["patient_id"]].assign(subtype=groups.ngroup()).to_parquet(output_path)


def run_spark_group_by(input_path, columns, output_path):
    """Count and number the combinations of the comma-separated `columns`, and write each patient's number."""
    from pyspark.sql import functions as F

    spark = _get_session()
    columns = columns.split(",")
    table = spark.read.csv(input_path, header=True)
    counts = table.groupBy(columns).count().toPandas()
    counts.to_parquet(f"{output_path}-subtypes.parquet")
    subtypes = F.broadcast(spark.createDataFrame(counts.reset_index(names="subtype")))
    table.join(subtypes, columns).select("patient_id", "subtype").write.parquet(output_path, mode="overwrite")
