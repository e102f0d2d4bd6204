"""Eligibility, follow-up windows and index dates, against a reference that decides one day at a time."""

from collections import Counter
from datetime import date

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, check, compare, find_trajectories
from tests.analyses.trajectories.people import (
    SPAN,
    add_days_at_risk,
    add_periods_and_covariate,
    build_tables,
    draw_edge_case_people,
)
from tests.reference import eligibility as reference
from tests.registries import assert_same_tables, build_registry, get_exclusion_counts

SETTINGS = {"quiet": True, "sweep": (), "stability_runs": 0, "null_runs": 0, "min_patients": 2}
RULE_SETS = {
    "ages": {"min_age": 60, "max_age": 63},
    "calendar": {"eligible_from": date(2011, 2, 4), "eligible_until": date(2012, 12, 5), "smoking": "no"},
    "observation": {"prior_observation_days": 10},
    "diagnoses": {"require_diagnoses": ["428.0", "250"], "exclude_diagnoses": ["599", "366"]},
}


def draw_people(seed, size):
    people = add_periods_and_covariate(draw_edge_case_people(seed, size))
    rng = np.random.default_rng(seed)
    for person in people:
        person["events"] = [
            (day, code + rng.choice([".0", ".0", ".22"]) if code == "428" else code)
            for day, code in person["events"]
        ]
    return add_days_at_risk(people)


def run_study(people, rules, **settings):
    settings |= {name: value for name, value in rules.items() if name != "smoking"}
    if "smoking" in rules:
        settings["where"] = f"smoking == {rules['smoking']}"
    return find_trajectories(*build_tables(people), by_sex=False, zeros_kept=True, **SETTINGS | settings)


def get_prevalence(result):
    return result.prevalence.groupby("code")["patients"].sum().to_dict()


def get_cohort_size(result):
    return result.run["cohort_flow"][-1]["patients"]


@pytest.fixture(scope="module")
def people():
    return draw_people(1, 120)


@pytest.mark.parametrize("name", RULE_SETS)
@pytest.mark.slow
def test_histories_flow_and_time_at_risk_equal_the_reference(people, name):
    rules = RULE_SETS[name]
    result = run_study(people, rules, min_visits=1, partitions=3)

    def find_first_violation(person, day):
        if not reference.is_enrolled(person, day):
            return "outside_follow_up"
        return next(iter(reference.list_violations(person, day, rules, SPAN)), None)

    excluded_rows = Counter()
    prevalence = Counter()
    for person in people:
        onsets = reference.find_onsets(person)
        prevalent_codes = {code for code, day in onsets.items() if find_first_violation(person, day)}
        prevalence.update(onsets.keys() - prevalent_codes)
        for day, code in person["events"]:
            step = find_first_violation(person, day) or (code[:3] in prevalent_codes and "prevalent")
            excluded_rows.update([step] if step else [])
    assert get_exclusion_counts(result) == excluded_rows
    assert get_prevalence(result) == prevalence

    eligible_days = [
        {day for day, _ in person["days"] if not reference.list_violations(person, day, rules, SPAN)}
        for person in people
    ]
    population = result.run["at_risk"]
    assert population["person_days"] == sum(map(len, eligible_days))
    assert population["patients"] == sum(map(bool, eligible_days))
    observed_count = sum(bool(person["days"]) for person in people)
    assert population["left_out"]["ineligible"] == observed_count - population["patients"]
    # An exposure may precede the eligible time, and an outcome must begin in it.
    assert len(result.relative_risks)
    for row in result.relative_risks.itertuples():
        event_count = 0
        for person, days in zip(people, eligible_days, strict=True):
            events = [(day, code) for day, code in person["events"] if day >= person["birth"]]
            onsets = reference.find_onsets({"events": events})
            if onsets.get(row.outcome) in days:
                event_count += onsets.get(row.exposure, date.max) < onsets[row.outcome]
        assert row.exposed_events == event_count


