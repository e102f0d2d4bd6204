"""The peer of the trajectory job: Spark MLlib's PrefixSpan, mining the same histories per sex.

    python -m tests.benchmarks.prefixspan EVENTS PATIENTS CUTOFF

It runs in its fastest comparable configuration: the JVM's DataFrame API, integer items, cached input, one
partition per core, the parallel collector and a large heap. It prints its seconds and pattern count as JSON.
"""

import json
import os
import sys
import time

from pyspark.ml.fpm import PrefixSpan
from pyspark.sql import SparkSession
from pyspark.sql import functions as F


def read_table(spark, path, csv_schema):
    if path.endswith(".parquet"):
        return spark.read.parquet(path)
    return spark.read.csv(path, csv_schema, header=True)


def main(events_path, patients_path, cutoff):
    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.memory", "8g")
        .config("spark.driver.extraJavaOptions", "-XX:+UseParallelGC -XX:MetaspaceSize=256m")
        .config("spark.sql.shuffle.partitions", os.cpu_count())
        .config("spark.ui.enabled", "false")
        .getOrCreate()
    )
    events = read_table(spark, events_path, "patient_id string, date date, code string")
    patients = read_table(
        spark, patients_path, "patient_id string, sex string, birth_date date, death_date date"
    )
    if len(code_columns := events.columns[2:]) > 1:
        events = events.select("patient_id", "date", F.explode(F.array(*code_columns)).alias("code"))
    events = events.where("code < 'V'").withColumn("code", F.conv("code", 36, 10).cast("int"))
    events = events.repartition("patient_id")
    patients = patients.select("patient_id", "sex")
    cohort = events.groupBy("patient_id").agg(F.countDistinct("date").alias("visits")).where("visits >= 3")
    sequences = (
        events.groupBy("patient_id", "code")
        .agg(F.min("date").alias("date"))
        .groupBy("patient_id", "date")
        .agg(F.collect_list("code").alias("codes"))
        .groupBy("patient_id")
        .agg(F.sort_array(F.collect_list(F.struct("date", "codes"))).codes.alias("sequence"))
        .join(cohort, "patient_id")
        .join(patients, "patient_id")
        .select("sex", "sequence")
        .cache()
    )
    sizes = dict(sequences.groupBy("sex").count().collect())
    pattern_count = 0
    start_time = time.perf_counter()
    for sex, size in sizes.items():
        miner = PrefixSpan(minSupport=(int(cutoff) - 0.5) / size, maxPatternLength=6)
        pattern_count += miner.findFrequentSequentialPatterns(sequences.where(F.col("sex") == sex)).count()
    print(json.dumps({"mining": time.perf_counter() - start_time, "patterns": pattern_count}))


if __name__ == "__main__":
    main(*sys.argv[1:])
