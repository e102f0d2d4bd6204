"""Each layout gives the result of the same registry written in the flat layout."""

import shutil
from collections import Counter
from dataclasses import replace

import pandas as pd
import pyreadstat
import pytest

from caretrail import InputError, find_subtypes, find_trajectories, track_clusters
from caretrail.ingest import input_table
from caretrail.ingest.formats import delimited
from caretrail.ingest.layouts import detection
from caretrail.ingest.layouts.datasets import find_tables
from caretrail.ingest.layouts.patients import open_patients
from caretrail.ingest.layouts.protocol import InputLayout
from tests.prescriptions import draw_prescriptions
from tests.registries import ROOT, assert_same_tables

CONFIG_DIRECTORY = ROOT / "conf"


def run_trajectories(*tables, **settings):
    return find_trajectories(*tables, **{"min_patients": 3, "quiet": True} | settings)


def select_patients(events):
    return events.drop_duplicates("patient_id")[["patient_id", "sex"]]


def build_omop_tables(events):
    conditions = events.set_axis(
        ["person_id", "condition_start_date", "condition_source_value", "sex"], axis=1
    )
    person = (
        select_patients(events)
        .replace({"M": "8507", "F": "8532"})
        .set_axis(["person_id", "gender_concept_id"], axis=1)
    )
    return {
        "condition_occurrence": conditions.drop(columns="sex").assign(
            condition_concept_id="9000" + events["code"]
        ),
        "person": person,
    }


def write_omop(events, directory):
    for name, table in build_omop_tables(events).items():
        table.rename(columns=str.upper).to_csv(directory / f"{name.upper()}.csv.gz", index=False)
    return [directory]


def write_omop_and_get_events_file(events, directory):
    return [write_omop(events, directory)[0] / "CONDITION_OCCURRENCE.csv.gz"]


def build_omop_frames(events, directory):
    return list(build_omop_tables(events).values())


def write_mimic(events, directory):
    (directory / "hosp").mkdir()
    rows = events.rename(columns={"patient_id": "subject_id", "code": "icd_code", "sex": "gender"})
    rows["hadm_id"] = rows.groupby(["subject_id", "date"]).ngroup()
    rows[["subject_id", "hadm_id", "icd_code"]].assign(icd_version=9).to_csv(
        directory / "hosp" / "diagnoses_icd.csv"
    )
    admissions = rows[["subject_id", "hadm_id"]].assign(admittime=rows["date"].astype(str) + " 23:59:00")
    admissions.drop_duplicates().to_parquet(directory / "hosp" / "admissions.parquet")
    rows[["subject_id", "gender"]].drop_duplicates().to_csv(directory / "hosp" / "patients.csv")
    return [directory]


def write_meds(events, directory):
    rows = events.assign(time=pd.to_datetime(events["date"]))
    sexes = select_patients(events).assign(code=lambda patients: "GENDER//" + patients["sex"])
    coded_tables = [rows.assign(code=prefix + rows["code"]) for prefix in ("DIAGNOSIS//ICD//9//", "LAB//")]
    for name in ("data/train", "metadata"):
        (directory / name).mkdir(parents=True)
    table = pd.concat([*coded_tables, sexes]).rename(columns={"patient_id": "subject_id"})
    table[["subject_id", "time", "code"]].to_parquet(directory / "data" / "train" / "0.parquet")
    (directory / "metadata" / "dataset.json").write_text("{}")
    return [directory]


def parse_dates(events):
    return events.assign(date=pd.to_datetime(events["date"]))


def write_excel(events, directory):
    parse_dates(events).to_excel(directory / "a.xlsx")
    return [directory / "a.xlsx"]


def write_stata(events, directory):
    labels = {"sex": {0: "female", 1: "male", 8: "unknown", 9: "unknown"}}
    rows = parse_dates(events).assign(sex=(events["sex"] == "M").astype(int))
    rows.astype({"code": int}).to_stata(
        directory / "a.dta",
        convert_dates={"date": "td"},
        value_labels=labels | {"code": {428: "Heart failure"}},
    )
    return [directory / "a.dta"]


