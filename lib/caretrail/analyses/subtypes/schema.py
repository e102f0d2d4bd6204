"""The tables of a discovery tree's result."""

import pyarrow as pa

from caretrail.results.schema import BOOLEAN, FLOAT, INTEGER, TEXT, Column, TableSchema

_SUBTYPE = Column("subtype", INTEGER, "The subtype's number, from 1 in descending order of size.")
_PATIENTS = Column("patients", INTEGER, "The number of patients.")
_SHARE = Column("share", FLOAT, "The fraction of the cohort.")
_DEPTH = Column("depth", INTEGER, "The number of columns that define the subtype: all, unless it is merged.")

SUBTYPES = TableSchema(
    "subtypes",
    "The paper's Table 3. The split columns follow `subtype`, and are null where missing or beyond `depth`. "
    "A split column with a name from this list gets the suffix ` (input)`.",
    [
        _SUBTYPE,
        _PATIENTS,
        _SHARE,
        Column("rare", BOOLEAN, "Whether `patients` is less than the setting `rare`."),
        Column("silhouette", FLOAT, "The mean: 1 by construction for one leaf, and 0 for one patient."),
        _DEPTH,
        Column("description", TEXT, "The subtype's levels, as text."),
    ],
)
ASSIGNMENTS = TableSchema(
    "subtype_assignments",
    "Each patient's subtype, in the input's order. It is a directory of Parquet files.",
    [
        Column(
            "row",
            INTEGER,
            "The input row, from 1 below the header, across files in name order. Empty lines are skipped.",
        ),
        Column("patient_id", TEXT, "The id in the input, or null if there is none."),
        _SUBTYPE,
    ],
)
STATISTICS = TableSchema(
    "subtype_statistics",
    "The paper's Table 4, for each described column in each subtype that has a value of it.",
    [
        Column("column", TEXT, "The column's name. Its values are described before any conversion."),
        Column("subtype", INTEGER, "Null for the whole cohort.", optional=True),
        Column("known", INTEGER, "The number of patients with a value."),
        Column("median", FLOAT, "The median."),
        Column("sd", FLOAT, "The sample standard deviation."),
        Column("mean", FLOAT, "The mean."),
        Column("minimum", FLOAT, "The minimum."),
        Column("q1", FLOAT, "The first quartile."),
        Column("q3", FLOAT, "The third quartile."),
        Column("maximum", FLOAT, "The maximum."),
    ],
)
ROLL_UPS = TableSchema(
    "roll_ups",
    "The paper's Table 2 and Figure 3.",
    [
        Column("kind", TEXT, "`column`, `symptoms`, or `crossed` for the setting `roll_up`."),
        Column("by", TEXT, "The grouping column or columns, or `symptoms`."),
        Column("group", TEXT, "A level, or a number of symptoms."),
        Column("leaves", INTEGER, "The number of distinct combinations, which are subtypes unless merged."),
        _PATIENTS,
        _SHARE,
    ],
)
SPLITS = TableSchema(
    "splits",
    "The inferred kind and levels of each split column.",
    [
        Column("name", TEXT, "The name in the setting `columns`."),
        Column("kind", TEXT, "`text`, `yes_no`, `whole`, `real` or `bands`."),
        Column("labels", pa.list_(TEXT), "The labels of the levels, in order."),
    ],
)
LEAVES = TableSchema(
    "leaves",
    "Each distinct combination of levels.",
    [
        _SUBTYPE,
        Column(
            "levels",
            pa.list_(INTEGER),
            "The index in each split's `labels`, from 0. One past the last index means missing.",
        ),
        _PATIENTS,
        _DEPTH,
    ],
)
SUBTYPE_NULL = TableSchema(
    "subtype_null",
    "A permutation test of the columns' independence. The subtypes have structure if either row has that "
    "verdict. Absent if `null_runs` is 0, and empty with one column or under 20 patients.",
    [
        Column("statistic", TEXT, "`total correlation` or `pairwise information`."),
        Column("patients", INTEGER, "The number of patients tested: all, or a sample of a large table."),
        Column("observed", FLOAT, "The statistic, in bits."),
        Column("null_mean", FLOAT, "Its mean over the shuffles."),
        Column("null_sd", FLOAT, "Its standard deviation over the shuffles."),
        Column("null_runs", INTEGER, "The number of shuffles."),
        Column("p_value", FLOAT, "One-sided, from a normal approximation to the shuffles."),
        Column("level", FLOAT, "The significance level: 0.01 divided by the number of statistics."),
        Column(
            "verdict",
            TEXT,
            "`structure` if `p_value` is under `level` and `observed` exceeds every shuffle, or else "
            "`no structure`.",
        ),
    ],
)

ALL = [SUBTYPES, ASSIGNMENTS, STATISTICS, ROLL_UPS, SPLITS, LEAVES, SUBTYPE_NULL]
