"""The report's first screen, in sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caretrail.analyses.trajectories.report.finding_counts import describe_evidence, describe_null_run_limits
from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.released import ReleasedResult
from caretrail.analyses.trajectories.risks.population import EXCLUSION_LABELS
from caretrail.codes.catalogue import SYSTEM_DESCRIPTIONS
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.reporting.cohort_flow import describe_exclusions
from caretrail.reporting.column_kinds import WITHHELD
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Overview

if TYPE_CHECKING:
    from caretrail.analyses.trajectories.result import TrajectoryResult

_DESCRIBED_STEP_COUNT = 3
_GAP_UNITS = {"d": "days", "y": "years"}
_STRATUM_PHRASES = {"male": "In men", "female": "In women", "all": "In all patients"}


def _format_number(count: int, plural: str) -> str:
    singular = plural.replace("ies", "ys").removesuffix("s")
    return f"{count:,} {singular if count == 1 else plural}"


def describe_period(released: ReleasedResult) -> str:
    """Return the calendar years of the cohort's diagnoses, or "" if the result has none."""
    years = released.years.text["year"].tolist()
    if len(years) > 1:
        return f"from {years[0]} to {years[-1]}"
    return f"in {years[0]}" if years else ""


def _describe_cohort(result: "TrajectoryResult", released: ReleasedResult) -> str:
    text = f"{released.flow.text['patients'].iloc[-1]} patients"
    if result.settings["strata_column"]:
        listed_count = released.policy.format_count(released.strata.values["patients"].sum())
        noun = "stratum" if len(released.strata) == 1 else "strata"
        text += f" ({listed_count} in the {len(released.strata)} {noun} large enough to report)"
    elif sexes := [
        f"{row['patients']} {row['title'].lower()}" for row in released.strata if row["slug"] != "all"
    ]:
        text += f" ({' and '.join(sexes)})"
    if result.settings["index"]:
        text += f" with an index disease ({', '.join(result.settings['index'])})"
    if period := describe_period(released):
        text += f", diagnosed {period}"
    elif released.strata:
        text += ", with no calendar period on record"
    return f"{text}. Codes were read as {SYSTEM_DESCRIPTIONS[result.run['code_system']]}."


def _describe_population(result: "TrajectoryResult", released: ReleasedResult) -> str:
    """Describe the population of the adjusted rate ratios, which also has patients outside the cohort."""
    policy = result.disclosure_policy
    population = result.run.get("at_risk")
    if not population or population["patients"] < policy.min_count:
        return ""
    mean_years = population["person_days"] / DAYS_PER_YEAR / population["patients"]
    exclusions = [
        f"{policy.format_count(count)} {EXCLUSION_LABELS[name]}"
        for name, count in population["left_out"].items()
        if count >= policy.min_count
    ]
    text = "Rate ratios come from everyone registered"
    # The cohort's size is a sum of rounded strata, so it can exceed the rounded size of an equal population.
    if policy.round_counts(population["patients"]) > released.flow.values["patients"].iloc[-1]:
        text += f" ({policy.format_count(population['patients'])} patients)"
    text += f", followed for {mean_years:.1f} years on average"
    return f"{text}, without {' and '.join(exclusions)}." if exclusions else f"{text}."


def _introduce_stratum(findings: Findings, stratum: str) -> str:
    return _STRATUM_PHRASES.get(stratum) or f"In the stratum “{findings.stratum_titles[stratum]}”"


def _describe_steps(findings: Findings) -> Iterator[str]:
    """Describe the leading steps. A pair of diseases is described once, whatever its orders and strata."""
    steps = findings.surviving_steps
    described_pairs = set()
    for step in steps.select_rows(steps.values["lower"].notna()):
        pair = frozenset((step["exposure"], step["outcome"]))
        if pair not in described_pairs:
            described_pairs.add(pair)
            gap, _, unit = step["gap"].partition(" ")
            yield (
                f"{_introduce_stratum(findings, step['stratum'])}, the adjusted rate of "
                f"{findings.names[step['outcome']]} was {step['rr']} times as high after "
                f"{findings.names[step['exposure']]} (95% CI {step['lower']} to {step['upper']}; "
                f"{step['events']} events" + (f", median gap {gap} {_GAP_UNITS[unit]})." if gap else ").")
            )
        if len(described_pairs) == (1 if findings.released.index_codes else _DESCRIBED_STEP_COUNT):
            return


