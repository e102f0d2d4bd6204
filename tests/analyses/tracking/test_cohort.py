"""Parsing of prescriptions, patients and illnesses, and selection of the cohort."""

import pandas as pd
import pytest

from caretrail import InputError, track_clusters
from tests.prescriptions import draw_prescriptions
from tests.registries import assert_same_tables, get_exclusion_counts

EVENTS = (
    "patient_id,date,code\n1,2010-03-14,A\n1,2010-04-14,A\n1,2011-05-01,B\n2,2010-12-31,A\n2,2011-01-01,A\n"
)
PATIENTS = "patient_id,birth_date\n1,1950-03-15\n2,1950-01-01\n"
COUNTED = "patient_id,age,code,count\n1,60,A,12\n1,61,B,1\n2,60,A,3\n"


@pytest.fixture
def track_csv(tmp_path):
    """Write each table's text to a CSV file, and run `track_clusters` on the files."""

    def run(events=EVENTS, patients=PATIENTS, illnesses=None, drug_names=None, **settings):
        texts = {"events": events, "patients": patients, "illnesses": illnesses, "drug_names": drug_names}
        paths = {name: tmp_path / f"{name}.csv" for name, text in texts.items() if text}
        for name, path in paths.items():
            path.write_text(texts[name])
        return track_clusters(**paths, quiet=True, **settings)

    return run


def list_counts(result):
    return sorted(result.drug_counts.itertuples(index=False, name=None))


def test_age_increments_on_birthday_and_consecutive_months_span_years(track_csv):
    assert list_counts(track_csv()) == [
        ("1", 59, "A", 1),
        ("1", 60, "A", 1),
        ("1", 61, "B", 1),
        ("2", 60, "A", 1),
        ("2", 61, "A", 1),
    ]


@pytest.mark.parametrize(
    ("events", "patients", "settings"),
    [
        (
            EVENTS.replace("code", "ATC.CODE").replace(",", ";"),
            PATIENTS.replace("birth_date", "Date of birth"),
            {},
        ),
        (EVENTS.replace("14,A\n1,2011", "14, a \n1,2011"), PATIENTS + "2,1950-01-01 00:00:00\n", {}),
        (EVENTS + "1,14.04.2010,a\n", PATIENTS.replace("1950-01-01", "1950"), {}),
        (
            EVENTS,
            "patient_id,born,death_date,end_date\n1,15MAR1950,9999-12-31,31.12.9999\n2,1950.0,NA,\n",
            {"birth_column": "born"},
        ),
        (
            "patient_id,date,code\n1,14/03/10,A\n1,14/04/10,A\n1,01/05/11,B\n2,31/12/10,A\n2,01/01/11,A\n",
            PATIENTS,
            {"date_format": "%d/%m/%y"},
        ),
        (EVENTS.replace(",A", ",A01").replace(",B", ",B7"), PATIENTS, {"code_length": 1}),
    ],
)
def test_format_variants_of_dated_rows_give_the_same_tables(track_csv, events, patients, settings):
    assert_same_tables(track_csv(events, patients, **settings), track_csv())


@pytest.mark.parametrize(
    "events",
    [
        COUNTED.replace(",", ";").replace(";12", ";12,0").replace("61", "61,9"),
        COUNTED + "1,60,A,12\n3,60,A,0\n2,61,A,\n2,,A,4\n2,300,A,1\n",
        COUNTED.replace("A,12", "A,5\n1,60,A,7"),
        "patient_id,age,drug\n" + "1,60,A\n" * 12 + "1,61,B\n" + "2,60,A\n" * 3,
    ],
)
def test_format_variants_of_counted_rows_give_the_same_tables(track_csv, events):
    assert_same_tables(track_csv(events, None), track_csv(COUNTED, None))


def test_every_exclusion_is_counted(track_csv):
    rows = (
        ",2010-01-01,A\n1,,A\n1,2010-01-01,\n1,2010-01-01,X\n1,2010-03-14,A\n3,2010-01-01,A\n4,2010-01-01,A\n"
    )
    rows += "7,2010-01-01,A\n2,2012-01-01,A\n1,2009-01-01,A\n5,2010-01-01,A\n5,2010-03-01,A\n"
    patients = "patient_id,birth_date,death_date\n1,1950-03-15,\n2,1950-01-01,2011-06-01\n"
    patients += "3,,\n4,1950,\n4,1951,\n5,1950,\n6,1950,\n"
    result = track_csv(EVENTS + rows, patients, code_prefix="a,b", min_age=59)
    steps = "no_id unlisted no_time no_code other_drugs repeats no_birth two_births unfollowed other_ages"
    assert get_exclusion_counts(result, "rows") == dict.fromkeys(steps.split(), 1) | {"not_sustained": 2}
    assert get_exclusion_counts(result, "patients") == dict.fromkeys(
        ["no_rows", "unlisted", "no_birth", "two_births", "not_sustained"], 1
    )
    assert list_counts(result) == list_counts(track_csv())
    assert ("1", 59, "A", 2) in list_counts(track_csv(EVENTS + "1,2010-03-14,A\n", keep_repeats=True))


def test_patient_dates_restrict_the_registry_span(track_csv):
    patients = "patient_id,birth_date,start_date,end_date,death_date\n1,1950-03-15,2010-03-20,,2013-01-01\n"
    patients += "2,1950-01-01,,2011-02-01,2015\n"
    result = track_csv(
        EVENTS + "1,2010-05-01,A\n", patients, follow_up_start=2005, follow_up_end="2016-06-30", max_age=64
    )
    assert result.follow_up.fillna(0).to_numpy().tolist() == [["1", 60, 62, 62], ["2", 55, 61, 0]]
    assert result.age_clusters.query("age == 64")["state"].tolist() == ["no longer followed", "dead"]


