from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from caretrail import InputError, find_trajectories, load
from caretrail.analyses.context import open_run_context
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.analyses.trajectories.robustness.checks import describe_robustness
from caretrail.analyses.trajectories.robustness.comparison import compare_analyses
from caretrail.analyses.trajectories.robustness.released_variants import release_findings
from caretrail.analyses.trajectories.robustness.sentences import summarize_robustness
from caretrail.analyses.trajectories.robustness.variants import extract_analysis
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.cli import main
from caretrail.config.study_file import resolve_settings
from caretrail.refresh.pipeline import run_refresh
from caretrail.reporting.disclosure import DisclosurePolicy
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible
from tests.populations import draw_population
from tests.registries import assert_same_tables

METHOD = {"quiet": True, "sweep": (), "stability_runs": 0, "null_runs": 0, "min_visits": 1, "by_sex": False}
STRATA = {
    "all": {"patients": 1000},
    "male": {"patients": 500, "sex": "male"},
    "female": {"patients": 500, "sex": "female"},
}


@pytest.fixture(scope="module")
def tables():
    """250 → 410 is common, and 366 → 486 is under a cut-off of 400 patients."""
    rates = {"250": 0.03, "366": 0.01, "410": 0.02, "486": 0.008}
    return draw_population(0, 6000, rates, [("250", "410", 3), ("366", "486", 4)])


def build_analysis(name, outcomes, deaths=()):
    """An outcome is (stratum, code, hr, events, raised), and a death (subject, codes, reference)."""
    rows = pd.DataFrame(outcomes, columns=["stratum", "outcome", "hr", "index_events", "raised"])
    limits = {"lower": lambda frame: frame["hr"] / 1.3, "upper": lambda frame: frame["hr"] * 1.3}
    frames = {
        "index_outcomes": rows.assign(comparator_events=500, **limits),
        "diseases": pd.DataFrame({"code": ["410"], "name": ["Infarction"]}),
    }
    if deaths:
        ratios = pd.DataFrame(deaths, columns=["subject", "codes", "reference"])
        frames["mortality_ratios"] = ratios.assign(
            stratum="all", hr=2.0, deaths=50, reference_deaths=90, raised=True, **limits
        )
    strata = {stratum: STRATA[stratum] for stratum in rows["stratum"]}
    return extract_analysis(
        name, {key: pa.Table.from_pandas(frame) for key, frame in frames.items()}, strata, None, None
    )


def get_statuses(*analyses):
    rows = compare_analyses(list(analyses))["sensitivity"].to_pandas().query("variant != 'main'")
    return rows.set_index(["variant", "stratum", "codes", "reference"])["status"].to_dict()


def release_analyses(*analyses, small_count=5):
    rows = compare_analyses(list(analyses))["sensitivity"]
    result = SimpleNamespace(
        disclosure_policy=DisclosurePolicy(small_count), read_frame=lambda _: rows.to_pandas()
    )
    metadata = {
        "variants": [{"name": analysis.name} for analysis in analyses],
        "strata": {"all": {"title": "All patients", "patients": 1000}},
    }
    return release_findings(result, metadata).text.set_index("codes")


def test_index_outcomes_and_mortality_are_kept_lost_or_gained():
    main_analysis = build_analysis(
        "main",
        [("all", "410", 2, 50, True), ("all", "428", 2, 50, True), ("all", "death", 1, 50, False)],
        [("trajectory", ["250", "410"], "cohort"), ("cluster", None, "cohort")],
    )
    variant = build_analysis(
        "other",
        [("all", "410", 2, 50, True), ("all", "death", 2, 50, True), ("all", "486", 1, 50, False)],
        [("trajectory", ["250", "410"], "earlier steps")],
    )
    assert get_statuses(main_analysis, variant) == {
        ("other", "all", "410", ""): "kept",
        ("other", "all", "428", ""): "lost",
        ("other", "all", "death", ""): "gained",
        ("other", "all", "250 > 410", "cohort"): "lost",
        ("other", "all", "250 > 410", "earlier steps"): "gained",
    }
    without_deaths = build_analysis("other", [("all", "410", 2, 50, True)])
    assert (
        get_statuses(main_analysis, without_deaths)["other", "all", "250 > 410", "cohort"] == "not compared"
    )


