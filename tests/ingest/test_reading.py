"""A registry gives the same result in every file format, and for every size of input split."""

import csv
import gzip
import os

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark.sql.functions import udf

from caretrail import InputError, find_trajectories
from caretrail.ingest.column_mapping import ColumnSpec
from caretrail.ingest.formats import delimited
from caretrail.ingest.input_table import open_table
from caretrail.ingest.settings import RegistrySettings
from tests.registries import assert_same_tables, build_registry, get_exclusion_counts


@pytest.fixture(params=["one_split", "many_splits"])
def _split_size(request, monkeypatch):
    if request.param == "many_splits":
        monkeypatch.setattr(delimited, "SPLIT_BYTES", 997)


with_each_split_size = pytest.mark.usefixtures("_split_size")


def run_trajectories(*tables, **settings):
    return find_trajectories(*tables, min_patients=3, quiet=True, **settings)


def format_dates(events, date_format):
    return events.assign(date=pd.to_datetime(events["date"]).dt.strftime(date_format))


def write_file(file, text):
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return file


def write_european_spreadsheet(events, directory):
    rows = format_dates(events, "%d.%m.%Y").assign(code=events["code"].str.lstrip("0") + ",9")
    rows.columns = ["Patient ID", "Date", "Code", "Sex"]
    return write_file(
        directory / "a [1] {2}.csv",
        "\ufeff" + rows.to_csv(sep=";", index=False, lineterminator="\r\n") + ";;;\r\n\r\n",
    )


def write_quoted_with_row_names(events, directory):
    return write_file(directory / "a.csv", events.assign(note='a, "b"').to_csv(quoting=csv.QUOTE_ALL))


def write_multiline_cells(events, directory):
    return write_file(
        directory / "a.csv", events.assign(note="one\npt00001,2001-01-01,428,M").to_csv(index=False)
    )


def write_with_title_lines(events, directory):
    return write_file(
        directory / "a.txt",
        "Extract of 2020\n\n"
        + format_dates(events, "%d/%m/%Y 14:30").to_csv(index=False).replace(",", " | "),
    )


def write_padded_cells(events, directory):
    return write_file(
        directory / "a.csv", events.to_csv(index=False).replace(",", " , ").replace("\n", ",\n")
    )


def write_compressed_parts(events, directory):
    for part, columns in enumerate([events.columns, events.columns[::-1]]):
        write_file(
            directory / f"{part}.tsv.gz",
            gzip.compress(events[part::2][columns].to_csv(sep="\t", index=False).encode()),
        )
    return directory / "*.gz"


def write_parquet_with_nanoseconds(events, directory):
    events.assign(date=pd.to_datetime(events["date"]), code=events["code"].astype(int)).to_parquet(
        directory / "a.parquet"
    )
    return directory / "a.parquet"


def write_parquet_with_time_zone(events, directory):
    days = pd.to_datetime(events["date"]).dt.tz_localize("Pacific/Auckland").dt.as_unit("ms")
    events.assign(date=days).to_parquet(directory / "a.parquet")
    return directory / "a.parquet"


def write_parquet_partitioned_by_sex(events, directory):
    events.assign(date=pd.to_datetime(events["date"]).dt.date).to_parquet(directory, partition_cols=["sex"])
    return write_file(directory / "_SUCCESS", "").parent


def write_parquet_with_mixed_schemas(events, directory):
    events[::2].to_parquet(directory / "a.parquet", index=False)
    events[1::2].astype({"code": float}).rename(columns=str.upper).to_parquet(directory / "b.parquet")
    return directory


def write_concatenated_files(events, directory):
    return write_file(
        directory / "a.csv", "".join("\ufeff" + events[part::2].to_csv(index=False) for part in (0, 1))
    )


def write_nested_directories(events, directory):
    (directory / "b" / "c").mkdir(parents=True)
    for part, name in enumerate(["a.csv", "b/a.csv", "b/c/a.csv"]):
        events[part::3].to_csv(directory / name, index=False)
    return directory / "**" / "*.csv"


@with_each_split_size
@pytest.mark.parametrize(
    "write_input",
    [
        write_parquet_with_mixed_schemas,
        write_concatenated_files,
        write_nested_directories,
        write_european_spreadsheet,
        write_quoted_with_row_names,
        write_multiline_cells,
        write_with_title_lines,
        write_padded_cells,
        write_compressed_parts,
        write_parquet_with_nanoseconds,
        write_parquet_with_time_zone,
        write_parquet_partitioned_by_sex,
    ],
)
@pytest.mark.slow
def test_file_variant_gives_the_same_result(tmp_path, events, result, write_input):
    actual = run_trajectories(write_input(events, tmp_path))
    assert_same_tables(actual, result, exclude=["code_values"])
    assert actual.run["cohort_flow"] == result.run["cohort_flow"]


