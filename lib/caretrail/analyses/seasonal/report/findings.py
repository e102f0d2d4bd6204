"""The sentences of the page and the summary, from released values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from caretrail.analyses.seasonal.periods import convert_from_days, format_count, format_year_day
from caretrail.analyses.seasonal.report.released import ReleasedSeries
from caretrail.analyses.seasonal.report.tables import ReleasedRow
from caretrail.reporting.column_kinds import WITHHELD
from caretrail.reporting.k_votes import describe_k_votes
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.report import Overview
from caretrail.reporting.svg import truncate_text
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE

_HEADLINES = {"season": "a season", "weather": "a weather effect", "clusters": "clusters"}
_EXCLUSION_REASONS = {"absent": "no row", "no_count": "no count", "no_weather": "some weather missing"}
_MAX_DESCRIBED_SERIES = 4
_MAX_TITLE_LENGTH = 60
_MAX_RULE_LENGTH = 240
_TextRow = Mapping[str, str]


def get_verdict(series: ReleasedSeries, headline: str, rule: str = "") -> str:
    """Return the verdict in `seasonal_null`, or "" if the headline was not tested."""
    rows = series.get_rows("null_tests")
    return next((row["verdict"] for row in rows if (row["headline"], row["rule"]) == (headline, rule)), "")


def lacks_support(series: ReleasedSeries, headline: str) -> bool:
    """Return whether the result has null tests in which `headline` failed or was untestable."""
    return series.has_null_tests and get_verdict(series, headline) != STRUCTURE


def has_peak(series: ReleasedSeries, peak: ReleasedRow) -> bool:
    return peak.numbers["is_significant"] and not lacks_support(series, "season")


def get_trend_peak(series: ReleasedSeries) -> ReleasedRow | None:
    """Return the trend-adjusted peak, or None if it has no estimate or the result lacks it."""
    return next((row for row in series.get_rows("trend_peaks") if not row["problem"]), None)


def get_leading_peak(series: ReleasedSeries) -> ReleasedRow:
    return get_trend_peak(series) or series.get_rows("peaks")[0]


def list_leading_risks(series: ReleasedSeries) -> list[ReleasedRow]:
    """Return model S's cumulative risks, or else all its risks, or else B2's, with the strongest first."""
    rows = [row for row in series.get_rows("trend_risks") if row.numbers["lower"] > 0]
    rows = [row for row in rows if row.numbers["cumulative"]] or rows
    rows = rows or [
        row for row in series.get_rows("risks") if row["model"] == "B2" and row.numbers["lower"] > 0
    ]

    def compute_strength(row: ReleasedRow) -> tuple[float, float]:
        # The p-values have a floor, so the ratio of the effect to its interval breaks ties.
        rr, lower, upper = np.log([row.numbers[name] for name in ("rr", "lower", "upper")])
        return row.numbers["p"], -abs(rr) / max(upper - lower, 1e-12)

    return sorted(rows, key=compute_strength)


def list_supported_rules(series: ReleasedSeries) -> list[ReleasedRow]:
    return [rule for rule in series.rules if rule.numbers["is_supported"]]


def _list_headlines(series: ReleasedSeries) -> list[tuple[str, str]]:
    return [(key, name) for key, name in _HEADLINES.items() if series.variables or key == "season"]


def describe_excluded_periods(counts: _TextRow) -> str:
    """Describe the columns of `series` that count excluded periods."""
    reasons = _EXCLUSION_REASONS.items()
    return ", ".join(f"{counts[name]} with {reason}" for name, reason in reasons if counts[name] != "0")


def describe_verdict(series: ReleasedSeries) -> str:
    """Return what is and is not supported, or "" for a result without null tests."""
    if not series.has_null_tests:
        return ""
    names_by_verdict: dict[str, list[str]] = {STRUCTURE: [], NO_STRUCTURE: [], "": []}
    for headline, name in _list_headlines(series):
        names_by_verdict[get_verdict(series, headline)].append(name)
    if supported_count := len(list_supported_rules(series)):
        names_by_verdict[STRUCTURE].append(f"{supported_count} of {len(series.rules)} rules of thumb")
    elif series.rules:
        names_by_verdict[get_verdict(series, "rule", series.rules[0]["rule"])].append("a rule of thumb")
    supported, unsupported, untested = (", ".join(names) for names in names_by_verdict.values())
    if supported:
        sentences = [f"Structure in {series.title}: {supported}."]
    elif unsupported:
        sentences = [f"No structure in {series.title}."]
    else:
        sentences = [f"No verdict on {series.title}."]
    if unsupported:
        sentences.append(f"No evidence of: {unsupported}.")
    if untested:
        sentences.append(f"Too short to test: {untested}.")
    return " ".join(sentences)


def describe_k_stability(series: ReleasedSeries) -> str:
    """Return how often subsamples choose the reported k, or "" if that was not measured."""
    votes = series.get_rows("k_votes")
    if not votes:
        return ""
    shares = {row.numbers["k"]: row.numbers["share"] for row in votes}
    noun = f"subsamples of {votes[0]['periods']} {series.period}s"
    return describe_k_votes(series.totals.numbers["k"], shares, noun)


def describe_peak(series: ReleasedSeries, peak: ReleasedRow) -> str:
    if peak["problem"]:
        return peak["problem"]
    if series.has_null_tests and not get_verdict(series, "season"):
        return "The series is too short to test for a season."
    if not has_peak(series, peak):
        return "No evidence of a seasonal peak."
    day, lower, upper = (format_year_day(peak.numbers[name]) for name in ("peak_day", "lower", "upper"))
    return f"{day} ({lower} to {upper})"


def format_ratio(row: _TextRow, prefix: str = "") -> str:
    ratio, lower, upper = (row[prefix + name] for name in ("rr", "lower", "upper"))
    return ratio if lower in ("", WITHHELD) else f"{ratio} ({lower} to {upper})"


def _describe_rule_ratios(rule: _TextRow) -> str:
    """Give both held-out ratios, since the first includes the season's effect and can be far larger."""
    phrase = f"{format_ratio(rule)}, not adjusted for season"
    return f"{phrase}, and {format_ratio(rule, 'monthly_')} within months" if rule["monthly_rr"] else phrase


