"""The settings of the discovery tree."""

from itertools import combinations, pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from caretrail.config.settings import IS_TOML, CommaList, Float, Integer, PathSetting, RunSettings, Settings
from caretrail.errors import format_setting, suggest_name
from caretrail.ingest.eligibility.settings import ConditionSettings
from caretrail.ingest.settings import MissingSettings, TableSettings
from caretrail.stats.null_settings import NullRuns

SYMPTOMS = "symptoms"
MIN_NULL_PATIENTS = 20
MAX_NULL_CELLS = 25_000
"""The null comparison samples at most this many patients × columns."""


class TreeSettings(Settings):
    """Subtypes"""

    table: PathSetting = Field(None, description="A table with one row per patient.")
    columns: CommaList[str] = Field((), max_length=50, description="The columns to split by, root first.")
    whole: CommaList[str] = Field((), description="Continuous columns to round down to integers.")
    bands: Annotated[dict[str, Annotated[CommaList[Float], Field(min_length=1, max_length=100)]], IS_TOML] = (
        Field({}, description="Continuous columns to bin, with each band's lower bound: age = [50, 65].")
    )
    as_written: CommaList[str] = Field(
        (), description="Code columns to read verbatim: 428.0 is text, Aa is not AA, and NA is a value."
    )
    keep_missing: bool = Field(False, description="Treat a missing value as a category, and keep its row.")
    value_names: Annotated[dict[str, dict[str, str]], IS_TOML] = Field(
        {}, description='Labels for coded values, such as sex = {1 = "male", 2 = "female"}.'
    )
    describe: CommaList[str] = Field(
        (), max_length=20, description="Numeric columns to describe in each subtype, besides those converted."
    )
    symptoms: CommaList[str] | None = Field(
        None, description="The yes-or-no columns to count as symptoms, or none. Default: all except sex."
    )
    roll_up: CommaList[str] = Field((), description="Columns, or `symptoms`, to cross in one more roll-up.")
    rare: Integer = Field(10, ge=1, description="A subtype with fewer patients is rare.")
    merge_rare: bool = Field(
        False, description="Merge rare leaves into their parent, repeatedly while the result is rare."
    )
    null_runs: NullRuns = Field(
        200, description="Shuffles of the columns in the independence test. 0 disables the test."
    )
    null_seed: Integer = Field(
        0, ge=0, description="Random seed for the shuffles and their sample of patients."
    )


class SubtypeSettings(RunSettings, TableSettings, MissingSettings, ConditionSettings, TreeSettings):
    @property
    def described_columns(self) -> list[str]:
        converted = [name for name in self.columns if name in self.whole or name in self.bands]
        return list(dict.fromkeys([*self.describe, *converted]))

    @property
    def input_columns(self) -> list[str]:
        """The split columns, followed by those that are only described."""
        return [*self.columns, *(name for name in self.described_columns if name not in self.columns)]

    @model_validator(mode="after")
    def _check_column_settings(self) -> Self:
        for name in ("whole", "bands", "as_written", "value_names", "symptoms", "roll_up"):
            for column in getattr(self, name) or ():
                if column not in self.columns and (name, column) != ("roll_up", SYMPTOMS):
                    raise ValueError(
                        f"{format_setting(name)} has {column!r}, which is not in {format_setting('columns')}."
                        + suggest_name(column, self.columns)
                    )
        for pair in combinations(("whole", "bands", "as_written"), 2):
            if overlap := set(getattr(self, pair[0])) & set(getattr(self, pair[1])):
                raise ValueError(f"{min(overlap)!r} is in both {' and '.join(map(format_setting, pair))}.")
        for column, edges in self.bands.items():
            if any(low >= high for low, high in pairwise(edges)):
                raise ValueError(f"{format_setting('bands')}: the bounds for {column!r} must increase.")
        return self
