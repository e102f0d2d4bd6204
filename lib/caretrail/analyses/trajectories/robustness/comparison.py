"""Set the findings of the main analysis and of its variants side by side.

Two analyses that share no stratum are compared in the finer strata. The analysis with the coarser ones
contributes the estimate of the stratum that encloses each.
"""

from operator import attrgetter

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.robustness.statuses import COUNTED_STATUSES, assign_statuses
from caretrail.analyses.trajectories.robustness.variants import (
    CODE_SEPARATOR,
    ESTIMATE_COLUMNS,
    FINDING_KEYS,
    Analysis,
    Estimates,
    Stratum,
)
from caretrail.results.schema import ArrowTables, build_table

_UNTESTED = Estimates({}, pd.DataFrame(columns=ESTIMATE_COLUMNS).astype({"found": bool}))


def merge_strata(analyses: list[Analysis]) -> dict[str, Stratum]:
    """Return the strata of all analyses, each with its largest number of patients."""
    strata: dict[str, Stratum] = {}
    for analysis in analyses:
        for estimates in analysis.estimates.values():
            for name, stratum in estimates.strata.items():
                strata[name] = max(strata.get(name, stratum), stratum, key=attrgetter("patients"))
    return strata


def _map_enclosing_strata(estimates: Estimates, strata: dict[str, Stratum]) -> dict[str, str]:
    """Map each of `strata` to the finest stratum of `estimates` that equals or encloses it, if any does."""
    coarsest_first = sorted(estimates.strata.items(), key=lambda item: len(item[1].conditions))
    return {
        name: enclosing_name
        for name, stratum in strata.items()
        for enclosing_name, enclosing in coarsest_first
        if enclosing.conditions <= stratum.conditions
    }


def _expand_strata(rows: pd.DataFrame, enclosing_names: dict[str, str]) -> pd.DataFrame:
    """Repeat each row for the strata that its own encloses."""
    mapping = pd.DataFrame(list(enclosing_names.items()), columns=["stratum", "enclosing"], dtype=object)
    return rows.rename(columns={"stratum": "enclosing"}).merge(mapping).drop(columns="enclosing")


def _select_compared_strata(main: Estimates, variant: Estimates) -> dict[str, Stratum]:
    """Return the strata that both have or, without any, those of either that the other encloses."""
    if shared_strata := {name: stratum for name, stratum in main.strata.items() if name in variant.strata}:
        return shared_strata
    strata = main.strata | variant.strata
    in_variant = _map_enclosing_strata(variant, strata)
    return {name: strata[name] for name in _map_enclosing_strata(main, strata) if name in in_variant}


def _list_findings(main: Estimates, variants: list[Estimates]) -> pd.DataFrame:
    """Return the keys of each finding, in the strata where it is compared or else in its own."""
    frames = []
    for variant in variants:
        compared_strata = _select_compared_strata(main, variant)
        for estimates in (main, variant):
            enclosing_names = _map_enclosing_strata(estimates, compared_strata)
            enclosing_names |= {
                name: name for name in estimates.strata if name not in enclosing_names.values()
            }
            frames.append(
                _expand_strata(estimates.rows[estimates.rows["found"]], enclosing_names)[FINDING_KEYS]
            )
    return pd.concat(frames).drop_duplicates().sort_values(FINDING_KEYS, ignore_index=True).astype(object)


def _compare_kind(analyses: list[Analysis], kind: str, strata: dict[str, Stratum]) -> pd.DataFrame:
    """Return the rows of `sensitivity` for one kind of finding, with each finding's together."""
    main, *variants = (analysis.estimates.get(kind, _UNTESTED) for analysis in analyses)
    findings = _list_findings(main, variants)
    frames: list[pd.DataFrame] = []
    for analysis, estimates in zip(analyses, (main, *variants), strict=True):
        compared_strata = _select_compared_strata(main, estimates)
        row_strata = estimates.strata | compared_strata if frames else strata
        rows = estimates.rows[estimates.rows["codes"].isin(set(findings["codes"]))]
        rows = findings.merge(
            _expand_strata(rows, _map_enclosing_strata(estimates, row_strata)), "left", FINDING_KEYS
        )
        rows = rows.astype(dict.fromkeys(["ratio", "lower", "upper", "events", "reference_events"], float))
        rows = rows.assign(variant=analysis.name, found=rows["found"].eq(True), status=None)
        if frames:
            is_compared = rows["stratum"].isin(list(compared_strata)).to_numpy()
            statuses = assign_statuses(frames[0]["found"].to_numpy(), rows["found"].to_numpy(), is_compared)
            rows["status"] = pd.Series(statuses, dtype=object)
        frames.append(rows)
    return pd.concat(frames).sort_index(kind="stable")


def compare_analyses(analyses: list[Analysis]) -> ArrowTables:
    """Return the tables `sensitivity` and `sensitivity_summary`. The main analysis is first in `analyses`."""
    main, *variants = analyses
    strata = merge_strata(analyses)
    rows = pd.concat([_compare_kind(analyses, kind, strata) for kind in schema.KINDS], ignore_index=True)
    names = {"death": "Death"}
    for analysis in reversed(analyses):
        names |= analysis.disease_names
    code_lists = [codes.split(CODE_SEPARATOR) for codes in rows["codes"]]
    rows["finding"] = np.arange(len(rows)) // len(analyses) + 1
    rows["codes"] = [" > ".join(codes) for codes in code_lists]
    rows["diseases"] = [" > ".join(names.get(code, code) for code in codes) for codes in code_lists]
    counts = rows.value_counts(["variant", "kind", "status"]).to_dict()
    summary_rows = [
        {"variant": variant.name, "kind": kind}
        | {status: counts.get((variant.name, kind, status), 0) for status in COUNTED_STATUSES}
        for variant in variants
        for kind, estimates in variant.estimates.items()
        if _select_compared_strata(main.estimates.get(kind, _UNTESTED), estimates)
    ]
    return build_table(schema.SENSITIVITY, rows) | build_table(schema.SENSITIVITY_SUMMARY, summary_rows)
