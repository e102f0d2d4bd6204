"""`run_refresh`: change detection, cluster ids, the page of changes, failures and locking."""

import os
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from caretrail import CaretrailError, InputError, find_trajectories, load, run_refresh
from caretrail.analyses.trajectories import pipeline
from caretrail.clustering.identity import assign_persistent_ids
from caretrail.refresh.lock import acquire_lock
from caretrail.storage.path import StoragePath
from tests.patients import draw_patients
from tests.prescriptions import draw_prescriptions
from tests.reference import trajectories as reference
from tests.registries import assert_same_tables, build_registry, draw_registry, read_directory_files
from tests.series import draw_series

SETTINGS = {"min_patients": 3, "quiet": True, "by_sex": False}
HEART_CODES = ("401", "410", "428")

# Arguments: the test's directory, "kill" or "disk-full", and the method and path suffix at which to fail.
FAILING_REFRESH_PROGRAM = """
import errno, os, signal, sys
from caretrail import run_refresh
from caretrail.storage.path import StoragePath

directory, failure, method_name, path_suffix = sys.argv[1:]
original_method = getattr(StoragePath, method_name)

def call_or_fail(self, *target):
    if str(target[0] if target else self).endswith(path_suffix):
        if failure == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(errno.ENOSPC, "No space left on device")
    return original_method(self, *target)

setattr(StoragePath, method_name, call_or_fail)
run_refresh(f"{directory}/events.csv", out=f"{directory}/out", min_patients=3, by_sex=False)
"""


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def refresh_events(tmp_path, output_directory):
    """A function that writes any `events`, refreshes, and returns the new version or None."""

    def write_and_refresh(events=None, **settings):
        if events is not None:
            events.to_csv(tmp_path / "events.csv", index=False)
        outcome = run_refresh(tmp_path / "events.csv", out=output_directory, **SETTINGS | settings)
        assert outcome.folder == str(find_latest_version(output_directory))
        return load(outcome.folder) if outcome.is_new else None

    return write_and_refresh


def find_latest_version(output_directory):
    return output_directory / (output_directory / "LATEST").read_text().strip()


def list_version_names(output_directory):
    return sorted(path.name for path in output_directory.iterdir() if path.is_dir())


def get_cluster_ids(result):
    """Return the cluster id of each clustered trajectory, by its tuple of codes."""
    rows = result.trajectories.dropna(subset="cluster")
    return dict(zip(rows["codes"].map(tuple), rows["cluster"], strict=True))


def edit_events(events, seed):
    """Remove some patients, correct some codes, and add some patients."""
    removed_ids = events["patient_id"].unique()[seed::12]
    retained = events[~events["patient_id"].isin(removed_ids)].copy()
    retained.iloc[seed::40, retained.columns.get_loc("code")] = "486"
    added = draw_registry(seed, 40)
    return pd.concat([retained, added.assign(patient_id=f"new{seed}" + added["patient_id"])])


def compute_mean_distances(codes, cluster_ids):
    """Return the mean DTW distance from the trajectory `codes` to the members of each cluster."""
    numbers = list(map(int, codes))
    distances = [reference.compute_dtw(numbers, list(map(int, member))) for member in cluster_ids]
    return pd.Series(distances).groupby(list(cluster_ids.values())).mean()


def write_omop_tables(events, directory):
    conditions = {
        "PERSON_ID": events["patient_id"],
        "CONDITION_START_DATE": events["date"],
        "CONDITION_SOURCE_VALUE": events["code"],
        "CONDITION_CONCEPT_ID": "9000" + events["code"],
    }
    people = {
        "PERSON_ID": events["patient_id"],
        "GENDER_CONCEPT_ID": events["sex"].map({"M": "8507", "F": "8532"}),
    }
    directory.mkdir()
    pd.DataFrame(conditions).to_csv(directory / "CONDITION_OCCURRENCE.csv.gz", index=False)
    pd.DataFrame(people).drop_duplicates().to_csv(directory / "PERSON.csv.gz", index=False)


def test_first_version_equals_a_single_run_and_unchanged_input_is_not_parsed(
    refresh_events, events, monkeypatch
):
    first = refresh_events(events)
    assert_same_tables(first, find_trajectories(events, **SETTINGS).combine_with(first.others["changes"]))
    monkeypatch.delattr(pipeline, "read_diagnosis_registry")
    assert refresh_events(events, partitions=3) is None  # the file is rewritten, so its mtime is later


