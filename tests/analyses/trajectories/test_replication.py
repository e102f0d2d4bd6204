import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import norm

from caretrail import InputError, compare, find_trajectories, load
from caretrail.cli import main
from tests.populations import draw_population
from tests.registries import ICD10, ROOT, assert_same_tables, build_registry, draw_registry

FAST_SETTINGS = {"quiet": True, "sweep": (), "stability_runs": 0}
BACKGROUND_GROUPS = [(300, "700"), (300, "710")]


def analyse_groups(*groups):
    events = build_registry(*groups, *BACKGROUND_GROUPS)
    patients = events[["patient_id"]].drop_duplicates().assign(end_date=2011)
    return find_trajectories(events, patients, min_visits=1, code_system="icd9", **FAST_SETTINGS)


@pytest.mark.slow
def test_pairs_directions_and_clusters_get_expected_verdicts():
    first = analyse_groups(
        (60, "410 414"), (50, "250 585"), (40, "188 599"), (30, "008 038"), (20, "411 414")
    )
    dissociated_groups = [(12, "188 599"), (200, "188"), (200, "599")]
    other = analyse_groups((30, "410 414"), (30, "585 250"), *dissociated_groups, (3, "008 038"))
    replication = compare(first, other)
    pairs = replication.replicated_pairs.set_index("code_a")
    assert pairs[["verdict", "direction_verdict"]].to_dict("split")["data"] == [
        ["replicated", "replicated"],
        ["not replicated", "reversed"],
        ["not replicated", "replicated"],
        ["too few", "too few"],
        ["too few", "too few"],
    ]
    clusters = replication.replicated_clusters.set_index("leading")
    columns = ["found", "found_share", "jaccard", "verdict"]
    assert clusters.loc["410 > 414", columns].tolist() == [1, 0.75, 1, "replicated"]
    assert clusters.loc["250 > 585", "verdict"] == "too few"
    assert "no replication" in compare(first, first).summary()
    assert set(compare(first, first).replicated_clusters["verdict"]) == {"replicated"}
    assert not len(compare(analyse_groups(), first).replicated_pairs)
    assert set(compare(first, analyse_groups()).replicated_clusters["verdict"]) == {"too few"}


def test_result_without_count_adjusted_risks_replicates_nothing():
    old_result = load(ROOT / "tests" / "results" / "format-1")
    replication = compare(old_result, old_result)
    assert set(replication.replicated_pairs["verdict"]) == {"unsupported"}
    assert "Run the trajectories again" in replication.summary()


def test_other_registry_is_analysed_with_method_of_first_result(tmp_path, visit):
    rates = {"366": 0.02, "250": 0.03, "410": 0.02, "486": 0.03}
    method = {"by_sex": False, "min_visits": 1, "max_gap_days": 2000} | FAST_SETTINGS
    first_directory = tmp_path / "first"
    output_directory = tmp_path / "replication"
    first_tables = draw_population(0, 8000, rates, [("250", "410", 3), ("366", "486", 2)])
    find_trajectories(*first_tables, out=first_directory, **method)
    tables = draw_population(1, 8000, rates, [("250", "410", 3)])
    events, patients = tmp_path / "events.csv", tmp_path / "patients.csv"
    for table, file in zip(tables, (events, patients), strict=True):
        table.to_csv(file, index=False)
    arguments = ["compare", first_directory, events, "--patients", patients, "--out", output_directory]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, arguments)))
    replication = load(output_directory)
    assert_same_tables(replication, compare(first_directory, find_trajectories(*tables, **method)))
    verdicts = replication.replicated_risks.set_index("exposure")["verdict"].to_dict()
    assert verdicts == {"250": "replicated", "366": "not replicated"}
    page = visit(output_directory)
    page.fill("#search", "not risk")
    assert page.locator("#list tbody tr").count() == 1
    assert "Cataract" in page.inner_text("#list")
    with pytest.raises(InputError, match="would replace it"):
        compare(first_directory, first_directory, out=first_directory)


def test_incompatible_results_are_rejected(result, events):
    for other, message in (
        (find_trajectories(draw_registry(0, 50, ICD10), **FAST_SETTINGS), "ICD-10"),
        (find_trajectories(events, by_sex=False, **FAST_SETTINGS), "no stratum"),
    ):
        with pytest.raises(InputError, match=message):
            compare(result, other)
    with pytest.raises(InputError, match="but it is a result"):
        compare(result, result, min_patients=5)


