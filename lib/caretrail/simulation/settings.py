"""The settings of `caretrail simulate`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from caretrail.config.settings import Float, Integer, PathSetting, Settings


class SimulationSettings(Settings):
    """Simulation"""

    patients: Integer = Field(ge=1, description="The number of patients in the registry.")
    out: PathSetting = Field(None, description="The output directory or URI for the registry's files.")
    kind: Literal["diagnoses", "prescriptions", "stays", "infections", "symptoms"] = Field(
        "diagnoses", description="The input for trajectories, tracking, subphenotypes, seasonal or subtypes."
    )
    drugs: Integer = Field(
        19,
        ge=3,
        le=5000,
        description="The number of drugs. Above 19, few patients have similar prescriptions.",
    )
    seed: Integer = Field(
        0, ge=0, description="The random seed. The same seed and settings give the same data."
    )
    code_system: Literal["icd9", "icd10"] = Field("icd9", description="The ICD revision of the diagnoses.")
    visits: Float | None = Field(
        None, ge=4, le=100, description="The mean number of admissions per patient. The default is 4.5."
    )
    positions: Integer = Field(
        1, ge=1, le=10, description="The maximum number of diagnoses per admission, one per column."
    )
    frailty: Float | None = Field(
        None,
        ge=0,
        le=1.5,
        description="In a population, the σ of a log-normal factor on all of a patient's rates.",
    )
    surveillance: Float | None = Field(
        None,
        ge=1,
        le=3,
        description="In a population, the rate ratio of all diseases for six months after a diagnosis.",
    )
    confounder: Float | None = Field(
        None,
        ge=1,
        le=10,
        description="In a population, the rate ratio of six smoking-related diseases in smokers.",
    )
    enrolment_gaps: Float | None = Field(
        None,
        ge=0,
        le=1,
        description="In a population, the share of patients with an enrolment gap of one to four years.",
    )
    format: Literal["csv", "parquet"] = Field("csv", description="The file format of the tables.")

    @property
    def is_population(self) -> bool:
        """Whether to simulate a general population with known rates instead of hospital admissions."""
        return any(
            value is not None
            for value in (self.frailty, self.surveillance, self.confounder, self.enrolment_gaps)
        )

    @model_validator(mode="after")
    def _check_population(self) -> Self:
        if self.is_population and (self.kind != "diagnoses" or self.positions > 1):
            raise ValueError(
                "frailty, surveillance, confounder and enrolment_gaps require kind='diagnoses' and "
                f"positions=1, but got kind={self.kind!r} and positions={self.positions}."
            )
        return self
