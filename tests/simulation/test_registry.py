import pandas as pd
import pytest

from caretrail import InputError, simulate
from caretrail.codes.catalogue import load_catalogue
from tests.registries import read_directory_files


def test_seed_determines_registry(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        simulate(500, tmp_path / name, seed=seed)
    assert read_directory_files(tmp_path / "a") == read_directory_files(tmp_path / "b")
    assert (
        read_directory_files(tmp_path / "a")["events.csv"]
        != read_directory_files(tmp_path / "c")["events.csv"]
    )


@pytest.mark.parametrize(
    ("system", "cataract", "prostate_cancer", "delivery"),
    [("icd9", "366", "185", "650"), ("icd10", "H25", "C61", "O80")],
)
def test_codes_are_valid_skewed_and_depend_on_age_and_sex(
    tmp_path, system, cataract, prostate_cancer, delivery
):
    registry = simulate(20_000, tmp_path, code_system=system, format="parquet")
    events = pd.read_parquet(registry.events).merge(pd.read_parquet(registry.patients))
    events["age"] = (pd.to_datetime(events["date"]) - pd.to_datetime(events["birth_date"])).dt.days / 365.25
    by_code = events.groupby("code")
    prevalence = by_code["patient_id"].nunique() / 20_000
    assert len(events) == registry.rows
    assert events["patient_id"].nunique() == 20_000
    assert set(prevalence.index) - set(load_catalogue(system)) <= {"V58", "Z51"}
    assert prevalence.max() > 0.15 > 50 * prevalence.median()
    assert set(by_code.get_group(prostate_cancer)["sex"]) == {"M"}
    assert set(by_code.get_group(delivery)["sex"]) == {"F"}
    assert by_code["age"].mean()[cataract] > events["age"].mean() + 3
    assert not (pd.to_datetime(events["date"]) > pd.to_datetime(events["death_date"])).any()


@pytest.mark.parametrize("patient_count", [1, pytest.param(200_001, marks=pytest.mark.slow)])
def test_patient_ids_are_unique_within_and_across_chunks(tmp_path, patient_count):
    registry = simulate(patient_count, tmp_path)
    assert pd.read_csv(registry.patients)["patient_id"].nunique() == patient_count


def test_real_registry_is_never_overwritten(tmp_path):
    simulate(10, tmp_path)
    simulate(20, tmp_path)
    (tmp_path / "events.csv").write_text("real")
    with pytest.raises(InputError, match="is not a simulated registry"):
        simulate(10, tmp_path)
    assert (tmp_path / "events.csv").read_text() == "real"


def test_population_reflects_confounder_gaps_and_frailty_settings(tmp_path):
    registry = simulate(30_000, tmp_path, frailty=0.8, confounder=3, enrolment_gaps=0.2, format="parquet")
    events = pd.read_parquet(registry.events)
    periods = pd.read_parquet(registry.patients)
    patients = periods.drop_duplicates("patient_id").set_index("patient_id")
    assert len(periods) / len(patients) == pytest.approx(1.2, abs=0.01)
    assert len(events.merge(periods).query("start_date <= date <= end_date")) == len(events)
    counts = pd.crosstab(events["code"], events["patient_id"].map(patients["smoking"]))
    smoker_odds = counts["yes"] / counts["no"]
    assert smoker_odds["491"] / smoker_odds["366"] == pytest.approx(3, rel=0.1)
    diagnosis_counts = events["patient_id"].value_counts().reindex(patients.index, fill_value=0)
    assert diagnosis_counts.var() > 3 * diagnosis_counts.mean()


def test_population_options_are_rejected_for_other_kinds(tmp_path):
    with pytest.raises(InputError, match="require kind='diagnoses'"):
        simulate(10, tmp_path, kind="stays", frailty=0.5)
