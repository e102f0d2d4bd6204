"""Fit every approach, and score it by the modified silhouette (sections 2.2.4 and 2.3 of Lambert et al.)."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from caretrail.analyses.tracking.clustering.methods import Clustering, cluster_ages, fit_each_k
from caretrail.analyses.tracking.cohort.panel import AgeGroup, Panel
from caretrail.analyses.tracking.comparison.features import (
    build_growth_design,
    build_moment_features,
    build_series_features,
)
from caretrail.analyses.tracking.settings import TrackingSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.clustering.criteria import compute_quality_criteria
from caretrail.clustering.growth import GrowthDesign
from caretrail.clustering.mixture import MixtureEstimates, MixtureFit, fit_mixtures, refit_mixture
from caretrail.clustering.profiles import renumber_by_size
from caretrail.clustering.silhouette import build_patient_membership, compute_silhouettes
from caretrail.execution.executor import Executor
from caretrail.execution.local import SERIAL_EXECUTOR
from caretrail.execution.thresholds import Workload
from caretrail.reporting.released_table import Row

TRACKING_METHODS = ("mcl", "kmeans")
_FEATURE_BUILDERS = {"kml3d": build_series_features, "features": build_moment_features}
_APPROACHES = (*TRACKING_METHODS, *_FEATURE_BUILDERS, "gmm", "lcga")
_SCORE_NAMES = ["silhouette", "cluster_silhouette"]


class LongitudinalFits(NamedTuple):
    """`criteria` has a row per approach and k. `labels` and `estimates` are by approach, at `k`."""

    k: int
    design: GrowthDesign
    criteria: list[Row]
    labels: dict[str, Array]
    estimates: dict[str, MixtureEstimates]


def _compute_modified_silhouette(age_means: Iterable[tuple[float, float]]) -> dict[str, float]:
    """Average each age's mean over patients and mean over clusters, skipping ages where they are NaN."""
    scores = np.reshape([means for means in age_means if not np.isnan(means[0])], (-1, 2))
    return dict(zip(_SCORE_NAMES, scores.mean(axis=0).tolist() if len(scores) else [np.nan] * 2, strict=True))


def _score_longitudinal(
    panel: Panel, labelings: Sequence[Array], copy_counts: Array, executor: Executor
) -> list[dict[str, float]]:
    """Score each labeling of patients. As in tracking, an age includes only those with a prescription."""

    def select_labelled(group: AgeGroup, labels: Array) -> tuple[Array, Array, Array]:
        has_label = labels[group.patients] > 0
        patients = group.patients[has_label]
        return group.profile_index[has_label], labels[patients], copy_counts[patients]

    inputs = []
    for group in panel.age_groups:
        memberships = []
        for labels in labelings:
            profile_index, age_labels, _ = select_labelled(group, labels)
            memberships.append(build_patient_membership(profile_index, age_labels, len(group.profiles)))
        inputs.append((group.profiles, memberships))
    silhouettes = compute_silhouettes(inputs, executor)
    return [
        _compute_modified_silhouette(
            age_silhouettes[index].compute_sample_means(*select_labelled(group, labels))
            for group, age_silhouettes in zip(panel.age_groups, silhouettes, strict=True)
        )
        for index, labels in enumerate(labelings)
    ]


def _get_smallest_cluster_size(labels: Array) -> int:
    """Return the number of patients in the smallest cluster. The label 0 is no cluster."""
    return int(min(np.unique(labels[labels > 0], return_counts=True)[1], default=0))


def _assign_classes(design: GrowthDesign, fit: MixtureFit) -> Array:
    return renumber_by_size(fit.posteriors.argmax(axis=1), design.subjects.weights)[design.inverse_index]