@pytest.mark.parametrize("is_large", [False, True])
def test_spark_frames_give_the_same_result(spark, events, result, request, is_large):
    if is_large:
        request.getfixturevalue("read_on_executors")
    frame = spark.createDataFrame(events).selectExpr(
        "patient_id", "cast(date as timestamp) date", "code", "sex"
    )
    frames = frame.drop("sex").repartition(5), frame.select("patient_id", "sex")
    assert_same_tables(run_trajectories(*frames), result)


def test_spark_query_is_evaluated_once(spark, events, result):
    evaluation_count = spark.sparkContext.accumulator(0)
    count_evaluation = udf(lambda _: evaluation_count.add(1) or True, "boolean", useArrow=False)
    assert_same_tables(
        run_trajectories(spark.createDataFrame(events).where(count_evaluation("code"))), result
    )
    assert evaluation_count.value == len(events)


@pytest.mark.parametrize(
    ("id_expression", "type_name"),
    [("unhex(md5(patient_id))", "binary"), ("array(patient_id)", "array<string>")],
)
def test_spark_column_of_unsupported_type_is_rejected(spark, events, id_expression, type_name):
    with pytest.raises(InputError, match=f"column 'patient_id' has the type {type_name}"):
        run_trajectories(
            spark.createDataFrame(events).selectExpr(f"{id_expression} patient_id", "date", "code")
        )


def test_text_stored_as_bytes_is_read(spark, events, result):
    frame = spark.createDataFrame(events).selectExpr("binary(patient_id) patient_id", "date", "code", "sex")
    assert_same_tables(run_trajectories(frame), result)


def test_streaming_frame_is_rejected(spark):
    stream = spark.readStream.format("rate").load()
    with pytest.raises(InputError, match="is a stream"):
        run_trajectories(stream.selectExpr("value patient_id", "timestamp date", "value code"))


def test_empty_frame_is_rejected(spark, events):
    with pytest.raises(InputError, match="has column names and no rows"):
        run_trajectories(spark.createDataFrame(events).limit(0))


def test_column_and_encoding_settings_are_applied(tmp_path, events, result):
    rows = events.replace({"sex": {"M": "männlich", "F": "weiblich"}}).set_axis(
        ["Nr.", "Tag", "Diagnose", "Geschlecht"], axis=1
    )
    file = write_file(tmp_path / "a.csv", rows.to_csv(index=False).encode("cp1252"))
    names = {
        "patient_column": "Nr.",
        "date_column": "Tag",
        "code_columns": "Diagnose",
        "sex_column": "Geschlecht",
    }
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        run_trajectories(file, **names)
    assert_same_tables(
        run_trajectories(file, encoding="cp1252", male="männlich", female="weiblich", **names), result
    )


def test_wide_claims_equal_ranked_rows(events, result):
    wide = events.rename(columns={"code": "dx1"}).assign(dx2=None, dx10=events["code"].shift(1))
    long = pd.concat([events.assign(rank=1), events.assign(rank=10, code=wide["dx10"]).dropna()])
    assert_same_tables(run_trajectories(wide), result, exclude=["code_values"])
    assert_same_tables(run_trajectories(long), result, exclude=["code_values"])
    assert_same_tables(run_trajectories(wide, diagnoses="all"), run_trajectories(long, diagnoses="all"))


@with_each_split_size
def test_ids_stay_distinct_and_unchanged(tmp_path):
    ids = ["007", "7", "7.0", "123456789012345678", "123456789012345679", "Åsa, 1", "=SUM(A1)"]
    events = build_registry((len(ids), "401 410 428")).assign(
        patient_id=[patient_id for patient_id in ids for _ in range(3)]
    )
    result = run_trajectories(write_file(tmp_path / "a.csv", events.to_csv(index=False)))
    assert sorted(result.patient_clusters["patient_id"]) == sorted(ids)


def test_intervals_of_centuries_do_not_overflow():
    events = build_registry((3, "401 410 428")).assign(date=["1850-01-01", "2150-01-01", "2350-01-01"] * 3)
    assert list(run_trajectories(events).trajectories["mean_days"][0]) == [109_573, 73_048]


def test_unreadable_dates_are_counted_when_skipped():
    events = build_registry((4, "401 410 428"))
    events.loc[0, "date"] = "soon"
    assert get_exclusion_counts(run_trajectories(events, skip_bad_dates=True)) == {
        "no_date": 1,
        "few_visits": 2,
    }


HEADER = "patient_id,date,code\n"


