"""Simulate intensive-care stays with four planted subphenotypes. The rates are synthetic."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array


class _Variable(NamedTuple):
    """A variable's sampling interval and distribution, and the study file's feature that detects it."""

    interval_hours: float
    normal_mean: float
    abnormal_mean: float
    standard_deviation: float
    feature_name: str = ""
    feature_rule: str = ""


class _Subphenotype(NamedTuple):
    """`episodes` maps a variable to the start and stop hour of its abnormal values."""

    name: str
    share: float
    daily_death_rate: float
    episodes: dict[str, tuple[int, int]]


_MEASUREMENTS = {
    "SBP": _Variable(1.0, 122, 78, 15, "Low systolic pressure", "below = 90"),
    "HR": _Variable(1.0, 74, 112, 11, "Fast heart rate", "above = 90"),
    "RespRate": _Variable(1.0, 14, 28, 4, "Fast breathing", "above = 20"),
    "Glucose": _Variable(4.0, 130, 320, 35, "High glucose", "above = 250, hold_hours = 6"),
    "pH": _Variable(4.0, 7.39, 7.15, 0.04, "Acidaemia", "below = 7.25, hold_hours = 6"),
}
_TREATMENTS = dict.fromkeys(("Ventilation", "Vasopressor", "Insulin", "Dialysis"), _Variable(1.0, 0, 1, 0))
_SHOCK_EPISODES = {
    "SBP": (-9, 18),
    "HR": (-9, 99),
    "Vasopressor": (2, 99),
    "pH": (6, 99),
    "Dialysis": (16, 99),
}
_SUBPHENOTYPES = [
    _Subphenotype("Recovering", 0.35, 0.002, {"HR": (-9, 6), "RespRate": (-9, 4)}),
    _Subphenotype(
        "Respiratory failure", 0.28, 0.012, {"RespRate": (-9, 99), "HR": (-9, 99), "Ventilation": (4, 99)}
    ),
    _Subphenotype("Shock", 0.22, 0.03, _SHOCK_EPISODES),
    _Subphenotype("Hyperglycaemia", 0.15, 0.005, {"Glucose": (-9, 99), "Insulin": (-9, 99), "pH": (-9, 12)}),
]
PLANTED = [{"name": subphenotype.name, "share": subphenotype.share} for subphenotype in _SUBPHENOTYPES]
STUDY_TOML = "[subphenotypes.features]\n" + "".join(
    f'"{variable.feature_name}" = {{ variable = "{name}", {variable.feature_rule} }}\n'
    for name, variable in _MEASUREMENTS.items()
)
_MAX_STAY_HOURS = 36
_FOLLOW_UP_DAYS = 30


def _simulate_variable(
    variable: _Variable, stay_hours: Array, episodes: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array, Array]:
    """Return each observation's patient, hour, value and abnormality. `episodes` is `(patients, 2)`."""
    patient = np.repeat(np.arange(len(stay_hours)), np.ceil(stay_hours / variable.interval_hours).astype(int))
    interval_index = np.arange(len(patient)) - np.searchsorted(patient, patient)
    hour = variable.interval_hours * (interval_index + rng.random(len(patient)))
    # As noise, 5% of the patients have a five-hour episode that is unrelated to their subphenotype.
    is_noise = rng.random(len(stay_hours)) < 0.05
    episodes[is_noise] = rng.uniform(0, 24, (is_noise.sum(), 1)) + np.array([0, 5])
    is_abnormal = (episodes[patient, 0] <= hour) & (hour < episodes[patient, 1])
    mean = np.where(is_abnormal, variable.abnormal_mean, variable.normal_mean)
    value = mean + variable.standard_deviation * rng.normal(size=len(hour))
    decimals = 2 if variable.standard_deviation < 1 else 0
    return patient, hour.round(2), value.round(decimals), is_abnormal


def simulate_stays(ids: pa.Array, rng: np.random.Generator) -> dict[str, pa.Table]:
    """Return the tables `observations`, in long format, `outcomes` and `truth`."""
    patient_count = len(ids)
    names, shares, death_rates, episode_maps = zip(*_SUBPHENOTYPES, strict=True)
    subphenotype = rng.choice(len(shares), patient_count, p=shares)
    delay_hours = rng.normal(0, 2, patient_count)
    is_short_stay = rng.random(patient_count) < 0.04
    short_hours = rng.uniform(3, 20, patient_count)
    stay_hours = np.where(is_short_stay, short_hours, rng.uniform(25, _MAX_STAY_HOURS, patient_count))

    variables = _MEASUREMENTS | _TREATMENTS
    observations = []
    for index, (name, variable) in enumerate(variables.items()):
        episodes = np.array([episode_map.get(name, (0, 0)) for episode_map in episode_maps])
        episodes = episodes[subphenotype] + delay_hours[:, None]
        patient, hour, value, is_abnormal = _simulate_variable(variable, stay_hours, episodes, rng)
        is_recorded = is_abnormal | (
            name in _MEASUREMENTS
        )  # A treatment is recorded only while it is active.
        variable_index = np.full(is_recorded.sum(), index)
        observations.append((patient[is_recorded], hour[is_recorded], variable_index, value[is_recorded]))
    patient, hour, variable_index, value = map(np.concatenate, zip(*observations, strict=True))
    order = np.lexsort((hour, patient))
    variable_names = pa.array(list(variables)).take(variable_index[order])
    columns = [ids.take(patient[order]), hour[order], variable_names, value[order]]

    death_day = 1 + np.ceil(rng.exponential(1 / np.array(death_rates)[subphenotype]))
    time = np.minimum(death_day, _FOLLOW_UP_DAYS)
    event = (death_day <= _FOLLOW_UP_DAYS).astype(int)
    return {
        "observations": pa.table(columns, ["patient_id", "hour", "variable", "value"]),
        "outcomes": pa.table({"patient_id": ids, "time": time, "event": event}),
        "truth": pa.table({"patient_id": ids, "subphenotype": pa.array(names).take(subphenotype)}),
    }
