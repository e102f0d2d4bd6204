"""List the files of a table, and account for every file that is not read."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from caretrail.errors import InputError
from caretrail.ingest.files.commit_logs import check_no_table_log, find_uncommitted_files
from caretrail.ingest.files.copies import FileCopy, find_copies
from caretrail.storage.path import StoragePath

_SKIP_RULES = {
    "hidden or system file": re.compile(r"\..*|~\$.*|__MACOSX|thumbs\.db|desktop\.ini", re.IGNORECASE),
    "Spark's bookkeeping": re.compile(
        r"_SUCCESS|_temporary|_(common_)?metadata|_(started|committed)_.*|_delta_log|_spark_metadata"
        r"|.*_\$folder\$"
    ),
    "documentation": re.compile(
        r"_?(licen[cs]e|readme|sha256sums)(\.(txt|rst|html|pdf))?|.*\.md", re.IGNORECASE
    ),
}


@dataclass
class FileListing:
    """The `files` to read, which are below `root`.

    `skipped` has the reason for each path that is not read. `copies` are the identical copies among those.
    """

    root: StoragePath
    files: list[StoragePath] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    copies: list[FileCopy] = field(default_factory=list)

    def raise_if_copies(self) -> None:
        """Raise `InputError` for any copy. Without an id column, a copy may be another patient's data."""
        if self.copies:
            raise _create_copy_error(self.copies[0])


def _create_copy_error(file_copy: FileCopy) -> InputError:
    relation = "is identical to" if file_copy.is_identical else "is named as a copy of"
    return InputError(
        f"{file_copy.copy} {relation} {file_copy.original}, so rows would be counted twice. "
        "Remove one, or select the files with a glob."
    )


def _list_children(directory: StoragePath) -> list[StoragePath]:
    try:
        return directory.list_children()
    except OSError as error:
        raise InputError(f"{directory} cannot be listed: {error}") from None


def _check_entry(entry: StoragePath, listing: FileListing, pattern: str = "*") -> bool:
    """Return whether to read a file or directory that `pattern` matched, and record it if it is skipped."""
    for reason, rule in _SKIP_RULES.items():
        if rule.fullmatch(entry.name):
            listing.skipped[str(entry)] = reason
            return False
    if entry.name.startswith("_") and not pattern.startswith("_") and "=" not in entry.name:
        raise InputError(
            f"{entry} may contain rows, but Spark treats a name that starts with _ as hidden. "
            "Rename it to read it, or move it out of the directory."
        )
    if not entry.exists():
        raise InputError(f"{entry} is a symbolic link to a file that does not exist. Repair or remove it.")
    return True


def _iter_directories(
    directory: StoragePath, listing: FileListing, visited_paths: set[str]
) -> Iterator[StoragePath]:
    """Yield `directory` and those below it. Yield a target of several symbolic links only once."""
    if directory.resolve().path in visited_paths:
        return
    visited_paths.add(directory.resolve().path)
    yield directory
    for child in _list_children(directory):
        if child.is_directory and _check_entry(child, listing):
            yield from _iter_directories(child, listing, visited_paths)


def _match_pattern(directories: list[StoragePath], pattern: str, listing: FileListing) -> list[StoragePath]:
    """Return the entries of `directories` that one component of a glob matches."""
    if pattern == "**":
        visited_paths: set[str] = set()
        return [
            match for parent in directories for match in _iter_directories(parent, listing, visited_paths)
        ]
    children = (child for directory in directories for child in _list_children(directory))
    return [
        child
        for child in children
        if fnmatchcase(child.name, pattern) and _check_entry(child, listing, pattern)
    ]


def _expand_glob(location: StoragePath) -> FileListing:
    """List the files that a glob matches. A directory expands to all files below it."""
    root = location
    patterns: list[str] = []
    while not root.exists() and re.search(r"[*?\[]", root.path):
        patterns.insert(0, root.name)
        root = root.parent
    listing = FileListing(root.require_exists())
    matches = [root]
    for pattern in patterns:
        matches = _match_pattern([match for match in matches if match.is_directory], pattern, listing)
    directories = _match_pattern([match for match in matches if match.is_directory], "**", listing)
    matches += _match_pattern(directories, "*", listing)
    listing.files = sorted(
        {match.path: match for match in matches if not match.is_directory}.values(), key=str
    )
    return listing


def list_files(location: StoragePath) -> FileListing:
    """List one file, the files in a directory at any depth, or those that a glob matches."""
    is_single_file = location.exists() and not location.is_directory
    listing = FileListing(location.parent, [location]) if is_single_file else _expand_glob(location)
    files = listing.files
    for file in files:
        if not file.info.is_file:
            raise InputError(f"{file} is a pipe or a device, and can be read only once. Save it as a file.")
    check_no_table_log(files)
    uncommitted_paths = set() if is_single_file else find_uncommitted_files(files)
    listing.skipped |= {str(file): "not committed" for file in files if file.path in uncommitted_paths}
    files = [file for file in files if file.path not in uncommitted_paths]
    listing.copies = find_copies(files)
    for file_copy in listing.copies:
        if not file_copy.is_identical:
            raise _create_copy_error(file_copy)
        listing.skipped[str(file_copy.copy)] = f"identical to {file_copy.original.name}"
    listing.files = [file for file in files if str(file) not in listing.skipped]
    if not listing.files:
        skipped = "".join(
            f" {path} is skipped: {reason}." for path, reason in list(listing.skipped.items())[:3]
        )
        raise InputError(f"There is no file to read in {location}.{skipped}")
    return listing
