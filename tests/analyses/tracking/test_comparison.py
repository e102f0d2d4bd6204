import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from caretrail import growth_mixture, track_clusters
from caretrail.clustering.criteria import CRITERIA
from tests.prescriptions import draw_prescriptions
from tests.reference import tracking as naive
from tests.registries import assert_same_tables

pytestmark = pytest.mark.slow

SETTINGS = {
    "min_age": 61,
    "max_age": 64,
    "compare": True,
    "clusters": 3,
    "max_clusters": 4,
    "bootstrap": 6,
    "quiet": True,
}


@pytest.fixture(scope="module")
def result():
    return track_clusters(*draw_prescriptions(4), **SETTINGS)


@pytest.fixture(scope="module")
def series(result):
    """Counts as [patient, drug, age], with NaN outside follow-up."""
    follow_up = result.follow_up
    ages = np.arange(61, 65)
    index = pd.MultiIndex.from_product([follow_up["patient_id"], result.code_names["code"], ages])
    counts = result.drug_counts.set_index(["patient_id", "code", "age"])["count"].reindex(index, fill_value=0)
    first, last = (follow_up[name].to_numpy(float)[:, None, None] for name in ("first_age", "last_age"))
    is_followed = (first <= ages) & (ages <= last)
    return np.where(is_followed, counts.to_numpy().reshape(len(follow_up), -1, len(ages)), np.nan)


def get_labels(result, approach):
    memberships = result.longitudinal_memberships.query(f"approach == '{approach}'").set_index("patient_id")
    return memberships["cluster"].reindex(result.follow_up["patient_id"], fill_value=0).to_numpy()


def assert_kmeans_fit(rows, labels, criteria):
    centres = np.array([rows[labels == cluster].mean(axis=0) for cluster in (1, 2, 3)])
    assert np.array_equal(naive.run_lloyd(rows, centres) + 1, labels)
    assert criteria[list(CRITERIA)].iloc[0].tolist() == pytest.approx(naive.compute_criteria(rows, labels))


def test_kml3d_excludes_imputes_scales_and_clusters(result, series):
    patient_mask = (~np.isnan(series[:, 0])).sum(axis=1) >= 2
    labels = get_labels(result, "kml3d")
    assert np.array_equal(labels > 0, patient_mask)
    assert not patient_mask.all()
    drugs = [naive.impute_copy_mean(drug) for drug in series[patient_mask].transpose(1, 0, 2)]
    rows = np.hstack([(drug - drug.mean()) / drug.std(ddof=1) for drug in drugs])
    assert_kmeans_fit(rows, labels[patient_mask], result.criteria.query("approach == 'kml3d' and k == 3"))


def test_features_equal_scipy_moments(result, series):
    def compute_moments(counts):
        observed = counts[~np.isnan(counts)]
        if not observed.std():
            return [observed.mean(), 0, 0, 0]
        return [observed.mean(), observed.std(ddof=1), stats.skew(observed), stats.kurtosis(observed)]

    rows = np.array([np.concatenate(list(map(compute_moments, patient))) for patient in series])
    criteria = result.criteria.query("approach == 'features' and k == 3")
    assert_kmeans_fit(rows, get_labels(result, "features"), criteria)


@pytest.mark.parametrize("approach", ["gmm", "lcga"])
def test_mixtures_model_the_total_at_each_age(result, series, approach):
    wide_totals = pd.DataFrame(series.sum(axis=1)).reset_index(names="patient_id")
    totals = wide_totals.melt("patient_id", var_name="age")
    fit = growth_mixture(totals, "value", "age", 3, random_effects=approach == "gmm", starts=10)
    row = result.criteria.query(f"approach == '{approach}' and k == 3").iloc[0]
    actual = (row["log_likelihood"], row["parameters"], row["bic"])
    assert actual == pytest.approx((fit.log_likelihood, fit.parameters, fit.bic))
    assert metrics.adjusted_rand_score(fit.classes, get_labels(result, approach)) == 1


