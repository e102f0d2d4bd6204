"""Count the patients with each feature, from the exact tables of a result."""

import numpy as np
import pandas as pd
import pyarrow as pa

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.rules import Rule
from caretrail.arrays import Array
from caretrail.results.result import Result


def _flatten_lists(column: pa.ChunkedArray) -> Array:
    """Convert a column of lists of equal length to a matrix."""
    return column.combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def count_feature_patients(result: Result) -> pd.DataFrame:
    """Return the table `features` with each `rule` parsed, and with three exact counts.

    `patients` have a level above the lowest in some slot: those of the cohort or, if they are more, those of
    `reference`, which with `assign_to` are the earlier result's. `varying_patients` are those of `reference`
    with a slot that differs from the modal level. `new_label_patients` have a label unknown to the model.
    """
    rows = result.read_frame(schema.FEATURES)
    states = _flatten_lists(result.read_arrow(schema.SEQUENCES.name)["states"])
    levels = _flatten_lists(result.read_arrow(schema.SLOT_STATES.name)["levels"])
    reference = _flatten_lists(result.read_arrow(schema.REFERENCE.name)["levels"])
    reference = reference.reshape(len(reference), -1, len(rows))

    def count_patients(state_mask: Array) -> int:
        return int(state_mask[states].any(axis=1).sum())

    cohort_counts = [count_patients(column > 0) for column in levels.T]
    modal_levels = [np.bincount(column.ravel()).argmax() for column in reference.T]
    return rows.assign(
        rule=rows["rule"].astype(object).map(Rule.model_validate_json),
        patients=np.maximum(cohort_counts, reference.any(axis=1).sum(axis=0)),
        varying_patients=(reference != modal_levels).any(axis=1).sum(axis=0),
        new_label_patients=[
            count_patients(column == len(names) - 1) if kind == "nominal" else 0
            for column, names, kind in zip(levels.T, rows["levels"], rows["kind"], strict=True)
        ],
    )
