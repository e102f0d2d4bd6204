"""Fixed variables by subphenotype, and the outcomes adjusted for them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from caretrail import InputError, find_subphenotypes
from caretrail.analyses.subphenotypes.adjustment.regression import fit_cox, fit_logistic
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible
from tests.registries import assert_same_tables
from tests.stays import build_slot_table, draw_planted_levels

SETTINGS = {"subsamples": 10, "clusters": 3, "max_clusters": 3, "compare_with": "none", "threshold": 0.3}
SETTINGS |= {"null_runs": 0, "sample": 150, "quiet": True}
ADJUSTMENT = {"adjust_for": "age,sex,unit", "categorical_variables": "unit"}


def draw_study(sizes, log_effect=0.0, seed=0):
    """Draw three groups whose mean ages differ by 8 years. `log_effect` applies to the third group only."""
    rng = np.random.default_rng(seed)
    levels, groups = draw_planted_levels(0, sizes, feature_count=4, noise=0)
    count = len(groups)
    age = rng.normal(55 + 8 * groups, 10).round()
    predictor = 0.06 * (age - 60) + log_effect * (groups == 2)
    time = np.ceil(rng.exponential(20 * np.exp(-predictor)))
    observations = build_slot_table(levels)
    stays = {
        "patient_id": observations["patient_id"].unique(),
        "age": np.where(rng.random(count) < 0.05, np.nan, age),
        "sex": rng.choice(["F", "M"], count),
        "unit": rng.choice([1, 2, 5], count),
        "time": time.clip(max=30),
        "event": (time <= 30).astype(int),
        "readmitted": (rng.logistic(size=count) < predictor).astype(int),
        "score": rng.normal(predictor, 1 + groups / 2),
    }
    return observations, pd.DataFrame(stays)


def analyse_study(observations, stays, **settings):
    return find_subphenotypes(observations, stays, **SETTINGS | ADJUSTMENT | settings)


def fit_reference(model, outcome, terms, stays):
    if model == "cox":
        return smf.phreg(f"time ~ {terms}", stays, status=stays["event"].to_numpy(), ties="efron").fit()
    if model == "logistic":
        return smf.logit(f"{outcome} ~ {terms}", stays).fit(disp=False)
    return smf.ols(f"{outcome} ~ {terms}", stays).fit(cov_type="HC1", use_t=True)


@pytest.fixture(scope="module")
def study():
    return draw_study([120, 80, 60])


@pytest.fixture(scope="module")
def adjusted_result(study):
    return analyse_study(*study)


def test_estimates_equal_statsmodels(study, adjusted_result):
    stays = study[1].merge(adjusted_result.assignments).dropna()
    groups = adjusted_result.adjusted_outcomes.groupby(["model", "outcome"])
    assert list(groups.groups) == [
        ("cox", "event"),
        ("linear", "score"),
        ("logistic", "event"),
        ("logistic", "readmitted"),
    ]
    for (model, outcome), rows in groups:
        terms = slice(0, 2) if model == "cox" else slice(1, 3)
        for prefix, formula in (("crude_", "C(cluster)"), ("", "C(cluster) + age + sex + C(unit)")):
            fit = fit_reference(model, outcome, formula, stays)
            expected = np.column_stack([fit.params, fit.conf_int()])[terms]
            actual = rows[[prefix + name for name in ("estimate", "lower", "upper")]]
            np.testing.assert_allclose(actual, expected if model == "linear" else np.exp(expected), 1e-6)
        np.testing.assert_allclose(rows["p"], np.asarray(fit.pvalues)[terms], 1e-6)
        test = fit.wald_test(np.eye(len(fit.params))[terms], use_f=model == "linear", scalar=True)
        np.testing.assert_allclose(rows["overall_p"], test.pvalue, 1e-6)
        assert rows["patients"].tolist() == stays["cluster"].value_counts()[[2, 3]].tolist()


@pytest.mark.parametrize("log_effect", [0, np.log(2)])
def test_adjustment_removes_confounding_by_age_and_recovers_planted_effect(log_effect):
    rows = analyse_study(*draw_study([1500, 1200, 1000], log_effect)).adjusted_outcomes
    # The logistic model of the censored event is misspecified, so it has no planted value.
    rows = rows.query("model == 'cox' or outcome != 'event'")
    assert len(rows) == 6
    for row in rows.itertuples():
        transform = float if row.model == "linear" else np.log
        expected = log_effect * (row.cluster == 3)
        assert transform(row.estimate) == pytest.approx(expected, abs=3 * row.se)
        assert transform(row.crude_lower) > expected
        assert (row.overall_p < 0.001) == (log_effect > 0)


def test_description_equals_pandas(study, adjusted_result):
    stays = study[1].merge(adjusted_result.assignments)
    table = adjusted_result.fixed_variables
    assert len(table) == 3 * (1 + 2 + 3)
    for row in table.itertuples():
        values = stays[row.variable].dropna()
        is_numeric = row.variable == "age"
        if not is_numeric:
            values = values.astype(str).str.lower() == row.level
        members, others = values[stays["cluster"] == row.cluster], values[stays["cluster"] != row.cluster]
        pooled_sd = np.sqrt((members.var(ddof=int(is_numeric)) + others.var(ddof=int(is_numeric))) / 2)
        assert (row.known, row.mean) == pytest.approx((len(members), members.mean()))
        assert row.standardised_difference == pytest.approx((members.mean() - others.mean()) / pooled_sd)


def test_other_tables_equal_those_without_fixed_variables(study, adjusted_result):
    plain_result = find_subphenotypes(study[0], study[1].drop(columns=["age", "sex", "unit"]), **SETTINGS)
    for name in plain_result.tables:
        pd.testing.assert_frame_equal(
            adjusted_result.tables[name], plain_result.tables[name], check_exact=True
        )


@pytest.mark.parametrize("executors", ["auto", pytest.param("always", marks=pytest.mark.slow)])
def test_first_observed_value_equals_outcome_column(request, study, adjusted_result, executors):
    if executors == "always":
        request.getfixturevalue("spark")
    observations, stays = study
    observations = observations.merge(stays[["patient_id", "age", "sex"]])
    observations["age"] += observations["hour"]
    observations = observations.sample(frac=1, random_state=0)
    actual = analyse_study(
        observations, stays.drop(columns=["age", "sex"]), executors=executors, partitions=2
    )
    assert_same_tables(actual, adjusted_result)


def test_separated_cluster_and_level_leave_the_other_estimates(tmp_path, study, adjusted_result):
    observations, stays = study
    stays = stays.merge(adjusted_result.assignments[["patient_id", "cluster"]])
    stays.loc[stays["cluster"] == 3, "readmitted"] = 0
    stays.loc[stays["unit"] == 5, "readmitted"] = (stays["cluster"] != 3).astype(int)
    stays["elderly"] = stays["age"] > 65
    result = analyse_study(observations, stays.drop(columns="cluster"), out=tmp_path)
    rows = result.adjusted_outcomes.set_index(["outcome", "cluster"]).sort_index()
    retained_stays = stays.query("cluster < 3 and unit < 5")
    fit = fit_reference("logistic", "readmitted", "C(cluster) + age + sex + C(unit)", retained_stays)
    assert rows.loc["readmitted", "status"].tolist() == ["estimated", "separation"]
    assert rows.loc["readmitted", "estimate"][2] == pytest.approx(np.exp(fit.params.iloc[1]))
    assert rows.loc["readmitted", "overall_p"].isna().all()
    assert set(rows.loc["elderly", "status"]) == {"separation"}
    released = pd.read_csv(tmp_path / "report" / "adjusted_outcomes.csv").query("outcome == 'readmitted'")
    assert released["status"].tolist() == ["estimated", "withheld"]


def test_likelihood_without_finite_maximum_gives_no_fit():
    design = np.linspace(-1, 1, 40)[:, None]
    assert fit_logistic(design, (design[:, 0] > 0) * 1.0) is None
    assert fit_cox(design, np.ones(40), np.arange(40)) is None


def test_redundant_covariate_is_dropped_and_collinear_cluster_is_reported(study, adjusted_result):
    observations, stays = study
    clusters = stays.merge(adjusted_result.assignments)["cluster"]
    stays = stays.assign(months=12 * stays["age"], site="a", ward=clusters == 2)
    actual = analyse_study(observations, stays, adjust_for="age,sex,unit,months,site", ignore="ward")
    pd.testing.assert_frame_equal(actual.adjusted_outcomes, adjusted_result.adjusted_outcomes)
    rows = analyse_study(observations, stays, adjust_for="unit,ward", ignore="months").adjusted_outcomes
    assert set(rows["status"]) == {"collinear"}
    assert rows["crude_estimate"].notna().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"adjust_for": "unit,agee"}, "'agee', which is in neither .* 'age'"),
        ({"adjust_for": "unit,time"}, "is the survival time"),
        ({"adjust_for": "age"}, "categorical_variables .* has 'unit'"),
        ({"adjust_for": "score", "categorical_variables": "score"}, "260 categories"),
    ],
)
def test_invalid_fixed_variable_raises_input_error(study, settings, message):
    with pytest.raises(InputError, match=message):
        analyse_study(*study, **settings)


def test_conflicting_values_and_absent_outcomes_raise_input_error(study):
    observations, stays = study
    with pytest.raises(InputError, match="two values of 'sex'"):
        analyse_study(observations, pd.concat([stays, stays.assign(sex="F")]))
    with pytest.raises(InputError, match="requires outcomes"):
        analyse_study(observations, None)


def test_table_with_only_fixed_variables_is_described(study):
    observations, stays = study
    result = find_subphenotypes(observations, stays[["patient_id", "sex"]], fixed_variables="sex", **SETTINGS)
    assert result.fixed_variables["patients"].sum() == len(stays)
    assert "fixed_variables" in result.build_report().tables


def test_report_leads_with_adjusted_outcome_and_determines_no_small_count(tmp_path, visit):
    observations, stays = draw_study([120, 80, 6])
    stays.loc[0, "sex"] = "unique-label"
    result = analyse_study(observations, stays, out=tmp_path)
    assert set(result.adjusted_outcomes.query("cluster == 3")["status"]) == {"too few stays"}
    assert_no_small_count_is_determined(tmp_path / "report")
    assert not any(b"unique-label" in path.read_bytes() for path in (tmp_path / "report").glob("*.*"))
    row = pd.read_csv(tmp_path / "report" / "adjusted_outcomes.csv").query("outcome == 'readmitted'").iloc[0]
    events, patients, reference_events, reference_patients = (
        float(row[f"{prefix}{name}"]) for prefix in ("", "reference_") for name in ("events", "patients")
    )
    odds_ratio = events / (patients - events) / reference_events * (reference_patients - reference_events)
    assert float(row["crude_estimate"]) == float(f"{odds_ratio:.2g}")
    page = visit(tmp_path)
    assert "Adjusted for age, sex and unit, the hazard ratio" in page.inner_text("#findings")
    assert_page_is_accessible(page)
