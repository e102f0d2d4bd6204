"""The table that queries of a result read."""

import pyarrow as pa

from caretrail.results.schema import DATE, TEXT, Column, TableSchema

HISTORIES = TableSchema(
    "histories",
    "Each patient of the cohort, with their first diagnosis of each disease. A directory of Parquet files.",
    [
        Column("stratum", TEXT, "As in `pairs`."),
        Column("patient_id", TEXT, "The patient's id in the input."),
        Column("codes", pa.list_(TEXT), "Their diseases, by date and then by code."),
        Column("dates", pa.list_(DATE), "The first date of each."),
    ],
)
