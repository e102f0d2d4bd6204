"""The peak and the relative risks, adjusted for the long-term trend, the weekday and the covariates.

The paper's models have no trend. Here the peak is one harmonic beside a slow spline of time. A risk has a
faster spline, which also absorbs each year's own season.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from caretrail.analyses.seasonal.models import build_season_terms, estimate_peak, estimate_risk
from caretrail.analyses.seasonal.periods import YEAR_DAYS
from caretrail.analyses.seasonal.quasi_poisson import QuasiPoissonFit, fit_quasi_poisson
from caretrail.analyses.seasonal.regression import NoFitError
from caretrail.analyses.seasonal.series import Series, standardise_columns
from caretrail.analyses.seasonal.settings import SeasonalSettings, format_lags
from caretrail.analyses.seasonal.splines import build_natural_spline
from caretrail.arrays import Array
from caretrail.reporting.released_table import Row


def count_contrast_cases(counts: Array, exposure: Array) -> int:
    """Count the cases outside the value of `exposure` that has the most. A rare indicator has few."""
    value_indices = np.unique(exposure, return_inverse=True)[1]
    return int(counts.sum() - np.bincount(value_indices, counts).max())


def _build_indicators(levels: Array) -> sparse.csr_array:
    distinct_levels, indices = np.unique(levels, return_inverse=True)
    return sparse.csr_array(indices[:, None] == np.arange(1, len(distinct_levels)), dtype=float)


def _build_covariates(series: Series, settings: SeasonalSettings, exposure_column: str = "") -> list[Array]:
    """Return each covariate's value in the same period, and its mean over the other `covariate_lags`."""
    lag_groups = [{0} & set(settings.covariate_lags), set(settings.covariate_lags) - {0}]
    return [
        series.get_lagged_values(column, sorted(lags)).mean(axis=1)
        for column in settings.covariates
        for lags in lag_groups
        if lags and column != exposure_column
    ]


def _fit_model(
    series: Series,
    terms: Array,
    covariates: list[Array],
    strata: Array,
    yearly_df: float,
    settings: SeasonalSettings,
) -> tuple[QuasiPoissonFit, Array, Row]:
    """Fit `terms` with a spline of time, a spline of each covariate, and an indicator of each stratum.

    Returns the fit on the scale of `terms`, the mask of its periods, and the columns that describe it.
    """
    row_mask = ~np.isnan(np.column_stack([terms, *covariates])).any(axis=1)
    # A stratum without cases is fitted exactly, so its periods would only deflate the dispersion.
    row_mask &= np.isin(strata, strata[row_mask & (series.counts > 0)])
    if not row_mask.any():
        raise NoFitError("No period with a case has every lag and covariate.")
    # Gaps do not count, so that a series of summers has no more knots per observed day.
    time_df = max(round(yearly_df * series.lengths[row_mask].sum() / YEAR_DAYS), 1)
    nuisance_terms = [
        build_natural_spline(series.times[row_mask], time_df),
        _build_indicators(strata[row_mask]),
        *(build_natural_spline(values[row_mask], settings.covariate_df) for values in covariates),
    ]
    offset = np.log(series.person_time[row_mask])
    beta, covariance, dispersion = fit_quasi_poisson(
        series.counts[row_mask], standardise_columns(terms[row_mask]), nuisance_terms, offset
    )
    scales = terms[row_mask].std(axis=0)
    fit = QuasiPoissonFit(beta / scales, covariance / np.outer(scales, scales), dispersion)
    return fit, row_mask, {"periods": row_mask.sum(), "time_df": time_df, "dispersion": dispersion}


def compute_trend_peak_row(series: Series, settings: SeasonalSettings) -> Row:
    """Return the row of `trend_peaks`. Covariates are omitted, since a seasonal one is part of the season."""
    try:
        terms = np.column_stack(build_season_terms(series))
        fit, row_mask, row = _fit_model(series, terms, [], series.weekdays, settings.trend_df, settings)
    except NoFitError as error:
        return {"problem": str(error)}
    return row | {"cases": int(series.counts[row_mask].sum())} | estimate_peak(fit.beta, fit.covariance)


def _iter_exposures(settings: SeasonalSettings) -> Iterator[tuple[str, str, list[int]]]:
    """Yield the name, column and lags of each exposure. A column's cumulative exposure comes first."""
    cumulative_lags = settings.summed_lags
    for column in dict.fromkeys(settings.weather):
        if cumulative_lags:
            yield f"{column}_lags{format_lags(cumulative_lags)}", column, cumulative_lags
        for name, (variable_column, lag) in settings.variables.items():
            if variable_column == column:
                yield name, column, [lag]


def compute_trend_risk_rows(series: Series, settings: SeasonalSettings) -> list[Row]:
    """Return the rows of `trend_risks`. A cumulative risk sums the coefficients of jointly fitted lags."""
    # Twelve periods a year cannot support the fast spline, so calendar months stand for the season.
    is_monthly = series.period == "month"
    strata = series.months % 12 if is_monthly else series.weekdays
    yearly_df = settings.trend_df if is_monthly else settings.time_df
    rows = []
    for name, column, lags in _iter_exposures(settings):
        row: Row = {"variable": name, "column": column, "cumulative": len(lags) > 1}
        terms = series.get_lagged_values(column, lags)
        covariates = _build_covariates(series, settings, column)
        try:
            fit, row_mask, fit_columns = _fit_model(series, terms, covariates, strata, yearly_df, settings)
        except NoFitError as error:
            rows.append(row | {"problem": str(error)})
            continue
        row["cases"] = min(count_contrast_cases(series.counts[row_mask], term) for term in terms[row_mask].T)
        estimates = estimate_risk(fit.beta.sum(), np.sqrt(fit.covariance.sum()), settings.risk_units)
        rows.append(row | fit_columns | estimates)
    return rows
