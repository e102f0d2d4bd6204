from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from caretrail import InputError, load, network_clusters, simulate, track_clusters
from caretrail.analyses.tracking.links import format_trajectory_name
from tests.prescriptions import (
    build_counted_events,
    draw_prescriptions,
    get_cluster_sets,
    read_lambert_counts,
)
from tests.reference import tracking as naive
from tests.registries import assert_same_tables

AGES = range(59, 65)
SETTINGS = {
    "code_prefix": "B01",
    "min_age": AGES[0],
    "max_age": AGES[-1],
    "min_cluster_size": 8,
    "quiet": True,
}


def get_counts_and_labels(result, age):
    rows = result.drug_counts.query(f"age == {age}")
    counts = rows.pivot(index="patient_id", columns="code", values="count")
    labels = result.memberships.query(f"age == {age}").set_index("patient_id")["cluster"]
    return counts.fillna(0).to_numpy(), labels[counts.index].to_numpy()


@pytest.mark.parametrize(("seed", "method", "months"), [(0, "mcl", 2), (1, "mcl", 3), (2, "kmeans", 1)])
@pytest.mark.slow
def test_tables_equal_naive_reference(seed, method, months):
    events, patients = draw_prescriptions(seed)
    result = track_clusters(events, patients, method=method, consecutive_months=months, **SETTINGS)
    vital_dates = {
        row.patient_id: (row.birth_date, None if pd.isna(row.death_date) else row.death_date)
        for row in patients.itertuples()
    }
    event_rows = events.itertuples(index=False, name=None)
    counts = naive.count_drugs_by_age(event_rows, vital_dates, AGES, "B01", months)
    expected_counts = {(*key, code, count) for key, drugs in counts.items() for code, count in drugs.items()}
    assert set(result.drug_counts.itertuples(index=False, name=None)) == expected_counts

    clusters = {(row.patient_id, row.age): row.cluster for row in result.memberships.itertuples()}
    state_numbers = {"no prescription": 0, "not yet followed": -1, "no longer followed": -2, "dead": -3}
    date_span = (events["date"].min(), events["date"].max())
    members = {age: defaultdict(set) for age in AGES}
    for patient in {patient for patient, _ in counts}:
        for age in AGES:
            state = naive.get_untreated_state(age, *vital_dates[patient], *date_span)
            cluster = clusters.setdefault((patient, age), state_numbers[state])
            members[age][cluster].add(patient)
    sexes = dict(zip(patients["patient_id"], patients["sex"], strict=True))
    assert len(result.age_clusters) == sum(map(len, members.values()))
    assert set(result.age_clusters["state"].dropna()) == set(state_numbers)
    for row in result.age_clusters.itertuples():
        ids = members[row.age][row.cluster]
        sex_counts = Counter(sexes[patient] for patient in ids)
        assert (row.patients, row.men, row.women) == (len(ids), sex_counts["M"], sex_counts["F"])
        patient_counts = Counter(code for patient in ids for code in counts.get((patient, row.age), ()))
        assert list(row.top_drug_patients) == [patient_counts[code] for code in row.top_drugs]
        assert list(row.top_drug_patients) == [count for _, count in patient_counts.most_common(2)]
    transitions = result.transitions.set_index(["age", "cluster", "next_cluster"])["patients"]
    assert transitions.to_dict() == Counter(
        (age, cluster, clusters[patient, age + 1])
        for (patient, age), cluster in clusters.items()
        if age < AGES[-1]
    )

    followed = {}
    for age in AGES:
        followed[age] = {cluster: ids for cluster, ids in members[age].items() if cluster >= 0}
    link_rows = result.transitions.query("linked").itertuples()
    links = {((row.age, row.cluster), (row.age + 1, row.next_cluster)) for row in link_rows}
    assert links == naive.find_links(followed)
    trajectories = {
        name: frozenset(zip(rows["age"], rows["cluster"], strict=True))
        for name, rows in result.age_clusters.groupby("trajectory")
    }
    assert set(trajectories.values()) == naive.find_cluster_trajectories(followed, 8) != set()
    for row in result.cluster_trajectories.itertuples():
        id_sets = [members[age][cluster] for age, cluster in trajectories[row.trajectory] if cluster]
        assert row.patients == len(set().union(*id_sets))

    for row in result.ages.itertuples():
        matrix, labels = get_counts_and_labels(result, row.age)
        scores = pd.Series(metrics.silhouette_samples(matrix, labels))
        assert (row.silhouette, row.cluster_silhouette) == pytest.approx(
            (scores.mean(), scores.groupby(labels).mean().mean())
        )
        if method == "mcl":
            assert get_cluster_sets(labels) == (
                naive.find_network_clusters(matrix, "cosine", 0.8, "flow")
                or get_cluster_sets(network_clusters(matrix))
            )
            assert row.edges == np.count_nonzero(np.triu(naive.build_network(matrix, "cosine", 0.8), 1))
        else:
            assert row.silhouette == result.kmeans_scan.query(f"age == {row.age}")["silhouette"].max()


