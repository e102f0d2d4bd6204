"""The join of events and patients: unlisted patients, reformatted ids and conflicting dates."""

import pandas as pd
import pytest

from caretrail import InputError, check, find_subphenotypes, find_trajectories, simulate, track_clusters
from tests.prescriptions import draw_prescriptions
from tests.registries import assert_same_tables, get_exclusion_counts

SETTINGS = {"by_sex": False, "quiet": True, "stability_runs": 0, "sweep": ()}
FOLLOW_UP = {"follow_up_start": 2004, "follow_up_end": 2011}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    files = simulate(3000, tmp_path_factory.mktemp("registry"))
    return pd.read_csv(files.events, dtype=str), pd.read_csv(files.patients, dtype=str)


def test_unlisted_patients_are_excluded_and_counted(registry):
    events, patients = registry
    listed_patients = patients[::2]
    actual = find_trajectories(events, listed_patients, **SETTINGS, **FOLLOW_UP)
    expected = find_trajectories(
        events[events["patient_id"].isin(listed_patients["patient_id"])],
        listed_patients,
        **SETTINGS,
        **FOLLOW_UP,
    )
    assert get_exclusion_counts(actual, "patients")["unlisted"] == 1500
    assert actual.run["at_risk"]["left_out"]["unlisted"] == 1500
    for name in ("characteristics", "mortality", "relative_risks", "trajectories"):
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name])


def test_unlisted_patients_are_excluded_from_tracking():
    prescriptions, patients = draw_prescriptions(0)
    result = track_clusters(prescriptions, patients[::2], quiet=True)
    unlisted_ids = set(prescriptions["patient_id"]) - set(patients["patient_id"][::2])
    assert get_exclusion_counts(result, "patients")["unlisted"] == len(unlisted_ids)
    assert not unlisted_ids & set(result.memberships["patient_id"])


@pytest.mark.parametrize(
    ("event_format", "patient_format"),
    [("{:04}", "{}"), ("{}", "{:04}"), ("ab{}", "AB{}"), ("{}0", "{}0.0"), ("{:04}", "{}.0")],
)
def test_ids_that_differ_only_in_format_are_rejected(registry, tmp_path, event_format, patient_format):
    events, patients = (
        table.assign(patient_id=table["patient_id"].str[1:].astype(int).map(id_format.format))
        for table, id_format in zip(registry, (event_format, patient_format), strict=True)
    )
    events.to_csv(tmp_path / "events.csv", index=False)
    for run_analysis in (check, find_trajectories):
        with pytest.raises(InputError, match=r"events\.csv, line \d+.*only by leading zeros.*--exact-ids"):
            run_analysis(tmp_path / "events.csv", patients, partitions=7, **SETTINGS)


def test_similar_ids_are_distinct_if_both_are_listed_or_exact_ids_is_set():
    events = pd.DataFrame({"patient_id": ["007", "7"], "date": "2010-01-01", "code": "428"})
    settings = SETTINGS | {"min_visits": 1}
    assert find_trajectories(events, events[["patient_id"]], **settings).run["strata"]["all"]["patients"] == 2
    result = find_trajectories(events, events[["patient_id"]][:1], exact_ids=True, **settings)
    assert get_exclusion_counts(result, "patients") == {"unlisted": 1}


def test_reformatted_ids_in_illnesses_and_outcomes_are_rejected():
    prescriptions, patients = draw_prescriptions(0)
    illnesses = patients[["patient_id"]].assign(code="I50")
    illnesses.loc[::2, "patient_id"] += ".0"
    with pytest.raises(InputError, match="only by leading zeros"):
        track_clusters(prescriptions, patients, illnesses, quiet=True)
    stays = pd.DataFrame({"patient_id": ["01", "10"], "hour": 23.5, "shock": [0, 1]})
    with pytest.raises(InputError, match="only by leading zeros"):
        find_subphenotypes(stays, pd.DataFrame({"patient_id": [1, 10], "died": [0, 1]}), quiet=True)


def test_patients_with_two_dates_of_death_are_reported(registry):
    events, patients = registry
    deceased_patients = patients.dropna(subset="death_date")
    conflicting = pd.concat([patients, deceased_patients[:100].assign(death_date="2030-01-01")])
    result = find_trajectories(events, conflicting, **SETTINGS)
    assert "Patients with two dates of death: 100." in result.summary()
    assert "Patients with two dates of death: 100." in repr(check(events, conflicting, **SETTINGS))
    assert result.run["at_risk"]["left_out"]["two_deaths"] == 100
    assert "Two dates of death" in set(result.characteristics["characteristic"])


def test_repeated_or_empty_date_of_death_is_no_conflict(registry):
    events, patients = registry
    repeated = pd.concat([patients, patients, patients.assign(death_date=None)])
    assert_same_tables(*(find_trajectories(events, table, **SETTINGS) for table in (repeated, patients)))


def test_patients_with_two_dates_of_death_are_excluded_from_tracking():
    prescriptions, patients = draw_prescriptions(0)
    prescribed = patients[patients["patient_id"].isin(prescriptions["patient_id"])][:6]
    deaths = [prescribed.assign(death_date=date) for date in ("2030-01-01", "2031-01-01")]
    result = track_clusters(prescriptions, pd.concat([patients, *deaths]), quiet=True)
    assert get_exclusion_counts(result, "patients")["two_deaths"] == 6
