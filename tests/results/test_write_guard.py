"""A write may not replace its input or target a path inside a result. Other users cannot read exact files."""

import os
import shutil
import stat

import pytest

from caretrail import (
    InputError,
    compare,
    find_subtypes,
    find_trajectories,
    load,
    predict,
    run_refresh,
    simulate,
)
from tests.registries import read_directory_files

pytestmark = pytest.mark.slow

PATIENT_TABLE = "R/tables/patient_clusters.parquet"


@pytest.fixture(scope="module")
def saved_outputs(tmp_path_factory, events):
    directory = tmp_path_factory.mktemp("saved")
    previous_umask = os.umask(0o022)
    find_trajectories(events, min_patients=3, out=directory / "R", quiet=True)
    run_refresh(events, out=directory / "versions", quiet=True)
    os.umask(previous_umask)
    return directory


@pytest.fixture
def working_directory(saved_outputs, tmp_path, monkeypatch):
    shutil.copytree(saved_outputs, tmp_path, dirs_exist_ok=True)
    (tmp_path / "link").symlink_to(tmp_path / "R")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def find_latest_version():
    with open("versions/LATEST") as file:
        return f"versions/{file.read().strip()}"


def predict_history(result):
    return predict(result, history="428", stratum="male")


REFUSED_WRITES = {
    "over the input": lambda _: find_subtypes(PATIENT_TABLE, columns="stratum", out="R"),
    "over the input through a link": lambda _: find_subtypes(PATIENT_TABLE, columns="stratum", out="link"),
    "over the input by a glob": lambda _: find_subtypes("[R]/tables/patient_c*", columns="stratum", out="R"),
    "over the input, saved later": lambda _: find_subtypes(PATIENT_TABLE, columns="stratum").save("R"),
    "prediction over its model": lambda _: predict_history("R").save("R"),
    "prediction over a loaded model": lambda _: predict_history(load("R")).save("R"),
    "comparison over its source": lambda _: compare("R", "R").save("R"),
    "refresh version": lambda events: find_trajectories(events, out=find_latest_version()),
    "refresh directory": lambda events: find_trajectories(events, out="versions/other"),
    "copy in a report": lambda _: load("R").save("R/report/copy"),
    "copy through a link": lambda _: load("R").save("link/report/copy"),
    "scratch in a report": lambda events: find_trajectories(events, scratch="R/report"),
    "refresh in a report": lambda events: run_refresh(events, out="R/report/versions"),
    "graph in a report": lambda _: load("R").comorbidity_graph("male").write_graphml("R/report/a.graphml"),
    "simulation in a result": lambda _: simulate(10, "R"),
}


@pytest.mark.parametrize("name", REFUSED_WRITES)
def test_unsafe_write_is_refused_and_changes_nothing(working_directory, events, name):
    expected_files = read_directory_files(working_directory)
    with pytest.raises(InputError, match=r"would replace it|is inside the"):
        REFUSED_WRITES[name](events)
    assert read_directory_files(working_directory) == expected_files


def test_spark_frame_of_a_result_cannot_replace_it(working_directory, spark):
    frame = spark.read.parquet(str(working_directory / PATIENT_TABLE))
    with pytest.raises(InputError, match="would replace it"):
        find_subtypes(frame, columns="stratum", out="R")


def test_copy_of_a_version_can_be_saved_and_replaced_elsewhere(working_directory):
    for _ in range(2):
        load("versions").save("copy")
    assert load("copy").pairs.equals(load("versions").pairs)


def test_only_the_report_is_readable_by_other_users(saved_outputs):
    for result_directory in (saved_outputs / "R", *saved_outputs.glob("versions/0*")):
        paths = [*result_directory.iterdir(), *result_directory.rglob("*.*")]
        accessible_names = {
            path.relative_to(result_directory).parts[0]
            for path in paths
            if path.stat().st_mode & stat.S_IRWXO and (path.is_file() or path.parent == result_directory)
        }
        assert accessible_names == {"report"}


@pytest.mark.parametrize("name", ["pairs.parquet", "patient_clusters.parquet/part-000000.parquet"])
def test_error_names_the_corrupt_table(working_directory, name):
    file = working_directory / "R" / "tables" / name
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match=f"{name} is corrupt"):
        dict(load("R").tables)
