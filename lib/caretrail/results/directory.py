"""Publish a result directory atomically. A directory that holds anything else is never modified.

A result is first written in full to a working directory inside its destination, `run.json` last. The commit
then removes the old `run.json`, moves the files, and moves in the new one. Object stores have no atomic
rename, so each step is idempotent: the next process to open the directory completes an interrupted commit.
"""

import json
import os
import posixpath
from collections.abc import Callable, Iterable

from caretrail.errors import CaretrailError, InputError
from caretrail.results.metadata import RUN_FILE, RunMetadata, read_latest_name, read_metadata
from caretrail.results.write_guard import check_write_location
from caretrail.storage.path import PathLike, StoragePath
from caretrail.storage.scratch import (
    HEARTBEAT,
    create_working_directory,
    is_abandoned,
    list_working_directories,
)

FORMAT_VERSION = 1
_PREVIOUS = "previous.json"
_RELEASED_DIRECTORY = "report"
IGNORED_FILE_NAMES = {
    ".DS_Store",
    "Thumbs.db",
    "desktop.ini",
}  # created by file managers


def resolve_latest_version(directory: StoragePath) -> StoragePath:
    """Return the latest version of a refresh directory, and any other directory unchanged."""
    name = read_latest_name(directory)
    return directory if name is None else directory / name


def contains_result(path: PathLike) -> bool:
    if os.fspath(path).startswith("table://"):
        return False
    directory = StoragePath.from_path(path)
    return not directory.info.is_file and (resolve_latest_version(directory) / RUN_FILE).exists()


def read_run(directory: StoragePath) -> RunMetadata:
    if not directory.require_exists().info.is_file and not (directory / RUN_FILE).exists():
        _recover_pending_commits(directory)
    run = read_metadata(directory / RUN_FILE)
    if run is None:
        raise InputError(f"{directory} holds no complete result: it has no readable {RUN_FILE}.")
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(f"{directory} was saved by a later release of caretrail. Upgrade to open it.")
    return run


def check_destination(
    directory: StoragePath, source_paths: Iterable[str] = (), *, is_version: bool = False
) -> None:
    """Refuse a directory unless it passes `check_write_location` and holds at most an earlier result."""
    check_write_location(directory, source_paths, allow_refresh_parent=is_version)
    if directory.info.is_file:
        raise InputError(f"{directory} is a file; the result needs a directory.")
    _recover_pending_commits(directory)
    run = read_metadata(directory / RUN_FILE)
    result_files = {RUN_FILE, *run["files"]} if run else set()
    top_level_names = {name.split("/")[0] for name in result_files}
    for child in directory.list_children():
        if child.name in top_level_names:
            names = (
                [child.name]
                if child.info.is_file
                else [f"{child.name}/{name}" for name in child.list_files()]
            )
        else:
            names = [] if child.name.startswith(".caretrail-") else [child.name]
        for name in names:
            if name not in result_files and posixpath.basename(name) not in IGNORED_FILE_NAMES:
                raise InputError(
                    f"{directory} holds {name}, which is not part of a caretrail result. "
                    "Move that elsewhere, or choose a new or empty directory."
                )


def publish_result(
    directory: StoragePath,
    run: RunMetadata,
    write_files: Callable[[StoragePath], None],
    *,
    is_version: bool = False,
) -> None:
    """Call `write_files` on a working directory, then replace the result in `directory` with it."""
    check_destination(directory, run.get("sources", ()), is_version=is_version)
    is_new = not directory.exists()
    with create_working_directory(directory, "incoming") as incoming:
        try:
            if len(list_working_directories(directory, "incoming")) > 1:
                raise CaretrailError(f"Another run is writing to {directory}.")
            incoming.deny_other_users()
            write_files(incoming)
            files = [name for name in incoming.list_files() if name != HEARTBEAT]
            file_bytes = [(incoming / name).info.size for name in files]
            record = {"format_version": FORMAT_VERSION, **run, "files": files, "file_bytes": file_bytes}
            (incoming / "run.partial").write_text(json.dumps(record, indent=2, ensure_ascii=False) + "\n")
            (incoming / "run.partial").move_to(incoming / RUN_FILE)
        except BaseException:
            incoming.remove()
            if is_new and not directory.list_children():
                directory.remove()
            raise
        try:
            _commit_files(incoming, directory)
        except KeyboardInterrupt:
            _commit_files(incoming, directory)
            raise


def _recover_pending_commits(directory: StoragePath) -> None:
    for incoming in filter(is_abandoned, list_working_directories(directory, "incoming")):
        _commit_files(incoming, directory)


def _commit_files(incoming: StoragePath, directory: StoragePath) -> None:
    """Publish the working directory if it is complete, and remove it."""
    if run := read_metadata(incoming / RUN_FILE):
        if (directory / RUN_FILE).exists():
            (directory / RUN_FILE).move_to(incoming / _PREVIOUS)
        previous = read_metadata(incoming / _PREVIOUS) or RunMetadata(files=[])
        for name in set(previous["files"]) - set(run["files"]):
            if not posixpath.isabs(name) and ".." not in name.split("/"):
                _remove_file(directory / name, directory)
        for name in run["files"]:
            if (incoming / name).exists():
                _move_file(name, incoming, directory)
        _move_file(RUN_FILE, incoming, directory)
    incoming.remove()


def _move_file(name: str, incoming: StoragePath, destination: StoragePath) -> None:
    """Publish one file. Outside the report it is exact, so other users lose access before it arrives."""
    top_level_name, separator, _ = name.partition("/")
    if top_level_name != _RELEASED_DIRECTORY:
        (incoming / name).deny_other_users()
        if separator:
            (destination / top_level_name).make_directory()
            (destination / top_level_name).deny_other_users()
    (incoming / name).move_to(destination / name)


def _remove_file(file: StoragePath, root: StoragePath) -> None:
    if file.info.is_file:
        file.remove()
    for directory in file.iter_ancestors():
        if directory.path == root.path or directory.list_children():
            break
        directory.remove()
