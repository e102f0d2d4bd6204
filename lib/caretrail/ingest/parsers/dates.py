"""Parse dates to days since 1970-01-01. Time zones are ignored, so the calendar date in the text is used."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial

import numpy as np

from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting
from caretrail.missing_values import is_missing

TIME_OF_DAY_PATTERN = r"[T\s:,]+\d{1,2}:\d\d.*$|^(\d{8})T?\d{4}(\d\d)?Z?$"
"""Replacing a match by its first group strips the time of day. The syntax suits both Python and Arrow."""

EPOCH = date(1970, 1, 1)
DAYS_PER_YEAR = 365.25
# The range includes de-identified dates, which reach the 2200s, and excludes 0001-01-01 and 9999-12-31.
_VALID_YEARS = range(1800, 2400)
_TWO_DIGIT_YEAR_PIVOT = 2050  # Two-digit years map to 1950 through 2049.
_PLACEHOLDERS = set("1800-01-01 1899-12-30 1899-12-31 1900-01-01 1960-01-01 1970-01-01 2099-12-31".split())
_PLACEHOLDER_ISOLATION_DAYS = 5 * 365
_SERIAL_DATE_EPOCHS = {"excel": date(1899, 12, 30), "sas": date(1960, 1, 1)}
_MONTHS = "january february march april may june july august september october november december".split()
MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
_UNAMBIGUOUS_PATTERNS = [
    re.compile(pattern, re.ASCII | re.IGNORECASE)
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)(\.0)?",
        r"(?P<d>\d\d?)\.?[- /]?(?P<m>[a-z]{3,9})\.?[- /]?(?P<y>\d{4})",
        r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
    )
]
_YEAR_LAST_PATTERN = re.compile(
    r"(?P<first>\d\d?)(?P<separator>[-/.]) ?(?P<second>\d\d?)(?P=separator) ?(?P<year>\d{4})", re.ASCII
)


def parse_dates(
    row_counts: Mapping[str, int],
    *,
    date_format: str | None,
    skip_bad: bool,
    cite: Callable[[str], str],
    plausible_dates: Collection[str] = (),
) -> dict[str, int | None]:
    """Parse a column's distinct values, which have no time of day. A missing date becomes None.

    With `skip_bad`, so do placeholders and invalid dates, unless over half of the rows are invalid.
    The ISO dates in `plausible_dates` are never treated as placeholders.
    """
    values = sorted(value for value in row_counts if not is_missing(value))
    is_day_first = bool(date_format) or _is_day_first(values, cite)
    days: dict[str, int | None] = dict.fromkeys(row_counts)
    for value in values:
        with suppress(ValueError, KeyError, OverflowError, re.error):
            if date_format:
                parsed = _parse_with_format(value, date_format)
            else:
                parsed = _parse_by_pattern(value, is_day_first)
            if parsed.year in _VALID_YEARS:
                days[value] = (parsed - EPOCH).days
    invalid = [value for value in values if days[value] is None]
    can_skip = 2 * sum(row_counts[value] for value in invalid) <= sum(row_counts[value] for value in values)
    skip_hint = f", or exclude such rows with {format_setting('skip_bad_dates')}" if can_skip else ""
    if invalid and not (skip_bad and can_skip):
        expected = f"in the format {date_format}" if date_format else "with day, month and four-digit year"
        others = f" (nor are {len(invalid) - 1:,} other values)" if len(invalid) > 1 else ""
        raise InputError(
            f"{cite(invalid[0])} is not a date from {_VALID_YEARS[0]} to {_VALID_YEARS[-1]} {expected}"
            f"{others}. Correct it, or set {format_setting('date_format')}{skip_hint}."
        )
    for value in _find_placeholders(days, plausible_dates):
        if not skip_bad:
            raise InputError(
                f"{cite(value)} is years from any other date, and is a common placeholder for a missing "
                f"date. Correct it{skip_hint}."
            )
        days[value] = None
    return days


def parse_dates_with_fallback(
    row_counts: Mapping[str, int],
    *,
    date_format: str | None,
    skip_bad: bool,
    cite: Callable[[str], str],
    plausible_dates: Collection[str] = (),
) -> dict[str, int | None]:
    """Call `parse_dates`, and retry without `date_format`, which may describe only another column."""
    parse = partial(parse_dates, row_counts, skip_bad=skip_bad, cite=cite, plausible_dates=plausible_dates)
    try:
        return parse(date_format=date_format)
    except InputError as error:
        with suppress(InputError):
            return parse(date_format=None)
        raise error from None


def parse_patient_dates(
    row_counts: Mapping[str, int],
    *,
    kind: str,
    date_format: str | None,
    skip_bad: bool,
    cite: Callable[[str], str],
) -> dict[str, int | None]:
    """Parse the dates of the role `kind`: birth, death, or the start or end of follow-up.

    A bare year becomes 1 January for a birth or a start, and 31 December for a death or an end.
    """
    is_birth = kind == "birth_date"
    is_end = kind in ("death_date", "end_date")
    days: dict[str, int | None] = {}
    if date_format not in _SERIAL_DATE_EPOCHS:
        for value in row_counts:
            year = re.fullmatch(r"(\d{4})([.,]0+)?", value, re.ASCII)
            if year and int(year[1]) in _VALID_YEARS:
                days[value] = _parse_iso_date(f"{year[1]}-12-31" if is_end else f"{year[1]}-01-01")
            elif is_end and re.search(r"^9999|9999$|^2099\D?12\D?31$", value):
                days[value] = None  # Databases use these placeholders for an open interval.
    full_dates = {value: count for value, count in row_counts.items() if value not in days}
    plausible_dates = ("1960-01-01", "1970-01-01") if is_birth else ()
    days |= parse_dates_with_fallback(
        full_dates, date_format=date_format, skip_bad=skip_bad, cite=cite, plausible_dates=plausible_dates
    )
    if is_birth and "%y" in (date_format or ""):
        for value in sorted(full_dates):
            if days[value] is not None and not re.search(r"\d{4}\D|\D\d{4}", value):
                raise InputError(
                    f"{cite(value)}: a date of birth needs its century. Export it with a four-digit year."
                )
    return days


def _parse_iso_date(text: str) -> int:
    return (date.fromisoformat(text) - EPOCH).days


def _find_placeholders(days: Mapping[str, int | None], plausible_dates: Collection[str]) -> list[str]:
    """Return the sorted values that are a known placeholder date and are far from every other date."""
    placeholder_days = set(map(_parse_iso_date, _PLACEHOLDERS.difference(plausible_dates)))
    other_days = {day for day in days.values() if day is not None} - placeholder_days
    isolated_days = {
        day
        for day in placeholder_days.intersection(days.values())
        if all(abs(day - other_day) > _PLACEHOLDER_ISOLATION_DAYS for other_day in other_days)
    }
    return sorted(value for value, day in days.items() if day in isolated_days)


def check_date_format(date_format: str) -> None:
    """Reject a format that does not round-trip a date. With %M for %m, every date would be in January."""
    if date_format in _SERIAL_DATE_EPOCHS:
        return
    sample = datetime(2001, 11, 23, 12, tzinfo=UTC)
    with suppress(ValueError, re.error):
        if _parse_with_format(sample.strftime(date_format), date_format) == sample.date():
            return
    raise InputError(
        f"{format_setting('date_format')} is {date_format!r}. It must be excel, sas, or a format with a day, "
        "a month and a year, such as %d/%m/%Y."
    )


def _parse_with_format(value: str, date_format: str) -> date:
    if date_format in _SERIAL_DATE_EPOCHS:
        return _SERIAL_DATE_EPOCHS[date_format] + timedelta(days=float(value.replace(",", ".")) // 1)
    try:
        parsed = datetime.strptime(value, date_format).date()
    except ValueError:  # The time of day was stripped from `value`, so strip it from the format too.
        parsed = datetime.strptime(value, re.sub(r"[T\s:,]*%[HI]:?%M.*$", "", date_format)).date()
    if "%y" in date_format and parsed.year >= _TWO_DIGIT_YEAR_PIVOT:
        return parsed.replace(year=parsed.year - 100)
    return parsed


def _parse_by_pattern(value: str, is_day_first: bool) -> date:
    if match := _YEAR_LAST_PATTERN.fullmatch(value):
        day, month = match.group("first", "second") if is_day_first else match.group("second", "first")
        return date(int(match["year"]), int(month), int(day))
    for pattern in _UNAMBIGUOUS_PATTERNS:
        if match := pattern.fullmatch(value):
            month_number = int(match["m"]) if match["m"].isdigit() else MONTH_NUMBERS[match["m"].lower()]
            return date(int(match["y"]), month_number, int(match["d"]))
    raise ValueError(f"{value!r} matches no date pattern.")


def _is_day_first(values: list[str], cite: Callable[[str], str]) -> bool:
    """Infer the field order of dates such as 03/04/2010. Raise `InputError` if it is mixed or ambiguous."""
    examples: dict[str, str] = {}
    for match in filter(None, map(_YEAR_LAST_PATTERN.fullmatch, values)):
        first, second = int(match["first"]), int(match["second"])
        if second <= 12 < first <= 31:
            examples.setdefault("day_first", match.string)
        elif first <= 12 < second <= 31:
            examples.setdefault("month_first", match.string)
        elif first != second and match["separator"] != ".":  # Dotted dates are day-first by convention.
            examples.setdefault("ambiguous", match.string)
    hint = f"{format_setting('date_format')}, for example to %d/%m/%Y or %m/%d/%Y."
    if "day_first" in examples and "month_first" in examples:
        raise InputError(
            f"{cite(examples['day_first'])} has the day first, and {cite(examples['month_first'])} the "
            f"month. Correct them, or set {hint}"
        )
    if examples.keys() == {"ambiguous"}:
        raise InputError(
            f"{cite(examples['ambiguous'])} may have the day or the month first, and no other date in the "
            f"column determines the order. Set {hint}"
        )
    return "month_first" not in examples


def compute_date_span(dates: Array, row_counts: Array, year_length: int = 365) -> tuple[int, int]:
    """Return the first and last of the ascending `dates`, ignoring outliers.

    One mistyped year would otherwise extend everyone's follow-up by decades. Outliers lie beyond a gap of
    over `year_length`, which is in the unit of `dates`, and have under 1% of the rows.
    """
    cumulative_shares = np.cumsum(row_counts)[:-1] / row_counts.sum()
    is_gap = np.diff(dates) > year_length
    first_index = np.flatnonzero(is_gap & (cumulative_shares < 0.01)).max(initial=-1) + 1
    last_index = np.flatnonzero(is_gap & (cumulative_shares > 0.99)).min(initial=len(dates) - 1)
    return int(dates[first_index]), int(dates[last_index])
