"""The declared kind of each released column, by table."""

import numpy as np
import pandas as pd

from caretrail.analyses.seasonal.periods import SEASONS
from caretrail.reporting.column_kinds import (
    COUNT,
    FINDING_COUNT,
    LABEL,
    REQUIRED_COUNT,
    ColumnKind,
    Count,
    Estimate,
    Label,
    PValue,
    RatioLimit,
    ReleasedColumn,
)
from caretrail.reporting.disclosure import DisclosurePolicy

Kinds = dict[str, ColumnKind]
_MIN_PRECISE_CASES = 1000
_MIN_PRECISE_DECIMALS = 3
_MAX_PRECISE_DECIMALS = 6


class _PeriodCount(Count):
    """A number of periods in a cluster. It is exact if `minimum`, their smallest count, is not redacted."""

    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        is_dense = rows["minimum"].to_numpy(float) >= policy.min_count
        exact = super().release(name, rows, DisclosurePolicy(1))
        rounded = super().release(name, rows, policy)
        return ReleasedColumn(*(np.where(is_dense, *pair) for pair in zip(exact, rounded, strict=True)))


class _RelativeRisk(RatioLimit):
    """`rr` or one of its limits. From 1,000 cases, it has the decimals of two digits of the half-width.

    Three significant digits would show 1.0013 (0.9994 to 1.0032) as 1.00 (1.0 to 1.00).
    """

    def __init__(self, case_column: str, prefix: str = "") -> None:
        super().__init__(f"{prefix}rr", case_column)
        self._precision_columns = (case_column, f"{prefix}lower", f"{prefix}upper")

    def release(self, name: str, rows: pd.DataFrame, policy: DisclosurePolicy) -> ReleasedColumn:
        values, text = super().release(name, rows, policy)
        exact, cases, lower, upper = (
            rows[column].to_numpy(float, na_value=np.nan) for column in (name, *self._precision_columns)
        )
        with np.errstate(divide="ignore"):
            decimals = np.minimum(1 - np.floor(np.log10((upper - lower) / 2)), _MAX_PRECISE_DECIMALS)
        is_precise = (policy.round_counts(cases) >= _MIN_PRECISE_CASES) & (decimals >= _MIN_PRECISE_DECIMALS)
        for index in np.flatnonzero(is_precise & (lower > 0.1)):  # Below 0.1, two digits are as precise.
            text[index] = f"{exact[index]:.{int(decimals[index])}f}"
            if policy.is_active:
                values[index] = float(text[index])
        return ReleasedColumn(values, text)


def _declare_columns(names: str, kind: ColumnKind = LABEL) -> Kinds:
    return dict.fromkeys(names.split(), kind)


_PERIOD_COUNT = _PeriodCount()
_INTEGER = Label("d")
KEY = {"series": _INTEGER, **_declare_columns("site outcome")}
_CLUSTER_KEY = _declare_columns("k cluster", _INTEGER)
# A cluster's `size` is its cases if it is dense, and otherwise its periods.
_CLUSTER = _CLUSTER_KEY | _declare_columns("cases size minimum", COUNT)
_PEAK = {
    **_declare_columns("problem is_significant"),
    **_declare_columns("peak_day lower upper", Estimate(decimals=0)),
    **_declare_columns("peak_to_trough beta_sin beta_cos", Estimate("cases")),
    "se": Estimate(digits=2),
    "cases": COUNT,
    "p": PValue(),
}
_RISK = {
    **_declare_columns("variable problem"),
    **_declare_columns("rr lower upper", _RelativeRisk("cases")),
    "cases": COUNT,
    "p": PValue("cases", is_banded=True),
}
_PAPER_FIT = {"model": LABEL, "alpha": Estimate(digits=2)}
_TREND_FIT = {"time_df": FINDING_COUNT, "dispersion": Estimate(digits=2)}

TOTALS = {
    **_declare_columns("title period"),
    **_declare_columns("periods absent no_count no_weather k", FINDING_COUNT),
    "cases": COUNT,
}
PEAKS = _PEAK | _PAPER_FIT
TREND_PEAKS = _PEAK | _TREND_FIT
RISKS = _RISK | _PAPER_FIT
TREND_RISKS = _RISK | _TREND_FIT | _declare_columns("column cumulative")
COUNT_STATISTICS = {
    "variable": LABEL,
    "mean": Estimate(digits=3),
    **_declare_columns("sd iqr kurtosis", Estimate("minimum", digits=3)),
    **_declare_columns("median minimum maximum", COUNT),
}
CLUSTERS = {
    **_CLUSTER,
    **_declare_columns("high rule"),
    **dict.fromkeys(("periods", *SEASONS), _PERIOD_COUNT),
    **_declare_columns("lower upper", Estimate("minimum", digits=3)),
    "mean_count": Estimate("cases", "size", digits=3),
}
CLUSTER_COUNTS = {
    **_CLUSTER,
    "variable": LABEL,
    **_declare_columns("iqr kurtosis", Estimate("minimum", digits=2)),
    "mean": Estimate("cases", "size", digits=3),
}
RULES = {
    **_CLUSTER_KEY,
    **_declare_columns("rule words has_raised_rate is_supported is_seasonal is_dense"),
    **_declare_columns("matched test_years test_periods", FINDING_COUNT),
    **_declare_columns("rr lower upper", _RelativeRisk("test_cases")),
    **_declare_columns("monthly_rr monthly_lower monthly_upper", _RelativeRisk("test_cases", "monthly_")),
    **_declare_columns("minimum test_cases", COUNT),
    **_declare_columns("cases size", REQUIRED_COUNT),
    "periods": _PERIOD_COUNT,
    "mean_count": Estimate(digits=3),
    "centre_day": Estimate(decimals=0),
}
YEARLY_BOUNDS = {
    **_declare_columns("rule year"),
    **_declare_columns("cases size", REQUIRED_COUNT),
    **_declare_columns("first_day last_day", Estimate("minimum", decimals=0)),
    "centre_day": Estimate(decimals=0),
    "minimum": COUNT,
}
NULL_TESTS = {
    **_declare_columns("headline rule verdict problem"),
    **_declare_columns("periods null_runs", FINDING_COUNT),
    **_declare_columns("observed null_mean null_sd", Estimate("cases")),
    "cases": COUNT,
    "p_value": PValue(),
    "level": Label(".2g"),
}
SILHOUETTES = {"k": _INTEGER, "silhouette": Estimate(decimals=3), "maximum": LABEL}
K_VOTES: Kinds = {"k": _INTEGER, "periods": FINDING_COUNT, "share": LABEL}
CORRELATIONS = {
    **_declare_columns("y x"),
    "cases": COUNT,
    "spearman": Estimate("cases", decimals=2),
    "p": PValue("cases"),
}
SKIPPED_SERIES = _declare_columns("title problem")
EXCLUDED_ROWS = {"label": LABEL, "rows_left_out": FINDING_COUNT}
EXCLUDED_EVENTS = {"label": LABEL, "events_left_out": COUNT}


def declare_weather_statistics(decimals: int) -> Kinds:
    return dict.fromkeys(COUNT_STATISTICS, Estimate(decimals=decimals + 1)) | {"variable": LABEL}


def declare_cluster_weather(decimals: int) -> Kinds:
    kinds = _declare_columns("mean iqr", Estimate("size", decimals=decimals))
    return CLUSTER_COUNTS | kinds | {"kurtosis": Estimate("size", decimals=1)}
