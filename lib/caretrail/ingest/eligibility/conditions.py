"""Evaluate the conditions of `where` on the distinct values of a patient column."""

import operator
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np

from caretrail.arrays import Array
from caretrail.cohort_flow import Exclusion
from caretrail.errors import InputError, format_setting
from caretrail.ingest.eligibility.settings import EQUALITY_OPERATORS, Condition
from caretrail.ingest.parsers.numbers import mask_non_numeric, parse_values

MISSING, SATISFIED, VIOLATED = 0, 1, 2
"""Bit flags. A patient meets a condition if the bitwise OR over their cells equals `SATISFIED`."""
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def evaluate_condition(condition: Condition, values: Sequence[str], cite: Callable[[str], str]) -> Array:
    """Return `MISSING`, `SATISFIED` or `VIOLATED` for each of the distinct `values` of the column.

    `cite` describes a value and its location, for an error message.
    """
    numbers, labels = parse_values(list(values))
    is_present = ~np.isnan(numbers) | (labels != "")
    if condition.operator in EQUALITY_OPERATORS:
        is_satisfied = _match_operands(condition, numbers, labels) == (condition.operator == "==")
    else:
        if invalid_values := list(compress(values, mask_non_numeric(labels))):
            raise InputError(
                f"{cite(min(invalid_values))} is not a number, which {condition.format_text()!r} in "
                f"{format_setting('where')} requires. Correct it, or leave the cell empty."
            )
        is_satisfied = _COMPARISONS[condition.operator](numbers, float(condition.operands[0]))
    return np.select([~is_present, is_satisfied], [MISSING, SATISFIED], VIOLATED).astype(np.int32)


def _match_operands(condition: Condition, numbers: Array, labels: Array) -> Array:
    """Mark the values that equal an operand. Reject an operand that equals none, as a likely typing error."""
    is_match = np.zeros(len(numbers), bool)
    for operand, number, label in zip(condition.operands, *parse_values(condition.operands), strict=True):
        is_equal = labels == label if label else numbers == number
        if not is_equal.any():
            raise InputError(
                f"{format_setting('where')} has {condition.format_text()!r}, and no patient has the value "
                f"{operand!r} in that column. Write it as the table does. A missing value meets no condition."
            )
        is_match |= is_equal
    return is_match


def describe_condition(index: int, condition: Condition) -> Exclusion:
    """Return the cohort flow's line for the entry of `where` at `index`."""
    label = f"Patients not known to meet {condition.format_text()}"
    return Exclusion(f"where_{index}", label, f"Check {format_setting('where')}.", is_by_patient=True)
