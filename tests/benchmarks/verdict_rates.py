"""Count subphenotypes and seasonal verdicts of structure: `python -m tests.benchmarks.verdict_rates`."""

from collections import Counter

from threadpoolctl import threadpool_limits

from caretrail import find_subphenotypes
from caretrail.analyses.seasonal.calendar_tests import (
    CalendarAdjustedTest,
    compute_season_significance,
    compute_weather_significance,
)
from caretrail.stats.null_reference import NULL_TEST_LEVEL, STRUCTURE
from tests.analyses.seasonal.test_null_comparison import NULL_EFFECTS, build_series, draw_days, get_verdicts
from tests.analyses.subphenotypes.test_null_comparison import NULL_GENERATORS
from tests.series import run_seasonal_analysis
from tests.stays import build_slot_table, draw_planted_levels

SERIES_EFFECTS = [
    {"spell_sd": 0.4, "trend": 1, "weekend": -1},
    {"wave": 0.8, "spell_sd": 0.2},
    {"wave": 0.5, "heat": 0.03},
    {"wave": 0.5, "heat": 0.08},
]


def has_structure(levels):
    result = find_subphenotypes(build_slot_table(levels), subsamples=10, compare_with="none", quiet=True)
    return result.summary().startswith("Structure")


def print_subphenotype_counts():
    for name, draw_levels in NULL_GENERATORS.items():
        print(name, sum(has_structure(draw_levels(seed, 100)) for seed in range(100, 150)), "of 50")
    for noise in (0.05, 0.15, 0.25):
        cohorts = (draw_planted_levels(seed, [50, 30, 20], noise=noise)[0] for seed in range(100, 120))
        print("planted, with noise", noise, sum(map(has_structure, cohorts)), "of 20")


def print_calendar_test_counts():
    for effects in NULL_EFFECTS:
        counts = Counter()
        for seed in range(500):
            season = compute_season_significance(build_series(draw_days(seed, **effects)))
            series = build_series(draw_days(seed, wave=0.8, **effects))
            weather = compute_weather_significance(CalendarAdjustedTest(series), series.weather.to_numpy())
            counts["season"] += season.p_value < NULL_TEST_LEVEL
            counts["weather"] += weather.p_value < NULL_TEST_LEVEL
        print(effects, dict(counts), "of 500")


def print_seasonal_counts():
    for effects in SERIES_EFFECTS:
        counts = Counter()
        for seed in range(100, 120):
            result = run_seasonal_analysis(draw_days(seed, **effects))
            for headline in ("season", "weather", "clusters", "rule"):
                counts[headline] += STRUCTURE in get_verdicts(result, headline)
        print(effects, dict(counts), "of 20")


if __name__ == "__main__":
    with threadpool_limits(1):
        print_subphenotype_counts()
        print_calendar_test_counts()
        print_seasonal_counts()
