"""The settings of the mortality stage."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from caretrail.config.settings import Integer, Settings

_Year = Annotated[Integer, Field(ge=1000, le=9999)]


class MortalitySettings(Settings):
    """Mortality"""

    first_death_year: _Year | None = Field(
        None, description="First year in which deaths were recorded. By default, detected from the data."
    )
    last_death_year: _Year | None = Field(
        None, description="Last year in which deaths were recorded. By default, detected from the data."
    )
    mortality_lag_days: Integer = Field(
        1, ge=0, le=3650, description="Days after which a diagnosis counts in hazard ratios of death."
    )
    all_mortality_ratios: bool = Field(
        False,
        description="Estimate the hazard ratios of death of every trajectory and cluster. By default, only "
        "those of the supported and the most frequent.",
    )

    @model_validator(mode="after")
    def _check_death_years(self) -> Self:
        self.check_order("first_death_year", "last_death_year")
        return self
