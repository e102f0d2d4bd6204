"""The check that every write passes: it may not replace its own input, or land inside another result."""

from collections.abc import Iterable

from caretrail.errors import InputError
from caretrail.results.metadata import RUN_FILE, is_refresh_directory, read_metadata
from caretrail.storage.path import StoragePath


def check_write_location(
    target: StoragePath, source_paths: Iterable[str] = (), *, allow_refresh_parent: bool = False
) -> None:
    """Refuse to write the file or directory `target` where that would lose or leak data.

    Parameters
    ----------
    source_paths
        The files and results from which the new content was computed.
    allow_refresh_parent
        Whether `target` may be a child of a refresh directory, as a new version or scratch space is.
    """
    resolved_target = target.resolve()
    for ancestor in resolved_target.iter_ancestors():
        if read_metadata(ancestor / RUN_FILE):
            raise InputError(
                f"{target} is inside the result {ancestor}. A result holds only its own files, and its "
                "report may be released. Choose a path outside it."
            )
        is_allowed = allow_refresh_parent and ancestor.path == resolved_target.parent.path
        if not is_allowed and is_refresh_directory(ancestor):
            raise InputError(
                f"{target} is inside the refresh directory {ancestor}, where only a refresh may write. "
                "Choose a path outside it."
            )
    for path in source_paths:
        source = StoragePath(target.fs, path.removeprefix(target.prefix), target.prefix)
        if path.startswith(target.prefix) and target.contains(source):
            raise InputError(
                f"{target} holds the input {source}, and writing there would replace it. Choose another path."
            )
