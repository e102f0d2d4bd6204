"""Calibrate the p-values of steps and index outcomes on negative-control outcomes, by stratum."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from caretrail.analyses.trajectories.risks.steps import correct_for_all_pairs
from caretrail.analyses.trajectories.robustness import schema
from caretrail.analyses.trajectories.robustness.estimates import read_estimates
from caretrail.analyses.trajectories.study import Study
from caretrail.arrays import Array
from caretrail.codes.lists import find_category_indices
from caretrail.errors import InputError, format_setting
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.results.schema import ArrowTables, build_table
from caretrail.stats.empirical_null import fit_empirical_null
from caretrail.stats.multiplicity import compute_log10_q

_LOG10_ALPHA = np.log10(0.05)


class Controls(NamedTuple):
    codes: list[str]
    unmatched_entries: list[str]


class Family(NamedTuple):
    """One stratum's estimates of one kind, with the columns `se` and `control`, and their correction."""

    stratum: str
    kind: str
    rows: pd.DataFrame
    compute_log10_q: Callable[[Array], Array]


def match_controls(entries: Sequence[str], mappings: ValueMappings) -> Controls:
    """Match `negative_controls` to the registry's categories. A standard list may name some that it lacks."""
    codes = [category.code for category in mappings.categories]
    indices = set()
    unmatched_entries = []
    for entry in entries:
        try:
            indices.update(find_category_indices(codes, [entry], mappings.system))
        except InputError:
            unmatched_entries.append(entry)
    if len(indices) < schema.MIN_CONTROLS:
        hint = f" These entries match none: {', '.join(unmatched_entries)}." if unmatched_entries else ""
        raise InputError(
            f"{format_setting('negative_controls')} matches {len(indices)} of the registry's categories, and "
            f"calibration needs at least {schema.MIN_CONTROLS}.{hint}"
        )
    return Controls([codes[index] for index in sorted(indices)], unmatched_entries)


def _iter_step_families(study: Study, control_codes: list[str]) -> Iterator[Family]:
    """Yield each stratum's steps. The controls are those into a control from any other disease.

    A step is listed only if enough patients have both diseases, which selects rare steps for a high ratio.
    So a control step needs that many expected events, whatever was observed.
    """
    steps = read_estimates(study.tables, schema.STEP)
    if steps is None or study.risks is None:
        return
    steps["se"] = np.log(steps["upper"] / steps["lower"]) / (2 * ndtri(0.975))
    steps["control"] = (
        steps["outcome"].isin(control_codes)
        & ~steps["exposure"].isin(control_codes)
        & (steps["events"] / steps["ratio"] >= study.context.settings.min_cutoff)
    )
    codes = pd.Index(study.cohort.codes)
    for stratum, code_counts in zip(study.cohort.strata, study.risks.population.code_counts, strict=True):
        rows = steps[steps["stratum"] == stratum]
        correct = partial(
            correct_for_all_pairs,
            code_counts=code_counts,
            exposures=codes.get_indexer(pd.Index(rows["exposure"])),
            outcomes=codes.get_indexer(pd.Index(rows["outcome"])),
        )
        yield Family(stratum, schema.STEP, rows, correct)


def _iter_index_families(study: Study, control_codes: list[str]) -> Iterator[Family]:
    outcomes = read_estimates(study.tables, schema.INDEX_OUTCOME)
    if outcomes is None:
        return
    outcomes["control"] = outcomes["outcome"].isin(control_codes)
    for stratum, rows in outcomes.groupby("stratum", sort=False):
        yield Family(str(stratum), schema.INDEX_OUTCOME, rows, partial(compute_log10_q, test_count=len(rows)))


