"""The report's sections on negative controls and sensitivity analyses."""

from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.section import ReportSection
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.robustness.figure import MAX_POINTS, draw_controls_chart
from caretrail.analyses.trajectories.robustness.metadata import RobustnessMetadata
from caretrail.analyses.trajectories.robustness.released_controls import ReleasedControls
from caretrail.analyses.trajectories.robustness.released_variants import release_findings, release_summary
from caretrail.analyses.trajectories.robustness.sentences import describe_controls
from caretrail.analyses.trajectories.robustness.statuses import ABSENT, GAINED, KEPT, LOST
from caretrail.reporting.column_kinds import LABEL, Estimate, Label
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_figure import release_figure
from caretrail.reporting.released_table import ReleasedTable, release_table

_TEMPLATE = "analyses/trajectories/robustness/section.html"
_CONTROLS_METHODS = (
    "The negative-control outcomes were {codes}. In each stratum with enough of them, a normal distribution "
    "of bias was fitted to their log ratios by maximum likelihood (Schuemie et al., 2014). Other estimates "
    "were tested against it with Student's t, which allows for the error of the fit. The steps into a "
    "control from all other diseases were pooled, with a total weight of one for each control, and a "
    "step was also tested against the controls of its own exposure."
)


def _build_controls_section(
    result: TrajectoryResult, findings: Findings, metadata: RobustnessMetadata
) -> ReportSection:
    controls = ReleasedControls(result, findings.released)
    policy = result.disclosure_policy
    figures = {}
    if controls.fits:
        patient_count = policy.format_count(findings.released.strata.values["patients"].sum())
        figures["negative-controls"] = release_figure(
            draw_controls_chart(controls),
            Estimate,
            policy,
            title="Negative controls and findings",
            subtitle=f"A cohort of {patient_count} patients. Each series is thinned to {MAX_POINTS} points.",
        )
    names = {"death": "Death", "": "Index disease"} | findings.names
    rows = controls.ratios.filter_rows(found=True)
    rows = rows.add_labels(
        path=[" → ".join(names.get(row[key], row[key]) for key in ("exposure", "outcome")) for row in rows],
        verdict=["confirmed" if row["confirmed"] == "True" else "not confirmed" for row in rows],
    )
    values: dict[str, object] = {
        "calibrated_findings": rows,
        "min_controls": str(schema.MIN_CONTROLS),
        "unmatched_controls": metadata["unmatched_controls"],
    }
    return ReportSection(
        _TEMPLATE,
        values,
        describe_controls(controls.nulls),
        _CONTROLS_METHODS.format(codes=", ".join(result.settings["negative_controls"])),
        figures,
        {"empirical_null": controls.nulls, "calibrated_ratios": controls.ratios},
    )


def _describe_variants(table: ReleasedTable, names: list[str]) -> str:
    statuses = table.text[[f"{name}: status" for name in names[1:]]]
    kept, lost, gained = (statuses.eq(status).any(axis=1) for status in (KEPT, LOST, GAINED))
    variants = "the sensitivity variant" if len(names) == 2 else f"{len(names) - 1} sensitivity variants"
    return (
        f"In {variants}, {(kept & ~lost).sum():,} listed findings are never lost, {lost.sum():,} are lost at "
        f"least once, and {gained.sum():,} are gained."
    )


def _format_finding(row: dict[str, str]) -> str:
    text = row["diseases"] if row["diseases"] == row["codes"] else f"{row['diseases']} ({row['codes']})"
    reference = f", against the {row['reference']}" if row["reference"] else ""
    return text.replace(" > ", " → ") + reference


def _build_page_table(table: ReleasedTable, names: list[str]) -> ReleasedTable:
    """Join each analysis's estimate and status in the column `cell_INDEX`."""
    rows = table.text[["stratum", "kind"]].assign(finding=[_format_finding(row) for row in table])
    cells = {}
    for index, name in enumerate(names):
        estimates = table.text[f"{name}: estimate"]
        statuses = table.text[f"{name}: status"].replace(ABSENT, "")
        cells[f"cell_{index}"] = [
            ", ".join(filter(None, pair)) for pair in zip(estimates, statuses, strict=True)
        ]
    kinds = dict.fromkeys(map(str, rows), LABEL) | dict.fromkeys(
        cells, Label("s")
    )  # a format keeps a cell on one line
    return release_table(rows.assign(**cells), kinds, DisclosurePolicy(1))


def _build_variants_section(result: TrajectoryResult, metadata: RobustnessMetadata) -> ReportSection:
    summary = release_summary(result, metadata)
    table = release_findings(result, metadata)
    names = [variant["name"] for variant in metadata["variants"]]
    columns = {"Stratum": "stratum", "Kind": "kind", "Finding": "finding", "Main analysis": "cell_0"}
    columns |= {f"Variant {name}": f"cell_{index}" for index, name in enumerate(names) if index}
    descriptions = [f"{variant['name']} ({variant['changes']})" for variant in metadata["variants"][1:]]
    return ReportSection(
        _TEMPLATE,
        {"variant_findings": _build_page_table(table, names), "variant_columns": columns},
        [_describe_variants(table, names)],
        f"The analysis was repeated with these variants of its settings: {', '.join(descriptions)}.",
        {},
        {"sensitivity_summary": summary, "sensitivity": table},
    )


def build_section(result: TrajectoryResult, findings: Findings) -> ReportSection | None:
    metadata = result.run.get("robustness") or {}
    parts = []
    if "controls" in metadata:
        parts.append(_build_controls_section(result, findings, metadata))
    if "variants" in metadata:
        parts.append(_build_variants_section(result, metadata))
    if not parts:
        return None
    return ReportSection(
        _TEMPLATE,
        {name: value for part in parts for name, value in part.values.items()},
        [sentence for part in parts for sentence in part.findings],
        " ".join(part.methods for part in parts),
        {name: figure for part in parts for name, figure in part.figures.items()},
        {name: table for part in parts for name, table in part.tables.items()},
    )
