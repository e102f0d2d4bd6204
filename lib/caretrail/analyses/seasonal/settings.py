"""The settings of the seasonal analysis."""

import re
from collections.abc import Iterable
from datetime import date
from itertools import groupby, product
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from caretrail.config.settings import IS_TOML, CommaList, Float, Integer, PathSetting, RunSettings, Settings
from caretrail.errors import format_setting
from caretrail.ingest.eligibility.settings import EligibilitySettings
from caretrail.ingest.settings import CodeSettings, DateSettings, MissingSettings, RankSettings, TableSettings
from caretrail.stats.null_settings import NullRuns

_MAX_VARIABLES = 20
_MAX_LAG = 366
_MAX_CUMULATIVE_LAGS = 60
MAX_RESAMPLED_PERIODS = 1500
"""Each null run and each subsample is clustered again, at a cost quadratic in its periods."""
READ_SETTINGS = {"date_column", "date_format", "site_column", "missing_values", "encoding"}
"""The settings that may differ between a saved series and the periods that are classified against it."""
_ClusterCount = Annotated[Integer, Field(ge=2, le=40)]
_CodeList = Annotated[CommaList[str], Field(min_length=1)]


def _key_codes_by_outcome(value: object) -> object:
    """Return a plain list of codes as the list of a single outcome named "cases"."""
    return value if isinstance(value, dict) or (isinstance(value, str) and "=" in value) else {"cases": value}


def _expand_lag_ranges(value: object) -> object:
    """Replace each item such as "0-3" by its lags."""
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or value == "none":
        return value
    lags: list[object] = []
    for item in items:
        if bounds := re.fullmatch(r"\s*(\d+)\s*-\s*(\d+)\s*", str(item), re.ASCII):
            first, last = map(int, bounds.groups())
            if not first <= last <= _MAX_LAG:
                raise ValueError(f"A range of lags must ascend, and end at {_MAX_LAG} or less")
            lags += range(first, last + 1)
        elif str(item).strip():
            lags.append(item)
    return lags


