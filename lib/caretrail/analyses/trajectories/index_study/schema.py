"""The tables of the index study."""

import pyarrow as pa

from caretrail.results.schema import BOOLEAN, DATE, FLOAT, INTEGER, TEXT, Column, TableSchema

POOLED_STRATUM = "all"
DEATH = "death"
BASELINE_DISEASE = "Disease at baseline"

_STRATUM = Column("stratum", TEXT, "A stratum, or `all` for all of them pooled.")
_EVENTS = [
    Column("index_events", INTEGER, "Index patients who have it during follow-up."),
    Column("comparator_events", INTEGER, "Comparators who do, counted once for each of their sets."),
]
_ESTIMATES = [
    Column("hr", FLOAT, "The hazard ratio. It is 0 or infinite if one arm has no informative event."),
    Column("lower", FLOAT, "The lower limit of its 95% interval."),
    Column("upper", FLOAT, "The upper limit."),
    Column("se", FLOAT, "The standard error of log `hr`, allowing for comparators in several sets."),
    Column("log10_p", FLOAT, "log10 of the two-sided p-value."),
    Column("log10_q", FLOAT, "log10 of the Benjamini-Hochberg q-value, within the stratum."),
    Column("raised", BOOLEAN, "Whether `hr` is above 1 and q is below `fdr`."),
    Column("model_se", FLOAT, "The Cox model's standard error, which treats the sets as independent."),
    Column("informative_index_events", INTEGER, "`index_events` while a comparator of the set was at risk."),
    Column(
        "informative_comparator_events", INTEGER, "`comparator_events` while the index patient was at risk."
    ),
]

INDEX_OUTCOMES = TableSchema(
    "index_outcomes",
    "With `index`: each outcome after the index date, by Cox regression stratified by matched set.",
    [
        _STRATUM,
        Column("outcome", TEXT, "A category's code, or `death`."),
        Column("index_patients", INTEGER, "Matched index patients who are free of it on the index date."),
        Column("comparators", INTEGER, "Comparators who are, counted once for each of their sets."),
        *_EVENTS,
        *_ESTIMATES,
    ],
)
INDEX_SEQUENCES = TableSchema(
    "index_sequences",
    "With `index`: each common sequence of two or more diseases after the index date, in both arms.",
    [
        _STRATUM,
        Column("codes", pa.list_(TEXT), "Its categories in order, without the index disease."),
        Column("index_patients", INTEGER, "All matched index patients."),
        Column("comparators", INTEGER, "All comparators, counted once for each of their sets."),
        *_EVENTS,
        Column("index_share", FLOAT, "`index_events` over `index_patients`."),
        Column("comparator_share", FLOAT, "`comparator_events` over `comparators`."),
        *_ESTIMATES,
    ],
)
INDEX_CHARACTERISTICS = TableSchema(
    "index_characteristics",
    "With `index`: Table 1 by arm, on the index date. A row has shares, or means and standard deviations.",
    [
        _STRATUM,
        Column("characteristic", TEXT, f"Its name, a patient column's name, or `{BASELINE_DISEASE}`."),
        Column("kind", TEXT, "`size`, `mean`, `share`, `level` (of the year or a column) or `disease`."),
        Column("level", TEXT, "A column's value or a disease's code. Null for a column's missing values."),
        Column("index_patients", INTEGER, "Index patients who have it or, for a mean, a known value of it."),
        Column("comparators", INTEGER, "Comparators who do, counted once for each of their sets."),
        Column("index_mean", FLOAT, "The index patients' mean, or share."),
        Column("comparator_mean", FLOAT, "The comparators' mean, or share."),
        Column("index_sd", FLOAT, "The index patients' standard deviation. Null for a share."),
        Column("comparator_sd", FLOAT, "The comparators' standard deviation."),
        Column("smd", FLOAT, "The difference, over the root of the mean of the two variances."),
    ],
)
MATCHED_SETS = TableSchema(
    "matched_sets",
    "With `index`: each member of each matched set. It has patient ids, and is saved in parts.",
    [
        Column("stratum", TEXT, "The set's stratum."),
        Column("index_patient_id", TEXT, "The set's index patient, which identifies the set."),
        Column("patient_id", TEXT, "The member."),
        Column("is_index", BOOLEAN, "Whether the member is the index patient."),
        Column("index_date", DATE, "The set's index date. With coarse dates, the last day of its period."),
        Column("end_date", DATE, "The last day of the member's follow-up in this set."),
    ],
)

ALL = [INDEX_OUTCOMES, INDEX_SEQUENCES, INDEX_CHARACTERISTICS, MATCHED_SETS]