@pytest.mark.parametrize("name", RULE_SETS)
def test_rules_apply_at_the_first_index_diagnosis(people, name):
    rules = RULE_SETS[name]
    result = run_study(people, rules, index="427-428")
    excluded_patients = Counter()
    prevalence = Counter()
    followed_years = []
    for person in people:
        onsets = reference.find_onsets(person)
        index_day = min(onsets.get("427", date.max), onsets.get("428", date.max))
        if index_day == date.max:
            excluded_patients["no_index"] += 1
        elif index_day not in dict(person["days"]):
            excluded_patients["index_outside_follow_up"] += 1
        elif steps := reference.list_violations(person, index_day, rules, SPAN, at_index=True):
            excluded_patients[steps[0] if steps[0] == "where_0" else f"{steps[0]}_at_index"] += 1
        else:
            prevalence.update(code for code, day in onsets.items() if reference.is_enrolled(person, day))
            followed_years.append(sum(day >= index_day for day, _ in person["days"]) / 365.25)
    assert get_exclusion_counts(result, "patients") == excluded_patients
    assert get_prevalence(result) == prevalence
    row = result.characteristics.set_index("characteristic").loc["Years of follow-up from the index date"]
    assert row["median"] == round(np.quantile(followed_years, 0.5, method="inverted_cdf"), 1)


def test_follow_up_window_selects_the_diagnoses_and_earlier_ones_are_prevalent():
    events = build_registry((12, "250 401 410 428 250+486 584 599 820 038"))  # from 2010-01-01 to 2012-03-11
    result = find_trajectories(events, follow_up_start=2011, follow_up_end=2011, **SETTINGS)
    assert result.trajectories["codes"].map(list).tolist() == [["486", "584", "599", "820"]]
    assert result.diagnosis_years["year"].tolist() == [2011]
    assert get_exclusion_counts(result) == {"outside_follow_up": 60, "prevalent": 12}
    labels = [step["label"] for step in result.run["cohort_flow"]]
    assert "Diagnoses outside follow-up (from 2011-01-01 until 2011-12-31)" in labels
    patients = events[["patient_id"]].drop_duplicates().assign(start_date=2011, end_date=2011)
    assert find_trajectories(events, patients, **SETTINGS).trajectories.equals(result.trajectories)


def test_coarse_date_is_in_follow_up_if_its_period_overlaps_it():
    events = build_registry((12, "250 401 410")).assign(date=["2009-01-01", "2010-01-01", "2011-01-01"] * 12)
    settings = {"follow_up_start": "2010-06-01", "date_resolution": "year", "min_visits": 1}
    assert get_prevalence(find_trajectories(events, **settings, **SETTINGS)) == {"401": 12, "410": 12}


def test_visit_filter_counts_no_date_after_the_index_date():
    events = build_registry((10, "428"), (11, "428 401 250 486"), (12, "401 250 428"))
    assert get_cohort_size(find_trajectories(events, index="428", **SETTINGS)) == 33
    result = find_trajectories(events, index="428", min_visits=3, index_days_before=0, **SETTINGS)
    assert get_exclusion_counts(result, "patients") == {"few_visits_at_index": 21}


@pytest.mark.parametrize(
    ("settings", "is_tested"),
    [
        ({}, True),
        ({"index_days_before": 200, "index_days_after": 200}, True),
        ({"index_days_before": 0}, False),
        ({"index_days_after": 0}, False),
        ({"prior_observation_days": 50}, False),
    ],
)
def test_direction_that_the_design_favours_is_not_tested(settings, is_tested):
    events = build_registry((60, "401 428"), (30, "038 428 401"), (20, "038 428 250 486"))
    pairs = find_trajectories(events, index="428", **settings, **SETTINGS).pairs
    pairs = pairs.set_index(["code_a", "code_b"])
    assert pairs["direction"]["401", "428"] == ("a_first" if is_tested else "none")
    assert pd.isna(pairs["direction_p"]["401", "428"]) != is_tested
    if settings.get("index_days_after") != 0:
        assert pairs["direction"]["250", "486"] == "a_first"


