"""The files of a directory or glob that are read, skipped or rejected."""

import gzip
import json
import shutil

import pytest

from caretrail import InputError, check, find_subphenotypes, find_subtypes, find_trajectories
from caretrail.ingest.files.listing import list_files
from caretrail.storage.path import StoragePath
from tests.patients import draw_patients


def write_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"column\n{name}\n")


def list_names(directory, pattern=""):
    files = list_files(StoragePath.from_path(directory / pattern)).files
    return [file.path.removeprefix(f"{directory}/") for file in files]


@pytest.mark.parametrize("pattern", ["", "*", "**/*"])
def test_every_file_is_read_or_listed_as_skipped(tmp_path, pattern):
    data_names = ["a.csv", "licensed_hospitals.csv", "readmissions.csv", "readme_2010.csv", "_year=1/b.csv"]
    skipped_names = [".a.csv.crc", "LICENSE.txt", "README", "SOURCE.md", "Thumbs.db", "_SUCCESS", "~$a.xlsx"]
    write_files(tmp_path, *data_names, *skipped_names, "_temporary/0/a.csv")
    assert list_names(tmp_path, pattern) == sorted(data_names)
    skipped = list_files(StoragePath.from_path(tmp_path / pattern)).skipped
    assert set(skipped) == {str(tmp_path / name) for name in [*skipped_names, "_temporary"]}


def test_check_and_run_metadata_list_skipped_files(tmp_path, events):
    events.to_csv(tmp_path / "events.csv", index=False)
    write_files(tmp_path, ".2010.csv")
    assert "  Skipped (hidden or system file): .2010.csv" in check(tmp_path, quiet=True)["Columns"]
    skipped = find_trajectories(tmp_path, quiet=True).run["inputs"]["events"]["skipped_files"]
    assert list(skipped) == [str(tmp_path / ".2010.csv")]


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("_2010.csv", ""), ("_2010.csv", "*.csv"), ("_2010/a.csv", ""), ("_2010/a.csv", "**/*.csv")],
)
def test_data_under_a_name_that_spark_hides_is_rejected(tmp_path, name, pattern):
    write_files(tmp_path, "2011.csv", name)
    with pytest.raises(InputError, match=r"_2010\S* may contain rows"):
        list_names(tmp_path, pattern)
    assert list_names(tmp_path, "_*") == [name]


@pytest.mark.parametrize("pattern", ["", "*.csv", "**/*.csv"])
def test_dangling_link_is_rejected(tmp_path, pattern):
    write_files(tmp_path, "2011.csv")
    (tmp_path / "2010.csv").symlink_to(tmp_path / "unmounted" / "2010.csv")
    with pytest.raises(InputError, match=r"2010\.csv is a symbolic link"):
        list_names(tmp_path, pattern)


def test_directory_with_several_symbolic_links_is_read_once(tmp_path):
    write_files(tmp_path, "2024/a.csv")
    (tmp_path / "latest").symlink_to(tmp_path / "2024")
    (tmp_path / "2024" / "loop").symlink_to(tmp_path)
    assert list_names(tmp_path) == ["2024/a.csv"]


@pytest.mark.parametrize(
    "pattern", ["", "table", "table/data/sex=F", "table/data/*/*.parquet", "table/data/sex=F/a.parquet"]
)
@pytest.mark.parametrize(
    ("log_file", "table_format"),
    [
        ("_delta_log/00000000000000000000.json", "a Delta table"),
        ("metadata/v2.metadata.json", "an Iceberg table"),
        ("metadata/00001-6c1a0d6e-90f5-4f3a-b7b5-1f1e6d1c0a11.metadata.json", "an Iceberg table"),
        (".hoodie/hoodie.properties", "a Hudi table"),
    ],
)
def test_table_with_a_commit_log_is_rejected_by_any_path(tmp_path, log_file, table_format, pattern):
    write_files(tmp_path / "table", "data/sex=F/a.parquet", log_file)
    with pytest.raises(InputError, match=f"table is {table_format}.*table://"):
        find_trajectories(tmp_path / pattern, quiet=True)


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_uncommitted_databricks_parts_are_skipped(tmp_path, pattern):
    vacuumed, overwritten, committed, retried, aborted = (
        f"part-00000-tid-{transaction}-a-{attempt}-1-c000.csv"
        for transaction, attempt in [(1, 1), (2, 2), (3, 3), (3, 4), (4, 5)]
    )
    write_files(tmp_path, vacuumed, overwritten, committed, retried, aborted, "_started_3", "_started_4")
    (tmp_path / "_committed_3").write_text(json.dumps({"added": [committed], "removed": [overwritten]}))
    assert list_names(tmp_path, pattern) == [vacuumed, committed]


@pytest.mark.parametrize(
    "copy_name",
    [
        "part-0 (copy).csv",
        "part-0 - Copy (2).csv",
        "Copy of part-0.csv",
        "part-0 (1).csv",
        "old/part-0.csv",
        "x.csv",
    ],
)
def test_copy_in_a_table_without_ids_is_rejected(tmp_path, copy_name):
    for index in range(2):
        draw_patients(index, 750)[["sex", "tremor"]].to_csv(tmp_path / f"part-{index}.csv")
    (tmp_path / "old").mkdir()
    shutil.copy(tmp_path / "part-0.csv", tmp_path / copy_name)
    with pytest.raises(InputError, match="counted twice") as error:
        find_subtypes(tmp_path, columns="sex", quiet=True)
    assert str(tmp_path / copy_name) in str(error.value)
    assert str(tmp_path / "part-0.csv") in str(error.value)


@pytest.mark.parametrize("copy_name", ["stay1 (1).txt", "stay1_v2.txt", "stay1 copy.txt"])
def test_copy_of_a_file_per_stay_is_rejected(tmp_path, copy_name):
    for name in ("stay1.txt", "stay10.txt", copy_name):
        (tmp_path / name).write_text("hour,shock\n0,1\n24,0\n")
    with pytest.raises(InputError, match=r"is identical to \S+stay1\.txt"):
        find_subphenotypes(tmp_path, quiet=True)


def test_identical_copy_of_rows_with_ids_is_skipped_and_an_edited_one_is_rejected(tmp_path, events):
    events.to_csv(tmp_path / "events.csv", index=False)
    (tmp_path / "events.csv.gz").write_bytes(gzip.compress((tmp_path / "events.csv").read_bytes()))
    assert find_trajectories(tmp_path, quiet=True).run["cohort_flow"][0]["diagnoses"] == len(events)
    events[1:].to_csv(tmp_path / "events (copy).csv", index=False)
    with pytest.raises(InputError, match=r"\(copy\)\.csv is named as a copy of"):
        find_trajectories(tmp_path, quiet=True)


def test_files_that_are_identical_by_coincidence_are_read(tmp_path):
    contents = {
        "stay1.csv": "hour,shock\n0,1\n",
        "stay10.csv": "hour,shock\n0,1\n",
        "a/empty.csv": "sex\n",
        "b/empty.csv": "sex\n",
        "part-00000.csv": "sex\n" + "M\n" * 5000,
        "part-00001.csv": "sex\n" + "M\n" * 5000,
        "year=1/0.csv": "sex\n" + "F\n" * 5000,
        "year=2/0.csv": "sex\n" + "F\n" * 5000,
    }
    write_files(tmp_path, *contents)
    for name, text in contents.items():
        (tmp_path / name).write_text(text)
    assert list_names(tmp_path) == sorted(contents)
