"""The rule by which a study file defines a feature."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from caretrail.config.settings import CommaList, Float, Settings
from caretrail.missing_values import is_missing

MAX_LEVELS = 30
BASELINE = "baseline"
_BOUND_NAMES = ("below", "at_most", "above", "at_least")

# The text "none" is a label here, and not an empty list.
_Labels = Annotated[CommaList[str], BeforeValidator(lambda value: [value] if value == "none" else value)]


class Rule(Settings):
    """Rules"""

    variable: CommaList[str] = Field(
        min_length=1, description="The variable, or several whose values are pooled."
    )
    below: Float | None = Field(None, description="Present where a value is less than this.")
    at_most: Float | None = Field(None, description="Present where a value is this or less.")
    above: Float | None = Field(None, description="Present where a value is greater than this.")
    at_least: Float | None = Field(None, description="Present where a value is this or more.")
    equals: _Labels = Field((), description="Present where a value is one of these.")
    cuts: CommaList[Float] = Field(
        (),
        max_length=MAX_LEVELS - 1,
        description="Ordinal: the level counts the ascending cuts ≤ the value, or the descending cuts > it.",
    )
    levels: _Labels = Field((), max_length=MAX_LEVELS, description="Ordinal: the values, the mildest first.")
    nominal: bool = Field(False, description="Treat each value as an unordered category.")
    per: str | None = Field(
        None,
        description="Divide by this variable's latest value or, with baseline, by the patient's first value.",
    )
    valid: Annotated[CommaList[Float], Field(min_length=2, max_length=2)] | None = Field(
        None, description="The minimum and maximum valid value. Other values count as missing."
    )
    hold_hours: Float = Field(
        0, ge=0, description="Carry a value forward for this many hours, or until the next value."
    )

    @property
    def bounds(self) -> dict[str, float]:
        return {name: bound for name in _BOUND_NAMES if (bound := getattr(self, name)) is not None}

    @property
    def input_names(self) -> list[str]:
        """The names of the variables that the rule reads, including its divisor."""
        divisors = [self.per] if self.per and self.per != BASELINE else []
        return [*self.variable, *divisors]

    @property
    def is_numeric(self) -> bool:
        return bool(self.bounds or self.cuts)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if sum(map(bool, (self.bounds, self.equals, self.cuts, self.levels, self.nominal))) > 1:
            raise ValueError("A rule takes only one of bounds, equals, cuts, levels and nominal")
        if any(is_missing(label) and label.lower() != "none" for label in (*self.equals, *self.levels)):
            raise ValueError("equals and levels cannot contain a missing-value marker, such as NA or ?")
        if (self.per or self.valid) and not self.is_numeric:
            raise ValueError("per and valid require a bound or cuts")
        ascending_cuts = sorted(set(self.cuts))
        if list(self.cuts) not in (ascending_cuts, ascending_cuts[::-1]):
            raise ValueError("cuts must be strictly ascending or strictly descending")
        lower_bounds = [bound for bound in (self.above, self.at_least) if bound is not None]
        upper_bounds = [bound for bound in (self.below, self.at_most) if bound is not None]
        is_empty_range = lower_bounds and upper_bounds and max(lower_bounds) > min(upper_bounds)
        if is_empty_range or (self.valid and self.valid[0] > self.valid[1]):
            raise ValueError("The lower bound exceeds the upper bound. For two ranges, write two rules")
        return self

    def __str__(self) -> str:
        text = " or ".join(self.variable)
        if self.per:
            text += f" over {self.per}"
        if self.bounds:
            conditions = [f"{name.replace('_', ' ')} {bound:g}" for name, bound in self.bounds.items()]
            text += f" {' and '.join(conditions)}"
        if self.equals:
            text += f" is {' or '.join(self.equals)}"
        if self.cuts:
            text += f" cut at {', '.join(f'{cut:g}' for cut in self.cuts)}"
        if self.valid:
            text += f" (values from {self.valid[0]:g} to {self.valid[1]:g})"
        if self.hold_hours:
            text += f", held {self.hold_hours:g} h"
        return text
