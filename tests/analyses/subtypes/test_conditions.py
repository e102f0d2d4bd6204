"""The setting `where` of the subtypes analysis."""

import pandas as pd
import pytest

from caretrail import InputError
from tests.patients import draw_patients, run_subtype_analysis

SETTINGS = {"describe": "age", "null_runs": 0}


def get_excluded_counts(result):
    return {step["step"]: step["rows_left_out"] for step in result.run["cohort_flow"][1:]}


@pytest.mark.parametrize("partitions", [1, 3])
def test_conditions_give_the_tables_of_a_filtered_input(partitions):
    patients = draw_patients(0, 600)
    patients.loc[::17, "age"] = None
    patients.loc[::19, "months"] = -999
    patients.loc[::23, "sex"] = None
    patients.loc[patients["site"] == "leg", "rigidity"] = 2  # The column is yes-or-no only without these.
    masks = [patients["age"] >= 55, patients["site"] != "leg", patients["months"].between(0, 9)]
    settings = SETTINGS | {"missing_values": "months=-999", "partitions": partitions}
    where = "age >= 55,site != LEG,months <= 9"
    actual = run_subtype_analysis(pd.concat([patients, patients[:40]]), where=where, **settings)
    eligible = patients[masks[0] & masks[1] & masks[2]]
    expected = run_subtype_analysis(eligible, **settings)
    for name in expected.tables:
        tables = (result.read_arrow(name).to_pandas() for result in (actual, expected))
        pd.testing.assert_frame_equal(*(table.drop(columns="row", errors="ignore") for table in tables))
    assert get_excluded_counts(actual) == {
        "repeated": 40,
        "where_0": (~masks[0]).sum(),
        "where_1": (masks[0] & ~masks[1]).sum(),
        "where_2": (masks[0] & masks[1] & ~masks[2]).sum(),
        "missing": eligible["sex"].isna().sum(),
    }


def test_condition_on_an_as_written_column_is_verbatim():
    patients = pd.DataFrame({"genotype": ["AA"] * 5 + ["Aa"] * 3 + ["NA"] * 2 + [""], "sex": "male"})
    settings = {"columns": "genotype,sex", "as_written": "genotype"}
    result = run_subtype_analysis(patients, where="genotype != Aa", **settings)
    assert result.subtypes["genotype"].tolist() == ["AA", "NA"]
    assert get_excluded_counts(result)["where_0"] == 4
    with pytest.raises(InputError, match="no patient has the value 'aa'"):
        run_subtype_analysis(patients, where="genotype == aa", **settings)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("agee > 1", "has no column 'agee'.*where"),
        ("site > 1", "'arm' is not a number"),
        ("site == hand", "no patient has the value 'hand'"),
        ("age > 500", "No patient meets age > 500"),
        ("months > 0", "several rows with different values"),
    ],
)
def test_unusable_condition_is_rejected(where, message):
    patients = draw_patients(0, 50)
    with pytest.raises(InputError, match=message):
        run_subtype_analysis(pd.concat([patients, patients[:1].assign(months=0)]), where=where, **SETTINGS)


def test_report_names_the_condition_in_the_methods_and_the_flow_diagram(tmp_path):
    run_subtype_analysis(draw_patients(0, 300), where="age >= 55", out=tmp_path / "result", **SETTINGS)
    report_directory = tmp_path / "result" / "report"
    assert "were known to meet age &gt;= 55." in (report_directory / "index.html").read_text()
    diagram = (report_directory / "figures" / "cohort-flow.svg").read_text()
    assert "Patients not known to meet age &gt;= 55" in diagram
