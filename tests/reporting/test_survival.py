"""Released survival curves, against a naive Kaplan–Meier estimate, statsmodels and SciPy."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.survfunc import SurvfuncRight

from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.survival import release_survival
from caretrail.reporting.survival_figure import CurveStyle, draw_survival_figure

POLICY = DisclosurePolicy(5)
STYLES = {"a": CurveStyle("Group a", "#111111"), "b": CurveStyle("Group b", "#222222")}


def build_follow_up(times, events, group="a"):
    events = np.asarray(events, int)
    return pd.DataFrame({"group": group, "time": times, "events": events, "censored": 1 - events})


def draw_follow_up(seed, patient_count):
    """Draw Weibull times with light or heavy censoring, and with ties for odd seeds."""
    rng = np.random.default_rng(seed)
    event_times = 20 * rng.weibull(rng.uniform(0.5, 3), patient_count)
    censoring_times = np.minimum(rng.exponential(rng.choice([8, 30, 300]), patient_count), 40)
    times = np.minimum(event_times, censoring_times)
    return build_follow_up(np.floor(times) if seed % 2 else times, event_times <= censoring_times)


def compute_naive_survival(follow_up, end_times):
    patients = sorted(zip(follow_up["time"], follow_up["censored"], strict=True))
    probabilities = []
    for end_time in end_times:
        probability = 1.0
        for index, (time, is_censored) in enumerate(patients):
            if time <= end_time and not is_censored:
                probability *= 1 - 1 / (len(patients) - index)
        probabilities.append(probability)
    return np.array(probabilities)


def compute_errors(follow_up, policy=POLICY):
    curve = release_survival(follow_up, "group", ["a"], policy).curves.values.dropna(subset="survival")
    assert curve["survival"].is_monotonic_decreasing
    return np.abs(curve["survival"].to_numpy() - compute_naive_survival(follow_up, curve["time"]))


def draw_figure(follow_up):
    survival = release_survival(follow_up, "group", list(STYLES), POLICY)
    return draw_survival_figure(survival, STYLES, POLICY, title="Survival", time_title="Days")


@pytest.mark.parametrize("small_count", [5, 11])
def test_released_curve_is_within_ten_points_of_naive_estimate(small_count):
    sizes = [15, 30, 45, 70, 120, 300] * 7
    errors = [
        compute_errors(draw_follow_up(seed, size), DisclosurePolicy(small_count))
        for seed, size in enumerate(sizes, 7 * small_count)
    ]
    assert sum(len(curve_errors) > 0 for curve_errors in errors) >= 20
    assert np.concatenate(errors).max() <= 0.1005  # The estimate has three decimals.


def test_sparse_events_do_not_accumulate_rounding_error():
    # Each interval has 2 events, which would be redacted or round to 0 on their own.
    times = np.append(np.repeat(np.arange(1, 51), 2), [60] * 900)
    errors = compute_errors(build_follow_up(times, times <= 50))
    assert len(errors) >= 20
    assert errors.max() <= 0.0025


def test_curve_ends_before_interval_in_which_order_of_events_and_censoring_matters():
    times = np.concatenate([np.linspace(1, 20, 100), [30.1] * 800, [30.9] * 40, [50] * 60])
    events = (times <= 20) | (times == 30.9)
    curve = release_survival(build_follow_up(times, events), "group", ["a"], POLICY).curves.values
    assert curve["time"].max() == 30


@pytest.mark.parametrize("seed", range(4))
def test_exact_curve_and_interval_equal_statsmodels_and_scipy(seed):
    follow_up = draw_follow_up(seed, 80)
    curve = release_survival(follow_up, "group", ["a"], DisclosurePolicy(1)).curves.values.set_index("time")
    expected = SurvfuncRight(follow_up["time"], follow_up["events"])
    is_positive = expected.surv_prob > 0
    actual = curve.loc[expected.surv_times]
    np.testing.assert_allclose(actual["survival"], expected.surv_prob, atol=1e-12)
    np.testing.assert_array_equal(actual["at_risk"], expected.n_risk)
    survival = expected.surv_prob[is_positive]
    margin = stats.norm.ppf(0.975) * expected.surv_prob_se[is_positive] / (survival * -np.log(survival))
    limits = np.exp(-np.exp(np.log(-np.log(survival)) + np.array([margin, -margin])))
    np.testing.assert_allclose(actual[["lower", "upper"]][is_positive].T, limits)
    if is_positive.all() and follow_up["events"][follow_up["time"].idxmin()]:
        sample = stats.CensoredData.right_censored(follow_up["time"], follow_up["censored"] == 1)
        interval = stats.ecdf(sample).sf.confidence_interval(method="log-log")
        np.testing.assert_allclose(actual["lower"], interval.low.evaluate(expected.surv_times))


@pytest.mark.parametrize(("patient_count", "event_count"), [(0, 0), (6, 5), (500, 0), (500, 7), (12, 9)])
def test_curve_with_redacted_events_or_large_rounding_error_is_withheld(patient_count, event_count):
    indices = np.arange(patient_count)
    group = build_follow_up(np.where(indices < event_count, indices + 1, 30), indices < event_count, "b")
    figure = draw_figure(pd.concat([draw_follow_up(0, 400), group]))
    assert STYLES["a"].colour in figure
    assert STYLES["b"].colour not in figure
    assert "No curve is shown for Group b" in " ".join(ElementTree.fromstring(figure).itertext())


def test_times_with_redacted_events_have_no_estimate():
    times = np.append(np.arange(1, 41), [50] * 160)
    curve = release_survival(build_follow_up(times, times < 50), "group", ["a"], POLICY).curves
    assert list(curve.text["survival"][:9]) == ["withheld"] * 8 + ["0.950"]
    assert list(curve.text["events"][:9]) == ["<8"] * 8 + ["10"]


def test_counts_in_same_rounding_intervals_give_same_figure():
    def build_group(early_count, censored_count, late_count, survivor_count):
        times = np.repeat([5, 10, 20, 50], [early_count, censored_count, late_count, survivor_count])
        return build_follow_up(times, np.isin(times, [5, 20]))

    figure = draw_figure(build_group(21, 0, 30, 100))
    assert figure == draw_figure(build_group(19, 2, 30, 98))
    assert figure != draw_figure(build_group(24, 0, 30, 100))


def test_figure_has_steps_and_rounded_numbers_at_risk():
    follow_up = draw_follow_up(2, 400)
    root = ElementTree.fromstring(draw_figure(follow_up))
    (line,) = (path for path in root.findall(".//{*}path") if path.get("fill") == "none")
    points = np.array([point.split() for point in line.get("d")[1:].split("L")], float)
    assert len(points) > 10
    assert (np.diff(points, axis=0) == 0).any(axis=1).all()
    texts = [element.text for element in root.findall(".//{*}text")]
    ticks = release_survival(follow_up, "group", ["a"], POLICY).at_risk.values["time"]
    exact_counts = [(follow_up["time"] >= time).sum() for time in ticks]
    expected = [str(5 * round(count / 5)) if count >= 8 else "<8" for count in exact_counts]
    assert texts[texts.index("Group a") + 1 :][: len(ticks)] == expected
