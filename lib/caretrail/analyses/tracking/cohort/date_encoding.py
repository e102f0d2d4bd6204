"""Encode dates as integers with 31 days in every month, so that one division gives an age or a month."""

from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np

from caretrail.arrays import Array
from caretrail.ingest.parsers.dates import EPOCH

MONTH = 31
YEAR = 12 * MONTH
# Sentinels for an unknown date, which sort before and after every real one.
MIN_DATE = -1
MAX_DATE = 10_000 * YEAR


def encode_date(day: date) -> int:
    return day.year * YEAR + (day.month - 1) * MONTH + day.day - 1


def decode_dates(dates: Array) -> Array:
    """Convert encoded dates to days since 1970-01-01."""
    months = (dates // MONTH - EPOCH.year * 12).astype("datetime64[M]")
    return months.astype("datetime64[D]").astype(np.int64) + dates % MONTH


def encode_days(days: Array) -> Array:
    """Convert days since 1970-01-01 to encoded dates."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return (months.astype(np.int64) + EPOCH.year * 12) * MONTH + (dates - months).astype(np.int64)


def shift_dates(dates: Array, day_count: int) -> Array:
    """Add calendar days to encoded dates, skipping the encoded days that a short month lacks."""
    return encode_days(decode_dates(dates) + day_count)


def encode_epoch_days(days: Mapping[str, int | None]) -> dict[str, int]:
    """Encode each cell value's days since 1970-01-01. None becomes `MIN_DATE`."""
    return {
        text: MIN_DATE if day is None else encode_date(EPOCH + timedelta(day)) for text, day in days.items()
    }
