"""Score predictions for the held-out patients. One is made before each later day with a new disease."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.cohort.histories import build_histories
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.prediction.model import PredictionModel
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import Partition
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.reading import Registry
from caretrail.kernels.forecast import MODEL_NAMES
from caretrail.results.schema import ArrowTables, build_table

_BIN_STARTS = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75])  # probabilities, for calibration
_TOP_COUNT = 10
_SCALE = 1 << 20  # scores are summed in fixed point, so that the order of addition has no effect


def _sum_fixed_point(groups: Array, group_count: int, *columns: Array | int) -> Array:
    """Return the `[group, column]` sums, multiplied by `_SCALE`."""
    sums = np.zeros((len(columns), group_count), np.int64)
    for row, column in zip(sums, columns, strict=True):
        np.add.at(row, groups, np.rint(np.multiply(column, _SCALE)).astype(np.int64))
    return sums.T


def _sum_calibration(strata: Array, stratum_count: int, probabilities: Array, outcomes: Array) -> Array:
    """Sum 1, `probabilities` and `outcomes`, which are `[prediction, rank]`, by stratum and bin."""
    cells = strata[:, None] * len(_BIN_STARTS) + np.searchsorted(_BIN_STARTS, probabilities, "right") - 1
    is_used = probabilities > 0
    cell_count = stratum_count * len(_BIN_STARTS)
    sums = _sum_fixed_point(cells[is_used], cell_count, 1, probabilities[is_used], outcomes[is_used])
    return sums.reshape(stratum_count, len(_BIN_STARTS), 3)


def _score_partition(arrays: ArrayDict, rules: CohortRules, model: PredictionModel) -> Iterator[Partition]:
    """Sum the scores by model and stratum.

    A target is an entry after a patient's first day. The targets of one day share a prediction's weight.
    """
    histories = next(build_histories(arrays, rules)).data
    days = histories["days"]
    strata = histories["strata"].astype(np.int64)
    entry_patients = np.repeat(np.arange(len(strata)), np.diff(histories["offsets"]))
    targets = np.flatnonzero(days > days[histories["offsets"][entry_patients]])
    starts_day = days[targets] > days[targets - 1]
    end_entries = targets[starts_day]
    patients = entry_patients[end_entries]
    prediction_index = np.cumsum(starts_day) - 1
    weights = 1 / np.bincount(prediction_index)[prediction_index]
    delays = days[targets] - days[end_entries[prediction_index] - 1]
    scored_patients, patient_index = np.unique(entry_patients[targets], return_inverse=True)
    score_sums = []
    calibration_sums = []
    patient_losses = {}
    for name in MODEL_NAMES:
        top, observed = model.predict_codes(histories, patients, end_entries, _TOP_COUNT, name)
        probabilities = top[..., 1]
        is_match = top[prediction_index, :, 0] == histories["codes"][targets, None]
        hits = is_match & (probabilities[prediction_index] > 0)
        losses = -np.log(observed[targets, 0])
        scores = (1, hits[:, 0], hits.any(axis=1), losses, np.abs(observed[targets, 1] - delays))
        weighted_scores = (weights * score for score in scores)
        score_sums.append(
            _sum_fixed_point(strata[entry_patients[targets]], rules.stratum_count, *weighted_scores)
        )
        patient_losses[name] = np.bincount(patient_index, weights * losses, len(scored_patients))
        outcomes = np.zeros(probabilities.shape)
        np.add.at(outcomes, prediction_index, hits * weights[:, None])
        calibration_sums.append(
            _sum_calibration(strata[patients], rules.stratum_count, probabilities, outcomes)
        )
    counts = np.bincount(patient_index, weights, len(scored_patients))
    gains = [patient_losses["markov"] - losses for losses in patient_losses.values()]
    moments = [
        _sum_fixed_point(
            strata[scored_patients], rules.stratum_count, 1, gain, gain**2, gain * counts, counts**2
        )
        for gain in gains
    ]
    sums = {"scores": score_sums, "calibration": calibration_sums, "gain_moments": moments}
    yield Partition({}, {name: np.array(by_model) for name, by_model in sums.items()})


def _summarize_scores(score_sums: Array, gain_moments: Array) -> dict[str, object]:
    count, top_1, top_10, loss, days_error = score_sums / _SCALE
    patient_count, gain_sum, gain_squares, cross_products, count_squares = gain_moments / _SCALE
    gain = gain_sum / count
    # One patient's predictions are not independent, so this is the variance of a ratio of sums over patients.
    residual_squares = max(gain_squares - 2 * gain * cross_products + gain**2 * count_squares, 0)
    margin = ndtri(0.975) * np.sqrt(residual_squares) / count
    return {
        "patients": round(patient_count),
        "predictions": round(count),
        "top_1": top_1 / count,
        "top_10": top_10 / count,
        "log_loss": loss / count,
        "gain": gain,
        "gain_lower": gain - margin,
        "gain_upper": gain + margin,
        "days_error": days_error / count,
    }


def evaluate_predictions(
    registry: Registry[ValueMappings], cohort: Cohort, model: PredictionModel, executor: Executor
) -> ArrowTables:
    """Return the tables `prediction_scores` and `calibration` for the patients held out from `cohort`."""
    rules = model.adapt_rules(replace(cohort.rules, selects_holdout=True), cohort.categories)
    score = partial(_score_partition, rules=rules, model=model)
    sums = cohort.select_backend(executor).map_partitions(registry.partitions, score).sum_summaries()
    scores = []
    calibration = []
    for stratum, model_index in np.ndindex(rules.stratum_count, len(MODEL_NAMES)):
        cell = (model_index, stratum)
        if not sums["scores"][cell][0]:  # no prediction was made
            continue
        key = {"stratum": cohort.strata[stratum], "model": MODEL_NAMES[model_index]}
        scores.append(key | _summarize_scores(sums["scores"][cell], sums["gain_moments"][cell]))
        for start, (count, predicted, observed) in zip(_BIN_STARTS, sums["calibration"][cell], strict=True):
            if count:
                row = key | {"from_probability": start, "forecasts": count // _SCALE}
                calibration.append(row | {"predicted": predicted / count, "observed": observed / count})
    return build_table(schema.PREDICTION_SCORES, scores) | build_table(schema.CALIBRATION, calibration)
