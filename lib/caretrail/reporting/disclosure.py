"""The disclosure rule: redact counts of 0 to 7, and round every other count to the nearest 5.

A released count thus stands for at least five consecutive integers, and the difference of two for at least
nine. Zero is redacted too, so that a redacted cell does not prove that a patient exists.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from caretrail.arrays import Array

ROUNDING_BASE = 5
_MIN_RELEASED_COUNT = 8


@dataclass(frozen=True)
class DisclosurePolicy:
    """The rule under the setting `small_count`. A value of 1 releases exact counts."""

    small_count: int

    @property
    def is_active(self) -> bool:
        return self.small_count > 1

    @property
    def min_count(self) -> int:
        """The size of the smallest group that a report may name or describe.

        It is the lower edge of a rounding interval. Otherwise, with `small_count=12`, 10 would mean 12.
        """
        if not self.is_active:
            return 1
        floor = max(self.small_count, _MIN_RELEASED_COUNT)
        return floor + (_MIN_RELEASED_COUNT - floor) % ROUNDING_BASE

    @property
    def redaction_text(self) -> str:
        return f"<{self.min_count}"

    def round_counts(self, counts: ArrayLike) -> Array:
        """Return the released counts as floats, with NaN for redacted ones."""
        exact = np.asarray(counts, float)
        if not self.is_active:
            return exact
        return np.where(exact < self.min_count, np.nan, np.rint(exact / ROUNDING_BASE) * ROUNDING_BASE)

    def format_count(self, count: float) -> str:
        """Release one count as text, such as "1,205" or "<8". A rounded count is left unchanged."""
        rounded = self.round_counts(count)
        return self.redaction_text if np.isnan(rounded) else f"{rounded:,.0f}"

    def sum_counts(self, counts: ArrayLike) -> int:
        """Sum the rounded `counts`. The redacted ones are pooled, and add 0 if their sum is redacted too."""
        exact = np.asarray(counts, float)
        rounded = self.round_counts(exact)
        return int(np.nansum([*rounded, self.round_counts(exact[np.isnan(rounded)].sum())]))

    def pool_rare_labels(self, counts: "pd.Series[int]", pool_label: str) -> "pd.Series[int]":
        """Replace the labels with redacted counts by `pool_label`, which is present even if it has none."""
        if not self.is_active:
            return counts
        is_rare = counts < self.min_count
        return pd.concat([counts[~is_rare], pd.Series({pool_label: counts[is_rare].sum()})])

    def describe_rule(self) -> str:
        if not self.is_active:
            return "Counts are exact."
        return f"Counts under {self.min_count} are redacted, and others are rounded to the nearest 5."
