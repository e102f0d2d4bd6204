"""Simulate a general population with known rates, biased by frailty, surveillance, smoking and gaps.

A patient's rate of a disease is the product of the rate for their sex and age, their frailty, `surveillance`
for six months after any diagnosis, `confounder` for a smoking-related disease in a smoker, and
`PLANTED_RATIO` after a diagnosis of the preceding disease of a planted trajectory.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array
from caretrail.simulation.admissions import SPAN_DAYS, convert_to_dates
from caretrail.simulation.diseases import (
    DiseaseModel,
    Sex,
    build_disease_model,
    draw_sex_and_age,
    get_stratum_indices,
    mask_eligible_patients,
)
from caretrail.simulation.settings import SimulationSettings

PLANTED_RATIO = 3.0
_MEAN_VISITS = 4.5
_SURVEILLANCE_DAYS = 182
_SMOKER_SHARE = 0.3
_LOG_RATE_SLOPE_PER_YEAR = 0.02
_GAP_DAYS_RANGE = (365, 1461)


class _Population(NamedTuple):
    sex: Array
    age: Array
    frailty: Array
    is_smoker: Array
    death_day: Array


def list_planted_steps(model: DiseaseModel) -> list[tuple[str, str, Sex]]:
    """Return the exposure, the outcome and the sex of each consecutive step of the planted trajectories."""
    return [(*step, trajectory.sex) for trajectory in model.planted for step in pairwise(trajectory.codes)]


class _RateRatios:
    """Each patient's current rate ratios from smoking and from planted exposures."""

    def __init__(self, model: DiseaseModel, population: _Population, confounder: float) -> None:
        self._steps = [
            (*np.searchsorted(model.codes, [exposure, outcome]), mask_eligible_patients(population.sex, sex))
            for exposure, outcome, sex in list_planted_steps(model)
        ]
        self._is_exposed = np.zeros((len(self._steps), len(population.sex)), bool)
        self._smoking_ratios = np.where(np.isin(model.codes, model.smoking_codes), confounder, 1)
        self._is_smoker = population.is_smoker
        step_counts = np.bincount([outcome for _, outcome, _ in self._steps], minlength=len(model.codes))
        self.max_ratio = (PLANTED_RATIO**step_counts * np.maximum(self._smoking_ratios, 1)).max()

    def compute_ratios(self, patient: Array, code: Array) -> Array:
        ratios = np.where(self._is_smoker[patient], self._smoking_ratios[code], 1.0)
        for (_, outcome, _), is_exposed in zip(self._steps, self._is_exposed, strict=True):
            ratios[(code == outcome) & is_exposed[patient]] *= PLANTED_RATIO
        return ratios

    def record_diagnoses(self, patient: Array, code: Array) -> None:
        for (exposure, _, is_eligible), is_exposed in zip(self._steps, self._is_exposed, strict=True):
            is_exposed[patient[(code == exposure) & is_eligible[patient]]] = True


def _simulate_diagnoses(
    model: DiseaseModel, population: _Population, settings: SimulationSettings, rng: np.random.Generator
) -> tuple[Array, ...]:
    """Return each diagnosis's patient, day and code index, by thinning a Poisson process of `max_rates`."""
    stop_day = np.minimum(population.death_day, SPAN_DAYS)
    surveillance = settings.surveillance or 1
    ratios = _RateRatios(model, population, settings.confounder or 1)
    final_age = population.age + SPAN_DAYS / 365.25
    final_factors = population.frailty * np.exp(_LOG_RATE_SLOPE_PER_YEAR * (final_age - 65))
    base_rate = (settings.visits or _MEAN_VISITS) / SPAN_DAYS
    max_rates = base_rate * final_factors * surveillance * ratios.max_ratio
    # Each stratum's shares sum to 1, so stratum `i` covers the interval from `i` to `i + 1`.
    cumulative_shares = np.cumsum(model.weights / model.weights.sum(axis=2, keepdims=True))
    code_count = len(model.codes)
    time = np.zeros(len(stop_day))
    last_diagnosis_time = np.full(len(stop_day), -np.inf)
    active = np.arange(len(stop_day))
    diagnoses = []
    while len(active):
        time[active] += rng.exponential(1 / max_rates[active])
        active = active[time[active] < stop_day[active]]
        day = time[active]
        strata = get_stratum_indices(population.sex[active], population.age[active] + day / 365.25)
        code = np.searchsorted(cumulative_shares, strata + rng.random(len(active))) - strata * code_count
        code = code.clip(0, code_count - 1)
        acceptance = ratios.compute_ratios(active, code) / ratios.max_ratio
        acceptance *= np.exp(_LOG_RATE_SLOPE_PER_YEAR * (day - SPAN_DAYS) / 365.25)
        acceptance /= np.where(day - last_diagnosis_time[active] < _SURVEILLANCE_DAYS, 1, surveillance)
        is_accepted = rng.random(len(active)) < acceptance
        patient = active[is_accepted]
        last_diagnosis_time[patient] = day[is_accepted]
        ratios.record_diagnoses(patient, code[is_accepted])
        diagnoses.append((patient, day[is_accepted].astype(np.int64), code[is_accepted]))
    return tuple(map(np.concatenate, zip(*diagnoses, strict=True)))


def simulate_population(
    ids: pa.Array, rng: np.random.Generator, settings: SimulationSettings
) -> dict[str, pa.Table]:
    """Return the tables `events` and `patients`, the latter with a row per enrolment period."""
    model = build_disease_model(settings.code_system)
    patient_count = len(ids)
    sex, age = draw_sex_and_age(patient_count, rng)
    sigma = settings.frailty or 0
    frailty = rng.lognormal(-(sigma**2) / 2, sigma, patient_count)
    is_smoker = rng.random(patient_count) < _SMOKER_SHARE
    death_day = rng.exponential(20_000 * np.exp((70 - age) / 12) / np.sqrt(frailty))
    population = _Population(sex, age, frailty, is_smoker, death_day)
    patient, day, code = _simulate_diagnoses(model, population, settings, rng)

    has_gap = rng.random(patient_count) < (settings.enrolment_gaps or 0)
    gap_days = rng.integers(*_GAP_DAYS_RANGE, patient_count) * has_gap
    gap_start = np.where(has_gap, rng.integers(1, SPAN_DAYS - gap_days), SPAN_DAYS)
    gap_stop = gap_start + gap_days
    is_recorded = (day < gap_start[patient]) | (day >= gap_stop[patient])
    order = np.flatnonzero(is_recorded)[np.argsort(day[is_recorded], kind="stable")]
    events = {
        "patient_id": ids.take(patient[order]),
        "date": convert_to_dates(day[order]),
        "code": pa.array(model.codes).take(code[order]),
    }
    rows = np.repeat(np.arange(patient_count), 1 + has_gap)
    is_reentry = np.diff(rows, prepend=-1) == 0
    patients = {
        "patient_id": ids.take(rows),
        "sex": pa.array(["M", "F"]).take(sex[rows]),
        "birth_date": convert_to_dates(-age[rows] * 365.25),
        "death_date": convert_to_dates(np.minimum(death_day, SPAN_DAYS)[rows], death_day[rows] >= SPAN_DAYS),
        "start_date": convert_to_dates(np.where(is_reentry, gap_stop[rows], 0)),
        "end_date": convert_to_dates(np.where(is_reentry, SPAN_DAYS, gap_start[rows]) - 1),
        "smoking": pa.array(["no", "yes"]).take(is_smoker[rows].astype(np.int8)),
    }
    return {"events": pa.table(events), "patients": pa.table(patients)}
