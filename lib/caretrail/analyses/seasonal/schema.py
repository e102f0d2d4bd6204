"""The tables of a seasonal result. A period is a day, a week or a month, depending on the series."""

import pyarrow as pa

from caretrail.analyses.seasonal.periods import SEASONS
from caretrail.results.schema import BOOLEAN, DATE, FLOAT, INTEGER, TEXT, Column, TableSchema

_KEY = [
    Column("site", TEXT, "The site, or null without sites."),
    Column("outcome", TEXT, "The name of the column of counts, or of the list of codes."),
]


def _declare_table(name: str, description: str, *columns: Column) -> TableSchema:
    """Declare a table whose first columns identify the series."""
    return TableSchema(name, description, [*_KEY, *columns])


_DATE = Column("date", DATE, "The period's date, as in the input.")
_K = Column("k", INTEGER, "The set's number of clusters, which was chosen or is a maximum of the silhouette.")
_CANDIDATE_K = Column("k", INTEGER, "The number of clusters.")
_CLUSTER = Column("cluster", INTEGER, "Numbered from 1 within its set, in descending order of mean count.")
_HIGH = Column("high", BOOLEAN, "Whether that is a high-incidence cluster.")
_RULE = Column("rule", TEXT, "The rule's name, which is its k and its cluster, such as `6.1`.")
_VARIABLE = Column("variable", TEXT, "A weather variable. With a lag, it is named like `temp_lag7`.")
_PERIODS = Column("periods", INTEGER, "The number of days, weeks or months.")
_CASES = Column("cases", INTEGER, "The sum of their counts.")
_INTERVAL = [
    Column("lower", FLOAT, "The lower limit of the 95% interval."),
    Column("upper", FLOAT, "The upper limit of the 95% interval."),
]
_STATISTICS = [
    Column("variable", TEXT, "The outcome, or a weather variable."),
    Column("mean", FLOAT, "The mean. Wherever months are compared, counts are scaled to the mean month."),
    Column("sd", FLOAT, "The sample standard deviation."),
    Column("median", FLOAT, "The median."),
    Column("minimum", FLOAT, "The minimum."),
    Column("maximum", FLOAT, "The maximum."),
    Column("iqr", FLOAT, "The interquartile range."),
    Column("kurtosis", FLOAT, "The excess kurtosis, or null if all values are equal."),
]
_FIT_PERIODS = Column("periods", INTEGER, "The number of periods in the fit.", optional=True)
_PROBLEM = Column("problem", TEXT, "Why the estimates are null.")
_FIT = [
    _FIT_PERIODS,
    Column("alpha", FLOAT, "The dispersion α in the variance μ + αμ². It is 0 without overdispersion."),
    Column("aic", FLOAT, "Akaike's information criterion, as R's `glm.nb` computes it."),
    _PROBLEM,
]
_TREND_FIT = [
    _FIT_PERIODS,
    Column("time_df", INTEGER, "The degrees of freedom of the spline of time.", optional=True),
    Column("dispersion", FLOAT, "The variance over the mean: Pearson's estimate, or 1 if that is smaller."),
    _PROBLEM,
]
_RISK_ESTIMATE = [
    Column("rr", FLOAT, "The relative risk for an increase of `risk_units`."),
    *_INTERVAL,
    Column("p", FLOAT, "The p-value of the Wald test."),
]
_RISK = [_VARIABLE, *_RISK_ESTIMATE, *_FIT]
_PEAK = [
    Column("peak_day", FLOAT, "The day of the year, from 0 to 365.25. 1 January is 1."),
    Column("se", FLOAT, "Its standard error in days, by the delta method."),
    Column("lower", FLOAT, "The start of the 95% interval, or null if it would cover the whole year."),
    Column("upper", FLOAT, "The end of the interval. It is below `lower` across New Year."),
    Column("peak_to_trough", FLOAT, "The ratio of the highest expected count to the lowest."),
    Column("p", FLOAT, "The Wald test of both harmonic terms. Without a season, the peak is meaningless."),
    Column("beta_sin", FLOAT, "β_s, the coefficient of the sine."),
    Column("beta_cos", FLOAT, "β_c, the coefficient of the cosine."),
]

