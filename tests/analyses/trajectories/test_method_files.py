"""A result does not depend on the files that defined its method."""

import pandas as pd
import pytest

from caretrail import compare, find_trajectories, load, predict
from tests.registries import ICD9, assert_same_tables


def write_groups(file, offset):
    groups = [f"group {(index + offset) % 7}" for index in range(len(ICD9))]
    pd.DataFrame({"code": ICD9, "group": groups}).to_csv(file, index=False)


@pytest.fixture
def saved_result(tmp_path, events):
    write_groups(tmp_path / "groups.csv", 0)
    (tmp_path / "costs.csv").write_text("code_a,code_b,cost\ngroup 0,group 1,1\n")
    files = {"groups": tmp_path / "groups.csv", "costs": tmp_path / "costs.csv"}
    settings = {"other_cost": 10, "threshold": 5, "min_patients": 3, "quiet": True}
    find_trajectories(events, out=tmp_path / "result", **files, **settings)
    return tmp_path / "result"


@pytest.mark.slow
def test_predict_and_compare_ignore_edited_or_deleted_files(saved_result, tmp_path, events):
    subcoded_events = events.assign(code=events["code"] + ".1")  # values that the result has not read

    def derive_results():
        return predict(saved_result, subcoded_events, quiet=True), compare(saved_result, events, quiet=True)

    expected = derive_results()
    write_groups(tmp_path / "groups.csv", 1)
    (tmp_path / "costs.csv").unlink()
    for actual_result, expected_result in zip(derive_results(), expected, strict=True):
        assert_same_tables(actual_result, expected_result)


def test_result_without_stored_files_keeps_the_categories_of_its_codes(saved_result, tmp_path, events):
    expected = predict(saved_result, events, quiet=True)
    result = load(saved_result)
    tables = {name: result.read_arrow(name) for name in result.tables if name != "method_files"}
    write_groups(tmp_path / "groups.csv", 1)
    assert_same_tables(predict(type(result)(result.run, tables), events, quiet=True), expected)
