"""Simulated registries with an index disease, in which each disease's onset is a Poisson process."""

import numpy as np
import pandas as pd

from caretrail import find_trajectories

INDEX_CODE = "428"
CODES = ["250", "272", "401", "414", "427", "486", "491", "496", "584", "585", "599", "715"]
SETTINGS = {
    "index": INDEX_CODE,
    "min_visits": 1,
    "max_length": 3,
    "adjust": False,
    "null_runs": 0,
    "stability_runs": 0,
    "sweep": "none",
    "follow_up_start": "2000-01-01",
    "follow_up_end": "2009-12-31",
    "quiet": True,
}
FIRST_DAY = 10_957  # 2000-01-01
DAY_COUNT = 3653


def convert_days(days):
    return pd.to_datetime(days, unit="D")


def draw_cohort(seed, patient_count, ratios=None, index_rate=0.04, disease_rate=0.04, codes=CODES):
    """Return events and patients over ten years. Rates are by year, and depend on sex, age and smoking.

    `ratios` multiply the hazard of a code, or of "death", from the index diagnosis on.
    """
    generator = np.random.default_rng(seed)
    is_male, is_smoker, is_older = generator.random((3, patient_count)) < 0.5
    frailty = 1.3**is_male * 2.0**is_older / 1.7

    def draw_onsets(rate, index_days=np.inf, ratio=1):
        days = generator.exponential(365.25 / (rate * frailty))
        return np.minimum(days, index_days) + np.maximum(days - index_days, 0) / ratio

    ratios = ratios or {}
    index_days = draw_onsets(index_rate)
    death_days = draw_onsets(0.02, index_days, ratios.get("death", 1))
    onsets = {code: draw_onsets(disease_rate, index_days, ratios.get(code, 1)) for code in codes}
    ids = np.array([f"p{number}" for number in range(patient_count)])
    frames = []
    for code, days in (onsets | {INDEX_CODE: index_days}).items():
        is_observed = days < np.minimum(death_days, DAY_COUNT)
        dates = convert_days(FIRST_DAY + days[is_observed].astype(int))
        frames.append(pd.DataFrame({"patient_id": ids[is_observed], "date": dates, "code": code}))
    patients = pd.DataFrame(
        {
            "patient_id": ids,
            "sex": np.where(is_male, "M", "F"),
            "birth_date": np.where(is_older, "1930-05-17", "1945-09-02"),
            "death_date": convert_days(FIRST_DAY + np.where(death_days < DAY_COUNT, death_days // 1, np.nan)),
            "smoking": np.where(is_smoker, "current", "never"),
            "bmi": generator.normal(27, 4, patient_count).round(1),
        }
    )
    return pd.concat(frames, ignore_index=True), patients


def run_study(events, patients, **settings):
    return find_trajectories(events, patients, **SETTINGS | settings)


def get_pooled_outcomes(result):
    return result.index_outcomes.query("stratum == 'all'").set_index("outcome")