def describe_rule_verdict(rule: _TextRow) -> str:
    if not rule["rr"]:
        return "Not tested: the held-out years have no periods to compare."
    ratios = f"rate ratio {_describe_rule_ratios(rule)}"
    if rule["is_supported"] == "True":
        return f"Confirmed on held-out years: {ratios}."
    if rule["has_raised_rate"] == "True":
        return f"No evidence that it adds to the calendar: held-out {ratios}."
    return f"Not confirmed on held-out years: {ratios}."


def describe_rule_cluster(series: ReleasedSeries, rule: _TextRow) -> str:
    return f"{format_count(rule['periods'], series.period)} with a mean count of {rule['mean_count']}"


def describe_rule_timing(rule: _TextRow) -> str:
    if rule["is_seasonal"] == "True":
        return f"centred on {format_year_day(float(rule['centre_day']))}"
    return "at any time of year"


def describe_adjustment(risk: ReleasedRow, settings: Mapping[str, Any]) -> str:
    """Name what a row of `list_leading_risks` is adjusted for."""
    if "model" in risk:
        return "the season"
    *names, last_name = [
        "trend",
        "season",
        *(name for name in settings["covariates"] if name != risk["column"]),
    ]
    return f"{truncate_text(', '.join(names), _MAX_TITLE_LENGTH)} and {last_name}"


def _describe_season(series: ReleasedSeries) -> str:
    peak = get_leading_peak(series)
    if not has_peak(series, peak):
        return describe_peak(series, peak)
    subject = "Adjusted for trend, counts" if get_trend_peak(series) else "Counts"
    ratio = peak["peak_to_trough"]
    return f"{subject} peak on {describe_peak(series, peak)}, at {ratio} times their seasonal minimum."


def _describe_weather(series: ReleasedSeries, settings: Mapping[str, Any]) -> str:
    if not series.variables:
        return ""
    if lacks_support(series, "weather"):
        if get_verdict(series, "weather"):
            return "No evidence that the weather affects counts beyond the calendar."
        return "The series is too short to test for a weather effect."
    sentences = ["Counts vary with the weather beyond the calendar."] if series.has_null_tests else []
    for row in list_leading_risks(series)[:1]:
        sentences.append(
            f"Adjusted for {describe_adjustment(row, settings)}, the strongest linear association is with "
            f"{truncate_text(row['variable'], _MAX_TITLE_LENGTH)}: a relative risk of {format_ratio(row)} "
            f"for an increase of {settings['risk_units']:g}."
        )
    return " ".join(sentences)


def _describe_best_rule(series: ReleasedSeries) -> str:
    for rule in sorted(list_supported_rules(series), key=lambda rule: -np.nan_to_num(rule.numbers["lower"])):
        return (
            f"Counts are higher when {truncate_text(rule['words'], _MAX_RULE_LENGTH)}: the rate ratio in "
            f"held-out years is {_describe_rule_ratios(rule)} (rule {rule['rule']})."
        )
    return "No rule of thumb for high counts is confirmed."


def _describe_clusters(series: ReleasedSeries) -> str:
    sentence = f"The {series.period}s form {series.totals['k']} clusters"
    if lacks_support(series, "clusters"):
        sentence += ", with no evidence that they link counts to weather"
    elif series.has_null_tests:
        sentence += ", which link counts to weather more than in the null runs"
    return f"{sentence}. {describe_k_stability(series)}".strip()


