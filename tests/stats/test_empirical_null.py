import numpy as np
import pytest
from scipy import stats

from caretrail.stats.empirical_null import fit_empirical_null
from tests.reference import empirical_null as reference


def draw_estimates(rng, count, mean, sd):
    standard_errors = rng.uniform(0.05, 0.3, count)
    return rng.normal(mean, np.hypot(sd, standard_errors)), standard_errors


@pytest.mark.parametrize(
    ("seed", "count", "sd"), [(0, 5, 0.3), (1, 20, 0.2), (2, 50, 0), (3, 8, 0), (4, 30, 1)]
)
def test_fit_and_plug_in_p_equal_the_naive_transcription(seed, count, sd):
    log_ratios, standard_errors = draw_estimates(np.random.default_rng(seed), count, 0.4, sd)
    null = fit_empirical_null(log_ratios, standard_errors, np.arange(count))
    parameters = reference.fit_null(log_ratios, standard_errors)
    assert (null.mean, null.sd) == pytest.approx(parameters, abs=1e-5)
    expected = [
        reference.compute_calibrated_p(*pair, *parameters)
        for pair in zip(log_ratios, standard_errors, strict=True)
    ]
    assert 10 ** null.compute_plug_in_log10_p(log_ratios, standard_errors) == pytest.approx(
        expected, rel=1e-3
    )
    assert fit_empirical_null(log_ratios[::-1], standard_errors[::-1], np.arange(count)).sd == null.sd


def test_equal_standard_errors_give_the_normal_prediction_interval():
    log_ratios = np.random.default_rng(0).normal(0.3, 0.5, 8)
    null = fit_empirical_null(log_ratios, np.full(8, 1e-6), np.arange(8))
    expected = stats.t.ppf(0.975, 7) * log_ratios.std(ddof=1) * np.sqrt(1 + 1 / 8)
    margin = null.compute_margin(np.array([1e-6]))
    assert margin == pytest.approx(expected, rel=1e-5)
    assert 10 ** null.compute_log10_p(null.mean + margin, np.array([1e-6])) == pytest.approx(0.05)


def test_repeating_the_estimate_of_a_control_does_not_change_the_fit():
    log_ratios, standard_errors = draw_estimates(np.random.default_rng(0), 10, 0.4, 0.3)
    ids = np.repeat(np.arange(10), np.arange(1, 40, 4))
    expected = fit_empirical_null(log_ratios, standard_errors, np.arange(10))
    actual = fit_empirical_null(log_ratios[ids], standard_errors[ids], ids)
    assert vars(actual) == pytest.approx(vars(expected), rel=1e-5)


@pytest.mark.parametrize(
    ("control_count", "exposure_count", "outcome_sd", "exposure_sd"),
    [(5, 1, 0.2, 0), (30, 1, 0.2, 0), (8, 30, 0.2, 0), (8, 30, 0, 0.2), (8, 30, 0.14, 0.14)],
)
def test_calibration_restores_the_false_positive_rate(control_count, exposure_count, outcome_sd, exposure_sd):
    rng = np.random.default_rng(0)
    rates = []
    for _ in range(200):
        shape = (control_count + 40, exposure_count)
        standard_errors = rng.uniform(0.05, 0.2, shape)
        bias = 0.4 + rng.normal(0, outcome_sd, (shape[0], 1)) + rng.normal(0, exposure_sd, exposure_count)
        log_ratios = rng.normal(bias, standard_errors)
        ids = np.repeat(np.arange(control_count), exposure_count)
        null = fit_empirical_null(log_ratios[40:].ravel(), standard_errors[40:].ravel(), ids)
        estimates, errors = log_ratios[:40], standard_errors[:40]
        rates.append(
            [
                np.mean(np.abs(estimates) > 1.96 * errors),
                np.mean(null.compute_log10_p(estimates, errors) < np.log10(0.05)),
                np.mean(null.compute_log10_p(estimates + np.log(3), errors) < np.log10(0.05)),
            ]
        )
    uncalibrated_rate, calibrated_rate, power = np.mean(rates, axis=0)
    assert uncalibrated_rate > 0.7
    assert 0.025 < calibrated_rate < (0.07 if control_count > 5 else 0.09)  # five controls fall short of 5%
    assert power > 0.8
