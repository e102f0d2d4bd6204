"""The trajectory report discloses no patient id, no rare label and no small count."""

import io
import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from caretrail import InputError, compare, find_trajectories, load
from tests.disclosure import assert_no_small_count_is_determined
from tests.registries import build_registry, draw_registry, read_directory_files

CODE_TYPES = dict.fromkeys(["code", "code_a", "code_b", "exposure", "outcome"], str)


def generate_report(events, directory, **settings):
    find_trajectories(events, out=directory, quiet=True, **settings)
    return read_report(directory)


def read_report(directory):
    files = read_directory_files(directory / "report")
    workbook = ZipFile(io.BytesIO(files.pop("tables.xlsx")))
    return files | {name: workbook.read(name) for name in workbook.namelist()}


def read_csv(directory, name):
    return pd.read_csv(directory / "report" / f"{name}.csv", dtype=CODE_TYPES, na_values=["<8", "withheld"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "min_patients", "small_count", "min_count"), [(0, 2, 5, 8), (1, 10, 5, 8), (2, 4, 11, 13)]
)
def test_no_count_or_difference_is_small(tmp_path, seed, min_patients, small_count, min_count):
    events = draw_registry(seed, 300)
    patients = events[["patient_id"]].drop_duplicates().assign(birth_date=1950, death_date="2012-06-01")
    patients.loc[patients.index[90:], "death_date"] = None
    settings = {"min_patients": min_patients, "small_count": small_count, "holdout": 0.2}
    report = generate_report(events, tmp_path, patients=patients, **settings)
    assert_no_small_count_is_determined(tmp_path / "report", min_count)
    assert not any(re.search(rb"pt\d{5}", text) for text in report.values())
    listed_count = (load(tmp_path).trajectories["patients"] >= min_count).sum()
    assert len(read_csv(tmp_path, "trajectories")) == listed_count > 0


def test_no_count_or_difference_is_small_in_simulated_registry(simulated):
    assert_no_small_count_is_determined(simulated[1] / "report")


def test_statistics_of_counts_come_from_rounded_counts(simulated):
    directory = simulated[1]
    prevalence = read_csv(directory, "prevalence").set_index(["stratum", "code"])
    total = 5 * round(load(directory).run["strata"]["male"]["patients"] / 5)
    pairs = read_csv(directory, "pairs").query("stratum == 'male'").dropna(subset="odds_ratio")
    with_a, with_b = (
        prevalence.loc["male", "patients"][pairs[name]].to_numpy() for name in ("code_a", "code_b")
    )
    both = pairs["patients"].to_numpy()
    odds_ratios = both * (total - with_a - with_b + both) / ((with_a - both) * (with_b - both))
    rounded = [
        [float(f"{ratio * error:.{digits}g}") for digits in (2, 3) for error in (1 - 1e-9, 1 + 1e-9)]
        for ratio in odds_ratios
    ]
    assert len(pairs) > 100
    assert all(map(list.__contains__, rounded, pairs["odds_ratio"]))

    expected_deaths = load(directory).disease_mortality.set_index(["stratum", "code"])["expected"]
    rows = prevalence.dropna(subset="smr").join(expected_deaths).query("deaths < 100")
    upper_limits = stats.chi2.ppf(0.975, 2 * rows["deaths"] + 2) / 2 / rows["expected"]
    assert len(rows) > 10
    assert rows["smr_upper"].tolist() == [float(f"{limit:.2g}") for limit in upper_limits]


def test_interval_does_not_give_events_back(simulated):
    """An exact interval gives about 9 in 10 of these counts back, and a blind guess 1 in 5."""
    exact = load(simulated[1]).relative_risks[["stratum", "exposure", "outcome", "exposed_events"]]
    rows = (
        read_csv(simulated[1], "relative_risks")
        .merge(exact)
        .dropna(subset="age_sex_lower")
        .query("events <= 30")
    )
    variance = (np.log(rows["age_sex_upper"] / rows["age_sex_lower"]) / 3.92) ** 2
    guesses = (1 / variance).round().clip(rows["events"] - 2, rows["events"] + 2)
    assert len(rows) > 500
    assert (guesses == rows["exposed_events"]).mean() < 0.3


