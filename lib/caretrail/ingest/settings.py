"""Settings that locate a registry and control how it is read.

The docstring of each class is the heading of its group in `--help`.
"""

import codecs
import re
from datetime import date
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from caretrail.config.settings import CommaList, Integer, PathSetting, Settings

Days = Annotated[Integer, Field(ge=0, le=100_000)]
MAX_CATEGORIES = 5000
MAX_COVARIATES = 20


class TableSettings(Settings):
    """Tables"""

    patient_column: str | None = Field(None, description="Column of patient ids. Default: patient_id.")
    exact_ids: bool = Field(
        False,
        description="Treat unmatched ids that differ only by leading zeros, case or .0 as distinct.",
    )
    encoding: str = Field("utf-8", description="Character encoding of text files.")

    @field_validator("encoding")
    @classmethod
    def _normalize_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("Input should be an encoding such as utf-8, cp1252 or utf-16") from None


class MissingSettings(Settings):
    """Missing values"""

    missing_values: CommaList[str] = Field(
        (), description="Additional missing-value markers, for all columns or for one: -999,cases=-1."
    )


class DateSettings(Settings):
    """Dates"""

    date_column: str | None = Field(None, description="Column of event dates. Default: date.")
    date_format: str | None = Field(
        None, description="Date format: a strptime pattern such as %d/%m/%Y, or excel or sas for day numbers."
    )
    skip_bad_dates: bool = Field(
        False, description="Exclude and count rows with invalid dates instead of failing."
    )


class CodeSettings(Settings):
    """Codes"""

    code_columns: CommaList[str] = Field(
        (), description="Column of codes; for wide claims, one per position, primary first. Default: code."
    )
    zeros_kept: bool = Field(
        False,
        description="Assume that ICD-9 codes have their leading zeros. Codes under three digits are unknown.",
    )
    meds_prefix: CommaList[str] = Field(
        (), description="Prefixes of the MEDS codes to read, such as SNOMED/."
    )


class SystemSettings(Settings):
    """Code systems"""

    atc_level: Integer = Field(4, ge=1, le=5, description="Level to which ATC codes are truncated.")
    groups: PathSetting = Field(
        None,
        description="CSV file of code, group, and optionally name and chapter, such as phecodes or the CCSR.",
    )
    code_names: PathSetting = Field(
        None, description="Table with the columns code and name, or an OMOP concept table."
    )
    commonest_codes: Integer | None = Field(
        None,
        ge=2,
        le=MAX_CATEGORIES,
        description="Number of categories to keep, in descending order of row count.",
    )


class _EventSettings(Settings):
    """Events"""

    events: PathSetting = Field(
        None, description="Diagnoses or prescriptions: a file, directory, glob, URI or table://name."
    )
    patients: PathSetting = Field(
        None, description="Table with one row per patient: sex, birth, death and follow-up."
    )
    sex_column: str | None = Field(None, description="Column of patient sex. Default: sex.")
    code_system: Literal["icd", "icd9", "icd10", "icd10cm", "atc", "omop", "labels"] | None = Field(
        None,
        description="Code system of the diagnoses. Codes of other systems are unknown. Default: detected.",
    )
    male: str | None = Field(
        None, description="Value of the sex column for male. Default: M, male, 1 or 8507."
    )
    female: str | None = Field(
        None, description="Value of the sex column for female. Default: F, female, 2 or 8532."
    )

    @model_validator(mode="after")
    def _check_sex_values(self) -> Self:
        if (self.male is None) != (self.female is None) or (self.male and self.male == self.female):
            raise ValueError("Set male (--male) and female (--female) together, to different values.")
        return self


def _expand_year(month_and_day: str, value: object) -> object:
    if re.fullmatch(r"\d{4}", str(value)):
        return f"{value}-{month_and_day}"
    if not re.match(r"\d{4}-\d\d-\d\d", str(value)):
        raise ValueError("Input should be a year, or a date such as 2008-01-31")
    return value


FirstDate = Annotated[date, BeforeValidator(partial(_expand_year, "01-01"))]
LastDate = Annotated[date, BeforeValidator(partial(_expand_year, "12-31"))]


class _FollowUpSettings(Settings):
    """Follow-up"""

    follow_up_start: FirstDate | None = Field(
        None, description="First date or year of follow-up. Default: that of the first event."
    )
    follow_up_end: LastDate | None = Field(
        None, description="Last date or year of follow-up. Default: that of the last event."
    )
    birth_column: str | None = Field(None, description="Column of birth dates or years. Default: birth_date.")
    death_column: str | None = Field(None, description="Column of death dates or years. Default: death_date.")
    start_column: str | None = Field(
        None, description="Column of follow-up start dates. Default: start_date."
    )
    end_column: str | None = Field(None, description="Column of follow-up end dates. Default: end_date.")

    @model_validator(mode="after")
    def _check_follow_up_order(self) -> Self:
        self.check_order("follow_up_start", "follow_up_end")
        return self


class RegistrySettings(TableSettings, CodeSettings, DateSettings, _FollowUpSettings, _EventSettings):
    pass


class RankSettings(Settings):
    """Primary diagnoses"""

    rank_column: str | None = Field(None, description="Column that marks primary diagnoses. Default: rank.")
    primary_rank: str | None = Field(None, description="Rank of a primary diagnosis. Default: 1.")


class CohortSettings(Settings):
    """Cohort of trajectories"""

    by_sex: bool = Field(True, description="Stratify the analysis by sex, if the input has a sex column.")
    strata_column: str | None = Field(
        None, description="Patient column, such as region, by whose levels the analysis is stratified."
    )
    washout_days: Days = Field(
        0, description="Treat a disease as prevalent if it is first recorded within this many days of entry."
    )
    index: CommaList[str] = Field(
        (),
        description="Restrict the cohort to patients with one of these index diseases, such as 250,410-414.",
    )
    index_days_before: Days | None = Field(
        None,
        description="Keep diseases with onset at most this many days before the index disease. Default: all.",
    )
    index_days_after: Days | None = Field(
        None,
        description="Keep diseases with onset at most this many days after the index disease. Default: all.",
    )

    @model_validator(mode="after")
    def _check_index_window(self) -> Self:
        if not self.index and (self.index_days_before, self.index_days_after) != (None, None):
            raise ValueError("index_days_before and index_days_after need an index (--index).")
        return self


class AdjustmentSettings(Settings):
    """Adjusted risks"""

    covariates: Annotated[CommaList[str], Field(max_length=MAX_COVARIATES)] = Field(
        (), description="Additional patient columns to adjust for, such as smoking,region."
    )
    categorical_covariates: CommaList[str] = Field(
        (), description="Numeric covariates to treat as categories, without binning."
    )
    baseline_columns: Annotated[CommaList[str], Field(max_length=MAX_COVARIATES)] = Field(
        (), description="Further patient columns to describe in an index study's Table 1, without matching."
    )
    date_resolution: Literal["day", "month", "quarter", "half-year", "year"] | None = Field(
        None, description="Period that the date of a diagnosis represents. Default: detected."
    )

    @model_validator(mode="after")
    def _check_categorical_covariates(self) -> Self:
        if unknown_names := set(self.categorical_covariates) - {*self.covariates, *self.baseline_columns}:
            raise ValueError(
                f"categorical_covariates names {min(unknown_names)!r}, which is not in covariates or "
                "baseline_columns."
            )
        return self


class DiagnosisSettings(AdjustmentSettings, RankSettings, SystemSettings, RegistrySettings, CohortSettings):
    pass