def write_spss(events, directory):
    rows = parse_dates(events).assign(sex=(events["sex"] == "M").astype(int))
    pyreadstat.write_sav(rows, directory / "a.sav", variable_value_labels={"sex": {0: "female", 1: "male"}})
    return [directory / "a.sav"]


def write_sas(events, directory):
    pyreadstat.write_xport(events.assign(date=parse_dates(events)["date"].dt.date), directory / "a.xpt")
    return [directory / "a.xpt"]


@pytest.mark.parametrize(
    "write_input",
    [
        write_omop,
        write_omop_and_get_events_file,
        build_omop_frames,
        write_mimic,
        write_meds,
        write_excel,
        write_stata,
        write_spss,
        write_sas,
    ],
)
def test_layout_or_format_gives_the_flat_result(tmp_path, events, result, write_input):
    assert_same_tables(run_trajectories(*write_input(events, tmp_path)), result, exclude=["code_values"])


@pytest.mark.parametrize("write_input", [write_mimic, write_meds])
@pytest.mark.usefixtures("read_on_executors")
def test_layout_gives_the_flat_result_on_executors(tmp_path, events, result, write_input):
    assert_same_tables(run_trajectories(*write_input(events, tmp_path)), result, exclude=["code_values"])


def test_catalog_tables_are_found_by_name(spark, events, result):
    for name, table in build_omop_tables(events).items():
        spark.createDataFrame(table).createOrReplaceGlobalTempView(name)
    assert_same_tables(run_trajectories("table://global_temp"), result, exclude=["code_values"])
    with pytest.raises(InputError, match=r"catalog has no table default\.nothing"):
        run_trajectories("table://default.nothing")


def test_omop_concept_names_are_read_from_an_athena_file(tmp_path, events, result):
    write_omop(events, tmp_path)
    rows = "".join(f'9000{code}\t"Loud" disease {code} of 5" width\n' for code in set(events["code"]))
    (tmp_path / "CONCEPT.csv").write_text("concept_id\tconcept_name\n1\tOther\n" + rows)
    actual = run_trajectories(tmp_path)
    assert actual.pairs["patients"].tolist() == result.pairs["patients"].tolist()
    assert '"Loud" disease 428 of 5" width' in set(actual.diseases["name"])
    assert (actual.run["cost"], actual.run["settings"]["threshold"]) == ("match", 150)


def test_two_files_for_one_omop_table_are_rejected(tmp_path, events):
    (write_omop(events, tmp_path)[0] / "person.sql").write_text("create table")
    (tmp_path / "person.csv").write_text("person_id\n1")
    with pytest.raises(InputError, match=r"two tables named person: .*gz and .*csv"):
        run_trajectories(tmp_path)


def test_omop_drugs_births_deaths_and_periods_are_read(tmp_path):
    events, patients = draw_prescriptions(0)
    events = events.assign(code=(1000 + pd.factorize(events["code"])[0]).astype(str))
    births = pd.to_datetime(patients["birth_date"]).dt
    patients = patients.assign(start_date="2009-02-01", end_date="2017-03-01")
    tables = {
        "drug_exposure": events.rename(
            columns={"date": "drug_exposure_start_date", "code": "drug_concept_id"}
        ),
        "person": patients[["patient_id", "sex"]].assign(
            year_of_birth=births.year, month_of_birth=births.month, day_of_birth=births.day
        ),
        "death": patients[["patient_id", "death_date"]].dropna(),
        "observation_period": patients[["patient_id", "start_date", "end_date"]].rename(
            columns=lambda name: f"observation_period_{name}" if name.endswith("date") else name
        ),
    }
    for name, table in tables.items():
        table.rename(columns={"patient_id": "person_id"}).to_parquet(tmp_path / f"{name}.parquet")
    assert_same_tables(track_clusters(tmp_path, quiet=True), track_clusters(events, patients, quiet=True))


