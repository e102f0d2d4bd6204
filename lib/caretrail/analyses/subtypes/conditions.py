"""Evaluate the conditions of `where` on the rows of the table."""

from itertools import chain

import numpy as np

from caretrail.analyses.subtypes.settings import SubtypeSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting
from caretrail.ingest.column_mapping import map_condition_roles
from caretrail.ingest.eligibility.conditions import SATISFIED, evaluate_condition
from caretrail.ingest.eligibility.settings import EQUALITY_OPERATORS, Condition
from caretrail.ingest.encoding import decode_role
from caretrail.ingest.parsers.numbers import mask_missing_values, select_missing_values
from caretrail.ingest.reading import ColumnValues


def _match_verbatim(condition: Condition, texts: Array) -> Array:
    """Mark the `texts` that meet an equality on an `as_written` column, in which Aa is not AA."""
    if unknown_operands := set(condition.operands) - set(texts):
        raise InputError(
            f"{format_setting('where')} has {condition.format_text()!r}, and no patient has the value "
            f"{min(unknown_operands)!r} in that column, which {format_setting('as_written')} reads verbatim."
        )
    return (np.isin(texts, condition.operands) == (condition.operator == "==")) & (texts != "")


def count_satisfied_conditions(
    summaries: list[ArrayDict], values: ColumnValues, settings: SubtypeSettings
) -> list[Array]:
    """Return, by partition and row, the number of conditions that are met before the first that is not."""
    counts = [np.zeros(len(summary["leaf_index"]), np.uint8) for summary in summaries]
    for index, (role, condition) in enumerate(map_condition_roles(settings).items()):
        texts = np.array(sorted(set(chain.from_iterable(summary[f"{role}_values"] for summary in summaries))))
        missing_values = select_missing_values(condition.column, settings.missing_values)
        if condition.column in settings.as_written and condition.operator in EQUALITY_OPERATORS:
            is_satisfied = _match_verbatim(condition, np.where(np.isin(texts, missing_values), "", texts))
        else:
            is_missing = mask_missing_values(texts.tolist(), missing_values)
            known_texts = np.where(is_missing, "", texts).tolist()
            is_satisfied = (
                evaluate_condition(condition, known_texts, values.create_locator(role)) == SATISFIED
            )
        lookups = {f"{role}_values": texts, role: is_satisfied}
        for summary, row_counts in zip(summaries, counts, strict=True):
            row_counts += (row_counts == index) & decode_role(summary, lookups, role)
    return counts
