"""The links, commands and examples of README.md and docs/, and the study files in conf/."""

import doctest
import re
import runpy
import shlex
import shutil

import pytest

from caretrail import cli, find_trajectories, load, simulate
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.analyses.subtypes.settings import SubtypeSettings
from caretrail.analyses.trajectories.clustering.review import Review
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.config.study_file import resolve_settings
from tests.disclosure import assert_no_small_count_is_determined
from tests.registries import ROOT

CONFIG_DIRECTORY = ROOT / "conf"


def list_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def list_command_arguments(page):
    """Return the arguments of each `caretrail` command in the page's shell blocks, without redirections."""
    script = "".join(list_code_blocks(page, "sh")).replace("\\\n", " ")
    return list(map(shlex.split, re.findall(r"^(?:\.venv/bin/)?caretrail ([^>\n]*)", script, re.MULTILINE)))


@pytest.fixture
def run_doc_examples(tmp_path, monkeypatch, capsys):
    """A function that runs a page's commands and Python blocks in `tmp_path`, and returns their globals.

    It skips commands with any of `skipped_arguments`. Each `text` block must occur in the commands' output.
    """
    monkeypatch.chdir(tmp_path)

    def run_page(page, skipped_arguments=()):
        for arguments in list_command_arguments(page):
            if set(arguments).isdisjoint(skipped_arguments):
                assert not cli.root_command.main(arguments, standalone_mode=False)
        output = capsys.readouterr().out
        for expected_output in list_code_blocks(page, "text"):
            assert expected_output in output
        namespace = {}
        for code in list_code_blocks(page, "python"):
            if code.startswith("import"):  # the other blocks are fragments
                exec(code, namespace)
        return namespace

    return run_page


def test_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs" / "generate.py")["iter_pages"]():
        assert path.read_text() == text, "Run python docs/generate.py"


def test_link_targets_exist():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_dtw_doctest_passes():
    outcome = doctest.testfile(str(ROOT / "docs" / "trajectories.md"), module_relative=False)
    assert outcome.attempted
    assert not outcome.failed


def test_toml_examples_are_valid(tmp_path):
    study_file = tmp_path / "study.toml"
    study_file.write_text(list_code_blocks("docs/settings.md", "toml")[0])
    assert resolve_settings(TrajectorySettings, "trajectories", study_file, {}).cutoffs[2] == 50
    review_file = tmp_path / "review.toml"
    review_file.write_text(list_code_blocks("docs/trajectories.md", "toml")[0])
    assert len(Review.from_path(review_file).edits) == 3


def test_subphenotype_study_files_are_valid(tmp_path):
    example_file = tmp_path / "study.toml"
    example_file.write_text(list_code_blocks("docs/subphenotypes.md", "toml")[0])
    for study_file, feature_count in ((example_file, 6), (CONFIG_DIRECTORY / "oh-2024.toml", 10)):
        settings = resolve_settings(SubphenotypeSettings, "subphenotypes", study_file, {})
        assert len(settings.features) == feature_count


def test_barnaul_study_file_is_valid():
    settings = resolve_settings(SeasonalSettings, "seasonal", CONFIG_DIRECTORY / "barnaul.toml", {})
    assert len(settings.outcomes) == 2


def test_parkinson_study_file_is_valid():
    settings = resolve_settings(SubtypeSettings, "subtypes", CONFIG_DIRECTORY / "parkinson.toml", {})
    assert len(settings.columns) == 6


@pytest.mark.slow
def test_giannoula_study_file_runs_with_the_example_review(tmp_path):
    registry = simulate(60_000, tmp_path)
    result = find_trajectories(
        registry.events,
        registry.patients,
        config=CONFIG_DIRECTORY / "giannoula-2018.toml",
        review=CONFIG_DIRECTORY / "demo-review.toml",
        quiet=True,
    )
    assert result.clusters["name"].notna().sum() == 3
    assert set(result.pairs.query("significant")["association"]) == {"together", "apart"}


def test_synpuf_study_file_reads_every_claim(tmp_path, shared_data):
    for file in [*(shared_data / "synpuf_sample1").glob("*.gz"), CONFIG_DIRECTORY / "synpuf.toml"]:
        shutil.copyfile(file, tmp_path / file.name)
    first_step = find_trajectories(config=tmp_path / "synpuf.toml", quiet=True).run["cohort_flow"][0]
    assert first_step["patients"] == 116_352
    assert first_step["diagnoses"] == 537_271 + 95  # the codes, and the claims without a primary code
    assert (tmp_path / "synpuf-result" / "run.json").exists()


