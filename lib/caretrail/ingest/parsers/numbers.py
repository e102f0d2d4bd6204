"""Parse ages, counts and measurements, allowing for decimal commas, detection limits and placeholders."""

import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.missing_values import is_missing

TextCells: TypeAlias = Sequence[str] | Array | pa.Array

MISSING_INTEGER = -1
NONE_LABEL = "none"
"""A valid label in a categorical column, and a missing value in a numeric one."""
THOUSANDS_PATTERN = r"^[^,]*\b[1-9]\d{0,2},\d{3}$"
"""Matches a number such as 1,200, whose comma may be a thousands separator or a decimal comma."""
_NUMBER_PATTERN = r"^[<>]?=? ?[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?$"
_MAX_INTEGER = 1_000_000
_MAX_MAGNITUDE = 1e30  # An infinite float in a typed source reaches the parser as a larger number.
_PLACEHOLDERS = {99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768}
_COMMON_MISSING_MARKERS = pa.array(["", "NA"])
_BOOLEANS = {"true": 1, "yes": 1, "y": 1, "false": 0, "no": 0, "n": 0}


def parse_integers(
    values: Collection[str], *, require_integer: bool, cite: Callable[[str], str]
) -> dict[str, int]:
    """Parse distinct values to non-negative integers, or to `MISSING_INTEGER`. A fraction is rounded down.

    With `require_integer`, a fraction is an error, and so is 2.000, which may mean two thousand.
    """
    integers = dict.fromkeys(values, MISSING_INTEGER)
    pattern = r"(\d{1,7})([.,](0?0?|0{4,}))?" if require_integer else r"(\d{1,7})([.,]\d*)?"
    for value in sorted(value for value in values if not is_missing(value)):
        match = re.fullmatch(pattern, value, re.ASCII)
        if not match or int(match[1]) > _MAX_INTEGER:
            expected = "an integer without separators" if require_integer else "a number"
            raise InputError(f"{cite(value)} is not {expected} from 0 to {_MAX_INTEGER}.")
        integers[value] = int(match[1])
    return integers


def match_pattern(texts: pa.Array, pattern: str) -> Array:
    """Return a boolean mask of the `texts` that contain a match of the regular expression `pattern`."""
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


def mask_non_numeric(labels: Array) -> Array:
    """Return a mask of the `labels` from `parse_values` that are invalid in a numeric column."""
    return ~np.isin(labels, ["", NONE_LABEL])


def parse_values(values: TextCells) -> tuple[Array, Array]:
    """Return each cell's number, or NaN, and its normalized label, which is empty if numeric or missing.

    Decimal commas are accepted, yes and no become 1 and 0, and <5 becomes the largest float below 5.
    """
    texts = pc.replace_substring(pc.utf8_lower(pa.array(values, pa.string())), "−", "-")
    is_number = match_pattern(texts, _NUMBER_PATTERN)
    literals = pc.replace_substring(pc.utf8_ltrim(texts.filter(is_number), "<>= +"), ",", ".")
    numbers = np.full(len(texts), np.nan)
    numbers[is_number] = literals.cast(pa.float64()).to_numpy()
    for operator, direction in (("<", -np.inf), (">", np.inf)):
        is_censored = match_pattern(texts, f"^{operator}[^=]")
        numbers[is_censored] = np.nextafter(numbers[is_censored], direction)
    labels = np.full(len(texts), "", object)
    for index, text in zip(np.flatnonzero(~is_number), texts.filter(~is_number).to_pylist(), strict=True):
        if text in _BOOLEANS:
            numbers[index] = _BOOLEANS[text]
        elif text == NONE_LABEL or not is_missing(text):
            labels[index] = normalize_label(text)
    return numbers, labels.astype(str)


def select_missing_values(column: str, missing: Sequence[str]) -> list[str]:
    """Return the `missing` values that apply to all columns, such as -1, or to `column`, such as cases=-1."""
    entries = (entry.rpartition("=") for entry in missing)
    return [
        value.strip() for name, _, value in entries if normalize_label(name) in ("", normalize_label(column))
    ]


def mask_missing_values(values: TextCells, missing: Sequence[str]) -> Array:
    """Return a mask of the `values` that equal one of the user's `missing` values, as a number or a label."""
    if not missing:
        return np.zeros(len(values), bool)
    texts = pa.array(values, pa.string())
    numbers, labels = parse_values(texts)
    missing_numbers, missing_labels = parse_values(list(missing))
    mask = np.isin(numbers, missing_numbers) | ((labels != "") & np.isin(labels, missing_labels))
    # Words are compared as text, so that listing 0 as missing does not also remove "no".
    is_word = match_pattern(texts, "^[a-zA-Z]")
    words = [normalize_label(word) for word in texts.filter(is_word).to_pylist()]
    mask[is_word] = np.isin(words, list(map(normalize_label, missing)))
    return mask


def has_decimal_commas(texts: pa.Array) -> bool:
    """Return whether any of the numeric `texts` has a comma that cannot be a thousands separator."""
    return bool((match_pattern(texts, ",") & ~match_pattern(texts, THOUSANDS_PATTERN)).any())


