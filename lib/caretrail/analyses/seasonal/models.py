"""Peak timing by models A, A1 and A2 (the paper's equations 4 to 6), and risks by model B (equation 7)."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from caretrail.analyses.seasonal.periods import YEAR_DAYS
from caretrail.analyses.seasonal.regression import Fit, NoFitError, fit_negative_binomial
from caretrail.analyses.seasonal.series import Series
from caretrail.arrays import Array
from caretrail.reporting.released_table import Row

_Z_95 = ndtri(0.975)
_MAX_LOG_RISK = 700  # np.exp overflows just above this
_PEAK_MODELS = {"A": {"season"}, "A1": {"season", "previous"}, "A2": {"season", "previous", "weekday"}}
_RISK_MODELS = {"B": set(), "B1": {"previous"}, "B2": _PEAK_MODELS["A1"], "B3": _PEAK_MODELS["A2"]}


def build_season_terms(series: Series) -> list[Array]:
    """Return the sine and cosine of the yearly harmonic, or raise `NoFitError`."""
    if np.ptp(series.midpoints) + series.lengths[-1] < YEAR_DAYS - 2:
        raise NoFitError("A season needs a year of data.")
    angles = 2 * np.pi * series.times / YEAR_DAYS
    return [np.sin(angles), np.cos(angles)]


def _fit_model(series: Series, terms: set[str], exposures: list[Array], initial_alpha: float) -> Fit:
    """Fit a design of the intercept, `exposures`, and then the season, previous count and weekday `terms`."""
    row_mask = np.ones(len(series.counts), bool)
    columns = [np.ones(len(series.counts)), *exposures]
    if "season" in terms:
        columns += build_season_terms(series)
    if "previous" in terms:
        row_mask &= ~np.isnan(series.previous_counts)
        columns.append(np.log1p(series.previous_counts))
    if "weekday" in terms:
        # A weekday without cases, as when a clinic is closed, is fitted exactly and informs no other term.
        active_weekdays = np.unique(series.weekdays[row_mask & (series.counts > 0)])
        row_mask &= np.isin(series.weekdays, active_weekdays)
        columns += [series.weekdays == weekday for weekday in active_weekdays[1:]]
    design = np.column_stack(columns)[row_mask]
    offset = np.log(series.person_time[row_mask])
    return fit_negative_binomial(series.counts[row_mask], design, offset, initial_alpha)


def _fit_models(
    series: Series, models: dict[str, set[str]], exposures: list[Array]
) -> Iterator[tuple[Row, Fit | None]]:
    alpha = 0.0  # Each model starts from the previous estimate.
    for model, terms in models.items():
        if "weekday" in terms and series.period != "day":
            continue
        try:
            fit = _fit_model(series, terms, exposures, alpha)
        except NoFitError as error:
            yield {"model": model, "problem": str(error)}, None
        else:
            alpha = fit.alpha
            yield {"model": model, "periods": len(fit.means), "alpha": alpha, "aic": fit.aic}, fit


def estimate_peak(coefficients: Array, covariance: Array) -> Row:
    """Estimate the peak from (β_s, β_c). The interval may span New Year, and is omitted if over a year."""
    sine, cosine = coefficients
    squared_amplitude = sine**2 + cosine**2
    if squared_amplitude < 1e-18:
        return {"problem": "The counts have no yearly wave, and so no peak."}
    days_per_radian = YEAR_DAYS / (2 * np.pi)
    peak_day = np.arctan2(sine, cosine) * days_per_radian % YEAR_DAYS
    gradient = np.array([cosine, -sine]) / squared_amplitude
    standard_error = np.sqrt(gradient @ covariance @ gradient) * days_per_radian
    row = {"peak_day": peak_day, "se": standard_error, "beta_sin": sine, "beta_cos": cosine}
    row["peak_to_trough"] = np.exp(2 * np.sqrt(squared_amplitude))
    row["p"] = chdtrc(2, coefficients @ np.linalg.solve(covariance, coefficients))
    if (half_width := _Z_95 * standard_error) < YEAR_DAYS / 2:
        row |= {"lower": (peak_day - half_width) % YEAR_DAYS, "upper": (peak_day + half_width) % YEAR_DAYS}
    return row


def compute_peak_rows(series: Series) -> tuple[list[Row], Array | None]:
    """Return the rows of `peaks`, and the expected counts of model A if it has an estimate."""
    fits = list(_fit_models(series, _PEAK_MODELS, []))
    rows = [row | estimate_peak(fit.beta[1:3], fit.covariance[1:3, 1:3]) if fit else row for row, fit in fits]
    _, model_a_fit = fits[0]
    return rows, model_a_fit.means if model_a_fit else None


def estimate_risk(slope: float, standard_error: float, risk_units: float, unit: float = 1) -> Row:
    """Estimate the relative risk for an increase of `risk_units`, from the log rate's slope per `unit`."""
    log_risks = risk_units / unit * (slope + _Z_95 * standard_error * np.array([0, -1, 1]))
    if np.abs(log_risks).max() > _MAX_LOG_RISK:
        return {"problem": f"A rise of {risk_units:g} is far beyond its range. Lower risk_units."}
    rr, lower, upper = np.exp(log_risks)
    return {"rr": rr, "lower": lower, "upper": upper, "p": 2 * ndtr(-abs(slope) / standard_error)}


def compute_risk_rows(series: Series, risk_units: float) -> list[Row]:
    """Fit each weather variable separately, since they are highly correlated."""
    rows = []
    for variable, column in series.weather.items():
        exposure = ((column - column.mean()) / column.std()).to_numpy()
        for row, fit in _fit_models(series, _RISK_MODELS, [exposure]):
            if fit:
                row.update(
                    estimate_risk(fit.beta[1], np.sqrt(fit.covariance[1, 1]), risk_units, column.std())
                )
            rows.append(row | {"variable": variable})
    return rows
