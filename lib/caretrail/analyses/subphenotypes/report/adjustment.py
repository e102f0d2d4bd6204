"""Release the fixed variables and the adjusted outcomes."""

import numpy as np
import pandas as pd
from scipy import special

from caretrail.analyses.subphenotypes.adjustment.description import compute_share_differences
from caretrail.reporting.column_kinds import (
    COUNT,
    LABEL,
    ColumnKind,
    Estimate,
    Percentage,
    PValue,
    RatioLimit,
)
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table

_MEASURES = {"cox": "hazard ratio", "logistic": "odds ratio", "linear": "mean difference"}
_CELLS = ["events", "reference_events", "non_events", "reference_non_events"]
# The counts on which each model's estimates rest.
_BASES = {"cox": _CELLS[:2], "logistic": _CELLS, "linear": ["patients", "reference_patients"]}


def release_fixed_variables(rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedTable:
    """Release a row per variable or level, and cluster. Levels that few patients have are omitted."""
    rows = rows.astype({"patients": float})
    is_level = rows["level"].notna()
    groups = rows.groupby([rows["variable"], rows["level"].fillna("")], sort=False)
    rows["other_patients"] = groups["patients"].transform("sum") - rows["patients"]
    rows["other_known"] = groups["known"].transform("sum") - rows["known"]
    # For a level, the difference is a function of counts alone.
    shares, other_shares = (
        policy.round_counts(rows[f"{prefix}patients"]) / policy.round_counts(rows[f"{prefix}known"].clip(1))
        for prefix in ("", "other_")
    )
    differences = compute_share_differences(shares, other_shares)
    rows["standardised_difference"] = np.where(is_level, differences, rows["standardised_difference"])
    rows["mean"] = rows["mean"].mask(is_level)
    rows["measured"] = rows["known"].mask(is_level)
    rows = rows[~is_level | (rows["patients"] + rows["other_patients"] >= policy.min_count)]
    counts = ["known", "patients", "other_known", "other_patients"]
    kinds: dict[str, ColumnKind] = dict.fromkeys(["variable", "level", "cluster"], LABEL)
    kinds |= dict.fromkeys([*counts, "measured"], COUNT)
    kinds |= {"percent": Percentage("patients", "known")}
    kinds |= dict.fromkeys(["mean", "sd"], Estimate("measured"))
    kinds |= {"standardised_difference": Estimate(*counts, decimals=2)}
    hidden_names = ("other_known", "other_patients", "measured")
    return release_table(rows, kinds, policy).select_columns(
        *(name for name in kinds if name not in hidden_names)
    )


def _round_crude_odds_ratios(rows: pd.DataFrame, policy: DisclosurePolicy) -> pd.DataFrame:
    """Recompute the crude odds ratios from rounded counts, since they are functions of counts alone."""
    events, reference_events, patients, reference_patients = (
        policy.round_counts(rows[name]) for name in (*_CELLS[:2], "patients", "reference_patients")
    )
    cells = np.array([events, reference_events, patients - events, reference_patients - reference_events])
    ratios = cells[0] * cells[3] / (cells[1] * np.where(cells[2] > 0, cells[2], np.nan))
    factors = np.exp(special.ndtri(0.975) * np.sqrt((1 / np.where(cells > 0, cells, np.nan)).sum(axis=0)))
    return rows.assign(crude_estimate=ratios, crude_lower=ratios / factors, crude_upper=ratios * factors)


def _release_model(rows: pd.DataFrame, model: str, policy: DisclosurePolicy) -> ReleasedTable:
    basis = _BASES[model]
    rows = rows.astype({"events": float, "reference_events": float}).assign(measure=_MEASURES[model])
    rows["non_events"] = rows["patients"] - rows["events"]
    rows["reference_non_events"] = rows["reference_patients"] - rows["reference_events"]
    min_counts = rows[basis].min(axis=1)
    rows["min_basis"] = min_counts.groupby(rows["outcome"]).transform("min")
    # A status would distinguish a count of 0 from the other redacted counts.
    rows["status"] = rows["status"].mask(policy.is_active & (min_counts < policy.min_count), "withheld")
    kinds: dict[str, ColumnKind] = dict.fromkeys(["outcome", "measure", "cluster", "status"], LABEL)
    kinds |= dict.fromkeys(["patients", "events", "reference_patients", "reference_events"], COUNT)
    for prefix in ("crude_", ""):
        limit_kind = Estimate(*basis) if model == "linear" else RatioLimit(f"{prefix}estimate", *basis)
        kinds |= {
            f"{prefix}estimate": Estimate(*basis),
            f"{prefix}lower": limit_kind,
            f"{prefix}upper": limit_kind,
        }
    if model == "logistic" and policy.is_active:
        rows = _round_crude_odds_ratios(rows, policy)
        kinds |= dict.fromkeys(["crude_lower", "crude_upper"], Estimate(*basis))
    is_banded = policy.is_active and model != "linear"
    kinds |= {"p": PValue(*basis, is_banded=is_banded), "overall_p": PValue("min_basis", is_banded=is_banded)}
    all_kinds = kinds | dict.fromkeys([*_CELLS[2:], "min_basis"], COUNT)
    return release_table(rows[list(all_kinds)], all_kinds, policy).select_columns(*kinds)


def release_adjusted_outcomes(rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedTable:
    """Release the hazard ratios, then the odds ratios, and then the mean differences."""
    tables = [_release_model(rows[rows["model"] == model], model, policy) for model in _MEASURES]
    tables = [table for table in tables if len(table)] or tables[:1]
    values = pd.concat([table.values for table in tables], ignore_index=True)
    text = pd.concat([table.text for table in tables], ignore_index=True)
    return ReleasedTable(tables[0].kinds, values, text)
