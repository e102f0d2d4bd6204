"""Mantel-Haenszel hazard ratios of death, in cells of sex, birth cohort, covariates and calendar year.

Birth cohort and year together fix the age band, and a patient never changes birth cohort. So each history
goes to one shard. A second ratio also stratifies by the number of diseases so far, against shared frailty.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from caretrail.analyses.trajectories.cohort.histories import build_histories
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.cohort.vectors import expand_ranges, to_offsets
from caretrail.analyses.trajectories.mortality.exposure import ExposureRules
from caretrail.analyses.trajectories.mortality.subjects import StateQuery, build_comparisons
from caretrail.analyses.trajectories.risks.design import MIN_COUNTED_DISEASES
from caretrail.analyses.trajectories.risks.estimates import compute_estimates
from caretrail.analyses.trajectories.risks.population import SEX_COUNT
from caretrail.analyses.trajectories.risks.segments import Births, Calendar
from caretrail.analyses.trajectories.study import Study
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import Partition, PartitionStore
from caretrail.execution.thresholds import Workload
from caretrail.ingest.encoding import unpack_ids
from caretrail.ingest.parsers.covariates import decode_covariates
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.kernels.hazards import accumulate_death_cells, split_periods
from caretrail.kernels.person_time import COUNT_SUMS, WEIGHTED_SUMS
from caretrail.stats.factorize import factorize_rows
from caretrail.stats.multiplicity import compute_log10_q

_BIRTH_COHORT_YEARS = 5
_BYTES_PER_ENTRY = 100  # in a shard, with its copies in transit and its share of the patient's fields
_BATCH_SUBJECT_YEARS = 200_000  # bounds the kernel's cells, which are by state, band and year
_COUNT_BAND_STARTS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 35, 42, 50, 60, 75)


def _create_sums(comparison_count: int) -> Array:
    return np.zeros((2, len(COUNT_SUMS) + len(WEIGHTED_SUMS), comparison_count), np.int64)


def _build_covariate_histories(
    arrays: ArrayDict, rules: CohortRules, roles: tuple[str, ...]
) -> Iterator[Partition]:
    covariates, _ = decode_covariates(arrays, rules.lookups, roles)
    for histories, _ in build_histories(arrays, rules):
        members = pc.index_in(unpack_ids(histories), unpack_ids(arrays)).to_numpy()
        yield Partition(histories | {"covariates": covariates[members]}, {})


def _load_histories(study: Study) -> PartitionStore:
    """Return the cohort's histories. With covariates, which those lack, they are built again."""
    roles = tuple(study.registry.mappings.covariates)
    if not roles:
        return study.cohort.histories
    rules = replace(study.cohort.rules, needs_code_counts=False)
    backend = study.context.executor.select_backend(Workload.DIAGNOSES, study.registry.event_count)
    build = partial(_build_covariate_histories, rules=rules, roles=roles)
    return backend.map_partitions(study.registry.partitions, build)


def _route_patients(
    arrays: ArrayDict, rules: ExposureRules, shard_count: int
) -> Iterator[tuple[int, ArrayDict]]:
    periods, ends_in_death = rules.select_follow_up(arrays)
    strata = arrays["strata"]
    period_counts = np.bincount(periods.patient, minlength=len(strata))
    history_lengths = np.diff(arrays["offsets"])
    birth_cohorts = Births.from_days(arrays["birth"]).year // _BIRTH_COHORT_YEARS
    covariates = arrays.get("covariates", np.zeros((len(strata), 0), np.int16))
    group_keys = np.column_stack([strata, birth_cohorts, arrays["sex"] % SEX_COUNT, covariates])
    shards = np.where(period_counts > 0, group_keys.sum(axis=1) % shard_count, -1)
    for shard in np.unique(shards[shards >= 0]).tolist():
        patients = np.flatnonzero(shards == shard)
        entries = expand_ranges(arrays["offsets"][patients], history_lengths[patients])
        period_mask = shards[periods.patient] == shard
        fragment = {
            "group_keys": group_keys[patients],
            "history_lengths": history_lengths[patients],
            "codes": arrays["codes"][entries],
            "days": arrays["days"][entries],
            "period_counts": period_counts[patients],
            "starts": periods.start[period_mask].astype(np.int32),
            "stops": periods.stop[period_mask].astype(np.int32),
            "ends_in_death": ends_in_death[period_mask],
        }
        yield shard, fragment