@pytest.mark.parametrize("id_header", ["", '"";', "ID;"])
def test_count_matrices_give_the_flat_result(tmp_path, id_header):
    counts = {(60, "007"): (3, 0), (60, "7"): (2, 1), (61, "007"): (0, 4), (61, "7"): (1, 1)}
    matrices = dict.fromkeys((60, 61), f'{id_header}"ASPIRIN";"WARFARIN"\n')
    rows = []
    for (age, patient_id), (aspirin, warfarin) in counts.items():
        matrices[age] += f'"{patient_id}";{aspirin};{warfarin}\n'
        rows += [(patient_id, age, "ASPIRIN", aspirin), (patient_id, age, "WARFARIN", warfarin)]
    for age, text in matrices.items():
        (tmp_path / f"age {age}.csv").write_text(text)
    expected = track_clusters(pd.DataFrame(rows, columns=["patient_id", "age", "code", "count"]), quiet=True)
    assert_same_tables(track_clusters(tmp_path, quiet=True), expected)


@pytest.mark.parametrize("name", ["a.dta", "a.sav", "a.sas7bdat", "a.xpt"])
def test_corrupt_statistical_file_is_rejected(tmp_path, name):
    (tmp_path / name).write_text("patient_id,date,code\n" * 100)
    with pytest.raises(InputError, match="cannot be read as a"):
        run_trajectories(tmp_path / name)


@pytest.mark.parametrize(
    ("data", "study", "system", "diagnoses", "patients"),
    [
        ("omop_synpuf_50", "omop", "icd9", 5121, 36),
        ("omop_eunomia_gibleed", "omop", "omop", 65_332, 2694),
        ("mimic3_demo", "mimic", "icd9", 1761, 14),
        ("mimic4_demo_meds", "meds", "icd10cm", 4506, 28),
        ("adherer/durcomp_dispensing.csv", "adherer", "atc", 1794, 16),
    ],
)
def test_public_datasets_give_the_expected_diagnosis_counts(
    shared_data, data, study, system, diagnoses, patients
):
    actual = run_trajectories(shared_data / data, config=CONFIG_DIRECTORY / f"{study}.toml", min_patients=100)
    flow = actual.run["cohort_flow"]
    if "eunomia" in data:  # Its observation_period table has 2,649 ids that are absent from person.
        assert flow[0]["patients"] == 2694
    assert actual.run["code_system"] == system
    assert flow[0]["diagnoses"] == diagnoses
    assert flow[-1]["patients"] == patients
    if system == "omop":
        assert "Viral sinusitis" in set(actual.diseases["name"])


@pytest.mark.parametrize(
    ("data", "study", "rows"),
    [
        ("omop_synpuf_50", "omop", 2140),
        ("mimic3_demo", "mimic", 10_398),
        ("mimic4_demo_meds", "meds", 14_180),
    ],
)
def test_public_datasets_give_the_expected_prescription_counts(shared_data, data, study, rows):
    actual = track_clusters(
        shared_data / data,
        illnesses=shared_data / data,
        config=CONFIG_DIRECTORY / f"{study}.toml",
        quiet=True,
    )
    assert (actual.run["cohort_flow"][0]["rows"], actual.run["without_birth"]) == (rows, 0)
    assert "Essential" in " ".join(actual.code_names["name"])


def test_public_matrices_and_categorical_table_are_read(shared_data, tmp_path):
    for file in [
        *(shared_data / "lambert_simulated").glob("p*.csv"),
        CONFIG_DIRECTORY / "lambert-matrices.toml",
    ]:
        shutil.copyfile(file, tmp_path / file.name)
    actual = track_clusters(config=tmp_path / "lambert-matrices.toml", quiet=True)
    assert actual.ages["patients"][0] == len(pd.read_csv(tmp_path / "pres_60.csv", sep=";"))
    file = shared_data / "uci_categorical" / "early_stage_diabetes.csv"
    assert (
        find_subtypes(file, config=CONFIG_DIRECTORY / "uci-diabetes.toml", quiet=True)
        .subtypes["patients"]
        .sum()
        == 520
    )


