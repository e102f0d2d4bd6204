"""The report's findings, its page, and its disclosure control."""

import re
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from caretrail import InputError, check, load, simulate, track_clusters
from caretrail.analyses.tracking.report.released import EdgeCount, ReleasedTracking
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import release_table
from tests.disclosure import assert_no_small_count_is_determined
from tests.null_data import DRUG_COUNT, NULL_COUNTS, convert_to_events, draw_planted_counts
from tests.pages import assert_page_is_accessible, wait_until_loaded
from tests.prescriptions import build_counted_events, draw_prescriptions
from tests.registries import read_directory_files

ASPIRIN = {"aspirin": 9}
WARFARIN = {"warfarin": 4}
ORPHAN = {"orphan": 1}
NO_SCAN = {"scan": (), "scan_similarities": (), "quiet": True}


def track_groups(*groups, **settings):
    defaults = {"min_cluster_size": 1, "null_runs": 0, "quiet": True}
    return track_clusters(build_counted_events(*groups), **defaults | settings)


@pytest.fixture(scope="module")
def result_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tracking")
    registry = simulate(4000, directory, kind="prescriptions")
    track_clusters(
        *registry[:2],
        directory / "illnesses.csv",
        drug_names=directory / "drug_names.csv",
        out=directory / "result",
        compare=True,
        bootstrap=2,
        max_clusters=3,
        starts=2,
        min_cluster_size=30,
        quiet=True,
    )
    return directory / "result"


def test_menus_and_search_agree_with_the_page_after_reload_and_back(visit, result_directory):
    page = visit(result_directory)
    findings_box = page.locator("#findings").bounding_box()
    assert findings_box["y"] + findings_box["height"] < 800
    page.select_option("#network-menu", "65")
    page.select_option("#trajectory-menu", "B")
    page.select_option("#age-menu", "67")
    page.fill("#search", "atrial fluindione")
    rows = page.locator("#clusters tbody tr").all_inner_texts()
    assert rows
    assert all(row.startswith("67.") and "Atrial fibrillation" in row for row in rows)
    assert "Cluster-trajectory B" in page.text_content("#trajectories [data-show]:visible")
    assert "Growth mixture model" in page.inner_text("#comparison")
    expected = page.inner_text("main")
    page.reload()
    assert wait_until_loaded(page).inner_text("main") == expected
    assert_page_is_accessible(page)

    page.goto("about:blank")
    page.go_back()
    assert wait_until_loaded(page).input_value("#network-menu") == "65"
    assert "at age 65" in page.text_content("#network [data-show]:visible")
    for _ in range(4):
        page.go_back()
    assert page.input_value("#network-menu") == "60"
    assert "at age 60" in page.text_content("#network [data-show]:visible")


@pytest.mark.slow
def test_report_has_no_id_or_path_and_is_reproduced_after_loading(tmp_path, result_directory):
    load(result_directory).save(tmp_path)
    for name in ("report", "figures"):
        assert read_directory_files(tmp_path / name) == read_directory_files(result_directory / name)
    pattern = re.compile(rb"P0000\d{4}|" + re.escape(str(result_directory.parent).encode()))
    for name, content in read_directory_files(result_directory / "report").items():
        assert not pattern.search(content), name
        if name.endswith(".svg"):
            assert re.search(r"\. [\d,]+ patients[.,]", ElementTree.fromstring(content).get("aria-label")), (
                name
            )
    assert_no_small_count_is_determined(result_directory / "report")
    (exact_network,) = read_directory_files(result_directory / "figures").values()
    assert b"(n = 1)" in exact_network


@pytest.mark.slow
def test_result_draws_figures_and_rejects_unknown_ones(result_directory):
    result = load(result_directory)
    assert "Aspirin" in result.flow_chart("A")._repr_svg_()
    assert "No longer followed" in result.alluvial()
    assert result.network(60, exact=True).count("<circle") > result.network(60).count("<circle")
    with pytest.raises(InputError, match="Available names: A, B"):
        result.flow_chart("ZZ")
    with pytest.raises(InputError, match="no network to draw at age 30"):
        result.network(30)


