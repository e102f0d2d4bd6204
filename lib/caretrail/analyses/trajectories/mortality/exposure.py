"""When a diagnosis starts to count, and which follow-up the hazard ratios and the curves use."""

from dataclasses import dataclass

import numpy as np

from caretrail.analyses.trajectories.clustering.mortality import clip_follow_up
from caretrail.analyses.trajectories.cohort.vectors import GapLimits
from caretrail.arrays import Array, ArrayDict
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.parsers.periods import Periods


@dataclass(frozen=True)
class ExposureRules:
    """`death_span` has the first day with recorded deaths, and the day after the last."""

    gaps: GapLimits
    resolution: DateResolution
    lag_days: int
    death_span: tuple[int, int]
    needs_birth: bool

    def apply_lag(self, days: Array) -> Array:
        """Return the day `lag_days` after the last day that each date can represent."""
        return self.resolution.get_period_bounds(days)[1] - 1 + self.lag_days

    def select_follow_up(self, arrays: ArrayDict) -> tuple[Periods, Array]:
        """Return the periods at risk of a partition of histories, and whether each ends in death.

        Entry is lagged too. Otherwise a diagnosis made at death could bring a patient into the cohort.
        """
        patients = arrays["period_patients"]
        is_first = np.diff(patients, prepend=-1) != 0
        start_days = np.full(len(arrays["strata"]), self.death_span[0])
        entry_days = self.apply_lag(arrays["period_starts"][is_first])
        start_days[patients[is_first]] = np.maximum(entry_days, self.death_span[0])
        return clip_follow_up(arrays, start_days, self.death_span[1], needs_birth=self.needs_birth)

    def build_histories(self, offsets: Array, codes: Array, days: Array, strata: Array) -> tuple[Array, ...]:
        """Return the `histories` of `kernels.hazards`."""
        onset_days = self.apply_lag(days).astype(np.int32)
        return offsets, codes, onset_days, *self.gaps.find_successor_ranges(offsets, days), strata