def test_analyses_with_different_strata_are_compared_in_the_finer_ones():
    pooled = [("all", "410", 2, 50, True)]
    by_sex = [("male", "410", 3, 30, True), ("female", "410", 1, 20, False)]
    for main_rows, variant_rows, expected in ((pooled, by_sex, "lost"), (by_sex, pooled, "gained")):
        assert get_statuses(build_analysis("main", main_rows), build_analysis("other", variant_rows)) == {
            ("other", "male", "410", ""): "kept",
            ("other", "female", "410", ""): expected,
        }


@pytest.mark.parametrize("event_count", [8, 140])
def test_released_cells_do_not_depend_on_a_difference_of_a_few_events(event_count):
    main_analysis = build_analysis("main", [("all", "410", 3, event_count, True)])
    for difference in (0, 1, 4):
        count = event_count + difference
        variant = build_analysis("other", [("all", "410", 3 * count / event_count, count, True)])
        row = release_analyses(main_analysis, variant).loc["410"]
        assert row["other: estimate"] == "≈" + row["main: estimate"].split()[0]
    assert "≈" not in release_analyses(main_analysis, variant, small_count=1).loc["410", "other: estimate"]
    distant_variant = build_analysis("other", [("all", "410", 9, event_count, True)])
    assert release_analyses(main_analysis, distant_variant).loc["410", "other: estimate"].startswith("9.0")


def test_close_variants_are_released_alike_when_only_one_is_close_to_the_main_analysis():
    ratios = {"main": 3, "near": 3.2, "far": 3.27}
    analyses = [build_analysis(name, [("all", "410", ratio, 100, True)]) for name, ratio in ratios.items()]
    row = release_analyses(*analyses).loc["410"]
    assert row["near: estimate"] == row["far: estimate"] == "≈3.00"


def test_finding_of_too_few_events_is_released_as_a_missing_one():
    main_analysis = build_analysis(
        "main", [("all", "410", 3, 50, True), ("all", "428", 3, 50, True), ("all", "486", 9, 7, True)]
    )
    released = release_analyses(main_analysis, build_analysis("other", [("all", "410", 9, 3, True)]))
    assert released[["other: estimate", "other: status"]].to_numpy().tolist() == [["no estimate", "lost"]] * 2


@pytest.mark.parametrize(
    ("variants", "message"),
    [
        ({"a": {"min_patient": 3}}, "variant 'a': There is no setting 'min_patient'. Did you mean"),
        ({"a": {"min_patients": 1}}, r"variant 'a': min_patients \(--min-patients\) is 1"),
        ({"a": {"index_days_after": 5}}, "variant 'a': .* need an index"),
        ({"a": {"out": "x"}, "b": {"small_count": 1}}, "(?s)cannot set out.*cannot set small_count"),
        ({"a": {"sensitivity": {"b": {"seed": 1}}}}, "cannot set sensitivity"),
        ({"a": {"threshold": 5}}, "use sweep"),
        ({"a": {"unset": ["gap"]}}, "no setting 'gap'"),
        ({"a": {"patients": pd.DataFrame()}}, "no DataFrame"),
        ({"main": {"seed": 1}}, "not be 'main'"),
        ({"a": {}}, "no settings"),
        ({"washout_days": 365}, "sensitivity, 'washout_days'"),
    ],
)
def test_invalid_variants_are_refused_before_the_input_is_read(variants, message):
    with pytest.raises(InputError, match=message):
        find_trajectories("missing.csv", sensitivity=variants)


def test_study_file_resolves_the_paths_of_variants_and_suits_other_commands(tmp_path):
    study_file = tmp_path / "study.toml"
    study_file.write_text(
        "[trajectories]\nmax_gap_days = 90\nmin_visits = 2\n"
        '[sensitivity.a]\ngroups = "g.csv"\nunset = ["max_gap_days"]'
    )
    settings = resolve_settings(TrajectorySettings, "trajectories", study_file, {})
    variant = settings.build_variant("a")
    assert variant.groups == settings.get_input_paths()["sensitivity.a.groups"] == str(tmp_path / "g.csv")
    assert (variant.max_gap_days, variant.min_visits, variant.null_runs) == (None, 2, 0)
    assert resolve_settings(TrackingSettings, "tracking", study_file, {}) == TrackingSettings()
    assert not resolve_settings(TrajectorySettings, "compare", study_file, {}).sensitivity


