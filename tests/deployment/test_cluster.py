"""spark-submit.sh, and a standalone master with two workers on 127.0.0.1."""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pyspark
import pytest

from caretrail import load
from tests.registries import ROOT, assert_same_tables

pytestmark = pytest.mark.slow

SPARK_SUBMIT = ROOT / "spark-submit.sh"
SPARK_CLASS = Path(pyspark.__file__).parent / "bin" / "spark-class"
ENVIRONMENT = os.environ | {
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}
SPARK_SETTINGS = [
    "spark.executor.cores=1",
    "spark.executor.memory=1g",
    "spark.driver.memory=1g",
    "spark.sql.shuffle.partitions=2",
    "spark.ui.enabled=false",
    "spark.driver.host=127.0.0.1",
    "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1",
]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def wait_until(condition, timeout_seconds=120):
    """Call `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def kill_process_tree(root_process):
    for process in [*root_process.children(recursive=True), root_process]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    root_process.wait()


def find_busy_executor(workers):
    """Return an executor whose Python daemon has forked a worker to run a task, or None."""
    with suppress(psutil.NoSuchProcess):
        for worker in workers:
            for executor in worker.children():
                descendants = executor.children(recursive=True)
                if sum("pyspark.daemon" in process.cmdline() for process in descendants) > 1:
                    return executor
    return None


@pytest.fixture
def python_without_caretrail(tmp_path):
    """A Python launcher that has this environment's packages, except caretrail."""
    (tmp_path / "site").mkdir()
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if "caretrail" not in package.name:
            (tmp_path / "site" / package.name).symlink_to(package)
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{tmp_path}/site" exec "{sys.executable}" -S "$@"\n'
    )
    python.chmod(0o755)
    process = subprocess.run([python, "-c", "import caretrail"], capture_output=True, env={}, check=False)
    assert process.returncode != 0
    return python


@pytest.fixture
def cluster(tmp_path):
    """The master's URL and the workers' processes."""
    port = find_free_port()
    master_url = f"spark://127.0.0.1:{port}"
    environment = ENVIRONMENT | {"PYTHONPATH": "", "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    with ExitStack() as stack:

        def start_daemon(class_name, *options):
            log = stack.enter_context((tmp_path / f"{class_name}.log").open("a"))
            command = [SPARK_CLASS, f"org.apache.spark.deploy.{class_name}"]
            command += ["-h", "127.0.0.1", "--webui-port", "0", *options]
            process = psutil.Popen(command, stdout=log, stderr=log, env=environment, cwd=tmp_path)
            stack.callback(kill_process_tree, process)
            return process

        start_daemon("master.Master", "-p", port)
        wait_until(lambda: "ALIVE" in (tmp_path / "master.Master.log").read_text())
        workers = [
            start_daemon("worker.Worker", "-c", "1", "-m", "1g", "-d", tmp_path / name, master_url)
            for name in ("a", "b")
        ]
        yield master_url, workers


def test_workers_without_caretrail_give_the_same_tables_after_an_executor_is_killed(
    tmp_path, cluster, python_without_caretrail, events, result
):
    master_url, workers = cluster
    events.to_csv(tmp_path / "my events.csv", index=False)
    command = [SPARK_SUBMIT, "--profile", "standalone", "trajectories", f"file://{tmp_path}/my events.csv"]
    command += ["--out", "out", "--min-patients", "3", "--executors", "always", "--", "--master", master_url]
    for setting in SPARK_SETTINGS:
        command += ["--conf", setting]
    environment = ENVIRONMENT | {
        "PYSPARK_PYTHON": str(python_without_caretrail),
        "PYSPARK_DRIVER_PYTHON": sys.executable,
    }
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, cwd=tmp_path, env=environment, stdout=log, stderr=log) as job,
    ):
        executor = wait_until(lambda: job.poll() is not None or find_busy_executor(workers))
        if job.returncode is None:
            executor.kill()
    assert job.returncode == 0, (tmp_path / "log").read_text()[-3000:]
    assert (tmp_path / "master.Master.log").read_text().count("Launching executor") >= 3
    assert_same_tables(load(tmp_path / "out"), result)


@pytest.mark.parametrize(
    ("spark_version", "scala_version", "options", "expected_arguments"),
    [
        (
            "4.1.0",
            "2.13",
            "--profile yarn --graphframes",
            ["--master yarn", "graphframes-spark4_2.13:", "--py-files"],
        ),
        ("3.5.2", "2.12", "--graphframes", ["--master local[*]", "io.graphframes:graphframes-spark3_2.12:"]),
        ("4.1.0", "2.13", "--profile local", ["conf/spark/local.conf", "spark.driver.memory="]),
    ],
)
def test_script_passes_the_profile_and_the_matching_graphframes_jar(
    tmp_path, spark_version, scala_version, options, expected_arguments
):
    banner = (
        f"   /___/ .__/\\_,_/_/ /_/\\_\\   version {spark_version}\n"
        f"Using Scala version {scala_version}.18, OpenJDK"
    )
    stub = tmp_path / "bin" / "spark-submit"
    stub.parent.mkdir()
    stub.write_text(f'#!/bin/sh\nif [ "$1" = --version ]; then echo \'{banner}\' >&2; else echo "$@"; fi\n')
    stub.chmod(0o755)
    environment = ENVIRONMENT | {"SPARK_HOME": str(tmp_path), "GRAPHFRAMES_JAR": ""}
    command = [SPARK_SUBMIT, *options.split(), "tracking"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    for argument in expected_arguments:
        assert argument in process.stdout