def test_both_orders_of_an_untested_pair_are_clustered():
    events = build_registry((10, "401 428"), (60, "428 401"))
    for settings, expected in (({}, [True, False]), ({"index_days_before": 100}, [True, True])):
        result = find_trajectories(events, index="428", **settings, **SETTINGS)
        assert result.trajectories["cluster"].notna().tolist() == expected


@pytest.fixture(scope="module")
def column_tables():
    events = build_registry((8, "250 401 410"))
    columns = {
        "smoking": ["yes", "Yes", "no", "", "TRUE", "no", "yes", "1"],
        "Body mass": ["30", "29,9", "35.5", "41", "NA", "18", "30.0", "31"],
        "region": ["north", "East ", "south", "north", "", "south", "west", "west"],
    }
    patients = pd.DataFrame({"patient_id": events["patient_id"].unique(), **columns})
    conflicting_row = patients.tail(1).assign(smoking="no")
    return events, pd.concat([patients, conflicting_row])


@pytest.mark.parametrize(
    ("where", "expected_size"),
    [
        ("smoking == yes", 4),
        ("smoking != yes", 2),
        ("body_mass>=30, body_mass < 41", 4),
        (["region = 'north' | east", "smoking == yes"], 2),
        ("region != north|south", 3),
    ],
)
def test_conditions_select_patients_with_known_matching_values(column_tables, where, expected_size):
    result = find_trajectories(*column_tables, where=where, covariates="region", **SETTINGS)
    assert get_cohort_size(result) == result.run["at_risk"]["patients"] == expected_size


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"where": "__import__('os').getcwd()"}, "should be a column"),
        ({"where": "smoking == yes and region == north"}, "should be a column"),
        ({"where": "region > north"}, "one number after >"),
        ({"where": "region > 3"}, "is not a number"),
        ({"where": "county == north"}, "names 'county', and no table has that column"),
        ({"where": "region != nort"}, "no patient has the value 'nort'"),
        ({"where": "patient_id == pt0-1"}, "cannot have another role"),
        ({"where": "body_mass > 99"}, "empty after excluding patients not known to meet body_mass > 99"),
        ({"min_age": 65}, "need dates of birth"),
        ({"min_age": 65, "max_age": 64}, "must not exceed"),
        ({"eligible_from": 2012, "eligible_until": 2011}, "must not exceed"),
        ({"require_diagnoses": "250.1"}, "'250.1', which matches none"),
        ({"require_diagnoses": "250|"}, "no empty code"),
        ({"exclude_diagnoses": "410-401"}, "exclude_diagnoses .* not an ascending range"),
    ],
)
def test_check_rejects_invalid_rules(column_tables, settings, message):
    with pytest.raises(InputError, match=message):
        check(*column_tables, quiet=True, **settings)


def test_secondary_and_supplementary_diagnoses_decide_eligibility():
    events = build_registry((5, "250+V45.1 401 410"), (6, "250+585.6 401 410"), (7, "250+585.3 401 410"))
    events["rank"] = np.where(events["code"].str.contains(".", regex=False), 2, 1)
    result = find_trajectories(events, exclude_diagnoses="V45.1,585.5-585.9", **SETTINGS)
    assert get_cohort_size(result) == 7


@pytest.mark.parametrize(
    ("histories", "entries", "expected_size"),
    [
        (("C10AA05 A10BA02", "C10AA01 A10BA02"), "c10aa05", 13),
        (("asthma gout", "eczema gout"), "Asthma", 13),
        (("428.0 250.00", "I10 E11.9"), "I50", 13),
        (("428.0 250.00", "I10 E11.9"), "428.0,I10", 7),
    ],
)
def test_entries_match_in_each_code_system(histories, entries, expected_size):
    events = build_registry((5, histories[0]), (6, histories[1]), (7, histories[1].split()[1]))
    settings = SETTINGS | {"min_visits": 1, "adjust": False}
    result = find_trajectories(events, exclude_diagnoses=entries, **settings)
    assert get_cohort_size(result) == expected_size