def test_edit_that_preserves_file_size_and_mtime_is_detected(refresh_events, events, tmp_path):
    refresh_events(events)
    file = tmp_path / "events.csv"
    stat = file.stat()
    file.write_text(file.read_text().replace(",428,", ",427,", 1))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert refresh_events()


@pytest.mark.slow
def test_counts_equal_a_fresh_run_and_new_trajectories_join_clusters_by_mean_distance(refresh_events, events):
    previous_ids = get_cluster_ids(refresh_events(events))
    max_id = max(previous_ids.values())
    for seed in (1, 2, 3):
        events = edit_events(events, seed)
        result = refresh_events(events)
        fresh = find_trajectories(events, **SETTINGS)
        pd.testing.assert_frame_equal(result.pairs, fresh.pairs)
        pd.testing.assert_frame_equal(result.trajectories.iloc[:, :5], fresh.trajectories.iloc[:, :5])

        actual_ids = get_cluster_ids(result)
        expected_ids = {codes: previous_ids[codes] for codes in actual_ids if codes in previous_ids}
        assert 0 < len(expected_ids) < min(len(actual_ids), len(previous_ids))
        newly_clustered = [codes for codes in actual_ids if codes not in previous_ids]
        for codes in newly_clustered:
            mean_distances = compute_mean_distances(codes, expected_ids)
            if mean_distances.min() < 1500:
                expected_ids[codes] = mean_distances.idxmin()
            else:
                max_id += 1
                expected_ids[codes] = max_id
        assert actual_ids == expected_ids

        new_rows = result.changes.query("kind == 'trajectory' and change == 'new'")
        reported_as_new = set(new_rows["codes"].str.split(" > ").map(tuple)) & set(actual_ids)
        assert reported_as_new
        assert reported_as_new <= set(newly_clustered)
        expected_ari = adjusted_rand_score(list(actual_ids.values()), list(get_cluster_ids(fresh).values()))
        assert result.run["drift"]["all"]["ari"] == pytest.approx(expected_ari)
        previous_ids = actual_ids


@pytest.mark.slow
def test_rebuild_or_new_settings_recluster_without_reusing_ids(refresh_events):
    heart = (9, "401 410 428")
    kidney = (7, "584 585 599")
    lung = (20, "188 197 198")
    first_ids = get_cluster_ids(refresh_events(build_registry(heart, kidney)))
    refresh_events(build_registry(heart, (7, "038 041 042")))
    rebuilt = refresh_events(build_registry(lung, heart, kidney), rebuild=True)
    rebuilt_ids = get_cluster_ids(rebuilt)
    assert rebuilt_ids[HEART_CODES] == first_ids[HEART_CODES] == 1
    min_new_id = min(rebuilt_ids["188", "197", "198"], rebuilt_ids["584", "585", "599"])
    assert min_new_id > max(first_ids.values()) + 1
    assert "clustered from scratch, on request" in rebuilt.others["changes"].summary()
    assert set(rebuilt.patient_clusters["cluster"]) == set(rebuilt_ids.values())
    assert len(set(get_cluster_ids(refresh_events(threshold=1e7)).values())) == 1


def test_each_id_is_assigned_once_to_the_largest_overlap():
    previous_ids = pd.Series([5, 5, 5, 5, 9, 9], list("abcdef"))
    labels = pd.Series([2, 1, 1, 1, 3, 4], list("abcdeg"))
    assert assign_persistent_ids(previous_ids, labels, labels, 12) == ({1: 5, 3: 9, 2: 12, 4: 13}, 14)


def test_changes_page_shows_differences_of_rounded_sizes(refresh_events, output_directory, browser):
    refresh_events(build_registry((20, "401 410 428"), (9, "584 585 599"), (6, "038 041 042")))
    assert refresh_events(build_registry((23, "401 410 428"), (11, "584 585 599"), (13, "188 197 198")))
    report_directory = find_latest_version(output_directory) / "report"
    changes = pd.read_csv(report_directory / "changes" / "clusters.csv", dtype=str, na_filter=False)
    assert changes[["change", "by"]].to_numpy().tolist() == [["grew", "5"], ["new", ""]]
    page = browser.new_page()
    page.goto((report_directory / "index.html").as_uri())
    assert "drift" in page.inner_text("main")
    page.click("text=What changed")
    page.fill("#search", "trajectory")
    assert page.locator("#list tbody tr td:first-child").all_inner_texts() == ["new"]  # the lost one had 6
    assert "188 > 197 > 198" in page.inner_text("#list")


