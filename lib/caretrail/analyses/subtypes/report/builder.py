"""Assemble the report's page, figures and tables."""

from collections.abc import Mapping
from typing import Any

from caretrail.analyses.subtypes.report.figures import draw_figures
from caretrail.analyses.subtypes.report.released import NOT_TESTED, ReleasedSubtypes
from caretrail.analyses.subtypes.report.sentences import build_overview
from caretrail.analyses.subtypes.settings import MAX_NULL_CELLS
from caretrail.reporting.flow_diagram import draw_flow_diagram
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Report

_STATIC_ROW_COUNT = 25
_FLOW_HEADERS = {"step": "step", "rows_left_out": "left_out", "rows": "remaining"}


def _rename_flow_columns(flow: ReleasedTable) -> ReleasedTable:
    kinds = {_FLOW_HEADERS[name]: kind for name, kind in flow.kinds.items()}
    values, text = (frame.rename(columns=_FLOW_HEADERS) for frame in (flow.values, flow.text))
    return ReleasedTable(kinds, values, text)


def build_report(released: ReleasedSubtypes, settings: Mapping[str, Any]) -> Report:
    subtypes = released.subtypes.select_columns("subtype", "description", "rare", "patients", "share")
    cohort_statistics = released.statistics.filter_rows(subtype=None)
    flow_diagram = draw_flow_diagram(released.flow, released.policy, "patients")
    return Report(
        settings,
        build_overview(released, settings),
        "analyses/subtypes/report/report.html",
        values={
            "first_subtypes": subtypes.select_rows(slice(_STATIC_ROW_COUNT)),
            "roll_ups": released.roll_ups,
            "cohort_statistics": cohort_statistics,
            "numeric_columns": {row["column"]: row["column"] for row in cohort_statistics},
            "flow": released.flow,
            "symptoms": released.symptoms,
            "is_tested": released.verdict not in ("", NOT_TESTED),
            "max_sample_size": f"{MAX_NULL_CELLS // len(released.columns):,}",
        },
        datasets={"subtypes": {"subtypes": subtypes, "statistics": released.statistics}},
        figures=draw_figures(released) | {"cohort-flow": flow_diagram},
        tables={
            "subtypes": subtypes,
            "roll_ups": released.roll_ups.select_columns("by", "group", "patients", "share"),
            "statistics": released.statistics,
            "cohort_flow": _rename_flow_columns(released.flow),
        },
    )