def test_order_of_rows_does_not_rank_exact_counts(simulated):
    for name, keys in {"trajectories": ["codes"], "pairs": ["code_a", "code_b"]}.items():
        rows = read_csv(simulated[1], name).query("stratum == 'male'")
        assert rows.equals(rows.sort_values(["patients", *keys], ascending=[False] + [True] * len(keys)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "build_groups",
    [
        lambda size: [(size, "401 410"), (60 - size, "401 401")],
        lambda size: [(size, "042 250 486"), (5 - size, "366 366 366")],
        lambda size: [(size, "410+414 410 410"), (60 - size, "410 " * 4), (60 - size, "414 " * 3)],
        lambda size: [(size, "414 410 410"), (60 - size, "410 " * 3), (60 - size, "414 " * 3)],
        lambda size: [(size, "410 414 414"), (60 - size, "410 " * 3)],
    ],
    ids=["excluded", "rare disease", "same day", "reverse order", "pair without its trajectory"],
)
def test_report_is_identical_for_small_groups_of_one_and_two(tmp_path, build_groups):
    """Every count is within the same rounding interval in both registries."""
    other_groups = [(40, "410 414 428"), (500, "550 550 550")]
    reports = [
        generate_report(
            build_registry(*other_groups, *build_groups(size)), tmp_path / str(size), adjust=False
        )
        for size in (1, 2)
    ]
    differing_files = [name for name in reports[0] if reports[0][name] != reports[1][name]]
    assert differing_files == []


@pytest.mark.slow
def test_small_count_of_one_masks_nothing(tmp_path):
    report = generate_report(build_registry((3, "410 414 428")), tmp_path, min_patients=2, small_count=1)
    assert b",3,0.27; 0.27,1,1" in report["trajectories.csv"]


@pytest.mark.slow
def test_small_stratum_shows_no_disease(tmp_path):
    women = build_registry((40, "410 414 428")).assign(sex="F")
    man = build_registry((1, "042 295 303")).assign(sex="M", patient_id="him")
    other_man = build_registry((1, "188 250 486 599")).assign(sex="M", patient_id="him").drop(index=1)
    report = generate_report(pd.concat([women, man]), tmp_path / "first", follow_up_end=2010)
    assert report == generate_report(pd.concat([women, other_man]), tmp_path / "second", follow_up_end=2010)
    assert not any(b"Schizophren" in text for text in report.values())


@pytest.mark.slow
def test_comparison_does_not_reveal_small_counts_of_other_registry(tmp_path):
    first, other = (
        find_trajectories(
            build_registry((size, "gout asthma acne"), (200, "eczema " * 3)), min_patients=2, quiet=True
        )
        for size in (40, 3)
    )
    compare(first, other).save(tmp_path)
    findings = read_csv(tmp_path, "findings")
    assert len(findings)
    assert set(findings.query("kind in ['pair', 'risk']")["verdict"]) <= {"too few", "unsupported"}
    assert not findings["detail"].dropna().str.contains("overlap").any()


@pytest.mark.slow
def test_rare_labels_and_their_findings_are_in_no_file(tmp_path):
    events = build_registry((40, "gout asthma acne"), (7, "rarelabel gout acne"), (200, "eczema " * 3))
    report = generate_report(events, tmp_path / "result", min_patients=2)
    result = load(tmp_path / "result")
    compare(result, result).save(tmp_path / "comparison")
    assert "rarelabel" in set(np.concatenate(result.trajectories["codes"]))
    for files in (report, read_report(tmp_path / "comparison")):
        assert any(b"asthma" in text for text in files.values())
        assert not any(b"rarelabel" in text for text in files.values())
    rare_clusters = result.trajectories[result.trajectories["codes"].str[0] == "rarelabel"]["cluster"]
    with pytest.raises(InputError, match="withheld"):
        result.diagram("all", rare_clusters.max())