@pytest.mark.slow
def test_smaller_input_is_refused_until_shrinkage_is_accepted(refresh_events, events, output_directory):
    refresh_events(events)
    expected_files = read_directory_files(output_directory)
    with pytest.raises(InputError, match=r"50% smaller.*--accept-shrinkage"):
        refresh_events(events[: len(events) // 2])
    assert read_directory_files(output_directory) == expected_files
    assert refresh_events(accept_shrinkage=True)
    assert refresh_events() is None


@pytest.mark.slow
def test_pruning_runs_only_on_request_and_preserves_user_files(refresh_events, events, output_directory):
    for seed in range(3):
        refresh_events(edit_events(events, seed))
    first_name, _, third_name = list_version_names(output_directory)
    (output_directory / first_name / "notes.txt").write_text("user data")
    refresh_events(keep=1)
    assert list_version_names(output_directory) == [first_name, third_name]
    assert list(read_directory_files(output_directory / first_name)) == ["notes.txt"]
    (output_directory / "thesis.docx").write_text("user data")
    with pytest.raises(InputError, match="not part of a refresh"):
        refresh_events()


@pytest.mark.slow
def test_kill_or_full_disk_at_any_stage_leaves_the_latest_version_intact(
    refresh_events, events, tmp_path, output_directory
):
    refresh_events(events)
    (first_name,) = list_version_names(output_directory)
    expected_files = read_directory_files(output_directory / first_name)
    expected_latest = (output_directory / "LATEST").read_text()
    edit_events(events, 1).to_csv(tmp_path / "events.csv", index=False)
    for failure, method_name, path_suffix in [
        ("kill", "open_for_writing", "0-0.parquet"),
        ("disk-full", "open_for_writing", "trajectories.parquet"),
        ("kill", "move_to", "Z/tables/pairs.parquet"),
        ("disk-full", "open_for_writing", "LATEST"),
        ("kill", "move_to", "LATEST"),
    ]:
        command = [sys.executable, "-c", FAILING_REFRESH_PROGRAM, tmp_path, failure, method_name, path_suffix]
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        if failure == "kill":
            assert process.returncode == -signal.SIGKILL, process.stderr
        else:
            assert process.returncode == 1, process.stderr
            assert "No space left on device" in process.stderr  # any other exception also exits with 1
        assert read_directory_files(output_directory / first_name) == expected_files
        assert (output_directory / "LATEST").read_text() == expected_latest
    result = refresh_events(wait_minutes=0)
    assert result.others["changes"].run["earlier"] == first_name
    assert all(load(output_directory / name) for name in list_version_names(output_directory))


@pytest.mark.slow
def test_concurrent_refreshes_wait_for_the_lock(refresh_events, events, tmp_path, output_directory):
    events.to_csv(tmp_path / "events.csv", index=False)
    results = []
    threads = [threading.Thread(target=lambda: results.append(refresh_events())) for _ in range(2)]
    with acquire_lock(StoragePath.from_path(output_directory), 0):
        with pytest.raises(CaretrailError, match="Another refresh"):
            refresh_events(wait_minutes=0)
        for thread in threads:
            thread.start()
        time.sleep(1)
        assert not results
    for thread in threads:
        thread.join()
    assert sorted(result is None for result in results) == [False, True]
    assert len(list_version_names(output_directory)) == 1


@pytest.mark.slow
def test_study_of_several_analyses_reports_only_the_changed_cluster(tmp_path, events):
    prescriptions, people = draw_prescriptions(0)
    clinic = draw_patients(0, 200)
    series = draw_series(0, 400)
    tables = {"events": events, "drugs": prescriptions, "people": people, "series": series, "clinic": clinic}
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    study_file = tmp_path / "study.toml"
    study_file.write_text(
        'events = "events.csv"\nout = "out"\nquiet = true\n[trajectories]\nmin_patients = 3\n'
        '[tracking]\nevents = "drugs.csv"\npatients = "people.csv"\nmax_age = 62\n'
        '[seasonal]\nseries = "series.csv"\noutcome = "cases"\nweather = "temp"\nmap_sample = 0\n'
        '[subtypes]\ntable = "clinic.csv"\ncolumns = "sex,tremor"\n[refresh]\nkeep = 5'
    )
    first = load(run_refresh(config=study_file).folder)
    assert not run_refresh(config=study_file).is_new

    smallest = first.subtypes.iloc[-1]
    added = draw_patients(1, 300).assign(sex=smallest["sex"], tremor=smallest["tremor"], patient_id=None)
    pd.concat([clinic, added]).to_csv(tmp_path / "clinic.csv", index=False)
    second = load(run_refresh(config=study_file).folder)
    changed = second.cluster_ids.query("size != earlier_size")
    assert changed[["analysis", "id", "cluster"]].to_numpy().tolist() == [["subtypes", 4, 1]]
    assert set(second.cluster_ids["analysis"]) == {"trajectories", "tracking", "seasonal", "subtypes"}
    assert second.memberships.equals(first.memberships)


@pytest.mark.slow
def test_removed_or_added_omop_table_is_detected(tmp_path, events, output_directory):
    write_omop_tables(events, tmp_path / "cdm")
    events_file = tmp_path / "cdm" / "CONDITION_OCCURRENCE.csv.gz"
    person_file = tmp_path / "cdm" / "PERSON.csv.gz"
    settings = {"out": output_directory, "min_patients": 3, "quiet": True}
    run_refresh(events_file, **settings)
    backup_file = person_file.rename(tmp_path / "backup")
    with pytest.raises(InputError, match="The patients table of trajectories is 100% smaller"):
        run_refresh(events_file, **settings)
    run_refresh(events_file, accept_shrinkage=True, **settings)
    backup_file.rename(person_file)
    assert list(load(run_refresh(events_file, **settings).folder).run["strata"]) == ["male", "female"]


def test_cohort_that_shrinks_through_missing_dates_is_refused(refresh_events, events):
    refresh_events(events)
    with pytest.raises(InputError, match="The cohort of trajectories is"):
        refresh_events(events.assign(date=events["date"].mask(events.index % 5 < 2)))


@pytest.mark.slow
def test_rollback_continues_from_the_named_version_and_preserves_user_files(
    refresh_events, events, output_directory
):
    refresh_events(events)
    refresh_events(edit_events(events, 1))
    first_name, _ = list_version_names(output_directory)
    (output_directory / "LATEST").write_text(first_name)
    assert refresh_events(edit_events(events, 2)).others["changes"].run["earlier"] == first_name
    user_file = output_directory / first_name / "notes.txt"
    user_file.write_text("user data")
    refresh_events(keep=1)
    (output_directory / "LATEST").unlink()
    assert refresh_events() is None
    assert user_file.exists()


@pytest.mark.slow
def test_skipped_analysis_resumes_with_its_ids_and_small_sizes_stay_masked(tmp_path, output_directory):
    heart = (9, "401 410 428")
    kidney = (20, "584 585 599")
    study_file = tmp_path / "study.toml"
    study_file.write_text(
        'out = "out"\nquiet = true\n'
        '[trajectories]\nevents = "a.csv"\nmin_patients = 3\nreview = "review.toml"\n'
        '[subtypes]\ntable = "b.csv"\ncolumns = "x"'
    )
    (tmp_path / "review.toml").write_text(
        '[[name]]\nstratum = "all"\ncluster = "584 > 585 > 599"\nname = "Kidney"'
    )

    def refresh_study(groups, rare_level_count, **settings):
        build_registry(*groups).to_csv(tmp_path / "a.csv", index=False)
        pd.DataFrame({"x": ["a"] * 30 + ["b"] * rare_level_count}).to_csv(tmp_path / "b.csv", index=False)
        return load(run_refresh(config=study_file, accept_shrinkage=True, **settings).folder)

    first_ids = get_cluster_ids(refresh_study([heart, kidney], 1))
    refresh_study([heart], 1)
    refresh_study([heart], 1, analyses="subtypes")
    latest = refresh_study([heart, kidney], 16)
    assert get_cluster_ids(latest)[HEART_CODES] == first_ids[HEART_CODES]
    assert "Kidney" in set(latest.clusters["name"])
    changes = pd.read_csv(find_latest_version(output_directory) / "report" / "changes" / "clusters.csv")
    subtype_changes = changes.query("analysis == 'subtypes'")
    assert subtype_changes[["cluster", "change"]].to_numpy().tolist() == [["x: b", "new"]]
    assert subtype_changes[["id", "by"]].isna().all(axis=None)
    with pytest.raises(InputError, match="takes the events that were given"):
        run_refresh("a.csv", config=study_file, analyses="subtypes")
