"""Conditions must give the same tables as an input that was filtered with pandas."""

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, check, find_subphenotypes
from tests.stays import build_slot_table, draw_planted_levels

SETTINGS = {
    "subsamples": 4,
    "max_clusters": 2,
    "compare_with": "none",
    "threshold": 0.3,
    "null_runs": 0,
    "quiet": True,
}


@pytest.fixture(scope="module")
def study():
    rows = build_slot_table(draw_planted_levels(0, [50, 40], feature_count=4)[0])
    index = np.arange(90)
    outcomes = pd.DataFrame(
        {
            "patient_id": rows["patient_id"].unique(),
            "age": np.where(index % 11 == 0, np.nan, 40.5 + index % 40),
            "unit": np.where(index % 4 == 0, "Surgical", "Medical"),
            "died": index % 3 == 0,
        }
    )
    return rows, outcomes[:-5]


@pytest.mark.slow
def test_conditions_equal_filtering_the_stays(study, tmp_path):
    rows, outcomes = study
    actual = find_subphenotypes(
        *study, where="age >= 50,unit == medical", partitions=3, out=tmp_path, **SETTINGS
    )
    eligible_ids = outcomes.query("age >= 50 and unit == 'Medical'")["patient_id"]
    expected = find_subphenotypes(rows[rows["patient_id"].isin(eligible_ids)], outcomes, **SETTINGS)
    for name in expected.tables:
        pd.testing.assert_frame_equal(actual.tables[name], expected.tables[name], obj=name)
    flow = {step["step"]: step["patients"] for step in actual.run["cohort_flow"]}
    assert (flow["where_0"], flow["where_1"]) == ((outcomes["age"] >= 50).sum(), len(eligible_ids))
    expected_steps = ["read", "no_id", "no_hour", "short", "outside"]
    assert [step["step"] for step in expected.run["cohort_flow"]] == expected_steps
    assert "Patients not known to meet unit == medical" in actual.figure("cohort-flow")
    page = (tmp_path / "report" / "index.html").read_text()
    assert "known to meet age &gt;= 50 and unit == medical were eligible" in page


def test_stay_with_several_values_must_meet_the_condition_with_all(study):
    rows, _ = study
    ids = rows["patient_id"].unique()
    units = pd.DataFrame({"patient_id": [*ids, *ids[:20]], "unit": ["a"] * 90 + ["b"] * 20})
    description = check(rows, outcomes=units, analysis="subphenotypes", where="unit == a", **SETTINGS)
    assert "Cohort: 70 stays" in repr(description)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"where": "agee > 50"}, "no column 'agee'"),
        ({"where": "unit > 1"}, "'medical' is not a number"),
        ({"where": "unit == cardiac"}, "no patient has the value 'cardiac'"),
        ({"where": "age > 500"}, "The cohort is empty"),
        ({"eligible_from": "2010"}, "eligible_from"),
    ],
)
def test_unsupported_rule_is_an_error(study, rules, message):
    with pytest.raises(InputError, match=message):
        find_subphenotypes(*study, **rules, **SETTINGS)


def test_condition_requires_outcomes(study):
    with pytest.raises(InputError, match=r"where.* requires outcomes"):
        find_subphenotypes(study[0], where="age > 50", **SETTINGS)