def test_long_names_stay_distinct_and_1960_is_not_a_placeholder_birth_date(track_csv):
    prefix = "Acetylsalicylic acid gastro-resistant tablets "
    result = track_csv(
        EVENTS.replace(",A", f",{prefix}75 mg").replace(",B", f",{prefix}300 mg"),
        "patient_id,dob\n1,1960-01-01\n2,1950-01-01\n",
    )
    assert sorted(result.code_names["code"]) == [f"{prefix}300 mg", f"{prefix}75 mg"]


def test_illnesses_count_from_their_onset_and_icd_codes_get_names(track_csv):
    illnesses = "person_id,icd10_code,date\n1,E11.9,2011-03-15\n1,e119,2012-01-01\n2,I70.2,\n2,???,\n9,I10,\n"
    result = track_csv(illnesses=illnesses, drug_names="code,name\na,Aspirin\n")
    rows = result.age_clusters.query("cluster > 0").explode("top_illnesses").dropna(subset="top_illnesses")
    assert sorted(zip(rows["age"], rows["top_illnesses"], strict=True)) == [
        (60, "I70"),
        (61, "E11"),
        (61, "I70"),
    ]
    assert result.run["illness_rows"] == {"other_patients": 1, "unknown_code": 1, "no_onset": 1}
    names = dict(zip(result.code_names["code"], result.code_names["name"], strict=True))
    assert (names["A"], names["B"], names["I70"]) == ("Aspirin", "B", "Atherosclerosis")
    labelled = track_csv(COUNTED, None, "patient_id,illness,age\n1,Diabetes,61\n2,diabetes,50\n").age_clusters
    assert labelled.query("cluster > 0")["top_illness_patients"].map(list).tolist() == [[1], [1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"patients": None}, "no table has the 'birth_date'"),
        ({"events": "patient_id,code\n1,A\n"}, "no column 'date' or 'age'"),
        ({"birth_column": "born"}, "no table has that column"),
        (
            {"patients": PATIENTS.replace("1950-03-15", "15.13.1950")},
            "patients.csv, line 2, column 'birth_date'",
        ),
        ({"patients": PATIENTS.replace("1950-03-15", "1900-01-01")}, "common placeholder for a missing"),
        ({"patients": PATIENTS.replace("\n1,", "\n01,").replace("\n2,", "\n02,")}, "only by leading zeros"),
        (
            {
                "events": "patient_id,date,code,dob\n1,14/03/10,A,01/02/45\n",
                "patients": None,
                "date_format": "%d/%m/%y",
            },
            "needs its century",
        ),
        ({"events": COUNTED.replace("12", "1.200")}, "line 2, column 'count': '1.200' is not an integer"),
        ({"events": COUNTED.replace("12", "-1")}, "not an integer"),
        ({"events": COUNTED.replace("61", "60-64")}, "line 3, column 'age'"),
        ({"events": COUNTED.replace("B", "B" * 300)}, "line 3.* exceeds the maximum code length"),
        ({"illnesses": "patient_id,code\n7,E11\n"}, "no patient of the cohort"),
        ({"illnesses": "patient_id,what\n1,E11\n"}, "illnesses.csv has no column 'code'"),
        ({"drug_names": "code,name\nA,x\na,y\n"}, "line 3, column 'name' gives a a second"),
    ],
)
def test_invalid_tables_are_rejected(track_csv, arguments, message):
    with pytest.raises(InputError, match=message):
        track_csv(**arguments)


def test_float_and_integer_codes_are_the_same_drug():
    events = pd.DataFrame(
        {"patient_id": [1, 2], "age": [60.0, 60.5], "code": ["1112807.0", "1112807"], "count": 2.0}
    )
    assert track_clusters(events, quiet=True).drug_counts["code"].tolist() == ["1112807"] * 2


@pytest.mark.parametrize("outlier_date", ["2101-01-10", "1908-05-01"])
def test_outlier_date_does_not_extend_follow_up(outlier_date):
    events, patients = draw_prescriptions(0)
    mistyped = pd.concat([events, events[:1].assign(date=pd.Timestamp(outlier_date))])
    expected = track_clusters(events, patients, quiet=True)
    assert_same_tables(track_clusters(mistyped, patients, quiet=True), expected)


def test_counted_rows_after_death_or_follow_up_are_excluded(track_csv):
    for patients, settings in [("1,1950,2010-06-01", {}), ("1,1950,", {"follow_up_end": 2010})]:
        result = track_csv(COUNTED, f"patient_id,birth_date,death_date\n{patients}\n2,,\n", **settings)
        assert get_exclusion_counts(result, "rows") == {"unfollowed": 1}
    with pytest.raises(InputError, match="only by leading zeros"):
        track_csv(COUNTED, "patient_id,sex\n01,M\n02,F\n")


@pytest.mark.parametrize(
    ("codes", "settings"), [(["5", "13"], {}), (["K86", "T90"], {"code_system": "labels"})]
)
def test_other_systems_of_illness_get_no_icd_names(track_csv, codes, settings):
    illnesses = "patient_id,code,date\n1,{},2005-03-04\n2,{},2005\n".format(*codes)
    result = track_csv(COUNTED, illnesses=illnesses, date_format="%d/%m/%Y", **settings)
    assert set(result.code_names.query("kind == 'illness'")["name"]) == set(codes)
    assert "Illnesses were read as plain labels." in result.summary()
