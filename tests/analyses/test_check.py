import pytest
from click.testing import CliRunner

from caretrail import InputError, check, simulate
from caretrail.cli.commands import root_command
from tests.patients import draw_patients
from tests.prescriptions import draw_prescriptions
from tests.registries import build_registry, read_directory_files
from tests.series import draw_series


def test_check_agrees_with_the_run_and_writes_nothing(tmp_path, events, result):
    description = check(events, min_patients=3, out=tmp_path / "out", quiet=True)
    assert f"Pairs to test: {len(result.pairs)}." in description["Work"]
    assert description["Sex"] == ["female      'F'", "male        'M'"]
    assert all(line in result.summary() for line in description["Left out"])
    assert not any(patient_id in repr(description) for patient_id in events["patient_id"])
    assert not list(tmp_path.iterdir())


def test_check_shows_ambiguous_dates_and_unknown_codes():
    dates = ["03/04/2010", "13/04/2010", "01/01/2011", "2012-01-01"]
    events = build_registry((10, "401 410 428 junk")).assign(date=dates * 10)
    description = check(events, quiet=True)
    assert description["Dates"] == ["date        2010 to 2012. '03/04/2010' is 3 April 2010."]
    assert "Unknown: 'junk' (10)" in description["Codes"]


def test_check_raises_all_input_errors_together():
    events = build_registry((2, "389 4280 25000")).assign(
        date="03/04/2010", sex=[0, 1] * 3, patient_id="1.2E+17"
    )
    with pytest.raises(InputError) as raised:
        check(events, events[["sex"]], quiet=True)
    expected_phrases = ["no column 'patient_id'", "scientific notation", "0389", "month first", "0 and 1"]
    for phrase, message in zip(expected_phrases, raised.value.faults, strict=True):
        assert phrase in message


def test_id_column_cannot_take_another_role(events):
    """Otherwise the description would quote patient ids as example values of that role."""
    message = "has its patient ids in 'patient_id', so that column cannot have another role"
    with pytest.raises(InputError, match=message):
        check(events, date_column="patient_id")


def test_check_describes_the_input_of_each_other_analysis(tmp_path):
    stays = simulate(60, tmp_path, kind="stays")
    for analysis, tables, settings, expected_phrase in [
        ("tracking", draw_prescriptions(0), {}, "Pairs of distinct profiles"),
        ("subphenotypes", stays[:2], {"config": tmp_path / "study.toml"}, "binary      Fast breathing"),
        ("seasonal", [draw_series(0).drop(5)], {"outcome": "cases", "weather": "temp"}, "1 with no row"),
        ("subtypes", [draw_patients(0, 99)], {"columns": "sex,tremor"}, "95 patients in 4 subtypes"),
    ]:
        assert expected_phrase in repr(check(*tables, analysis=analysis, quiet=True, **settings))


def test_command_checks_each_section_of_a_study_file(tmp_path, events):
    events.to_csv(tmp_path / "events.csv")
    study_text = '[trajectories]\nevents = "events.csv"\n[subtypes]\ntable = "events.csv"\ncolumns = "sex"'
    study_file = tmp_path / "study.toml"
    study_file.write_text(study_text)
    expected_files = read_directory_files(tmp_path)
    runner = CliRunner()
    output = runner.invoke(root_command, ["check", f"--config={study_file}", "--quiet"]).output
    assert output.count("No errors were found.") == 2
    assert "Pairs to test" in runner.invoke(root_command, ["check", str(tmp_path / "events.csv")]).output
    assert read_directory_files(tmp_path) == expected_files
    study_file.write_text(study_text.replace("trajectories", "trajectorys"))
    with pytest.raises(InputError, match=r"unknown section \[trajectorys\]. Did you mean 'trajectories'"):
        check(config=study_file)
