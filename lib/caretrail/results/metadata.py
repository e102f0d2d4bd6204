"""The contents of `run.json`, and the files that mark a directory as a result or a refresh."""

import json
import re
from contextlib import suppress
from typing import Any, TypedDict, cast

from caretrail.cohort_flow import FlowStep
from caretrail.storage.path import StoragePath

RUN_FILE = "run.json"
LATEST = "LATEST"
ISSUED_IDS = ".caretrail-issued.json"
VERSION_NAME = re.compile(r"(\d{4,})-\d{8}T\d{6}Z")


class RunMetadata(TypedDict, total=False):
    """The keys of `run.json` that all analyses share. Each analysis declares its own in a subclass.

    No key is required, because the dictionary is filled in three stages and older releases lack some keys.
    """

    # From the analysis.
    inputs: dict[str, Any]  # the fingerprint of each input table
    cohort_flow: list[FlowStep]
    notes: list[str]
    # From `run_analysis`.
    analysis: str
    settings: dict[str, Any]
    versions: dict[str, str]
    sources: list[str]  # URIs that a later write of this result must not replace
    seconds: dict[str, float]
    # From combining and saving results.
    others: dict[str, "RunMetadata"]
    tables: list[str]  # only in the entries of `others`
    format_version: int
    files: list[str]
    file_bytes: list[int]


def read_metadata(file: StoragePath) -> RunMetadata | None:
    """Parse a result's `run.json`, or return None if it is absent, corrupt or another program's file."""
    with suppress(OSError, ValueError):
        run = json.loads(file.read_bytes())
        if isinstance(run, dict) and {"format_version", "analysis", "files"} <= run.keys():
            return cast(RunMetadata, run)
    return None


def read_latest_name(directory: StoragePath) -> str | None:
    """Return the content of the directory's LATEST file, or None if there is none."""
    if directory.info.is_file or not (directory / LATEST).info.is_file:
        return None
    return (directory / LATEST).read_bytes().decode("utf-8-sig", "replace").strip()


def is_refresh_directory(directory: StoragePath) -> bool:
    with suppress(OSError):  # credentials may not extend to an ancestor of the output
        names_version = VERSION_NAME.fullmatch(read_latest_name(directory) or "")
        return bool(names_version) or (directory / ISSUED_IDS).exists()
    return False