@pytest.mark.slow
def test_criteria_imply_the_rounded_number_of_patients(result_directory):
    result = load(result_directory)
    exact = ReleasedTracking(result, DisclosurePolicy(1)).criteria.values
    for name in ("bic", "kryszczuk"):
        np.testing.assert_allclose(exact[name], result.criteria[name])
    settings = {"compare": True, "bootstrap": 0, "max_clusters": 2, "starts": 1} | NO_SCAN
    small_result = track_groups((21, {60: {"a": 2}}), (11, {60: {"a": 9}}), **settings)
    row = ReleasedTracking(small_result).criteria.values.query("approach == 'lcga'").iloc[-1]
    aic = small_result.criteria["aic"].iloc[-1]
    assert row["bic"] == round(aic + row["parameters"] * (np.log(30) - 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "method", "small_count", "min_count"),
    [(0, "mcl", 5, 8), (1, "kmeans", 5, 8), (2, "mcl", 11, 13)],
)
def test_counts_are_rounded_or_redacted(tmp_path, seed, method, small_count, min_count):
    settings = {"method": method, "small_count": small_count, "stability_runs": 2, "relocations": 0}
    result = track_clusters(
        *draw_prescriptions(seed), min_cluster_size=3, out=tmp_path, quiet=True, **settings
    )
    assert_no_small_count_is_determined(tmp_path / "report", min_count)
    for csv_name, table, keys in [
        ("age_clusters", "age_clusters", ["age", "cluster"]),
        ("links", "transitions", ["age", "cluster", "next_cluster"]),
        ("cluster_trajectories", "cluster_trajectories", ["trajectory"]),
    ]:
        rows = pd.read_csv(tmp_path / "report" / f"{csv_name}.csv").merge(result.tables[table], on=keys)
        assert len(rows)
        assert (rows["patients_y"] >= min_count).all()
        assert (rows["patients_x"] == 5 * (rows["patients_y"] / 5).round()).all()
    for count in re.findall(r"n = (\d+)", (tmp_path / "report" / "index.html").read_text()):
        assert int(count) % 5 == 0
        assert int(count) > min_count


def test_small_count_of_one_gives_exact_values():
    result = track_clusters(*draw_prescriptions(0), min_cluster_size=3, small_count=1, **NO_SCAN)
    released = ReleasedTracking(result)
    for name in ("age", "patients", "edges", "isolated", "clusters", "silhouette", "cluster_silhouette"):
        np.testing.assert_allclose(released.ages.values[name].astype(float), result.ages[name].astype(float))
    np.testing.assert_allclose(released.similarities.values["variance"], result.similarities["variance"])
    assert (
        released.trajectories.values["patients"].tolist() == result.cluster_trajectories["patients"].tolist()
    )
    assert released.streams.values["patients"].sum() == result.transitions["patients"].sum()


@pytest.mark.slow
def test_results_within_the_same_rounding_intervals_have_identical_reports(tmp_path):
    """The second cohort adds small clusters, rare drugs and a patient who stops."""
    main_histories = [{60: ASPIRIN, 61: ASPIRIN}, {60: WARFARIN, 61: WARFARIN}]
    track_groups(*zip((200, 100), main_histories, strict=True), out=tmp_path / "first", **NO_SCAN)
    track_groups(
        *zip((200, 99), main_histories, strict=True),
        (1, {60: {"orphan": 90}, 61: {"orphan": 90}}),
        (1, {60: {"other orphan": 90}}),
        out=tmp_path / "second",
        **NO_SCAN,
    )
    assert read_directory_files(tmp_path / "first" / "report") == read_directory_files(
        tmp_path / "second" / "report"
    )


def test_age_of_one_patient_is_not_reported():
    result = track_groups((20, {60: ASPIRIN, 61: ASPIRIN}), (1, {61: ASPIRIN, 104: ASPIRIN}), **NO_SCAN)
    report = result.build_report()
    assert report.overview.cohort.startswith("20 patients at ages 60 to 61.")
    for name in ("ages", "age_clusters", "links", "similarities", "threshold_scan"):
        assert set(report.tables[name].text["age"]) <= {"60", "61"}


