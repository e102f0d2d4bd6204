import os
import shutil
import subprocess
import sys
from typing import NamedTuple

import pytest

from caretrail.kernels.hashing import hash_byte_strings
from tests.registries import ROOT

pytestmark = pytest.mark.slow

PROGRAM = f"""
import sys; sys.path.insert(0, sys.argv[1])
import numpy as np
from caretrail.kernels import hashing
kernel = hashing.{hash_byte_strings.__name__}
hashes = kernel(np.array([0, 1]), np.array([97], np.int8))
print(int(hashing.__file__.startswith(sys.argv[1])), hashes[0], len(kernel.stats.cache_hits))
"""


class KernelRun(NamedTuple):
    is_from_archive: int
    hash_value: int
    cache_hits: int


def build_archive(directory, appended_source=""):
    source = shutil.copytree(ROOT / "lib", directory / "lib", ignore=shutil.ignore_patterns("__pycache__"))
    with (source / "caretrail" / "kernels" / "hashing.py").open("a") as file:
        file.write(appended_source)
    return shutil.make_archive(directory / "package", "zip", source)


def run_kernel(archive, cache_directory):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache_directory)}
    command = [sys.executable, "-c", PROGRAM, archive]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return KernelRun(*map(int, process.stdout.split()))


def test_archived_kernel_is_compiled_once_per_source_version(tmp_path):
    first = run_kernel(build_archive(tmp_path / "first"), tmp_path / "cache")
    assert first.is_from_archive
    assert first.cache_hits == 0
    second = run_kernel(build_archive(tmp_path / "second"), tmp_path / "cache")
    assert second == first._replace(cache_hits=1)
    modified = run_kernel(build_archive(tmp_path / "third", "_WORD_MASK = 0xFF\n"), tmp_path / "cache")
    assert modified.hash_value != first.hash_value


def test_archived_kernel_runs_without_writable_cache_directory(tmp_path):
    (tmp_path / "a file").touch()
    result = run_kernel(build_archive(tmp_path), tmp_path / "a file")
    assert result.is_from_archive
    assert result.cache_hits == 0


@pytest.mark.parametrize(("suffix", "byte_count"), [("nbi", 0), ("nbc", 500)])
def test_truncated_cache_file_is_recompiled_and_replaced(tmp_path, suffix, byte_count):
    archive = build_archive(tmp_path)
    first = run_kernel(archive, tmp_path / "cache")
    (file,) = (tmp_path / "cache").rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:byte_count])
    assert run_kernel(archive, tmp_path / "cache") == first._replace(cache_hits=0)
    assert run_kernel(archive, tmp_path / "cache") == first._replace(cache_hits=1)