@pytest.mark.slow
def test_subcode_rule_keeps_its_patients_in_the_null_run_on_executors_and_in_a_replication(spark, people):
    rules = {"require_diagnoses": ["428.22"], "min_age": 1, "smoking": "no"}
    result = run_study(people, rules, min_visits=1, null_runs=1)
    assert result.run["null_run_error"] is None
    distributed = run_study(people, rules, min_visits=1, null_runs=1, executors="always", partitions=2)
    assert_same_tables(distributed, result)
    replication = compare(result, *build_tables(people), zeros_kept=True, quiet=True)
    assert replication.run["strata"]["all"]["other_patients"] == get_cohort_size(result)


def simulate_visits(seed, patient_count, rate_ratio):
    """Draw visits with several codes. `rate_ratio` multiplies the probability of 428 after 410."""
    rng = np.random.default_rng(seed)
    codes = np.array(["410", "428", "250", "162", *map(str, range(520, 536))])
    days = np.cumsum(rng.geometric(1 / 200, (patient_count, 40)), axis=1)
    probabilities = np.full((*days.shape, len(codes)), 0.04)
    probabilities[..., 2] = 0.15
    samples = rng.random(probabilities.shape)
    has_exposure = samples[..., 0] < probabilities[..., 0]
    probabilities[..., 1] *= np.where(np.cumsum(has_exposure, axis=1) > has_exposure, rate_ratio, 1)
    patient, visit, code = np.nonzero((samples < probabilities) & (days < 3650)[..., None])
    dates = np.datetime64("2005-01-01") + days[patient, visit].astype("timedelta64[D]")
    events = pd.DataFrame({"patient_id": patient, "date": dates, "code": codes[code]})
    return events, pd.DataFrame({"patient_id": np.arange(patient_count), "end_date": 2014})


@pytest.mark.parametrize(("rate_ratio", "expected_steps"), [(1, []), (3, [["410", "428"]])])
@pytest.mark.slow
def test_diagnosis_rules_create_no_link_and_keep_a_planted_one(rate_ratio, expected_steps):
    rules = {"require_diagnoses": "250", "exclude_diagnoses": "162"}
    result = find_trajectories(*simulate_visits(0, 8000, rate_ratio), max_length=2, **rules, **SETTINGS)
    risks = result.relative_risks
    assert risks.query("survives")[["exposure", "outcome"]].to_numpy().tolist() == expected_steps
    [row] = risks.query("exposure == '410' and outcome == '428'").itertuples()
    assert row.lower < rate_ratio < row.upper
    assert not {"250", "162"} & set(result.prevalence["code"])


def test_public_registries_give_the_expected_cohorts(shared_data):
    settings = SETTINGS | {"min_patients": 300, "max_length": 2, "adjust": False}
    directory = shared_data / "synpuf_17x10k"
    tables = next(directory.glob("*Inpatient*")), next(directory.glob("*Beneficiary*"))
    result = find_trajectories(*tables, diagnoses="all", index="428", index_days_before=0, **settings)
    assert get_cohort_size(result) == 17_662
    pairs = result.pairs.query("code_a == '401' and code_b == '428'")
    assert pairs["direction"].tolist() == ["none", "none"]
    result = find_trajectories(*tables, follow_up_start=2009, follow_up_end=2009, **settings)
    assert result.diagnosis_years["year"].tolist() == [2009]
    result = find_trajectories(shared_data / "omop_eunomia_gibleed", **settings)
    assert result.run["cohort_flow"][0]["patients"] == 2694