def fit_longitudinal(
    panel: Panel, selected_k: int, settings: TrackingSettings, executor: Executor
) -> LongitudinalFits:
    """Fit the four longitudinal approaches at `selected_k` and at each k from 2 to `max_clusters`."""
    k_values = sorted({selected_k, *range(2, settings.max_clusters + 1)})
    design = build_growth_design(panel)
    criteria: list[Row] = []
    labelings: list[Array] = []
    for approach, build_features in _FEATURE_BUILDERS.items():
        features = build_features(panel)
        fits = fit_each_k(features.profiles, k_values, settings, executor)
        rows: list[dict[str, float]] = [{}] * len(k_values)
        if features.profiles.matrix.nnz:
            rows = compute_quality_criteria(features.profiles, fits, executor)
        criteria += [{"approach": approach, "k": k} | row for k, row in zip(k_values, rows, strict=True)]
        labelings += map(features.expand_labels, fits)
    fit_models = partial(fit_mixtures, design.subjects, k_values, (settings.starts + 1) // 2, settings.seed)
    lcga_models = fit_models()
    estimates = {}
    for approach, models in (("gmm", fit_models(lcga_models)), ("lcga", lcga_models)):
        criteria += [{"approach": approach, "k": k} | design.compute_criteria(models[k]) for k in k_values]
        labelings += [_assign_classes(design, models[k]) for k in k_values]
        estimates[approach] = models[selected_k].estimates
    scores = _score_longitudinal(panel, labelings, np.ones(panel.patient_count), executor)
    selected_labels = {}
    for row, labels, score in zip(criteria, labelings, scores, strict=True):
        row |= score | {"clusters": int(labels.max()), "smallest_cluster": _get_smallest_cluster_size(labels)}
        if row["k"] == selected_k:
            selected_labels[str(row["approach"])] = labels
    return LongitudinalFits(selected_k, design, criteria, selected_labels, estimates)


def _score_bootstrap_sample(
    panel: Panel, fits: LongitudinalFits, settings: TrackingSettings, sample_index: int
) -> ArrayDict:
    """Return one sample's scores as [approach, score]. Mixtures start from the whole cohort's estimates."""
    rng = np.random.default_rng([settings.seed, 0, sample_index])
    sample = np.sort(rng.integers(0, panel.patient_count, panel.patient_count))
    copy_counts = np.bincount(sample)[sample]
    panel = panel.take_patients(sample)
    design = fits.design.take_subjects(sample)

    def score_age(group: AgeGroup, clustering: Clustering) -> tuple[float, float]:
        # K-means selects its k again, by silhouettes that ignore a patient's copies.
        return max(
            candidate.silhouettes.compute_sample_means(
                group.profile_index, candidate.labels[group.profile_index], copy_counts[group.patients]
            )
            for candidate in clustering.candidates or [clustering]
        )

    scores = []
    for method in TRACKING_METHODS:
        clusterings = cluster_ages(method, panel, settings, SERIAL_EXECUTOR)
        scores.append(_compute_modified_silhouette(map(score_age, panel.nonempty_groups, clusterings)))
    labelings = []
    for build_features in _FEATURE_BUILDERS.values():
        features = build_features(panel)
        (labels,) = fit_each_k(features.profiles, [fits.k], settings, SERIAL_EXECUTOR)
        labelings.append(features.expand_labels(labels))
    for estimates in fits.estimates.values():
        labelings.append(_assign_classes(design, refit_mixture(design.subjects, estimates)))
    scores += _score_longitudinal(panel, labelings, copy_counts, SERIAL_EXECUTOR)
    return {"scores": np.array([list(score.values()) for score in scores])}


def compute_bootstrap_scores(
    panel: Panel, fits: LongitudinalFits, settings: TrackingSettings, executor: Executor
) -> pd.DataFrame:
    """Return a row per bootstrap sample and approach."""
    # Relocations would multiply the cost of every sample's k-means by about 7.
    sample_settings = settings.model_copy(update={"relocations": 0})
    # Tasks are serialized, so they get neither the panel's cached age groups nor the unused labels.
    task_inputs = (panel.take_patients(slice(None)), fits._replace(criteria=[], labels={}), sample_settings)
    tasks = [partial(_score_bootstrap_sample, *task_inputs, index) for index in range(settings.bootstrap)]
    backend = executor.select_backend(Workload.BOOTSTRAP_PATIENTS, panel.patient_count * settings.bootstrap)
    (outputs,) = backend.run_tasks([tasks])
    index = pd.MultiIndex.from_product([range(1, len(tasks) + 1), _APPROACHES], names=["sample", "approach"])
    scores = np.reshape([output["scores"] for output in outputs], (-1, 2))
    return pd.DataFrame(scores, index, _SCORE_NAMES).reset_index()


def build_comparison_frame(
    clusterings: dict[str, list[Clustering]],
    panel: Panel,
    fits: LongitudinalFits,
    samples: pd.DataFrame,
) -> pd.DataFrame:
    """Return each approach's scores, with their 95% percentile intervals over the bootstrap `samples`."""
    rows: dict[str, Row] = {}
    for method in TRACKING_METHODS:
        age_means = [clustering.silhouettes.means for clustering in clusterings[method]]
        smallest_size = min(
            _get_smallest_cluster_size(clustering.labels[group.profile_index])
            for group, clustering in zip(panel.nonempty_groups, clusterings[method], strict=True)
        )
        sizes = {"patients": panel.patient_count, "smallest_cluster": smallest_size}
        rows[method] = _compute_modified_silhouette(age_means) | sizes
    for row in fits.criteria:
        if row["k"] == fits.k:
            approach = str(row["approach"])
            rows[approach] = row | {"patients": int(np.count_nonzero(fits.labels[approach]))}
    frame = pd.DataFrame.from_dict(rows, orient="index")
    for name in _SCORE_NAMES:
        for bound, quantile in (("lower", 0.025), ("upper", 0.975)):
            frame[f"{name}_{bound}"] = samples.groupby("approach")[name].quantile(quantile)
    return frame.assign(approach=frame.index)
