"""Find the tables of a multi-table dataset by name, in a directory or a catalog schema."""

import re
from collections.abc import Sequence

from caretrail.errors import InputError
from caretrail.ingest.formats.csv_file import get_stem
from caretrail.ingest.input_table import CATALOG_PREFIX, InputTable

_DATA_SUFFIX = re.compile(r"\.(csv|tsv|txt|gz|bz2|parquet|xlsx|dta|sav|xpt|sas7bdat)$", re.IGNORECASE)

Dataset = dict[str, InputTable]


def find_tables(table: InputTable, names: Sequence[str]) -> Dataset:
    """Return those of the lower-case `names` that exist. The first name is that of the events table.

    `table` is the directory or schema that contains the tables, or the events table itself.
    """
    if table.catalog_table:
        return _find_catalog_tables(table, table.catalog_table, names)
    return _find_file_tables(table, names) if table.is_in_files else {}


def _find_catalog_tables(table: InputTable, qualified_name: str, names: Sequence[str]) -> Dataset:
    executor = table.executor
    schema = re.sub(rf"(^|\.){names[0]}$", "", qualified_name, flags=re.IGNORECASE)
    if schema == qualified_name and executor.has_table(qualified_name):
        return {}
    candidates = {name: f"{schema}.{name}".lstrip(".") for name in names}
    return {
        name: InputTable(CATALOG_PREFIX + candidate, name, executor)
        for name, candidate in candidates.items()
        if executor.has_table(candidate)
    }


def _find_file_tables(table: InputTable, names: Sequence[str]) -> Dataset:
    location = table.location
    events: Dataset = {}
    if get_stem(location).lower() == names[0] and location.exists():
        events[names[0]] = table
        directory = location.parent
    elif not location.is_directory:
        return {}
    elif (location / "hosp").exists():  # MIMIC-IV keeps its hospital tables in this subdirectory.
        directory = location / "hosp"
    else:
        directory = location
    tables: Dataset = {}
    for child in table.list_children(directory):
        name = get_stem(child).lower()
        is_table = child.name.lower() in names or _DATA_SUFFIX.search(child.name)
        if not is_table or name not in names or name in events:
            continue
        if name in tables:
            raise InputError(
                f"{directory} has two tables named {name}: {tables[name].path} and {child}. Keep one."
            )
        tables[name] = InputTable(str(child), name, table.executor)
    return tables | events
