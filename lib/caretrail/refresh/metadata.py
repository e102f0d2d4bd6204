"""What a refresh records in each version's `run.json`, under `others.changes`."""

from typing import Any, TypedDict, cast

from caretrail.results.metadata import RUN_FILE, RunMetadata, read_metadata
from caretrail.storage.path import StoragePath

NextIds = dict[str, dict[str, int]]
"""The next unused cluster id, by analysis and group."""


class Signature(TypedDict):
    """All that determines an analysis's result. The keys of `method` and `report` are setting names."""

    method: dict[str, Any]  # the settings that can change a cluster
    report: dict[str, Any]  # the other settings that change the output
    data: dict[str, str]  # a fingerprint of each input file, table or frame


class ChangeMetadata(RunMetadata, total=False):
    release: str
    signatures: dict[str, Signature]
    next_ids: NextIds
    earlier: str | None  # the name of the previous version
    compared: list[str]  # the analyses that have a previous result
    afresh: str  # why clusters were computed again and not continued, or empty
    drift: dict[str, dict[str, float]]
    small_strata: list[str]  # masked in either version


def read_refresh_metadata(version: StoragePath) -> ChangeMetadata:
    """Return the version's metadata, which is empty if its `run.json` is unreadable."""
    run = read_metadata(version / RUN_FILE) or RunMetadata()
    return cast(ChangeMetadata, run.get("others", {}).get("changes", {}))