@pytest.mark.parametrize("method", ["mcl", "kmeans"])
def test_tables_are_independent_of_row_order_and_executors(spark, method):
    events, patients = draw_prescriptions(0)
    illnesses = patients[["patient_id"]][::2].assign(code="E11.9", date="2010-06-01")
    expected = track_clusters(events, patients, illnesses, method=method, **SETTINGS)
    shuffled = [table.sample(frac=1, random_state=0) for table in (events, patients, illnesses)]
    assert_same_tables(track_clusters(*shuffled, method=method, **SETTINGS), expected)
    shuffled[0] = spark.createDataFrame(shuffled[0].astype(str))
    assert_same_tables(
        track_clusters(*shuffled, method=method, executors="always", partitions=3, **SETTINGS), expected
    )


def test_counted_rows_give_the_same_tables_as_dated_rows():
    events, patients = draw_prescriptions(0)
    span = {
        "follow_up_start": str(events["date"].min().date()),
        "follow_up_end": str(events["date"].max().date()),
    }
    dated = track_clusters(events, patients, **SETTINGS)
    assert_same_tables(track_clusters(dated.drug_counts, patients, **span, **SETTINGS), dated)


def test_repeating_every_patient_ten_times_changes_no_cluster():
    original = track_clusters(*draw_prescriptions(1), **SETTINGS)
    copies = pd.concat(
        original.drug_counts.assign(patient_id=original.drug_counts["patient_id"] + f"-{index}")
        for index in range(10)
    )
    repeated = track_clusters(copies, **SETTINGS).memberships
    repeated["patient_id"] = repeated["patient_id"].str[:-2]
    pd.testing.assert_frame_equal(repeated.drop_duplicates(ignore_index=True), original.memberships)


def test_lambert_cohort_reproduces_published_results(shared_data):
    directory = shared_data / "lambert_simulated"
    inputs = (directory, directory / "patient_characteristics.csv")
    by_mcl = track_clusters(
        *inputs, threshold=0.6, pruning="per-patient", follow_up_start=2008, follow_up_end=2018, quiet=True
    )
    by_kmeans = track_clusters(*inputs, method="kmeans", quiet=True)
    published_silhouettes = []
    for age in range(60, 66):
        mcl_labels, kmeans_labels = (
            pd.read_csv(directory / f"clusters_{name}_{age}.csv", sep=";", index_col=0)["cluster"]
            for name in ("net", "raw")
        )
        actual = by_mcl.memberships.query(f"age == {age}")
        expected = mcl_labels[actual["patient_id"].astype(int)]
        assert metrics.adjusted_rand_score(expected, actual["cluster"]) >= 0.995
        counts = read_lambert_counts(shared_data, age).loc[kmeans_labels.index]
        published_silhouettes.append(metrics.silhouette_score(counts, kmeans_labels))
    # The published k-means was unseeded, so each age's silhouette is that of a random local optimum.
    assert by_kmeans.ages["silhouette"].tolist() == pytest.approx(published_silhouettes, abs=0.08)
    assert by_kmeans.ages["silhouette"].mean() >= np.mean(published_silhouettes)
    largest_clusters = by_mcl.age_clusters.query("trajectory == 'A' and cluster == 1")
    assert largest_clusters["top_drugs"].str[0].eq("ASPIRIN").all()


