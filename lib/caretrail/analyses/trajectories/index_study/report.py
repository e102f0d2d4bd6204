"""The index study's section, which leads the trajectory report."""

from dataclasses import replace

import pandas as pd

from caretrail.analyses.trajectories.index_study import sentences
from caretrail.analyses.trajectories.index_study.figures import draw_index_network, draw_outcome_forest
from caretrail.analyses.trajectories.index_study.released import ReleasedStudy
from caretrail.analyses.trajectories.report.findings import Findings
from caretrail.analyses.trajectories.report.section import ReportSection
from caretrail.analyses.trajectories.result import TrajectoryResult
from caretrail.codes.catalogue import Category
from caretrail.reporting.column_kinds import WITHHELD
from caretrail.reporting.released_table import ReleasedTable

_TEMPLATE = "analyses/trajectories/index_study/report.html"
_TOO_FEW_REASON = "too few index patients were matched"
_MAX_PAGE_ROWS = 500  # of each table and stratum


def _build_skipped_section(reason: str) -> ReportSection:
    text = f"There is no comparison with matched patients, since {reason}."
    return ReportSection(_TEMPLATE, {"is_skipped": True}, [text], text, {}, {}, is_leading=True)


def _describe_index_disease(codes: list[str], entries: list[str], study: ReleasedStudy) -> Category:
    """Return the index disease. Several categories become one, named by the entries of the setting."""
    diseases = [study.diseases[code] for code in codes if code in study.diseases]
    if len(codes) == 1:
        return diseases[0]
    is_one_chapter = len({disease.chapter for disease in diseases}) == 1
    disease = replace(diseases[0], code=", ".join(entries), name="the index disease")
    return disease if is_one_chapter else replace(disease, chapter=0, chapter_name=disease.name)


def _format_arm(row: dict[str, str], arm: str) -> str:
    if row["kind"] == "mean":
        mean = row[f"{arm}_mean"]
        return mean if mean in ("", WITHHELD) else f"{mean} ({row[f'{arm}_sd']})"
    percent = row[f"{arm}_percent"]
    return row[f"{arm}_patients"] + ("" if percent in ("", WITHHELD) else f" ({percent})")


def _format_characteristic(row: dict[str, str]) -> str:
    if row["kind"] == "mean":
        return f"{row['characteristic']}, mean (SD)"
    return f"{row['characteristic']}: {row['level']}" if row["level"] else row["characteristic"]


def _select_page_rows(table: ReleasedTable, study: ReleasedStudy) -> ReleasedTable:
    """Return each stratum's first rows, pooled rows first, with the column that the page's menu filters."""
    numbers = table.text["stratum"].map({name: number for number, name in enumerate(study.stratum_titles)})
    table = table.add_labels(matched=numbers.astype(int))
    table = table.select_rows(pd.Series(numbers).groupby(numbers).cumcount() < _MAX_PAGE_ROWS)
    return table.sort_rows("matched")


def _prepare_comparison(table: ReleasedTable, study: ReleasedStudy) -> ReleasedTable:
    table = _select_page_rows(table, study)
    return table.add_labels(verdict=["raised" if row["raised"] == "True" else "" for row in table])


def _format_disease(disease: Category) -> str:
    return disease.name if disease.code == disease.name else f"{disease.name} ({disease.code})"


def summarize_index_study(result: TrajectoryResult) -> list[str]:
    """Return the lines of `result.summary()`, which are none without an index study."""
    metadata = result.run.get("index_study")
    if not metadata:
        return []
    study = None if "skipped" in metadata else ReleasedStudy(result, metadata)
    if not study or not study.stratum_titles:
        return list(_build_skipped_section(metadata.get("skipped", _TOO_FEW_REASON)).findings)
    index_name = _format_disease(
        _describe_index_disease(metadata["index_codes"], result.settings["index"], study)
    )
    return list(sentences.iter_findings(study, index_name, sentences.describe_arms(metadata, study)))


def build_section(result: TrajectoryResult, findings: Findings) -> ReportSection | None:
    metadata = result.run.get("index_study")
    if not metadata:
        return None
    if "skipped" in metadata:
        return _build_skipped_section(metadata["skipped"])
    study = ReleasedStudy(result, metadata)
    if not study.stratum_titles:
        return _build_skipped_section(_TOO_FEW_REASON)

    index_disease = _describe_index_disease(metadata["index_codes"], result.settings["index"], study)
    index_name = _format_disease(index_disease)
    arms_text = sentences.describe_arms(metadata, study)
    figures = {
        "index-forest": draw_outcome_forest(study, index_name, arms_text),
        "index-network": draw_index_network(study, index_disease, index_name, arms_text),
    }
    characteristics = _select_page_rows(study.characteristics, study)
    values: dict[str, object] = {
        "is_skipped": False,
        "index_name": index_name,
        "strata": {str(number): title for number, title in enumerate(study.stratum_titles.values())},
        "surveillance": sentences.describe_surveillance(study),
        "remarks": metadata["remarks"],
        "matching": sentences.describe_matching(metadata, study),
        "sequence_error": metadata["sequence_error"],
        "outcomes": _prepare_comparison(study.outcomes, study),
        "sequences": _prepare_comparison(study.sequences, study),
        "characteristics": characteristics.add_labels(
            title=[_format_characteristic(row) for row in characteristics],
            index=[_format_arm(row, "index") for row in characteristics],
            comparator=[_format_arm(row, "comparator") for row in characteristics],
        ),
    }
    tables = {
        "index_outcomes": study.outcomes,
        "index_sequences": study.sequences,
        "index_table_1": study.characteristics,
        "index_flow": study.flow,
    }
    return ReportSection(
        _TEMPLATE,
        values,
        findings=list(sentences.iter_findings(study, index_name, arms_text)),
        methods=sentences.describe_methods(metadata, result.run, index_name),
        figures={name: figure for name, figure in figures.items() if figure},
        tables=tables,
        is_leading=True,
    )