def _iter_batch_sums(
    arrays: ArrayDict, rules: ExposureRules, batches: list[StateQuery], year_starts: Array
) -> Iterator[Array]:
    """Yield each batch's sums over the calendar years of `year_starts`."""
    group_keys = arrays["group_keys"]
    groups, _ = factorize_rows(group_keys.T, len(group_keys), sort=True)
    patients = np.argsort(groups, kind="stable")
    group_offsets = to_offsets(np.bincount(groups))
    offsets = to_offsets(arrays["history_lengths"])
    histories = rules.build_histories(
        offsets, arrays["codes"], arrays["days"], group_keys[:, 0].astype(np.int16)
    )
    starts, stops = (arrays[name].clip(*year_starts[[0, -1]].tolist()) for name in ("starts", "stops"))
    periods = (to_offsets(arrays["period_counts"]), starts, stops, arrays["ends_in_death"])
    band_by_count = np.searchsorted(
        _COUNT_BAND_STARTS, np.arange(arrays["history_lengths"].max() + 1), "right"
    )
    follow_up = split_periods(offsets, histories[2], periods, band_by_count)
    for trie, states in batches:
        sums = _create_sums(len(states))
        accumulate_death_cells(patients, group_offsets, histories, follow_up, year_starts, trie, states, sums)
        yield sums


def _sum_shard(
    _shard: int, fragments: list[ArrayDict], rules: ExposureRules, batches: list[StateQuery]
) -> Partition:
    arrays = {name: np.concatenate([fragment[name] for fragment in fragments]) for name in fragments[0]}
    death_days = arrays["stops"][arrays["ends_in_death"]] - 1
    if not len(death_days):
        return Partition({}, {})
    # Years without a death add nothing to the sums.
    calendar = Calendar.from_span((death_days.min(), death_days.max()), DateResolution())
    sums = np.concatenate(list(_iter_batch_sums(arrays, rules, batches, calendar.year_start_days)), axis=2)
    start_day, stop_day = rules.death_span
    daily_deaths = np.bincount(death_days - start_day, minlength=stop_day - start_day)
    return Partition({}, {"sums": sums, "daily_deaths": daily_deaths})


def _compute_ratios(sums: Array, *, is_robust: bool) -> pd.DataFrame:
    estimates = compute_estimates(sums, is_robust=is_robust)
    product = estimates["numerator"] * estimates["denominator"]
    ratios = estimates[["lower", "upper", "log10_p"]].assign(
        deaths=estimates["exposed_events"],
        reference_deaths=estimates["unexposed_events"],
        hr=estimates["rr"].where(product > 0),
        se=np.sqrt(estimates["variance"] / product.where(product > 0)),
    )
    return ratios.assign(joint_log10_p=ratios["log10_p"].where(ratios["hr"] > 1, 0))


def _tabulate_ratios(rows: pd.DataFrame, sums: Array, fdr: float, *, counts_diseases: bool) -> pd.DataFrame:
    rows = rows.join(_compute_ratios(sums[0], is_robust=False))
    if counts_diseases:
        rows = rows.join(_compute_ratios(sums[1], is_robust=True).add_prefix("count_"))
        rows["joint_log10_p"] = np.maximum(rows["joint_log10_p"], rows["count_joint_log10_p"])
    families = rows.groupby(["stratum", "reference"])["joint_log10_p"]
    log10_q = families.transform(lambda log10_p: compute_log10_q(log10_p.to_numpy(), len(log10_p)))
    rows = rows.assign(log10_q=log10_q, raised=log10_q < np.log10(fdr))
    return rows.sort_values("reference", kind="stable")


def has_enough_diseases(study: Study) -> bool:
    """Return whether the cohort has enough diseases to compare patients with the same number of them."""
    return bool(study.cohort.prevalence.any(axis=0).sum() >= MIN_COUNTED_DISEASES)


def estimate_ratios(study: Study, subjects: pd.DataFrame, rules: ExposureRules) -> tuple[pd.DataFrame, Array]:
    """Return the rows of `mortality_ratios`, and the cohort's deaths on each day of `rules.death_span`."""
    batch_size = ceil(
        _BATCH_SUBJECT_YEARS / Calendar.from_span(rules.death_span, DateResolution()).year_count
    )
    batches = [
        build_comparisons(study, subjects[start : start + batch_size])
        for start in range(0, len(subjects), batch_size)
    ]
    rows = pd.concat([batch_rows for batch_rows, _ in batches], ignore_index=True)
    entry_count = int(study.cohort.prevalence.sum())
    backend = study.context.executor.select_backend(Workload.FIRST_DIAGNOSES, entry_count)
    shard_count = backend.get_task_count(
        min_count=ceil(_BYTES_PER_ENTRY * entry_count / backend.get_task_bytes())
    )
    shards = backend.shuffle(
        [_load_histories(study)],
        partial(_route_patients, rules=rules, shard_count=shard_count),
        partial(_sum_shard, rules=rules, batches=[query for _, query in batches]),
        shard_count,
    )
    totals = shards.sum_summaries()  # empty without a death
    sums = totals.get("sums", _create_sums(len(rows)))
    ratios = _tabulate_ratios(
        rows, sums, study.context.settings.fdr, counts_diseases=has_enough_diseases(study)
    )
    return ratios, totals.get("daily_deaths", np.zeros(1, np.int64))
