"""The sentences of the report's overview, which the summary shares."""

import numpy as np

from caretrail.analyses.subphenotypes.report.contrasts import Contrast
from caretrail.analyses.subphenotypes.report.released import BINARY_OUTCOME, ReleasedResult
from caretrail.analyses.subphenotypes.report.verdict import Verdict, format_p_value, select_weakest_comparison
from caretrail.reporting.cohort_flow import describe_exclusions
from caretrail.reporting.k_votes import describe_k_votes
from caretrail.reporting.report import Overview
from caretrail.reporting.svg import truncate_text

_MAX_DESCRIBED_CLUSTERS = 4
_MAX_NAME_LENGTH = 50
_MAX_NOTE_NAMES = 40


def describe_k_stability(released: ReleasedResult) -> list[str]:
    shares = dict(zip(released.k_votes.values["k"], released.k_votes.values["share"], strict=True))
    return [describe_k_votes(released.k, shares, "resampled consensus runs")] if shares else []


def describe_cluster_stability(released: ReleasedResult) -> list[str]:
    rows = released.stability.filter_rows(
        distance="mld", algorithm=released.settings["algorithm"], k=released.k
    )
    return [
        f"The subsamples agree with their consensus at an adjusted Rand index of {row['ari']}."
        for row in rows
    ]


def describe_clustering(released: ReleasedResult, cluster_noun: str) -> list[str]:
    """Describe any departure from clustering all stays at the threshold with the best score."""
    if released.is_assigned:
        return [f"They were assigned to the {cluster_noun}s of an earlier result."]
    sentences = []
    if released.settings["threshold"] is None and not released.has_best_threshold:
        sentences.append(
            "No threshold was found, since no pair of windows fell in a category. Only equal slots match."
        )
    if sample_size := released.sampling["clustered"]:
        sentences.append(f"A seeded sample of {sample_size} stays was clustered, and the rest were assigned.")
    if released.k < (min_k := released.settings["clusters"] or 2):
        sentences.append(f"There are too few distinct stays for {min_k} subphenotypes.")
    return sentences


def list_notes(released: ReleasedResult) -> list[str]:
    """Return the notes on how the input was interpreted."""
    names = released.note_names
    policy = released.policy
    rare_count = f"fewer than {policy.min_count}" if policy.is_active else "no"
    ordinal_names = released.features.filter_rows(kind="ordinal").text["name"]
    names_by_title = {
        "Variables that no feature uses": names["unused"],
        f"Variables that {rare_count} patients have": names["absent"],
        f"Features that vary in {rare_count} clustered patients": names["constant"],
        "Features with a new label, taken as unlike all others": names["new_label"],
        "Taken as ordinal, with the lowest value where none is recorded": [
            name
            for name in ordinal_names
            if not released.is_assigned and name not in released.settings["features"]
        ],
        "Outcomes left out, as ignored, as text, or as looking like ids or dates": names["unused_outcomes"],
    }
    notes = []
    for title, listed_names in names_by_title.items():
        if listed_names:
            suffix = ", …" if len(listed_names) > _MAX_NOTE_NAMES else "."
            shown_names = (truncate_text(name, _MAX_NAME_LENGTH) for name in listed_names[:_MAX_NOTE_NAMES])
            notes.append(f"{title}: {', '.join(shown_names)}{suffix}")
    return notes + released.warnings


def _describe_subphenotypes(released: ReleasedResult, contrasts: dict[int, list[Contrast]]) -> list[str]:
    """Describe the largest subphenotypes, each by its most distinctive feature."""
    sentences = []
    for row in released.sizes.sort_rows("-patients"):
        for contrast in contrasts.get(int(row["cluster"]), [])[:1]:
            feature, is_higher, share, other_share, is_intermediate = contrast
            frequency = "more often" if is_higher else "less often"
            caveat = f" Another subphenotype has it even {frequency}." if is_intermediate else ""
            sentences.append(
                f"Subphenotype {row['cluster']} ({row['patients']} patients) has "
                f"“{truncate_text(feature, _MAX_NAME_LENGTH)}” {frequency}: "
                f"in {share} of its slots, against {other_share} in all other stays combined.{caveat}"
            )
    return sentences[:_MAX_DESCRIBED_CLUSTERS]


def format_outcome(row: dict[str, str], column: str) -> str:
    """Return the text of `value`, `lower` or `upper`, as a percentage for a binary outcome."""
    return f"{row[f'{column}_percent']}%" if row["kind"] == BINARY_OUTCOME else row[column]


