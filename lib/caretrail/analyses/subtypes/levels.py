"""Parse a column's distinct values into its levels, which are the branches of the tree."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa

from caretrail.analyses.subtypes.settings import SubtypeSettings
from caretrail.errors import InputError, format_setting
from caretrail.ingest.encoding import MAX_CODE_LENGTH
from caretrail.ingest.parsers.dates import MONTH_NUMBERS
from caretrail.ingest.parsers.labels import normalize_label, parse_labels
from caretrail.ingest.parsers.numbers import (
    NONE_LABEL,
    THOUSANDS_PATTERN,
    has_decimal_commas,
    mask_missing_values,
    parse_values,
    select_missing_values,
)
from caretrail.missing_values import is_missing

MAX_VALUES = 10_000
_MAX_DISCRETE_LEVELS = 20
_NUMBER = re.compile(r"[-+−]?((0|[1-9]\d{0,14})([.,]\d*)?|[.,]\d+)([eE][-+]\d\d?)?", re.ASCII)
_BOOLEAN = re.compile(r"[01]([.,]0+)?|y|n|yes|no|true|false", re.IGNORECASE)
_RANGE = re.compile(r"\d+ ?- ?\d+")
_MONTH = "|".join(MONTH_NUMBERS)
_DATE = re.compile(
    rf"\d\d?[-. ] ?({_MONTH})|({_MONTH})[-. ] ?\d\d|\d{{4}}-\d\d-\d\d.*|\d\d?[/.]\d\d?[/.]\d{{2,4}}",
    re.IGNORECASE,
)
_DECIMAL_CODE = re.compile(r"\d{3}\.\d+")  # 250.1 and 250.10 are different ICD-9 codes
_LETTER_CODE = re.compile(r"(?!(m|f|y|n|no)$)[a-z]{1,2}", re.IGNORECASE)  # Aa and AA are different genotypes
_AS_WRITTEN_HINT = f"list the column in {format_setting('as_written')}."
_BANDS_HINT = f"Convert it with {format_setting('bands')}, or remove it from {format_setting('columns')}."

SplitKind = Literal["whole", "real", "yes_no", "bands", "text"]
Locator = Callable[[str], str]


@dataclass(frozen=True)
class Split:
    """A column that the tree splits by. A level indexes `labels`, and `len(labels)` means missing."""

    name: str
    kind: SplitKind
    labels: list[str]

    @property
    def typed_labels(self) -> pa.Array:
        """The value of each level in the input column's type, with null for the missing level."""
        labels = pa.array([*self.labels, None], pa.string())
        if self.kind == "whole" or (self.kind == "yes_no" and set(self.labels) <= {"0", "1"}):
            return labels.cast(pa.int64())
        return labels.cast(pa.float64()) if self.kind == "real" else labels


def check_value_count(name: str, value_count: int) -> None:
    if value_count > MAX_VALUES:
        raise InputError(f"The column {name!r} has over {MAX_VALUES:,} values. {_BANDS_HINT}")


def _format_number(number: float) -> str:
    return f"{number + 0.0:.15g}"  # adding 0.0 turns -0.0 into 0.0


def _format_band_labels(band_edges: tuple[float, ...]) -> list[str]:
    edges = list(map(_format_number, band_edges))
    inner_labels = (f"{low} to under {high}" for low, high in pairwise(edges))
    return [f"under {edges[0]}", *inner_labels, f"{edges[-1]} or over"]


def _drop_missing_values(name: str, row_counts: Mapping[str, int], settings: SubtypeSettings) -> list[str]:
    if name in settings.whole:
        return [value for value in row_counts if value]
    values = sorted(value for value in row_counts if value)
    missing_values = select_missing_values(name, settings.missing_values)
    if name in settings.as_written:
        return [value for value in values if value not in missing_values]
    values = np.array(values, object)[~mask_missing_values(values, missing_values)].tolist()
    # "none" is a category in a column with text, and so is "-" in a column with "+".
    texts = [value for value in values if not is_missing(value) and not _NUMBER.fullmatch(value)]
    category_markers = {NONE_LABEL} if texts else set()
    if any(text.startswith("+") for text in texts):
        category_markers.add("-")
    return [value for value in values if not is_missing(value) or value.lower() in category_markers]


def _find_collision(canonical: Mapping[str, object], pattern: re.Pattern[str]) -> list[str]:
    """Return two or more values that match `pattern` and share a canonical form, or an empty list."""
    groups = defaultdict(list)
    for value in filter(pattern.fullmatch, canonical):
        groups[canonical[value]].append(value)
    return next((group for group in groups.values() if len(group) > 1), [])


def _check_discrete(name: str, numbers: set[float], patient_count: int) -> None:
    max_count = min(_MAX_DISCRETE_LEVELS, max(patient_count / 2, 2))
    if any(number % 1 for number in numbers) and len(numbers) > max_count:
        toml_key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else f"'{name}'"
        raise InputError(
            f"The column {name!r} is continuous, with {len(numbers):,} values, so few patients would share "
            f"a subtype. Convert it with {format_setting('whole')} or {format_setting('bands')}, as in "
            f'--bands "{toml_key}=[{np.median(list(numbers)):.2g}]". If it holds codes, {_AS_WRITTEN_HINT}'
        )


def _parse_numbers(name: str, values: list[str], patient_count: int, cite: Locator) -> dict[str, float]:
    numbers = dict(zip(values, parse_values(values)[0].tolist(), strict=True))
    _check_discrete(name, set(numbers.values()), patient_count)
    if collision := _find_collision(numbers, _DECIMAL_CODE):
        raise InputError(
            f"{cite(collision[0])} and {collision[1]!r} are equal as numbers, but may be two codes. "
            f"Use one spelling, or {_AS_WRITTEN_HINT}"
        )
    return numbers