def test_some_risks_replicate_between_synpuf_samples(shared_data):
    def find_files(directory):
        return [next((shared_data / directory).glob(f"*{name}*")) for name in ("Claims", "Beneficiary")]

    first = find_trajectories(*find_files("synpuf_17x10k"), diagnoses="all", max_length=2, **FAST_SETTINGS)
    replication = compare(first, *find_files("synpuf_sample1"), quiet=True)
    assert not replication.run["notes"]
    assert (replication.replicated_pairs["verdict"] == "unsupported").mean() > 0.9
    assert replication.replicated_risks["other_rr"].median() > 1
    assert "replicated" in set(replication.replicated_risks["verdict"])


def add_hazard_ratios(result, outcomes, deaths, index=("250", "410", "008")):
    """Copy `result` with hand-built tables. An outcome is (code, hr), and a death (subject, key, hr)."""

    def add_estimates(rows):
        log10_p = np.log10(2 * norm.sf(np.abs(np.log(rows["hr"])) / 0.1))
        limits = {"lower": rows["hr"] / 1.2, "upper": rows["hr"] * 1.2}
        return rows.assign(stratum="all", log10_p=log10_p, raised=(rows["hr"] > 1) & (log10_p < -3), **limits)

    clusters = result.trajectories.dropna(subset="cluster")
    cluster_by_code = dict(zip(clusters["codes"].str[0], clusters["cluster"], strict=True))
    mortality_rows = [
        {"subject": subject, "hr": hr, "deaths": 40, "reference": "cohort"}
        | ({"cluster": cluster_by_code[key]} if subject == "cluster" else {"codes": key.split()})
        for subject, key, hr in deaths
    ]
    frames = {
        "index_outcomes": pd.DataFrame(outcomes, columns=["outcome", "hr"]).assign(index_events=40),
        "mortality_ratios": pd.DataFrame(mortality_rows).reindex(columns=[*mortality_rows[0], "codes"]),
    }
    tables = {name: result.read_arrow(name) for name in result.tables}
    tables |= {name: pa.Table.from_pandas(add_estimates(frame)) for name, frame in frames.items()}
    return type(result)(result.run | {"settings": result.run["settings"] | {"index": list(index)}}, tables)


@pytest.mark.slow
def test_trajectories_index_outcomes_and_mortality_get_expected_verdicts(tmp_path):
    first_result = analyse_groups((60, "410 414"), (50, "250 585"), (40, "008 038"))
    other_result = analyse_groups((70, "250 585"), (30, "410 414"), (3, "008 038"))
    first = add_hazard_ratios(
        first_result,
        [("585", 2), ("414", 2), ("038", 2), ("death", 2), ("700", 2), ("710", 1)],
        [("cluster", "410", 2), ("cluster", "008", 2), ("disease", "410", 2), ("trajectory", "250 585", 2)],
    )
    other_ratios = (
        [("585", 2), ("414", 1), ("death", 0.5), ("700", 2), ("710", 2)],
        [("cluster", "410", 2), ("cluster", "250", 0.5), ("disease", "410", 1), ("trajectory", "250 585", 2)],
    )
    replication = compare(first, add_hazard_ratios(other_result, *other_ratios), out=tmp_path / "replication")
    assert replication.replicated_trajectories["verdict"].tolist() == ["replicated", "replicated", "too few"]
    assert replication.replicated_index_outcomes["verdict"].tolist() == [
        "replicated",
        "not replicated",
        "too few",
        "reversed",
        "unsupported",
    ]
    mortality = replication.replicated_mortality
    assert mortality["verdict"].tolist() == ["replicated", "too few", "not replicated", "replicated"]
    assert mortality["cluster"][0] != mortality["other_cluster"][0]
    assert "All patients: mortality ratios" in replication.summary()
    assert "Death,reversed," in (tmp_path / "replication" / "report" / "findings.csv").read_text()
    assert (
        "index outcomes are left out"
        in compare(first, add_hazard_ratios(other_result, *other_ratios, index=["410"])).summary()
    )


@pytest.mark.slow
def test_nothing_replicates_between_registries_with_only_frailty():
    rates = dict.fromkeys(map(str, range(410, 418)), 0.03)
    method = {
        "by_sex": False,
        "min_visits": 1,
        "null_runs": 0,
        "index": "410",
        "max_length": 3,
    } | FAST_SETTINGS
    first, other = (
        find_trajectories(*draw_population(seed, 5000, rates, death_rate=1e-9, frailty=0.7), **method)
        for seed in (0, 1)
    )
    assert len(first.trajectories) > 100
    for rows in compare(first, other).tables.values():
        assert "replicated" not in set(rows["verdict"])
