"""The trajectory report's page, rendered in a browser."""

import re
import shutil
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest

from caretrail import find_trajectories, load
from tests.pages import assert_page_is_accessible, wait_until_loaded
from tests.registries import build_registry, draw_registry


def format_count(count):
    return f"{5 * round(count / 5):,}"


def format_ratio(ratio):
    return f"{ratio:#.3g}"


def read_rows(page, selector):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"{selector} tbody tr").all()]


def enter_query(page, query):
    page.fill("#search", query)
    return wait_until_loaded(page)


@pytest.fixture(scope="module")
def result_directory(simulated):
    return simulated[1]


@pytest.fixture(scope="module")
def simulated_result(result_directory):
    return load(result_directory)


@pytest.fixture(scope="module")
def delphi_directory(shared_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("delphi")
    events, patients = (
        shared_data / "delphi_synthetic" / f"{name}.csv.gz" for name in ("events", "patients")
    )
    find_trajectories(events, patients, out=directory, quiet=True, stability_runs=2, null_runs=0)
    return directory


def test_first_screen_states_cohort_findings_and_null_run(visit, result_directory, simulated_result):
    page = visit(result_directory)
    text = page.inner_text("#findings")
    years = simulated_result.diagnosis_years.query("patients >= 8")["year"]
    assert f"{format_count(simulated_result.run['strata']['female']['patients'])} women" in text
    assert f"from {years.min()} to {years.max()}" in text
    assert "fewer than 3 dates" in text
    assert f"{simulated_result.relative_risks['survives'].sum()} surviving steps" in text
    assert "With the codes permuted" in text
    sex, outcome, ratio, exposure = re.search(
        r"In (\w+), .*?\((\d+)\) was (\S+) times .*?\((\d+)\)", text
    ).groups()
    risks = simulated_result.relative_risks.set_index(["stratum", "exposure", "outcome"])
    assert ratio == format_ratio(risks["rr"][{"men": "male", "women": "female"}[sex], exposure, outcome])
    box = page.locator("#findings").bounding_box()
    assert box["y"] + box["height"] <= 800


def test_first_screen_claims_nothing_without_surviving_step(visit, tmp_path):
    events = draw_registry(0, 300)
    events["code"] = events["code"].sample(frac=1, random_state=0).to_numpy()
    find_trajectories(events, out=tmp_path, quiet=True)
    text = visit(tmp_path).inner_text("#findings")
    assert "No step survives adjustment" in text
    assert "times as high" not in text


def test_search_filters_tables_and_links_to_disease(visit, result_directory):
    page = enter_query(visit(result_directory), "clusters with bladder cancer")
    assert re.fullmatch(r"Showing \W+Malignant neoplasm of bladder\s\(188\)", page.inner_text("#matches"))
    for selector in ("#step-table", "#trajectory-table", "#pair-table"):
        rows = read_rows(page, selector)
        assert rows
        assert all("(188)" in row[0] for row in rows)
    page.click("#matches a")
    assert page.inner_text("#disease h2") == "Malignant neoplasm of bladder (188)"
    assert page.evaluate("document.activeElement.id") == "disease-title"


def test_enter_opens_only_match_and_back_restores_focus(visit, result_directory):
    page = enter_query(visit(result_directory), "bladder cancer")
    page.keyboard.press("Enter")
    assert page.title().startswith("Malignant neoplasm of bladder (188)")
    page = visit(result_directory, "#clusters-page=2")
    link_text = page.inner_text("#cluster-table td a")
    page.click("#cluster-table td a")
    wait_until_loaded(page).go_back()
    assert page.evaluate("document.activeElement.textContent") == link_text
    page.go_forward()
    page.click("#cluster .back a")
    assert page.inner_text("#cluster-table td a") == link_text


def test_tables_match_result(visit, result_directory, simulated_result):
    page = visit(result_directory, "#stratum=female")
    number, _, patients, trajectories, _, stability = read_rows(page, "#cluster-table")[0]
    cluster = simulated_result.clusters.set_index(["stratum", "cluster"]).loc[
        "female", int(number.split()[1])
    ]
    assert [patients, trajectories] == [format_count(cluster["patients"]), f"{cluster['trajectories']:,}"]
    assert stability.startswith("stable")
    pair = simulated_result.pairs.set_index(["stratum", "code_a", "code_b"]).loc["female", "715", "820"]
    (cells,) = read_rows(enter_query(page, "715, 820"), "#pair-table")
    assert cells[1:4] == [format_count(pair[name]) for name in ("patients", "a_first", "b_first")]
    assert "below 1,500" in page.inner_text("#methods")


def test_menus_filter_pairs_and_trajectories(visit, result_directory, simulated_result):
    page = visit(result_directory, "#stratum=female&verdict=explained")
    assert {row[-1] for row in read_rows(page, "#pair-table")} == {"explained away"}
    trajectories = simulated_result.trajectories.query("stratum == 'female'")
    assert f"of {trajectories['supported'].sum():,}" in page.inner_text("#trajectory-table .pager")
    page.select_option("#support-menu", "all")
    assert f"of {len(trajectories):,}" in wait_until_loaded(page).inner_text("#trajectory-table .pager")


def test_disease_page_shows_men_beside_women(visit, result_directory, simulated_result):
    page = visit(result_directory, "#section=disease&disease=585")
    risks = simulated_result.relative_risks.merge(simulated_result.step_gaps)
    risks = risks.query("exposure == '250' and outcome == '585'").set_index("stratum")
    (cells,) = [row for row in read_rows(page, "#before-rows") if "(250)" in row[0]]
    for stratum, (events, gap, ratio) in {"male": cells[1:4], "female": cells[4:]}.items():
        assert events == format_count(risks["exposed_events"][stratum])
        assert float(gap.removesuffix(" y")) == pytest.approx(
            risks["median_days"][stratum] / 365.25, rel=0.01
        )
        assert ratio.startswith(f"{format_ratio(risks['rr'][stratum])} (")
    deaths = simulated_result.disease_mortality.query("code == '585'")["deaths"]
    assert [row[2] for row in read_rows(page, "#disease-summary-rows")] == list(map(format_count, deaths))
    assert all("(585)" in row[0] for row in read_rows(page, "#disease-trajectories-rows"))
    assert read_rows(page, "#disease-clusters-rows")


def test_reload_and_back_keep_stratum_search_and_open_cluster(visit, result_directory):
    page = visit(result_directory)
    page.focus("#stratum-menu")
    page.select_option("#stratum-menu", "female")
    assert page.evaluate("document.activeElement.id") == "stratum-menu"
    clusters = enter_query(page, "diabetes").inner_text("#cluster-table")
    page.click("#cluster-table td a")
    title = wait_until_loaded(page).inner_text("#cluster h2")
    assert title.startswith("Women, cluster")
    page.reload()
    assert title in wait_until_loaded(page).text_content("#cluster svg")
    page.go_back()
    assert wait_until_loaded(page).inner_text("#cluster-table") == clusters
    assert (page.input_value("#search"), page.input_value("#stratum-menu")) == ("diabetes", "female")


@pytest.mark.parametrize("fragment", ["#section=disease&disease=__proto__", "#section=cluster&cluster=0"])
def test_link_to_unknown_subpage_gives_message(visit, result_directory, fragment):
    assert "too few patients to report" in visit(result_directory, fragment).inner_text("main")


def test_cluster_name_is_escaped_in_html_csv_and_svg(visit, tmp_path):
    name = "=1</script><script>console.log(1)</script>&"
    review_file = tmp_path / "review.toml"
    review_file.write_text(f'name = [{{stratum = "all", cluster = "410 414 428", name = "{name}"}}]')
    directory = tmp_path / "out"
    find_trajectories(build_registry((12, "410 414 428")), review=review_file, out=directory, quiet=True)
    assert visit(directory).inner_text("#cluster-table b") == name
    assert pd.read_csv(directory / "report" / "clusters.csv")["name"][0] == f"'{name}"
    assert name in "".join(
        ElementTree.parse(directory / "report" / "figures" / "all-cluster-1.svg").getroot().itertext()
    )


@pytest.mark.parametrize(("patients", "expected"), [(9, "No trajectory was common enough"), (7, "Withheld")])
def test_empty_cluster_table_shows_reason(visit, tmp_path, patients, expected):
    find_trajectories(build_registry((patients, "410 414 428")), out=tmp_path, quiet=True)
    assert visit(tmp_path).inner_text("#cluster-table").startswith(expected)


def test_workbook_keeps_leading_zeros(result_directory):
    sheet = openpyxl.load_workbook(result_directory / "report" / "tables.xlsx", read_only=True)["prevalence"]
    assert ("038", "s", "n") in [
        (row[1].value, row[1].data_type, row[4].data_type) for row in sheet.iter_rows()
    ]


def test_saved_figures_have_title_and_patient_count(result_directory):
    files = list((result_directory / "report" / "figures").iterdir())
    assert {"male-steps.svg", "prevalence.svg", "sweep.svg"} < {file.name for file in files}
    for file in files:
        title, *lines = (element.text for element in ElementTree.parse(file).findall("{*}text"))
        assert title
        assert re.search(r"\d patients", " ".join(lines[:5])), file


@pytest.mark.parametrize("fragment", ["", "#section=disease&disease=I50", "#section=cluster&cluster=1"])
def test_delphi_pages_are_accessible(visit, delphi_directory, fragment):
    page = visit(delphi_directory, fragment)
    assert page.locator("main table:visible").count() >= 2
    assert_page_is_accessible(page)


def test_delphi_search_uses_subcode_titles_from_file(visit, delphi_directory):
    page = visit(delphi_directory)
    for query, code in {"Parkinson's": "G20", "Crohn's": "K50", "psoriasis vulgaris": "L40"}.items():
        assert re.match(rf"Showing [^;]*\({code}\)", enter_query(page, query).inner_text("#matches"))


def test_delphi_has_gap_for_every_surviving_step(delphi_directory):
    steps = pd.read_csv(delphi_directory / "report" / "relative_risks.csv", dtype=str).query(
        "survives == 'True'"
    )
    assert len(steps) > 900
    assert steps["median_days"].astype(float).gt(0).all()


def test_delphi_page_is_small_and_shows_findings_when_sent_alone(browser, delphi_directory, tmp_path):
    shutil.copy(delphi_directory / "report" / "index.html", tmp_path)
    assert (tmp_path / "index.html").stat().st_size < 2_000_000
    page = browser.new_page()
    page.goto((tmp_path / "index.html").as_uri())
    wait_until_loaded(page)
    assert "times as high" in page.inner_text("#findings")
    assert page.locator("#steps svg:visible").count()
    assert all(len(read_rows(page, f"#{name}-table")) >= 10 for name in ("step", "trajectory", "cluster"))
    page.close()
