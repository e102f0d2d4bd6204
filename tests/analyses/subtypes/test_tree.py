"""The subtypes, their statistics and their roll-ups, against reference implementations and public data."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import silhouette_samples

from caretrail import InputError
from caretrail.stats.factorize import factorize_rows
from tests.patients import SPLIT_COLUMNS, draw_patients, run_subtype_analysis
from tests.reference.subtypes import find_tree_subtypes
from tests.series import get_label_groups


@pytest.mark.parametrize("rare", [0, 4, 25, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_subtypes_match_the_reference_and_silhouettes_match_scikit_learn(seed, rare):
    patients = draw_patients(seed, 300)
    result = run_subtype_analysis(patients, merge_rare=rare > 0, rare=rare or 10)
    subtypes = result.subtypes
    labels = result.subtype_assignments["subtype"]
    assert get_label_groups(labels) == find_tree_subtypes(patients.to_dict("records"), SPLIT_COLUMNS, rare)
    assert subtypes["patients"].tolist() == labels.value_counts().sort_index().tolist()
    assert subtypes["patients"].is_monotonic_decreasing
    assert subtypes["rare"].tolist() == (subtypes["patients"] < (rare or 10)).tolist()
    if rare == 1000:
        assert result.run["silhouette"] is None
        assert subtypes["description"][0] == "other rare combinations"
    else:
        levels = patients[SPLIT_COLUMNS].apply(lambda column: pd.factorize(column)[0])
        expected = pd.Series(silhouette_samples(levels, labels, metric="hamming"))
        assert result.run["silhouette"] == pytest.approx(expected.mean())
        assert subtypes["silhouette"].tolist() == pytest.approx(expected.groupby(labels).mean().tolist())


def test_combinations_of_many_columns_do_not_overflow():
    columns = np.random.default_rng(0).integers(0, 2, (12, 200)) * 65535
    actual, _ = factorize_rows(columns, 200)
    _, expected = np.unique(columns, axis=1, return_inverse=True)
    assert get_label_groups(actual) == get_label_groups(expected)


def test_statistics_of_unconverted_values_match_pandas():
    patients = draw_patients(0, 400)
    patients.loc[::9, "months"] = np.nan
    result = run_subtype_analysis(
        patients, columns="sex,age,tremor", bands={"age": [50, 65.5]}, describe="months"
    )
    assert result.splits["labels"][1].tolist() == ["under 50", "50 to under 65.5", "65.5 or over"]
    bands = pd.cut(patients["age"], [0, 50, 65.5, 200], right=False, labels=False)
    labels = result.subtype_assignments["subtype"]
    expected_labels = patients["sex"] + patients["tremor"] + bands.astype(str)
    assert get_label_groups(labels) == get_label_groups(expected_labels)
    for name, actual in result.subtype_statistics.groupby("column"):
        expected = pd.concat([patients[[name]].describe().T, patients[name].groupby(labels).describe()])
        columns = ["known", "mean", "sd", "minimum", "q1", "median", "q3", "maximum"]
        np.testing.assert_allclose(actual[columns].astype(float), expected)
    by_age = run_subtype_analysis(patients, columns="age", whole="age").subtypes.set_index("age")["patients"]
    assert by_age.to_dict() == (patients["age"] // 1).value_counts().to_dict()


def test_descriptions_use_value_names_and_conflicting_column_names_get_a_suffix():
    patients = pd.DataFrame(
        {"sex": [0, 0, 1], "fever": ["Y", "yes", "N"], "cough": [0, 0, None], "subtype": "A"}
    )
    value_names = {"sex": {"0": "female"}}
    subtypes = run_subtype_analysis(
        patients, columns=list(patients), keep_missing=True, value_names=value_names, symptoms="fever,cough"
    ).subtypes
    assert subtypes["description"].tolist() == [
        "sex: female, fever, no cough, subtype: A",
        "sex: 1, no fever, cough: missing, subtype: A",
    ]
    assert subtypes["subtype"].tolist() == [1, 2]
    assert subtypes["subtype (input)"].tolist() == ["A", "A"]


def test_published_47_subtypes_are_reproduced_in_any_row_and_column_order(shared_data):
    published = pd.read_csv(shared_data / "parkinson_table3" / "table3.csv")
    patients = published.loc[published.index.repeat(published["patients"])].iloc[:, :-1]
    rng = np.random.default_rng(0)
    tables = []
    for _ in range(5):
        shuffled = patients.iloc[rng.permutation(412), rng.permutation(6)]
        columns = list(rng.permutation(list(patients)))
        result = run_subtype_analysis(shuffled, columns=columns, roll_up="sex,symptoms")
        tables.append(result.subtypes[list(published)])
    for table in tables:
        assert table.equals(tables[0])
        assert sorted(table.to_numpy().tolist()) == sorted(published.to_numpy().tolist())
    by_symptom_count = result.roll_ups.query("kind == 'symptoms'")
    assert by_symptom_count["leaves"].tolist() == [1, 15, 23, 8]
    assert by_symptom_count["patients"].tolist() == [1, 51, 154, 206]
    group_sizes = result.roll_ups.set_index(["by", "group"])["patients"]
    assert group_sizes["sex", "1"] == 268
    assert group_sizes["sex × symptoms", "sex: 1, symptoms: 3"] == 142
    assert result.run["silhouette"] == pytest.approx(401 / 412)


def test_breast_cancer_ranges_are_restored_and_incomplete_rows_excluded(shared_data):
    path = shared_data / "uci_categorical" / "breast-cancer.csv"
    result = run_subtype_analysis(path, columns="tumor-size,inv-nodes,node-caps")
    assert result.splits["labels"][0].tolist() == [f"{low}-{low + 4}" for low in range(0, 55, 5)]
    assert result.splits["labels"][1].tolist() == ["0-2", "3-5", "6-8", "9-11", "12-14", "15-17", "24-26"]
    expected_step = {"step": "missing", "label": "", "rows_left_out": 8, "rows": 278}
    assert result.run["cohort_flow"][-1] | {"label": ""} == expected_step


def test_diabetes_subtype_sizes_match_pandas(shared_data):
    path = shared_data / "uci_categorical" / "early_stage_diabetes.csv"
    patients = pd.read_csv(path)
    result = run_subtype_analysis(path, columns=list(patients))
    assert result.subtypes["patients"].tolist() == patients.value_counts().tolist()


def test_immunotherapy_subtype_sizes_match_pandas_and_continuous_column_is_rejected(shared_data):
    path = shared_data / "uci_categorical" / "Immunotherapy.xlsx"
    result = run_subtype_analysis(path, columns="sex,Type,Result_of_Treatment", describe="Time")
    expected = pd.read_excel(path).value_counts(["sex", "Type", "Result_of_Treatment"])
    assert result.subtypes["patients"].tolist() == expected.tolist()
    with pytest.raises(InputError, match="'Time' is continuous"):
        run_subtype_analysis(path, columns="sex,Time")


def test_column_with_one_unknown_value_is_still_a_symptom():
    patients = draw_patients(0, 100).assign(isMale=[0, 1] * 50, visit=1)
    patients.loc[0, "tremor"] = "unknown"
    result = run_subtype_analysis(patients, columns="tremor,rigidity,isMale,visit")
    actual = result.roll_ups.query("kind == 'symptoms'").set_index("group")["patients"]
    expected = ((patients["tremor"] == "yes") + patients["rigidity"])[1:].astype(str).value_counts()
    assert actual.to_dict() == expected.to_dict() | {"not known": 1}
