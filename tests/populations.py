"""A generator of complete populations with known hazards, in which most people have few diagnoses or none."""

import numpy as np
import pandas as pd

_START_DATE = np.datetime64("2005-01-01")
_FOLLOW_UP_YEARS = 3652 / 365.25


def _convert_to_dates(years):
    return _START_DATE + np.floor(years * 365.25).astype("timedelta64[D]")


def draw_population(seed, patient_count, rates, effects=(), age_slope=0.06, death_rate=0.015, frailty=0):
    """Return events and patients. `rates` maps each code to its hazard per year at age 60.

    Log hazards rise by `age_slope` per year of age. `frailty` is the σ of a log-normal factor on all hazards.
    An effect (exposure, outcome, ratio) multiplies the hazard of the outcome, which is a later code in
    `rates` or "death", from the day of the exposure. An exposure is a code, or a tuple of codes that must
    occur in that order.
    """
    rng = np.random.default_rng(seed)
    age = rng.uniform(30, 85, patient_count)
    age_factors = np.exp(age_slope * (age - 60))
    frailties = np.random.default_rng([seed, 1]).lognormal(0, frailty, patient_count)
    onset_years = {}

    def get_exposure_years(codes):
        onsets = np.array([onset_years[code] for code in np.atleast_1d(codes)])
        return np.where((np.diff(onsets, axis=0) > 0).all(axis=0), onsets[-1], np.inf)

    def draw_onset_years(code, rate):
        """Draw the years from the start to `code`, by inverting its cumulative hazard."""
        hazard = rng.exponential(size=patient_count)
        for exposure, outcome, ratio in effects:
            if outcome == code:
                unexposed_years = np.minimum(get_exposure_years(exposure), _FOLLOW_UP_YEARS)
                unexposed = rate * age_factors * np.expm1(age_slope * unexposed_years) / age_slope
                hazard = np.where(hazard > unexposed, unexposed + (hazard - unexposed) / ratio, hazard)
        return np.log1p(hazard * age_slope / rate / age_factors) / age_slope

    for code, rate in (*rates.items(), ("death", death_rate)):
        onset_years[code] = draw_onset_years(code, rate * frailties)
    death_years = onset_years.pop("death")

    ids = np.char.add("p", np.arange(patient_count).astype(str))
    event_tables = []
    for code, years in onset_years.items():
        is_observed = years < np.minimum(death_years, _FOLLOW_UP_YEARS)
        dates = _convert_to_dates(years[is_observed])
        event_tables.append(pd.DataFrame({"patient_id": ids[is_observed], "date": dates, "code": code}))
    patients = pd.DataFrame(
        {
            "patient_id": ids,
            "sex": rng.choice(["M", "F"], patient_count),
            "birth_date": _convert_to_dates(-age),
            "death_date": pd.Series(_convert_to_dates(death_years)).where(death_years < _FOLLOW_UP_YEARS),
        }
    )
    return pd.concat(event_tables), patients
