import os
import subprocess
import sys

import pytest

from caretrail.storage.path import StoragePath
from caretrail.storage.scratch import open_scratch_directory

CRASHING_PROGRAM = """
import os, sys
from caretrail.storage.path import StoragePath
from caretrail.storage.scratch import open_scratch_directory

with open_scratch_directory(StoragePath.from_path(sys.argv[1])) as directory:
    (directory / "histories").write_text("patient data")
    os._exit(9)
"""


def test_scratch_directory_is_private_and_becomes_a_tombstone_after_an_interrupt(tmp_path):
    modes = []

    def record_mode_and_interrupt():
        with open_scratch_directory(StoragePath.from_path(tmp_path)) as directory:
            modes.append(os.stat(directory.path).st_mode & 0o777)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        record_mode_and_interrupt()
    assert modes == [0o700]
    (tombstone,) = tmp_path.iterdir()
    assert tombstone.is_file()
    assert tombstone.stat().st_size == 0


@pytest.mark.slow
def test_stale_scratch_directory_is_removed_and_an_active_one_is_retained(tmp_path):
    (tmp_path / "user-data").mkdir()
    with open_scratch_directory(StoragePath.from_path(tmp_path)) as active_directory:
        subprocess.run([sys.executable, "-c", CRASHING_PROGRAM, tmp_path], check=False)
        assert list(tmp_path.glob("*/histories"))
        with open_scratch_directory(StoragePath.from_path(tmp_path)):
            assert not list(tmp_path.glob("*/histories"))
            assert active_directory.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["user-data"]
