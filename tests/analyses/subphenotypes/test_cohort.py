"""Reading observations and outcomes, applying rules, and selecting the complete stays."""

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError, find_subphenotypes
from tests.reference import subphenotypes as reference
from tests.registries import assert_same_tables, get_exclusion_counts
from tests.stays import build_slot_table, decode_levels, draw_planted_levels

FAST_SETTINGS = {"subsamples": 2, "compare_with": "none", "threshold": 0, "quiet": True}
LAST_SLOT_ROWS = "".join(f"{patient},2.5,vent,0\n" for patient in "abcd")
LONG_CSV = (
    "patient_id,hour,variable,value\na,0.5,SBP,89.5\na,1.5,vent,1\nb,1,SBP,90\nc,2,SBP,70\n" + LAST_SLOT_ROWS
)
WIDE_CSV = "hour,SBP,patient_id,vent\n0.5,89.5,a,\n1.5,,a,1\n1,90,b,NA\n2,70,c,\n" + "".join(
    f"2.5,,{patient},0\n" for patient in "abcd"
)
SHOCK_SETTINGS = {"features": {"shock": {"variable": "SBP", "below": 90}}, "slot_hours": 1, "window_hours": 3}


@pytest.fixture
def analyse_csv(tmp_path):
    def run_on_text(text=LONG_CSV, outcomes=None, **settings):
        for name, content in (("observations", text), ("outcomes", outcomes or "")):
            (tmp_path / f"{name}.csv").write_text(content)
        outcomes_path = tmp_path / "outcomes.csv" if outcomes else None
        settings = SHOCK_SETTINGS | FAST_SETTINGS | settings
        return find_subphenotypes(tmp_path / "observations.csv", outcomes_path, **settings)

    return run_on_text


def compute_rule_levels(analyse_csv, rows, **rule):
    """Return patient a's level in each slot under `rule`. Each of `rows` is hour,variable,value."""
    text = "patient_id,hour,variable,value\n" + "".join(f"a,{row}\n" for row in rows.split()) + LAST_SLOT_ROWS
    return decode_levels(analyse_csv(text, features={"feature": rule}))[0, :, 0].tolist()


def test_slots_are_left_closed_and_a_binary_variable_needs_no_rule(analyse_csv):
    result = analyse_csv()
    assert result.features["name"].tolist() == ["shock", "vent"]
    assert decode_levels(result).transpose(0, 2, 1).tolist() == [
        [[1, 0, 0], [0, 1, 0]],
        [[0, 0, 0], [0, 0, 0]],
        [[0, 0, 1], [0, 0, 0]],
        [[0, 0, 0], [0, 0, 0]],
    ]


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (WIDE_CSV, {}),
        ("An export\n" + WIDE_CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), {}),
        (
            WIDE_CSV.replace(",a,1", ",a,TRUE")
            .replace(",0\n", ",no\n")
            .replace("89.5", "<90")
            .replace(",90,", ",>=90,"),
            {},
        ),
        (
            LONG_CSV.replace("hour,variable", "Time,Parameter")
            .replace("0.5", "00:30")
            .replace("2.5", "2:30:00"),
            {},
        ),
        (LONG_CSV.replace("b,1,SBP", "b,1, sbp ") + "a,0.5,SBP,89.5\nd,1,SBP,-1\n", {"missing_values": "-1"}),
        (
            LONG_CSV.replace("hour,variable,value", "h,what,result"),
            {"hour_column": "h", "variable_column": "what", "value_column": "result"},
        ),
        (LONG_CSV, {"features": 'shock = {variable = "SBP", below = 90}'}),
    ],
)
def test_alternative_input_formats_give_equal_tables(analyse_csv, text, settings):
    assert_same_tables(analyse_csv(text, **settings), analyse_csv())


