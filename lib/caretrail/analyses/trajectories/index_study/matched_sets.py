"""Draw the matched sets of one shard, which has every candidate of its cells."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.trajectories.cohort.vectors import to_offsets
from caretrail.analyses.trajectories.index_study.candidates import MatchingRules
from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.parsers.follow_up import INFINITE_DAY
from caretrail.kernels.matched_sets import sample_risk_sets
from caretrail.stats.splitmix import mix_bits

_RANDOM_STREAM = 1  # distinguishes these draws from those of `random_draws` with the same seed


class MatchedSets(NamedTuple):
    """Sets in the layout of `kernels.matched_sets`, sorted by cell. From `patients` on, arrays are by member.

    `prior_days` is the continuous observation before the index date. `stops` is the day after follow-up for
    diagnoses, and `death_stops` that for death. `is_censored` if the member's own index diagnosis ended it.
    """

    offsets: Array
    days: Array
    strata: Array
    cells: Array
    patients: Array
    prior_days: Array
    stops: Array
    death_stops: Array
    is_censored: Array

    def repeat_by_member(self, set_values: Array) -> Array:
        return np.repeat(set_values, np.diff(self.offsets))

    @property
    def arms(self) -> Array:
        """0 for each index patient, and 1 for each comparator."""
        arms = np.ones(len(self.patients), np.int64)
        arms[self.offsets[:-1]] = 0
        return arms


def _draw_uniform_samples(id_hashes: Array, rules: MatchingRules) -> Array:
    seeds = np.random.SeedSequence([rules.cohort.seed, _RANDOM_STREAM])
    words = mix_bits(id_hashes[:, None] + seeds.generate_state(rules.comparator_count, np.uint64))
    return (words >> np.uint64(12)) / (1 << 52)


def _find_censoring_days(index_days: Array, rules: MatchingRules) -> Array:
    """Return the first day on which a later index patient's diagnoses no longer count as a comparator's.

    The index day itself counts: otherwise comparators alone would lose every visit with an index code. A
    coarse period does not, since part of it follows the index diagnosis.
    """
    resolution = rules.cohort.follow_up.resolution
    return resolution.get_period_bounds(index_days)[0] if resolution.months else index_days + 1


def draw_matched_sets(candidates: ArrayDict, ids: pa.Array, rules: MatchingRules) -> MatchedSets:
    """Match each index patient with candidates of their cell who are eligible and undiagnosed on that day."""
    cells = np.unique(candidates["cells"], return_inverse=True)[1]
    # The draws depend on the order of the periods, so it must not be that in which the fragments arrived.
    id_ranks = pc.rank(ids).to_numpy()
    patients = np.repeat(np.arange(len(ids)), candidates["period_counts"])
    order = np.argsort(id_ranks[patients], kind="stable")
    patients = patients[order]
    starts = candidates["period_starts"][order]
    stops = candidates["period_stops"][order]
    index_days = candidates["index_days"][patients]
    cell_offsets = cells[patients] * 4 * INFINITE_DAY  # gives each cell a separate range of one time axis

    index_periods = np.flatnonzero((starts <= index_days) & (index_days < stops))
    index_periods = index_periods[np.argsort((cell_offsets + index_days)[index_periods], kind="stable")]
    free_periods = np.flatnonzero(starts < index_days)
    free_starts = (cell_offsets + starts)[free_periods]
    free_stops = (cell_offsets + np.minimum(stops, index_days))[free_periods]
    samples = sample_risk_sets(
        free_starts,
        free_stops,
        np.argsort(free_starts, kind="stable"),
        np.argsort(free_stops, kind="stable"),
        (cell_offsets + index_days)[index_periods],
        _draw_uniform_samples(candidates["id_hashes"][patients[index_periods]], rules),
    )
    set_periods = np.column_stack([index_periods, np.append(free_periods, -1)[samples]])[samples[:, 0] >= 0]
    index_periods = set_periods[:, 0]
    sizes = (set_periods >= 0).sum(axis=1)
    member_periods = set_periods[set_periods >= 0]

    member_days = np.repeat(index_days[index_periods], sizes)
    member_index_days = index_days[member_periods]
    member_rows = order[member_periods]
    max_stops = member_days + rules.max_follow_up_days + 1
    member_stops = np.minimum(candidates["enrolment_stops"][member_rows], max_stops)
    censoring_days = _find_censoring_days(member_index_days, rules)
    is_censored = (member_index_days > member_days) & (censoring_days <= member_stops)
    member_stops = np.where(is_censored, censoring_days, member_stops)
    # A death on the day of the index diagnosis counts once, in the index arm.
    death_stops = np.minimum(member_stops, np.where(is_censored, member_index_days, INFINITE_DAY))
    first_day, stop_day = rules.death_span
    death_stops = np.where(member_days < first_day, member_days, np.minimum(death_stops, stop_day))
    return MatchedSets(
        offsets=to_offsets(sizes),
        days=index_days[index_periods],
        strata=candidates["strata"][patients[index_periods]].astype(np.int64),
        cells=cells[patients[index_periods]],
        patients=patients[member_periods],
        prior_days=member_days - candidates["enrolment_starts"][member_rows],
        stops=member_stops.astype(np.int32),
        death_stops=death_stops.astype(np.int32),
        is_censored=is_censored,
    )