def format_lags(lags: Iterable[int]) -> str:
    """Format ascending `lags` as in a setting, such as "0-3,7"."""
    runs = ([lag for _, lag in run] for _, run in groupby(enumerate(lags), lambda pair: pair[1] - pair[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


_Lags = Annotated[
    CommaList[Annotated[Integer, Field(ge=0, le=_MAX_LAG)]], BeforeValidator(_expand_lag_ranges)
]


class SeriesSettings(Settings):
    """Series"""

    series: PathSetting = Field(None, description="A table with a date, counts and any weather in each row.")
    outcome: CommaList[str] = Field(
        (),
        max_length=20,
        description="The columns of counts, or a name for the counts of a plain list of codes.",
    )
    weather: CommaList[str] = Field(
        (), description="The columns of weather or other exposures. Without any, only the season is analysed."
    )
    lags: _Lags = Field(
        (0,), description="The lags of each weather variable, in periods, such as 0,7 or 0-3."
    )
    denominator: str | None = Field(None, description="The column of each period's population at risk.")
    site_column: str | None = Field(
        None, description="The column of sites, if not site. Each site is analysed separately."
    )
    period: Literal["day", "week", "month"] | None = Field(
        None, description="The time span of a row. By default, it is inferred from the dates."
    )
    week_date: Literal["first", "last"] | None = Field(
        None,
        description="The day of its week that a date is. By default first, unless its column's name has end.",
    )
    hemisphere: Literal["north", "south"] = Field("north", description="Sets the months of each season.")
    codes: Annotated[dict[str, _CodeList], IS_TOML, BeforeValidator(_key_codes_by_outcome)] = Field(
        {},
        max_length=20,
        description='Codes to count in events: A02,A04 or, by outcome, enteric = ["A00-A09"].',
    )
    events: PathSetting = Field(None, description="The registry in which codes are counted.")
    diagnoses: Literal["primary", "all"] = Field(
        "all", description="Which diagnoses to count, if the events mark the primary ones."
    )
    recorded: Annotated[CommaList[date], Field(min_length=2, max_length=2)] | None = Field(
        None, description="The first and last day of events. Days between them with no case count as 0."
    )
    event_date_column: str | None = Field(None, description="The date column of events, if not date.")
    event_site_column: str | None = Field(
        None, description="The site column of events, if its name differs from that in series."
    )


class PatientSettings(Settings):
    """Patients of the counted events"""

    patients: PathSetting = Field(
        None, description="Table with one row per patient. Only the events of its patients are counted."
    )
    birth_column: str | None = Field(None, description="Column of birth dates or years. Default: birth_date.")
    start_column: str | None = Field(
        None, description="Column of follow-up start dates. Default: start_date."
    )
    end_column: str | None = Field(None, description="Column of follow-up end dates. Default: end_date.")


class MethodSettings(Settings):
    """Seasonal clusters"""

    clusters: _ClusterCount | None = Field(
        None, description="The number of clusters. By default, the k with the best silhouette."
    )
    min_clusters: _ClusterCount = Field(4, description="The minimum k whose silhouette is measured.")
    max_clusters: _ClusterCount = Field(15, description="The maximum k whose silhouette is measured.")
    high_percentile: Float = Field(
        80, gt=0, lt=100, description="The percentile of counts that a high-incidence cluster's mean reaches."
    )
    risk_units: Float = Field(
        10, gt=0, description="Relative risks are for an increase of this many units of a weather variable."
    )
    perplexity: Float = Field(30, ge=2, le=200, description="The perplexity of t-SNE.")
    map_sample: Integer = Field(
        6000,
        ge=0,
        le=30_000,
        description="With more periods, t-SNE maps a sample. Under 10 disables the map.",
    )
    null_runs: NullRuns = Field(
        20, description="Null runs for the clusters, and subsamples for k. 0 disables every null test."
    )
    seed: Integer = Field(0, ge=0, description="Random seed for the t-SNE sample, null runs and subsamples.")


class TrendSettings(Settings):
    """Seasonal estimates adjusted for trend"""

    trend_df: Float = Field(
        1, ge=0, le=1.5, description="Degrees of freedom a year of the trend beside the peak. 0 is a line."
    )
    time_df: Float = Field(
        7, ge=1, le=12, description="Degrees of freedom a year of the trend and season beside a risk."
    )
    covariates: CommaList[str] = Field(
        (), max_length=10, description="Numeric columns of series for which risks are adjusted, such as temp."
    )
    covariate_df: Integer = Field(
        4, ge=1, le=10, description="Degrees of freedom of each covariate's spline. 1 is a line."
    )
    covariate_lags: _Lags = Field(
        (0,), description="The lags of each covariate. Those over 0 are averaged, and share one spline."
    )
    cumulative_lags: _Lags | None = Field(
        None, description="The lags whose effects a cumulative risk sums, such as 0-21. By default, lags."
    )


class SeasonalSettings(
    RunSettings,
    TableSettings,
    MissingSettings,
    CodeSettings,
    RankSettings,
    DateSettings,
    EligibilitySettings,
    PatientSettings,
    TrendSettings,
    SeriesSettings,
    MethodSettings,
):
    @property
    def outcomes(self) -> list[str]:
        return list(self.outcome if self.outcome and len(self.codes) < 2 else self.codes)

    @property
    def variables(self) -> dict[str, tuple[str, int]]:
        """Each weather variable's column and lag, by name."""
        pairs = product(self.weather, self.lags)
        return {f"{column}_lag{lag}" if lag else column: (column, lag) for column, lag in pairs}

    @property
    def summed_lags(self) -> list[int]:
        """The lags of the cumulative risk, or an empty list if there are under two."""
        lags = sorted(set(self.lags if self.cumulative_lags is None else self.cumulative_lags))
        return lags if len(lags) > 1 else []

    @property
    def ks(self) -> list[int]:
        """The numbers of clusters whose silhouette is measured."""
        return sorted({*range(self.min_clusters, self.max_clusters + 1), self.clusters or self.min_clusters})

    @property
    def rule_names(self) -> list[str]:
        """The settings of eligibility that differ from their defaults."""
        fields = EligibilitySettings.model_fields
        return [name for name, field in fields.items() if getattr(self, name) != field.default]

    @property
    def has_diagnosis_rules(self) -> bool:
        return bool(self.require_diagnoses or self.exclude_diagnoses)

    def require_value(self, name: str) -> Any:
        """Exempt `series` if `codes` is set, since the events then supply the dates."""
        return self.series if name == "series" and self.codes else super().require_value(name)

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        for name in ("lags", "covariate_lags"):
            if not getattr(self, name):
                raise ValueError(f"{format_setting(name)} needs at least one lag.")
        if self.cumulative_lags and not 2 <= len(self.summed_lags) <= _MAX_CUMULATIVE_LAGS:
            raise ValueError(f"{format_setting('cumulative_lags')} needs 2 to {_MAX_CUMULATIVE_LAGS} lags.")
        for name in ("covariates", "cumulative_lags"):
            if getattr(self, name) and not self.weather:
                raise ValueError(
                    f"{format_setting(name)} applies to risks, which need {format_setting('weather')}."
                )
        if self.rule_names and not self.codes:
            raise ValueError(
                f"{format_setting(self.rule_names[0])} cannot apply to the counts in a series table. It "
                f"selects patients, so it needs {format_setting('events')} and {format_setting('codes')}."
            )
        if self.min_clusters > self.max_clusters:
            raise ValueError(f"{format_setting('min_clusters')} exceeds {format_setting('max_clusters')}.")
        if len(self.variables) < len(set(self.weather)) * len(set(self.lags)):
            raise ValueError(f"A weather column has the name of a lag. Omit it or {format_setting('lags')}.")
        if (count := len(self.variables)) > _MAX_VARIABLES:
            raise ValueError(
                f"Weather and lags make {count} variables. The limit is {_MAX_VARIABLES}. For a cumulative "
                f"risk alone, set {format_setting('cumulative_lags')}."
            )
        if self.codes and len(self.outcome) * len(self.codes) > 1 and set(self.outcome) != set(self.codes):
            raise ValueError(
                f"{format_setting('codes')} names the outcomes. Omit {format_setting('outcome')}."
            )
        if shared_names := set(self.outcomes) & {*self.weather, *self.variables}:
            raise ValueError(f"{min(shared_names)!r} is both an outcome and weather.")
        if shared_names := set(self.outcomes) & {*self.covariates, self.denominator}:
            raise ValueError(f"{min(shared_names)!r} is both an outcome and a covariate or the denominator.")
        return self
