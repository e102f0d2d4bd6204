"""Working directories, which are removed when their run ends or, if it is killed, when the next run starts.

A directory's name identifies the host and process that own it. Another host cannot query that process, so
the owner also rewrites a heartbeat file.
"""

import atexit
import os
import re
import secrets
import socket
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from caretrail.errors import CaretrailError, InputError, format_setting
from caretrail.storage.path import StoragePath

HEARTBEAT = ".alive"
_HEARTBEAT_INTERVAL_SECONDS = 30
_HEARTBEAT_TIMEOUT_SECONDS = 600
_MAX_ATTEMPTS = 20
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_NAME = re.compile(r"\.caretrail-(?P<kind>[a-z]+)-(?P<host>\w{8})-(?P<pid>\d+)-(?P<created>\d+)-\w{8}")


def list_working_directories(parent: StoragePath, kind: str) -> list[StoragePath]:
    """List the working directories of this kind in `parent`, of any run."""
    return [
        child
        for child in parent.list_children()
        if (name := _NAME.fullmatch(child.name)) and name["kind"] == kind
    ]


def is_abandoned(directory: StoragePath) -> bool:
    name = _NAME.fullmatch(directory.name)
    assert name
    if name["host"] == _HOST:
        try:
            owner = psutil.Process(int(name["pid"]))
            if owner.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
    heartbeat = (directory / HEARTBEAT).info
    return (
        time.time() - (heartbeat.mtime_ns / 1e9 if heartbeat.is_file else int(name["created"]))
        > _HEARTBEAT_TIMEOUT_SECONDS
    )


@contextmanager
def create_working_directory(parent: StoragePath, kind: str) -> Iterator[StoragePath]:
    """Create a working directory and maintain its heartbeat. The caller must remove it."""
    directory = parent / f".caretrail-{kind}-{_HOST}-{os.getpid()}-{int(time.time())}-{secrets.token_hex(4)}"
    try:
        (directory / HEARTBEAT).write_text("")
    except OSError as error:
        hint = f" Choose another {format_setting('scratch')}." if kind == "scratch" else ""
        raise InputError(f"Cannot write in {parent}: {error}.{hint}") from None
    stop_event = threading.Event()

    def write_heartbeats() -> None:
        while not stop_event.wait(_HEARTBEAT_INTERVAL_SECONDS):
            with suppress(OSError):  # the run's other writes report a persistent error
                directory.fs.open_output_stream((directory / HEARTBEAT).path).close()

    thread = threading.Thread(target=write_heartbeats, daemon=True)
    thread.start()
    try:
        yield directory
    finally:
        stop_event.set()
        thread.join()


@contextmanager
def open_scratch_directory(parent: StoragePath) -> Iterator[StoragePath]:
    """Yield a directory for intermediates. They hold patient data, so other users have no access."""
    is_interrupted = False
    with create_working_directory(parent, "scratch") as directory:
        try:
            if directory.prefix == "file://":  # a volume has the catalog's permissions
                os.chmod(directory.path, 0o700)
            for other in list_working_directories(parent, "scratch"):
                with suppress(OSError):  # another user's, or another run is removing it
                    if is_abandoned(other):
                        other.remove()
            yield directory
        except BaseException as error:
            is_interrupted = not isinstance(error, CaretrailError)
            raise
        finally:
            if is_interrupted:
                _replace_with_tombstone(directory)
            else:
                directory.remove()


def _replace_with_tombstone(directory: StoragePath) -> None:
    """Replace the directory with an empty file until this process exits.

    An interrupted query keeps running in Spark, and its tasks would recreate the directory, readable by all.
    """
    for _ in range(_MAX_ATTEMPTS):
        with suppress(OSError):  # a task recreated it first
            directory.remove()
            directory.write_text("")
            break
    atexit.register(directory.remove)
