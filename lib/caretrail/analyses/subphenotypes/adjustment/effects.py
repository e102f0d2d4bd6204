"""Compare each subphenotype's outcomes with the first one's, crude and adjusted for fixed variables."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.adjustment.fixed_variables import FixedVariable
from caretrail.analyses.subphenotypes.adjustment.regression import Fit, fit_cox, fit_linear, fit_logistic
from caretrail.analyses.subphenotypes.outcomes import Outcomes
from caretrail.arrays import Array
from caretrail.reporting.released_table import Row
from caretrail.results.schema import ArrowTables, build_table

_REFERENCE_CLUSTER = 1
_MIN_STAYS = 8


class _Response(NamedTuple):
    """An outcome with its model. `times` is 0 unless `model` is cox."""

    name: str
    model: str
    values: Array
    times: Array

    def fit_model(self, design: Array, stay_mask: Array) -> Fit | None:
        values = self.values[stay_mask]
        if self.model == "cox":
            return fit_cox(design, values, self.times[stay_mask])
        return fit_logistic(design, values) if self.model == "logistic" else fit_linear(design, values)


def _iter_responses(outcomes: Outcomes) -> Iterator[_Response]:
    variables = outcomes.table.variables
    if outcomes.survival_keys and set(outcomes.survival_keys) <= outcomes.values.keys():
        time_key, event_key = outcomes.survival_keys
        yield _Response(
            variables[event_key].name, "cox", outcomes.values[event_key], outcomes.values[time_key]
        )
    for key, values in outcomes.values.items():
        if key not in outcomes.survival_keys[:1]:
            model = "logistic" if variables[key].is_binary else "linear"
            yield _Response(variables[key].name, model, values, np.zeros(len(values)))


def _exclude_separated_levels(response: _Response, factors: list[Array], stay_mask: Array) -> Array:
    """Remove from `stay_mask` each level of `factors` that has no events or, if logistic, only events.

    Its coefficient is infinite, and in that limit its stays carry no information on the other coefficients.
    """
    stay_mask = stay_mask.copy()
    previous_count = None
    while response.model != "linear" and stay_mask.sum() != previous_count:
        previous_count = stay_mask.sum()
        for factor in factors:
            _, level_index, sizes = np.unique(factor[stay_mask], return_inverse=True, return_counts=True)
            event_counts = np.bincount(level_index, response.values[stay_mask])
            is_separated = (event_counts == 0) | ((event_counts == sizes) & (response.model == "logistic"))
            stay_mask[np.flatnonzero(stay_mask)[is_separated[level_index]]] = False
    return stay_mask


def _encode_covariates(covariates: list[FixedVariable], stay_mask: Array) -> Array:
    """Return an orthogonal basis of the centred covariates, so constant and redundant ones drop out."""
    blocks = [np.zeros((stay_mask.sum(), 0))]
    for covariate in covariates:
        values = covariate.values[stay_mask, None]
        blocks.append(values == np.unique(values) if covariate.levels else values)
    columns = np.hstack(blocks).astype(float)
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    basis, singular_values, _ = np.linalg.svd((columns - columns.mean(axis=0)) / columns.std(axis=0), False)
    return basis[:, singular_values > 1e-7 * singular_values.max(initial=0)] * np.sqrt(len(columns))


def _summarize_term(fit: Fit, index: int, model: str) -> Row:
    distribution = stats.t(fit.residual_df) if fit.residual_df else stats.norm()
    coefficient = fit.coefficients[index]
    se = np.sqrt(fit.covariance[index, index])
    limits = coefficient + np.array([0, -1, 1]) * distribution.ppf(0.975) * se
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        estimate, lower, upper = limits if model == "linear" else np.exp(limits)
        p_value = 2 * distribution.sf(abs(coefficient / se))
    return {"estimate": estimate, "lower": lower, "upper": upper, "se": se, "p": p_value}


def _test_terms(fit: Fit, term_count: int) -> float:
    """Return Wald's p-value for the hypothesis that the first `term_count` coefficients are all 0."""
    coefficients = fit.coefficients[:term_count]
    statistic = coefficients @ np.linalg.pinv(fit.covariance[:term_count, :term_count]) @ coefficients
    if fit.residual_df:
        return stats.f.sf(statistic / term_count, term_count, fit.residual_df)
    return stats.chi2.sf(statistic, term_count)


def _estimate_effects(
    response: _Response, covariates: list[FixedVariable], labels: Array, stay_mask: Array
) -> dict[int, Row]:
    """Return the `status` and estimates of each cluster in `stay_mask` other than the reference."""
    effects: dict[int, Row] = {
        int(cluster): {"status": "separation"} for cluster in np.unique(labels[stay_mask])
    }
    del effects[_REFERENCE_CLUSTER]
    factors = [labels, *(covariate.values for covariate in covariates if covariate.levels)]
    stay_mask = _exclude_separated_levels(response, factors, stay_mask)
    clusters = np.unique(labels[stay_mask]).tolist()
    if _REFERENCE_CLUSTER not in clusters or len(clusters) < 2:
        return effects
    clusters.remove(_REFERENCE_CLUSTER)
    design = np.hstack([labels[stay_mask, None] == clusters, _encode_covariates(covariates, stay_mask)])
    if np.linalg.matrix_rank(design - design.mean(axis=0), 1e-7 * np.sqrt(len(design))) < design.shape[1]:
        return effects | {cluster: {"status": "collinear"} for cluster in clusters}
    if fit := response.fit_model(design, stay_mask):
        overall_p = _test_terms(fit, len(clusters)) if len(clusters) == len(effects) else np.nan
        for index, cluster in enumerate(clusters):
            estimates = _summarize_term(fit, index, response.model)
            effects[cluster] = {"status": "estimated", "overall_p": overall_p} | estimates
    return effects


def _compare_clusters(response: _Response, covariates: list[FixedVariable], labels: Array) -> Iterator[Row]:
    columns = [response.values, response.times, *(covariate.values for covariate in covariates)]
    is_complete = ~np.isnan(columns).any(axis=0)
    sizes = np.bincount(labels[is_complete], minlength=labels.max() + 1)
    event_counts = np.bincount(labels[is_complete], response.values[is_complete], len(sizes))
    crude: dict[int, Row] = {}
    adjusted: dict[int, Row] = {}
    if sizes[_REFERENCE_CLUSTER] >= _MIN_STAYS:
        stay_mask = is_complete & (sizes[labels] >= _MIN_STAYS)
        crude = _estimate_effects(response, [], labels, stay_mask)
        adjusted = _estimate_effects(response, covariates, labels, stay_mask)
    for cluster in np.setdiff1d(labels, _REFERENCE_CLUSTER).tolist():
        row: Row = {"outcome": response.name, "model": response.model, "cluster": cluster}
        row |= {"patients": sizes[cluster], "reference_patients": sizes[_REFERENCE_CLUSTER]}
        if response.model != "linear":
            row |= {"events": event_counts[cluster], "reference_events": event_counts[_REFERENCE_CLUSTER]}
        row |= {f"crude_{name}": value for name, value in crude.get(cluster, {}).items()}
        yield row | adjusted.get(cluster, {"status": "too few stays"})


def build_adjusted_outcome_table(
    outcomes: Outcomes, covariates: list[FixedVariable], labels: Array
) -> ArrowTables:
    rows = [
        row
        for response in _iter_responses(outcomes)
        for row in _compare_clusters(response, covariates, labels)
    ]
    return build_table(schema.ADJUSTED_OUTCOMES, rows)