def parse_floats(
    values: Collection[str],
    *,
    missing: Sequence[str],
    cite: Callable[[str], str],
    reference_values: Sequence[float] = (),
) -> dict[str, float]:
    """Parse distinct values to floats, or to NaN. `reference_values` is passed to `check_placeholders`."""
    texts = np.array(sorted(values))
    numbers, labels = parse_values(texts)
    missing_mask = mask_missing_values(texts, missing)
    numbers[missing_mask] = np.nan
    is_invalid = (mask_non_numeric(labels) & ~missing_mask) | (np.abs(numbers) > _MAX_MAGNITUDE)
    if is_invalid.any():
        raise InputError(format_non_numeric_error(cite(texts[is_invalid][0].item())))
    numeric_texts = pa.array(texts[~np.isnan(numbers)], pa.string())
    is_ambiguous = match_pattern(numeric_texts, THOUSANDS_PATTERN)
    if is_ambiguous.any() and not has_decimal_commas(numeric_texts):
        raise InputError(format_ambiguous_comma_error(cite(numeric_texts[is_ambiguous.argmax()].as_py())))
    floats = dict(zip(texts.tolist(), numbers.tolist(), strict=True))
    check_placeholders(
        {text: number for text, number in floats.items() if not math.isnan(number)}, cite, reference_values
    )
    return floats


class FloatColumn(NamedTuple):
    """A column's `numbers`, and a few `sample_cells` that suffice for `parse_floats` to validate it."""

    numbers: Array
    sample_cells: Array


def parse_float_column(cells: pa.Array, missing: Sequence[str]) -> FloatColumn:
    """Parse, on an executor, a column that has too many distinct values to send to the driver.

    The sample has the minimum, the maximum, each possible placeholder, and one example each of a
    non-numeric cell, an ambiguous comma and a decimal comma.
    """
    cells = pc.utf8_trim_whitespace(cells)
    sample_cells = []
    try:  # Arrow's cast is much faster than `parse_values`, but accepts only plain float literals.
        literals = pc.if_else(pc.is_in(cells, _COMMON_MISSING_MARKERS), None, cells)
        numbers = literals.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        missing_numbers, _ = parse_values(list(missing))
        numbers[np.isin(numbers, missing_numbers) | np.isnan(numbers)] = np.nan  # All NaNs get the same bits.
    except pa.ArrowInvalid:
        encoded = cells.fill_null("").dictionary_encode()
        texts = encoded.dictionary
        numbers, labels = parse_values(texts)
        missing_mask = mask_missing_values(texts, missing)
        numbers[missing_mask] = np.nan
        has_ambiguous_comma = match_pattern(texts, THOUSANDS_PATTERN)
        has_decimal_comma = match_pattern(texts, ",") & ~has_ambiguous_comma & ~np.isnan(numbers)
        for mask in (mask_non_numeric(labels), has_ambiguous_comma, has_decimal_comma):
            if len(examples := texts.filter(mask & ~missing_mask)):
                sample_cells.append(pc.min(examples).as_py())
        numbers = numbers[encoded.indices.to_numpy()]
    is_placeholder = np.isin(np.abs(numbers), list(_PLACEHOLDERS))
    other_numbers = np.where(is_placeholder, np.nan, numbers)
    _, first_indices = np.unique(numbers[is_placeholder], return_index=True)
    sample_rows = np.flatnonzero(is_placeholder)[first_indices].tolist()
    if not np.isnan(other_numbers).all():
        sample_rows = [np.nanargmin(other_numbers), np.nanargmax(other_numbers), *sample_rows]
    sample_cells += [cells[row].as_py() for row in sample_rows]
    # Adding 0.0 converts -0.0 to 0.0. The empty cell gives an empty sample a string dtype.
    return FloatColumn(numbers + 0.0, np.array([*sample_cells, ""]))


def format_non_numeric_error(citation: str) -> str:
    return f"{citation} is not a number. Correct it, or list it in {format_setting('missing_values')}."


def format_ambiguous_comma_error(citation: str) -> str:
    return f"{citation} has a comma that may mark thousands or decimals. Remove it, or use a decimal point."


def check_placeholders(
    numbers: Mapping[str, float], cite: Callable[[str], str], reference_values: Sequence[float] = ()
) -> None:
    """Reject a placeholder such as -999 whose distance from the other `numbers` exceeds their range.

    `reference_values` are values of the same column in other data, and extend that range.
    """
    other_numbers = [
        *reference_values,
        *(number for number in numbers.values() if abs(number) not in _PLACEHOLDERS),
    ]
    if len(other_numbers) < 2:
        return
    low, high = min(other_numbers), max(other_numbers)
    for text, number in sorted(numbers.items()):
        if max(low - number, number - high) > high - low and (number < 0 or number >= 999):
            raise InputError(
                f"{cite(text)} is far from every other value, and is a common placeholder for a missing "
                f"value. List it in {format_setting('missing_values')}."
            )
