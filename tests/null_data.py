"""Generators of drug counts and categorical columns, with and without structure."""

import numpy as np
import pandas as pd

DRUG_COUNT = 8
_RATES = 1 / np.arange(1, DRUG_COUNT + 1)


def _draw_sparse(rng, shape):
    return (rng.random(shape) < 0.3 * _RATES[: shape[2]]) * rng.integers(1, 13, shape)


def _draw_chronic(rng, shape):
    """Draw independent drugs, each of which a patient takes at every age or at none."""
    return (rng.random(shape[1:]) < 0.3 * _RATES) * rng.binomial(12, 0.8, shape)


def _draw_frailty(rng, shape):
    """Draw fixed proportions of drugs, with a total rate that varies between patients."""
    return rng.poisson(rng.gamma(1, 3, (*shape[:2], 1)) * _RATES)


def _draw_partial_years(rng, shape):
    """Draw independent drugs, observed for a random part of each year. Neither null model is exact here."""
    return rng.poisson(12 * rng.random((*shape[:2], 1)) * (rng.random(shape) < 0.4 * _RATES))


NULL_COUNTS = {
    "poisson": lambda rng, shape: rng.poisson(2, shape),
    "sparse": _draw_sparse,
    "very sparse": lambda rng, shape: _draw_sparse(rng, shape) * (rng.random(shape) < 0.3),
    "overdispersed": lambda rng, shape: rng.negative_binomial(0.5, 0.2, shape),
    "two drugs": lambda rng, shape: rng.negative_binomial(2, 0.3, (*shape[:2], 2)),
    "frailty": _draw_frailty,
    "partial years": _draw_partial_years,
    "chronic": _draw_chronic,
}
"""Each returns [age, patient, drug] counts. All but `chronic` are also independent between ages."""


def draw_planted_counts(rng, shape):
    """Draw four groups of patients, constant over ages, each with a distinct pair of drugs plus noise."""
    group = rng.integers(0, DRUG_COUNT // 2, shape[1])
    return rng.poisson(0.3 + 2 * (np.arange(DRUG_COUNT) // 2 == group[:, None]), shape)


def convert_to_events(counts):
    """Convert [age, patient, drug] counts to an events table with a `count` column, from age 60."""
    age, patient, drug = np.nonzero(counts)
    columns = {"patient_id": patient, "age": 60 + age, "code": drug, "count": counts[age, patient, drug]}
    return pd.DataFrame(columns).astype({"patient_id": str, "code": str})


def _build_column_sampler(*level_shares):
    def draw_table(rng, patient_count):
        columns = [rng.choice(len(shares), patient_count, p=shares) for shares in level_shares]
        return pd.DataFrame(np.transpose(columns)).add_prefix("c")

    return draw_table


NULL_COLUMNS = {
    "two binary": _build_column_sampler([0.5, 0.5], [0.3, 0.7]),
    "mixed": _build_column_sampler([0.5, 0.5], [0.7, 0.25, 0.05], [0.1] * 10, [0.8, 0.2], [0.15, 0.85]),
    "rare findings": _build_column_sampler(*[[0.99, 0.01]] * 4),
    "thirty columns": _build_column_sampler(*[[0.6, 0.4]] * 30),
}


def draw_planted_columns(rng, patient_count, column_count=6):
    """Draw two latent classes, in which each finding has a probability of 0.3 or 0.7."""
    probability = rng.choice([0.3, 0.7], (patient_count, 1))
    return pd.DataFrame(rng.random((patient_count, column_count)) < probability).astype(int).add_prefix("c")
