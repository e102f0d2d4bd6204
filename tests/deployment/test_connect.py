"""Every analysis through Spark Connect, which has no sparkContext. The session runs in a subprocess."""

import subprocess
import sys

import pytest

from caretrail import find_subphenotypes, load, simulate, track_clusters
from tests.patients import draw_patients, run_subtype_analysis
from tests.prescriptions import draw_prescriptions
from tests.registries import assert_same_tables
from tests.series import draw_series, run_seasonal_analysis

CONNECT_PROGRAM = """
import os, sys
os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
from pyspark.sql import SparkSession
import caretrail

builder = SparkSession.builder.config("spark.connect.grpc.binding.address", "127.0.0.1")
spark = builder.config("spark.ui.enabled", "false").remote("local[2]").getOrCreate()
spark.conf.set("spark.sql.shuffle.partitions", "2")
assert "connect" in type(spark).__module__

def read_frame(name):
    return spark.read.csv(os.path.abspath(name), header=True)

settings = {"executors": "always", "quiet": True}
caretrail.run_refresh(read_frame("diagnoses.csv"), min_patients=3, out="trajectories", **settings)
caretrail.track_clusters("drugs.csv", "people.csv", max_age=61, out="tracking", **settings)
caretrail.find_subphenotypes("observations.csv", config="study.toml", subsamples=5,
    compare_with="none", out="subphenotypes", **settings)
caretrail.find_seasonal_patterns(read_frame("series.csv"), outcome="cases", weather="temp,humidity",
    map_sample=0, out="seasonal", **settings)
caretrail.find_subtypes(read_frame("clinic.csv"), columns="sex,tremor", out="subtypes", **settings)
spark.stop()
"""


@pytest.mark.slow
def test_every_analysis_gives_the_same_tables_through_spark_connect(tmp_path, events, result):
    pytest.importorskip("grpc")
    drugs, people = draw_prescriptions(0)
    series = draw_series(0, 100)
    clinic = draw_patients(0, 100)
    observations = simulate(60, tmp_path, kind="stays").events
    tables = {"diagnoses": events, "drugs": drugs, "people": people, "series": series, "clinic": clinic}
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    command = [sys.executable, "-c", CONNECT_PROGRAM]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr[-3000:]
    version = load(tmp_path / "trajectories")
    assert_same_tables(version, result.combine_with(version.others["changes"]))
    for expected in (
        track_clusters(drugs, people, max_age=61, quiet=True),
        find_subphenotypes(
            observations, config=tmp_path / "study.toml", subsamples=5, compare_with="none", quiet=True
        ),
        run_seasonal_analysis(series),
        run_subtype_analysis(clinic, columns="sex,tremor"),
    ):
        assert_same_tables(load(tmp_path / expected.analysis), expected)
