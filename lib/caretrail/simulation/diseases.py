"""The disease model of the simulated diagnoses: frequencies by sex and age, and planted trajectories.

The parameters are synthetic. They resemble a hospital registry, but are not epidemiological estimates.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from caretrail.arrays import Array
from caretrail.codes.catalogue import load_catalogue

Sex = Literal["male", "female", "both"]

_AGE_BAND_STARTS = np.arange(20, 95, 5)
# Each pair is ICD-9/ICD-10. The most frequent reasons for admission are in descending order.
_COMMON_CODES = """
    366/H25 428/I50 491/J44 715/M17 486/J18 550/K40 574/K80 427/I48 518/J96 466/J20 414/I25 410/I21 599/N39
    434/I63 600/N40 188/C67 250/E11 820/S72 735/M20 454/I83 577/K85 650/O80 174/C50 354/G56 553/K42 618/N81
    411/I20 162/C34 153/C18 578/K92 584/N17 038/A41 717/M23 592/N20 440/I70 402/I11 185/C61 664/O70 507/J69
    585/N18 560/K56 296/F31 780/R55 786/R07 435/G45 493/J45 562/K57 722/M51 218/D25 280/D50 590/N10 682/L03
"""
_MALE_EXCESS_CODES = "550/K40 188/C67 491/J44 410/I21 414/I25 162/C34 440/I70 592/N20"
_FEMALE_EXCESS_CODES = "574/K80 715/M17 820/S72 454/I83 735/M20 354/G56 599/N39 590/N10"
_SMOKING_CODES = "491/J44 162/C34 440/I70 434/I63 188/C67 466/J20"
_MALE_ONLY_RANGES = [("185", "187"), ("600", "608"), ("C60", "C63"), ("D29", "D29"), ("N40", "N53")]
_FEMALE_ONLY_RANGES = [("174", "174"), ("179", "184"), ("218", "221"), ("614", "629")]
_FEMALE_ONLY_RANGES += [("C50", "C58"), ("D06", "D06"), ("D25", "D28"), ("N70", "N98")]
_PREGNANCY_RANGES = [("630", "679"), ("O00", "O99")]
_EXCLUDED_RANGES = [("760", "779"), ("P00", "P99"), ("U00", "U99")]
# The columns are the fields of `PlantedTrajectory`.
_PLANTED_TRAJECTORIES: list[tuple[str, tuple[int, ...], float, Sex]] = [
    ("410/I21 414/I25 428/I50 518/J96", (180, 420, 300), 0.015, "both"),
    ("491/J44 486/J18 518/J96", (400, 200), 0.015, "both"),
    ("250/E11 585/N18 403/I12", (600, 350), 0.01, "both"),
    ("188/C67 599/N39 584/N17", (250, 400), 0.02, "male"),
    ("715/M17 366/H25 820/S72", (500, 450), 0.02, "female"),
]


@dataclass(frozen=True)
class PlantedTrajectory:
    """A sequence of `codes` that is planted in a `share` of the patients of `sex`, `mean_days` apart."""

    codes: tuple[str, ...]
    mean_days: tuple[int, ...]
    share: float
    sex: Sex


@dataclass(frozen=True)
class DiseaseModel:
    """`codes` are sorted, so each chapter is contiguous. `weights` has shape `(sex, age band, code)`."""

    codes: Array
    chapters: Array
    weights: Array
    planted: list[PlantedTrajectory]
    smoking_codes: tuple[str, ...]


def draw_sex_and_age(patient_count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return each patient's sex, 0 for male or 1 for female, and age in years on the registry's first day."""
    sex = (rng.random(patient_count) < 0.528).astype(np.int64)
    age = 20 + 70 * rng.beta(2.6, 1.9, patient_count)
    return sex, age


def get_stratum_indices(sex: Array, age: Array) -> Array:
    """Return flat indices into the first two axes of `DiseaseModel.weights`."""
    return sex * len(_AGE_BAND_STARTS) + np.searchsorted(_AGE_BAND_STARTS, age, "right") - 1


def mask_eligible_patients(sex: Array, eligible_sex: Sex) -> Array:
    return (eligible_sex == "both") | (sex == (eligible_sex == "female"))


def build_disease_model(system: Literal["icd9", "icd10"]) -> DiseaseModel:
    catalogue = load_catalogue(system)
    codes = np.array(sorted(catalogue))
    rng = np.random.default_rng(0)  # The user's seed changes the patients, but not the model.

    def select_codes(code_pairs: str) -> tuple[str, ...]:
        return tuple(pair.split("/")[0 if system == "icd9" else 1] for pair in code_pairs.split())

    def mask_ranges(ranges: list[tuple[str, str]]) -> Array:
        return np.any([(low <= codes) & (codes <= high) for low, high in ranges], axis=0)

    common_indices = np.searchsorted(codes, select_codes(_COMMON_CODES))
    ranks = len(common_indices) + rng.permutation(len(codes))
    ranks[common_indices] = np.arange(len(common_indices))
    prevalence = (ranks + 9.0) ** -1.3
    prevalence[common_indices[0]] *= 1.5

    age_slopes = rng.normal(0.01, 0.02, len(codes))
    age_slopes[common_indices[:3]] = 0.04
    age_factors = np.exp(age_slopes * (_AGE_BAND_STARTS[:, None] - 65))
    age_factors[:, mask_ranges(_PREGNANCY_RANGES)] = 8.0 * (_AGE_BAND_STARTS[:, None] < 45)

    sex_effects = np.exp(rng.normal(0, 0.2, len(codes)))
    sex_effects[common_indices[0]] = 1
    sex_effects[np.searchsorted(codes, select_codes(_MALE_EXCESS_CODES))] = 1.3
    sex_effects[np.searchsorted(codes, select_codes(_FEMALE_EXCESS_CODES))] = 1 / 1.3
    male_factors = sex_effects * ~mask_ranges(_FEMALE_ONLY_RANGES + _PREGNANCY_RANGES + _EXCLUDED_RANGES)
    female_factors = 1 / sex_effects * ~mask_ranges(_MALE_ONLY_RANGES + _EXCLUDED_RANGES)
    return DiseaseModel(
        codes=codes,
        chapters=np.array([catalogue[code].chapter for code in codes]),
        weights=prevalence * age_factors * np.array([male_factors, female_factors])[:, None],
        planted=[
            PlantedTrajectory(select_codes(code_pairs), mean_days, share, sex)
            for code_pairs, mean_days, share, sex in _PLANTED_TRAJECTORIES
        ],
        smoking_codes=select_codes(_SMOKING_CODES),
    )