def _count_supported_headlines(series: ReleasedSeries) -> int:
    return sum(row["verdict"] == STRUCTURE for row in series.get_rows("null_tests"))


def _list_findings(all_series: Sequence[ReleasedSeries], settings: Mapping[str, Any]) -> list[str]:
    findings = []
    verdicts = set(all_series[0].tables.get_table("null_tests").text["verdict"])
    if all_series[0].variables and NO_STRUCTURE in verdicts and STRUCTURE not in verdicts:
        findings.append("Nothing was found: no season, weather effect, cluster or rule passed its null test.")
    if len(all_series) == 1:
        (series,) = all_series
        findings += [_describe_season(series), _describe_weather(series, settings)]
        if series.variables:
            findings += [_describe_best_rule(series), _describe_clusters(series)]
        return [finding for finding in findings if finding]
    ranked = sorted(all_series, key=_count_supported_headlines, reverse=True)
    for series in ranked[:_MAX_DESCRIBED_SERIES]:
        title = truncate_text(series.title, _MAX_TITLE_LENGTH)
        findings.append(f"{title}: {_describe_season(series)} {_describe_weather(series, settings)}".strip())
        if len(all_series) == 2 and list_supported_rules(series):
            findings.append(f"{title}: {_describe_best_rule(series)}")
    if len(ranked) > _MAX_DESCRIBED_SERIES:
        findings.append(f"The table below has all {len(ranked):,} series.")
    return findings


def _describe_null_tests(all_series: Sequence[ReleasedSeries]) -> str:
    if not all_series[0].has_null_tests:
        return "None was made, so these estimates have not been tested against a null reference."
    if len(all_series) == 1:
        return describe_verdict(all_series[0])
    phrases = []
    for headline, name in _list_headlines(all_series[0]):
        verdicts = [get_verdict(series, headline) for series in all_series]
        phrases.append(f"{name} in {verdicts.count(STRUCTURE)} of {sum(map(bool, verdicts))} tested")
    if all_series[0].variables:
        phrases.append(
            f"a rule of thumb in {sum(bool(list_supported_rules(series)) for series in all_series)}"
        )
    return f"Series with structure: {'; '.join(phrases)}."


def _describe_cohort(all_series: Sequence[ReleasedSeries]) -> str:
    midpoints = np.concatenate([series.charts.starts + series.charts.lengths / 2 for series in all_series])
    midpoint_years = 1970 + convert_from_days(midpoints, "Y")
    years = dict.fromkeys(map(str, (midpoint_years.min(), midpoint_years.max())))
    phrases = [
        f"{row['cases']} cases in {row['periods']} {row['period']}s "
        f"({truncate_text(row['title'], _MAX_TITLE_LENGTH)})"
        for row in (series.totals for series in all_series[:_MAX_DESCRIBED_SERIES])
    ]
    if len(all_series) > _MAX_DESCRIBED_SERIES:
        phrases[2:] = [f"and {len(all_series) - 2:,} more series"]
    variables = truncate_text(", ".join(all_series[0].variables), 2 * _MAX_TITLE_LENGTH)
    return f"{'; '.join(phrases)}. Years: {' to '.join(years)}. Weather: {variables or 'none'}."


def _describe_exclusions(
    all_series: Sequence[ReleasedSeries], skipped: ReleasedTable, exclusions: Sequence[ReleasedTable]
) -> str:
    counts = {
        name: f"{sum(series.totals.numbers[name] for series in all_series):,}" for name in _EXCLUSION_REASONS
    }
    periods = {series.period for series in all_series}
    sentences = []
    if description := describe_excluded_periods(counts):
        noun = periods.pop().capitalize() if len(periods) == 1 else "Period"
        sentences.append(f"{noun}s{' of all series' if len(all_series) > 1 else ''}: {description}.")
    if len(skipped):
        sentences.append(f"Series that could not be analysed: {len(skipped):,}.")
    steps = [step for table in exclusions for step in table.text.to_numpy() if step[1] != "0"]
    redaction_text = all_series[0].policy.redaction_text
    sentences += [f"{label}: {count}." for label, count in steps if count != redaction_text]
    if any(count == redaction_text for _, count in steps):
        other = "other " if sentences else ""
        sentences.append(f"No {other}exclusion of events is large enough to report.")
    return " ".join(sentences) or "None."


def build_overview(
    all_series: Sequence[ReleasedSeries],
    skipped: ReleasedTable,
    exclusions: Sequence[ReleasedTable],
    settings: Mapping[str, Any],
) -> Overview:
    return Overview(
        cohort=_describe_cohort(all_series),
        exclusions=_describe_exclusions(all_series, skipped, exclusions),
        findings=_list_findings(all_series, settings),
        null_run=_describe_null_tests(all_series),
    )
