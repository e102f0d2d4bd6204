"""Predictions, against a reference implementation of the models and against planted trajectories."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from caretrail import InputError, find_trajectories, load, predict
from caretrail.analyses.trajectories.cohort.random_draws import draw_uniform
from caretrail.cli import main
from tests.analyses.trajectories.assertions import build_reference_cohorts
from tests.reference import prediction as reference
from tests.registries import (
    ICD10,
    assert_same_tables,
    draw_registry,
    get_exclusion_counts,
    read_directory_files,
)


def get_trajectory_values(result, stratum, column):
    rows = result.trajectories[result.trajectories["stratum"] == stratum]
    return dict(zip(rows["codes"].map(tuple), rows[column], strict=True))


def compute_reference_scores(cohort, support, test_histories):
    """Return one row per model and prediction. `mass` is the total probability of the top ten codes."""
    rows = []
    for patient, history in enumerate(test_histories):
        for next_day in sorted(set(history.values()))[1:]:
            next_codes = [code for code, day in history.items() if day == next_day]
            prefix = {code: day for code, day in history.items() if day < next_day}
            for model, probabilities in reference.predict_next_codes(cohort, support, prefix).items():
                top = sorted(probabilities, key=probabilities.get, reverse=True)[:10]
                scores = [
                    (code == top[0], code in top, -math.log(probabilities[code])) for code in next_codes
                ]
                rows.append((model, patient, *np.mean(scores, axis=0), sum(map(probabilities.get, top))))
    return pd.DataFrame(rows, columns=["model", "patient", "top_1", "top_10", "log_loss", "mass"])


def test_table_predictions_equal_reference_on_both_backends(events, result, spark, tmp_path):
    new_events = draw_registry(9, 25)
    predicted = predict(result, new_events, top=100, quiet=True)
    for stratum, histories in build_reference_cohorts(new_events, 1).items():
        cohort = list(build_reference_cohorts(events)[stratum].values())
        support = get_trajectory_values(result, stratum, "patients")
        for patient, history in histories.items():
            expected = reference.predict_next_codes(cohort, support, history)["trajectories"]
            rows = predicted.next_diagnoses[predicted.next_diagnoses["patient_id"] == patient]
            assert dict(zip(rows["code"], rows["probability"], strict=True)) == pytest.approx(expected)
            assert rows["probability"].is_monotonic_decreasing
    frame = spark.createDataFrame(new_events)
    predict(result, frame, top=100, executors="always", out=tmp_path / "out", quiet=True)
    assert_same_tables(load(tmp_path / "out"), predicted)
    assert b"pt000" not in b"".join(read_directory_files(tmp_path / "out" / "report").values())


def test_matched_clusters_of_the_cohort_equal_patient_clusters(events, result):
    matched = predict(result, events, quiet=True).matched_clusters
    cohort_ids = set().union(*build_reference_cohorts(events).values())
    in_cohort = matched[matched["patient_id"].isin(cohort_ids)]
    pd.testing.assert_frame_equal(in_cohort.reset_index(drop=True), result.patient_clusters)


def test_scores_and_calibration_equal_reference():
    events = draw_registry(7, 260).assign(sex="F")
    result = find_trajectories(events, min_patients=3, holdout=0.15, quiet=True, sweep=(), stability_runs=0)
    histories = pd.Series(build_reference_cohorts(events)["female"])
    is_test = draw_uniform(pa.array(list(histories.index), pa.large_string()), 0, np.arange(1))[:, 0] < 0.15
    assert get_exclusion_counts(result, "patients")["held_out"] == is_test.sum()
    support = get_trajectory_values(result, "female", "patients")
    expected = compute_reference_scores(histories[~is_test].tolist(), support, histories[is_test])
    actual = result.prediction_scores.set_index("model")
    for model, rows in expected.groupby("model"):
        for name in ("top_1", "top_10", "log_loss"):
            assert actual.loc[model, name] == pytest.approx(rows[name].mean(), abs=1e-5)
        bins = result.calibration.set_index("model").loc[model]
        assert bins["forecasts"] @ bins["predicted"] == pytest.approx(rows["mass"].sum(), abs=1e-2)
        assert bins["forecasts"] @ bins["observed"] == pytest.approx(rows["top_10"].sum(), abs=1e-2)
    losses = expected.set_index(["model", "patient"])["log_loss"]
    gains = losses["markov"] - losses["trajectories"].to_numpy()
    patient_residuals = (gains - gains.mean()).groupby("patient").sum()
    standard_error = np.sqrt((patient_residuals**2).sum()) / len(gains)
    expected_upper = gains.mean() + 1.96 * standard_error
    assert actual.loc["trajectories", "gain_upper"] == pytest.approx(expected_upper, abs=1e-4)


def test_single_history_continues_a_planted_trajectory(simulated, capsys):
    _, directory = simulated
    predicted = predict(directory, history=["410.1", "414"], stratum="Male")
    first = predicted.next_diagnoses.iloc[0]
    clusters = get_trajectory_values(load(directory), "male", "cluster")
    assert (first["code"], first["cluster"]) == ("428", clusters["410", "414", "428"])
    assert first["probability"] > 3 * predicted.next_diagnoses["probability"][2]
    assert first["days"] == pytest.approx(420, rel=0.3)
    assert predicted.matched_clusters["cluster"].tolist() == [clusters["410", "414"]]
    assert not len(load(directory).predict(history="410+414", stratum="male").matched_clusters)
    with pytest.raises(SystemExit, match="0"):
        main(["predict", str(directory), "--history", "410 > 414", "--stratum", "male"])
    output = capsys.readouterr().out
    assert "428 Heart failure" in output
    assert "not for decisions" in output


@pytest.mark.slow
def test_levels_of_strata_column_are_matched_by_name(events):
    events = events.assign(site=np.where(events["patient_id"] < "pt00150", "A", "B"))
    result = find_trajectories(events, strata_column="site", by_sex=False, min_patients=3, quiet=True)
    both_sites = predict(result, events, quiet=True).next_diagnoses
    one_site = predict(result, events.query("site == 'B'"), quiet=True).next_diagnoses
    pd.testing.assert_frame_equal(both_sites.query("stratum == 'B'").reset_index(drop=True), one_site)
    assert set(result.predict(history="428", stratum="b").next_diagnoses["stratum"]) == {"B"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either a table"),
        ({"history": "410"}, "one of: male; female"),
        ({"history": "I21", "stratum": "male"}, "history .* ICD-9"),
        ({"history": "001", "stratum": "male"}, "that the result lacks"),
        ({"events": draw_registry(0, 9).drop(columns="sex")}, "by sex"),
        ({"events": draw_registry(0, 9, ICD10)}, "ICD"),
        ({"history": "410", "stratum": "male", "washout_days": 9}, "does not apply"),
    ],
)
def test_invalid_arguments_are_rejected(result, arguments, message):
    with pytest.raises(InputError, match=message):
        predict(result, quiet=True, **arguments)


def test_labels_may_contain_separators_and_empty_stratum_gets_no_predictions():
    events = draw_registry(0, 200, ["ER+ tumour", "age > 65", *"abcd"])
    result = find_trajectories(events.query("sex == 'M'"), min_patients=3, quiet=True)
    predicted = result.predict(history=["ER+ tumour", "age > 65", "a+b"], stratum="male")
    assert set(predicted.next_diagnoses["code"]) == {"c", "d"}
    assert set(result.predict(events, quiet=True).next_diagnoses["stratum"]) == {"male"}
    with pytest.raises(InputError, match="no patient"):
        result.predict(history="a", stratum="female")


def test_output_cannot_replace_the_source_result(simulated):
    _, directory = simulated
    with pytest.raises(InputError, match="would replace it"):
        predict(directory, history="410", stratum="male", out=directory)


def test_result_without_next_steps_is_rejected():
    with pytest.raises(InputError, match="Run the trajectories again"):
        predict(Path(__file__).parents[2] / "results" / "format-1", history="410")