def test_edges_of_a_complete_network_do_not_determine_its_size():
    sizes = np.arange(1, 503)
    table = release_table(
        pd.DataFrame({"edges": sizes * (sizes - 1) // 2}), {"edges": EdgeCount()}, DisclosurePolicy(5)
    )
    assert table.text["edges"].value_counts().min() >= 5
    assert table.text["edges"][sizes < 8].unique().tolist() == ["withheld"]
    assert table.text["edges"][sizes == 201].item() == "20,000"


def test_check_does_not_determine_the_number_of_profiles():
    descriptions = set()
    for count in (19, 21):
        events = build_counted_events(*((1, {60: {"a": index + 1}}) for index in range(count)))
        descriptions.add(repr(check(events, analysis="tracking", quiet=True)))
    (description,) = descriptions
    assert "to compare: about 190." in description


def test_variance_and_silhouettes_do_not_determine_a_small_cluster():
    variances = set()
    for size in range(1, 5):
        released = ReleasedTracking(track_groups((52 - size, {60: ASPIRIN}), (size, {60: ORPHAN}), **NO_SCAN))
        variances.add(released.similarities.text["variance"].item())
        (age,) = released.ages
        assert (age["clusters"], age["silhouette"], age["patients_in_unlisted_clusters"]) == ("1", "", "<8")
    assert variances == {"withheld"}


def test_deaths_at_adjacent_ages_do_not_determine_their_difference():
    histories = [{60: ASPIRIN, 61: ASPIRIN, 62: ASPIRIN}, {60: ASPIRIN}, {60: ASPIRIN, 61: ASPIRIN}]
    events = build_counted_events(*zip((40, 9, 2), histories, strict=True))
    ids = pd.Series(events["patient_id"].unique())
    deaths = ids.str[2].map({"1": "2010", "2": "2011"})
    patients = pd.DataFrame({"patient_id": ids, "birth_date": 1950, "death_date": deaths})
    released = ReleasedTracking(track_clusters(events, patients, **NO_SCAN))
    assert released.ages.text["dead"].tolist() == ["<8", "10", "10"]
    assert released.streams.filter_rows(age=61, next_cluster=-3).text["cluster"].tolist() == ["-3"]


def test_rare_drug_and_sex_spelling_are_absent_from_report(tmp_path):
    events = build_counted_events(
        (60, {60: ASPIRIN, 61: ASPIRIN}),
        (7, {60: ORPHAN, 61: ASPIRIN | ORPHAN}),
        (9, {60: {"038": 1}, 61: {"038": 1}}),
    )
    events["sex"] = np.where(events["patient_id"] == "pt0-0", "mALe", "F")
    track_clusters(events, min_cluster_size=1, out=tmp_path, **NO_SCAN)
    with ZipFile(tmp_path / "report" / "tables.xlsx") as workbook:
        contents = [
            *read_directory_files(tmp_path / "report").values(),
            *map(workbook.read, workbook.namelist()),
        ]
    assert not any(b"orphan" in content or b"mALe" in content for content in contents)
    cell = openpyxl.load_workbook(tmp_path / "report" / "tables.xlsx")["cluster_trajectories"]["C3"]
    assert (cell.value, cell.data_type) == ("038", "s")


def test_event_counts_in_notes_are_released():
    result = track_groups((20, {60: ASPIRIN}), **NO_SCAN)
    result.run["notes"] = ["Its other 1,203 events were not read.", "Its other 1 to 99 events were not read."]
    assert ReleasedTracking(result).notes == ["Its other 1,205 events were not read."]


def test_figures_that_redaction_would_distort_are_withheld():
    groups = [
        (3, {60: {f"drug {source}": 9, f"extra {target}": 1}, 61: {f"drug {target}": 9}})
        for source in range(4)
        for target in range(4)
    ]
    result = track_groups(*groups, **NO_SCAN)
    assert "Withheld: streams under 8" in result.alluvial()
    assert "<path" not in result.alluvial()
    assert "<circle" in result.network(61)
    with pytest.raises(InputError, match="under half of its patients"):
        result.network(60)


@pytest.mark.slow
def test_overview_describes_trajectories_only_if_links_have_structure():
    shape = (2, 400, DRUG_COUNT)
    planted = draw_planted_counts(np.random.default_rng(0), shape)
    null = NULL_COUNTS["frailty"](np.random.default_rng(0), shape)
    shuffled = np.stack([planted[0], np.random.default_rng(1).permutation(planted[1])])
    planted_findings, null_findings, shuffled_findings = (
        track_clusters(convert_to_events(counts), min_cluster_size=20, **NO_SCAN)
        .build_report()
        .overview.findings
        for counts in (planted, null, shuffled)
    )
    assert planted_findings[0].startswith("Clusters persist from age to age")
    assert re.match(r"Trajectory A \(.+\) has \d+ patients with a .* 60 to 61.*% of", planted_findings[1])
    assert [finding.split(".")[0] for finding in null_findings] == ["No structure was found"]
    assert shuffled_findings[0].endswith("no trajectory is supported.")
    assert "the largest clusters are" in shuffled_findings[1]


@pytest.mark.slow
def test_comparison_is_withheld_for_partitions_with_an_unlisted_cluster(tmp_path):
    groups = [(20, {60: ASPIRIN, 61: ASPIRIN}), (22, {60: WARFARIN, 61: WARFARIN})]
    settings = {"compare": True, "bootstrap": 0, "max_clusters": 3, "clusters": 3, "starts": 2} | NO_SCAN
    complete = ReleasedTracking(track_groups(*groups, **settings))
    assert complete.comparison.values["silhouette"].notna().all()
    assert complete.longitudinal_k == 3
    result = track_groups(*groups, (1, {60: ORPHAN, 61: ORPHAN}), out=tmp_path, **settings)
    assert result.comparison["smallest_cluster"][[0, 2, 3]].tolist() == [1, 1, 1]
    comparison = pd.read_csv(tmp_path / "report" / "comparison.csv").loc[[0, 2, 3]]
    assert set(comparison.filter(like="silhouette").to_numpy().ravel()) == {"withheld"}
    assert comparison["k"].isna().all()
    criteria = ReleasedTracking(result).criteria.filter_rows(approach="features")
    assert criteria.text["k"].tolist() == ["2"]
    large_groups = [(30 * size, prescriptions) for size, prescriptions in groups]
    large = ReleasedTracking(
        track_groups(*large_groups, (1, {60: ORPHAN, 61: ORPHAN}), **settings)
    ).comparison
    assert (large.text["silhouette"][0], large.text["cluster_silhouette"][0]) == ("1.00", "withheld")


def test_trajectory_of_discontinuations_is_not_described_as_persisting():
    result = track_groups(
        (100, {60: ASPIRIN, 61: ASPIRIN}),
        (60, {60: {"heparin": 3}, 61: {"heparin": 3}}),
        (120, {60: WARFARIN}),
        null_runs=20,
        **NO_SCAN,
    )
    report = result.build_report()
    findings = report.overview.findings
    assert findings[0].endswith("links between clusters form 2 cluster-trajectories.")
    assert findings[1].startswith("Trajectory B (aspirin) has 100 patients with a prescription")
    assert not any(finding.startswith("Trajectory A") for finding in findings)
    assert "is not in the total" in report.figures["trajectory-A"]
    assert "is not in the total" not in report.figures["trajectory-B"]
    assert ">0</text>" not in report.figures["alluvial"]
    assert "280 patients" in report.figures["cohort-flow"]


def test_labels_are_escaped(visit, tmp_path):
    label = "=<script>alert(1)</script>$\x07$&"
    track_groups(
        (20, {60: {label: 1}, 61: {label: 1}}), (20, {60: WARFARIN}), out=tmp_path, caption="<b>x</b>"
    )
    page = visit(tmp_path)
    for section in ("#findings", "#trajectories", "#clusters"):
        assert "=<script>alert(1)</script>" in page.inner_text(section)
    assert "'=<script>" in (tmp_path / "report" / "age_clusters.csv").read_text()
    for figure in tmp_path.rglob("*.svg"):
        assert not any("script" in element.tag for element in ElementTree.parse(figure).iter())
