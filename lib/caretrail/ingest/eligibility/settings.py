"""The settings of eligibility. An analysis without dated diagnoses mixes in only `ConditionSettings`."""

import re
from typing import Annotated, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from caretrail.config.settings import CommaList, Integer, Settings
from caretrail.ingest.settings import Days, FirstDate, LastDate

MAX_RULES = 20
"""The maximum number of entries of `where`, and of `require_diagnoses`."""
_TIME_STEPS = ("age", "period", "prior_observation", "excluded", *map("required_{}".format, range(MAX_RULES)))
ELIGIBILITY_PATIENT_STEPS = frozenset(
    [*map("where_{}".format, range(MAX_RULES)), *map("{}_at_index".format, _TIME_STEPS)]
)
"""The steps of the cohort flow by which eligibility excludes whole patients."""
EQUALITY_OPERATORS = ("==", "!=")
_CONDITION_PATTERN = re.compile(r"([^=!<>]+)(==|!=|<=|>=|<|>|=)([^=!<>]+)")
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_Age = Annotated[Integer, Field(ge=0, le=150)]


def split_alternatives(text: str) -> tuple[str, ...]:
    """Split `text` at each `|`, and strip whitespace and enclosing quotes from the parts."""
    return tuple(re.sub(r"""^(["'])(.*)\1$""", r"\2", part.strip()) for part in text.split("|"))


class Condition(NamedTuple):
    """An entry of `where`. Only `EQUALITY_OPERATORS` take labels, or several `operands`."""

    column: str
    operator: str
    operands: tuple[str, ...]

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse `text`, or raise `ValueError`. It is matched against a pattern, and never evaluated."""
        match = _CONDITION_PATTERN.fullmatch(text)
        if not match or not match[1].strip() or not all(split_alternatives(match[3])):
            raise ValueError(
                f"{text!r} should be a column, one of == != < <= > >=, and a value, such as bmi >= 30"
            )
        operator = "==" if match[2] == "=" else match[2]
        if operator not in EQUALITY_OPERATORS and not _NUMBER_PATTERN.fullmatch(match[3].strip()):
            raise ValueError(f"{text!r} should have one number after {operator}")
        return cls(match[1].strip(), operator, split_alternatives(match[3]))

    def format_text(self) -> str:
        return f"{self.column} {self.operator} {' | '.join(self.operands)}"


class ConditionSettings(Settings):
    """Eligibility by patient columns"""

    where: Annotated[CommaList[str], Field(max_length=MAX_RULES)] = Field(
        (), description="Conditions that a patient must all meet, such as 'bmi >= 30,region == north|east'."
    )

    @field_validator("where")
    @classmethod
    def _normalize_conditions(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(Condition.from_text(text).format_text() for text in texts)

    @property
    def conditions(self) -> list[Condition]:
        return [Condition.from_text(text) for text in self.where]


class _EligibleTimeSettings(Settings):
    """Eligibility over time"""

    min_age: _Age | None = Field(None, description="First eligible age, in completed years.")
    max_age: _Age | None = Field(None, description="Last eligible age, in completed years.")
    eligible_from: FirstDate | None = Field(None, description="First eligible date or year.")
    eligible_until: LastDate | None = Field(None, description="Last eligible date or year.")
    prior_observation_days: Days = Field(
        0, description="Days of continuous follow-up after which a patient becomes eligible."
    )
    require_diagnoses: Annotated[CommaList[str], Field(max_length=MAX_RULES)] = Field(
        (), description="A patient is eligible once all of these are recorded, such as '428.0,250|401-405'."
    )
    exclude_diagnoses: CommaList[str] = Field(
        (), description="A patient is eligible until any of these is recorded, such as 140-208,585.6."
    )

    @field_validator("require_diagnoses", "exclude_diagnoses")
    @classmethod
    def _check_codes(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        if not all(all(split_alternatives(entry)) for entry in entries):
            raise ValueError("Input should have no empty code")
        return entries

    @model_validator(mode="after")
    def _check_eligible_ranges(self) -> Self:
        self.check_order("min_age", "max_age")
        self.check_order("eligible_from", "eligible_until")
        return self


class EligibilitySettings(ConditionSettings, _EligibleTimeSettings):
    pass
