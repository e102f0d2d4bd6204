"""Recognise a file that is a copy of another file of the same table."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from caretrail.arrays import map_in_threads
from caretrail.ingest.formats.csv_file import open_binary
from caretrail.storage.path import StoragePath

_COPY_WORD = r"(?:copy|kopie|kopia|kopi|copie|copia|backup)"
_COPY_MARKER = re.compile(
    rf"^copy of | ?\([^()]*\b{_COPY_WORD}\b[^()]*\)|[ _-]+{_COPY_WORD}(?: ?\(?\d+\)?)?(?=\.|$)"
    r"|(?:\.bak|\.orig|\.old|~|\.gz|\.bz2)+$",
    re.IGNORECASE,
)
_SPARK_PART = re.compile(r"part-(\d+)\b")
_MIN_DISTINCTIVE_BYTES = 4096
"""Smaller files, such as two short stays, can be identical by coincidence."""
_CHUNK_BYTES = 1 << 16


class FileCopy(NamedTuple):
    """A pair of files. `is_identical` is true if their decompressed contents are equal."""

    copy: StoragePath
    original: StoragePath
    is_identical: bool


def compute_digest(file: StoragePath, max_chunks: int | None = None) -> bytes:
    """Hash the decompressed content of `file`, or its first `max_chunks` chunks."""
    digest = hashlib.sha256()
    with open_binary(file) as stream:
        for index, chunk in enumerate(iter(partial(stream.read, _CHUNK_BYTES), b"")):
            if index == max_chunks:
                break
            digest.update(chunk)
    return digest.digest()


def _split_groups(
    groups: list[list[StoragePath]], get_key: Callable[[StoragePath], Hashable]
) -> list[list[StoragePath]]:
    """Split each group by `get_key`, and keep the parts that still have several files."""
    members = [(index, file) for index, group in enumerate(groups) for file in group]
    parts = defaultdict(list)
    keys = map_in_threads(get_key, [file for _, file in members])
    for (index, file), key in zip(members, keys, strict=True):
        parts[index, key].append(file)
    return [part for part in parts.values() if len(part) > 1]


def _get_partition_values(file: StoragePath) -> tuple[str, ...]:
    return tuple(name for name in file.parent.path.split("/") if "=" in name)


def _has_rows(file: StoragePath) -> bool:
    with open_binary(file) as stream:
        head = stream.read(_CHUNK_BYTES)
    if head.startswith(b"PAR1"):
        return file.count_rows() > 0
    return len(head.strip().splitlines()) > 1


def _is_evident_copy(file: StoragePath, original: StoragePath) -> bool:
    """Return whether two identical files result from copying, and not from coincidence."""
    parts = [_SPARK_PART.match(candidate.name) for candidate in (file, original)]
    if parts[0] and parts[1] and parts[0][1] != parts[1][1]:
        return False  # Spark distributes equal rows evenly, so different parts can be identical.
    stem = re.escape(original.name.partition(".")[0])
    has_derived_name = re.search(rf"(?<![^\W_]){stem}(?![^\W_])", file.name)
    return bool(has_derived_name) or file.info.size >= _MIN_DISTINCTIVE_BYTES


def _iter_copies(files: list[StoragePath]) -> Iterator[FileCopy]:
    name_groups = _split_groups([files], lambda file: (file.parent / _COPY_MARKER.sub("", file.name)).path)
    for original, *copies in name_groups:
        digest = compute_digest(original)
        yield from (FileCopy(copy, original, compute_digest(copy) == digest) for copy in copies)
    groups = _split_groups([files], lambda file: (_get_partition_values(file), file.info.size))
    groups = _split_groups(groups, partial(compute_digest, max_chunks=1))
    for group in _split_groups(groups, compute_digest):
        for index, file in enumerate(group):
            if source := next((other for other in group[:index] if _is_evident_copy(file, other)), None):
                yield FileCopy(file, source, True)


def find_copies(files: Sequence[StoragePath]) -> list[FileCopy]:
    """Find the files that are named as a copy of another, or are identical to one beyond coincidence.

    A file without rows changes no count, and is not reported.
    """
    originals_first = sorted(files, key=lambda file: (len(file.path), file.path))
    copies = {entry.copy.path: entry for entry in reversed(list(_iter_copies(originals_first)))}
    return [copies[path] for path in sorted(copies) if _has_rows(copies[path].copy)]