@with_each_split_size
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "has column names and no rows"),
        ("patient_id,dates,code\n", "no column 'date'. Did you mean 'dates'"),
        ("secret,2010-01-01,428\n", "needs a row of column names"),
        ("patient_id,date,code,code\n", "2 columns named 'code'"),
        (
            HEADER + "secret,2010-01-01,428\nsecret,2010-13-01,428\n",
            "line 3, column 'date': '2010-13-01' is not a date",
        ),
        (HEADER + "secret,2010-01-01,428,,410\n", "line 2 has 5 cells and the header has 3"),
        (
            HEADER + "7,2010-01-01,428\n8,secret7,2010-01-01\n",
            "line 3, column 'date': the value is not a date",
        ),
        (
            "patient_id,date,code,a,b\n" + 'secret,2010-01-01,428,5\'10","cut\n7,2010-01-02,410,,\n',
            "unclosed quote",
        ),
        (HEADER + "secret,2010-01-01,428,0\n", "line 2 has 4 cells and the header has 3"),
        (HEADER + 'secret,2010-01-01,"428\nsecret,2010-01-02,410\n', "line 2 has a stray or unclosed quote"),
        (
            HEADER + "1.23457E+17,2010-01-01,428\n",
            "line 2, column 'patient_id': ids are in scientific notation",
        ),
    ],
)
def test_error_names_the_file_without_a_patient_id(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as raised:
        run_trajectories(write_file(tmp_path / "a.csv", text))
    assert "a.csv" in str(raised.value)
    assert "secret" not in str(raised.value)


def test_all_errors_are_reported_together():
    events = build_registry((2, "389 4280 25000")).assign(date="03/04/2010", sex=[0, 1] * 3)
    with pytest.raises(InputError, match=r"(?s)3 errors.*0389.*month first.*0 and 1"):
        run_trajectories(events.astype({"code": int}))


def test_inexact_float_ids_are_rejected():
    with pytest.raises(InputError, match="too large for a float"):
        run_trajectories(build_registry((1, "401 410 428")).assign(patient_id=1.2345678901234567e17))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("none.csv", "does not exist"),
        ("*.tsv", "There is no file"),
        ("a.parquet", "cannot be read as Parquet"),
        ("a.csv.gz", "cannot be read"),
        ("a.xlsx", "cannot be read as an Excel workbook"),
        ("a.ods", "Save it as"),
    ],
)
def test_unreadable_file_is_rejected(tmp_path, name, message):
    if name.startswith("a"):
        write_file(tmp_path / name, HEADER)
    with pytest.raises(InputError, match=message):
        run_trajectories(tmp_path / name)


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_files_with_different_columns_are_rejected(tmp_path, events, file_format):
    for name, rows in (("a", events), ("b", events.assign(rank=2))):
        getattr(rows, f"to_{file_format}")(tmp_path / f"{name}.{file_format}", index=False)
    with pytest.raises(InputError, match=r"do not have the same columns \(rank\)"):
        run_trajectories(tmp_path)


def test_named_pipe_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="is a pipe"):
        run_trajectories(tmp_path / "pipe")


@pytest.mark.parametrize(
    "write_input", [write_parquet_partitioned_by_sex, write_compressed_parts, write_multiline_cells]
)
@pytest.mark.usefixtures("read_on_executors")
def test_executors_give_the_same_result(tmp_path, events, result, write_input):
    assert_same_tables(run_trajectories(write_input(events, tmp_path)), result, exclude=["code_values"])


CELLS = st.text('ab ,;"\n\r\té', max_size=5)


@given(st.lists(st.tuples(CELLS, CELLS), max_size=12), st.integers(32, 70), st.sampled_from(["\n", "\r\n"]))
def test_rows_round_trip_for_any_split_size(tmp_path_factory, rows, split_bytes, line_terminator):
    file = tmp_path_factory.getbasetemp() / "splits.csv"
    with file.open("w", newline="", encoding="utf-8") as stream:
        quoting = csv.QUOTE_ALL if any("\r" in cell for row in rows for cell in row) else csv.QUOTE_MINIMAL
        csv.writer(stream, lineterminator=line_terminator, quoting=quoting).writerows(
            [("patient_id", "code"), *rows]
        )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "SPLIT_BYTES", split_bytes)
        table = open_table(
            file, "events", ColumnSpec(("patient_id", "code"), (), RegistrySettings()), None
        ).collect_rows()
    actual = [(row["patient_id"].strip(), row["code_1"].strip()) for row in table.to_pylist()]
    assert actual == [(patient_id.strip(), code.strip()) for patient_id, code in rows]


def test_error_in_a_later_split_has_the_correct_line_number(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "SPLIT_BYTES", 997)
    with pytest.raises(InputError, match="line 302 has 4 cells"):
        run_trajectories(
            write_file(tmp_path / "a.csv", HEADER + "7,2010-01-01,428\n" * 300 + "7,2010-01-01,428,0\n")
        )