def test_check_reports_the_size_or_the_error_of_each_variant(events):
    def describe_variants(variants):
        settings = TrajectorySettings.from_values({"sensitivity": variants, "quiet": True})
        with open_run_context(settings, {"events": events, "patients": None}) as context:
            return describe_robustness(context, None)

    assert describe_variants({"a": {"min_visits": np.int64(1)}}) == ["Variant a: 300 patients."]
    with pytest.raises(InputError, match=r"(?s)variant 'a'.*variant 'b'"):
        describe_variants({"a": {"strata_column": "region"}, "b": {"min_visits": 999}})


def test_variants_equal_separate_runs_and_are_reported(tables, tmp_path, visit):
    for table, name in zip(tables, ("events.csv", "patients.csv"), strict=True):
        table.to_csv(tmp_path / name, index=False)
    flags = "--min-visits 1 --no-by-sex --null-runs 0 --max-gap-days 3000 --quiet --sensitivity".split()
    variants = "strict={min_patients=400}, lag={min_gap_days=365}, "
    variants += f'sexes={{by_sex=true, patients="{tmp_path}/patients.csv"}}'
    paths = [tmp_path / "events.csv", "--patients", tmp_path / "patients.csv", "--out", tmp_path / "result"]
    with pytest.raises(SystemExit, match="0"):
        main(["trajectories", *map(str, paths), *flags, variants])
    result = load(tmp_path / "result")
    steps = result.sensitivity.query("kind == 'step' and stratum == 'all'").set_index(["variant", "codes"])
    assert steps.loc["strict", "status"].to_dict() == {"250 > 410": "kept", "366 > 486": "lost"}
    separate = find_trajectories(*tables, max_gap_days=3000, min_gap_days=365, **METHOD).relative_risks
    assert steps.loc["lag", "ratio"].tolist() == separate.query("survives")["rr"].tolist()
    assert (
        result.sensitivity_summary.query("variant == 'strict' and kind != 'mortality'")[
            ["kept", "lost", "gained"]
        ]
        .to_numpy()
        .tolist()
        == [[1, 1, 0]] * 2
    )
    assert_no_small_count_is_determined(tmp_path / "result" / "report")
    page = visit(tmp_path / "result")
    assert str(tmp_path) not in page.content()
    assert "no estimate, lost" in page.inner_text("#sensitivity")
    assert_page_is_accessible(page)


def test_spark_executors_give_the_same_tables(tables, spark):
    settings = METHOD | {"sensitivity": {"lag": {"min_gap_days": 365}}}
    expected = find_trajectories(*tables, **settings)
    assert_same_tables(find_trajectories(*tables, executors="always", partitions=2, **settings), expected)


@pytest.mark.slow
def test_refresh_continues_its_clusters_when_variants_or_their_files_change(events, tmp_path):
    groups_file = tmp_path / "groups.csv"
    study_file = tmp_path / "study.toml"
    study_file.write_text('[sensitivity.grouped]\ngroups = "groups.csv"')
    settings = METHOD | {"out": tmp_path / "versions", "min_patients": 30}
    run_refresh(events, **settings)
    for prefix in ("b", "c"):
        groups_file.write_text(
            "code,group\n" + "".join(f"{code},{prefix}{code}\n" for code in set(events["code"]))
        )
        outcome = run_refresh(events, config=study_file, **settings)
        assert outcome.is_new
        assert "drift" in load(outcome.folder).run
    assert not run_refresh(events, config=study_file, **settings).is_new


@pytest.mark.slow
def test_study_without_any_finding_is_reported(events, tmp_path):
    settings = METHOD | {"adjust": False, "min_patients": 30, "sensitivity": {"a": {"min_visits": 2}}}
    result = find_trajectories(events, out=tmp_path / "result", **settings)
    assert not len(result.sensitivity)
    assert "0 findings kept" in summarize_robustness(result)[0]
    assert "No analysis has a finding" in (tmp_path / "result" / "report" / "index.html").read_text()
