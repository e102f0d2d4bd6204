"""Read the names of codes from a user's table or a layout's vocabulary, which may have millions of rows."""

from collections.abc import Collection
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from caretrail.errors import InputError
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import ColumnSpec, format_code_role
from caretrail.ingest.input_table import TableArgument, open_table
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.settings import TableSettings

_CODE_ROLE = format_code_role(1)


def read_code_names(
    table: TableArgument, codes: Collection[str], settings: TableSettings, executor: SparkExecutor
) -> dict[str, str]:
    """Return the names that `table` has for `codes`, keyed by the normalized code."""
    spec = ColumnSpec(
        ("code", "name"),
        (),
        settings,
        default_code_names=("concept_id", "code", "atc_code", "atc", "drug_code"),
        is_auxiliary=True,
        default_names={"name": ["name", "concept_name", "description"]},
        allows_unquoted_tsv=True,
    )
    source = open_table(table, "names", spec, executor)
    keys = sorted({key + suffix for key in map(normalize_label, codes) for suffix in ("", ".0")})

    def filter_codes(batch: pa.Table) -> pa.Table:
        batch_keys = pc.utf8_lower(pc.utf8_trim_whitespace(batch[_CODE_ROLE]))
        return batch.filter(pc.is_in(batch_keys, pa.array(keys, pa.string())))

    frame = None if source.frame is None else source.frame.where(F.lower(F.trim(_CODE_ROLE)).isin(keys))
    names: dict[str, str] = {}
    for row in replace(source, frame=frame, transform_batch=filter_codes).collect_rows().to_pylist():
        if not (name := (row["name"] or "").strip()):
            continue
        first_name = names.setdefault(normalize_label(row[_CODE_ROLE]), name)
        if normalize_label(first_name) != normalize_label(name):
            location = source.locate_cell("name", name.__eq__)
            raise InputError(f"{location} gives {row[_CODE_ROLE]} a second, different name.")
    return names