SERIES = _declare_table(
    "series",
    "Each outcome at each site, with the numbers of periods that were analysed and excluded.",
    Column("period", TEXT, "`day`, `week` or `month`."),
    Column("periods", INTEGER, "The periods analysed: those with a count and every weather variable."),
    _CASES,
    Column("absent", INTEGER, "Periods between the first and the last that have no row."),
    Column("no_count", INTEGER, "Periods with no count or no population, or that the events do not cover."),
    Column("no_weather", INTEGER, "Other periods that lack a weather value, or the earlier period of a lag."),
    Column("k", INTEGER, "The number of clusters in `days`.", optional=True),
    Column("problem", TEXT, "Why the series was not analysed, and so is in no other table."),
)
DAYS = _declare_table(
    "days",
    "Each period, with its cluster in the chosen set. Without weather, `cluster` and `high` are null.",
    _DATE,
    _CLUSTER,
    _HIGH,
    Column("count", INTEGER, "The number of cases."),
    Column("expected", FLOAT, "The expected number of cases under model A."),
    Column("tsne_x", FLOAT, "The x coordinate on the t-SNE map, or null outside the map's sample."),
    Column("tsne_y", FLOAT, "The y coordinate, or null outside the sample."),
)
DAY_CLUSTERS = _declare_table("day_clusters", "Each period's cluster in every set.", _K, _DATE, _CLUSTER)
DAY_WEATHER = _declare_table(
    "day_weather", "Each period's weather.", _DATE, _VARIABLE, Column("value", FLOAT, "The input value.")
)
DAY_DENOMINATORS = _declare_table(
    "day_denominators",
    "Each period's population at risk. Absent without `denominator`.",
    _DATE,
    Column("denominator", FLOAT, "The input value."),
)
SERIES_STATISTICS = _declare_table(
    "series_statistics", "Summary statistics of each variable (the paper's Table 1).", *_STATISTICS
)
SILHOUETTES = _declare_table(
    "silhouettes",
    "The silhouette at each k (the paper's Figure 4).",
    _CANDIDATE_K,
    Column("silhouette", FLOAT, "The mean silhouette over periods."),
    Column("maximum", TEXT, "`global`, `local` or null."),
)
SEASONAL_CLUSTERS = _declare_table(
    "seasonal_clusters",
    "Each cluster, the chosen set first (the paper's Tables 2 and 4). `cluster_statistics` has the weather.",
    _K,
    _CLUSTER,
    _PERIODS,
    _CASES,
    Column("mean_count", FLOAT, "The mean count per period."),
    *_INTERVAL,
    Column("high", BOOLEAN, "The mean reaches `high_percentile`, and `lower` exceeds the series' mean."),
    Column("rule", TEXT, "A high-incidence cluster's rule. Sets that share the cluster share its rule."),
    *(Column(season, INTEGER, f"The number of periods in {season}.") for season in SEASONS),
    Column("centre_day", FLOAT, "The circular mean of its days of the year."),
    Column("concentration", FLOAT, "The resultant length, from 0 (uniform over the year, no centre) to 1."),
    Column("centre_sd", FLOAT, "The standard deviation of a high-incidence cluster's yearly centres."),
)
CLUSTER_STATISTICS = _declare_table(
    "cluster_statistics",
    "Each cluster's statistics (the paper's Tables 3 and 5).",
    _K,
    _CLUSTER,
    *_STATISTICS,
)
YEARLY_BOUNDS = _declare_table(
    "yearly_bounds",
    "The timing of each high-incidence cluster in each year (the paper's Figures 7 and 8).",
    _RULE,
    Column("year", INTEGER, "The year of the cluster's centre. It spans six months either side of that."),
    _PERIODS,
    _CASES,
    Column("first_date", DATE, "The date of the first period."),
    Column("last_date", DATE, "The date of the last period."),
    Column("first_day", FLOAT, "The first period's midpoint, as a day of the year."),
    Column("last_day", FLOAT, "The last period's midpoint. It is below `first_day` across New Year."),
    Column("centre_day", FLOAT, "The mean of the periods' midpoints."),
)
RULES = _declare_table(
    "rules",
    "Each high-incidence cluster's rule of thumb, and its performance on held-out years.",
    _RULE,
    _K,
    _CLUSTER,
    Column("words", TEXT, "The rule as text."),
    Column("matched", INTEGER, "The number of periods in the whole series that meet the rule."),
    Column("coverage", FLOAT, "The share of the cluster's periods that meet the rule."),
    Column("test_years", INTEGER, "The number of held-out years. Each tests a rule derived without it."),
    Column("test_periods", INTEGER, "The number of their periods that met that rule."),
    Column("rr", FLOAT, "The rate ratio of those periods to the other periods of the same year."),
    *_INTERVAL,
    Column("monthly_rr", FLOAT, "The rate ratio within a month of one year, which adjusts for the calendar."),
    Column("monthly_lower", FLOAT, "The lower limit of its 95% interval."),
    Column("monthly_upper", FLOAT, "The upper limit of its 95% interval."),
)
RULE_RANGES = _declare_table(
    "rule_ranges",
    "Each rule's range of each weather variable.",
    _RULE,
    _VARIABLE,
    Column("lower", FLOAT, "The inclusive lower bound, or null if there is none."),
    Column("upper", FLOAT, "The inclusive upper bound, or null if there is none."),
    Column("level", TEXT, "The rank of the cluster's median in the series, from `very low` to `very high`."),
    Column("anomaly", FLOAT, "The mean difference from the same calendar month, in standard deviations."),
)
PEAKS = _declare_table(
    "peaks",
    "The seasonal peak under each model (the paper's Table 6).",
    Column("model", TEXT, "`A`; `A1` adds log(1 + the previous count); `A2`, for days, adds the weekday."),
    *_PEAK,
    *_FIT,
)
TREND_PEAKS = _declare_table(
    "trend_peaks",
    "The seasonal peak, adjusted for the long-term trend and the weekday (model T).",
    *_PEAK,
    Column("cases", INTEGER, "The number of cases in the fit.", optional=True),
    *_TREND_FIT,
)
TREND_RISKS = _declare_table(
    "trend_risks",
    "The relative risks, adjusted for the trend, the season, the weekday and any covariates (model S).",
    Column("variable", TEXT, "A weather variable, or a sum over its lags, such as `temp_lags0-3`."),
    Column("column", TEXT, "Its column in the input. A covariate of this name is not adjusted for."),
    Column("cumulative", BOOLEAN, "Whether `rr` is for an increase at all of `cumulative_lags` together."),
    *_RISK_ESTIMATE,
    Column("cases", INTEGER, "The fit's cases outside the variable's modal value.", optional=True),
    *_TREND_FIT,
)
RISKS = _declare_table("risks", "The unadjusted relative risks of model B (the paper's Table 7).", *_RISK)
ADJUSTED_RISKS = _declare_table(
    "adjusted_risks",
    "The relative risks of model B with further terms.",
    Column("model", TEXT, "`B1` adds the previous count; `B2` also the season; `B3`, for days, the weekday."),
    *_RISK,
)
CORRELATIONS = _declare_table(
    "correlations",
    "The association of each pair of variables (the paper's Figure 9).",
    Column("y", TEXT, "The outcome, or a weather variable."),
    Column("x", TEXT, "A weather variable."),
    Column("spearman", FLOAT, "Their rank correlation."),
    Column("p", FLOAT, "Its p-value, which is too small because it assumes independent periods."),
    Column("loess_x", pa.list_(FLOAT), "An even grid of x, or null if x has too few values to smooth."),
    Column("loess_y", pa.list_(FLOAT), "The loess estimate of y at those values."),
)
SEASONAL_NULL = _declare_table(
    "seasonal_null",
    "Each headline against its null reference. Absent with `null_runs` = 0.",
    Column("headline", TEXT, "`season`, `weather`, `clusters` or `rule`."),
    Column("rule", TEXT, "For `rule`, its name in `rules`."),
    Column("periods", INTEGER, "Periods tested. For `clusters`, they may be a sample.", optional=True),
    Column("observed", FLOAT, "F for `season`, the variance share between `clusters`, and t for the others."),
    Column("null_mean", FLOAT, "For `clusters`, the statistic's mean over the null runs."),
    Column("null_sd", FLOAT, "Its standard deviation over the null runs."),
    Column("null_runs", INTEGER, "The number of null runs.", optional=True),
    Column("p_value", FLOAT, "The p-value. For `weather`, it is corrected for the number of variables."),
    Column("level", FLOAT, "0.01 divided by the number of series. For `clusters` and `rule`, 0.05."),
    Column(
        "verdict",
        TEXT,
        "`structure` or `no structure`. `clusters` and `rule` also need `weather` to have structure, and "
        "`rule` a `lower` over 1.",
    ),
    Column("problem", TEXT, "Why the verdict is null."),
)
SEASONAL_K_VOTES = _declare_table(
    "seasonal_k_votes",
    "The stability of the choice of k. Empty if `clusters` is set, and absent with `null_runs` = 0.",
    _CANDIDATE_K,
    Column("periods", INTEGER, "The number of periods in each subsample."),
    Column("share", FLOAT, "The share of subsamples whose best silhouette is at this k."),
)
CLASSIFIED = _declare_table(
    "classified",
    "The table that `classify` returns. It is not saved, and a period that lacks a weather value has nulls.",
    _DATE,
    Column("cluster", INTEGER, "The mode among the √n saved periods nearest in weather.", optional=True),
    _HIGH,
    Column("high_share", FLOAT, "The share of those periods in a high-incidence cluster of `days`."),
    Column("expected", FLOAT, "The mean count of those periods."),
    Column("rules", TEXT, "The rules of thumb that the period meets, of any set, separated by spaces."),
    Column("unprecedented", BOOLEAN, "Whether any weather variable is outside its saved range."),
)

REQUIRED = [
    SERIES,
    DAYS,
    DAY_CLUSTERS,
    DAY_WEATHER,
    SERIES_STATISTICS,
    SILHOUETTES,
    SEASONAL_CLUSTERS,
    CLUSTER_STATISTICS,
    YEARLY_BOUNDS,
    RULES,
    RULE_RANGES,
    PEAKS,
    RISKS,
    ADJUSTED_RISKS,
    CORRELATIONS,
]
OPTIONAL = [TREND_PEAKS, TREND_RISKS, DAY_DENOMINATORS, SEASONAL_NULL, SEASONAL_K_VOTES]
ALL = [*REQUIRED, *OPTIONAL, CLASSIFIED]