def test_one_file_per_stay_gives_equal_tables(analyse_csv, tmp_path):
    expected = analyse_csv()
    (tmp_path / "stays").mkdir()
    for patient, rows in pd.read_csv(tmp_path / "observations.csv").groupby("patient_id"):
        rows.drop(columns="patient_id").to_csv(tmp_path / "stays" / f"{patient}.txt", index=False)
    assert_same_tables(find_subphenotypes(tmp_path / "stays", **SHOCK_SETTINGS, **FAST_SETTINGS), expected)


@pytest.mark.parametrize(("slot_hours", "hold_hours"), [(1.5, 0), (0.25, 0), (5, 0), (1, 3), (2, 100)])
def test_irregular_values_match_reference(slot_hours, hold_hours):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "patient_id": rng.integers(10, 40, 900),
            "hour": rng.integers(-8, 110, 900) / 4,
            "x": rng.integers(0, 10, 900),
        }
    )
    rows = pd.concat([rows, pd.DataFrame({"patient_id": range(10, 40), "hour": 30})])
    rule = {"variable": "x", "cuts": [5, 8], "hold_hours": hold_hours}
    result = find_subphenotypes(rows, features={"x": rule}, slot_hours=slot_hours, **FAST_SETTINGS)
    expected = [
        reference.compute_slot_levels(
            stay[["hour", "x"]].to_numpy().tolist(),
            lambda value: (value >= 5) + (value >= 8),
            slot_hours,
            24,
            hold_hours,
        )
        for _, stay in rows.dropna().groupby("patient_id")
    ]
    assert decode_levels(result)[:, :, 0].tolist() == expected


@pytest.mark.parametrize(
    ("rows", "rule", "expected"),
    [
        (
            "0,O2,50 0.5,F,0.4 1,O2,60 2,O2,59 2.2,F,0.2",
            {"variable": "O2", "per": "F", "below": 150},
            [0, 0, 1],
        ),
        ("-5,Cr,0.6 0,Cr,1.1 1,Cr,1.2", {"variable": "Cr", "per": "baseline", "at_least": 2}, [0, 1, 0]),
        ("0,A,0 1,B,80 2,A,80", {"variable": ["A", "B"], "below": 90, "valid": [20, 300]}, [0, 1, 1]),
        ("0,Na,130 1,Na,140 2,Na,150", {"variable": "Na", "above": 135, "at_most": 145}, [0, 1, 0]),
        ("0,GCS,13 1,GCS,12 2,GCS,8", {"variable": "GCS", "cuts": [13, 9]}, [0, 1, 2]),
        ("0,R,af 1,R,sinus 2,R,3.0", {"variable": "R", "equals": ["AF", 3]}, [1, 0, 1]),
        (
            "0,P,Mild 1,P,severe 1.5,P,mild 2,P,none",
            {"variable": "P", "levels": ["none", "mild", "severe"]},
            [1, 2, 0],
        ),
        ("0,M,simv 0.5,M,cpap 2,M,simv", {"variable": "M"}, [1, 0, 2]),
        ("0,U,4 1,U,2", {"variable": "U", "nominal": True}, [2, 1, 0]),
        ("0,P,severe 1,P,None", {"variable": "P", "levels": ["none", "severe"], "hold_hours": 9}, [1, 0, 0]),
        ("0,O,mask 1,O,none", {"variable": "O", "hold_hours": 9}, [1, 0, 0]),
        ("0,U,low 1,U,none", {"variable": "U", "equals": "none"}, [0, 1, 0]),
        ("0,B,80 1,B,None", {"variable": "B", "below": 90, "hold_hours": 2}, [1, 1, 0]),
        ("0,S,0 1,S,4 2,S,2", {"variable": "S"}, [0, 2, 1]),
    ],
)
def test_rule_gives_expected_levels(analyse_csv, rows, rule, expected):
    assert compute_rule_levels(analyse_csv, rows, **rule) == expected


