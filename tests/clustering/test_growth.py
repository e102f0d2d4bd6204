import numpy as np
import pandas as pd
import pytest
from scipy.optimize import approx_fprime

from caretrail import InputError, growth_mixture
from caretrail.clustering.growth import build_design
from caretrail.clustering.mixture import _Likelihood
from tests.reference import tracking as reference


@pytest.fixture(scope="module")
def visits():
    """Observations at irregular times of two classes, one increasing and one decreasing."""
    rng = np.random.default_rng(0)
    rows = []
    for patient_id in range(200):
        coefficients = np.array([10, 1] if patient_id < 130 else [20, -1]) + rng.normal(size=2) * [1.5, 0.2]
        times = rng.choice(8, rng.integers(1, 7), replace=False)
        rows += [(patient_id, 60 + time, coefficients @ [1, time] + rng.normal()) for time in times]
    return pd.DataFrame(rows, columns=["patient_id", "age", "total"])


@pytest.mark.parametrize(
    ("covariance", "expected"), [(np.diag([1, 0.25]), -4.41909), (np.zeros((2, 2)), -4.32303)]
)
def test_reference_likelihood_matches_lcmm_worked_example(covariance, expected):
    densities = reference.compute_class_densities(
        [0, 1, 2], [1, 2, 2], [[0, 1], [3, 0]], [0.5, 0.5], covariance, 1
    )
    assert np.log(densities.sum()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("random_effects", [True, False])
def test_fit_matches_reference_likelihood_and_recovers_classes(visits, random_effects):
    fit = growth_mixture(visits, "total", "age", 2, random_effects=random_effects)
    priors = np.exp(fit.logits["intercept"]) / np.exp(fit.logits["intercept"]).sum()
    covariance = fit.covariance.to_numpy() if random_effects else np.zeros((2, 2))
    estimates = (fit.coefficients.to_numpy(), priors, covariance, fit.residual_sd)
    patients = visits.groupby("patient_id")
    densities = np.array(
        [reference.compute_class_densities(rows["age"], rows["total"], *estimates) for _, rows in patients]
    )
    assert fit.log_likelihood == pytest.approx(np.log(densities.sum(axis=1)).sum())
    np.testing.assert_allclose(fit.posteriors, densities / densities.sum(axis=1, keepdims=True), atol=1e-8)
    assert (fit.parameters, fit.converged) == (9 if random_effects else 6, True)
    assert fit.bic == pytest.approx(fit.parameters * np.log(200) - 2 * fit.log_likelihood)
    assert fit.coefficients["age"].tolist() == pytest.approx([1, -1], abs=0.15)
    assert (fit.classes == np.where(np.arange(200) < 130, 1, 2)).mean() > 0.9


@pytest.mark.parametrize(("random_effect_count", "parameter_count"), [(0, 12), (2, 15)])
def test_gradient_matches_finite_differences(visits, random_effect_count, parameter_count):
    rng = np.random.default_rng(1)
    columns = np.column_stack([visits["age"], rng.normal(size=len(visits))])
    membership = rng.normal(size=(200, 1))
    design = build_design(visits["patient_id"].to_numpy(), visits["total"].to_numpy(), columns, membership, 2)
    likelihood = _Likelihood(design.subjects, 3, random_effect_count)
    parameters = rng.normal(size=parameter_count) / 2
    expected = approx_fprime(parameters, lambda vector: likelihood.compute_loss(vector)[0], 1e-7)
    np.testing.assert_allclose(likelihood.compute_loss(parameters)[1], expected, atol=1e-4)


def get_criteria(fit):
    return fit.log_likelihood, fit.parameters, fit.aic, fit.bic


def test_fit_matches_published_lcmm_fit_of_data_hlme(shared_data):
    data = pd.read_csv(shared_data / "lcmm_reference" / "data_hlme.csv").eval("TimeX1 = Time * X1")
    options = {"subject": "ID", "covariates": ["X1", "TimeX1"]}
    one_class_fit = growth_mixture(data, "Y", "Time", 1, **options)
    assert get_criteria(one_class_fit) == pytest.approx((-790.51, 8, 1597.02, 1617.86), abs=0.01)
    fit = growth_mixture(data, "Y", "Time", 2, membership=["X2", "X3"], **options)
    assert get_criteria(fit) == pytest.approx((-773.82, 13, 1573.64, 1607.51), abs=0.01)
    expected = [[29.39251, 0.13102, 2.45177, -0.28770], [20.70604, -1.00426, 2.45177, -0.28770]]
    np.testing.assert_allclose(fit.coefficients, expected, atol=0.002)
    np.testing.assert_allclose(fit.covariance, [[4.50087, 0.35984], [0.35984, 0.79338]], atol=0.005)
    np.testing.assert_allclose(-fit.logits.loc[1], [0.10518, -0.73939, -0.06818], atol=0.002)
    assert (fit.residual_sd, *fit.classes.value_counts()) == pytest.approx((0.96808, 54, 46), abs=0.001)


@pytest.mark.parametrize(
    ("class_count", "log_likelihood", "parameter_count"),
    [(1, -8920.623, 11), (2, -8899.228, 15), (3, -8891.351, 19)],
)
def test_fit_matches_published_lcmm_fit_of_paquid(shared_data, class_count, log_likelihood, parameter_count):
    data = pd.read_csv(shared_data / "lcmm_reference" / "paquid.csv").eval("a = (age - 65) / 10")
    fit = growth_mixture(data, "normMMSE", "a", class_count, subject="ID", degree=2, covariates=["CEP"])
    assert (fit.log_likelihood, fit.parameters) == pytest.approx((log_likelihood, parameter_count), abs=0.01)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({}, {"covariates": ["totl"]}, "Did you mean 'total'"),
        ({"total": "many"}, {}, "finite numbers"),
        ({"age": pd.Timestamp("2010-01-01")}, {}, "finite numbers"),
        ({"total": np.nan}, {}, "0 subjects"),
        ({"dose": 1}, {"covariates": ["dose"]}, "is constant"),
        ({}, {"covariates": ["age"]}, "includes the time column"),
        ({}, {"membership": ["age"]}, "'age' must be constant within each subject"),
        ({}, {"degree": 0}, "degree"),
    ],
)
def test_invalid_input_raises_input_error(visits, columns, options, message):
    with pytest.raises(InputError, match=message):
        growth_mixture(visits.assign(**columns), "total", "age", 2, **options)


def test_fit_is_invariant_to_time_origin(visits):
    from_zero, calendar = (
        growth_mixture(visits.assign(age=visits["age"] + offset), "total", "age", "2", degree=3.0, starts=2)
        for offset in (-60, 1950)
    )
    assert calendar.log_likelihood == pytest.approx(from_zero.log_likelihood, abs=1e-3)
    expected = from_zero.coefficients @ 3.0 ** np.arange(4)
    np.testing.assert_allclose(calendar.coefficients @ 2013.0 ** np.arange(4), expected, atol=0.01)
