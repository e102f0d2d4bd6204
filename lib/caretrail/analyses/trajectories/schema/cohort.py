"""The tables that describe the input and the cohort."""

from caretrail.analyses.trajectories.schema.columns import CODE, STRATUM
from caretrail.results.schema import FLOAT, INTEGER, TEXT, Column, TableSchema

CHARACTERISTICS = TableSchema(
    "characteristics",
    "Table 1: the cohort, by stratum. A row has a share, or a median and quartiles.",
    [
        STRATUM,
        Column("characteristic", TEXT, "Its name, such as age at first diagnosis."),
        Column("level", TEXT, "An age group, or null."),
        Column("patients", INTEGER, "Patients who have the characteristic, or a known value of it."),
        Column("share", FLOAT, "Their share of the stratum."),
        Column("median", FLOAT, "The smallest value that 50% of these patients do not exceed."),
        Column("lower_quartile", FLOAT, "The smallest value that 25% do not exceed."),
        Column("upper_quartile", FLOAT, "The smallest value that 75% do not exceed."),
    ],
)
DIAGNOSIS_YEARS = TableSchema(
    "diagnosis_years",
    "Each year with a first diagnosis in the cohort. Omitted if the dates are shifted into the future, or "
    "if all patients have one date of birth, as when dates encode ages.",
    [
        Column("year", INTEGER, "The calendar year."),
        Column("patients", INTEGER, "Patients of all strata with a first diagnosis of any disease in it."),
    ],
)
PREVALENCE = TableSchema(
    "prevalence",
    "Each disease that occurs in a stratum.",
    [
        STRATUM,
        CODE,
        Column("patients", INTEGER, "Patients of the cohort who have it."),
        Column("share", FLOAT, "Their share of the stratum."),
    ],
)
DISEASES = TableSchema(
    "diseases",
    "Each disease that occurs in the cohort.",
    [
        CODE,
        Column("name", TEXT, "Its title in the classification."),
        Column(
            "section",
            TEXT,
            "Its section's code range (ICD-10: narrowest block). Without a hierarchy, the code.",
        ),
        Column("section_name", TEXT, "The section's title."),
        Column("chapter", INTEGER, "The number of its chapter."),
        Column("chapter_name", TEXT, "The chapter's title."),
        Column("number", INTEGER, "An ICD category's value in DTW's squared difference. Otherwise 0."),
    ],
)
CODE_VALUES = TableSchema(
    "code_values",
    "The category of each distinct value of the code columns.",
    [
        Column("value", TEXT, "The value as it appears in the input."),
        Column("diagnoses", INTEGER, "The number of its occurrences."),
        Column("code", TEXT, "Its category, or null."),
        Column("outcome", TEXT, "`read`, `missing`, `unknown`, `supplementary` or `rare`."),
    ],
)
METHOD_FILES = TableSchema(
    "method_files",
    "With `groups` or `costs`: those files' rows, which `predict` and `compare` use instead of the files.",
    [
        Column("setting", TEXT, "`groups` or `costs`."),
        Column("line", INTEGER, "The row's line in the file."),
        Column("cells", TEXT, "Its cells by role, as a JSON object."),
    ],
)
