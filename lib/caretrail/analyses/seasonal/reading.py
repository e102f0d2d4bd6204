"""Read the table of dates, counts and weather, with one row per site and date."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caretrail.analyses.context import InputTable
from caretrail.analyses.seasonal.periods import normalize_period_text
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.arrays import Array
from caretrail.cohort_flow import CohortFlow, Exclusion, FlowStep
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.execution.spark import SparkExecutor
from caretrail.ingest.column_mapping import ColumnSpec, format_named_role
from caretrail.ingest.input_table import open_table
from caretrail.ingest.parsers import numbers
from caretrail.ingest.parsers.dates import parse_dates_with_fallback
from caretrail.ingest.parsers.labels import parse_labels
from caretrail.ingest.reading import ColumnValues
from caretrail.ingest.unpartitioned import collect_columns

NO_DATE = Exclusion("no_date", "Rows with no usable date")
NO_SITE = Exclusion("no_site", "Rows with no site")
_REPEATED = Exclusion("repeated", "Rows that repeat another")
_COHORT_FLOW = CohortFlow("rows", [NO_DATE, NO_SITE, _REPEATED])
_WEEK_ENDING_NAME = re.compile(r"(?<![a-zA-Z])(?i:(week)?end(s|ed|ing)?)(?![a-z])|[a-z]End")


@dataclass(frozen=True)
class SeriesTable:
    """`frame` has the named columns, indexed by site and day. Without sites, the site is "".

    `fingerprint` and `values` are None for a table from `build_calendar_table`.
    """

    label: str
    frame: pd.DataFrame
    site_column: str | None
    is_week_ending: bool
    cohort_flow: list[FlowStep]
    fingerprint: Mapping[str, object] | None
    values: ColumnValues | None


def _parse_period_dates(
    row_counts: Mapping[str, int], *, cite: Callable[[str], str], date_format: str | None, skip_bad: bool
) -> dict[str, int | None]:
    dates = {text: normalize_period_text(text) for text in row_counts}
    original_texts = {date: text for text, date in dates.items()}
    date_counts = Counter[str]()
    for text, date in dates.items():
        date_counts[date] += row_counts[text]
    days = parse_dates_with_fallback(
        date_counts, cite=lambda date: cite(original_texts[date]), date_format=date_format, skip_bad=skip_bad
    )
    return {text: days[date] for text, date in dates.items()}


def _parse_counts(
    row_counts: Mapping[str, int], *, missing: Sequence[str], cite: Callable[[str], str]
) -> dict[str, int | None]:
    texts = list(row_counts)
    present_texts = [texts[index] for index in np.flatnonzero(~numbers.mask_missing_values(texts, missing))]
    try:
        counts = numbers.parse_integers(present_texts, require_integer=True, cite=cite)
    except InputError as error:
        hint = f"If it means an unknown count, list it in {format_setting('missing_values')}."
        raise InputError(f"{error} {hint}") from None
    counts = {text: count for text, count in counts.items() if count != numbers.MISSING_INTEGER}
    numbers.check_placeholders(counts, cite)
    return {text: counts.get(text) for text in texts}


def _find_ambiguous_missing_value(weather: Mapping[str, float], missing_values: Sequence[str]) -> str | None:
    """Find a missing value of all columns within the range of `weather`, such as -1 among temperatures."""
    measurements = [value for value in weather.values() if not np.isnan(value)]
    texts = sorted(weather)
    values = numbers.parse_values(texts)[0]
    is_in_range = (min(measurements, default=0) < values) & (values < max(measurements, default=0))
    is_missing = numbers.mask_missing_values(texts, numbers.select_missing_values("", missing_values))
    return next((texts[index] for index in np.flatnonzero(is_in_range & is_missing)), None)


def _parse_columns(
    values: ColumnValues,
    named_columns: Sequence[tuple[str, str]],
    saved_ranges: Mapping[str, Sequence[float]],
    settings: SeasonalSettings,
) -> None:
    """Fill `values.parsed_values`, and raise the errors of all columns together."""
    source = values.sources["series"]
    date_format = None if source.column_types.get("date") == "date" else settings.date_format
    values.parse_role("date", _parse_period_dates, date_format=date_format, skip_bad=settings.skip_bad_dates)
    if "site" in source.column_names:
        values.parse_role("site", parse_labels)
    for index, (kind, name) in enumerate(named_columns):
        role = format_named_role(index)
        missing = numbers.select_missing_values(name, settings.missing_values)
        if kind == "outcome":
            values.parse_role(role, _parse_counts, missing=missing)
            continue
        saved_range = saved_ranges.get(name, ())
        floats = values.parse_role(role, numbers.parse_floats, missing=missing, reference_values=saved_range)
        negative_texts = [text for text, value in floats.items() if value < 0]
        if name == settings.denominator and negative_texts:
            values.errors.append(
                f"{values.create_locator(role)(min(negative_texts))} is negative, but "
                f"{format_setting('denominator')} is a population."
            )
        if (text := _find_ambiguous_missing_value(floats, settings.missing_values)) is not None:
            values.errors.append(
                f"{values.create_locator(role)(text)} is in {format_setting('missing_values')}, but may be a "
                f"weather measurement. Restrict it to a column, as in {[*settings.outcomes, name][0]}={text}."
            )
    raise_input_errors(values.errors)


def _describe_conflicting_rows(site: str, day: int, values: ColumnValues) -> str:
    text = min(text for text, parsed_day in values.parsed_values["date"].items() if parsed_day == day)
    problem = f"{values.create_locator('date')(text)} has several rows"
    if site:
        return f"{problem} at {site!r}, with different values. Keep one row per date."
    hint = f"Keep one row per date, or name the column of sites with {format_setting('site_column')}."
    return f"{problem}, with different values. {hint}"


def build_calendar_table(days: Array) -> SeriesTable:
    """Return a table of `days` with no columns, for events that are counted without a `series` table."""
    frame = pd.DataFrame(index=pd.MultiIndex.from_product([[""], days], names=["site", "date"]))
    steps = ("read", NO_DATE.step, NO_SITE.step, _REPEATED.step)
    cohort_flow = _COHORT_FLOW.tabulate_counts({step: [len(days)] for step in steps})
    return SeriesTable("The events' calendar", frame, None, False, cohort_flow, None, None)


def read_series_table(
    table: InputTable,
    outcomes: Sequence[str],
    settings: SeasonalSettings,
    executor: SparkExecutor,
    saved_ranges: Mapping[str, Sequence[float]] | None = None,
) -> SeriesTable:
    """Read and validate `table`. `saved_ranges` has each weather column's extremes in a saved result."""
    named_columns = [("outcome", name) for name in outcomes]
    named_columns += [("weather", name) for name in settings.weather]
    other_columns = dict.fromkeys(settings.covariates, "covariates")
    if settings.denominator:
        other_columns[settings.denominator] = "denominator"
    named_columns += [(kind, name) for name, kind in other_columns.items() if name not in settings.weather]
    spec = ColumnSpec(("date",), ("site",), settings, named_columns=tuple(named_columns))
    source = open_table(table, "series", spec, executor)
    columns, fingerprint = collect_columns(source)
    values = ColumnValues({}, {"series": source}, settings, executor)
    for role, (indices, texts) in columns.items():
        row_counts = np.bincount(indices).tolist()
        values.row_counts[role] = Counter(dict(zip(texts.tolist(), row_counts, strict=True)))
    _parse_columns(values, named_columns, saved_ranges or {}, settings)

    decoded_columns = {}
    for role, (indices, texts) in columns.items():
        parsed_values = [values.parsed_values[role][text] for text in texts.tolist()]
        decoded_columns[role] = np.array(parsed_values, object if role == "site" else float)[indices]
    frame = pd.DataFrame({"site": ""} | decoded_columns)
    remaining = {"read": [len(frame)]}
    for exclusion, role in ((NO_DATE, "date"), (NO_SITE, "site")):
        frame = frame.dropna(subset=role)
        remaining[exclusion.step] = [len(frame)]
    frame = frame.drop_duplicates()
    remaining[_REPEATED.step] = [len(frame)]
    if not len(frame):
        raise InputError(f"No row of {source.label} has a date{' and a site' if 'site' in columns else ''}.")
    frame = frame.astype({"date": np.int64}).set_index(["site", "date"]).sort_index()
    if frame.index.has_duplicates:
        site, day = frame.index[frame.index.duplicated()][0]
        raise InputError(_describe_conflicting_rows(site, day, values))
    names_by_role = {format_named_role(index): name for index, (_, name) in enumerate(named_columns)}
    frame = frame.rename(columns=names_by_role)

    week_date = settings.week_date
    if not week_date and _WEEK_ENDING_NAME.search(str(source.column_names["date"])):
        week_date = "last"
    # An ISO week was converted to its first day, whatever the column's name or `week_date`.
    has_plain_dates = all(normalize_period_text(text) == text for text in values.parsed_values["date"])
    is_week_ending = week_date == "last" and has_plain_dates
    site_column = source.column_names.get("site")
    cohort_flow = _COHORT_FLOW.tabulate_counts(remaining)
    return SeriesTable(source.label, frame, site_column, is_week_ending, cohort_flow, fingerprint, values)
