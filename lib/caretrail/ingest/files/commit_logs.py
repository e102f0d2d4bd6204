"""Handle directories in which a commit log, and not the listing, determines the files of a table."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from caretrail.errors import InputError
from caretrail.storage.path import StoragePath

_LOG_DIRECTORIES = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}
_ICEBERG_METADATA = re.compile(r"(v\d+|\d{5,}-[0-9a-f-]+)(\.gz)?\.metadata\.json(\.gz)?")
_TRANSACTION_ID = re.compile(r"-tid-(\d+)-")


def _detect_table_format(directory: StoragePath) -> str | None:
    with suppress(OSError):  # The credentials may not cover an ancestor of the input.
        for name, table_format in _LOG_DIRECTORIES.items():
            if (directory / name).exists():
                return table_format
        metadata = directory / "metadata"
        if metadata.is_directory and any(
            _ICEBERG_METADATA.fullmatch(file.name) for file in metadata.list_children()
        ):
            return "an Iceberg table"
    return None


def check_no_table_log(files: Iterable[StoragePath]) -> None:
    """Raise `InputError` if a file is at any depth in a table whose directory retains deleted rows."""
    visited_paths = set()
    for file in files:
        for directory in file.resolve().iter_ancestors():
            if directory.path in visited_paths:
                break
            visited_paths.add(directory.path)
            if table_format := _detect_table_format(directory):
                raise InputError(
                    f"{directory} is {table_format}, whose files also contain deleted or uncommitted rows. "
                    "Pass its catalog name after table://, or a Spark frame."
                )


def _find_uncommitted_names(directory: StoragePath, names: Sequence[str]) -> set[str]:
    added_by_transaction: dict[str, set[str]] = {}
    uncommitted_names = set()
    for marker in directory.list_children():
        if marker.name.startswith("_started_"):
            added_by_transaction.setdefault(marker.name.removeprefix("_started_"), set())
        elif marker.name.startswith("_committed_"):
            try:
                commit = json.loads(marker.read_bytes())
                added_by_transaction[marker.name.removeprefix("_committed_")] = set(commit["added"])
                uncommitted_names.update(commit["removed"])
            except (ValueError, KeyError, TypeError):
                raise InputError(
                    f"{marker} is not a readable commit marker, so the committed files are unknown. "
                    "Write the table again, or pass a Spark frame."
                ) from None
    for name in names:
        match = _TRANSACTION_ID.search(name)
        if match and name not in added_by_transaction.get(match[1], {name}):
            uncommitted_names.add(name)
    return uncommitted_names


def find_uncommitted_files(files: Iterable[StoragePath]) -> set[str]:
    """Return the paths of the files that Databricks' commit protocol hides from its own readers.

    A transaction writes `_started_ID`, then part files with `-tid-ID-` in their names, then `_committed_ID`,
    which lists the files that it added and removed. The markers of old transactions may have been vacuumed.
    """
    files_by_directory = defaultdict(list)
    for file in files:
        files_by_directory[file.parent.path].append(file)
    paths = set()
    for siblings in files_by_directory.values():
        directory = siblings[0].parent
        names = _find_uncommitted_names(directory, [file.name for file in siblings])
        paths |= {(directory / name).path for name in names}
    return paths
