"""The output of `caretrail check` for a table of patients."""

from caretrail.analyses.context import RunContext
from caretrail.analyses.subtypes.pipeline import read_tree
from caretrail.analyses.subtypes.report.released import release_tree
from caretrail.analyses.subtypes.report.sentences import describe_sizes
from caretrail.analyses.subtypes.settings import SubtypeSettings
from caretrail.ingest.description import CheckSections, describe_columns, format_truncated_list
from caretrail.reporting.cohort_flow import format_flow_lines
from caretrail.reporting.disclosure import DisclosurePolicy


def describe_inputs(context: RunContext[SubtypeSettings]) -> CheckSections:
    cohort, tree, _ = read_tree(context)
    policy = DisclosurePolicy(context.settings.small_count)
    subtypes, roll_ups = release_tree(tree, policy)
    level_lines = []
    for split in tree.splits:
        labels = roll_ups.filter_rows(kind="column", by=split.name).text["group"].tolist()
        level_lines.append(f"{split.name} ({split.kind}): {format_truncated_list(labels) or 'all rare'}")
    if symptoms := [tree.splits[index].name for index in tree.symptom_indices]:
        level_lines.append(f"Counted as symptoms: {format_truncated_list(symptoms)}.")
    return {
        "Columns": list(describe_columns({"table": cohort.source})),
        "Levels": level_lines,
        "Left out": format_flow_lines(cohort.flow, policy)[2:],  # without its heading
        "Work": [f"Cohort: {describe_sizes(subtypes, policy)}."],
    }
