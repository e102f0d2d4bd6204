"""A series is one outcome at one site, in the periods that have a count and every weather variable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from caretrail.analyses.seasonal import periods
from caretrail.analyses.seasonal.counting import CaseCounts
from caretrail.analyses.seasonal.reading import SeriesTable
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting
from caretrail.reporting.released_table import Row

_MAX_PERIODS = 100_000
_MAX_SERIES = 200
_MIN_CASES = 10
_MIN_PERIODS = 12


@dataclass(frozen=True)
class Series:
    """Each array has one element per period."""

    site: str | None
    outcome: str
    period: str
    first_year: int
    dates: Array
    midpoints: Array  # in days since 1970
    lengths: Array  # in days
    counts: Array
    previous_counts: Array  # NaN after a gap
    weather: pd.DataFrame
    exclusion_counts: dict[str, int]  # by column of the `series` table
    denominators: Array | None = None
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)  # of all the site's periods, by ordinal

    @property
    def key(self) -> Row:
        return {"site": self.site, "outcome": self.outcome}

    @cached_property
    def times(self) -> Array:
        """The paper's t, which is 1 on 1 January of `first_year`."""
        return self.midpoints - periods.convert_to_days(self.first_year - 1970, "Y") + 1

    @cached_property
    def months(self) -> Array:
        """The month since 1970 of each midpoint."""
        return periods.convert_from_days(self.midpoints, "M")

    @property
    def weekdays(self) -> Array:
        """Each day's weekday, or zeros for weeks and months."""
        days = self.dates.astype(np.int64)
        return days % 7 if self.period == "day" else np.zeros_like(days)

    @cached_property
    def person_time(self) -> Array:
        """Each period's time at risk, in days of the mean population."""
        return periods.compute_person_time(self.lengths, self.denominators)

    @cached_property
    def scaled_counts(self) -> Array:
        """The counts, scaled to the mean population and month so that February forms no separate cluster."""
        return self.counts * (periods.MEAN_PERIOD_DAYS[self.period] / self.person_time)

    @cached_property
    def features(self) -> Array:
        return np.column_stack([self.scaled_counts, self.weather])

    @property
    def feature_names(self) -> list[str]:
        return [self.outcome, *self.weather.columns]

    def get_lagged_values(self, column: str, lags: Sequence[int]) -> Array:
        """Return [period, lag] of a weather column or a covariate, with NaN where it is missing."""
        ordinals, _, _ = periods.compute_spans(self.dates.astype(np.int64), self.period)
        values = self.columns[column]
        return np.column_stack([values.reindex(ordinals - lag).to_numpy(float) for lag in lags])

    def get_skip_reason(self, settings: SeasonalSettings) -> str | None:
        """Return why the series cannot be analysed, for the column `problem`, or None if it can be."""
        period_count = len(self.counts)
        max_k = max(settings.ks)
        max_k_setting = format_setting("max_clusters")
        if not period_count and self.exclusion_counts["no_count"] and not self.exclusion_counts["no_weather"]:
            hint = " Check that the events have its site and dates." if settings.codes else ""
            return f"None of its {self.period}s has a count.{hint}"
        if not settings.weather and period_count < _MIN_PERIODS:
            return f"It has {period_count} {self.period}s with a count, and a season needs {_MIN_PERIODS}."
        if settings.weather and period_count < 2 * max_k:
            return (
                f"It has {period_count} {self.period}s with a count and all the weather, and {max_k} "
                f"clusters need {2 * max_k}. Check for missing values, or lower {max_k_setting}."
            )
        if self.counts.sum() < (min_cases := max(_MIN_CASES, 2 * settings.small_count)):
            return f"It has under {min_cases} cases in all."
        for name, column in zip(self.feature_names, [self.counts, *self.weather.to_numpy().T], strict=True):
            if np.ptp(column) <= 1e-12 * np.abs(column).max():
                return f"{name!r} is constant, so it cannot be standardised. Leave it out."
        if settings.weather and len(np.unique(self.features, axis=0)) <= max_k:
            return f"Its {self.period}s are too alike for {max_k} clusters. Lower {max_k_setting}."
        return None


def format_title(key: Row) -> str:
    return key["outcome"] if key["site"] is None else f"{key['outcome']}, {key['site']}"


def standardise_columns(values: Array, reference: Array | None = None) -> Array:
    """Return z-scores, with the column means and standard deviations of `reference` (default: `values`).

    The paper's PCA is omitted: without whitening or truncation it is a rotation, and changes no distance.
    """
    reference = values if reference is None else reference
    scales = reference.std(axis=0)
    return (values - reference.mean(axis=0)) / np.where(scales > 0, scales, 1)


def _apply_lag(values: Array, ordinals: Array, lag: int) -> Array:
    """Return the values of `lag` periods earlier, or NaN. The lookup is by ordinal, since rows have gaps."""
    return pd.Series(values, ordinals).reindex(ordinals - lag).to_numpy(float)


def build_lagged_weather(frame: pd.DataFrame, ordinals: Array, settings: SeasonalSettings) -> pd.DataFrame:
    variables = settings.variables.items()
    return pd.DataFrame(
        {name: _apply_lag(frame[column].to_numpy(), ordinals, lag) for name, (column, lag) in variables},
        index=range(len(frame)),
    )


def iter_series(table: SeriesTable, cases: CaseCounts | None, settings: SeasonalSettings) -> Iterator[Series]:
    """Yield each outcome at each site. The counts come from `cases`, or from `table` if that is None."""
    if (count := len(table.frame.index.unique(0)) * len(settings.outcomes)) > _MAX_SERIES:
        raise InputError(f"{count:,} series exceed the limit of {_MAX_SERIES}. Use fewer sites or outcomes.")
    for site in table.frame.index.unique(0):
        frame = table.frame.loc[site]
        days = frame.index.to_numpy()
        label = f"{table.label}, site {site!r}" if site else table.label
        if len(days) > _MAX_PERIODS:
            raise InputError(f"{label} has {len(days):,} dates, and the limit is {_MAX_PERIODS:,}.")
        period = settings.period or periods.infer_period(days, label)
        periods.check_period(days, period, label)
        ordinals, starts, lengths = periods.compute_spans(days, period, is_week_ending=table.is_week_ending)
        weather = build_lagged_weather(frame, ordinals, settings)
        denominators = frame[settings.denominator].to_numpy() if settings.denominator else None
        for outcome in settings.outcomes:
            counts = (
                cases.sum_by_period(site, outcome, starts, lengths) if cases else frame[outcome].to_numpy()
            )
            if denominators is not None:
                counts = np.where(denominators > 0, counts, np.nan)
            has_count = ~np.isnan(counts)
            is_complete = has_count & weather.notna().all(axis=1).to_numpy()
            yield Series(
                site=site or None,
                outcome=outcome,
                period=period,
                first_year=1970 + int(periods.convert_from_days(days[:1], "Y")[0]),
                dates=days[is_complete].astype("M8[D]"),
                midpoints=(starts + (lengths - 1) / 2)[is_complete],
                lengths=lengths[is_complete],
                counts=counts[is_complete],
                previous_counts=_apply_lag(counts, ordinals, 1)[is_complete],
                weather=weather[is_complete].reset_index(drop=True),
                exclusion_counts={
                    "absent": int(np.ptp(ordinals) + 1 - len(ordinals)),
                    "no_count": int((~has_count).sum()),
                    "no_weather": int((has_count & ~is_complete).sum()),
                },
                denominators=None if denominators is None else denominators[is_complete],
                columns=frame.set_axis(ordinals),
            )
