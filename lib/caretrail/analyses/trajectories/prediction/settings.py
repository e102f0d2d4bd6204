"""The settings of `caretrail predict`. The saved result determines how diagnoses are grouped and selected."""

from pydantic import Field

from caretrail.config.settings import CommaList, Integer, RunSettings, Settings
from caretrail.ingest.settings import DiagnosisSettings


class _PredictionSettings(Settings):
    """Predicting"""

    history: CommaList[str] = Field(
        (), description="One patient's diagnoses in order, with + between those of one day."
    )
    stratum: str | None = Field(
        None, description="The stratum of history, such as male, if the result has several."
    )
    top: Integer = Field(10, ge=1, le=100, description="Number of next diagnoses to list per patient.")


class PredictionSettings(RunSettings, DiagnosisSettings, _PredictionSettings):
    pass


REJECTED_DIAGNOSIS_SETTINGS = (
    "by_sex",
    "washout_days",
    "index",
    "index_days_before",
    "index_days_after",
    "commonest_codes",
    "covariates",
    "categorical_covariates",
    "date_resolution",
)
"""The fields of `DiagnosisSettings` that select a cohort, which `predict` hides and rejects."""
