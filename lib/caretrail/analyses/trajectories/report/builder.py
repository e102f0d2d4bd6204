"""Assemble the report's overview, template variables, datasets, figures and tables."""

from itertools import chain

from caretrail.analyses.trajectories.cohort.warnings import format_impossible_dates
from caretrail.analyses.trajectories.index_study import report as index_study_report
from caretrail.analyses.trajectories.metadata import is_icd9_mapped
from caretrail.analyses.trajectories.mortality import report as mortality_report
from caretrail.analyses.trajectories.report import finding_counts
from caretrail.analyses.trajectories.report.csv_tables import build_csv_tables
from caretrail.analyses.trajectories.report.figures import draw_charts
from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.networks import draw_overview_network, iter_cluster_diagrams
from caretrail.analyses.trajectories.report.overview import build_overview, describe_period
from caretrail.analyses.trajectories.report.page_data import build_datasets
from caretrail.analyses.trajectories.report.record_checklist import build_record_checklist
from caretrail.analyses.trajectories.report.released import ReleasedResult
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.analyses.trajectories.robustness import report as robustness_report
from caretrail.codes.catalogue import SYSTEM_DESCRIPTIONS
from caretrail.codes.parsing import ICD9_MAPPING_NOTE
from caretrail.reporting.flow_diagram import draw_flow_diagram
from caretrail.reporting.notes import release_notes
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Report

_MAX_DIAGRAM_FILES = 20  # per stratum
_MAX_DIAGRAMS = 500  # in all, for the clusters' pages
_STATIC_ROW_COUNT = 15
_OPTIONAL_TABLES = ("relative_risks", "table_1", "prediction_scores", "null_run")


def _describe_method(result: TrajectoryResult, released: ReleasedResult) -> dict[str, object]:
    """Return what the methods paragraph needs from `run.json`. None of it is a count of patients."""
    run = result.run
    drift = [stratum["moved"] for stratum in run.get("drift", {}).values()]
    review = run.get("review")
    population = run.get("at_risk")
    levels = [(run["strata"][row["stratum"]]["level"], row["title"]) for row in released.strata]
    return {
        "notes": release_notes(run["notes"], result.disclosure_policy),
        "primary_only": run["primary_only"],
        "clustering": run["clustering"],
        "code_system": run["code_system"],
        "system_description": SYSTEM_DESCRIPTIONS[run["code_system"]],
        "mapping_note": ICD9_MAPPING_NOTE if is_icd9_mapped(run) else None,
        "cost": run.get("cost", "table" if result.settings["costs"] else "numbers"),
        "levels": [
            f"p < {level:.1e}".replace("e-0", "e-") + f" in {title.lower()}" for level, title in levels
        ],
        "drift": f"{max(drift):.1%}" if drift else None,
        "review": f"splits: {len(review['split'])}; merges: {len(review['merge'])}" if review else None,
        "stability_runs": str(run.get("stability_runs") or ""),
        "adjusted_for": population.get("adjusted_for", ["age", "sex", "calendar year"]) if population else [],
        "remarks": population.get("remarks", []) if population else [],
        "skip_reason": run.get("unadjusted") or "the release that made this result had no adjustment",
        "predates_eligibility": "min_age" not in run["settings"],
        "period": describe_period(released),
        "has_support": "last_steps" in result.tables,
        "has_mortality": "mortality" in result.tables,
    }


def _select_leading_rows(findings: Findings) -> dict[str, ReleasedTable]:
    """Return the rows that the page has as HTML, so that it shows them without its scripts or other files."""
    steps, trajectories, clusters = (
        table.add_labels(title=[findings.stratum_titles[name] for name in table.text["stratum"]])
        for table in (
            findings.surviving_steps.select_rows(slice(_STATIC_ROW_COUNT)),
            findings.trajectories.select_rows(slice(_STATIC_ROW_COUNT)),
            findings.clusters.select_rows(slice(_STATIC_ROW_COUNT)),
        )
    )
    step_paths = [f"{findings.names[row['exposure']]} → {findings.names[row['outcome']]}" for row in steps]
    return {
        "steps": steps.add_labels(path=step_paths),
        "trajectories": trajectories.add_labels(
            path=[findings.format_path(row["codes"]) for row in trajectories],
            support=["supported" if row["supported"] == "True" else "unsupported" for row in trajectories],
        ),
        "clusters": clusters.add_labels(
            diseases=[findings.format_main_diseases((row["stratum"], row["cluster"])) for row in clusters]
        ),
    }


def build_report(result: TrajectoryResult) -> Report:
    released = ReleasedResult(result)
    findings = Findings(released)
    counts = finding_counts.count_findings(result, released.strata)

    figures = draw_charts(released, result.settings["threshold"])
    clusters = findings.clusters
    has_file = clusters.text.groupby("stratum").cumcount() < _MAX_DIAGRAM_FILES
    diagrams = dict(
        iter_cluster_diagrams(findings, clusters.select_rows(has_file | (has_file.index < _MAX_DIAGRAMS)))
    )
    for stratum in released.strata:
        if network := draw_overview_network(findings, stratum):
            figures[f"{stratum['slug']}-steps"] = network
        for cluster in clusters.select_rows(has_file).filter_rows(stratum=stratum["stratum"]):
            name = f"{stratum['slug']}-cluster-{cluster['cluster']}"
            figures[name] = diagrams[stratum["stratum"], cluster["cluster"]]

    tables = build_csv_tables(findings) | {
        "cohort_flow": released.flow,
        "sweep": released.sweep,
        "prediction_scores": released.prediction_scores,
        "null_run": finding_counts.tabulate_null_run(counts),
    }
    builders = (index_study_report, mortality_report, robustness_report)
    sections = list(filter(None, (builder.build_section(result, findings) for builder in builders)))
    overview = build_overview(result, findings, counts)
    for section in sections:
        figures |= section.figures
        tables |= section.tables
        parts = (section.findings, overview.findings)
        overview = overview._replace(findings=list(chain(*(parts if section.is_leading else parts[::-1]))))
    characteristics = tables["table_1"]
    tables = {name: table for name, table in tables.items() if len(table) or name not in _OPTIONAL_TABLES}
    tables["record_checklist"] = build_record_checklist(tables, released.policy)
    figures["cohort-flow"] = draw_flow_diagram(released.flow, released.policy, "diagnoses")
    impossible_dates = {
        name: count
        for name, count in result.run.get("impossible_dates", {}).items()
        if count >= released.policy.min_count
    }
    scores = released.prediction_scores
    return Report(
        result.settings,
        overview,
        "analyses/trajectories/report/report.html",
        values={
            "method": _describe_method(result, released),
            "sections": sections,
            "strata": released.strata,
            "counts": counts.add_labels(title=[findings.stratum_titles[row["stratum"]] for row in counts]),
            "leading_rows": _select_leading_rows(findings),
            "scores": scores.add_labels(title=[findings.stratum_titles[row["stratum"]] for row in scores]),
            "date_warnings": format_impossible_dates(impossible_dates, released.policy),
        },
        datasets=build_datasets(findings, characteristics, result.run["code_system"], diagrams),
        figures=figures,
        tables=tables,
    )