def _describe_findings(findings: Findings, totals: dict[str, int]) -> Iterator[str]:
    yield (
        f"After adjustment, there {'is' if totals['surviving steps'] == 1 else 'are'} "
        f"{_format_number(totals['surviving steps'], 'surviving steps')} from one disease to another, "
        f"{_format_number(totals['supported trajectories'], 'supported trajectories')} and "
        f"{_format_number(totals.get('stable clusters', 0), 'stable clusters')}"
        + (", summed over the strata." if len(findings.stratum_titles) > 1 else ".")
    )
    yield from _describe_steps(findings)
    for row in findings.trajectories.select_rows(slice(1)).filter_rows(last_step_raised=True):
        ratio = "{last_step_rr} times as high (95% CI {last_step_lower} to {last_step_upper})".format_map(row)
        yield (
            f"{_introduce_stratum(findings, row['stratum'])}, {row['patients']} patients followed "
            f"{findings.format_path(row['codes'])}. The rate of the last disease was "
            f"{'higher' if row['last_step_lower'] in ('', WITHHELD) else ratio} after the whole sequence, "
            "against the penultimate disease alone."
        )
    for row in findings.clusters.select_rows(slice(1)).filter_rows(stability="stable"):
        diseases = findings.format_main_diseases((row["stratum"], row["cluster"]))
        verb = "is" if row["supported"] == "1" else "are"
        yield (
            f"{_introduce_stratum(findings, row['stratum'])}, cluster {row['cluster']} is the largest stable "
            f"one, with {row['patients']} patients. Of its {row['trajectories']} trajectories, "
            f"{row['supported']} {verb} supported, mainly of {diseases}."
        )


def _describe_null_run(counts: ReleasedTable) -> list[str]:
    rows = counts.values.dropna(subset="permuted")
    real_column = "sampled" if rows["sampled"].notna().any() else "real"
    totals = rows.groupby("finding", sort=False)[["permuted", real_column]].sum()
    phrases = [
        f"{_format_number(permuted, str(finding))} (against {real:,})"
        for finding, permuted, real in totals.itertuples()
    ]
    opening = "With the codes permuted, which removes every link between diseases, the same analysis found"
    sentences = [f"{opening} {', '.join(phrases)}."] if phrases else []
    uninformative = [str(name) for name, permuted, real in totals.itertuples() if 2 * permuted >= real > 0]
    if uninformative:
        sentences.append(
            f"So the real {' and '.join(uninformative)} are not evidence of links by themselves."
        )
    return sentences


def build_overview(result: "TrajectoryResult", findings: Findings, counts: ReleasedTable) -> Overview:
    released = findings.released
    totals = {str(name): total for name, total in counts.values.groupby("finding")["real"].sum().items()}
    if not totals:
        sentences = ["No stratum has enough patients to report."]
    elif totals.get("surviving steps") and "supported trajectories" in totals:
        sentences = [*_describe_findings(findings, totals), " ".join(describe_evidence(result))]
    else:
        pairs, trajectories, clusters = (
            _format_number(totals[name], name) for name in ("significant pairs", "trajectories", "clusters")
        )
        sentences = [
            " ".join(describe_evidence(result)),
            f"The paper's unadjusted method gives {pairs}, {trajectories} and {clusters}. Age and general "
            "ill health alone can produce these.",
        ]
    null_run = " ".join([*_describe_null_run(counts), *describe_null_run_limits(result)])
    return Overview(
        cohort=f"{_describe_cohort(result, released)} {_describe_population(result, released)}".strip(),
        exclusions=describe_exclusions(released.flow, "diagnoses"),
        findings=sentences,
        null_run=null_run or "None was made.",
    )
