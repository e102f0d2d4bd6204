"""Disclosure and escaping in one report of all five analyses, on small cohorts with unsafe labels."""

import csv
import io
from functools import reduce
from xml.etree import ElementTree

import pandas as pd
import pytest

from caretrail import find_subphenotypes, find_trajectories, simulate, track_clusters
from caretrail.results.result import Result
from tests.disclosure import assert_no_small_count_is_determined
from tests.patients import draw_patients, run_subtype_analysis
from tests.prescriptions import draw_prescriptions
from tests.registries import draw_registry, read_directory_files
from tests.series import draw_series, run_seasonal_analysis

pytestmark = pytest.mark.slow

MARKUP = "<img src=//x onerror=alert(1)> & co"
FORMULA = "=SUM(A1)"
ID_PREFIX = "SECRET"
PAGE_DIRECTORIES = ["", "tracking", "subphenotypes", "seasonal", "subtypes"]
SETTINGS = {"quiet": True, "caption": MARKUP}


def prefix_patient_ids(table):
    return table.assign(patient_id=ID_PREFIX + table["patient_id"].astype(str))


def run_trajectories():
    events = prefix_patient_ids(draw_registry(0, 120, [MARKUP, FORMULA, *"abcdefg"]))
    patients = events[["patient_id"]].drop_duplicates().assign(birth_date=1950, death_date="2012-06-01")
    patients.loc[patients.index[20:], "death_date"] = None
    return find_trajectories(events, patients, min_patients=2, holdout=0.2, **SETTINGS)


def run_tracking():
    events, patients = map(prefix_patient_ids, draw_prescriptions(0))
    labels = dict(zip(events["code"].value_counts().index[:2], (MARKUP, FORMULA), strict=True))
    return track_clusters(events.replace({"code": labels}), patients, min_cluster_size=3, **SETTINGS)


def run_subphenotypes(directory):
    stays = prefix_patient_ids(pd.read_csv(simulate(70, directory, kind="stays").events))
    stays = stays.replace({"Ventilation": MARKUP, "Insulin": FORMULA})
    return find_subphenotypes(stays, config=directory / "study.toml", subsamples=5, clusters=7, **SETTINGS)


def run_seasonal():
    series = draw_series(0, 800, mean=0.4, temperature_effect=0.05)
    series = series.rename(columns={"temp": MARKUP, "cases": FORMULA})
    return run_seasonal_analysis(series, outcome=FORMULA, weather=[MARKUP], map_sample=200, **SETTINGS)


def run_subtypes():
    patients = prefix_patient_ids(draw_patients(0, 150)).replace({"arm": MARKUP, "leg": FORMULA})
    return run_subtype_analysis(patients, describe="age", **SETTINGS)


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("combined")
    results = [
        run_trajectories(),
        run_tracking(),
        run_subphenotypes(directory / "stays"),
        run_seasonal(),
        run_subtypes(),
    ]
    reduce(Result.combine_with, results).save(directory / "out")
    return directory / "out" / "report"


def test_report_files_have_no_patient_id_small_count_or_formula(report_directory):
    for name, content in read_directory_files(report_directory).items():
        assert ID_PREFIX.encode() not in content, name
        if name.endswith(".svg"):
            elements = ElementTree.fromstring(content).iter()
            assert not any(element.tag.endswith(("img", "script")) for element in elements), name
        elif name.endswith(".csv"):
            for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig"))):
                assert not any(cell.startswith("=") for cell in [*row, *row.values()]), name
    for page_directory in PAGE_DIRECTORIES:
        assert_no_small_count_is_determined(report_directory / page_directory)


@pytest.mark.parametrize("page_directory", PAGE_DIRECTORIES)
def test_page_works_offline_escapes_labels_and_fits_a_narrow_viewport(
    report_directory, browser, page_directory
):
    page = browser.new_page(viewport={"width": 360, "height": 700})
    requests = []
    errors = []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((report_directory / page_directory / "index.html").as_uri())
    assert MARKUP in page.inner_text("main")
    for search_box in page.locator("input[type=search]").all():
        search_box.fill("onerror")
        assert MARKUP in page.inner_text("main")
    assert page.locator("img:not(.figure > img), parsererror").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(url.startswith(report_directory.as_uri()) for url in requests)
    assert errors == []
    page.close()
