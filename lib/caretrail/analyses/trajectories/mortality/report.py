"""The report's section on mortality."""

from caretrail.analyses.trajectories.mortality import schema
from caretrail.analyses.trajectories.mortality.metadata import MortalityMetadata
from caretrail.analyses.trajectories.mortality.released import release_curves, release_ratios
from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.released import SEPARATOR
from caretrail.analyses.trajectories.report.section import ReportSection
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.reporting.column_kinds import WITHHELD
from caretrail.reporting.released_figure import ReleasedFigure
from caretrail.reporting.released_table import ReleasedTable, Row
from caretrail.reporting.survival_figure import CurveStyle, draw_survival_figure

_EXPOSED_COLOUR = "#c0392b"
_REFERENCE_STYLES = {
    schema.EARLIER_STEPS: CurveStyle("Earlier steps only", "#1f6fb2"),
    schema.COHORT: CurveStyle("Rest of cohort", "#6b7480"),
}
_SUBJECTS = (schema.TRAJECTORY, schema.CLUSTER, schema.DISEASE)


def _format_years(years: list[int]) -> str:
    return " to ".join(map(str, sorted(set(years))))


def _format_ratio(row: Row) -> str:
    return row["hr"] if row["hr"] in ("", WITHHELD) else f"{row['hr']} ({row['lower']}–{row['upper']})"


def _describe_coverage(metadata: MortalityMetadata) -> str:
    """Return a sentence on the years of mortality, or "" if those are all the years of follow-up."""
    if not (years := metadata["death_years"]):
        return "Recorded deaths cover no year of follow-up, so mortality is not estimated."
    if metadata["is_restricted"]:
        return (
            f"Recorded deaths cover only {_format_years(years)}, so all mortality is restricted to that time."
        )
    return ""


def _describe_finding(result: TrajectoryResult, ratios: ReleasedTable, findings: Findings) -> str:
    exact = result.read_frame(schema.MORTALITY_RATIOS)
    exact = exact[(exact["subject"] == schema.TRAJECTORY) & (exact["reference"] == schema.EARLIER_STEPS)]
    raised_count = int(exact["raised"].sum())
    if not raised_count:
        if not len(ratios.filter_rows(subject=schema.TRAJECTORY)):
            return "Too few patients died after any trajectory to compare its mortality."
        return "No trajectory tested has higher mortality than its earlier steps alone."
    sentence = (
        f"Mortality is higher than with only the earlier steps in {raised_count:,} of {len(exact):,} "
        f"trajectories tested, at a false discovery rate of {result.settings['fdr']:g}"
    )
    raised = ratios.filter_rows(subject=schema.TRAJECTORY, reference=schema.EARLIER_STEPS, raised=True)
    # An unsupported trajectory may be a chance sequence, so it is not named on the first screen.
    for row in raised.select_rows(raised.values["hr"].notna()).filter_rows(supported=True):
        stratum = findings.stratum_titles[row["stratum"]].lower()
        return f"{sentence}. One is {row['diseases']} in {stratum}: hazard ratio {_format_ratio(row)}."
    return f"{sentence}."


def _describe_methods(metadata: MortalityMetadata, result: TrajectoryResult) -> str:
    if not (years := metadata["death_years"]):
        return _describe_coverage(metadata)
    *variables, last_variable = metadata["adjusted_for"]
    adjustment = f"{', '.join(variables)} and {last_variable}" if variables else last_variable
    lag_days = result.settings["mortality_lag_days"]
    sentences = [
        f"Hazard ratios of death in {_format_years(years)} were estimated by the Mantel-Haenszel method from "
        f"person-time, stratified by {adjustment}.",
        "Age was stratified by five-year birth cohort." if "age" in variables else "",
        _describe_coverage(metadata),
        "Exposure varied with time: a patient counted as unexposed until the last step.",
        f"Exposure and cohort entry were lagged by {lag_days:,} day{'' if lag_days == 1 else 's'}, so a "
        "death on the day of a diagnosis was not attributed to it."
        if lag_days
        else "A death on the day of a diagnosis counted as exposed.",
        "The references were the rest of the cohort, and patients with a trajectory's earlier steps but not "
        "its last disease. For a cluster, those were patients with the earlier steps of any member and no "
        "complete member.",
        f"Each stratum's supported trajectories and their clusters were tested, with its "
        f"{metadata['frequent_trajectories']:,} most frequent trajectories and "
        f"{metadata['frequent_clusters']:,} largest clusters."
        if metadata["frequent_trajectories"] and metadata["frequent_clusters"]
        else "All trajectories and clusters were tested.",
        "A ratio counted as raised only if it was also raised among patients with as many diseases so far."
        if metadata["counts_diseases"]
        else "",
        f"The false discovery rate was {result.settings['fdr']:g} in each stratum and for each reference.",
        f"Unadjusted Kaplan–Meier curves followed patients from a landmark of {metadata['landmark']}, "
        "grouped by their diagnoses before it."
        if metadata["landmark"]
        else "",
    ]
    return " ".join(filter(None, sentences))


