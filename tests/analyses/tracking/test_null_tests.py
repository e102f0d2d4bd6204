"""The verdicts on clusters and links."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse, stats

from caretrail import InputError, track_clusters
from caretrail.analyses.tracking.null_tests.clusters import (
    compute_similarity_variance,
    shuffle_drugs,
    shuffle_prescriptions,
)
from tests.null_data import DRUG_COUNT, NULL_COUNTS, convert_to_events, draw_planted_counts
from tests.prescriptions import build_counted_events, draw_drug_counts, draw_prescriptions
from tests.reference import null_statistics as naive
from tests.registries import assert_same_tables

SETTINGS = {"scan": (), "scan_similarities": (), "quiet": True}
SHAPE = (2, 250, DRUG_COUNT)


def get_verdict_lines(events, **settings):
    return track_clusters(events, **SETTINGS | settings).summary().splitlines()[:2]


@pytest.fixture(scope="module")
def planted_events():
    return convert_to_events(draw_planted_counts(np.random.default_rng(0), SHAPE))


def test_similarity_variance_equals_naive_reference():
    counts = draw_drug_counts(0, 80, drug_count=6).astype(float)
    actual = compute_similarity_variance(sparse.csr_array(counts))
    assert actual == pytest.approx(naive.compute_similarity_variance(counts))


def test_drug_shuffle_is_uniform_over_all_matrices_with_its_margins():
    counts = np.array([[1.0, 2, 0], [3, 0, 1], [0, 5, 0], [0, 0, 1], [0, 0, 1]])
    matrix = sparse.csr_array(counts)
    rng = np.random.default_rng(0)
    frequencies = Counter(shuffle_drugs(matrix, rng).toarray().tobytes() for _ in range(2500))
    assert set(frequencies) == {expected.tobytes() for expected in naive.list_drug_shuffles(counts)}
    assert stats.chisquare(list(frequencies.values())).pvalue > 0.01
    assert np.array_equal(matrix.toarray(), counts)


def test_prescription_shuffle_follows_scipy_random_table():
    counts = np.array([[2.0, 0, 1], [0, 2, 0], [1, 0, 1]])
    matrix = sparse.csr_array(counts)
    rng = np.random.default_rng(0)
    tables = [shuffle_prescriptions(matrix, rng).toarray() for _ in range(1000)]
    distinct_tables, frequencies = np.unique(tables, axis=0, return_counts=True)
    probabilities = stats.random_table(counts.sum(axis=1), counts.sum(axis=0)).pmf(distinct_tables)
    assert stats.chisquare(frequencies, 1000 * probabilities).pvalue > 0.01


def test_table_agrees_with_the_similarity_scan_and_scipy_exact_test():
    result = track_clusters(*draw_prescriptions(0), min_age=60, max_age=62, **SETTINGS)
    clusters = result.tracking_null.query("reference == 'one mix'")
    assert clusters["observed"].tolist() == pytest.approx(result.similarities["variance"].tolist())
    assert clusters["level"].tolist() == [0.005 / 3] * 3
    links = result.tracking_null.query("subject == 'links'")
    assert links["age"].tolist() == [60, 61]
    labels = result.memberships.pivot(index="patient_id", columns="age", values="cluster")
    counts = result.drug_counts.pivot_table("count", ["age", "patient_id"], "code", fill_value=0)
    for row in links.itertuples():
        label_pairs = labels[[row.age, row.age + 1]].dropna()
        centres = counts.loc[row.age].groupby(labels[row.age]).mean()
        candidates = []
        for cluster, centre in centres.iterrows():
            nearest_patient = ((counts.loc[row.age + 1] - centre) ** 2).sum(axis=1).idxmin()
            is_source = label_pairs[row.age] == cluster
            is_target = label_pairs[row.age + 1] == labels.loc[nearest_patient, row.age + 1]
            null = stats.hypergeom(len(label_pairs), is_source.sum(), is_target.sum())
            stay_count = (is_source & is_target).sum()
            candidates.append((null.sf(stay_count - 1) * len(centres), stay_count, null.mean(), null.std()))
        actual = (row.p_value, row.observed, row.null_mean, row.null_sd)
        assert actual == pytest.approx(min(candidates), rel=1e-6, abs=0)


def test_selection_of_the_cohort_gives_links_no_structure():
    counts = np.random.default_rng(0).poisson(2, (2, 3000, 2))
    is_selected = (counts.sum(axis=2) >= 6).any(axis=0)
    events = convert_to_events(counts[:, is_selected])
    _, links = get_verdict_lines(events, method="kmeans", max_clusters=4, stability_runs=0)
    assert links.startswith("Links: no structure")


@pytest.mark.parametrize("kind", NULL_COUNTS)
def test_null_counts_have_no_structure(kind):
    for seed, method in enumerate(["mcl", "kmeans"]):
        events = convert_to_events(NULL_COUNTS[kind](np.random.default_rng(seed), (2, 500, DRUG_COUNT)))
        clusters, links = get_verdict_lines(events, method=method, max_clusters=4, stability_runs=0)
        assert clusters.startswith("Clusters: no structure at the 2 ages tested.")
        assert links.startswith("Links: structure" if kind == "chronic" else "Links: no structure")


def test_planted_groups_have_structure_in_summary_and_report(planted_events, tmp_path, visit):
    clusters, links = get_verdict_lines(planted_events, out=tmp_path)
    assert clusters.startswith("Clusters: structure at 2 of 2 ages tested.")
    assert links.startswith("Links: structure at 1 of 1 age tested.")
    assert f"{clusters} {links}" in visit(tmp_path).inner_text("#findings")


def test_verdicts_are_separate_for_each_age():
    rng = np.random.default_rng(0)
    counts = np.concatenate([draw_planted_counts(rng, SHAPE)[:1], NULL_COUNTS["frailty"](rng, SHAPE)])
    assert get_verdict_lines(convert_to_events(counts))[0].startswith("Clusters: structure at 1 of 3 ages")


def test_lambert_cohort_has_structure_at_every_age(shared_data):
    clusters, links = get_verdict_lines(shared_data / "lambert_simulated")
    assert clusters.startswith("Clusters: structure at 6 of 6")
    assert links.startswith("Links: structure at 5 of 5")


def test_sample_is_seeded_and_independent_of_row_order(planted_events, monkeypatch):
    monkeypatch.setattr("caretrail.analyses.tracking.null_tests.clusters.MAX_NULL_PATIENTS", 100)
    expected = track_clusters(planted_events, **SETTINGS)
    assert_same_tables(track_clusters(planted_events.sample(frac=1, random_state=0), **SETTINGS), expected)
    reseeded = track_clusters(planted_events, seed=1, **SETTINGS)
    assert_same_tables(reseeded, expected, exclude=["tracking_null"])
    assert reseeded.tracking_null["observed"][0] != expected.tracking_null["observed"][0]


def test_huge_counts_are_tested_in_a_coarser_unit(planted_events):
    events = planted_events.assign(count=planted_events["count"] * 10_000)
    assert get_verdict_lines(events)[0].startswith("Clusters: structure at 2 of 2")


def test_one_drug_per_patient_has_structure_only_in_its_links():
    events = build_counted_events((60, {60: {"a": 9}, 61: {"a": 7}}), (30, {60: {"b": 3}, 61: {"b": 4}}))
    clusters, links = get_verdict_lines(events)
    assert clusters.startswith("Clusters: no structure")
    assert links.startswith("Links: structure")


@pytest.mark.parametrize(("patient_count", "small_count"), [(19, 5), (25, 30)])
def test_too_few_patients_get_no_verdict(patient_count, small_count):
    events = build_counted_events((patient_count, {60: {"a": 1}, 61: {"a": 1}}))
    clusters, links = get_verdict_lines(events, small_count=small_count)
    assert clusters.startswith("Clusters: not tested.")
    assert links.startswith("Links: not tested.")


def test_null_runs_of_zero_only_removes_the_table_and_one_is_rejected(planted_events):
    tested = track_clusters(planted_events, **SETTINGS)
    untested = track_clusters(planted_events, null_runs=0, **SETTINGS)
    assert set(tested.tables) - set(untested.tables) == {"tracking_null"}
    assert all(table.equals(tested.tables[name]) for name, table in untested.tables.items())
    assert untested.summary().splitlines() == tested.summary().splitlines()[2:]
    with pytest.raises(InputError, match=r"null_runs .* is 1\..* to 0, or to 2 or more"):
        track_clusters(planted_events, null_runs=1, **SETTINGS)
