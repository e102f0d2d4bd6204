"""The `caretrail` command and spark-submit.sh, each run in a subprocess."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import click
import pytest

from caretrail import find_subphenotypes, find_trajectories, load, simulate, track_clusters
from caretrail.cli import root_command
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible, wait_until_loaded
from tests.patients import draw_patients, run_subtype_analysis
from tests.prescriptions import draw_prescriptions
from tests.registries import ROOT, assert_same_tables, read_directory_files
from tests.series import draw_series, run_seasonal_analysis

pytestmark = pytest.mark.slow

CARETRAIL = Path(sys.executable).with_name("caretrail")
SPARK_SUBMIT = ROOT / "spark-submit.sh"
SEARCH_PATH = {"PATH": f"{CARETRAIL.parent}{os.pathsep}{os.environ['PATH']}"}
LOOPBACK = {"SPARK_LOCAL_IP": "127.0.0.1"}
WITHOUT_JAVA = {"PATH": "", "JAVA_HOME": ""}


def run_process(*arguments, cwd=None, **variables):
    environment = os.environ | SEARCH_PATH | variables
    return subprocess.run(arguments, capture_output=True, text=True, cwd=cwd, env=environment, check=False)


def assert_success(process):
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.fixture
def events_file(tmp_path, events):
    """A path with a space, to test quoting."""
    file = tmp_path / "my events.csv"
    events.to_csv(file, index=False)
    return file


def test_demo_without_java_reports_that_it_ran_in_the_driver(tmp_path):
    program = """
from unittest.mock import patch
from caretrail import cli, demo

with patch.multiple(demo, _TRAJECTORY_PATIENTS=3000, _TRACKING_PATIENTS=500, _STAYS=60, _INFECTIONS=2000):
    cli.main(["demo", "--quiet"])
"""
    process = run_process(sys.executable, "-c", program, cwd=tmp_path, **WITHOUT_JAVA)
    assert_success(process)
    assert process.stderr == ""
    assert "The demo ran in the driver, without Spark. Spark needs Java" in process.stdout
    assert "spark" not in load(tmp_path / "caretrail-demo").run["versions"]


def test_demo_prints_stages_and_summaries_without_the_spark_log(tmp_path, visit):
    (tmp_path / "study.toml").write_text('out = "a-real-result"')
    process = run_process(CARETRAIL, "demo", "--config", "study.toml", cwd=tmp_path)
    assert_success(process)
    assert all(line.endswith(" s") for line in process.stderr.splitlines())
    assert "Clustering by DTW" in process.stderr
    assert "10 of 11 planted steps survive, and 0 others" in process.stdout
    assert "Found 3 of 3 planted treatments" in process.stdout
    assert "Found 2 of 2 planted peaks" in process.stdout
    assert "Subtypes: structure." in process.stdout
    assert "Found 4 clusters, and 4 were planted" in process.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["caretrail-demo", "study.toml"]

    report_directory = tmp_path / "caretrail-demo" / "report"
    front_page = (report_directory / "index.html").read_text()
    assert "on simulated patients" in front_page
    assert 'href="tracking/index.html"' in front_page
    assert 'href="../index.html"' in (report_directory / "tracking" / "index.html").read_text()
    assert_no_small_count_is_determined(report_directory)
    page = visit(tmp_path / "caretrail-demo")
    for title in page.locator(".pages > *").all_inner_texts():
        page.click(f".pages > :text-is('{title}')")
        assert wait_until_loaded(page).inner_text("h1") == title
        assert page.locator("#findings li").count() >= 2
        assert_page_is_accessible(page)

    combined = load(tmp_path / "caretrail-demo")
    assert combined.memberships.equals(combined.others["tracking"].memberships)
    assert "<svg" in combined.diagram("male", 1)
    combined.save(tmp_path / "copy")
    assert read_directory_files(tmp_path / "copy" / "report") == read_directory_files(report_directory)


def test_repeated_list_option_adds_its_items():
    command = root_command.get_command(click.Context(root_command), "trajectories")
    context = command.make_context("trajectories", ["--where", "a == 1", "--where", "b == 2,c == 3"])
    assert context.params["where"] == "a == 1,b == 2,c == 3"
    assert context.params["index"] is None


def test_analysis_help_imports_neither_spark_nor_numba():
    process = run_process(sys.executable, "-X", "importtime", "-m", "caretrail", "trajectories", "--help")
    assert "--min-patients N" in process.stdout
    assert "pyspark" not in process.stderr
    assert "numba" not in process.stderr


def test_main_help_imports_no_numerical_library():
    import_log = run_process(CARETRAIL, "--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "click" in import_log
    for package in ("numba", "pandas", "pyspark", "pyarrow", "scipy"):
        assert package not in import_log


def test_simulate_writes_a_registry(tmp_path):
    assert_success(run_process(CARETRAIL, "simulate", "--patients", "50", "--out", tmp_path))
    assert sorted(read_directory_files(tmp_path)) == ["events.csv", "patients.csv", "planted.json"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--threshold", "-1"], "threshold (--threshold) is '-1'"),
        (["--treshold", "5"], "--threshold"),
        (["--date-column", "day"], "has no column 'day'"),
        (["--patients", "none.csv"], "none.csv does not exist"),
        (["--config", "none.toml"], "none.toml does not exist"),
        (["--scratch", "out/tmp"], "must lie outside"),
        (["--master", "nonsense"], "should be like local[4]"),
    ],
)
def test_invalid_input_exits_2_and_preserves_the_previous_result(
    tmp_path, events_file, result, options, message
):
    result.save(tmp_path / "out")
    expected_files = read_directory_files(tmp_path)
    process = run_process(
        CARETRAIL, "trajectories", events_file, "--out", tmp_path / "out", *options, cwd=tmp_path
    )
    assert process.returncode == 2
    assert message in process.stderr
    assert "Traceback" not in process.stderr
    assert read_directory_files(tmp_path) == expected_files


def test_small_registry_gives_the_same_tables_without_starting_spark(tmp_path, events_file, result):
    options = ["--out", tmp_path / "out", "--min-patients", "3"]
    assert_success(run_process(CARETRAIL, "trajectories", events_file, *options))
    actual = load(tmp_path / "out")
    assert_same_tables(actual, result)
    assert "spark" not in actual.run["versions"]


def test_large_patient_table_needs_neither_spark_nor_java(tmp_path):
    draw_patients(0, 100).to_csv(tmp_path / "patients.csv")
    program = """
