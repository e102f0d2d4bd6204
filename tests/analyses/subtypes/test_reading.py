"""Reading a table of patients, and parsing its columns into levels."""

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError
from caretrail.analyses.subtypes import cohort
from tests.patients import draw_patients, run_subtype_analysis
from tests.registries import assert_same_tables, get_exclusion_counts

PATIENTS = draw_patients(0, 200)
DESCRIBE_SETTINGS = {"describe": "age,months"}


@pytest.fixture(scope="module")
def baseline():
    return run_subtype_analysis(PATIENTS, **DESCRIBE_SETTINGS)


def infer_labels(values, **settings):
    result = run_subtype_analysis(pd.DataFrame({"x": values * 3}), columns="x", **settings)
    return result.splits["labels"][0].tolist()


def test_csv_and_excel_formatting_does_not_change_the_result(tmp_path, baseline):
    variant = PATIENTS.rename(columns=lambda name: name.replace("_", " ").title()).astype({"Rigidity": float})
    variant.loc[::7, "Sex"] = " " + variant["Sex"].str.upper()
    variant.loc[::5, "Tremor"] = variant["Tremor"].str[0]
    (tmp_path / "a.csv").write_text("Baseline\n" + variant.to_csv(sep=";", decimal=",") + ";;;\n\n")
    PATIENTS.to_excel(tmp_path / "a.xlsx", index=False)
    for name in ("a.csv", "a.xlsx"):
        assert_same_tables(run_subtype_analysis(tmp_path / name, **DESCRIBE_SETTINGS), baseline)


@pytest.mark.parametrize("has_ids", [True, False])
def test_executors_keep_the_rows_of_several_files_in_order(tmp_path, spark, has_ids):
    patients = PATIENTS if has_ids else PATIENTS.drop(columns="patient_id")
    patients = patients.mask((patients.index == 3)[:, None] & (patients.columns != "months"))
    for name, part in (("a", patients[:20]), ("b", patients[20:150]), ("c", patients[150:])):
        blank_row = ",,,\n" if name == "c" else ""
        (tmp_path / f"{name}.csv").write_text(part.to_csv(index=False) + blank_row)
    expected = run_subtype_analysis(patients, **DESCRIBE_SETTINGS)
    assert expected.subtype_assignments["row"].tolist() == [1, 2, 3, *range(5, 201)]
    assert_same_tables(run_subtype_analysis(tmp_path, **DESCRIBE_SETTINGS), expected)
    actual = run_subtype_analysis(tmp_path, executors="always", **DESCRIBE_SETTINGS)
    assert_same_tables(actual, expected)
    assert actual.run["cohort_flow"] == expected.run["cohort_flow"]


def test_spark_frame_and_reversed_parquet_give_the_same_result(tmp_path, spark, baseline):
    assert_same_tables(run_subtype_analysis(spark.createDataFrame(PATIENTS), **DESCRIBE_SETTINGS), baseline)
    PATIENTS[::-1].to_parquet(tmp_path / "a.parquet")
    actual = run_subtype_analysis(tmp_path / "a.parquet", executors="always", **DESCRIBE_SETTINGS)
    assert_same_tables(actual, baseline, exclude=["subtype_assignments"])
    assert (
        actual.subtype_assignments["subtype"].tolist()
        == baseline.subtype_assignments["subtype"][::-1].tolist()
    )
    assert actual.run["inputs"]["table"]["digest"] == baseline.run["inputs"]["table"]["digest"]


def test_duplicate_rows_are_excluded_only_if_they_have_ids(baseline):
    duplicated = pd.concat([PATIENTS, PATIENTS[:7]])
    result = run_subtype_analysis(duplicated, **DESCRIBE_SETTINGS)
    assert_same_tables(result, baseline)
    assert get_exclusion_counts(result, "rows") == {"repeated": 7}
    for table in (duplicated.drop(columns="patient_id"), duplicated.assign(patient_id=None)):
        assert run_subtype_analysis(table).subtypes["patients"].sum() == 207


def test_conflicting_rows_of_one_patient_are_rejected_without_showing_the_id(tmp_path):
    pd.concat([PATIENTS, PATIENTS[4:5].assign(site="hand")]).to_csv(tmp_path / "a.csv")
    with pytest.raises(
        InputError, match=r"line 6, column 'patient_id': this patient has several rows"
    ) as error:
        run_subtype_analysis(tmp_path / "a.csv")
    assert PATIENTS["patient_id"][4] not in str(error.value)


