"""The user's files that define the method, `groups` and `costs`. A result stores their rows."""

import json
from collections.abc import Collection

from caretrail.analyses.trajectories.clustering.costs import read_cost_table
from caretrail.analyses.trajectories.schema import METHOD_FILES
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.ingest.formats.csv_file import SmallTable
from caretrail.ingest.parsers.codes import read_group_table
from caretrail.results.result import Result
from caretrail.results.schema import ArrowTables, build_table

MethodFiles = dict[str, SmallTable]
"""Tables by the name of their setting."""
_READERS = {"groups": read_group_table, "costs": read_cost_table}


def read_method_files(settings: TrajectorySettings, inherited: MethodFiles | None = None) -> MethodFiles:
    """Read the files that `settings` name, except those that are `inherited` from a result."""
    files = dict(inherited or {})
    for name, read_table in _READERS.items():
        if name not in files and (path := getattr(settings, name)):
            files[name] = read_table(path, settings)
    return files


def tabulate_method_files(files: MethodFiles) -> ArrowTables:
    rows = [
        {"setting": name, "line": line, "cells": json.dumps(cells, ensure_ascii=False)}
        for name, table in files.items()
        for line, cells in table.rows
    ]
    return build_table(METHOD_FILES, rows) if rows else {}


def load_method_files(result: Result, overridden: Collection[str]) -> MethodFiles:
    """Return the tables that `result` stores, except those whose setting is `overridden`."""
    files: MethodFiles = {}
    if METHOD_FILES.name in result.tables:
        for row in result.read_arrow(METHOD_FILES.name).to_pylist():
            table = files.setdefault(row["setting"], SmallTable(f"The result's {row['setting']}", []))
            table.rows.append((row["line"], json.loads(row["cells"])))
    return {name: table for name, table in files.items() if name not in overridden}
