"""Simulate antithrombotic prescriptions at ages 60 to 70 from 2008 to 2018, as in Lambert et al.

The drugs and their ATC codes are real, and the rates are synthetic. Months are counted from year 0.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from caretrail.arrays import Array


class _Drug(NamedTuple):
    """A drug, its sampling weights for long-term and short-term courses, and its ICD-10 indication."""

    code: str
    name: str
    long_term_weight: float
    short_term_weight: float
    indication: str


_DRUGS = [
    _Drug("B01AC06", "Aspirin", 56, 10, "I25"),
    _Drug("B01AC04", "Clopidogrel", 11, 3, "I70"),
    _Drug("B01AA12", "Fluindione", 10, 4, "I48"),
    _Drug("B01AB05", "Enoxaparin", 0.5, 44, "C50"),
    _Drug("B01AC30", "Platelet inhibitor combinations", 4, 1, "I21"),
    _Drug("B01AF01", "Rivaroxaban", 4, 5, "I48"),
    _Drug("B01AA03", "Warfarin", 3, 1, "I48"),
    _Drug("B01AF02", "Apixaban", 2.5, 1, "I48"),
    _Drug("B01AB10", "Tinzaparin", 0.7, 12, "C34"),
    _Drug("B01AE07", "Dabigatran", 1.5, 1, "I48"),
    _Drug("B01AA07", "Acenocoumarol", 1.5, 0.5, "I48"),
    _Drug("B01AX05", "Fondaparinux", 0.1, 9, "I80"),
    _Drug("B01AC24", "Ticagrelor", 0.8, 0.5, "I21"),
    _Drug("B01AC22", "Prasugrel", 0.6, 0.5, "I21"),
    _Drug("B01AB06", "Nadroparin", 0.1, 3, "C18"),
    _Drug("B01AB04", "Dalteparin", 0.1, 2, "C18"),
    _Drug("B01AB01", "Heparin", 0.1, 2, "N18"),
    _Drug("B01AC05", "Ticlopidine", 0.2, 0.1, "I63"),
    _Drug("B01AC07", "Dipyridamole", 0.2, 0.1, "I63"),
]
PLANTED = [{"code": drug.code, "name": drug.name} for drug in _DRUGS[:3]]
"""The most frequent long-term drugs, each of which is expected to dominate one cluster-trajectory."""
_ASPIRIN_INDEX = 0
_DUAL_THERAPY_INDICES = (1, 12, 13)  # Clopidogrel, ticagrelor and prasugrel are often combined with aspirin.
_FIRST_AGE, _LAST_AGE = 60, 70
_FIRST_YEAR, _LAST_YEAR = 2008, 2018
_STOP_MONTH = (_LAST_YEAR + 1) * 12
_INDICATION_PREVALENCE = 0.35
_COMORBIDITY_PREVALENCES = {"E11": 0.22, "I10": 0.08, "F32": 0.03}


def build_drug_table(drug_count: int) -> pa.Table:
    """Return the code and name of `drug_count` drugs. Those after the antithrombotics are fictitious."""
    rows = [{"code": drug.code, "name": drug.name} for drug in _DRUGS[:drug_count]]
    for number in range(len(_DRUGS) + 1, drug_count + 1):
        rows.append({"code": f"X{number:04}", "name": f"Drug {number}"})
    return pa.Table.from_pylist(rows)


def _build_dates(months: Array, day_offsets: Array | int) -> Array:
    month_starts = (months - 1970 * 12).astype("datetime64[M]").astype("datetime64[D]")
    return month_starts + np.asarray(day_offsets, "timedelta64[D]")


def _simulate_courses(
    entry_month: Array, exit_month: Array, drug_count: int, rng: np.random.Generator
) -> tuple[Array, ...]:
    """Return each course's patient, drug, start month and duration in months. `exit_month` is exclusive.

    Course `i` is the main course of patient `i`. The courses are not yet clipped to follow-up.
    """
    patient_count = len(entry_month)
    patients = np.arange(patient_count)
    long_term_weights = np.array([drug.long_term_weight for drug in _DRUGS[:drug_count]], float)
    short_term_weights = np.array([drug.short_term_weight for drug in _DRUGS[:drug_count]], float)

    def draw_drugs(weights: Array, count: int) -> Array:
        return rng.choice(len(weights), count, p=weights / weights.sum())

    is_long_term = rng.random(patient_count) < 0.78
    long_term_drug = draw_drugs(long_term_weights, patient_count)
    main_drug = np.where(is_long_term, long_term_drug, draw_drugs(short_term_weights, patient_count))
    is_prevalent = is_long_term & (rng.random(patient_count) < 0.6)
    start = np.where(is_prevalent, entry_month, rng.integers(entry_month, exit_month - 1))
    long_duration = 6 + rng.exponential(130, patient_count).astype(int)
    duration = np.where(is_long_term, long_duration, rng.integers(2, 5, patient_count))

    # `switch`, `dual`, `short` and `extra` hold the patient index of every course of that type.
    switch = np.flatnonzero(is_long_term & (rng.random(patient_count) < 0.5))
    is_dual_candidate = np.isin(main_drug, _DUAL_THERAPY_INDICES) & is_long_term
    dual = np.flatnonzero(is_dual_candidate & (rng.random(patient_count) < 0.55))
    short = np.repeat(patients, rng.poisson((exit_month - entry_month) / 110))
    courses = [
        (patients, main_drug, start, duration),
        (switch, draw_drugs(long_term_weights, len(switch)), (start + duration)[switch], exit_month[switch]),
        (dual, np.full(len(dual), _ASPIRIN_INDEX), start[dual], rng.integers(6, 40, len(dual))),
    ]
    short_drug = draw_drugs(short_term_weights, len(short))
    short_start = rng.integers(entry_month[short], exit_month[short])
    courses.append((short, short_drug, short_start, rng.geometric(0.6, len(short))))
    if drug_count > len(_DRUGS):
        extra = np.repeat(patients, 2 + rng.poisson(5, patient_count))
        extra_drug = len(_DRUGS) + draw_drugs(1 / np.arange(6, 6 + drug_count - len(_DRUGS)), len(extra))
        extra_start = rng.integers(entry_month[extra], exit_month[extra]) - 12
        courses.append((extra, extra_drug, extra_start, rng.integers(13, 90, len(extra))))
    return tuple(map(np.concatenate, zip(*courses, strict=True)))


def _simulate_illnesses(
    ids: pa.Array, main_drug: Array, start_month: Array, is_female: Array, rng: np.random.Generator
) -> pa.Table:
    """Draw the main drug's indication and the comorbidities, with onsets up to 3 years before the course."""
    prevalences = np.array([_INDICATION_PREVALENCE, *_COMORBIDITY_PREVALENCES.values()])
    illness, patient = np.nonzero(rng.random((len(prevalences), len(ids))) < prevalences[:, None])
    codes_by_drug = np.array([[drug.indication, *_COMORBIDITY_PREVALENCES] for drug in _DRUGS])
    codes = codes_by_drug[main_drug[patient], illness]
    codes[~is_female[patient] & (codes == "C50")] = "C61"  # Men get prostate cancer instead of breast cancer.
    dates = _build_dates(start_month[patient] - rng.integers(0, 36, len(patient)), 0)
    return pa.table({"patient_id": ids.take(patient), "date": dates, "code": codes})


