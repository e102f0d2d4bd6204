from contextlib import suppress
from datetime import date, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caretrail import InputError
from caretrail.ingest.encoding import normalize_cells
from caretrail.ingest.parsers.dates import check_date_format, parse_dates, parse_patient_dates

EPOCH = date(1970, 1, 1)
DATE_FORMATS = ["%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%d %b %Y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d", "%Y%m%d.0"]
TIMESTAMP_FORMATS = [
    "%Y-%m-%d 23:59:59",
    "%Y-%m-%dT00:30:00+02:00",
    "%Y-%m-%dT23:30:00.000Z",
    "%d%b%Y:08:15:00",
    "%Y%m%d0815",
]


def parse_column(values, date_format=None, skip_bad=False):
    """Strip the time of day as an executor does, and return each value's date or None."""
    values = normalize_cells("date", pa.array(values)).to_pylist()
    days = parse_dates(dict.fromkeys(values, 1), date_format=date_format, skip_bad=skip_bad, cite=repr)
    return [None if days[value] is None else EPOCH + timedelta(days[value]) for value in values]


@given(
    st.dates(date(1800, 1, 1), date(2399, 12, 31)),
    st.sampled_from(DATE_FORMATS + TIMESTAMP_FORMATS),
    st.sampled_from([str, str.upper]),
)
def test_supported_formats_are_parsed_ignoring_time_and_zone(day, date_format, convert_case):
    assert parse_column([convert_case(day.strftime(date_format))]) == [day]


def test_day_and_month_order_is_inferred_from_column():
    assert parse_column(["03/04/2010", "13/04/2010"])[0] == date(2010, 4, 3)
    assert parse_column(["03/04/2010", "04/13/2010"])[0] == date(2010, 3, 4)


@pytest.mark.parametrize(
    ("value", "date_format"),
    [
        ("03/04/2010", "%m/%d/%Y"),
        ("40241", "excel"),
        ("18325", "sas"),
        ("201003040815", "%Y%m%d%H%M"),
        ("20100304 0815", "%Y%m%d %H%M"),
        ("4.3.10 08:15", "%d.%m.%y %H:%M"),
    ],
)
def test_explicit_date_format_is_applied(value, date_format):
    check_date_format(date_format)
    assert parse_column([value], date_format) == [date(2010, 3, 4)]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["03/04/2010"], "may have the day or the month first"),
        (["13/04/2010", "04/13/2010"], "has the day first, and '04/13/2010' the month"),
        (["2010-02-30", "2010-02-03"], "'2010-02-30' is not a date"),
        (["9999-12-31", "2010-02-03"], "'9999-12-31' is not a date"),
        (["1900-01-01", "2010-02-03"], "'1900-01-01' is years from any other date"),
        (["3/4/10"], "four-digit year"),
        (["40241"], "date_format"),
    ],
)
def test_ambiguous_invalid_or_placeholder_date_is_rejected(values, message):
    with pytest.raises(InputError, match=message):
        parse_column(values)


def test_missing_and_skipped_dates_become_none():
    assert parse_column(["", "NA", "soon", "2010-03-04"], skip_bad=True) == [
        None,
        None,
        None,
        date(2010, 3, 4),
    ]


def test_invalid_majority_is_rejected_despite_skip_bad():
    with pytest.raises(InputError, match="date_format"):
        parse_column(["soon", "later", "2010-03-04"], skip_bad=True)


def test_placeholder_is_valid_only_near_other_dates():
    assert parse_column(["1970-01-01", "1971-05-05"])[0] == date(1970, 1, 1)
    assert parse_column(["1970-01-01", "2010-05-05"], skip_bad=True)[0] is None


def test_two_digit_years_map_to_1950_through_2049():
    dates = parse_column(["1/2/64", "1/2/71", "1/2/49"], "%d/%m/%y")
    assert [parsed.year for parsed in dates] == [1964, 1971, 2049]


@pytest.mark.parametrize("date_format", ["%d/%M/%Y", "%m/%Y", "dd/mm/yyyy", "%d/%d/%Y", "%Q"])
def test_format_without_day_month_and_year_is_rejected(date_format):
    with pytest.raises(InputError, match="a format with a day, a month and a year"):
        check_date_format(date_format)


@given(st.lists(st.text("0123456789-/. :TMarč", max_size=12), max_size=6), st.randoms())
def test_result_or_error_is_independent_of_value_order(values, random):
    def try_parse(values):
        try:
            return parse_dates(dict.fromkeys(values, 1), date_format=None, skip_bad=True, cite=repr)
        except InputError as error:
            return str(error)

    assert try_parse(values) == try_parse(random.sample(values, len(values)))


@given(
    st.lists(st.dates(date(1901, 1, 1), date(2300, 1, 1)), min_size=1, max_size=5),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y"]),
)
def test_day_and_month_are_never_swapped(days, date_format):
    expected = {day.strftime(date_format): (day - EPOCH).days for day in days}
    with suppress(InputError):
        assert (
            parse_dates(dict.fromkeys(expected, 1), date_format=None, skip_bad=False, cite=repr) == expected
        )


def test_birth_on_day_zero_needs_its_century_too():
    with pytest.raises(InputError, match="needs its century"):
        parse_patient_dates(
            {"1/1/70": 1}, kind="birth_date", date_format="%d/%m/%y", skip_bad=False, cite=str
        )
