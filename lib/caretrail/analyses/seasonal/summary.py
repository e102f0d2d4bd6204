"""The text summary of a result. Unlike the report, it names every skipped series and has every note."""

from collections.abc import Iterator, Mapping
from textwrap import fill
from typing import Any

from caretrail.analyses.seasonal.metadata import SeasonalMetadata
from caretrail.analyses.seasonal.report import findings
from caretrail.analyses.seasonal.report.released import ReleasedSeries
from caretrail.reporting.disclosure import DisclosurePolicy

_LINE_WIDTH = 110


def format_exclusion_lines(run: SeasonalMetadata, policy: DisclosurePolicy) -> list[str]:
    """Format the excluded rows of `series`, which are periods and so are exact, and the excluded events."""
    counts = [(f"{step['rows_left_out']:,}", step["label"]) for step in run["cohort_flow"]]
    for step in run.get("event_flow") or []:
        if step["events_left_out"]:
            counts.append((policy.format_count(step["events_left_out"]), step["label"]))
    return [f"{count:>12}  {label}" for count, label in counts if count != "0"]


def _list_other_ks(series: ReleasedSeries) -> list[str]:
    """Return the maxima of the silhouette, best first, except for the chosen k."""
    rows = [
        row for row in series.get_rows("silhouettes") if row["maximum"] and row["k"] != series.totals["k"]
    ]
    return [row["k"] for row in sorted(rows, key=lambda row: -row.numbers["silhouette"])]


def _describe_peaks(series: ReleasedSeries) -> str:
    leading_peak = findings.get_leading_peak(series)
    text = findings.describe_peak(series, leading_peak)
    paper_peak = series.get_rows("peaks")[0]
    if leading_peak is not paper_peak and findings.has_peak(series, leading_peak):
        text += ", adjusted for trend."
        if findings.has_peak(series, paper_peak):
            text += f" Model A: {findings.describe_peak(series, paper_peak)}."
    return text


def _describe_risks(series: ReleasedSeries, settings: Mapping[str, Any], max_risks: int) -> Iterator[str]:
    if not findings.lacks_support(series, "weather"):
        for row in findings.list_leading_risks(series)[:max_risks]:
            ratio = f"{findings.format_ratio(row)} per {settings['risk_units']:g} of {row['variable']}"
            yield f"  Relative risk: {ratio}, adjusted for {findings.describe_adjustment(row, settings)}."


def _describe_series(series: ReleasedSeries) -> Iterator[str]:
    totals = series.totals
    size = f"{series.title}: {totals['periods']} {series.period}s"
    other_ks = ", ".join(_list_other_ks(series))
    suffix = f"; the silhouette also peaks at {other_ks}" if other_ks else ""
    yield f"{size} in {totals['k']} clusters{suffix}." if series.variables else f"{size}."
    if stability := findings.describe_k_stability(series):
        yield f"  {stability}"
    if exclusions := findings.describe_excluded_periods(totals):
        yield f"  Left out: {exclusions}."
    yield f"  Peak: {_describe_peaks(series)}"
    if problems := series.list_model_problems():
        yield f"  {len(problems)} of its models have no estimate. {problems[0]}"


def _describe_rules(series: ReleasedSeries, max_rules: int) -> Iterator[str]:
    if not series.rules:
        yield "  No high-incidence cluster can be reported."
    elif findings.lacks_support(series, "weather"):
        yield "  No rule of thumb is listed, since there is no evidence of a weather effect."
    else:
        for rule in series.rules[:max_rules]:
            cluster = findings.describe_rule_cluster(series, rule)
            verdict = findings.describe_rule_verdict(rule)
            text = f"Rule {rule['rule']}: {cluster}, when {rule['words']}. {verdict}"
            yield fill(text, _LINE_WIDTH, initial_indent="  ", subsequent_indent="    ")
        if len(series.rules) > max_rules:
            yield f"  High-incidence clusters: {len(series.rules)}, in the report."


def format_summary(
    all_series: list[ReleasedSeries], skip_reasons: list[tuple[str, str]], run: SeasonalMetadata
) -> str:
    """Format the summary. `skip_reasons` has the title and reason of each series that was not analysed."""
    verdicts = filter(None, map(findings.describe_verdict, all_series))
    lines = [*(fill(verdict, _LINE_WIDTH, subsequent_indent="  ") for verdict in verdicts), ""]
    max_listed = 3 if len(all_series) < 4 else 0
    for series in all_series:
        lines += _describe_series(series)
        if series.variables:
            lines += _describe_risks(series, run["settings"], max_listed)
            lines += _describe_rules(series, max_listed)
        lines.append("")
    lines += [f"{title} was not analysed. {reason}" for title, reason in skip_reasons]
    lines += run["notes"]
    if exclusion_lines := format_exclusion_lines(run, all_series[0].policy):
        lines += ["Left out:", *exclusion_lines]
    return "\n".join(lines).strip()
