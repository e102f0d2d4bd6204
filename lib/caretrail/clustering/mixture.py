"""Growth mixture models and latent class growth analysis (LCGA), as `hlme` of the R package lcmm.

    log L = Σ_i log Σ_g π_ig Normal(y_i; X_i b_g, V_i),   V_i = Z_i B Z_i' + σ² I

The first columns of X are the curve terms, whose coefficients differ by class. Z is those columns, and is
empty in LCGA.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from caretrail.arrays import Array, map_in_threads
from caretrail.kernels.mixture import compute_mixture_sums

_MIN_VARIANCE = 1e-8  # Of the standardised outcome. Without it, an exact fit has an infinite likelihood.
_TRIAL_ITERATIONS = 20
_RETAINED_TRIALS = 2


@dataclass(frozen=True)
class SubjectStatistics:
    """Sufficient statistics of the standardised outcome y and design X, for each distinct subject.

    Subjects with equal X'X and membership covariates share a pattern. `pattern_index`, `weights` (the number
    of identical subjects), `xy` (X'y) and `yy` (y'y) are by subject. `xx` (X'X) and `membership_covariates`
    are by pattern. The first column of X and of `membership_covariates` is the intercept.
    """

    pattern_index: Array
    weights: Array
    xy: Array
    yy: Array
    xx: Array
    membership_covariates: Array
    curve_term_count: int


class MixtureEstimates(NamedTuple):
    """Model parameters. `coefficients` and `logits` have a row per class, and B = L L' for `cholesky` L."""

    coefficients: Array
    logits: Array
    cholesky: Array
    residual_variance: float


class MixtureFit(NamedTuple):
    """A fitted model, on the standardised scale. `posteriors` is [distinct subject, class]."""

    estimates: MixtureEstimates
    log_likelihood: float
    parameter_count: int
    posteriors: Array
    converged: bool


class _Likelihood:
    """The likelihood as a function of one unconstrained parameter vector."""

    def __init__(self, subjects: SubjectStatistics, class_count: int, random_effect_count: int) -> None:
        self.subjects = subjects
        self.class_count = class_count
        self.random_effect_count = random_effect_count
        self.lower_triangle = np.tril_indices(random_effect_count)
        self.posteriors = np.empty((len(subjects.weights), class_count))
        self.pattern_weights = np.bincount(subjects.pattern_index, subjects.weights, len(subjects.xx))

    def _join_parameters(
        self, curves: Array, shared: Array, logits: Array, cholesky: Array, log_variance: float
    ) -> Array:
        return np.concatenate(
            [curves.ravel(), shared, logits[:-1].ravel(), cholesky[self.lower_triangle], [log_variance]]
        )

    def encode_estimates(self, estimates: MixtureEstimates) -> Array:
        coefficients, logits, cholesky, variance = estimates
        curves, shared = np.hsplit(coefficients, [self.subjects.curve_term_count])
        log_variance = np.log(max(variance - _MIN_VARIANCE, _MIN_VARIANCE))
        return self._join_parameters(curves, shared[0], logits - logits[-1], cholesky, log_variance)

    def decode_estimates(self, vector: Array) -> MixtureEstimates:
        covariate_count = self.subjects.membership_covariates.shape[1]
        sizes = [
            self.class_count * self.subjects.curve_term_count,
            self.subjects.xy.shape[1] - self.subjects.curve_term_count,
            (self.class_count - 1) * covariate_count,
            len(self.lower_triangle[0]),
        ]
        curves, shared, logits, triangle, (log_variance,) = np.split(vector, np.cumsum(sizes))
        cholesky = np.zeros((self.random_effect_count, self.random_effect_count))
        cholesky[self.lower_triangle] = triangle
        return MixtureEstimates(
            np.hstack([curves.reshape(self.class_count, -1), np.tile(shared, (self.class_count, 1))]),
            np.vstack([logits.reshape(-1, covariate_count), np.zeros(covariate_count)]),
            cholesky,
            _MIN_VARIANCE + float(np.exp(min(log_variance, 50))),
        )

    def compute_loss(self, vector: Array) -> tuple[float, Array]:
        """Return the negative log-likelihood per subject and its gradient, and update `posteriors`.

        Long sums use `einsum` to avoid the threads of BLAS. `kernels.mixture` defines the notation.
        """
        subjects = self.subjects
        xx = subjects.xx
        q = self.random_effect_count
        coefficients, logits, cholesky, variance = self.decode_estimates(vector)
        observation_counts = xx[:, 0, 0]
        # By the Woodbury identity, V⁻¹ = (I - X shrinkage X') / variance.
        capacitance = np.eye(q) + cholesky.T @ xx[:, :q, :q] @ cholesky / variance
        shrinkage = np.zeros_like(xx)
        shrinkage[:, :q, :q] = cholesky @ np.linalg.pinv(capacitance, hermitian=True) @ cholesky.T / variance
        xy_to_h = (np.eye(xx.shape[1]) - xx @ shrinkage) / variance
        information = xy_to_h @ xx
        log_priors = log_softmax(np.einsum("pm,gm->pg", subjects.membership_covariates, logits), axis=1)
        log_determinants = (
            observation_counts * np.log(2 * np.pi * variance) + np.linalg.slogdet(capacitance)[1]
        )
        log_likelihood, posterior_sums, scores, score_products, quadratic_sum = compute_mixture_sums(
            subjects.pattern_index,
            subjects.weights,
            subjects.xy,
            subjects.yy,
            shrinkage,
            xy_to_h,
            np.ascontiguousarray(coefficients @ information),
            log_priors - log_determinants[:, None] / 2,
            coefficients,
            variance,
            self.posteriors,
        )
        score_products = score_products + np.tril(score_products, -1).T
        total_information = np.einsum("p,pab->ab", self.pattern_weights, information)
        covariance_gradient = (score_products - total_information)[:q, :q] / 2
        # The derivative of log L in the log of a factor on V is (quadratic forms - observations) / 2.
        scale_gradient = (quadratic_sum - (self.pattern_weights * observation_counts).sum()) / 2
        variance_gradient = (
            scale_gradient - (covariance_gradient * (cholesky @ cholesky.T)).sum()
        ) / variance
        class_residuals = posterior_sums - self.pattern_weights[:, None] * np.exp(log_priors)
        gradient = self._join_parameters(
            scores[:, : subjects.curve_term_count],
            scores[:, subjects.curve_term_count :].sum(axis=0),
            np.einsum("pg,pm->gm", class_residuals, subjects.membership_covariates),
            2 * covariance_gradient @ cholesky,
            variance_gradient * (variance - _MIN_VARIANCE),
        )
        subject_count = self.pattern_weights.sum()
        return -log_likelihood / subject_count, -gradient / subject_count


def refit_mixture(
    subjects: SubjectStatistics, start: MixtureEstimates, max_iterations: int = 1000
) -> MixtureFit:
    """Maximise the likelihood locally, from the estimates in `start`."""
    likelihood = _Likelihood(subjects, len(start.coefficients), len(start.cholesky))
    options = {"maxiter": max_iterations, "maxcor": 40, "ftol": 1e-11, "gtol": 1e-6}
    initial_vector = likelihood.encode_estimates(start)
    result = minimize(likelihood.compute_loss, initial_vector, jac=True, method="L-BFGS-B", options=options)
    loss, gradient = likelihood.compute_loss(result.x)
    log_likelihood = -loss * likelihood.pattern_weights.sum()
    converged = bool(result.success or np.abs(gradient).max() < 1e-4)
    estimates = likelihood.decode_estimates(result.x)
    return MixtureFit(estimates, log_likelihood, len(result.x), likelihood.posteriors, converged)


def _draw_dispersed_start(
    subjects: SubjectStatistics,
    deviations: Array,
    one_class: MixtureEstimates,
    k: int,
    rng: np.random.Generator,
) -> MixtureEstimates:
    """Start `k` classes at the curves of subjects that are drawn as in k-means++.

    `deviations` is [subject, curve term], relative to the coefficients of `one_class`.
    """
    coefficients = np.tile(one_class.coefficients, (k, 1))
    min_squared_distances = np.full(len(deviations), 1e6)
    for class_coefficients in coefficients:
        weights = subjects.weights * (min_squared_distances + 1e-12)
        deviation = deviations[rng.choice(len(deviations), p=weights / weights.sum())]
        min_squared_distances = np.minimum(min_squared_distances, ((deviations - deviation) ** 2).sum(axis=1))
        class_coefficients[: subjects.curve_term_count] += deviation
    logits = np.tile(one_class.logits, (k, 1))
    return MixtureEstimates(coefficients, logits, one_class.cholesky * 0.7, one_class.residual_variance)


def _draw_split_start(
    subjects: SubjectStatistics, previous: MixtureEstimates, k: int, rng: np.random.Generator
) -> MixtureEstimates:
    """Split random classes of `previous` into halves with perturbed curves, until there are `k` classes."""
    coefficients = previous.coefficients.copy()
    logits = previous.logits.copy()
    is_curve_term = np.arange(coefficients.shape[1]) < subjects.curve_term_count
    while len(logits) < k:
        parent = rng.choice(len(logits), p=softmax(logits[:, 0] / 2))
        shift = 0.2 * rng.normal(size=len(is_curve_term)) * is_curve_term
        logits[parent, 0] -= np.log(2)
        logits = np.vstack([logits, logits[parent]])
        coefficients = np.vstack([coefficients, coefficients[parent] + shift])
        coefficients[parent] -= shift
    return previous._replace(coefficients=coefficients, logits=logits)


def fit_mixtures(
    subjects: SubjectStatistics,
    ks: Sequence[int],
    start_count: int,
    seed: int,
    lcga_fits: dict[int, MixtureFit] | None = None,
) -> dict[int, MixtureFit]:
    """Fit LCGA for 1 class and each of the ascending `ks`, or with `lcga_fits` the random-effects model.

    The likelihood has many local maxima. Half of the starts split the fit for the previous k, and one extra
    start is LCGA, which is a nested model. Each start runs a few iterations, and the best run to convergence.
    """
    term_count = subjects.curve_term_count
    identity = np.eye(term_count if lcga_fits else 0)
    coefficients = np.zeros((1, subjects.xy.shape[1]))
    logits = np.zeros((1, subjects.membership_covariates.shape[1]))
    fits = {1: refit_mixture(subjects, MixtureEstimates(coefficients, logits, identity / 2, 0.5))}
    one_class = fits[1].estimates
    # Ridge regression shrinks each subject's curve towards the mean curve.
    xx = subjects.xx[subjects.pattern_index]
    residuals = (subjects.xy - xx @ one_class.coefficients[0])[:, :term_count, None]
    deviations = np.linalg.solve(xx[:, :term_count, :term_count] + np.eye(term_count), residuals)[..., 0]
    for k in (k for k in ks if k > 1):
        rng = np.random.default_rng([seed, k])
        starts = [
            _draw_dispersed_start(subjects, deviations, one_class, k, rng)
            if start_index % 2
            else _draw_split_start(subjects, fits[max(fits)].estimates, k, rng)
            for start_index in range(start_count)
        ]
        if lcga_fits:
            starts.append(lcga_fits[k].estimates._replace(cholesky=identity / 20))
        trials = map_in_threads(partial(refit_mixture, subjects, max_iterations=_TRIAL_ITERATIONS), starts)
        trials.sort(key=lambda trial: -trial.log_likelihood)
        best_starts = [trial.estimates for trial in trials[:_RETAINED_TRIALS]]
        candidates = map_in_threads(partial(refit_mixture, subjects), best_starts)
        fits[k] = max(candidates, key=attrgetter("log_likelihood"))
    return fits
