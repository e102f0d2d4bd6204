"""The index study's section of the report."""

import pandas as pd
import pytest

import caretrail
from caretrail.reporting.forest_plot import choose_ticks
from tests.analyses.trajectories.index_study.cohorts import draw_cohort, get_pooled_outcomes, run_study
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible, wait_until_loaded


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    events, patients = draw_cohort(5, 2500, {"584": 4, "585": 3, "death": 2})
    rare_ids = events.query("code == '428'")["patient_id"][:3]
    patients["region"] = patients["patient_id"].isin(rare_ids).map({True: "Rockall", False: "North"})
    directory = tmp_path_factory.mktemp("index") / "result"
    run_study(events, patients, baseline_columns="bmi,region", out=directory)
    return directory


@pytest.mark.slow
def test_report_passes_the_disclosure_policy(directory):
    assert_no_small_count_is_determined(directory / "report")
    assert "Rockall" in set(caretrail.load(directory).index_characteristics["level"])
    for file in (directory / "report").glob("index*.*"):
        assert "Rockall" not in file.read_text()
    table = pd.read_csv(directory / "report" / "index_table_1.csv").query("characteristic == 'region'")
    assert table["level"].tolist() == ["North", "other or unknown"] * 3


@pytest.mark.slow
def test_comparator_counts_do_not_reveal_index_counts(tmp_path):
    events, patients = draw_cohort(6, 300)
    women = patients.query("sex == 'F'")["patient_id"]
    index_women = events[events["code"].isin(["427", "428"]) & events["patient_id"].isin(women)]
    events = events.drop(
        index_women.index[~index_women["patient_id"].isin(index_women["patient_id"].unique()[:3])]
    )
    result = run_study(events, patients, by_sex=False, index="427,428", out=tmp_path / "result")
    exact = result.index_characteristics.set_index("characteristic").loc["Women"]
    assert [exact["index_patients"], exact["comparators"]] == [3, 15]
    table = pd.read_csv(tmp_path / "result" / "report" / "index_table_1.csv", dtype=str)
    counts = table.set_index("characteristic")["comparator_patients"]
    assert counts["Women"] == "withheld"
    assert int(counts["Patients"]) % 25 == 0


def test_section_leads_the_page(directory, visit):
    page = visit(directory)
    ratio = get_pooled_outcomes(caretrail.load(directory)).loc["584", "hr"]
    findings = page.locator("#findings li").all_inner_texts()
    assert "3 of 13 reported outcomes were raised" in findings[0]
    assert f"was {ratio:.2f} (95% CI" in findings[1]
    assert "seen more often" in findings[2]
    assert page.locator("main section").nth(1).get_attribute("id") == "index-study"
    assert page.locator("#index-study svg[aria-label]").count() == 2
    assert_page_is_accessible(page)

    women = page.locator("[data-table=index-characteristics] tr", has_text="Women")
    assert "100%" not in women.inner_text()
    page.select_option("#matched-menu", label="Women")
    wait_until_loaded(page)
    assert "100%" in women.inner_text()


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ((1.2, 2.6), [0.7, 1, 1.5, 2, 3]),
        ((0.6, 40), [0.5, 1, 2, 5, 10, 20, 50]),
        ((1e-9, 1e9), [0.01, 0.1, 1, 10, 100]),
    ],
)
def test_forest_axis_includes_1(limits, expected):
    assert choose_ticks(*limits) == expected
