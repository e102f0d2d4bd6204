"""The page, figures and tables of the subtypes analysis."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from caretrail import InputError
from caretrail.analyses.subtypes.result import SubtypeResult
from tests.null_data import draw_planted_columns
from tests.pages import assert_page_is_accessible, wait_until_loaded
from tests.patients import draw_patients, run_subtype_analysis
from tests.registries import assert_same_tables, read_directory_files


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("subtypes") / "result"


@pytest.fixture(scope="module")
def saved_result(output_directory):
    patients = draw_patients(0, 400)
    patients["site"] = patients["site"].replace("leg", "=<script>x</script>")
    return run_subtype_analysis(patients, describe="age,months", roll_up="sex,symptoms", out=output_directory)


def list_descriptions(page):
    return page.locator("#subtype-list td.wide").all_inner_texts()


@pytest.mark.usefixtures("saved_result")
def test_page_searches_phrases_and_restores_its_view(output_directory, visit):
    page = visit(output_directory)
    page.set_viewport_size({"width": 1280, "height": 800})
    assert page.evaluate("document.getElementById('findings').getBoundingClientRect().bottom") < 800
    assert "1 by construction" in page.inner_text("#findings")
    assert "patent pending" in page.inner_text("#methods")
    assert "=<script>x</script>" in page.inner_text("#subtype-list")
    descriptions = list_descriptions(page)
    for search, pattern in (
        ("male, tremor", "sex: male.*, tremor"),
        ("female, no tremor", "sex: f.*no tremor"),
    ):
        page.fill("#search", search)
        expected = [text for text in descriptions if re.match(pattern, text)]
        assert list_descriptions(page) == expected != []
    age_table = page.inner_text("#subtype-list")
    page.select_option("#column-menu", "months")
    months_table = page.inner_text("#subtype-list")
    assert "Median months" in months_table
    page.reload()
    assert wait_until_loaded(page).inner_text("#subtype-list") == months_table
    page.go_back()
    assert (page.input_value("#column-menu"), page.inner_text("#subtype-list")) == ("age", age_table)
    assert_page_is_accessible(page)


def test_large_page_is_bounded_and_shows_largest_subtypes_when_sent_alone(tmp_path, browser):
    rng = np.random.default_rng(0)
    combinations = pd.DataFrame(rng.choice(["first level", "second level"], (1500, 50))).add_prefix("column ")
    patients = combinations.loc[combinations.index.repeat(8)]
    run_subtype_analysis(patients, columns=list(patients), null_runs=0, out=tmp_path / "result")
    page_file = tmp_path / "index.html"
    shutil.copy(tmp_path / "result" / "report" / "index.html", page_file)
    assert page_file.stat().st_size < 2_000_000
    page = browser.new_page()
    page.goto(page_file.as_uri())
    text = wait_until_loaded(page).inner_text("#subtype-list")
    page.close()
    assert all(phrase in text for phrase in ("R25", "data/subtypes.js"))


def test_overview_states_the_verdict_on_planted_and_shuffled_columns():
    rng = np.random.default_rng(0)
    planted = draw_planted_columns(rng, 300)
    shuffled = planted.apply(lambda column: rng.permutation(column.to_numpy()))
    for table, finding, null_run in (
        (planted, "The subtypes have structure.", "columns exceeds"),
        (shuffled, "The subtypes have no structure.", "does not significantly exceed"),
    ):
        overview = run_subtype_analysis(table, columns=list(table)).build_report().overview
        assert overview.findings[0].startswith(finding)
        assert null_run in overview.null_run


def test_files_keep_their_headers_and_escape_labels(saved_result, output_directory):
    files = read_directory_files(output_directory / "report")
    headers = {name: text.decode("utf-8-sig").split()[0] for name, text in files.items() if ".csv" in name}
    assert headers == {
        "subtypes.csv": "subtype,description,rare,patients,share",
        "roll_ups.csv": "by,group,patients,share",
        "statistics.csv": "column,subtype,median,sd,q1,q3",
        "cohort_flow.csv": "step,left_out,remaining",
    }
    assert not any(re.search(rb"(^|[\n,])\"?=", files[name]) for name in headers)
    for name in ("tree", "symptoms"):
        assert files[f"figures/{name}.svg"].decode() == saved_result.figure(name)
        assert re.search(r"\d patients", ElementTree.fromstring(saved_result.figure(name)).get("aria-label"))


def test_statistics_belong_to_the_subtype_with_the_same_description(saved_result, output_directory):
    subtypes = pd.read_csv(output_directory / "report" / "subtypes.csv").dropna(subset="subtype")
    actual = pd.read_csv(output_directory / "report" / "statistics.csv").merge(subtypes)
    expected = saved_result.subtype_statistics.merge(saved_result.subtypes.query("patients >= 8"))
    actual, expected = (rows.set_index(["description", "column"]).sort_index() for rows in (actual, expected))
    assert actual.index.equals(expected.index)
    assert actual["median"].tolist() == pytest.approx(expected["median"].tolist(), rel=0.005)


def test_redacted_bar_is_not_drawn_as_zero_and_a_figure_without_counts_is_withheld():
    patients = pd.DataFrame({"tremor": [1] * 30 + [0] * 20, "rigidity": [0] * 30 + [1] * 20})
    result = run_subtype_analysis(patients, columns="tremor,rigidity")
    assert result.figure("symptoms").count(">&lt;8<") == 2
    assert "redacted: 0 to 7" in result.figure("symptoms")
    small_result = run_subtype_analysis(patients[27:33], columns="tremor,rigidity")
    with pytest.raises(InputError, match="Available figures: none"):
        small_result.figure("tree")
    assert "1: 3" in small_result.figure("tree", exact=True)


def test_loaded_result_saves_identical_files(saved_result, output_directory, tmp_path):
    SubtypeResult.from_result(output_directory).save(tmp_path)
    assert_same_tables(SubtypeResult.from_result(tmp_path), saved_result)
    assert read_directory_files(tmp_path / "report") == read_directory_files(output_directory / "report")
    assert "<svg" in saved_result._repr_html_()