def _restore_range(date: str, cite: Locator) -> str:
    """Return the range that a spreadsheet converted to `date`, such as 10-14 for 14-Oct.

    A full date on the first of a month is ambiguous: 2014-10-01 may have been 1-10 or 10-14.
    """
    tokens = re.findall(r"[^\W\d]+|\d+", date)
    bounds = [MONTH_NUMBERS[token.lower()] if token.isalpha() else int(token) for token in tokens]
    if len(bounds) > 2 and bounds[0] > 1000 and bounds[2] > 1:
        bounds = bounds[1:3]
    if len(bounds) > 2:
        raise InputError(
            f"{cite(date)} is in a column of ranges, so a spreadsheet has converted a range to a date. "
            f"Export the column again as text, or {_AS_WRITTEN_HINT}"
        )
    return f"{min(bounds)}-{max(bounds)}"


def _parse_texts(values: list[str], row_counts: Mapping[str, int], cite: Locator) -> dict[str, str]:
    spellings = parse_labels({value: row_counts[value] for value in values}, cite=cite)
    labels = {value: spellings[value] or value.lower() for value in values}
    if any(map(_RANGE.fullmatch, values)):
        labels |= {value: _restore_range(value, cite) for value in values if _DATE.fullmatch(value)}
    if collision := _find_collision(labels, _LETTER_CODE):
        raise InputError(
            f"{cite(collision[0])} and {collision[1]!r} differ only in case. "
            f"Use one spelling, or {_AS_WRITTEN_HINT}"
        )
    return labels


def _parse_booleans(values: list[str], row_counts: Mapping[str, int], cite: Locator) -> dict[str, str]:
    """Return each value's label, or {} unless most rows are yes or no and the rest words such as unknown."""
    booleans = list(filter(_BOOLEAN.fullmatch, values))
    others = [value for value in values if value not in booleans]
    is_majority = sum(row_counts[value] for value in booleans) > sum(row_counts[value] for value in others)
    if not is_majority or not all(value[0].isalpha() for value in others):
        return {}
    truths = dict(zip(booleans, parse_values(booleans)[0].tolist(), strict=True))
    booleans.sort(key=row_counts.__getitem__)  # so that the most frequent spelling overwrites the others
    spellings = {truths[value]: value if value[0].isalpha() else value[0] for value in booleans}
    labels = {value: spellings[truth] for value, truth in truths.items()}
    return labels | _parse_texts(others, row_counts, cite)


def _infer_kind(
    name: str, values: list[str], row_counts: Mapping[str, int], cite: Locator
) -> tuple[SplitKind, Mapping[str, str | float]]:
    """Return the column's kind, and the canonical label or number of each of its non-missing `values`."""
    if labels := _parse_booleans(values, row_counts, cite):
        return "yes_no", labels
    patient_count = sum(row_counts[value] for value in values)
    numeric_values = list(filter(_NUMBER.fullmatch, values))
    if numeric_values == values and (
        has_decimal_commas(pa.array(values, pa.string()))
        or not any(re.search(THOUSANDS_PATTERN, value) for value in values)
    ):
        numbers = _parse_numbers(name, values, patient_count, cite)
        is_real = any(number % 1 or abs(number) >= 1e15 for number in numbers.values())
        return "real" if is_real else "whole", numbers
    _check_discrete(name, set(parse_values(numeric_values)[0].tolist()), patient_count)
    return "text", _parse_texts(values, row_counts, cite)


def _get_sort_key(level: str | float) -> list[str | float]:
    """Return a key for natural order, in which 5-9 precedes 10-14."""
    if not isinstance(level, str):
        return [level]
    tokens = re.split("([0-9]+)", normalize_label(level))
    return [*(int(token) if index % 2 else token for index, token in enumerate(tokens)), level]


def parse_split(
    name: str, row_counts: Mapping[str, int], settings: SubtypeSettings, cite: Locator
) -> tuple[Split, dict[str, int]]:
    """Return the split, and the level of each value in `row_counts`.

    The values of a column in `whole` or `bands` are already integers or band indices.
    """
    if name in settings.bands:
        labels = _format_band_labels(settings.bands[name])
        return Split(name, "bands", labels), {value: int(value or len(labels)) for value in row_counts}
    values = _drop_missing_values(name, row_counts, settings)
    if not values:
        raise InputError(f"The column {name!r} has no values.")
    if max(map(len, values)) > MAX_CODE_LENGTH:
        raise InputError(f"The column {name!r} has values of over {MAX_CODE_LENGTH} characters, the maximum.")
    kind: SplitKind = "text"
    canonical: Mapping[str, str | float] = {value: value for value in values}
    if name not in settings.as_written:
        kind, canonical = _infer_kind(name, values, row_counts, cite)
    levels = sorted(set(canonical.values()), key=_get_sort_key)
    if kind == "yes_no":
        truths, _ = parse_values(list(map(str, levels)))
        levels = [levels[index] for index in np.argsort(truths, kind="stable")]
    check_value_count(name, len(levels))
    patient_count = sum(row_counts[value] for value in values)
    if name not in settings.whole and len(levels) > max(_MAX_DISCRETE_LEVELS, patient_count / 2):
        raise InputError(
            f"The column {name!r} has {len(levels):,} values in {patient_count:,} rows, like an id or a "
            f"continuous measure, so few patients would share a subtype. {_BANDS_HINT}"
        )
    labels = [level if isinstance(level, str) else _format_number(level) for level in levels]
    indices = {level: index for index, level in enumerate(levels)}
    level_map = dict.fromkeys(row_counts, len(levels))
    level_map |= {value: indices[level] for value, level in canonical.items()}
    return Split(name, kind, labels), level_map
