"""Table 1 by arm. Shards count each integer value, so that means are exact for any partitioning."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.cohort.vectors import expand_ranges, to_offsets
from caretrail.analyses.trajectories.cohort.years import has_calendar_dates
from caretrail.analyses.trajectories.index_study.candidates import MatchingRules
from caretrail.analyses.trajectories.index_study.matched_sets import MatchedSets
from caretrail.analyses.trajectories.index_study.patient_columns import MISSING, PatientColumn
from caretrail.analyses.trajectories.index_study.schema import BASELINE_DISEASE
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.partitions import PartitionStore
from caretrail.ingest.parsers.dates import DAYS_PER_YEAR
from caretrail.ingest.parsers.follow_up import get_calendar_year
from caretrail.ingest.parsers.labels import FEMALE
from caretrail.stats.sparse_counts import SparseCounts

_VALUE_LIMIT = 1 << 24
_MAX_YEAR_BANDS = 6
_Row = dict[str, object]


class Variable(IntEnum):
    """What is counted for each member. The patient columns are numbered after these."""

    SEX = 0
    AGE_DAYS = 1
    YEAR = 2
    PRIOR_DAYS = 3
    FOLLOW_UP_DAYS = 4
    DISEASE_COUNT = 5
    DISEASE = 6
    IS_FOLLOWED_FOR_DEATH = 7


def _get_key_shape(rules: MatchingRules) -> tuple[int, int, int, int]:
    return len(Variable) + len(rules.columns), rules.cohort.stratum_count, 2, _VALUE_LIMIT


def count_characteristics(sets: MatchedSets, candidates: ArrayDict, rules: MatchingRules) -> ArrayDict:
    """Count the members by variable, stratum, arm and value."""
    patients = sets.patients
    days = sets.repeat_by_member(sets.days).astype(np.int64)
    lengths = candidates["history_lengths"][patients]
    entries = expand_ranges(to_offsets(candidates["history_lengths"])[patients], lengths)
    entry_members = np.repeat(np.arange(len(patients)), lengths)
    is_baseline = candidates["days"][entries] <= days[entry_members]
    baseline_members = entry_members[is_baseline]
    values_by_variable: dict[int, Array] = {
        Variable.SEX: candidates["sexes"][patients],
        Variable.AGE_DAYS: days - candidates["birth_days"][patients],
        Variable.YEAR: get_calendar_year(days),
        Variable.PRIOR_DAYS: sets.prior_days,
        Variable.FOLLOW_UP_DAYS: sets.stops - 1 - days,
        Variable.DISEASE_COUNT: np.bincount(baseline_members, minlength=len(patients)),
        Variable.DISEASE: candidates["codes"][entries[is_baseline]],
        Variable.IS_FOLLOWED_FOR_DEATH: sets.death_stops > days,
    }
    for variable, column in enumerate(rules.columns, len(Variable)):
        values_by_variable[variable] = candidates[column.role][patients] - MISSING
    strata = sets.repeat_by_member(sets.strata)
    arms = sets.arms
    parts = []
    for variable, values in values_by_variable.items():
        members = baseline_members if variable == Variable.DISEASE else slice(None)
        indices = (variable, strata[members], arms[members], values.astype(np.int64))
        # Clipping affects only the ages in a registry without dates of birth, which are not tabulated.
        parts.append(SparseCounts.from_keys(np.ravel_multi_index(indices, _get_key_shape(rules), "clip")))
    return SparseCounts.from_parts(parts).to_arrays("characteristic")


class Histograms(NamedTuple):
    """The sum of `count_characteristics`, as parallel arrays."""

    variables: Array
    strata: Array
    arms: Array
    values: Array
    counts: Array

    @classmethod
    def from_shards(cls, shards: PartitionStore, rules: MatchingRules) -> Self:
        totals = SparseCounts.from_summaries(shards.iter_summaries(), "characteristic")
        variables, strata, arms, values = np.unravel_index(totals.keys, _get_key_shape(rules))
        return cls(variables, strata, arms, values, totals.counts)

    def select_strata(self, strata: list[int]) -> "Histograms":
        is_selected = np.isin(self.strata, strata)
        return Histograms(*(column[is_selected] for column in self))

    def count_values(self, variable: int, min_length: int = 0) -> Array:
        """Return the members as [value, arm]."""
        rows = self.variables == variable
        counts = np.zeros((max(min_length, self.values[rows].max(initial=0) + 1), 2), np.int64)
        np.add.at(counts, (self.values[rows], self.arms[rows]), self.counts[rows])
        return counts

    @property
    def arm_sizes(self) -> Array:
        return self.count_values(Variable.SEX).sum(axis=0)


def compute_smd(means: Array, variances: Array) -> Array:
    """Return the standardised difference of [arm, ...] arrays. It is 0 for two equal constants."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(means[0] == means[1], 0, (means[0] - means[1]) / np.sqrt(variances.mean(axis=0)))