def _build_page_table(ratios: ReleasedTable, subject: str, slugs: dict[str, str]) -> ReleasedTable:
    """Return one row for each subject with both references, in the order of its first row in `ratios`."""
    ratios = ratios.filter_rows(subject=subject)
    earlier_rows = {
        (row["stratum"], row["key"]): row for row in ratios.filter_rows(reference=schema.EARLIER_STEPS)
    }
    ranks = {key: rank for rank, key in enumerate(earlier_rows)}
    table = ratios.filter_rows(reference=schema.COHORT)
    keys = [(row["stratum"], row["key"]) for row in table]
    table = table.add_labels(
        stratum=[slugs[stratum] for stratum, _ in keys],
        support=["supported" if row["supported"] == "True" else "unsupported" for row in table],
        cohort_ratio=[_format_ratio(row) for row in table],
        earlier_ratio=[_format_ratio(earlier_rows[key]) if key in ranks else WITHHELD for key in keys],
        earlier_count_hr=[earlier_rows[key]["count_hr"] if key in ranks else WITHHELD for key in keys],
        earlier_q=[earlier_rows[key]["q"] if key in ranks else WITHHELD for key in keys],
        rank=[ranks.get(key, len(ranks)) for key in keys],
    )
    return table.sort_rows("-supported", "rank")


def _draw_curves(
    result: TrajectoryResult, ratios: ReleasedTable, findings: Findings, landmark: str | None
) -> dict[str, ReleasedFigure]:
    rows = {
        (row["stratum"], row["subject"], row["key"]): row
        for subject in (schema.TRAJECTORY, schema.CLUSTER)
        for row in ratios.filter_rows(subject=subject, reference=schema.EARLIER_STEPS).sort_rows("-raised")
    }
    figures = {}
    for number, (key, reference, survival) in enumerate(release_curves(result, list(rows)), 1):
        row = rows[key]
        stratum = findings.stratum_titles[row["stratum"]]
        style = _REFERENCE_STYLES[reference]
        figures[f"mortality-{number}"] = draw_survival_figure(
            survival,
            {schema.EXPOSED: CurveStyle(f"The {row['subject']}", _EXPOSED_COLOUR), reference: style},
            result.disclosure_policy,
            title=f"{stratum}, against {style.label.lower()}: {row['diseases']}",
            time_title=f"Years from {landmark}",
        )
    return figures


def build_section(result: TrajectoryResult, findings: Findings) -> ReportSection | None:
    """Return None without dates of death, or for a result that predates the stage."""
    if not (metadata := result.run.get("mortality")):
        return None
    ratios = release_ratios(result, findings)
    figures = _draw_curves(result, ratios, findings, metadata["landmark"])
    slugs = dict(findings.released.strata.text[["stratum", "slug"]].to_numpy())
    coverage = _describe_coverage(metadata)
    finding = _describe_finding(result, ratios, findings) if metadata["death_years"] else ""
    file_table = ratios.add_labels(key=[key.replace(SEPARATOR, " > ") for key in ratios.text["key"]])
    return ReportSection(
        "analyses/trajectories/mortality/report.html",
        values={
            "coverage": coverage,
            "adjusted_for": metadata["adjusted_for"],
            "counts_diseases": metadata["counts_diseases"],
            "tables": {subject: _build_page_table(ratios, subject, slugs) for subject in _SUBJECTS},
            "curves": {name: figure.title_text for name, figure in figures.items()},
            "landmark": metadata["landmark"],
            "tests_all": metadata["frequent_trajectories"] is None,
        },
        findings=[f"{finding} {coverage}".strip()],
        methods=_describe_methods(metadata, result),
        figures=figures,
        tables={"mortality_ratios": file_table} if len(ratios) else {},
    )