from caretrail import find_subtypes
from caretrail.execution.thresholds import MIN_SPARK_SIZES, Workload

MIN_SPARK_SIZES[Workload.PATIENT_TABLE_CELLS] = 0
print(*find_subtypes("patients.csv", columns="sex").run["versions"])
"""
    packages = run_process(sys.executable, "-c", program, cwd=tmp_path, **WITHOUT_JAVA).stdout.split()
    assert "numpy" in packages
    assert "spark" not in packages


def test_job_that_needs_spark_reports_missing_java_before_any_stage(tmp_path, events_file):
    arguments = ["trajectories", events_file, "--out", tmp_path / "out", "--executors", "always"]
    process = run_process(CARETRAIL, *arguments, PATH=str(tmp_path), JAVA_HOME="")
    assert process.returncode == 1
    assert process.stderr.startswith(
        "Error: Spark needs Java, and there is none on the PATH. Install Java 17"
    )


def test_large_later_stage_runs_in_the_driver_without_java(events_file):
    program = """
import sys
from caretrail import find_trajectories
from caretrail.execution.thresholds import MIN_SPARK_SIZES, Workload

MIN_SPARK_SIZES[Workload.DIAGNOSIS_PAIRS] = 0
print(len(find_trajectories(sys.argv[1], min_patients=3).trajectories))
"""
    process = run_process(sys.executable, "-c", program, events_file, **WITHOUT_JAVA)
    expected = find_trajectories(events_file, min_patients=3, quiet=True)
    assert int(process.stdout) == len(expected.trajectories)


@pytest.mark.parametrize("launcher", [CARETRAIL, SPARK_SUBMIT])
def test_sigterm_removes_the_intermediates(tmp_path, events_file, launcher):
    with subprocess.Popen(
        [launcher, "trajectories", events_file, "--out", tmp_path / "out", "--executors", "always"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | SEARCH_PATH,
        text=True,
    ) as process:
        assert any(line.startswith("Opening") for line in process.stdout)
        time.sleep(0.5)
        process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.stdout.read()
    assert process.returncode == 1
    assert list(tmp_path.iterdir()) == [events_file]


def test_sigterm_during_a_c_callback_aborts_the_command():
    program = """
import ctypes, signal, time
from caretrail import cli

@cli.root_command.command("wait")
def signal_and_wait():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))()
    time.sleep(20)

