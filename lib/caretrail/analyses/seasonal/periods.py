"""Calendar arithmetic for periods, which are days, weeks or months. Dates are in days since 1970."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting

YEAR_DAYS = 365.25
SEASONS = ("spring", "summer", "autumn", "winter")
MEAN_PERIOD_DAYS = {"day": 1, "week": 7, "month": YEAR_DAYS / 12}
_MONTH_FORMATS = ("%Y-%m", "%Y/%m", "%YM%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%Y")


def normalize_period_text(text: str) -> str:
    """Return the ISO date of the first day of a month or an ISO week, and any other `text` unchanged."""
    if week := re.fullmatch(r"(\d{4})[- ]?W(\d\d?)", text, re.IGNORECASE | re.ASCII):
        with suppress(ValueError):
            return date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat()
    if month := re.fullmatch(r"(\d{4})(0[1-9]|1[0-2])", text, re.ASCII):
        return f"{month[1]}-{month[2]}-01"
    if re.fullmatch(r"\d{4}[-/M]\d\d?|\w+[-/ ]\d{4}", text):
        for month_format in _MONTH_FORMATS:
            with suppress(ValueError):
                return datetime.strptime(text, month_format).date().isoformat()
    return text


def convert_from_days(days: Array, unit: str) -> Array:
    """Return the month ("M") or year ("Y") since 1970 that contains each day."""
    return np.floor(days).astype(np.int64).astype("M8[D]").astype(f"M8[{unit}]").astype(np.int64)


def convert_to_days(values: object, unit: str) -> Array:
    """Return the first day of each month ("M") or year ("Y") since 1970, or the day of each date ("D")."""
    return np.asarray(values).astype(f"M8[{unit}]").astype("M8[D]").astype(np.int64)


def infer_period(days: Array, label: str) -> str:
    """Infer the period from the median step between `days`, which are distinct and ascending."""
    steps = np.diff(days)
    median_step = np.sort(steps)[(len(steps) - 1) // 2] if len(steps) else 1
    if median_step == 7:
        return "week"
    if 28 <= median_step <= 31:
        return "month"
    if median_step > 7:
        raise InputError(
            f"{label}: the dates are mostly {median_step} days apart. If rows are days, weeks or months with "
            f"gaps between them, set {format_setting('period')}."
        )
    is_month_step = (steps >= 28) & (steps <= 31)
    for name, is_match, run_size in (("weeks", steps == 7, 8), ("months", is_month_step, 4)):
        if len(steps) >= run_size and (starts_run := sliding_window_view(is_match, run_size).all(1)).any():
            raise InputError(
                f"{label}: most rows are days, but those from {days[starts_run.argmax()].astype('M8[D]')} "
                f"look like {name}. Keep rows of one period or, if these are single days too, set "
                f"{format_setting('period')} to day."
            )
    return "day"


def check_period(days: Array, period: str, label: str) -> None:
    """Raise `InputError` if two adjacent `days`, which are distinct and ascending, contradict `period`."""
    if period == "week":
        is_invalid = np.diff(days) % 7 > 0
        violation = "are not whole weeks apart"
    else:
        is_invalid = np.diff(convert_from_days(days, "M")) == 0
        violation = "are in one month"
    if period != "day" and is_invalid.any():
        earlier, later = days[is_invalid.argmax() :][:2].astype("M8[D]")
        raise InputError(
            f"{label}: the rows are {period}s, and {earlier} and {later} {violation}. "
            f"Check {format_setting('period')}."
        )


def compute_spans(days: Array, period: str, *, is_week_ending: bool = False) -> tuple[Array, Array, Array]:
    """Return each period's ordinal (adjacent periods differ by 1), its first day and its length in days."""
    if period == "month":
        months = convert_from_days(days, "M")
        starts = convert_to_days(months, "M")
        return months, starts, convert_to_days(months + 1, "M") - starts
    length = 7 if period == "week" else 1
    starts = days - (length - 1) if is_week_ending else days
    return days // length, starts, np.full(len(days), length)


def compute_person_time(lengths: Array, denominators: Array | None) -> Array:
    """Return each period's time at risk, in days of the mean population."""
    return lengths if denominators is None else lengths * (denominators / denominators.mean())


def list_period_starts(days: Array, period: str) -> Array:
    """Return the first day of each period from that of `days[0]` to that of `days[-1]`. Weeks are ISO's."""
    span = np.arange(days[0], days[-1] + 1)
    if period == "month":
        return convert_to_days(np.unique(convert_from_days(span, "M")), "M")
    return np.unique(span - (span + 3) % 7) if period == "week" else span


def compute_circular_mean(times: Array) -> tuple[float, float]:
    """Return the mean day of the year, and the resultant length, from 0 (uniform) to 1 (a single day)."""
    resultant = np.exp(2j * np.pi * times / YEAR_DAYS).mean()
    return float(np.angle(resultant) * YEAR_DAYS / (2 * np.pi) % YEAR_DAYS), float(abs(resultant))


def format_count(count: object, noun: str) -> str:
    return f"1 {noun}" if str(count) == "1" else f"{count} {noun}s"


def format_year_day(day_of_year: float) -> str:
    day = date(2000, 12, 31) + timedelta(round(day_of_year))
    return f"{day.day} {day:%b}"
