"""Read the estimates of each kind of finding from a run's tables, under common column names."""

from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from caretrail.analyses.trajectories.robustness import schema
from caretrail.results.result import StoredTables


class _Source(NamedTuple):
    table_name: str
    column_names: dict[str, str]  # the common name of each column that has another


_SOURCES = {
    schema.STEP: _Source(
        "relative_risks",
        {
            "rr": "ratio",
            "adjusted_events": "events",
            "unexposed_events": "reference_events",
            "survives": "found",
        },
    ),
    schema.TRAJECTORY: _Source("trajectories", {"patients": "events", "supported": "found"}),
    schema.INDEX_OUTCOME: _Source(
        "index_outcomes",
        {"hr": "ratio", "index_events": "events", "comparator_events": "reference_events", "raised": "found"},
    ),
    schema.MORTALITY: _Source(
        "mortality_ratios",
        {"hr": "ratio", "deaths": "events", "reference_deaths": "reference_events", "raised": "found"},
    ),
}


def read_table(tables: StoredTables, name: str) -> pd.DataFrame:
    table = tables[name]
    assert isinstance(table, pa.Table)  # only patient-level tables are stored in parts
    frame: pd.DataFrame = table.to_pandas()
    return frame


def read_estimates(tables: StoredTables, kind: str) -> pd.DataFrame | None:
    """Return the rows of the table of `kind`, or None if the run did not test that kind of finding."""
    source = _SOURCES[kind]
    if source.table_name not in tables or (kind == schema.TRAJECTORY and "relative_risks" not in tables):
        return None
    rows = read_table(tables, source.table_name)
    if "informative_index_events" in rows:  # the estimate rests on these, so they decide how it is released
        rows["index_events"] = rows["informative_index_events"]
        rows["comparator_events"] = rows["informative_comparator_events"]
    rows = rows.drop(columns=list(source.column_names.values()), errors="ignore")
    return rows.rename(columns=source.column_names).assign(kind=kind)