cli.main(["wait"])
"""
    process = run_process(sys.executable, "-c", program)
    assert process.returncode == 1
    assert process.stderr.strip() == "Aborted!"


def test_spark_submit_gives_the_same_tables(tmp_path, events_file, result):
    options = ["--out", "out", "--min-patients", "3", "--executors", "always"]
    process = run_process(SPARK_SUBMIT, "trajectories", events_file, *options, cwd=tmp_path, **LOOPBACK)
    assert_success(process)
    assert " INFO " not in process.stdout + process.stderr
    assert_same_tables(load(tmp_path / "out"), result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing"], "There is no job 'nothing'"),
        (["jobs/trajectories.py", "a.csv"], "out (--out) is needed"),
    ],
)
def test_spark_submit_exits_2_for_invalid_input(arguments, message):
    process = run_process(SPARK_SUBMIT, *arguments)
    assert process.returncode == 2
    assert message in process.stdout + process.stderr


@pytest.mark.parametrize("launcher", [CARETRAIL, SPARK_SUBMIT])
def test_tracking_combines_flags_with_a_study_file(tmp_path, launcher):
    events, patients = draw_prescriptions(0)
    events.to_csv(tmp_path / "events.csv", index=False)
    patients.to_parquet(tmp_path / "patients.parquet")
    study_file = ROOT / "conf" / "lambert-2022.toml"
    options = ["--patients", "patients.parquet", "--config", study_file, "--no-compare", "--max-age", "64"]
    process = run_process(
        launcher, "tracking", "events.csv", *options, "--out", "out", cwd=tmp_path, **LOOPBACK
    )
    assert_success(process)
    assert "patients at ages 60 to 64" in process.stdout
    expected = track_clusters(events, patients, config=study_file, compare=False, max_age=64, quiet=True)
    assert_same_tables(load(tmp_path / "out"), expected)


def test_tracking_exits_2_for_dated_events_without_birth_dates(tmp_path, events_file):
    process = run_process(CARETRAIL, "tracking", events_file, "--out", tmp_path / "out")
    assert process.returncode == 2
    assert "no table has the 'birth_date'" in process.stderr
    assert list(tmp_path.iterdir()) == [events_file]


def test_command_assigns_stays_to_subphenotypes_from_spark_submit(tmp_path):
    registry = simulate(120, tmp_path, kind="stays")
    arguments = ["subphenotypes", "observations.csv", "--config", "study.toml", "--subsamples", "10"]
    assert_success(run_process(SPARK_SUBMIT, *arguments, "--out", "out", cwd=tmp_path, **LOOPBACK))
    expected = find_subphenotypes(registry.events, config=tmp_path / "study.toml", subsamples=10, quiet=True)
    assert_same_tables(load(tmp_path / "out"), expected)
    process = run_process(CARETRAIL, *arguments, "--assign-to", "out", "--out", "new", cwd=tmp_path)
    assert "assigned to the subphenotypes of an earlier result" in process.stdout


def test_seasonal_runs_without_java_and_its_result_classifies_a_forecast(tmp_path):
    series = draw_series(0, 800, temperature_effect=0.08)
    series.to_csv(tmp_path / "series.csv", index=False)
    (tmp_path / "forecast.csv").write_text("date;temp;humidity\n1.7.2030;29,5;70\n2.7.2030;;70\n")
    options = ["--outcome", "cases", "--weather", "temp,humidity", "--map-sample", "0", "--out", "out"]
    process = run_process(
        CARETRAIL, "seasonal", "series.csv", *options, cwd=tmp_path, PATH=str(tmp_path), JAVA_HOME=""
    )
    assert_success(process)
    assert_same_tables(load(tmp_path / "out"), run_seasonal_analysis(series))
    lines = run_process(CARETRAIL, "classify", "out", "forecast.csv", cwd=tmp_path).stdout.splitlines()
    assert lines[1].startswith(",cases,2030-07-01,1,True,")
    assert lines[2] == ",cases,2030-07-02,,,,,,"


def test_spark_submit_gives_the_same_subtype_tables(tmp_path):
    patients = draw_patients(0, 100)
    patients.to_csv(tmp_path / "patients.csv")
    options = ["--columns", "sex,age", "--bands", "age=[60]", "--out", "out"]
    assert_success(run_process(SPARK_SUBMIT, "subtypes", "patients.csv", *options, cwd=tmp_path, **LOOPBACK))
    expected = run_subtype_analysis(patients, columns="sex,age", bands={"age": 60})
    assert_same_tables(load(tmp_path / "out"), expected)


def test_spark_submit_gives_the_same_seasonal_tables(tmp_path):
    series = draw_series(0, 100)
    series.to_csv(tmp_path / "series.csv")
    options = ["--outcome", "cases", "--weather", "temp,humidity", "--map-sample", "0", "--out", "out"]
    assert_success(run_process(SPARK_SUBMIT, "seasonal", "series.csv", *options, cwd=tmp_path, **LOOPBACK))
    assert_same_tables(load(tmp_path / "out"), run_seasonal_analysis(series))


def test_second_run_loads_every_kernel_from_the_cache(simulated, tmp_path):
    registry, _ = simulated
    options = ["--patients", registry.patients, "--min-patients", "50", "--out", tmp_path]
    cache_log = run_process(
        CARETRAIL, "trajectories", registry.events, *options, NUMBA_DEBUG_CACHE="1"
    ).stdout
    assert "data loaded" in cache_log
    assert "saved" not in cache_log
