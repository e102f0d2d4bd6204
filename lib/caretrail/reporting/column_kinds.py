"""The kinds of value that a report may contain, and how each is released."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd

from caretrail.arrays import Array
from caretrail.reporting.disclosure import DisclosurePolicy

WITHHELD = "withheld"
_MIN_THREE_DIGIT_COUNT = 100  # below it, a third digit of a confidence interval would resolve single events
_MIN_LOG10_P = -20
_P_VALUE_BANDS = np.array([0.001, 0.01, 0.05, 1])


class ReleasedColumn(NamedTuple):
    """`values` is NaN where a number is redacted, withheld or null. `text` is "" only where it is null."""

    values: Array
    text: Array


class ColumnKind(ABC):
    figure_note: ClassVar[str] = ""
    """Follows the disclosure rule under a figure of this kind."""

    @abstractmethod
    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        """Release the column `name` of the exact `rows`."""


def _map_distinct(function: Callable[..., object], values: Array) -> Array:
    """Apply `function` once to each distinct value, and to None for a null one. Return an object array."""
    codes, distinct = pd.factorize(values)
    return np.array([*map(function, distinct.tolist()), function(None)], object)[codes]


def _format_numbers(values: Array, decimals: Array, suffix: str = "") -> Array:
    def format_number(key: complex | None) -> str:
        if key is None:
            return ""
        text = f"{key.real:,.{int(key.imag)}f}"
        return text.replace("-", "−").replace("inf", "∞") + suffix

    return _map_distinct(format_number, values + 1j * np.maximum(decimals, 0))


def _count_decimals(values: Array, digits: Array | int) -> Array:
    """Return the decimal places that give `digits` significant digits."""
    magnitudes = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    return np.minimum(digits - 1 - np.floor(np.log10(magnitudes)), 12)


def _round_to_decimals(values: Array, decimals: Array) -> Array:
    scale = 10.0 ** np.abs(decimals)  # a negative power of 10 is inexact
    return np.where(decimals < 0, np.rint(values / scale) * scale, np.rint(values * scale) / scale) + 0.0


def _get_numbers(rows: pd.DataFrame, name: str) -> Array:
    return rows[name].to_numpy(float, na_value=np.nan)


@dataclass(frozen=True)
class Label(ColumnKind):
    """Text, a verdict, an identifier, a setting, or a number of findings. It is released unchanged.

    A label from the input needs a required `Count` in its row, or `DisclosurePolicy.pool_rare_labels`.
    """

    format_spec: str = ""

    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        is_null = rows[name].isna().to_numpy()
        values = np.where(is_null, np.array(None), rows[name].to_numpy(object))
        if pd.api.types.infer_dtype(values) == "string":
            return ReleasedColumn(values, np.where(is_null, "", values))
        text = _map_distinct(lambda value: "" if value is None else format(value, self.format_spec), values)
        return ReleasedColumn(values, text)


@dataclass(frozen=True)
class Count(ColumnKind):
    """A number of patients or of their records. If `is_required`, a row is omitted where it is redacted."""

    is_required: bool = False

    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        exact = _get_numbers(rows, name)
        rounded = policy.round_counts(exact)
        text = _format_numbers(rounded, np.zeros(len(rows)))
        text[np.isnan(rounded) & ~np.isnan(exact)] = policy.redaction_text
        return ReleasedColumn(rounded, text)


class Estimate(ColumnKind):
    """A statistic, withheld where any of the `Count` columns named in `basis` is redacted.

    It has two significant digits, or three if it is at least 1 and each of those counts is at least 100.
    `digits` or `decimals` fixes the precision instead, for a measurement or a score from which no count
    follows. A function of counts alone, such as an odds ratio, must be computed from the rounded counts.
    """

    figure_note = "Estimates from fewer are withheld."
    suffix: ClassVar[str] = ""

    def __init__(self, *basis: str, digits: int | None = None, decimals: int | None = None) -> None:
        self.basis = basis
        self._digits = digits
        self._decimals = decimals

    def compute_values(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> Array:
        return _get_numbers(rows, name)

    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        min_counts = np.full(len(rows), np.inf)
        for count_name in self.basis if policy.is_active else ():
            min_counts = np.fmin(min_counts, _get_numbers(rows, count_name))
        exact = self.compute_values(name, rows, policy)
        values, text = self.round_values(exact, np.nan_to_num(policy.round_counts(min_counts)), policy)
        is_withheld = min_counts < policy.min_count
        text[is_withheld] = WITHHELD
        return ReleasedColumn(np.where(is_withheld, np.nan, values if policy.is_active else exact), text)

    def round_values(self, exact: Array, min_counts: Array, policy: DisclosurePolicy) -> ReleasedColumn:
        if self._decimals is None:
            digits = self._digits or np.where(min_counts < _MIN_THREE_DIGIT_COUNT, 2, 3)

            def count_decimals(numbers: Array) -> Array:
                return _count_decimals(numbers, self._digits or np.where(abs(numbers) < 1, 2, digits))

            values = _round_to_decimals(exact, count_decimals(exact))
            decimals = count_decimals(values)  # 9.96 has become 10
        else:
            decimals = np.full(len(exact), self._decimals)
            values = _round_to_decimals(exact, decimals)
        return ReleasedColumn(values, _format_numbers(values, decimals, self.suffix))


class Percentage(Estimate):
    """100 times the rounded `count` over the rounded `total`. The exact rows do not have this column."""

    figure_note = "Percentages are of the rounded counts."
    suffix = "%"

    def __init__(self, count: str, total: str) -> None:
        super().__init__(count, total)

    def compute_values(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> Array:
        count, total = (policy.round_counts(_get_numbers(rows, column)) for column in self.basis)
        return 100 * count / np.where(total > 0, total, np.nan)


class Rate(Estimate):
    """The rounded `count` per `scale` units of time. The exact rows have the time under the rate's name."""

    figure_note = "Rates are of the rounded counts."

    def __init__(self, count: str, scale: float = 1) -> None:
        super().__init__(count)
        self._scale = scale

    def compute_values(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> Array:
        time = _get_numbers(rows, name)
        count = policy.round_counts(_get_numbers(rows, self.basis[0]))
        return self._scale * count / np.where(time > 0, time, np.nan)


class RatioLimit(Estimate):
    """A confidence limit of the ratio in the column `ratio`, which compares two counts of events.

    The interval's width on the log scale is nearly proportional to sqrt(1/a + 1/b), so even two digits would
    give a small count back. Below 100 events, it is rescaled to the width that the rounded counts give.
    """

    def __init__(self, ratio: str, *event_counts: str) -> None:
        super().__init__(*event_counts)
        self._ratio = ratio

    def compute_values(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> Array:
        exact = np.array([_get_numbers(rows, column) for column in self.basis])
        rounded = policy.round_counts(exact)
        ratio = _get_numbers(rows, self._ratio)
        limit = _get_numbers(rows, name)
        with np.errstate(divide="ignore", invalid="ignore"):
            scale = np.sqrt((1 / rounded).sum(axis=0) / (1 / exact).sum(axis=0))
            is_rescaled = policy.is_active & (rounded.min(axis=0) < _MIN_THREE_DIGIT_COUNT)
            return np.where(is_rescaled, ratio * (limit / ratio) ** scale, limit)


class PValue(Estimate):
    """A p-value or q-value, or its logarithm if `is_log10`, with one significant digit and at least 1e-20.

    With its ratio, one digit would give a small count of events back. So if `is_banded`, a value that rests
    on a count under 100 is rounded up to 0.001, 0.01, 0.05 or 1.
    """

    def __init__(self, *basis: str, is_log10: bool = False, is_banded: bool = False) -> None:
        super().__init__(*basis)
        self._is_log10 = is_log10
        self._is_banded = is_banded

    def round_values(self, exact: Array, min_counts: Array, policy: DisclosurePolicy) -> ReleasedColumn:
        floor = 10.0 ** (_MIN_LOG10_P if policy.is_active else -300)
        p_values = np.maximum(10.0**exact if self._is_log10 else exact, floor)
        is_banded = self._is_banded & (min_counts < _MIN_THREE_DIGIT_COUNT) & ~np.isnan(p_values)
        p_values[is_banded] = _P_VALUE_BANDS[np.searchsorted(_P_VALUE_BANDS[:-1], p_values[is_banded])]
        text = _map_distinct(lambda p_value: "nan" if p_value is None else f"{p_value:.1g}", p_values)
        values = text.astype(float)
        is_bound = is_banded | (values <= floor)
        text[is_bound] = "≤" + text[is_bound]
        text[is_banded & (values == 1)] = f">{_P_VALUE_BANDS[-2]}"
        text[np.isnan(values)] = ""
        return ReleasedColumn(np.log10(values).round(3) if self._is_log10 else values, text)


LABEL = Label()
FINDING_COUNT = Label(",")
"""A number of pairs, trajectories, clusters or other things that are not patients or their records."""
COUNT = Count()
REQUIRED_COUNT = Count(is_required=True)
