"""Generators of tables with a row per patient, for tests of `find_subtypes`."""

import numpy as np
import pandas as pd

import caretrail

SPLIT_COLUMNS = ["sex", "stage", "site", "tremor", "rigidity"]


def draw_patients(seed, patient_count):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "patient_id": [f"P{number:06}" for number in rng.permutation(patient_count)],
            "sex": rng.choice(["male", "female"], patient_count),
            "stage": rng.choice([1, 1.5, 2], patient_count, p=[0.7, 0.25, 0.05]),
            "site": rng.choice(["arm", "leg", "head, neck"], patient_count, p=[0.8, 0.17, 0.03]),
            "tremor": rng.choice(["yes", "no"], patient_count, p=[0.8, 0.2]),
            "rigidity": (rng.random(patient_count) < 0.85).astype(int),
            "age": rng.normal(60, 10, patient_count).round(1),
            "months": rng.lognormal(1, 1, patient_count).round(2),
        }
    )


def run_subtype_analysis(table, **settings):
    return caretrail.find_subtypes(table, **{"columns": SPLIT_COLUMNS, "quiet": True} | settings)
