import pandas as pd
import pytest
from click.testing import CliRunner

from caretrail import load, run_refresh
from caretrail.analyses.registry import ANALYSES, register_analysis
from caretrail.cli.commands import root_command
from caretrail.config.study_file import ANALYSIS_SECTIONS
from tests.analyses.toy_analysis import TallyResult, TallySpec


def write_animals(directory, **counts):
    names = [name for name, count in counts.items() for _ in range(count)]
    pd.DataFrame({"animal": names}).to_csv(directory / "animals.csv", index=False)


def run_command(*arguments):
    outcome = CliRunner().invoke(root_command, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


@pytest.fixture
def study_file(tmp_path):
    register_analysis(TallySpec())
    write_animals(tmp_path, cat=20, dog=10, owl=2)
    (tmp_path / "study.toml").write_text('[tally]\ntable = "animals.csv"\ncolumn = "animal"\n')
    yield tmp_path / "study.toml"
    del ANALYSES["tally"]
    ANALYSIS_SECTIONS.remove("tally")


def test_registered_analysis_gets_a_command_and_a_check(study_file):
    assert "Count the rows that have each value." in run_command("--help")
    assert "--column TEXT" in run_command("tally", "--help")
    assert "Columns\n  animal" in run_command("check", "--config", study_file)


def test_registered_analysis_reads_its_section_and_saves_a_result_and_a_report(study_file, tmp_path):
    assert "3 distinct values." in run_command("tally", "--config", study_file, "--out", tmp_path / "out")
    result = load(tmp_path / "out")
    assert isinstance(result, TallyResult)
    assert result.value_counts["rows"].tolist() == [20, 10, 2]
    report = tmp_path / "out" / "report"
    assert 'href="value_counts.csv"' in (report / "index.html").read_text()
    assert pd.read_csv(report / "value_counts.csv")["rows"].tolist() == [20, 10]


def test_registered_analysis_is_refreshed_with_lasting_ids(study_file, tmp_path):
    settings = {"config": study_file, "out": tmp_path / "versions", "quiet": True}
    assert run_refresh(**settings).is_new
    assert not run_refresh(**settings, analyses="tally").is_new
    write_animals(tmp_path, cat=20, dog=30, owl=2)
    cluster_ids = load(run_refresh(**settings).folder).cluster_ids
    assert cluster_ids[["id", "cluster", "size"]].to_numpy().tolist() == [[1, 2, 20], [2, 1, 30], [3, 3, 2]]
