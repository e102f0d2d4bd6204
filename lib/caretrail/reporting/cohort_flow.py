"""The cohort flow, released for a report or formatted for the console."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from caretrail.cohort_flow import FlowStep
from caretrail.reporting.column_kinds import COUNT, LABEL, ColumnKind
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table

POOLED_STEP = "Any other exclusion"
_MAX_DESCRIBED_STEPS = 3


def _tabulate_exclusions(flow: Sequence[FlowStep], patient_steps: Collection[str]) -> pd.DataFrame:
    """Return the steps after the first. `size` counts patients for `patient_steps`, and otherwise rows."""
    steps = pd.DataFrame(flow).iloc[1:]
    sizes = steps["diagnoses_left_out" if "diagnoses" in steps else "rows_left_out"]
    if "patients" in steps:
        sizes = sizes.mask(steps["step"].isin(patient_steps), steps["patients_left_out"])
    return steps.assign(size=sizes)


def release_flow(
    flow: Sequence[FlowStep],
    policy: DisclosurePolicy,
    patient_steps: Collection[str] = (),
    stratum_sizes: Sequence[int] = (),
) -> ReleasedTable:
    """Release the exclusions, with running totals that are sums of the rounded counts.

    A step with a redacted count is pooled, since its presence would show that the count is not 0.
    `patient_steps` exclude whole patients. `stratum_sizes` are the parts of the final number of patients.
    """
    steps = _tabulate_exclusions(flow, patient_steps)
    is_listed = steps["size"] >= policy.min_count
    columns: dict[str, object] = {"step": [flow[0]["label"], *steps["label"][is_listed], POOLED_STEP]}
    kinds: dict[str, ColumnKind] = {"step": LABEL}
    for unit, final_count in flow[-1].items():
        if f"{unit}_left_out" in steps:
            counts = steps[f"{unit}_left_out"]
            excluded = [*counts[is_listed], counts[~is_listed].sum()]
            parts = stratum_sizes if unit == "patients" and stratum_sizes else np.array([final_count])
            remaining = [policy.sum_counts(parts), *np.nan_to_num(policy.round_counts(excluded[::-1]))]
            columns |= {f"{unit}_left_out": [None, *excluded], unit: np.cumsum(remaining)[::-1]}
            kinds |= {f"{unit}_left_out": COUNT, unit: COUNT}
    table = release_table(pd.DataFrame(columns), kinds, policy)
    return table if policy.is_active else table.select_rows(slice(-1))


def describe_exclusions(flow: ReleasedTable, row_noun: str) -> str:
    """Name the largest exclusions of a released flow, in one sentence. `row_noun` is a plural."""
    names = [name for name in reversed(list(flow.kinds)) if name.endswith("_left_out")]
    phrases = []
    for row in flow.select_rows(slice(1, None)).sort_rows(*(f"-{name}" for name in names)):
        if name := next((name for name in names if row[name][0] not in "<0"), None):
            noun = "patients" if name == "patients_left_out" else row_noun
            phrases.append(f"{row['step'][0].lower()}{row['step'][1:]} ({row[name]} {noun})")
    if len(phrases) > _MAX_DESCRIBED_STEPS:
        phrases[_MAX_DESCRIBED_STEPS:] = ["and smaller groups"]
    if not phrases:
        return "None, or too few to report." if len(flow) > 1 else "None."
    sentence = "; ".join(phrases)
    return f"{sentence[0].upper()}{sentence[1:]}."


def format_flow_lines(
    flow: Sequence[FlowStep], policy: DisclosurePolicy, patient_steps: Collection[str] = ()
) -> list[str]:
    """Format the exclusions for the console. Unlike a report, it names those with a redacted count."""
    steps = _tabulate_exclusions(flow, patient_steps).query("size > 0")
    lines = [
        f"{policy.format_count(size):>12}  {label}" for size, label in steps[["size", "label"]].to_numpy()
    ]
    return lines and ["", "Left out:", *lines]
