"""Growth mixture models of repeated measures: the standardised design, and estimates on the input scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self, TypedDict

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.special import comb

from caretrail.arrays import Array
from caretrail.clustering.mixture import MixtureFit, SubjectStatistics, fit_mixtures
from caretrail.config.settings import CommaList, Integer, Settings
from caretrail.errors import InputError, raise_input_errors, suggest_name


class FitCriteria(TypedDict):
    log_likelihood: float
    parameters: int
    aic: float
    bic: float
    converged: bool


@dataclass(frozen=True)
class GrowthDesign:
    """Standardised data. `inverse_index` maps each subject to one of the distinct `subjects`.

    `coefficient_transform` and `logit_transform` convert estimates to the scale of the input columns.
    """

    subjects: SubjectStatistics
    inverse_index: Array
    outcome_mean: float
    outcome_scale: float
    coefficient_transform: Array
    logit_transform: Array

    def take_subjects(self, subject_indices: Array) -> Self:
        """Return the design of a sample of subjects, which may repeat, with the same standardisation."""
        rows, inverse_index, counts = np.unique(
            self.inverse_index[subject_indices], return_inverse=True, return_counts=True
        )
        subjects = replace(
            self.subjects,
            pattern_index=self.subjects.pattern_index[rows],
            weights=counts.astype(float),
            xy=self.subjects.xy[rows],
            yy=self.subjects.yy[rows],
        )
        return replace(self, subjects=subjects, inverse_index=inverse_index)

    def compute_criteria(self, fit: MixtureFit) -> FitCriteria:
        """Return the criteria on the input scale. As in lcmm, BIC counts subjects and not observations."""
        subjects = self.subjects
        observation_count = (subjects.weights * subjects.xx[subjects.pattern_index, 0, 0]).sum()
        log_likelihood = float(fit.log_likelihood - observation_count * np.log(self.outcome_scale))
        return {
            "log_likelihood": log_likelihood,
            "parameters": fit.parameter_count,
            "aic": 2 * fit.parameter_count - 2 * log_likelihood,
            "bic": float(fit.parameter_count * np.log(len(self.inverse_index)) - 2 * log_likelihood),
            "converged": fit.converged,
        }


def _standardise_columns(columns: Array) -> tuple[Array, Array]:
    """Return an intercept and the standardised columns, and the matrix that unscales their coefficients."""
    means = columns.mean(axis=0)
    scales = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), 1)
    transform = np.diag(np.append(1, 1 / scales))
    transform[0, 1:] = -means / scales
    return np.column_stack([np.ones(len(columns)), (columns - means) / scales]), transform


def build_design(
    subject_index: Array, outcome: Array, columns: Array, membership_covariates: Array, curve_term_count: int
) -> GrowthDesign:
    """Standardise the data, reduce it to sufficient statistics, and merge identical subjects.

    `membership_covariates` has a row per subject, and the other arrays have a row per observation. The curve
    terms are the intercept, which is added here, and the first `curve_term_count` - 1 of `columns`.
    """
    x, coefficient_transform = _standardise_columns(columns)
    covariates, logit_transform = _standardise_columns(membership_covariates)
    mean = float(outcome.mean())
    scale = float(outcome.std()) or 1.0
    y = (outcome - mean) / scale
    term_count = x.shape[1]
    xx = np.column_stack([np.bincount(subject_index, left * right) for left in x.T for right in x.T])
    patterns, pattern_index = np.unique(np.hstack([xx, covariates]), axis=0, return_inverse=True)
    products = [np.bincount(subject_index, column * y) for column in (y, *x.T)]
    rows, inverse_index, counts = np.unique(
        np.column_stack([pattern_index.ravel(), *products]), axis=0, return_inverse=True, return_counts=True
    )
    subjects = SubjectStatistics(
        pattern_index=rows[:, 0].astype(np.int64),
        weights=counts.astype(float),
        xy=rows[:, 2:].copy(),
        yy=rows[:, 1].copy(),
        xx=patterns[:, : term_count**2].reshape(-1, term_count, term_count),
        membership_covariates=patterns[:, term_count**2 :],
        curve_term_count=curve_term_count,
    )
    return GrowthDesign(subjects, inverse_index.ravel(), mean, scale, coefficient_transform, logit_transform)


@dataclass(frozen=True)
class GrowthMixture:
    """A fitted growth mixture model. Classes are numbered from 1 by descending size.

    Attributes
    ----------
    log_likelihood, aic, bic : float
        Measures of fit. The sample size in `bic` is the number of subjects.
    parameters : int
        The number of free parameters.
    converged : bool
        Whether the optimiser converged.
    coefficients, logits : pandas.DataFrame
        The outcome and membership models, with a row per class. Logits are relative to the last class.
    covariance : pandas.DataFrame
        The covariance matrix of the random effects.
    residual_sd : float
        The residual standard deviation, in the unit of the outcome.
    posteriors : pandas.DataFrame
        Posterior probabilities, with a row per subject and a column per class.
    """

    log_likelihood: float
    parameters: int
    aic: float
    bic: float
    converged: bool
    coefficients: pd.DataFrame
    logits: pd.DataFrame
    covariance: pd.DataFrame
    residual_sd: float
    posteriors: pd.DataFrame

    @property
    def classes(self) -> "pd.Series[int]":
        """The class with the highest posterior probability, for each subject."""
        return self.posteriors.idxmax(axis=1)


class _GrowthSettings(Settings):
    classes: Integer = Field(ge=1, le=100)
    degree: Integer = Field(ge=1, le=5)
    covariates: CommaList[str]
    membership: CommaList[str]
    starts: Integer = Field(ge=1)
    seed: Integer = Field(ge=0)


def growth_mixture(
    data: pd.DataFrame,
    outcome: str,
    time: str,
    classes: int,
    *,
    subject: str = "patient_id",
    degree: int = 1,
    covariates: Sequence[str] = (),
    membership: Sequence[str] = (),
    random_effects: bool = True,
    starts: int = 20,
    seed: int = 0,
) -> GrowthMixture:
    """Fit a growth mixture model by maximum likelihood, as `hlme` of the R package lcmm does.

    Parameters
    ----------
    data : pandas.DataFrame
        One row per observation. Rows with a missing value in a column of the model are dropped.
    outcome, time, subject : str
        Column names in `data`.
    classes, degree : int
        The number of latent classes, and the degree of each class's polynomial in `time`.
    covariates : sequence of str
        Columns whose effect on the outcome is the same in all classes.
    membership : sequence of str
        Columns that predict the class. Each must be constant within a subject.
    random_effects : bool
        Whether subjects vary around their class's polynomial, with one unstructured covariance matrix for
        all classes. If false, the model is latent class growth analysis.
    starts, seed : int
        The number of random starts and their seed. The likelihood has local maxima, so the best fit is used.

    Returns
    -------
    GrowthMixture
        The estimates, measures of fit and posterior class probabilities.

    Raises
    ------
    InputError
        If an argument is invalid, or `data` has too few subjects or collinear terms.
    """
    settings = _GrowthSettings.from_values(
        {"classes": classes, "degree": degree, "covariates": covariates, "membership": membership}
        | {"starts": starts, "seed": seed}
    )
    if time in settings.covariates:
        raise InputError(f"covariates includes the time column {time!r}, which is collinear with the curve.")
    rows = _read_observations(data, subject, [outcome, time, *settings.covariates, *settings.membership])
    subject_index, subject_ids = pd.factorize(rows.index, sort=True)
    if len(subject_ids) < settings.classes:
        raise InputError(
            f"data has {len(subject_ids)} subjects with complete rows, fewer than classes={settings.classes}."
        )
    predictors = rows[list(settings.membership)].groupby(subject_index)
    if (is_varying := predictors.nunique().max() > 1).any():
        raise InputError(f"membership column {is_varying.idxmax()!r} must be constant within each subject.")

    mean_time = rows[time].mean()  # Uncentred powers of a calendar year are nearly collinear.
    powers = np.arange(settings.degree + 1)
    terms = {
        time if power == 1 else f"{time}^{power}": (rows[time] - mean_time) ** power for power in powers[1:]
    }
    terms |= {name: rows[name] for name in settings.covariates}
    columns = pd.DataFrame({name: term.to_numpy() for name, term in terms.items()}).to_numpy()
    design = build_design(
        subject_index, rows[outcome].to_numpy(), columns, predictors.first().to_numpy(), len(powers)
    )
    if np.linalg.matrix_rank(design.subjects.xx.sum(axis=0)) <= len(terms):
        raise InputError(f"One of the terms {', '.join(terms)} is constant or collinear with the others.")

    ks = range(1, settings.classes + 1)
    fit_each_k = partial(fit_mixtures, design.subjects, ks, settings.starts, settings.seed)
    fits = fit_each_k()
    if random_effects:
        fits = fit_each_k(fits)
    # The binomial theorem converts a polynomial in centred time to a polynomial in time.
    expansion = comb(powers, powers[:, None]) * (-mean_time) ** (powers - powers[:, None]).clip(0)
    transform = design.outcome_scale * design.coefficient_transform
    transform[powers] = expansion @ transform[powers]
    return _build_result(
        design,
        fits[settings.classes],
        transform,
        list(terms),
        settings.membership,
        subject_ids.rename(subject),
    )


def _build_result(
    design: GrowthDesign,
    fit: MixtureFit,
    transform: Array,
    terms: Sequence[str],
    membership: Sequence[str],
    subject_ids: "pd.Index[str]",
) -> GrowthMixture:
    """Order the classes by size, and convert the estimates to the input scale with `transform`."""
    coefficients, logits, cholesky, variance = fit.estimates
    posteriors = fit.posteriors[design.inverse_index]
    order = np.argsort(-posteriors.sum(axis=0), kind="stable")
    coefficients = coefficients[order] @ transform.T
    coefficients[:, 0] += design.outcome_mean
    logits = (logits[order] - logits[order[-1]]) @ design.logit_transform.T
    cholesky = transform[: len(cholesky), : len(cholesky)] @ cholesky
    classes = pd.RangeIndex(1, len(order) + 1, name="class")
    term_names = ["intercept", *terms]
    random_terms = term_names[: len(cholesky)]
    return GrowthMixture(
        **design.compute_criteria(fit),
        coefficients=pd.DataFrame(coefficients, classes, term_names),
        logits=pd.DataFrame(logits, classes, ["intercept", *membership]),
        covariance=pd.DataFrame(cholesky @ cholesky.T, random_terms, random_terms),
        residual_sd=design.outcome_scale * variance**0.5,
        posteriors=pd.DataFrame(posteriors[:, order], subject_ids, classes),
    )


def _read_observations(data: object, subject: str, numeric_columns: list[str]) -> pd.DataFrame:
    """Return the complete rows of `numeric_columns` as floats, indexed by `subject`."""
    if not isinstance(data, pd.DataFrame):
        raise InputError(f"data must be a pandas DataFrame, not {type(data).__name__}.")
    numeric_columns = list(dict.fromkeys(numeric_columns))
    missing = [name for name in (subject, *numeric_columns) if name not in data]
    raise_input_errors(
        [f"data has no column {name!r}.{suggest_name(name, map(str, data.columns))}" for name in missing]
    )
    rows = data.dropna(subset=[subject, *numeric_columns])
    numbers = rows[numeric_columns].apply(pd.to_numeric, errors="coerce").astype(float)
    invalid = [
        name for name in numbers if rows[name].dtype.kind in "mM" or not np.isfinite(numbers[name]).all()
    ]
    raise_input_errors([f"Column {name!r} of data must contain only finite numbers." for name in invalid])
    return numbers.set_index(rows[subject].to_numpy())