def test_cohort_flow_counts_excluded_rows_and_patients(analyse_csv):
    result = analyse_csv(LONG_CSV + ",1,SBP,1\na,,SBP,1\ne,1.9,SBP,1\na,3,SBP,1\na,-1,SBP,1\nb,0,Age,54\n")
    assert get_exclusion_counts(result, "rows") == {"no_id": 1, "no_hour": 1, "short": 1, "outside": 2}
    assert get_exclusion_counts(result, "patients") == {"short": 1}
    assert "Variables that no feature uses: Age." in result.run["notes"]
    assert np.array_equal(decode_levels(result), decode_levels(analyse_csv()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"features": {"shock": {"variable": "SPB", "below": 90}}},
            "no variable 'SPB', which 'shock' needs.*Did you mean 'SBP'",
        ),
        (
            {"features": {"shock": {"variable": "SBP", "bellow": 90}}},
            "'shock', 'bellow': There is no such key",
        ),
        ({"features": {"shock": {"variable": "SBP", "below": 90, "above": 180}}}, "write two rules"),
        ({"features": "shock = {"}, "features"),
        ({"features": {}}, "too many values to be features without a rule: SBP"),
        (
            {"features": {"x": {"variable": "SBP", "levels": [70, 90]}}},
            "'89.5' for 'x', which is not among its levels",
        ),
        ({"features": {}, "ignore": "SBP,vent"}, "There are 0 features"),
        ({"text": WIDE_CSV.replace("89.5", "low")}, "line 2, column 'SBP': 'low' is not a number"),
        ({"text": WIDE_CSV.replace("89.5", '"1,200"')}, "thousands or decimals"),
        ({"text": WIDE_CSV.replace("0.5", "2010-01-01 10:00")}, "line 2, column 'hour'.*not hours since"),
        ({"text": "patient_id,hour\na,1\n"}, "no column of values"),
        ({"text": WIDE_CSV.replace("patient_id", "stay")}, "no column 'patient_id'"),
        ({"window_hours": 24}, "cohort is empty .* no row from hour 23 on"),
        ({"threshold": None}, "3 slots of 1 h, and threshold discovery requires 5"),
        ({"slot_hours": 0.001}, "limit is 1,000"),
        ({"text": LONG_CSV.replace("d,2.5", "c,2.5")}, "4 or more complete stays"),
        ({"outcomes": "patient_id,died\nz,1\n"}, "same format of patient_id"),
        ({"outcomes": "patient_id,died\na,1\na,0\n"}, "two values of 'died'"),
        ({"outcomes": "patient_id,time,event\na,-1,0\n"}, "missing_values"),
        (
            {"outcomes": "patient_id,days,died\na,1,0\n", "time_column": "days"},
            "no column 'event'.*event_column",
        ),
    ],
)
def test_invalid_input_is_rejected(analyse_csv, arguments, message):
    with pytest.raises(InputError, match=message):
        analyse_csv(**arguments)


def test_durations_are_converted_to_hours(tmp_path, spark):
    rows = build_slot_table(draw_planted_levels(0, [5, 5])[0])
    expected = find_subphenotypes(rows, **FAST_SETTINGS)
    durations = rows.assign(hour=pd.to_timedelta(rows["hour"], unit="h"))
    durations.to_parquet(tmp_path / "a.parquet")
    spark_frame = spark.createDataFrame(durations.astype(dict.fromkeys(rows.columns[:8], int)))
    for table, executors in [(durations, "auto"), (tmp_path / "a.parquet", "always"), (spark_frame, "auto")]:
        assert_same_tables(find_subphenotypes(table, executors=executors, **FAST_SETTINGS), expected)
    assert "in hours" in find_subphenotypes(rows.assign(hour=60 * rows["hour"]), **FAST_SETTINGS).summary()


def test_ids_and_dates_are_not_outcomes(analyse_csv):
    rows = "".join(
        f"{patient},{5637 + index},{index},{20100101 + index // 2},{'YN'[index % 2]}\n"
        for index, patient in enumerate("abcd")
    )
    result = analyse_csv(outcomes="patient_id,number,hadm_id,left,died\n" + rows)
    assert set(result.outcomes["outcome"]) == {"died"}
    assert result.run["notes"][-1].endswith("ids or dates: hadm_id, left, number.")
