"""The report writer and the page's general behaviour, on a report that no analysis made."""

import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest
from jinja2 import ChoiceLoader, DictLoader

from caretrail.reporting import report as report_module
from caretrail.reporting import workbook
from caretrail.reporting.column_kinds import COUNT, LABEL, Count, Estimate
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_figure import release_figure
from caretrail.reporting.released_table import release_table
from caretrail.reporting.report import Overview, Report, write_report
from caretrail.reporting.svg import render_svg, render_text
from caretrail.storage.path import StoragePath
from tests.pages import assert_page_is_accessible, wait_until_loaded

POLICY = DisclosurePolicy(5)
SETTINGS = {"small_count": 5}
OVERVIEW = Overview("10 patients.", "None.", ["A finding."], "Nothing.")
KINDS = {"code": LABEL, "patients": COUNT, "ratio": Estimate("patients"), "is_raised": LABEL}
ROWS = [
    ("038", 886, -1.8454, True),
    ("=SUM(A1)", 3, 2.0, False),
    ("Sjögren, <A> & \x07_x0041_", 10, None, None),
]
TEMPLATE = """{% extends "reporting/assets/page.html" %}
{% from "reporting/assets/macros.html" import section, menu, search_box %}
{% block controls %}{{ search_box("Search") }}{{ menu("age", "Age", {"60": "60", "65": "65"}) }}{% endblock %}
{% block body %}
{% for age in (60, 65) %}<div data-show="age={{ age }}">{{ render_figure("age-%d" % age) }}</div>{% endfor %}
{% call section("rows", "Rows", "Rows") %}
{% set columns = {"Code": "code", "Patients": "patients"} %}
{{ render_table(rows, columns, "codes", filters=["age"], is_searchable=true) }}
{% endcall %}
{% endblock %}"""


def write_tables(directory, rows):
    table = release_table(pd.DataFrame(rows, columns=list(KINDS)), KINDS, POLICY)
    write_report(
        Report(SETTINGS, OVERVIEW, tables={"risks": table}), "Test", StoragePath.from_path(directory), {}
    )


@pytest.mark.parametrize("value", [3, 0.5, np.int64(3), np.arange(2), pd.DataFrame(), {"a": [("b", 3)]}])
def test_template_cannot_receive_unreleased_value(value):
    for field in ("values", "datasets", "tables", "figures"):
        with pytest.raises(TypeError, match="deaths"):
            Report(SETTINGS, OVERVIEW, **{field: {"deaths": value}})


def test_csv_escapes_formulas_and_not_negative_numbers(tmp_path):
    write_tables(tmp_path, ROWS)
    assert (tmp_path / "risks.csv").read_bytes().decode().split("\r\n") == [
        "\ufeffcode,patients,ratio,is_raised",
        "038,885,-1.85,True",
        "'=SUM(A1),<8,withheld,False",
        '"Sjögren, <A> & \x07_x0041_",10,,',
        "",
    ]


def test_workbook_has_codes_as_text_and_numbers_as_numbers(tmp_path):
    write_tables(tmp_path, ROWS)
    header, *rows = openpyxl.load_workbook(tmp_path / "tables.xlsx")["risks"].iter_rows()
    assert [cell.value for cell in header] == list(KINDS)
    assert [[(cell.value, cell.data_type) for cell in row] for row in rows[:2]] == [
        [("038", "s"), (885, "n"), (-1.85, "n"), (True, "b")],
        [("=SUM(A1)", "s"), ("<8", "s"), ("withheld", "s"), (False, "b")],
    ]
    assert openpyxl.utils.escape.unescape(rows[2][0].value) == ROWS[2][0]


def test_table_longer_than_a_sheet_continues_on_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "_MAX_SHEET_ROWS", 2)
    write_tables(tmp_path, ROWS)
    sheets = pd.read_excel(tmp_path / "tables.xlsx", sheet_name=None)
    assert {name: len(sheet) for name, sheet in sheets.items()} == {"risks": 2, "risks 2": 1}


@pytest.fixture(scope="module")
def large_result(tmp_path_factory):
    """A report whose table, and one of whose figures, do not fit in the page."""
    numbers = np.arange(100_000)
    rows = pd.DataFrame({"code": [f"code {number}" for number in numbers], "patients": numbers})
    rows["age"] = 60 + 5 * (numbers % 2)
    table = release_table(rows, {"code": LABEL, "patients": COUNT, "age": LABEL}, POLICY)
    svg = render_svg(700, 40, "", [render_text(10, 20, "plot"), " " * 700_000])
    figures = {
        f"age-{age}": release_figure(svg, Count, POLICY, title=f"Age {age}", subtitle="10 patients")
        for age in (60, 65)
    }
    environment = report_module._create_environment()
    environment.loader = ChoiceLoader([DictLoader({"test.html": TEMPLATE}), environment.loader])
    directory = tmp_path_factory.mktemp("large")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_module, "_create_environment", lambda: environment)
        report = Report(SETTINGS, OVERVIEW, "test.html", {"rows": table}, figures=figures)
        write_report(report, "Test", StoragePath.from_path(directory / "report"), {})
    return directory


def test_details_load_from_files_beside_small_page(large_result, visit):
    assert (large_result / "report" / "index.html").stat().st_size < 1_000_000
    page = visit(large_result)
    assert "Rows 1–20 of 50,000, filtered from 100,000" in page.inner_text("#rows")
    page.select_option("#age-menu", "65")
    page.wait_for_function("() => document.querySelector('img').naturalWidth > 0")
    assert_page_is_accessible(page)


def test_reload_and_back_restore_view_and_controls(large_result, visit):
    page = visit(large_result)
    page.select_option("#age-menu", "65")
    page.locator("#search").press_sequentially("code 77")
    page.click("#codes-next")
    page.click(".bar a[href='#rows']")
    expected = page.inner_text("main")
    page.reload()
    assert wait_until_loaded(page).inner_text("main") == expected
    assert page.input_value("#search") == "code 77"
    for _ in range(3):
        page.go_back()
    assert (page.input_value("#search"), page.input_value("#age-menu")) == ("", "65")
    page.go_back()
    assert page.input_value("#age-menu") == "60"
    assert page.is_visible("[data-show='age=60']")
    assert page.inner_text("#rows td") == "code 0"


def test_focus_stays_on_next_button_through_last_page(large_result, visit):
    page = visit(large_result, "#search=code+777")
    page.focus("#codes-next")
    for _ in range(5):
        page.keyboard.press("Enter")
    assert "Rows 41–55 of 55" in page.inner_text("#rows")
    assert page.evaluate("document.activeElement.id") == "codes-next"


def test_printout_names_its_filters(large_result, visit):
    page = visit(large_result, "#search=code+777&age=65")
    assert "This printout" not in page.inner_text("header")
    page.emulate_media(media="print")
    assert "This printout is filtered. Search: “code 777”; Age: 65." in page.inner_text("header")


def test_page_sent_alone_shows_findings_and_first_rows(large_result, browser, tmp_path):
    shutil.copy(large_result / "report" / "index.html", tmp_path)
    page = browser.new_page()
    page.goto((tmp_path / "index.html").as_uri())
    text = wait_until_loaded(page).inner_text("main")
    page.close()
    assert all(phrase in text for phrase in ("A finding.", "code 19", "data/codes.js, which is not beside"))
