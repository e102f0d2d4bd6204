"""The sentences of the page's overview, the summary and `caretrail check`."""

from collections.abc import Mapping
from typing import Any

from caretrail.analyses.subtypes.report.released import NOT_TESTED, ReleasedSubtypes
from caretrail.analyses.subtypes.settings import MIN_NULL_PATIENTS
from caretrail.reporting.cohort_flow import describe_exclusions
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Overview
from caretrail.reporting.svg import truncate_text
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE

_MAX_PHRASE_LENGTH = 220
VERDICT_EXPLANATIONS = {
    STRUCTURE: "Some columns depend on one another, which does not show that each subtype is real.",
    NO_STRUCTURE: "No dependence between the columns was found, so there is no evidence of real subtypes.",
    NOT_TESTED: f"A verdict needs two or more columns and over {MIN_NULL_PATIENTS} patients.",
}


def describe_sizes(subtypes: ReleasedTable, policy: DisclosurePolicy) -> str:
    """Give the number of patients in the listed subtypes, and in the pool."""
    listed = subtypes.values.dropna(subset="subtype")
    noun = "subtype" if len(listed) == 1 else "subtypes"
    phrase = f"{policy.format_count(listed['patients'].sum())} patients in {len(listed):,} {noun}"
    if not policy.is_active:
        return phrase
    pool_size = subtypes.text["patients"].iloc[-1]
    if listed.empty:
        return f"{pool_size} patients in subtypes that are all too small to list"
    return f"{phrase}, and {pool_size} in any that are too small to list"


def describe_silhouette(released: ReleasedSubtypes) -> str:
    caveat = "is 1 by construction for unmerged subtypes of two or more, so it does not validate them."
    if released.silhouette:
        return f"The mean silhouette is {released.silhouette}. It {caveat}"
    return f"The silhouette {caveat}"


def _describe_largest_subtypes(released: ReleasedSubtypes) -> list[str]:
    listed = released.listed_subtypes
    if not len(listed):
        return []
    sizes = listed.values["patients"]
    largest = next(iter(listed))
    subject = "The largest subtype" if (sizes == sizes[0]).sum() == 1 else "One of the largest subtypes"
    description = truncate_text(largest["description"], _MAX_PHRASE_LENGTH)
    sentences = [f"{subject} has {largest['patients']} patients ({largest['share']}): “{description}”."]
    majority_rank = (sizes.cumsum() < listed.values["total"] / 2).sum() + 1
    if 1 < majority_rank <= len(listed):
        sentences.append(f"The {majority_rank:,} largest subtypes include at least half of the patients.")
    return sentences


def _describe_symptom_counts(released: ReleasedSubtypes) -> list[str]:
    groups = released.roll_ups.filter_rows(kind="symptoms").select_rows(slice(len(released.symptoms) + 1))
    if groups.values["patients"].isna().all():
        return []
    mode = next(iter(groups.sort_rows("-patients")))
    return [
        f"The most frequent number of symptoms is {mode['group']} of {len(released.symptoms)}, "
        f"in {mode['patients']} patients ({mode['share']})."
    ]


def _describe_null_run(verdict: str, settings: Mapping[str, Any]) -> str:
    if verdict not in (STRUCTURE, NO_STRUCTURE):
        return f"None. {VERDICT_EXPLANATIONS.get(verdict, 'The columns were not tested for dependence.')}"
    comparison = "exceeds" if verdict == STRUCTURE else "does not significantly exceed"
    return (
        f"The dependence between the columns {comparison} that in {settings['null_runs']:,} copies of the "
        "table with each column shuffled independently."
    )


def build_overview(released: ReleasedSubtypes, settings: Mapping[str, Any]) -> Overview:
    columns = truncate_text(", ".join(released.columns), _MAX_PHRASE_LENGTH)
    qualifier = "About " if released.policy.is_active else ""  # the sum of many rounded sizes
    cohort = f"{qualifier}{released.cohort_size} patients, split by {columns}. The analysis uses no dates."
    for row in released.statistics.filter_rows(subtype=None).select_rows(slice(2)):
        cohort += f" The median {row['column']} is {row['median']} (quartiles {row['q1']} to {row['q3']})."
    if released.verdict in (STRUCTURE, NO_STRUCTURE):
        conclusion = f"The subtypes have {released.verdict}. {VERDICT_EXPLANATIONS[released.verdict]}"
    else:
        conclusion = "The subtypes are untested, and only describe the combinations of values that occur."
    findings = [
        conclusion,
        f"There are {describe_sizes(released.subtypes, released.policy)}.",
        *_describe_largest_subtypes(released),
        *_describe_symptom_counts(released),
        describe_silhouette(released),
    ]
    exclusions = describe_exclusions(released.flow, "rows")
    return Overview(cohort, exclusions, findings, _describe_null_run(released.verdict, settings))
