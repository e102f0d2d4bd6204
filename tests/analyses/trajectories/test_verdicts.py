"""Each verdict appears on planted data, and is absent on null data and with permuted codes."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from caretrail import InputError, compare, find_trajectories
from caretrail.analyses.trajectories import null_run
from caretrail.analyses.trajectories.cohort import sampling
from caretrail.analyses.trajectories.cohort.random_draws import draw_uniform
from caretrail.analyses.trajectories.risks import design, steps
from tests.pages import wait_until_loaded
from tests.populations import draw_population

SETTINGS = {
    "quiet": True,
    "by_sex": False,
    "sweep": (),
    "stability_runs": 3,
    "max_length": 3,
    "min_visits": 1,
}
CODES = "038 153 250 285 366 401 410 428 486 518 585 599 715 820".split()
RATES = dict(zip(CODES, np.tile([0.03, 0.01], 7), strict=True))
# 250 → 410 → 428 is two overlapping pairs. In 038 → 486 → 518, the first step triples the last again.
LINKS = [
    ("250", "410", 3),
    ("410", "428", 3),
    ("038", "486", 3),
    ("486", "518", 2),
    (("038", "486"), "518", 3),
]


def analyse_population(seed, links):
    return find_trajectories(*draw_population(seed, 20_000, RATES, links, frailty=0.8), **SETTINGS)


@pytest.fixture(scope="module")
def planted_result():
    return analyse_population(0, LINKS)


@pytest.fixture(scope="module")
def null_result():
    return analyse_population(1, [])


@pytest.mark.slow
def test_null_data_gives_many_unadjusted_findings_and_no_positive_verdict(null_result):
    assert null_result.pairs["significant"].all()
    assert (null_result.pairs["direction"] != "none").sum() > 20
    assert (null_result.relative_risks["age_sex_lower"] > 1).all()
    assert null_result.cluster_stability["resampled"].max() > 0.75
    assert not null_result.relative_risks["survives"].any()
    assert set(null_result.pairs["adjusted_direction"]) == {"none"}
    assert not null_result.trajectories["supported"].any()
    assert set(null_result.cluster_stability["verdict"]) == {"unsupported"}
    assert "No step survives adjustment" in null_result.summary()


@pytest.mark.slow
def test_planted_steps_survive_in_their_own_direction(planted_result):
    directed = planted_result.relative_risks.query("directed")
    expected = {("250", "410"), ("410", "428"), ("038", "486"), ("486", "518"), ("038", "518")}
    assert set(zip(directed["exposure"], directed["outcome"], strict=True)) >= expected
    pairs = planted_result.pairs.set_index(["code_a", "code_b"])
    assert set(pairs.loc[sorted(expected), "adjusted_direction"]) == {"a_first"}


@pytest.mark.slow
def test_trajectory_is_supported_exactly_when_each_step_survives(planted_result):
    surviving = planted_result.relative_risks.query("survives")
    surviving_steps = set(zip(surviving["exposure"], surviving["outcome"], strict=True))
    trajectories = planted_result.trajectories
    expected = [surviving_steps.issuperset(pairwise(codes)) for codes in trajectories["codes"]]
    assert trajectories["supported"].tolist() == expected
    clusters = planted_result.clusters.merge(planted_result.cluster_stability).sort_values("cluster")
    expected_shares = trajectories.groupby("cluster")["supported"].mean()
    assert clusters["supported_share"].tolist() == expected_shares.tolist()
    assert ((clusters["verdict"] == "unsupported") == (clusters["supported_share"] == 0)).all()


@pytest.mark.slow
def test_last_step_distinguishes_a_three_step_pattern_from_overlapping_pairs(planted_result):
    rows = planted_result.last_steps.merge(planted_result.trajectories)
    rows = rows.set_index(rows["codes"].map(" ".join))
    assert rows.loc["038 486 518", "raised"]
    assert rows.loc["038 486 518", "rr"] == pytest.approx(3, rel=0.15)
    assert not rows.loc["250 410 428", "raised"]
    assert rows.loc["250 410 428", "rr"] == pytest.approx(1, rel=0.1)


def test_null_run_counts_are_reported_with_real_counts(planted_result, tmp_path, visit):
    rows = planted_result.null_run.set_index("finding")
    assert rows.loc["surviving steps", "real"] == planted_result.relative_risks["survives"].sum() >= 5
    assert rows.loc["supported trajectories", "real"] == planted_result.trajectories["supported"].sum()
    assert rows["permuted"].tolist()[1:] == [0, 0, 0]
    assert rows.loc["significant pairs", "permuted"] > 20
    expected = ["surviving", "steps", str(rows.loc["surviving steps", "real"]), "0"]
    assert expected in [line.split() for line in planted_result.summary().splitlines()]
    planted_result.save(tmp_path)
    page = visit(tmp_path)
    assert expected in [line.split()[-4:] for line in page.inner_text("#null-run").splitlines()]
    assert f"0 surviving steps (against {expected[2]})" in page.inner_text("#findings")
    assert "significant pairs are not evidence" in page.inner_text("#findings")
    page.fill("#search", "038, 486, 518")
    assert "supported" in wait_until_loaded(page).inner_text("#trajectories-rows")


@pytest.fixture
def permuted_events(monkeypatch):
    """Collect the rows that each null run analyses."""
    frames = []
    select_cohort = null_run.select_cohort

    def select_and_record(registry, rules, executor):
        codes = np.array([category.code for category in registry.mappings.categories])
        for arrays in registry.partitions.iter_data():
            diagnoses, _ = rules.decode_partition(arrays)
            ids = diagnoses.ids.take(diagnoses.patient)
            dates = diagnoses.day.astype("datetime64[D]")
            frames.append(pd.DataFrame({"patient_id": ids, "date": dates, "code": codes[diagnoses.code]}))
        return select_cohort(registry, rules, executor)

    monkeypatch.setattr(null_run, "select_cohort", select_and_record)
    return frames


@pytest.mark.slow
def test_permutation_keeps_visits_and_each_cells_codes_in_any_order_of_rows(permuted_events):
    events, patients = draw_population(0, 6000, RATES)
    is_male = events["patient_id"].isin(patients.query("sex == 'M'")["patient_id"])
    events = events[is_male | (events["code"] != "153")].query("code != '250' or date >= '2010'")

    def run_permuted(table, **settings):
        permuted_events.clear()
        find_trajectories(table, patients, **SETTINGS | {"stability_runs": 0} | settings)
        rows = pd.concat(permuted_events).astype({"patient_id": str})
        return rows.sort_values(list(rows), ignore_index=True)

    permuted = run_permuted(events)
    assert Counter(zip(permuted["patient_id"], permuted["date"], strict=True)) == Counter(
        zip(events["patient_id"], events["date"], strict=True)
    )
    assert set(permuted.merge(patients).query("code == '153'")["sex"]) == {"M"}
    assert permuted.query("code == '250'")["date"].min().year == 2010
    ratios = permuted["code"].value_counts() / events["code"].value_counts()
    assert ratios.tolist() == pytest.approx([1] * len(CODES), abs=0.15)
    assert len(permuted.merge(events)) < 0.2 * len(events)
    repeated_rows = pd.concat([events, events[:500]]).sample(frac=1, random_state=0)
    repartitioned = run_permuted(repeated_rows, partitions=5).drop_duplicates(ignore_index=True)
    assert repartitioned.equals(permuted.drop_duplicates(ignore_index=True))
    assert not run_permuted(events, seed=1).equals(permuted)


@pytest.mark.slow
def test_null_run_that_has_surviving_steps_equals_an_analysis_of_its_rows(permuted_events, monkeypatch):
    """Adjust only for age and sex, so that frailty makes some steps survive."""
    monkeypatch.setattr(null_run, "has_significant_adjusted_step", lambda *_: True)
    monkeypatch.setattr(steps, "_combine_tests", lambda estimates: np.array(estimates["age_sex"]["log10_p"]))
    events, patients = draw_population(0, 3000, RATES, frailty=1.5)
    settings = SETTINGS | {"threshold": 10}
    events = events[events["code"].isin(CODES[:4])]
    actual = find_trajectories(events, patients, **settings).null_run["permuted"].tolist()
    expected = find_trajectories(pd.concat(permuted_events), patients, **settings).null_run["real"].tolist()
    assert actual == expected
    assert min(actual[1:]) > 0


def test_null_run_sample_retains_enough_of_the_cohort():
    assert sampling.get_sample_share(10_000_000, 2_000_000) == 1
    assert sampling.get_sample_share(100_000_000, 5_000_000) == 0.04
    assert sampling.get_sample_share(100_000_000, 200_000) == 0.25
    assert sampling.get_sample_share(100_000_000, 149) == 1


@pytest.mark.slow
def test_null_run_of_a_large_registry_equals_that_of_a_run_on_its_sample(monkeypatch, tmp_path):
    events, patients = draw_population(0, 12_000, RATES, LINKS, frailty=0.5)
    periods = [("2000-01-01", "2006-06-30"), ("2008-01-01", "2020-12-31")]
    patients = pd.concat([patients.assign(start_date=start, end_date=end) for start, end in periods])
    patients["region"] = np.where(patients["patient_id"].astype(str).str[-1] < "5", "north", "south")
    settings = SETTINGS | {"covariates": "region", "partitions": 3}
    monkeypatch.setattr(sampling, "MAX_UNSAMPLED_DIAGNOSES", len(events) - 1)
    monkeypatch.setattr(sampling, "SAMPLE_DIAGNOSES", len(events) / 2)
    monkeypatch.setattr(sampling, "MIN_SAMPLE_COHORT_SIZE", 1000)
    actual = find_trajectories(events, patients, **settings | {"min_patients": 40}, out=tmp_path / "out")

    ids = pa.array(patients["patient_id"].astype(str).to_numpy(), pa.large_string())
    sample = patients[draw_uniform(ids, 1, np.zeros(1, int))[:, 0] < 0.5]
    sample_events = events[events["patient_id"].isin(sample["patient_id"])]
    expected = find_trajectories(sample_events, sample, **settings | {"min_patients": 20})
    assert expected.run["null_run_share"] == 1
    assert actual.run["null_run_share"] == 0.5
    pd.testing.assert_frame_equal(actual.null_run, expected.null_run)
    step_counts = actual.null_run.query("finding == 'surviving steps'")
    real_count, permuted_count = step_counts[["real", "permuted"]].iloc[0]
    assert real_count >= 2
    assert permuted_count == 0
    row = ["surviving", "steps", str(actual.relative_risks["survives"].sum()), str(real_count), "0"]
    assert row in [line.split() for line in actual.summary().splitlines()]
    assert "a random 50.0% of the patients" in (tmp_path / "out/report/index.html").read_text()


def test_null_run_over_a_limit_does_not_fail_the_real_run(monkeypatch, events):
    def raise_limit_error(*_):
        raise InputError("There are too many steps.")

    monkeypatch.setattr(null_run, "select_cohort", raise_limit_error)
    result = find_trajectories(events, quiet=True)
    assert result.null_run.empty
    assert "There is no null run" in result.summary()


def test_null_run_checks_the_pair_limit_on_the_permuted_codes(monkeypatch):
    rows = [
        (patient, f"{2001 + visit}-03-{1 + patient % 28:02}", CODES[2 * (patient % 4) + visit // 2])
        for patient in range(800)
        for visit in range(4)
    ]
    monkeypatch.setattr(design, "_MAX_PAIRS_PER_STRATUM", 16)  # 8 real ordered pairs, and 32 permuted
    result = find_trajectories(pd.DataFrame(rows, columns=["patient_id", "date", "code"]), quiet=True)
    assert len(result.relative_risks) == 8
    assert result.null_run.empty
    assert "over 16 ordered pairs" in result.summary()


@pytest.mark.slow
def test_findings_replicate_only_between_planted_registries(null_result, planted_result):
    between_nulls = compare(null_result, analyse_population(2, []))
    assert set(between_nulls.replicated_pairs["verdict"]) == {"unsupported"}
    assert between_nulls.replicated_pairs["direction_verdict"].isna().all()
    assert set(between_nulls.replicated_clusters["verdict"]) == {"unsupported"}
    assert between_nulls.replicated_risks.empty
    against_null = compare(planted_result, null_result)
    between_planted = compare(planted_result, analyse_population(3, LINKS))
    for name in ("replicated_pairs", "replicated_risks", "replicated_clusters"):
        assert "replicated" not in set(against_null.tables[name]["verdict"])
        assert "replicated" in set(between_planted.tables[name]["verdict"])
    assert "replicated" in set(between_planted.replicated_pairs["direction_verdict"])


def test_delphi_has_positive_verdicts_only_before_permutation(shared_data):
    tables = (shared_data / "delphi_synthetic" / f"{name}.csv.gz" for name in ("events", "patients"))
    result = find_trajectories(*tables, max_length=2, sweep=(), stability_runs=2, quiet=True)
    infarction_steps = result.relative_risks.query("exposure == 'I21' and outcome == 'I25'")
    assert infarction_steps["directed"].tolist() == [True] * 2
    totals = result.null_run.groupby("finding")[["real", "permuted"]].sum()
    for finding in ("surviving steps", "stable clusters"):
        assert totals.loc[finding, "permuted"] < 0.01 * totals.loc[finding, "real"]
