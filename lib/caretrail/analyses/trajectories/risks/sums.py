"""Mantel-Haenszel sums of many pairs at once, over the cells that one shard owns."""

from typing import NamedTuple

import numpy as np

from caretrail.analyses.trajectories.cohort.vectors import to_offsets
from caretrail.analyses.trajectories.risks.design import Estimator
from caretrail.analyses.trajectories.risks.population import SEX_COUNT
from caretrail.analyses.trajectories.risks.risk_set import RiskSet
from caretrail.analyses.trajectories.risks.segments import Calendar, RaggedTicks, iter_segments
from caretrail.arrays import Array
from caretrail.ingest.parsers.follow_up import INFINITE_DAY
from caretrail.ingest.parsers.periods import Periods
from caretrail.kernels.person_time import COUNT_SUMS, WEIGHTED_SUMS, accumulate_cells
from caretrail.stats.factorize import factorize_rows

SUM_COUNT = len(COUNT_SUMS) + len(WEIGHTED_SUMS)


class PairList(NamedTuple):
    """The pairs to estimate, in order of outcome, as `accumulate_cells` takes them."""

    index_matrix: Array
    offsets: Array
    exposures: Array

    @classmethod
    def from_mask(cls, is_listed: Array) -> "PairList":
        """Build from `is_listed[outcome, exposure]`. The pairs are in the order of `np.nonzero`."""
        outcomes, exposures = np.nonzero(is_listed)
        index_matrix = np.full(is_listed.shape, -1, np.int32)
        index_matrix[outcomes, exposures] = np.arange(len(outcomes))
        return cls(index_matrix, to_offsets(is_listed.sum(axis=1)), exposures.astype(np.uint32))


def _index_covariate_groups(covariates: Array) -> Array:
    """Number the combinations of levels that occur."""
    return factorize_rows(covariates.T, len(covariates), sort=True)[0]


def select_time_at_risk(risk_set: RiskSet, estimator: Estimator) -> tuple[Periods, Array]:
    """Return the periods that the estimator uses, and the group of each, which is part of its cells."""
    periods = risk_set.periods
    groups = risk_set.gap_bands.astype(np.int64) * SEX_COUNT + risk_set.sexes[periods.patient]
    if estimator.by_covariates:
        groups += _index_covariate_groups(risk_set.covariates)[periods.patient] * (groups.max(initial=0) + 1)
    if estimator.from_first_disease:
        first_ticks = np.append(risk_set.disease_ticks, 0)[to_offsets(risk_set.disease_counts)[:-1]]
        first_ticks[risk_set.disease_counts == 0] = INFINITE_DAY
        periods = periods._replace(start=np.maximum(periods.start, first_ticks[periods.patient]))
    if estimator.until_last_record:
        periods = periods._replace(stop=np.minimum(periods.stop, risk_set.last_ticks[periods.patient]))
    has_time = periods.start < periods.stop
    return periods.select_rows(has_time), groups[has_time]


def _sort_by_cell(segments: Array, cells: Array) -> tuple[Array, Array]:
    """Return the sorted segments, and the offsets of the occupied cells."""
    keys = cells.astype(np.min_scalar_type(cells.max()))
    order = np.argsort(keys, kind="stable")  # a radix sort, up to 16 bits
    sorted_keys = keys[order]
    boundaries = np.flatnonzero(sorted_keys[1:] != sorted_keys[:-1]) + 1
    return segments.take(order, axis=0), np.concatenate([[0], boundaries, [len(keys)]])


def compute_sums(
    risk_set: RiskSet,
    pairs: PairList,
    estimator: Estimator,
    lags: tuple[int, int],
    calendar: Calendar,
    owns_unit: Array,
) -> Array:
    """Return the integer sums as `[sum, pair]`, over the units for which `owns_unit` is true.

    `lags` are the minimum and maximum number of ticks after the exposure at which a patient is exposed.
    """
    sums = np.zeros((SUM_COUNT, len(pairs.exposures)), np.int64)
    codes = risk_set.codes.astype(np.uint32)
    histories = RaggedTicks(to_offsets(risk_set.history_lengths), risk_set.ticks)
    diseases = (
        RaggedTicks(to_offsets(risk_set.disease_counts), risk_set.disease_ticks)
        if estimator.by_disease_count
        else None
    )
    unexposed_lag = 0 if estimator.drops_exposure_period else calendar.resolution.period_ticks
    periods, groups = select_time_at_risk(risk_set, estimator)
    for batch in iter_segments(
        periods,
        groups,
        risk_set.births,
        calendar,
        histories=histories,
        diseases=diseases,
        owns_unit=owns_unit,
    ):
        segments, cell_offsets = _sort_by_cell(*batch)
        accumulate_cells(
            codes,
            risk_set.ticks,
            segments,
            cell_offsets,
            *pairs,
            unexposed_lag,
            *lags,
            estimator.has_totals,
            sums,
        )
    return sums
