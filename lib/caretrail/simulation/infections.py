"""Simulate eight years of cold-climate weather and two seasonal infections. The rates are synthetic."""

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.signal import lfilter

from caretrail.arrays import Array

_DATES = np.arange("2004-01-01", "2012-01-01", dtype="M8[D]")
_SUMMER_PEAK_DAY = 196
_SPRING_PEAK_DAY = 103
_SALMONELLOSIS_SHARE = 0.15
PLANTED = [
    {
        "outcome": "salmonellosis",
        "code": "A02.8",
        "peak_day": _SUMMER_PEAK_DAY,
        "cause": "warm days",
        "share": _SALMONELLOSIS_SHARE,
    },
    {
        "outcome": "enteritis",
        "code": "A04.9",
        "peak_day": _SPRING_PEAK_DAY,
        "cause": "the season alone",
        "share": 1 - _SALMONELLOSIS_SHARE,
    },
]
STUDY_TOML = """[seasonal]
weather = ["temperature", "dew_point", "humidity", "pressure"]
codes = { salmonellosis = ["A02"], enteritis = ["A04"] }
"""


def _compute_annual_cosine(peak_day_of_year: float) -> Array:
    return np.cos(2 * np.pi * (np.arange(len(_DATES)) + 1 - peak_day_of_year) / 365.25)


def simulate_weather(seed: int) -> pd.DataFrame:
    """Return daily weather, as annual cycles plus AR(1) noise that persists for a few days."""
    white_noise = np.random.default_rng([seed, 0, 1]).normal(size=(3, len(_DATES)))
    temperature_noise, humidity_noise, pressure_noise = lfilter([0.7], [1, -0.7], white_noise)
    summer_cycle = _compute_annual_cosine(_SUMMER_PEAK_DAY)
    temperature = 3 + 18 * summer_cycle + 5 * temperature_noise
    humidity = (68 + 7 * _compute_annual_cosine(320) + 10 * humidity_noise).clip(20, 99)
    columns = {
        "temperature": temperature,
        "dew_point": temperature - (100 - humidity) / 5 + white_noise[2] / 2,
        "humidity": humidity,
        "pressure": 997 - 9 * summer_cycle - 2 * temperature_noise + 6 * pressure_noise,
    }
    return pd.DataFrame(columns, index=pd.Index(_DATES, name="date")).round(1).reset_index()


def simulate_infections(ids: pa.Array, rng: np.random.Generator, seed: int) -> dict[str, pa.Table]:
    """Return `events` with one infection per patient. All chunks share the daily rates, drawn from `seed`."""
    overdispersion = np.random.default_rng([seed, 0, 2]).gamma(10, 0.1, (2, len(_DATES)))
    temperature = simulate_weather(seed)["temperature"].to_numpy()
    rates = overdispersion * np.exp([0.045 * temperature, 0.25 * _compute_annual_cosine(_SPRING_PEAK_DAY)])
    infection = (rng.random(len(ids)) >= _SALMONELLOSIS_SHARE).astype(int)
    dates = np.choose(infection, [rng.choice(_DATES, len(ids), p=rate / rate.sum()) for rate in rates])
    codes = pa.array([pattern["code"] for pattern in PLANTED]).take(infection)
    return {"events": pa.table({"patient_id": ids, "date": dates, "code": codes})}
