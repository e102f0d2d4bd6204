"""Simulate patients at the diagnosis of a movement disorder with three subtypes. The rates are synthetic."""

from typing import TypedDict

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array


class _Subtype(TypedDict):
    """A subtype's typical symptoms, its share of the patients, and its mean age at onset."""

    symptoms: list[str]
    share: float
    onset: int


PLANTED: list[_Subtype] = [
    {"symptoms": ["tremor", "rigidity", "bradykinesia"], "share": 0.55, "onset": 62},
    {"symptoms": ["rigidity", "bradykinesia"], "share": 0.27, "onset": 55},
    {"symptoms": ["tremor"], "share": 0.18, "onset": 67},
]
STUDY_TOML = """[subtypes]
columns = ["sex", "family_history", "side", "tremor", "rigidity", "bradykinesia"]
symptoms = ["tremor", "rigidity", "bradykinesia"]
describe = ["age_at_onset", "months_since_onset"]
"""


def _label_booleans(mask: Array, false_label: str = "no", true_label: str = "yes") -> pa.Array:
    return pa.array([false_label, true_label]).take(mask.astype(np.int8))


def simulate_symptoms(ids: pa.Array, rng: np.random.Generator) -> dict[str, pa.Table]:
    """Return the table `patients`. Each symptom deviates from the patient's subtype with probability 0.04."""
    patient_count = len(ids)
    subtype_indices = rng.choice(len(PLANTED), patient_count, p=[subtype["share"] for subtype in PLANTED])
    columns = {
        "patient_id": ids,
        "sex": _label_booleans(rng.random(patient_count) < 0.35, "male", "female"),
        "family_history": _label_booleans(rng.random(patient_count) < 0.24),
        "side": _label_booleans(rng.random(patient_count) < 0.43, "right", "left"),
    }
    for symptom in ("tremor", "rigidity", "bradykinesia"):
        is_typical = np.array([symptom in subtype["symptoms"] for subtype in PLANTED])[subtype_indices]
        columns[symptom] = _label_booleans(is_typical ^ (rng.random(patient_count) < 0.04))
    mean_onset = np.array([subtype["onset"] for subtype in PLANTED])[subtype_indices]
    columns["age_at_onset"] = rng.normal(mean_onset, 9).round(1)
    columns["months_since_onset"] = rng.lognormal(1.5, 0.8, patient_count).round(1)
    return {"patients": pa.table(columns)}
