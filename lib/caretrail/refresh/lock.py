"""The lock that lets one refresh at a time write to a directory.

A run creates a working directory, and holds the lock if it then finds no other live one. Of two runs that
start together, at least one sees the other. A dead run's directory is recognised as stale, and removed.
"""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from caretrail.errors import CaretrailError, format_setting
from caretrail.storage.path import StoragePath
from caretrail.storage.scratch import create_working_directory, is_abandoned, list_working_directories


def _is_locked_by_other(directory: StoragePath, lock_directory: StoragePath) -> bool:
    is_locked = False
    for other in list_working_directories(directory, "refresh"):
        if other.name == lock_directory.name:
            continue
        if is_abandoned(other):
            with suppress(OSError):  # another run is removing it too
                other.remove()
        else:
            is_locked = True
    return is_locked


@contextmanager
def acquire_lock(directory: StoragePath, wait_minutes: float) -> Iterator[StoragePath]:
    """Wait for the lock on `directory`, and yield the working directory that represents it."""
    deadline = time.monotonic() + 60 * wait_minutes
    while True:
        with create_working_directory(directory, "refresh") as lock_directory:
            try:
                if not _is_locked_by_other(directory, lock_directory):
                    yield lock_directory
                    return
            finally:
                lock_directory.remove()
        if time.monotonic() >= deadline:
            raise CaretrailError(
                f"Another refresh of {directory} is running. "
                f"Try later, or raise {format_setting('wait_minutes')}."
            )
        time.sleep(random.uniform(1, 3))  # random backoff, so that two runs do not collide repeatedly
