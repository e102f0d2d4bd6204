import json
import subprocess
import sys
from itertools import count

import pytest

from caretrail import InputError
from caretrail.results.directory import publish_result, read_run
from caretrail.storage.path import StoragePath
from tests.registries import read_directory_files

# Arguments: the result's directory, and the number of the `move_to` call at which to exit.
CRASHING_PROGRAM = """
import itertools, os, sys
from caretrail.results.directory import publish_result
from caretrail.storage.path import StoragePath

move_numbers = itertools.count(1)
original_move_to = StoragePath.move_to

def move_or_exit(self, target):
    if next(move_numbers) == int(sys.argv[2]):
        os._exit(9)
    original_move_to(self, target)

def write_files(incoming):
    for name in ("a/1", "b/3"):
        (incoming / name).write_text("new")

StoragePath.move_to = move_or_exit
publish_result(StoragePath.from_path(sys.argv[1]), {"analysis": "new"}, write_files)
"""


def publish_text_files(directory, text, names=("a/1", "c/2")):
    """Publish a result that has `text` as its analysis name and as the content of each file."""

    def write_files(incoming):
        for name in names:
            (incoming / name).write_text(text)

    publish_result(StoragePath.from_path(directory), {"analysis": text}, write_files)


def test_new_result_replaces_every_file_of_the_previous_one(tmp_path):
    publish_text_files(tmp_path, "old", ["a/1", "c/d/2"])
    publish_text_files(tmp_path, "new", ["a/1"])
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["1", "a", "run.json"]
    assert (tmp_path / "a/1").read_text() == "new"


def test_failed_write_leaves_the_destination_unchanged(tmp_path):
    def write_and_fail(incoming):
        (incoming / "a/1").write_text("partial")
        raise OSError("No space left on device")

    publish_text_files(tmp_path / "old", "old")
    expected_files = read_directory_files(tmp_path)
    for name in ("old", "new"):
        with pytest.raises(OSError, match="No space"):
            publish_result(StoragePath.from_path(tmp_path / name), {"analysis": "new"}, write_and_fail)
    assert read_directory_files(tmp_path) == expected_files
    assert not (tmp_path / "new").exists()


@pytest.mark.slow
def test_crash_at_any_move_leaves_one_complete_result(tmp_path):
    recovered_names = set()
    for move_number in count(1):
        publish_text_files(tmp_path, "old")
        command = [sys.executable, "-c", CRASHING_PROGRAM, tmp_path, str(move_number)]
        if subprocess.run(command, check=False).returncode != 9:
            break
        run = read_run(StoragePath.from_path(tmp_path))
        recovered_names.add(run["analysis"])
        assert {(tmp_path / name).read_text() for name in run["files"]} == {run["analysis"]}
    assert recovered_names == {"old", "new"}
    assert sorted(read_directory_files(tmp_path)) == ["a/1", "b/3", "run.json"]


@pytest.mark.parametrize(
    ("has_result", "name"),
    [(False, "thesis.txt"), (False, "run.json"), (True, "thesis.txt"), (True, "a/notes.txt")],
)
def test_directory_with_an_unrelated_file_is_not_modified(tmp_path, has_result, name):
    if has_result:
        publish_text_files(tmp_path, "old")
    (tmp_path / name).write_text("{}")
    expected_files = read_directory_files(tmp_path)
    with pytest.raises(InputError, match=f"holds {name}, which is not part"):
        publish_text_files(tmp_path, "new")
    assert read_directory_files(tmp_path) == expected_files


def test_later_format_version_is_refused(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format_version": 999, "analysis": "x", "files": []}))
    with pytest.raises(InputError, match="later release"):
        read_run(StoragePath.from_path(tmp_path))