@pytest.mark.slow
def test_readme_and_running_examples_run(run_doc_examples):
    run_doc_examples("docs/running.md")
    namespace = run_doc_examples("README.md", skipped_arguments=["demo"])
    assert len(namespace["result"].trajectories)
    assert len(load("result").pairs)


@pytest.mark.slow
def test_input_and_refresh_examples_run(run_doc_examples, tmp_path):
    simulate(2000, tmp_path)
    simulate(500, tmp_path / "drugs", kind="prescriptions")
    (tmp_path / "study.toml").write_text(
        'events = "drugs/events.csv"\npatients = "drugs/patients.csv"\nout = "tracked"\n[tracking]\n'
    )
    run_doc_examples("docs/input.md")
    run_doc_examples("docs/refresh.md")
    assert load("versions").analysis == "trajectories"
    assert load("tracked").analysis == "tracking"


@pytest.mark.slow
def test_trajectory_examples_run(run_doc_examples):
    namespace = run_doc_examples("docs/trajectories.md")
    assert namespace["longest"]["codes"].iloc[0].tolist() == ["410", "414", "428", "518"]


@pytest.mark.slow
def test_study_examples_run(run_doc_examples):
    run_doc_examples("docs/study.md")
    run_doc_examples("docs/index-study.md")
    assert len(load("diabetes").index_outcomes)
    assert len(run_doc_examples("docs/mortality.md")["last_steps"])


@pytest.mark.parametrize(
    ("name", "data_name", "outcome"),
    [("heart-failure", "synpuf_sample1", "584"), ("diabetes", "delphi_synthetic", "H36")],
)
def test_index_study_file_runs(tmp_path, shared_data, name, data_name, outcome):
    for file in [*(shared_data / data_name).glob("*.gz"), CONFIG_DIRECTORY / f"{name}.toml"]:
        shutil.copyfile(file, tmp_path / file.name)
    result = find_trajectories(config=tmp_path / f"{name}.toml", null_runs=0, stability_runs=0, quiet=True)
    assert outcome in set(result.index_outcomes.query("raised")["outcome"])
    assert result.sensitivity_summary["variant"].nunique() == 2
    assert "comparators" in result.get_methods()
    assert_no_small_count_is_determined(tmp_path / f"{name}-result" / "report")


@pytest.mark.slow
def test_risk_and_validation_examples_run(run_doc_examples):
    namespace = run_doc_examples("docs/risks.md")
    assert len(namespace["risks"].query("exposure == '491' and outcome == '486'")) == 2
    assert not namespace["last_steps"]["raised"].any()
    assert namespace["deaths"]["smr"].notna().all()
    namespace = run_doc_examples("docs/validation.md")
    assert namespace["likely"]["code"][0] == "428"
    assert "replicated" in set(namespace["clusters"]["verdict"])


@pytest.mark.slow
def test_tracking_examples_run(run_doc_examples):
    namespace = run_doc_examples("docs/tracking.md")
    assert len(namespace["aspirin"]) > 1000
    assert namespace["fit"].converged


@pytest.mark.slow
def test_subphenotype_examples_run(run_doc_examples):
    namespace = run_doc_examples("docs/subphenotypes.md", skipped_arguments=["physionet-2012.toml"])
    is_same_cluster = namespace["later"].assignments["cluster"] == namespace["result"].assignments["cluster"]
    assert is_same_cluster.mean() > 0.95


@pytest.mark.slow
def test_seasonal_examples_run(run_doc_examples):
    namespace = run_doc_examples("docs/seasonal.md")
    assert namespace["peaks"]["peak_day"].tolist() == pytest.approx([196, 103], abs=6)
    assert "salmonellosis" in set(namespace["useful"]["outcome"])
    assert len(namespace["classified"]) == 2 * 2922


@pytest.mark.slow
def test_subtype_examples_run(run_doc_examples):
    namespace = run_doc_examples("docs/subtypes.md")
    assert namespace["largest"]["description"][0].startswith("tremor, rigidity, bradykinesia, sex: male")
