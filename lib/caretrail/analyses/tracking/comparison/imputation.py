"""Copy-mean imputation (Genolini et al. 2013), as in the R package longitudinalData."""

import numpy as np

from caretrail.arrays import Array


class CopyMeanImputer:
    """Imputes [patient, time] arrays that share the mask `is_missing`, such as the counts of each drug."""

    def __init__(self, is_missing: Array) -> None:
        self.is_observed = ~is_missing
        self.patient, self.time = np.nonzero(is_missing & self.is_observed.any(axis=1, keepdims=True))
        times = np.arange(is_missing.shape[1])
        before = np.maximum.accumulate(np.where(is_missing, -1, times), axis=1)[self.patient, self.time]
        after = np.minimum.accumulate(np.where(is_missing, len(times), times)[:, ::-1], axis=1)
        after = after[:, ::-1][self.patient, self.time]
        # A gap at either end of a series uses its one neighbouring observation for both sides.
        self.time_before = np.where(before < 0, after, before)
        self.time_after = np.where(after == len(times), before, after)
        spans = self.time_after - self.time_before
        self.fraction = (self.time - self.time_before) / np.where(spans, spans, np.inf)

    def impute_values(self, values: Array, *, is_bounded: bool = True) -> Array:
        """Fill each gap with the mean at its time, plus the patient's interpolated deviation from the mean.

        `is_bounded` clips to the observed range. A patient without observations stays missing.
        """
        imputed = values.copy()
        if len(self.time):
            counts = self.is_observed.sum(axis=0)
            totals = np.where(self.is_observed, values, 0).sum(axis=0)
            times = np.flatnonzero(counts)
            means = np.interp(np.arange(len(counts)), times, totals[times] / counts[times])
            before = values[self.patient, self.time_before] - means[self.time_before]
            after = values[self.patient, self.time_after] - means[self.time_after]
            estimates = means[self.time] + before + (after - before) * self.fraction
            if is_bounded:
                observed = values[self.is_observed]
                estimates = estimates.clip(observed.min(), observed.max())
            imputed[self.patient, self.time] = estimates
        return imputed