def _test_against_exposure_nulls(
    rows: pd.DataFrame, log_ratios: Array, standard_errors: Array, is_control: Array
) -> tuple[Array, Array]:
    """Return the mean bias of each step's exposure and log10 p against it, or NaN with too few controls.

    The pooled null dilutes a bias that few exposures have, such as closer surveillance after one disease.
    """
    means = np.full(len(rows), np.nan)
    log10_p = np.full(len(rows), np.nan)
    for indices in map(np.asarray, rows.groupby("exposure").indices.values()):
        controls = indices[is_control[indices]]
        if len(controls) >= schema.MIN_CONTROLS:
            null = fit_empirical_null(log_ratios[controls], standard_errors[controls], controls)
            means[indices] = null.mean
            errors = np.sqrt(standard_errors[indices] ** 2 + null.mean_variance)
            log10_p[indices] = null.compute_plug_in_log10_p(log_ratios[indices], errors)
    return means, log10_p


def calibrate_family(family: Family, fdr: float) -> tuple[dict[str, object], pd.DataFrame | None]:
    """Return the row of `empirical_null` and, with enough controls, the rows of `calibrated_ratios`."""
    rows = family.rows
    with np.errstate(divide="ignore"):
        log_ratios = np.log(rows["ratio"].to_numpy(float))
    standard_errors = rows["se"].to_numpy(float)
    is_estimated = np.isfinite(log_ratios) & np.isfinite(standard_errors) & (standard_errors > 0)
    log_ratios = np.where(is_estimated, log_ratios, np.nan)
    standard_errors = np.where(is_estimated, standard_errors, np.nan)
    is_control = rows["control"].to_numpy(bool) & is_estimated
    control_outcomes = rows["outcome"].to_numpy(str)[is_control]
    null_row: dict[str, object] = {
        "stratum": family.stratum,
        "kind": family.kind,
        "controls": len(set(control_outcomes)),
        "estimates": is_control.sum(),
        "significant": (rows["log10_p"].to_numpy(float)[is_control] < _LOG10_ALPHA).sum(),
    }
    if len(set(control_outcomes)) < schema.MIN_CONTROLS:
        return null_row, None
    null = fit_empirical_null(log_ratios[is_control], standard_errors[is_control], control_outcomes)
    log10_p = null.compute_log10_p(log_ratios, standard_errors)
    exposure_means = np.full(len(rows), np.nan)
    if family.kind == schema.STEP:
        exposure_means, exposure_log10_p = _test_against_exposure_nulls(
            rows, log_ratios, standard_errors, is_control
        )
        log10_p = np.fmax(log10_p, exposure_log10_p)
        log10_p[(log_ratios - null.mean) * (log_ratios - exposure_means) < 0] = 0  # between the two means
    log10_q = family.compute_log10_q(np.nan_to_num(log10_p))
    null_row |= {
        **asdict(null),
        "calibrated_significant": (log10_p[is_control] < _LOG10_ALPHA).sum(),
    }
    return null_row, rows.assign(
        control=is_control,
        exposure_mean=exposure_means,
        plug_in_log10_p=null.compute_plug_in_log10_p(log_ratios, standard_errors),
        calibrated_log10_p=log10_p,
        calibrated_log10_q=np.where(is_estimated, log10_q, np.nan),
        # Normal tails are too light for a few events, so the source table's own test must agree.
        confirmed=rows["found"].to_numpy(bool) & (log_ratios > null.mean) & (log10_q < np.log10(fdr)),
    )


def calibrate_study(study: Study, control_codes: list[str]) -> ArrowTables:
    """Return the tables `empirical_null` and `calibrated_ratios`."""
    families = [*_iter_index_families(study, control_codes), *_iter_step_families(study, control_codes)]
    if not families:
        raise InputError(
            f"{format_setting('negative_controls')} needs adjusted risks or an index study, and this run has "
            "neither. `caretrail check` says why risks are not adjusted."
        )
    outputs = [calibrate_family(family, study.context.settings.fdr) for family in families]
    frames = [rows for _, rows in outputs if rows is not None]
    tables = build_table(schema.EMPIRICAL_NULL, [null_row for null_row, _ in outputs])
    return tables | build_table(schema.CALIBRATED_RATIOS, pd.concat(frames) if frames else [])
