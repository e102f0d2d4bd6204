"""Simulate hospital admissions over eight years, with planted trajectories."""

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array
from caretrail.simulation.diseases import (
    DiseaseModel,
    build_disease_model,
    draw_sex_and_age,
    get_stratum_indices,
    mask_eligible_patients,
)
from caretrail.simulation.settings import SimulationSettings

SPAN_DAYS = 2922
_FIRST_DAY = int(np.datetime64("2004-01-01").astype(int))
_SUPPLEMENTARY_CODES = {"icd9": "V58", "icd10": "Z51"}


def convert_to_dates(days: Array, is_missing: Array | None = None) -> pa.Array:
    """Convert days since the registry's first day to Arrow dates."""
    return pa.array((_FIRST_DAY + days).astype(np.int32), pa.date32(), mask=is_missing)


def _draw_codes(
    model: DiseaseModel, strata: Array, rng: np.random.Generator, start: Array | int, stop: Array | int
) -> Array:
    """Draw one code index in `[start, stop)` for each of `strata`, in proportion to the model's weights."""
    # One cumulative sum over all strata lets a single binary search sample from every stratum at once.
    cumulative_weights = np.concatenate([[0], np.cumsum(model.weights)])
    offsets = strata * len(model.codes)
    samples = rng.uniform(cumulative_weights[offsets + start], cumulative_weights[offsets + stop])
    return np.searchsorted(cumulative_weights, samples, "right") - 1 - offsets


def _simulate_background(
    model: DiseaseModel, sex: Array, age: Array, mean_visits: float | None, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return each admission's patient, day and code index. `len(model.codes)` is the supplementary code."""
    success_probability = 0.9 / (mean_visits - 2.1) if mean_visits else 0.37
    visit_counts = 3 + rng.negative_binomial(0.9, success_probability, len(sex))
    visit_counts[rng.random(len(sex)) < 0.02] = 2
    patient = np.repeat(np.arange(len(sex)), visit_counts)
    day = rng.integers(0, SPAN_DAYS, len(patient))
    strata = get_stratum_indices(sex[patient], age[patient] + day / 365.25)
    code_count = len(model.codes)
    code = _draw_codes(model, strata, rng, 0, code_count)

    # Some readmissions repeat the patient's index code, and some have another code of its chapter.
    index_code = code[(np.cumsum(visit_counts) - visit_counts)[patient]]
    chapter_bounds = np.concatenate([[0], np.flatnonzero(np.diff(model.chapters)) + 1, [code_count]])
    chapter = np.searchsorted(chapter_bounds, index_code, "right")
    start, stop = chapter_bounds[chapter - 1], chapter_bounds[chapter]
    related_code = _draw_codes(model, strata, rng, start, stop)
    # The draw falls outside a chapter that has zero weight in the stratum.
    is_in_chapter = (start <= related_code) & (related_code < stop)
    uniform_samples = rng.random(len(patient))
    conditions = [uniform_samples < 0.06, (uniform_samples < 0.3) & is_in_chapter, uniform_samples > 0.99]
    return patient, day, np.select(conditions, [index_code, related_code, code_count], code)


def _plant_trajectories(
    model: DiseaseModel, sex: Array, rng: np.random.Generator
) -> list[tuple[Array, Array, Array]]:
    """Return the patients, days and code indices of each planted step. No patient has two trajectories."""
    steps = []
    uniform_samples = rng.random(len(sex))
    for trajectory in model.planted:
        is_selected = (uniform_samples >= 0) & (uniform_samples < trajectory.share)
        patients = np.flatnonzero(mask_eligible_patients(sex, trajectory.sex) & is_selected)
        uniform_samples -= trajectory.share
        gaps = rng.uniform(0.5, 1.5, (len(patients), len(trajectory.mean_days))) * trajectory.mean_days
        first_day = rng.uniform(0, SPAN_DAYS - 1 - gaps.sum(axis=1))
        days = np.column_stack([first_day, gaps]).cumsum(axis=1).astype(int)
        for step, code in enumerate(np.searchsorted(model.codes, trajectory.codes)):
            steps.append((patients, days[:, step], np.full(len(patients), code)))
    return steps


def simulate_admissions(
    ids: pa.Array, rng: np.random.Generator, settings: SimulationSettings
) -> dict[str, pa.Table]:
    """Return the tables `events`, sorted by date, and `patients`."""
    model = build_disease_model(settings.code_system)
    sex, age = draw_sex_and_age(len(ids), rng)
    background = _simulate_background(model, sex, age, settings.visits, rng)
    planted_steps = _plant_trajectories(model, sex, rng)
    patient, day, code = map(np.concatenate, zip(*reversed(planted_steps), background, strict=True))
    # Only the first admission per patient and day is retained, so planted steps take precedence.
    _, order = np.unique(day * len(ids) + patient, return_index=True)
    patient, day, code = patient[order], day[order], code[order]

    code_labels = pa.array([*model.codes, _SUPPLEMENTARY_CODES[settings.code_system]])
    events = {"patient_id": ids.take(patient), "date": convert_to_dates(day)}
    events["code_1" if settings.positions > 1 else "code"] = code_labels.take(code)
    if settings.positions > 1:
        strata = get_stratum_indices(sex[patient], age[patient] + day / 365.25)
        diagnosis_counts = rng.integers(1, settings.positions + 1, len(patient))
        for position in range(2, settings.positions + 1):
            code = _draw_codes(model, strata, rng, 0, len(model.codes))
            is_empty = diagnosis_counts < position
            events[f"code_{position}"] = code_labels.take(pa.array(code, mask=is_empty))

    last_day = np.zeros(len(ids), int)
    np.maximum.at(last_day, patient, day)
    death_day = last_day + 1 + rng.exponential(4000 * np.exp((70 - age) / 12)).astype(int)
    patients = {
        "patient_id": ids,
        "sex": pa.array(["M", "F"]).take(sex),
        "birth_date": convert_to_dates(-age * 365.25),
        "death_date": convert_to_dates(death_day, death_day >= SPAN_DAYS),
    }
    return {"events": pa.table(events), "patients": pa.table(patients)}