@pytest.mark.parametrize(
    ("sex_code", "birth_code", "death_code"),
    [
        ("MIMIC_IV_Gender/M", "MEDS_BIRTH", "MEDS_DEATH"),
        ("Gender/M", "SNOMED/184099003", "SNOMED/419620001"),
        ("GENDER//M", "MEDS_BIRTH", "MEDS_DEATH"),
    ],
)
def test_meds_converters_give_sex_birth_and_death(sex_code, birth_code, death_code):
    codes = [sex_code, birth_code, "ICD10CM/I50.9", death_code]
    times = pd.to_datetime(["1950-01-01", "1950-01-01", "2010-06-01", "2010-06-01"])
    table = pd.DataFrame({"subject_id": 1, "time": times, "code": codes})
    result = find_trajectories(table, min_visits=1, quiet=True)
    assert result.run["strata"]["male"]["patients"] == 1
    rows = result.characteristics.set_index("characteristic")
    assert rows.loc["Age at first diagnosis, in years", "median"] == 60
    assert rows.loc["Died during follow-up", "patients"] == 1


def test_mimic_diagnoses_are_read_from_parquet(tmp_path, events, result):
    write_mimic(events, tmp_path)
    file = tmp_path / "hosp" / "diagnoses_icd.csv"
    pd.read_csv(file, dtype=str).to_parquet(file.with_suffix(".parquet"))
    file.unlink()
    assert_same_tables(run_trajectories(tmp_path), result, exclude=["code_values"])


class ClinicLayout(InputLayout):
    """A toy layout: a directory with the tables `visits` and `clients`."""

    def detect(self, table, spec):
        tables = find_tables(table, ["visits", "clients"])
        return tables if len(tables) == 2 else None

    def open(self, match, spec):
        events = match["visits"].open_source(replace(spec, default_names={"date": ["visit_day"]}))
        return {"events": events, "patients": open_patients(match["clients"], spec)}

    def list_files(self, table):
        return [member.path for member in find_tables(table, ["visits", "clients"]).values()]


def test_registered_layout_is_detected_read_and_listed(tmp_path, monkeypatch, events, result):
    visits_file = tmp_path / "visits.csv"
    clients_file = tmp_path / "clients.csv"
    events.drop(columns="sex").rename(columns={"date": "visit_day"}).to_csv(visits_file, index=False)
    select_patients(events).to_csv(clients_file, index=False)
    with pytest.raises(InputError, match="has no column 'date'"):
        run_trajectories(tmp_path)

    monkeypatch.setattr(detection, "LAYOUTS", [ClinicLayout(), *detection.LAYOUTS])
    assert_same_tables(run_trajectories(tmp_path), result)
    assert detection.list_input_paths(str(tmp_path), None) == [str(clients_file), str(visits_file)]


def test_table_is_listed_and_opened_once_for_all_layouts(tmp_path, monkeypatch, events):
    call_counts = Counter()

    def count_calls(module, name):
        function = getattr(module, name)

        def wrapper(*arguments):
            call_counts[name] += 1
            return function(*arguments)

        monkeypatch.setattr(module, name, wrapper)

    count_calls(input_table, "list_files")
    count_calls(delimited, "read_first_lines")
    meds_events = events.rename(columns={"patient_id": "subject_id", "date": "time"})
    meds_events.assign(code="ICD9CM/" + events["code"]).to_csv(tmp_path / "events.csv", index=False)
    run_trajectories(tmp_path)
    assert call_counts == {"list_files": 1, "read_first_lines": 1}
