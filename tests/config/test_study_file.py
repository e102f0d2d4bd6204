import pytest

from caretrail import InputError
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.config.study_file import resolve_settings
from caretrail.simulation.settings import SimulationSettings


def resolve_trajectory_settings(config=None, **overrides):
    return resolve_settings(TrajectorySettings, "trajectories", config, overrides)


def test_flags_override_the_section_which_overrides_the_top_level(tmp_path):
    study_file = tmp_path / "study.toml"
    study_file.write_text(
        '\ufeffevents = "a.csv"\nmin_visits = 1\nalpha = 0.2\n[trajectories]\nmin_visits = 2\nthreshold = 9'
    )
    settings = resolve_trajectory_settings(study_file, threshold="7", min_visits=None)
    assert settings.events == str(tmp_path / "a.csv")
    assert settings.alpha == 0.2
    assert settings.min_visits == 2
    assert settings.threshold == 7


def test_lists_and_mappings_are_parsed_from_flag_text():
    settings = resolve_trajectory_settings(sweep="10, 20", min_patients_by_length="2=50,4=5", max_length="4")
    assert settings.thresholds == [10, 20, 1500]
    assert settings.cutoffs[2:] == [50, 10, 5]
    assert resolve_trajectory_settings(sweep="none").thresholds == [1500]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"min_patient": 3}, "Did you mean 'min_patients'"),
        ({"min_patients": 1}, r"min_patients \(--min-patients\) is 1"),
        ({"min_patients": 2.5}, "integer"),
        ({"min_visits": True}, "should be a number"),
        ({"threshold": "nan"}, "threshold"),
        ({"threshold": 0, "alpha": 2}, "2 errors"),
        ({"costs": "costs.csv"}, "needs a threshold"),
        ({"min_patients_by_length": {7: 3}}, "from 2 to max_length"),
        ({"patients": ""}, "should be a path"),
        ({"male": "1"}, "together"),
        ({"encoding": "klingon"}, "an encoding such as"),
    ],
)
def test_invalid_settings_are_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        resolve_trajectory_settings(**overrides)


def test_one_study_file_configures_several_commands(tmp_path):
    study_file = tmp_path / "study.toml"
    study_file.write_text(
        'patients = "p.csv"\nout = "result"\n[simulate]\npatients = 9\n[trajectories]\nmin_visits = 2'
    )
    simulation_settings = resolve_settings(SimulationSettings, "simulate", study_file, {})
    assert simulation_settings.patients == 9
    assert simulation_settings.out is None
    assert resolve_trajectory_settings(study_file).min_visits == 2


def test_simulate_rejects_a_misspelt_section(tmp_path):
    (tmp_path / "study.toml").write_text("seed = 7\n[simulat]\npatients = 10\n")
    with pytest.raises(InputError, match="no setting 'simulat'"):
        resolve_settings(SimulationSettings, "simulate", tmp_path / "study.toml", {})
