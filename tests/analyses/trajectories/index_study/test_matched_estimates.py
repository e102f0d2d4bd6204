"""The index study against a naive transcription, on a registry with gaps in enrolment and many ties."""

import numpy as np
import pandas as pd
import pytest

from caretrail.execution.thresholds import MIN_SPARK_SIZES, Workload
from caretrail.kernels.matched_sets import sample_risk_sets
from tests.analyses.trajectories.index_study.cohorts import (
    CODES,
    DAY_COUNT,
    FIRST_DAY,
    convert_days,
    draw_cohort,
    get_pooled_outcomes,
    run_study,
)
from tests.reference import index_study as reference
from tests.registries import assert_same_tables

pytestmark = pytest.mark.slow
INDEX_CODES = ["427", "428"]
MAX_DAYS = 2000
SETTINGS = {
    "index": "427-428",
    "index_days_after": MAX_DAYS,
    "comparators": 3,
    "covariates": "smoking",
    "baseline_columns": "bmi",
    "adjust": None,
    "date_resolution": "day",
    "min_patients": 5,
}


def convert_dates(dates):
    return (pd.to_datetime(dates) - pd.Timestamp(0)).dt.days


@pytest.fixture(scope="module")
def tables():
    events, patients = draw_cohort(1, 900, {"584": 3, "death": 2}, disease_rate=0.1, codes=CODES[4:10])
    events["date"] = convert_days(convert_dates(events["date"]) // 60 * 60)
    patients["death_date"] = convert_days(convert_dates(patients["death_date"]) // 60 * 60)
    generator = np.random.default_rng(0)
    patients.loc[generator.random(len(patients)) < 0.1, "bmi"] = np.nan
    patients.loc[patients.index % 50 == 0, "smoking"] = "former"  # cells too small for complete sets
    patients.loc[patients.index % 50 == 1, "birth_date"] = [f"{1900 + year}-03-04" for year in range(18)]
    bounds = FIRST_DAY + np.sort(generator.integers(0, DAY_COUNT // 2 - 1, (len(patients), 3)) * 2)
    last_days = np.full(len(patients), FIRST_DAY + DAY_COUNT - 1)
    periods = [
        patients.assign(start_date=convert_days(starts), end_date=convert_days(ends))
        for starts, ends in (((bounds[:, 0] + FIRST_DAY) // 2, bounds[:, 1]), (bounds[:, 2] + 2, last_days))
    ]
    return events, pd.concat(periods, ignore_index=True)


@pytest.fixture(scope="module")
def patients(tables):
    events, rows = tables
    events = events.assign(day=convert_dates(events["date"]))
    rows = rows.assign(
        **{name: convert_dates(rows[f"{name}_date"]) for name in ("start", "end", "death", "birth")}
    )
    patients = {}
    for row in rows.itertuples():
        patient = patients.setdefault(row.patient_id, {"periods": [], "onsets": {}, "row": row})
        patient["periods"].append((row.start, row.end))
        patient["death"] = None if np.isnan(row.death) else row.death
        patient["cell"] = (row.sex, row.birth_date[:4], row.smoking)
    for row in events.itertuples():
        patients[row.patient_id]["onsets"][row.code] = row.day
    return patients


@pytest.fixture(scope="module")
def study(tables):
    return run_study(*tables, **SETTINGS)


def list_members(study, stratum):
    rows = study.matched_sets
    rows = rows if stratum == "all" else rows[rows["stratum"] == stratum]
    return list(zip(rows["index_patient_id"], rows["patient_id"], strict=True))


def test_comparators_are_drawn_from_the_risk_set(study, patients):
    risk_sets = reference.list_risk_sets(patients, INDEX_CODES)
    comparators = study.matched_sets.query("not is_index").groupby("index_patient_id")["patient_id"].agg(list)
    assert set(comparators.index) == {index_id for index_id, risk_set in risk_sets.items() if risk_set}
    for index_id, ids in comparators.items():
        assert set(ids) <= risk_sets[index_id]
        assert len(set(ids)) == len(ids) == min(3, len(risk_sets[index_id]))
    metadata = study.run["index_study"]
    assert metadata["left_out"]["unmatched"] == len(risk_sets) - len(comparators) > 0
    assert metadata["incomplete_sets"] == (comparators.map(len) < 3).sum() > 0
    assert metadata["distinct_comparators"] == comparators.explode().nunique()
    diagnosed_count = sum(
        reference.get_index_day(patient, INDEX_CODES) < np.inf for patient in patients.values()
    )
    assert metadata["diagnosed"] == diagnosed_count == len(comparators) + sum(metadata["left_out"].values())


@pytest.mark.parametrize("stratum", ["all", "female"])
def test_hazard_ratios_equal_statsmodels(study, patients, stratum):
    outcomes = study.index_outcomes.query("stratum == @stratum")
    sequences = study.index_sequences.query("stratum == @stratum and 0 < hr < 1e9")[:3]
    assert set(outcomes["outcome"]) == {*CODES[5:10], "death"}
    assert len(sequences) == 3
    cases = [
        (row, row.outcome if row.outcome == "death" else (row.outcome,)) for row in outcomes.itertuples()
    ]
    for actual, outcome in cases + [(row, tuple(row.codes)) for row in sequences.itertuples()]:
        members = list_members(study, stratum)
        rows = reference.build_survival_rows(patients, members, INDEX_CODES, outcome, MAX_DAYS)
        arms = rows.groupby("is_index")["event"]
        assert [actual.comparator_events, actual.index_events] == arms.sum().tolist()
        if hasattr(actual, "outcome") and outcome != "death":
            assert [actual.comparators, actual.index_patients] == arms.size().tolist()
        assert (np.log(actual.hr), actual.model_se) == pytest.approx(reference.fit_cox(rows), abs=1e-6)
        assert actual.se >= actual.model_se - 1e-12


def test_table_1_equals_pandas(study, patients):
    members = study.matched_sets
    rows = pd.DataFrame([patients[patient_id]["row"] for patient_id in members["patient_id"]])
    days = convert_dates(members["index_date"])
    pairs = [(patients[patient_id], day) for patient_id, day in zip(members["patient_id"], days, strict=True)]
    starts = [max(first for first, _ in patient["periods"] if first <= day) for patient, day in pairs]
    expected_columns = {
        ("Age, in years", ""): (days - rows["birth"]) / 365.25,
        ("Years of prior observation", ""): (days - starts) / 365.25,
        ("Years of follow-up", ""): (convert_dates(members["end_date"]) - days) / 365.25,
        ("bmi", ""): rows["bmi"],
        ("Women", ""): rows["sex"] == "F",
        ("smoking", "never"): rows["smoking"] == "never",
        ("Calendar year", "2005 to 2009"): pd.to_datetime(members["index_date"]).dt.year >= 2005,
        ("Disease at baseline", "486"): pd.Series(
            [p["onsets"].get("486", np.inf) <= day for p, day in pairs]
        ),
    }
    table = study.index_characteristics.query("stratum == 'all'").fillna({"level": ""})
    table = table.set_index(["characteristic", "level"])
    for key, values in expected_columns.items():
        arms = values.groupby(members["is_index"])
        comparator_mean, index_mean = arms.mean()
        variances = arms.var(ddof=0 if values.dtype == bool else 1)
        expected = [index_mean, comparator_mean, (index_mean - comparator_mean) / variances.mean() ** 0.5]
        assert table.loc[key, ["index_mean", "comparator_mean", "smd"]].tolist() == pytest.approx(
            expected, abs=1e-3
        )
    assert table.loc[("bmi", ""), "index_sd"] == pytest.approx(rows["bmi"][members["is_index"]].std())


def test_results_do_not_depend_on_row_order_or_partitions(tables, study):
    shuffled = [table.sample(frac=1, random_state=0) for table in tables]
    actual = run_study(*shuffled, **SETTINGS, partitions=5)
    assert_same_tables(actual, study)
    assert actual.run["index_study"] == study.run["index_study"]


def test_executors_give_the_same_tables(tables, study, spark, monkeypatch):
    monkeypatch.setitem(MIN_SPARK_SIZES, Workload.DIAGNOSES, 0)
    assert_same_tables(run_study(*tables, **SETTINGS), study)


def test_seed_changes_only_the_comparators(tables, study):
    other = run_study(*tables, **SETTINGS, seed=1)
    assert not other.matched_sets["patient_id"].equals(study.matched_sets["patient_id"])
    assert get_pooled_outcomes(other)["index_events"].equals(get_pooled_outcomes(study)["index_events"])


def test_each_open_interval_is_equally_likely():
    generator = np.random.default_rng(0)
    starts = generator.integers(0, 10, 40)
    stops = starts + generator.integers(1, 10, 40)
    times = np.repeat([3, 8, 12], 4000)
    uniform_samples = generator.random((len(times), 2))
    samples = sample_risk_sets(starts, stops, starts.argsort(), stops.argsort(), times, uniform_samples)
    for time in (3, 8, 12):
        is_open = (starts <= time) & (time < stops)
        counts = np.bincount(samples[times == time].ravel(), minlength=40)
        assert counts == pytest.approx(8000 * is_open / is_open.sum(), rel=0.2)
