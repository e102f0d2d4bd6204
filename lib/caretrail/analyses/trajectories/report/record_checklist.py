"""Where the report has each item of RECORD (Benchimol et al., 2015) and of STROBE, which it extends."""

from collections.abc import Collection

from caretrail.reporting.column_kinds import LABEL
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table

# Each item's number, topic, sources in the report, and what only the authors can supply. A source is a
# section's title or a table's name, and is listed if this report has it.
_ITEMS = [
    ("STROBE 1", "Title and abstract", "Findings", "The title and the abstract"),
    ("RECORD 1.1", "Type and name of the data", "", "The name of the registry"),
    ("RECORD 1.2", "Region and period", "Findings", "The region"),
    ("RECORD 1.3", "Linkage, in the abstract", "", "Whether the input was linked from several sources"),
    ("STROBE 2, 3", "Background and objectives", "", "All of it"),
    ("STROBE 4", "Design", "Methods", ""),
    ("STROBE 5", "Setting and dates", "Findings Methods", "The care that the registry covers"),
    ("STROBE 6", "Eligibility and matching", "Methods cohort_flow", ""),
    (
        "RECORD 6.1",
        "Codes that select the population",
        "Methods cohort_flow",
        "Any selection before the input",
    ),
    ("RECORD 6.2", "Validation of those codes", "", "References to validation studies"),
    ("RECORD 6.3", "Flow of any linkage", "", "All of it, if the input was linked"),
    ("STROBE 7", "Exposures, outcomes and confounders", "Methods", ""),
    (
        "RECORD 7.1",
        "Codes of those variables",
        "Methods prevalence",
        "Any file of groups, and covariates' coding",
    ),
    ("STROBE 8", "Sources and measurement", "Cohort", "How diagnoses were recorded"),
    ("STROBE 9", "Bias", "Methods null_run negative_controls", "Biases particular to the registry"),
    ("STROBE 10", "Study size", "cohort_flow", ""),
    ("STROBE 11, 12", "Quantitative variables and statistical methods", "Methods", ""),
    ("RECORD 12.1", "Access to the source population", "", "All of it"),
    ("RECORD 12.2", "Data cleaning", "Cohort cohort_flow", "Any cleaning before the input"),
    ("RECORD 12.3", "Method and quality of any linkage", "", "All of it, if the input was linked"),
    ("STROBE 13, RECORD 13.1", "Numbers at each stage of selection", "Cohort cohort_flow", ""),
    ("STROBE 14", "Characteristics and follow-up", "table_1 index_table_1", ""),
    ("STROBE 15", "Outcome events", "prevalence relative_risks index_outcomes", ""),
    ("STROBE 16", "Main estimates", "Findings relative_risks index_outcomes mortality_ratios", ""),
    ("STROBE 17", "Other analyses", "sweep null_run sensitivity index_sequences", ""),
    ("STROBE 18", "Key results", "Findings", "Their relation to the objectives"),
    (
        "STROBE 19, RECORD 19.1",
        "Limitations",
        "Methods",
        "Misclassification, missing data and changes in coverage",
    ),
    ("STROBE 20, 21", "Interpretation and generalisability", "", "All of it"),
    ("STROBE 22", "Funding", "", "All of it"),
    (
        "RECORD 22.1",
        "Access to protocol, data and code",
        "Methods",
        "The study file, and how to apply for the data",
    ),
]


def build_record_checklist(table_names: Collection[str], policy: DisclosurePolicy) -> ReleasedTable:
    rows = []
    for item, topic, sources, remainder in _ITEMS:
        locations = [f"{name} section" for name in sources.split() if name.istitle()]
        locations += [f"{name}.csv" for name in sources.split() if name in table_names]
        rows.append({"item": item, "topic": topic, "location": ", ".join(locations), "to_add": remainder})
    return release_table(rows, dict.fromkeys(rows[0], LABEL), policy)
