"""Death as the last step of a trajectory, and as an outcome of adjusted risks."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, find_trajectories
from tests.analyses.trajectories.people import add_days_at_risk, build_tables, draw_edge_case_people
from tests.reference.eligibility import find_onsets
from tests.registries import assert_same_tables, build_registry, get_exclusion_counts

SETTINGS = {"quiet": True, "sweep": (), "stability_runs": 0, "null_runs": 0, "min_patients": 3}


def build_cohort_tables():
    """Return patients of whom the first two groups die on 2010-09-01, between the third and fourth visit."""
    events = build_registry((6, "250 410 428"), (7, "250 414 428 486"), (8, "250 410 428"), (9, "401 428"))
    patients = events[["patient_id"]].drop_duplicates()
    has_died = patients["patient_id"].str.match("pt[013]")
    return events, patients.assign(death_date=np.where(has_died, "2010-09-01", ""))


@pytest.mark.parametrize("cost", ["numbers", "hierarchy"])
def test_death_ends_trajectories_and_is_neither_a_visit_nor_a_disease(cost):
    result = find_trajectories(*build_cohort_tables(), death_step=True, cost=cost, **SETTINGS)
    assert get_exclusion_counts(result) == {"after_death": 7, "few_visits": 18}
    rows = result.trajectories.assign(path=result.trajectories["codes"].map(" ".join)).set_index("path")
    assert rows["patients"].to_dict() == {
        "250 428": 21,
        "250 410 428": 14,
        "250 428 death": 13,
        "250 414 428 death": 7,
        "250 410 428 death": 6,
    }
    assert list(rows["mean_days"]["250 428 death"]) == [200, 43]
    assert rows["cluster"]["250 414 428 death"] == rows["cluster"]["250 410 428 death"]
    assert rows["cluster"]["250 410 428"] != rows["cluster"]["250 410 428 death"]
    assert result.characteristics.set_index("characteristic")["upper_quartile"]["Distinct diseases"] == 3
    assert result.pairs.query("code_b == 'death'")["direction_p"].isna().all()
    assert result.mortality["trajectory"].tolist() == [1, 2]
    assert "death" not in result.disease_mortality["code"].tolist()
    assert result.predict(history=["250", "414", "428"]).next_diagnoses["code"][0] == "death"


def test_death_after_the_index_window_is_no_step():
    for days_after, expected_count in ((42, 0), (43, 13)):
        window = {"index": "428", "index_days_after": days_after}
        result = find_trajectories(*build_cohort_tables(), death_step=True, **window, **SETTINGS)
        assert result.prevalence.query("code == 'death'")["patients"].sum() == expected_count


def test_death_step_needs_deaths_and_an_unused_code():
    events, patients = build_cohort_tables()
    with pytest.raises(InputError, match="needs dates of death"):
        find_trajectories(events, death_step=True, **SETTINGS)
    with pytest.raises(InputError, match="which the events already have"):
        find_trajectories(events.replace("486", "Death"), patients, death_step=True, code_system="labels")


def test_deaths_and_time_at_risk_equal_the_reference_and_other_ratios_are_unchanged():
    people = add_days_at_risk(draw_edge_case_people(2))
    settings = SETTINGS | {"by_sex": False}
    risks = find_trajectories(*build_tables(people), death_step=True, **settings).relative_risks
    assert "death" not in risks["exposure"].tolist()
    death_rows = risks.query("outcome == 'death'")
    assert len(death_rows) == 4
    for row in death_rows.itertuples():
        days = Counter()
        deaths = Counter()
        for person in people:
            onsets = find_onsets(
                {"events": [event for event in person["events"] if event[0] >= person["birth"]]}
            )
            for day, _ in person["days"]:
                is_exposed = onsets.get(row.exposure, day) < day
                days[is_exposed] += 1
                deaths[is_exposed] += day == person["death"]
        assert (row.exposed_events, row.unexposed_events) == (deaths[True], deaths[False])
        assert (row.exposed_years, row.unexposed_years) == pytest.approx(
            np.divide([days[True], days[False]], 365.25)
        )
    columns = ["exposure", "outcome", "rr", "age_sex_rr"]
    expected = find_trajectories(*build_tables(people), **settings).relative_risks[columns]
    assert risks.query("outcome != 'death'")[columns].reset_index(drop=True).equals(expected)


def simulate_deaths(hazard_ratio, patient_count=6000):
    """Draw independent diseases over ten years. `hazard_ratio` multiplies the death rate after 428."""
    rng = np.random.default_rng(0)
    codes = np.array(["428", *map(str, range(520, 535))])
    onsets = rng.exponential(6000, (patient_count, len(codes)))
    baseline_days = rng.exponential(9000, patient_count)
    death_days = np.minimum(
        baseline_days, onsets[:, 0] + (baseline_days - onsets[:, 0]).clip(0) / hazard_ratio
    )
    patient, code = np.nonzero(onsets < np.minimum(death_days, 3650)[:, None])
    start = np.datetime64("2005-01-01")
    dates = start + onsets[patient, code].astype("timedelta64[D]")
    death_dates = pd.Series(start + death_days.astype("timedelta64[D]")).where(death_days < 3650)
    events = pd.DataFrame({"patient_id": patient, "date": dates, "code": codes[code]})
    return events, pd.DataFrame({"patient_id": np.arange(patient_count), "death_date": death_dates})


@pytest.mark.parametrize(("hazard_ratio", "expected_steps"), [(1, []), (3, [["428", "death"]])])
@pytest.mark.slow
def test_only_a_planted_step_to_death_survives_and_not_in_the_null_run(hazard_ratio, expected_steps):
    settings = SETTINGS | {"max_length": 2, "null_runs": 1}
    result = find_trajectories(*simulate_deaths(hazard_ratio), death_step=True, **settings)
    risks = result.relative_risks
    assert risks.query("survives")[["exposure", "outcome"]].to_numpy().tolist() == expected_steps
    [row] = risks.query("exposure == '428' and outcome == 'death'").itertuples()
    assert row.lower < hazard_ratio < row.upper
    assert not risks["directed"].any()
    assert result.null_run.query("finding == 'surviving steps'")["permuted"].tolist() == [0]


def test_executors_give_the_same_tables_and_a_report(spark, tmp_path):
    settings = SETTINGS | {"death_step": True, "holdout": 0.3, "max_length": 3}
    tables = simulate_deaths(3, 600)
    expected = find_trajectories(*tables, **settings)
    assert_same_tables(find_trajectories(*tables, executors="always", partitions=2, **settings), expected)
    expected.save(tmp_path / "out")
    assert "Death during follow-up was a last step" in (tmp_path / "out/report/index.html").read_text()