@pytest.mark.parametrize("approach", ["kml3d", "features", "gmm", "lcga"])
def test_modified_silhouette_averages_scikit_learn_silhouettes(result, series, approach):
    labels = get_labels(result, approach)
    scores = []
    for counts in series.transpose(2, 0, 1):
        is_scored = (counts.sum(axis=1) > 0) & (labels > 0)
        values = pd.Series(metrics.silhouette_samples(counts[is_scored], labels[is_scored]))
        scores.append([values.mean(), values.groupby(labels[is_scored]).mean().mean()])
    row = result.comparison.set_index("approach").loc[approach]
    assert [row["silhouette"], row["cluster_silhouette"]] == pytest.approx(np.mean(scores, axis=0))


def test_bootstrap_sample_equals_separate_run_on_its_patients(result):
    patient_count = len(result.follow_up)
    indices = np.sort(np.random.default_rng([0, 0, 0]).integers(0, patient_count, patient_count))
    sample = result.follow_up.iloc[indices].assign(copy=[f"{index:04}" for index in range(patient_count)])
    patients = sample[["copy"]].assign(
        birth_date=1900, start_date=1900 + sample["first_age"], end_date=1900 + sample["last_age"]
    )
    events = sample.merge(result.drug_counts)[["copy", "age", "code", "count"]]
    rerun = track_clusters(events, patients, patient_column="copy", **SETTINGS | {"bootstrap": 0})
    actual = result.bootstrap.query("sample == 1").set_index("approach")["silhouette"]
    by_mcl = rerun.memberships.rename(columns={"patient_id": "copy"}).merge(sample[["copy", "patient_id"]])
    by_features = by_mcl.assign(cluster=get_labels(rerun, "features")[by_mcl["copy"].astype(int)])
    counts = events.pivot_table("count", ["age", "copy"], "code", fill_value=0)
    for approach, memberships in (("mcl", by_mcl), ("features", by_features)):
        scores = []
        for age, rows in memberships.groupby("age"):
            matrix = counts.loc[age].loc[rows["copy"]].to_numpy()
            labels = rows["cluster"].to_numpy()
            scores.append(naive.compute_silhouettes(matrix, labels, rows["patient_id"].to_numpy()).mean())
        assert actual[approach] == pytest.approx(np.mean(scores))
    assert rerun.comparison["silhouette_lower"].isna().all()
    for row in result.comparison.itertuples():
        scores = result.bootstrap.query(f"approach == '{row.approach}'")["silhouette"]
        expected_bounds = np.percentile(scores, [2.5, 97.5])
        assert [row.silhouette_lower, row.silhouette_upper] == pytest.approx(expected_bounds)


@pytest.mark.usefixtures("spark")
def test_executors_give_the_same_comparison(result):
    assert_same_tables(track_clusters(*draw_prescriptions(4), executors="always", **SETTINGS), result)


def test_seed_changes_bootstrap_samples_but_not_memberships(result):
    reseeded = track_clusters(*draw_prescriptions(4), **SETTINGS | {"seed": 1, "bootstrap": 1})
    assert reseeded.bootstrap["silhouette"][0] != result.bootstrap["silhouette"][0]
    assert reseeded.memberships.equals(result.memberships)


def test_more_classes_and_random_effects_never_lower_the_likelihood():
    settings = SETTINGS | {"max_clusters": 8, "bootstrap": 0}
    criteria = track_clusters(*draw_prescriptions(5, 600), **settings).criteria
    likelihoods = criteria.pivot(index="k", columns="approach", values="log_likelihood")
    assert (likelihoods[["gmm", "lcga"]].diff().dropna() > -0.01).all(axis=None)
    assert (likelihoods["gmm"] > likelihoods["lcga"] - 0.01).all()


def test_interval_of_small_cohort_contains_its_estimate():
    counts = np.random.default_rng(0).poisson(np.repeat([[9, 5, 5, 5, 5, 5], [3, 9, 9, 5, 5, 5]], 20, axis=0))
    wide_events = pd.DataFrame(counts).reset_index(names="patient_id")
    events = wide_events.melt("patient_id", var_name="code", value_name="count").assign(age=60)
    row = track_clusters(events, compare=True, bootstrap=20, starts=4, quiet=True).comparison.iloc[1]
    assert row["silhouette_lower"] < row["silhouette"] < row["silhouette_upper"]