def test_ids_with_colliding_hashes_are_distinct_patients():
    patients = pd.DataFrame({"patient_id": np.arange(450_000), "x": np.arange(450_000) % 3})
    assert run_subtype_analysis(patients, columns="x").subtypes["patients"].tolist() == [150_000] * 3


def test_value_may_equal_its_column_name(tmp_path):
    (tmp_path / "a.csv").write_text("tremor,side\ntremor,left\nabsent,left\ntremor,side\ntremor,left\n")
    assert run_subtype_analysis(tmp_path / "a.csv", columns="tremor").subtypes["patients"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("values", "settings", "expected"),
    [
        (["None", "light", "?", "NA"], {}, ["light", "none"]),
        (["None", "1", "2.0", "2", "10"], {}, ["1", "2", "10"]),
        (["Y", "yes", "N", "no", "no", "unknown"], {}, ["no", "yes", "unknown"]),
        (["Yes", "None", "no"], {"missing_values": "0"}, ["no", "Yes", "none"]),
        (["0-4", "10 yrs", "caf\u00e9", "cafe\u0301", "caf\u00e9"], {}, ["0-4", "10 yrs", "caf\u00e9"]),
        (["1", "9"], {"missing_values": "X=9,y=1"}, ["1"]),
        (["+", "-", "++"], {}, ["+", "++", "-"]),
        (["042", "42", "7"], {}, ["7", "042", "42"]),
        (["1,000", "1", "2"], {}, ["1", "1,000", "2"]),
        (["M", "m", "F"], {}, ["F", "M"]),
        (["0-2", "5-Mar", "Oct-14", "2023-06-08 00:00:00"], {}, ["0-2", "3-5", "6-8", "10-14"]),
        (["AA", "Aa", "NA", ""], {"as_written": "x"}, ["AA", "Aa", "NA"]),
        (["1", "9", "9.0", "unknown"], {"missing_values": "9,Unknown"}, ["1"]),
    ],
)
def test_levels_are_normalized_and_sorted(values, settings, expected):
    assert infer_labels(values, **settings) == expected


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        (["AA", "Aa", "aa"], {}, "differ only in case"),
        (["250.1", "250.10", "401.9"], {}, "may be two codes"),
        (["0-2", "2014-10-01"], {}, "a spreadsheet has converted a range to a date"),
        (["?"], {}, "has no values"),
        (["30", "old"], {"whole": "x"}, "'old' is not a number"),
        (["30", "45", "999"], {"bands": "x=[40]"}, "'999' is far from every other value"),
        (["30", "1,200"], {"whole": "x"}, "thousands or decimals"),
        (["30", "inf"], {"whole": "x"}, "'inf' is not a number"),
        (["a", "b"], {"symptoms": "x"}, "not yes and no"),
        (["a", "b"], {"bands": "x=[2,1]"}, "must increase"),
        (["a", "b"], {"whole": "y"}, "not in columns"),
        (["a", "b"], {"value_names": 'x={c="d"}'}, "names no value"),
    ],
)
def test_invalid_values_and_settings_are_rejected(values, settings, message):
    with pytest.raises(InputError, match=message):
        infer_labels(values, **settings)


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        (PATIENTS, "sex,age", "'age' is continuous.*--whole.*--bands"),
        (PATIENTS.assign(age=[*PATIENTS["age"][1:], "not measured"]), "age", "'age' is continuous"),
        (PATIENTS[:8], "months", "'months' is continuous"),
        (PATIENTS.assign(number=range(200)), "number", "like an id"),
        (PATIENTS, "patient_id", "has its patient ids in"),
        (PATIENTS.assign(patient_id="1.23457E+17"), "sex", "scientific notation"),
        (PATIENTS, "sex,tremour", "Did you mean 'tremor'"),
        (PATIENTS[:0], "sex", "no rows"),
        (pd.DataFrame({"a": ["x", None], "b": [None, "y"]}), "a,b", "The cohort is empty.*keep_missing"),
        (pd.DataFrame({"a": np.arange(12_000) / 7}), "a", "over 10,000 values"),
    ],
)
def test_invalid_tables_are_rejected(table, columns, message):
    with pytest.raises(InputError, match=message):
        run_subtype_analysis(table, columns=columns)


def test_too_many_subtypes_are_rejected(monkeypatch):
    monkeypatch.setattr(cohort, "MAX_LEAVES", 10)
    with pytest.raises(InputError, match="over 10 subtypes"):
        run_subtype_analysis(PATIENTS)