def _build_row(name: str, kind: str, level: str | None, counts: Array) -> _Row:
    row: _Row = {"characteristic": name, "kind": kind, "level": level}
    return row | {"index_patients": counts[0], "comparators": counts[1]}


def _build_share_row(name: str, kind: str, level: str | None, counts: Array, sizes: Array) -> _Row:
    shares = counts / sizes
    smd = float(compute_smd(shares, shares * (1 - shares)))
    statistics: _Row = {"index_mean": shares[0], "comparator_mean": shares[1], "smd": smd}
    return _build_row(name, kind, level, counts) | statistics


def _build_mean_row(name: str, counts: Array, values: Array) -> _Row:
    """Describe `values`, whose frequencies are the [value, arm] `counts`."""
    sizes = counts.sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = (values[:, None] * (counts / sizes)).sum(axis=0)
        variances = ((values[:, None] - means) ** 2 * counts).sum(axis=0) / (sizes - 1)
    means = np.where(sizes > 0, means, np.nan)
    return _build_row(name, "mean", None, sizes) | {
        "index_mean": means[0],
        "comparator_mean": means[1],
        "index_sd": np.sqrt(variances[0]),
        "comparator_sd": np.sqrt(variances[1]),
        "smd": float(compute_smd(means, variances)),
    }


def _iter_column_rows(column: PatientColumn, counts: Array) -> Iterator[_Row]:
    """`counts` has the missing values first."""
    if column.is_numeric:
        yield _build_mean_row(column.name, counts[1:], column.values)
        return
    for level, level_counts in zip([None, *column.values.tolist()], counts, strict=True):
        if level_counts.any():
            yield _build_share_row(column.name, "level", level, level_counts, counts.sum(axis=0))


def _iter_year_rows(counts: Array, span: tuple[int, int]) -> Iterator[_Row]:
    """Count the index dates by year or, if the registry's `span` is long, by band of years."""
    span_years = (span[1] - span[0]) / DAYS_PER_YEAR
    band_years = next((width for width in (1, 5) if span_years <= _MAX_YEAR_BANDS * width), 10)
    for first_year in range(0, len(counts), band_years):
        band_counts = counts[first_year : first_year + band_years].sum(axis=0)
        if band_counts.any():
            level = f"{first_year} to {first_year + band_years - 1}" if band_years > 1 else str(first_year)
            yield _build_share_row("Calendar year", "level", level, band_counts, counts.sum(axis=0))


def _iter_rows(histograms: Histograms, rules: MatchingRules, codes: Array) -> Iterator[_Row]:
    sizes = histograms.arm_sizes
    yield _build_row("Patients", "size", None, sizes)
    if rules.cohort.lookups["sex"].any():
        women = histograms.count_values(Variable.SEX, FEMALE + 1)[FEMALE]
        yield _build_share_row("Women", "share", None, women, sizes)
    has_births = "birth_date" in rules.cohort.follow_up.known_roles
    for name, variable, divisor, is_known in (
        ("Age, in years", Variable.AGE_DAYS, DAYS_PER_YEAR, has_births),
        ("Years of prior observation", Variable.PRIOR_DAYS, DAYS_PER_YEAR, True),
        ("Years of follow-up", Variable.FOLLOW_UP_DAYS, DAYS_PER_YEAR, True),
        ("Other diseases at baseline", Variable.DISEASE_COUNT, 1, True),
    ):
        if is_known:
            counts = histograms.count_values(variable)
            yield _build_mean_row(name, counts, np.arange(len(counts)) / divisor)
    if has_calendar_dates(rules.cohort):
        yield from _iter_year_rows(histograms.count_values(Variable.YEAR), rules.cohort.follow_up.span)
    for number, column in enumerate(rules.columns, len(Variable)):
        yield from _iter_column_rows(column, histograms.count_values(number, len(column.values) + 1))
    disease_counts = histograms.count_values(Variable.DISEASE)
    for code in np.argsort(-disease_counts[:, 0], kind="stable"):
        if disease_counts[code].any():
            yield _build_share_row(BASELINE_DISEASE, "disease", codes[code], disease_counts[code], sizes)


def tabulate_characteristics(
    histograms: dict[str, Histograms], rules: MatchingRules, codes: Array
) -> pd.DataFrame:
    """Return the rows of `index_characteristics`. `histograms` is by stratum name."""
    return pd.DataFrame(
        {"stratum": stratum, **row}
        for stratum, stratum_histograms in histograms.items()
        for row in _iter_rows(stratum_histograms, rules, codes)
    )
