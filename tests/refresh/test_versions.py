"""Pruning, damaged versions, and numbers and ids that are never issued twice."""

import shutil

import pytest

from caretrail import InputError, load, run_refresh
from tests.registries import ROOT, build_registry

HEART = (9, "401 410 428")
KIDNEY = (8, "584 585 599")
LUNG = (7, "188 197 198")


def refresh_registry(directory, *groups, **settings):
    build_registry(*groups).to_csv(directory / "events.csv", index=False)
    settings = {"min_patients": 3, "quiet": True, "accept_shrinkage": True, "stability_runs": 0} | settings
    return run_refresh(directory / "events.csv", out=directory / "out", **settings)


def find_version(directory, number):
    (version,) = (directory / "out").glob(f"{number:04}-*")
    return version


def list_version_numbers(directory):
    return sorted(int(file.parent.name[:4]) for file in (directory / "out").glob("*/run.json"))


def get_cluster_id(outcome, first_code):
    trajectories = load(outcome.folder).trajectories
    return trajectories.loc[trajectories["codes"].str[0] == first_code, "cluster"].item()


@pytest.fixture(scope="module")
def five_versions(tmp_path_factory):
    directory = tmp_path_factory.mktemp("five-versions")
    for patient_count in range(10, 15):
        refresh_registry(directory, HEART, (patient_count, KIDNEY[1]))
    return directory / "out"


def delete_fourth_version(directory):
    shutil.rmtree(find_version(directory, 4))


def delete_fourth_metadata(directory):
    (find_version(directory, 4) / "run.json").unlink()


def truncate_fourth_table(directory):
    (find_version(directory, 4) / "tables" / "pairs.parquet").write_bytes(b"PAR1")


def roll_back_latest(directory):
    (directory / "out" / "LATEST").write_text(find_version(directory, 1).name)


@pytest.mark.parametrize(
    ("damage", "patient_count", "expected"),
    [
        (delete_fourth_version, 14, [1, 2, 3, 5]),
        (delete_fourth_version, 20, [2, 3, 5, 6]),
        (delete_fourth_metadata, 14, [1, 2, 3, 5]),
        (truncate_fourth_table, 20, [2, 3, 4, 5, 6]),
        (roll_back_latest, 20, [3, 4, 5, 6]),
        (roll_back_latest, 10, [1, 2, 3, 4, 5]),
    ],
)
@pytest.mark.slow
def test_pruning_retains_latest_and_the_newest_intact_versions(
    tmp_path, five_versions, damage, patient_count, expected
):
    shutil.copytree(five_versions, tmp_path / "out")
    damage(tmp_path)
    build_registry(HEART, (patient_count, KIDNEY[1])).to_csv(five_versions.parent / "events.csv", index=False)
    settings = {"min_patients": 3, "quiet": True, "stability_runs": 0, "keep": 4}
    run_refresh(five_versions.parent / "events.csv", out=tmp_path / "out", **settings)
    assert list_version_numbers(tmp_path) == expected


def flip_first_page_byte(file):
    content = bytearray(file.read_bytes())
    content[40] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("tables/pairs.parquet", lambda file: file.unlink()),
        ("tables/trajectories.parquet", flip_first_page_byte),
        ("tables/patient_clusters.parquet", lambda file: file.write_bytes(b"")),
        ("report/index.html", lambda file: file.unlink()),
        ("report/pairs.csv", lambda file: file.write_text("stratum")),
        ("run.json", lambda file: file.write_text("{")),
    ],
)
@pytest.mark.slow
def test_damaged_latest_version_is_rebuilt_before_pruning(tmp_path, name, damage):
    heart_id = get_cluster_id(refresh_registry(tmp_path, HEART), "401")
    refresh_registry(tmp_path, HEART, KIDNEY)
    damage(find_version(tmp_path, 2) / name)
    outcome = refresh_registry(tmp_path, HEART, KIDNEY, keep=1)
    assert outcome.is_new
    assert f"{name} is missing or corrupt" in outcome.summary
    assert get_cluster_id(outcome, "401") == heart_id
    assert not list((tmp_path / "out").glob("0001-*"))
    assert not refresh_registry(tmp_path, HEART, KIDNEY, keep=1).is_new


@pytest.mark.slow
def test_deleted_version_number_and_cluster_ids_are_not_reused(tmp_path):
    refresh_registry(tmp_path, HEART)
    kidney_id = get_cluster_id(refresh_registry(tmp_path, HEART, KIDNEY), "584")
    shutil.rmtree(find_version(tmp_path, 2))
    roll_back_latest(tmp_path)
    outcome = refresh_registry(tmp_path, HEART, LUNG)
    assert list_version_numbers(tmp_path) == [1, 3]
    assert get_cluster_id(outcome, "188") > kidney_id


def test_error_names_the_corrupt_file_of_issued_ids(tmp_path):
    refresh_registry(tmp_path, HEART)
    (tmp_path / "out" / ".caretrail-issued.json").write_text("")
    with pytest.raises(InputError, match=r"issued\.json is corrupt"):
        refresh_registry(tmp_path, HEART)


def test_refresh_directory_of_format_1_continues_with_its_ids(tmp_path):
    """`format-1-refresh` was saved once, from HEART and KIDNEY, and is never saved again."""
    shutil.copytree(ROOT / "tests" / "results" / "format-1-refresh", tmp_path / "out")
    outcome = refresh_registry(tmp_path, (30, LUNG[1]), HEART, KIDNEY)
    assert list_version_numbers(tmp_path) == [1, 2]
    assert [get_cluster_id(outcome, code) for code in ("401", "584", "188")] == [1, 2, 3]
