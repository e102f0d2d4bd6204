"""Generators of prescriptions and drug counts, for tests of `track_clusters`."""

import numpy as np
import pandas as pd

from tests.registries import DAY

_DRUG_CODES = ["B01AC06", "B01AC04", "B01AA12", "B01AB05", "N02BE01"]


def draw_drug_counts(seed, patient_count, drug_count=4, max_count=5):
    """Draw skewed, sparse [patient, drug] counts, with many duplicate rows and no row of zeros."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, max_count + 1, (patient_count, drug_count))
    counts *= rng.random(counts.shape) < 0.9 / np.arange(2, drug_count + 2)
    counts[np.arange(patient_count), rng.integers(0, drug_count, patient_count)] += 1
    return counts


def draw_prescriptions(seed, patient_count=250):
    """Draw events and patients, with leap-day births, deaths, duplicate rows and a drug outside class B01."""
    rng = np.random.default_rng(seed)
    birth_dates = np.datetime64("1946-01-01") + rng.integers(0, 2500, patient_count) * DAY
    birth_dates[:3] = np.datetime64("1948-02-29")
    is_alive = rng.random(patient_count) >= 0.2
    death_dates = np.datetime64("2009-01-01") + rng.integers(0, 2600, patient_count) * DAY
    death_dates[is_alive] = np.datetime64("NaT", "D")
    ids = [f"pt{number:04}" for number in range(patient_count)]
    sexes = rng.choice(["M", "F", ""], patient_count, p=[0.5, 0.4, 0.1])
    patients = pd.DataFrame({"patient_id": ids, "sex": sexes})
    rows = []
    for patient_id in ids:
        main_code = rng.choice(_DRUG_CODES[:3], p=[0.5, 0.3, 0.2])
        start_day = rng.integers(0, 900)
        for day in start_day + rng.integers(0, 1250, rng.integers(1, 30)):
            code = main_code if rng.random() < 0.8 else rng.choice(_DRUG_CODES)
            rows.append((patient_id, np.datetime64("2008-01-01") + day * DAY, code))
    events = pd.DataFrame(rows + rows[:20], columns=["patient_id", "date", "code"]).astype({"code": str})
    return events, patients.assign(birth_date=birth_dates, death_date=death_dates)


def build_counted_events(*groups):
    """Build an events table with a `count` column from (patient_count, {age: {code: count}}) pairs."""
    rows = []
    for group_index, (patient_count, counts_by_age) in enumerate(groups):
        history = [(age, *item) for age, counts in counts_by_age.items() for item in counts.items()]
        for number in range(patient_count):
            rows += [(f"pt{group_index}-{number}", *event) for event in history]
    return pd.DataFrame(rows, columns=["patient_id", "age", "code", "count"])


def get_cluster_sets(labels):
    """Return the set of row indices of each cluster, to compare clusterings regardless of numbering."""
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)}


def read_lambert_counts(shared_data, age):
    return pd.read_csv(shared_data / "lambert_simulated" / f"pres_{age}.csv", sep=";")