def simulate_prescriptions(ids: pa.Array, rng: np.random.Generator, drug_count: int) -> dict[str, pa.Table]:
    """Return the tables `events`, with a row per monthly dispensing, `patients` and `illnesses`."""
    patient_count = len(ids)
    birth_month_range = ((_FIRST_YEAR - _LAST_AGE - 1) * 12 + 5, (_LAST_YEAR - _FIRST_AGE + 1) * 12 - 5)
    birth_month = rng.integers(*birth_month_range, patient_count)
    entry_month = np.maximum(birth_month + 12 * _FIRST_AGE + 1, _FIRST_YEAR * 12)
    death_month = entry_month + 3 + rng.exponential(650, patient_count).astype(int)
    exit_month = np.minimum(np.minimum(birth_month + 12 * (_LAST_AGE + 1), _STOP_MONTH), death_month)
    patient, drug, start_month, duration = _simulate_courses(entry_month, exit_month, drug_count, rng)

    clipped_start = np.maximum(start_month, entry_month[patient])
    clipped_stop = np.minimum(start_month + duration, exit_month[patient])
    course = np.repeat(np.arange(len(patient)), np.maximum(clipped_stop - clipped_start, 0))
    month_offset = np.arange(len(course)) - np.searchsorted(course, course)
    adherence = rng.beta(7, 1.5, len(patient))
    is_dispensed = (month_offset < 2) | (rng.random(len(course)) < adherence[course])
    course = course[is_dispensed]
    dates = _build_dates(clipped_start[course] + month_offset[is_dispensed], rng.integers(0, 28, len(course)))
    order = np.argsort(dates, kind="stable")
    course = course[order]
    drug_codes = build_drug_table(drug_count)["code"].take(drug[course])
    events = pa.table({"patient_id": ids.take(patient[course]), "date": dates[order], "code": drug_codes})

    main_drug = drug[:patient_count]
    is_short_term = np.array([entry.short_term_weight > 3 * entry.long_term_weight for entry in _DRUGS])
    is_female = rng.random(patient_count) < np.where(is_short_term[main_drug], 0.58, 0.34)
    patients = {
        "patient_id": ids,
        "sex": pa.array(["M", "F"]).take(is_female.astype(int)),
        "birth_date": _build_dates(birth_month, rng.integers(0, 28, patient_count)),
        "death_date": pa.array(_build_dates(death_month, 0), mask=death_month >= _STOP_MONTH),
    }
    illnesses = _simulate_illnesses(ids, main_drug, start_month, is_female, rng)
    return {"events": events, "patients": pa.table(patients), "illnesses": illnesses}