def _describe_outcome(released: ReleasedResult, verdict: Verdict) -> list[str]:
    """Give the range of the survival event, or else of the first binary outcome, or else of the first."""
    outcomes = released.outcomes
    for name in dict.fromkeys(
        [
            *released.survival_names[1:],
            *outcomes.filter_rows(kind=BINARY_OUTCOME).text["outcome"],
            *outcomes.text["outcome"],
        ]
    ):
        rows = outcomes.filter_rows(outcome=name)
        rows = rows.select_rows(rows.values["value"].notna()).sort_rows("value")
        if len(rows) < 2:
            continue
        is_binary = rows.text["kind"][0] == BINARY_OUTCOME
        noun = verdict.cluster_noun
        lowest, highest = (
            f"{format_outcome(row, 'value')} in {noun} {row['cluster']}" for row in rows.select_rows([0, -1])
        )
        qualifiers = ", ".join(filter(None, ["unadjusted", format_p_value(rows, "p")]))
        sentence = (
            f"The {'share with' if is_binary else 'median of'} “{truncate_text(name, _MAX_NAME_LENGTH)}” "
            f"ranges from {lowest} to {highest} ({qualifiers})."
        )
        if len(rows) < released.k:
            sentence += f" It is withheld for {released.k - len(rows)} of the {released.k} {noun}s."
        if verdict.is_unsupported:
            sentence += " Any cut through a gradient of severity gives such a difference."
        return [sentence]
    return []


def format_covariates(released: ReleasedResult) -> str:
    names = [truncate_text(name, _MAX_NAME_LENGTH) for name in released.covariate_names]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def describe_adjusted_outcome(released: ReleasedResult, verdict: Verdict) -> list[str]:
    """Give the first outcome's strongest crude contrast with its adjusted value, and the overall test."""
    table = released.adjusted_outcomes
    if not len(table):
        return []
    table = table.select_rows(table.values[["estimate", "crude_estimate"]].notna().all(axis=1))
    if not len(table):
        return [f"No outcome adjusted for {format_covariates(released)} could be estimated and released."]
    table = table.filter_rows(outcome=table.text["outcome"][0], measure=table.text["measure"][0])
    crude = table.values["crude_estimate"].to_numpy(float)
    contrasts = np.log(crude) if table.text["measure"][0].endswith("ratio") else crude
    (row,) = table.select_rows([abs(contrasts).argmax()])
    noun = verdict.cluster_noun
    sentence = (
        f"Adjusted for {format_covariates(released)}, the {row['measure']} of "
        f"“{truncate_text(row['outcome'], _MAX_NAME_LENGTH)}” in {noun} {row['cluster']} against {noun} 1 is "
        f"{row['estimate']} (95% interval {row['lower']} to {row['upper']}; crude {row['crude_estimate']})."
    )
    if p_text := format_p_value(table, "overall_p"):
        sentence += f" Over all {noun}s, the adjusted {p_text}."
    return [sentence]


def _describe_null_run(released: ReleasedResult, verdict: Verdict) -> str:
    if not verdict.headline:
        return "None was made, so these groups may be cuts through a continuum."
    separations = [
        f"The separation is {row['observed']}, against {row['null_mean']} ± {row['null_sd']} in "
        f"{row['null_runs']} runs of the “{row['reference']}” reference."
        for row in select_weakest_comparison(released)
    ]
    return " ".join([verdict.headline, *separations, *verdict.details])


def build_overview(
    released: ReleasedResult, verdict: Verdict, contrasts: dict[int, list[Contrast]]
) -> Overview:
    settings = released.settings
    cohort = (
        f"{released.patient_count} stays, over their first {settings['window_hours']:g} hours in slots of "
        f"{settings['slot_hours']:g} h. Hours count from each stay's start, so there is no calendar period."
    )
    stability = [*describe_k_stability(released), *describe_cluster_stability(released)]
    if released.k == 1:
        findings = ["No subphenotypes were found: all stays are in one cluster."]
    elif verdict.is_unsupported:
        findings = [
            f"No subphenotypes were found at k = {released.k}. The clusters partition the stays, but are no "
            "evidence of distinct groups."
        ]
        if stability:
            findings.append(" ".join([*stability, "A cut through a continuum can be stable too."]))
    else:
        claim = "subphenotypes" if verdict.headline else "groups, which were not tested for structure"
        findings = [" ".join([f"The stays form {released.k} {claim}.", *stability])]
        findings += _describe_subphenotypes(released, contrasts)
    return Overview(
        " ".join([cohort, *describe_clustering(released, verdict.cluster_noun)]),
        describe_exclusions(released.flow, "rows"),
        findings + describe_adjusted_outcome(released, verdict) + _describe_outcome(released, verdict),
        _describe_null_run(released, verdict),
    )
