from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from caretrail import InputError, find_trajectories, load
from caretrail.analyses.trajectories.robustness.calibration import Family, calibrate_family
from caretrail.analyses.trajectories.robustness.sentences import summarize_robustness
from caretrail.stats.multiplicity import compute_log10_q
from tests.disclosure import assert_no_small_count_is_determined
from tests.pages import assert_page_is_accessible
from tests.populations import draw_population

FAST_SETTINGS = {
    "quiet": True,
    "sweep": (),
    "stability_runs": 0,
    "null_runs": 0,
    "by_sex": False,
    "max_length": 2,
}
CONTROLS = [str(code) for code in range(700, 710)]
NULL_OUTCOMES = [str(code) for code in range(520, 526)]


def build_index_family(control_count):
    """Draw outcomes with a bias of 1.5, of which the last has a true hazard ratio of 4."""
    rng = np.random.default_rng(0)
    log_ratios = rng.normal(np.log(1.5), 0.12, 100) + np.log(4) * (np.arange(100) == 99)
    rows = pd.DataFrame({"outcome": np.arange(100).astype(str), "ratio": np.exp(log_ratios), "se": 0.08})
    rows["log10_p"] = np.log10(2 * norm.sf(np.abs(log_ratios) / 0.08))
    rows["found"] = compute_log10_q(rows["log10_p"].to_numpy(), 100) < np.log10(0.05)
    rows["control"] = np.arange(100) < control_count
    rows.loc[0, ["ratio", "se"]] = [0, np.inf]  # an arm without events
    return Family("all", "index outcome", rows, partial(compute_log10_q, test_count=100))


def test_only_the_planted_index_outcome_is_confirmed():
    null_row, rows = calibrate_family(build_index_family(21), 0.05)
    assert null_row["controls"] == 20
    assert np.exp(null_row["mean"]) == pytest.approx(1.5, rel=0.05)
    assert rows["found"].mean() > 0.9
    assert rows.loc[rows["confirmed"], "outcome"].tolist() == ["99"]
    assert np.isnan(rows["calibrated_log10_q"][0])


def test_no_null_is_fitted_to_four_usable_controls():
    null_row, rows = calibrate_family(build_index_family(5), 0.05)
    assert null_row["controls"] == 4
    assert rows is None


def test_calibration_removes_steps_of_detection_bias_and_keeps_a_planted_step(tmp_path, visit):
    # 250 raises the recording of all the outcomes, but not of the diseases that dominate the disease count.
    outcomes = [*CONTROLS, *NULL_OUTCOMES, "410"]
    rates = {"250": 0.04, **dict.fromkeys(map(str, range(610, 630)), 0.06), **dict.fromkeys(outcomes, 0.008)}
    biased_outcomes = [("250", outcome, 2) for outcome in outcomes[:-1]]
    tables = draw_population(0, 12_000, rates, [*biased_outcomes, ("250", "410", 12)])
    find_trajectories(*tables, negative_controls="700-709,999", out=tmp_path / "result", **FAST_SETTINGS)
    result = load(tmp_path / "result")
    steps = result.calibrated_ratios.query("exposure == '250'").set_index("outcome")
    assert steps.loc[NULL_OUTCOMES, "found"].all()
    assert not steps.loc[NULL_OUTCOMES, "confirmed"].any()
    assert (steps.loc[NULL_OUTCOMES, "calibrated_log10_p"] > -2).all()
    assert np.exp(steps.loc["410", "exposure_mean"]) == pytest.approx(2, rel=0.1)
    assert steps.loc["410", "confirmed"]
    assert result.empirical_null["controls"].tolist() == [10]
    assert not result.calibrated_ratios.query("exposure in @CONTROLS")["control"].any()
    assert "match no category: 999" in summarize_robustness(result)[1]
    assert_no_small_count_is_determined(tmp_path / "result" / "report")
    page = visit(tmp_path / "result")
    assert "Calibration on them confirms" in page.inner_text("#findings")
    assert page.locator("#controls svg").count()
    assert_page_is_accessible(page)


def test_too_few_matching_controls_are_refused(events):
    with pytest.raises(InputError, match=r"needs at least 5\. These entries match none: 999"):
        find_trajectories(events, negative_controls=["410", "999"], **FAST_SETTINGS)


@pytest.mark.slow
def test_controls_without_enough_events_give_a_warning(tmp_path):
    tables = draw_population(0, 2000, {"250": 0.05, "410": 0.05, **dict.fromkeys(CONTROLS, 0.0003)})
    result = find_trajectories(
        *tables, negative_controls="700-709", min_visits=1, out=tmp_path / "result", **FAST_SETTINGS
    )
    assert not len(result.calibrated_ratios)
    assert "are not calibrated" in (tmp_path / "result" / "report" / "index.html").read_text()
    with pytest.raises(InputError, match="needs adjusted risks or an index study"):
        find_trajectories(*tables, negative_controls="700-709", adjust=False, min_visits=1, **FAST_SETTINGS)
