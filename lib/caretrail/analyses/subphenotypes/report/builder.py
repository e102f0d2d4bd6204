"""Build the released report, and the exact figures that stay with the data."""

import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.image import imsave

from caretrail.analyses.subphenotypes.report import figures
from caretrail.analyses.subphenotypes.report.contrasts import Contrast, find_contrasts
from caretrail.analyses.subphenotypes.report.findings import (
    build_overview,
    format_covariates,
    format_outcome,
    list_notes,
)
from caretrail.analyses.subphenotypes.report.released import POOLED_CLUSTER, ReleasedResult
from caretrail.analyses.subphenotypes.report.verdict import build_verdict, format_p_value
from caretrail.clustering.consensus import compute_consensus_matrix
from caretrail.reporting.column_kinds import LABEL, WITHHELD, Label
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.reporting.report import Report
from caretrail.reporting.survival_figure import describe_withheld_curves

if TYPE_CHECKING:
    from caretrail.analyses.subphenotypes.result import SubphenotypeResult

_OUTCOME_COLUMNS = (
    "outcome",
    "kind",
    "cluster",
    "patients",
    "value",
    "range",
    "p",
    "events",
    "lower",
    "upper",
)


def _label_outcomes(outcomes: ReleasedTable) -> ReleasedTable:
    """Add the text columns `estimate` and `range`, with a percent sign for a binary outcome."""
    estimates = []
    ranges = []
    for row, is_released in zip(outcomes, outcomes.values["value"].notna(), strict=True):
        estimates.append(format_outcome(row, "value") if is_released else row["value"])
        ranges.append(
            f"{format_outcome(row, 'lower')} to {format_outcome(row, 'upper')}" if is_released else ""
        )
    table = outcomes.add_labels(estimate=estimates, range=ranges)
    # A page aligns a label with a format as it does a number.
    return replace(table, kinds={**table.kinds, "estimate": Label("s"), "range": Label("s")})


def _label_adjusted_outcomes(table: ReleasedTable) -> ReleasedTable:
    """Add the text column `adjusted`: the estimate and its interval, or the reason that there is none."""
    cells = [
        f"{row['estimate']} ({row['lower']} to {row['upper']})"
        if row["status"] == "estimated"
        else row["status"]
        for row in table
    ]
    table = table.add_labels(adjusted=cells)
    return replace(table, kinds={**table.kinds, "adjusted": Label("s")})


def _pivot_fixed_variables(released: ReleasedResult) -> ReleasedTable:
    """Return released text with a row per variable or level, and two columns per cluster."""
    sizes = dict(zip(released.sizes.text["cluster"], released.sizes.text["patients"], strict=True))
    table = released.fixed_variables
    incomplete_names = {row["variable"] for row in table if row["known"] != sizes[row["cluster"]]}
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for row in table:
        name = row["variable"]
        cluster = row["cluster"]
        if name in incomplete_names:
            cells[f"{name}, known for"][f"value_{cluster}"] = row["known"]
        title = f"{name}: {row['level']}" if row["level"] else f"{name}, mean (SD)"
        value, detail = (row["patients"], row["percent"]) if row["level"] else (row["mean"], row["sd"])
        cells[title][f"value_{cluster}"] = value if detail in ("", WITHHELD) else f"{value} ({detail})"
        cells[title][f"difference_{cluster}"] = row["standardised_difference"]
    columns = [f"{prefix}_{cluster}" for cluster in sizes for prefix in ("value", "difference")]
    rows = [{"title": title} | dict.fromkeys(columns, "") | row for title, row in cells.items()]
    return release_table(rows, {"title": LABEL} | dict.fromkeys(columns, Label("s")), released.policy)


def _label_clusters(released: ReleasedResult, contrasts: dict[int, list[Contrast]]) -> ReleasedTable:
    texts = {str(cluster): "; ".join(map(str, entries)) for cluster, entries in contrasts.items()}
    texts[POOLED_CLUSTER] = "None, or too few patients to describe"
    descriptions = [
        texts.get(cluster) or "No difference in the released counts"
        for cluster in released.pooled_sizes.text["cluster"]
    ]
    return released.pooled_sizes.add_labels(contrasts=descriptions)


def build_report(released: ReleasedResult) -> Report:
    verdict = build_verdict(released)
    contrasts = find_contrasts(released)
    outcomes = _label_outcomes(released.outcomes)
    has_survival = bool(released.survival_names)
    withheld_curves = describe_withheld_curves(released.survival, figures.get_cluster_styles(released))
    tables = {
        "subphenotypes": released.pooled_sizes,
        "feature_profiles": released.profiles,
        "features": released.features,
        "outcomes": outcomes.select_columns(*_OUTCOME_COLUMNS),
        "adjusted_outcomes": released.adjusted_outcomes,
        "fixed_variables": released.fixed_variables,
        "survival": released.survival.curves,
        "threshold_scores": released.threshold_scores,
        "stability": released.stability,
        "agreement": released.agreement,
        "resolution_sweep": released.sweep,
        "subphenotype_k_votes": released.k_votes,
        "subphenotype_null": released.null_comparison,
        "cohort_flow": released.flow,
    }
    return Report(
        released.settings,
        build_overview(released, verdict, contrasts),
        "analyses/subphenotypes/report/report.html",
        values={
            "noun": verdict.cluster_noun,
            "is_unsupported": verdict.is_unsupported,
            "is_assigned": released.is_assigned,
            "has_best_threshold": released.has_best_threshold,
            "has_survival": has_survival,
            "threshold": f"{released.threshold:g}",
            "sampling": released.sampling,
            "clusters": _label_clusters(released, contrasts),
            "listed_clusters": released.sizes.select_rows(released.sizes.values["patients"].notna()),
            "outcomes": outcomes,
            "adjusted_outcomes": _label_adjusted_outcomes(released.adjusted_outcomes),
            "covariates": format_covariates(released),
            "fixed_variables": _pivot_fixed_variables(released),
            "log_rank": format_p_value(released.log_rank, "p"),
            "withheld_curves": withheld_curves,
            "null_rows": released.null_comparison.sort_rows("k"),
            "agreement": released.agreement,
            "features": released.features,
            "notes": list_notes(released),
            "other_distances": [name for name in released.compared_ks if name != "mld"],
            "titles": figures.DISTANCE_TITLES | figures.ALGORITHM_TITLES,
        },
        figures=figures.draw_figures(released),
        tables={name: table for name, table in tables.items() if len(table)},
    )


def iter_exact_figures(result: "SubphenotypeResult") -> Iterator[tuple[str, str | bytes]]:
    """Yield the consensus matrix with a pixel per pair of patients, and the exact survival curves."""
    if "consensus_runs" in result.tables:
        runs = np.stack(result.read_arrow("consensus_runs")["labels"].to_numpy())
        consensus = compute_consensus_matrix(runs, np.arange(len(runs)), len(runs))
        pixels = np.rint(255 * consensus).astype(np.uint8)
        stream = io.BytesIO()
        imsave(stream, pixels, vmin=0, vmax=255, cmap="Blues", format="png", pil_kwargs={"compress_level": 1})
        yield "consensus.png", stream.getvalue()
    for name, svg in figures.draw_figures(ReleasedResult(result, DisclosurePolicy(1)), "survival").items():
        yield f"{name}.svg", svg