@pytest.mark.slow
def test_planted_treatments_are_top_drugs_of_trajectories(tmp_path):
    registry = simulate(8000, tmp_path, kind="prescriptions", format="parquet")
    clusters = track_clusters(*registry[:2], quiet=True).age_clusters.query("cluster > 0")
    top_drugs = clusters.groupby("trajectory")["top_drugs"].first().str[0]
    assert {treatment["code"] for treatment in registry.planted} <= set(top_drugs)


def test_tie_links_both_targets_and_only_state_zero_is_linked():
    a, b, c = {"a": 1}, {"b": 1}, {"c": 1}
    events = build_counted_events(
        (6, {60: a, 61: a}), (6, {60: a, 61: b}), (5, {60: c}), (9, {60: c}), (4, {60: c, 61: c})
    )
    patients = pd.DataFrame({"patient_id": events["patient_id"].unique(), "birth_date": 1950})
    patients["death_date"] = np.where(patients["patient_id"].str.startswith("pt3"), "2010", "")
    result = track_clusters(events, patients, min_cluster_size=5, quiet=True)
    links = result.transitions.query("linked")[["cluster", "next_cluster", "patients"]]
    assert links.to_numpy().tolist() == [[1, 0, 5], [2, 1, 6], [2, 2, 6]]
    assert result.cluster_trajectories.to_numpy().tolist() == [["A", 60, 60, 1, 18], ["B", 60, 61, 3, 12]]
    assert [format_trajectory_name(index) for index in (25, 26, 27, 702)] == ["Z", "AA", "AB", "AAA"]


@pytest.mark.parametrize(
    "settings",
    [{}, {"method": "kmeans"}, {"compare": True, "clusters": 3, "bootstrap": 3, "max_clusters": 3}],
)
@pytest.mark.parametrize(
    ("groups", "clusters"),
    [
        ([(1, {60: {"a": 2}})], [1]),
        ([(3000, {60: {"a": 2}, 61: {"a": 2}})], [1, 1]),
        ([(6, {60: {"a": 2}, 62: {"a": 2}}), (4, {60: {"b": 1}}), (7, {61: {"a": 0}})], [2, 0, 1]),
    ],
)
@pytest.mark.slow
def test_degenerate_cohorts_give_a_report(tmp_path, groups, clusters, settings):
    result = track_clusters(build_counted_events(*groups), out=tmp_path, quiet=True, **settings)
    assert result.ages["clusters"].tolist() == clusters
    assert result.ages["silhouette"].isna().tolist() == [count < 2 for count in clusters]
    assert_same_tables(load(tmp_path), result)
    assert "nan" not in result.summary()
    assert "<svg" in result._repr_html_()


def test_unconverged_mcl_is_reported():
    result = track_clusters(*draw_prescriptions(0), rounds=1, **SETTINGS)
    assert not result.ages["settled"].all()
    assert "did not converge" in result.summary()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_profiles": 5}, r"Age 59 has \d+ distinct profiles.*code_length"),
        ({"max_edges": 5}, "network at age 59 has about"),
        ({"max_profiles": 150, "compare": True}, "Compare on a sample"),
        ({"min_age": 70}, "must not exceed max_age"),
        ({"code_prefix": "C09"}, "cohort is empty .* does not start with C09"),
        ({"consecutive_months": 40}, "Lower consecutive_months"),
        ({"follow_up_start": "31/01/2008"}, "such as 2008-01-31"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        track_clusters(*draw_prescriptions(0), **SETTINGS | settings)
