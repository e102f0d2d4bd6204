"""A refresh directory: numbered versions, the file LATEST, and the record of issued numbers and ids."""

import json
import posixpath
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from caretrail.errors import CaretrailError, InputError
from caretrail.refresh.metadata import NextIds, read_refresh_metadata
from caretrail.results.directory import IGNORED_FILE_NAMES, read_run
from caretrail.results.metadata import (
    ISSUED_IDS,
    LATEST,
    RUN_FILE,
    VERSION_NAME,
    read_latest_name,
    read_metadata,
)
from caretrail.results.write_guard import check_write_location
from caretrail.storage.path import StoragePath
from caretrail.storage.scratch import HEARTBEAT, list_working_directories


def check_refresh_directory(directory: StoragePath) -> None:
    """Refuse a directory unless it is new, empty, or holds only the files of a refresh."""
    check_write_location(directory)
    if directory.info.is_file:
        raise InputError(f"{directory} is a file; a refresh needs a directory.")
    for name in (child.name for child in directory.list_children()):
        if not (
            name in (LATEST, *IGNORED_FILE_NAMES)
            or name.startswith(".caretrail-")
            or VERSION_NAME.fullmatch(name)
        ):
            raise InputError(
                f"{directory} holds {name}, which is not part of a refresh. Choose a new or empty directory."
            )


def _parse_number(version_name: str) -> int:
    match = VERSION_NAME.fullmatch(version_name)
    return int(match[1]) if match else 0


def _list_damaged_files(version: StoragePath) -> list[str]:
    if not read_metadata(version / RUN_FILE):
        return [RUN_FILE]
    run = read_run(version)
    expected_sizes = dict(zip(run["files"], run.get("file_bytes", ()), strict=False))  # format 1 has none
    damaged_files = []
    for name in run["files"]:
        size = (version / name).info.size
        if not size or size != expected_sizes.get(name, size):
            damaged_files.append(name)
        elif name.endswith(".parquet"):
            try:
                (version / name).read_table()
            except InputError:
                damaged_files.append(name)
    return damaged_files


class Versions:
    """The versions in `directory`, for the run that holds the lock `lock_directory`.

    `latest` is the version that LATEST names or, without that file, the newest. It is None before the first
    version, and it may be damaged.
    """

    def __init__(self, directory: StoragePath, lock_directory: StoragePath) -> None:
        self.directory = directory
        self._lock_directory = lock_directory
        self._latest_name = read_latest_name(directory)
        self._damaged_files: dict[str, list[str]] = {}
        if self._latest_name and self._latest_name not in (version.name for version in self._list_versions()):
            raise InputError(
                f"{directory / LATEST} names no existing version. Write a version's name in it, or delete it."
            )
        for version in self._list_versions():
            if version.name == self._latest_name or (version / RUN_FILE).exists():
                continue
            if list_working_directories(version, "incoming") or not version.list_children():
                version.remove()  # a killed run's, which was never published
        published_names = (version.name for version in self._list_versions() if (version / RUN_FILE).exists())
        name = self._latest_name or next(published_names, None)
        self.latest = directory / name if name else None
        self._issued = self._read_issued_file()
        self.next_ids = self._collect_next_ids()

    def _list_versions(self) -> list[StoragePath]:
        """List the version directories, newest first."""
        versions = [child for child in self.directory.list_children() if VERSION_NAME.fullmatch(child.name)]
        return sorted(versions, key=lambda version: -_parse_number(version.name))

    def _read_issued_file(self) -> dict[str, Any]:
        file = self.directory / ISSUED_IDS
        if not file.exists():
            return {"version": 0, "next_ids": {}}
        try:
            issued = json.loads(file.read_bytes())
            return {"version": int(issued["version"]), "next_ids": dict(issued["next_ids"])}
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{file} is corrupt. Restore it, or delete it: the numbers and cluster ids of deleted "
                "versions may then be issued again."
            ) from None

    def _collect_next_ids(self) -> NextIds:
        next_ids: NextIds = {}
        recorded_ids = [
            read_refresh_metadata(version).get("next_ids", {}) for version in self._list_versions()
        ]
        for ids in [self._issued["next_ids"], *recorded_ids]:
            for analysis, groups in ids.items():
                max_ids = next_ids.setdefault(analysis, {})
                for group, next_id in groups.items():
                    max_ids[group] = max(next_id, max_ids.get(group, 1))
        return next_ids

    def _replace_file(self, name: str, text: str) -> None:
        """Replace a file of the refresh directory in one step, unless the lock has expired."""
        has_lock = (self._lock_directory / HEARTBEAT).exists()
        if not has_lock or read_latest_name(self.directory) != self._latest_name:
            raise CaretrailError(
                f"The lock on {self.directory} expired and another refresh acquired it. "
                "LATEST was not updated by this run."
            )
        (self._lock_directory / name).write_text(text)
        (self._lock_directory / name).move_to(self.directory / name)

    def list_damaged_files(self, version: StoragePath) -> list[str]:
        """List the version's files that are missing or truncated, and its tables that are unreadable."""
        if version.name not in self._damaged_files:
            self._damaged_files[version.name] = _list_damaged_files(version)
        return self._damaged_files[version.name]

    def iter_lineage(self) -> Iterator[StoragePath]:
        """Yield the latest version, the one that it continued, and so on, if their tables are readable.

        The next older version stands in for one that is deleted or damaged.
        """
        max_number = _parse_number(self.latest.name) if self.latest else 0
        for version in self._list_versions():
            if _parse_number(version.name) > max_number:
                continue
            if not any(name.startswith((RUN_FILE, "tables/")) for name in self.list_damaged_files(version)):
                yield version
            if earlier_name := read_refresh_metadata(version).get("earlier"):
                max_number = _parse_number(earlier_name)

    def save_issued_ids(self, new_versions: int = 0) -> int:
        """Record `next_ids` and the highest version number outside the versions, which users may delete."""
        numbers = [
            self._issued["version"],
            *(_parse_number(version.name) for version in self._list_versions()),
        ]
        number = max(numbers) + new_versions
        text = json.dumps({"version": number, "next_ids": self.next_ids}, indent=2) + "\n"
        if json.loads(text) != self._issued:
            self._replace_file(ISSUED_IDS, text)
            self._issued = json.loads(text)
        return number

    def reserve_version(self) -> StoragePath:
        """Return the directory for a new version, once its number and `next_ids` are recorded as issued."""
        number = self.save_issued_ids(new_versions=1)
        return self.directory / f"{number:04}-{datetime.now(UTC):%Y%m%dT%H%M%SZ}"

    def set_latest(self, version: StoragePath) -> None:
        if version.name != self._latest_name:
            self._replace_file(LATEST, version.name + "\n")
        self._latest_name = version.name
        self.latest = version

    def prune(self, keep: int) -> None:
        """Delete the versions older than the newest `keep` intact ones, except the one that LATEST names.

        Only the files that a version lists are deleted, and its run.json last, so a later run can resume.
        """
        versions = self._list_versions()
        if len(versions) <= keep:
            return
        retained = list(
            islice((version for version in versions if not self.list_damaged_files(version)), keep)
        )
        if len(retained) < keep:
            return
        for version in versions[versions.index(retained[-1]) + 1 :]:
            run = read_metadata(version / RUN_FILE)
            if version.name == self._latest_name or not run:
                continue
            for name in [*run["files"], RUN_FILE]:
                if ".." not in name.split("/") and not posixpath.isabs(name):
                    (version / name).remove()
            if not version.list_files():
                version.remove()
