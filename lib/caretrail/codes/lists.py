"""Match a registry's codes against user-supplied code lists, with entries such as A02, A04.9 or A00-A09."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from caretrail.codes.catalogue import Category
from caretrail.codes.parsing import (
    ICD9_PATTERN,
    ICD10_PATTERN,
    CodeColumn,
    ParsedCodes,
    check_leading_zeros,
    has_icd_form,
    remove_dot,
)
from caretrail.errors import InputError, format_setting, raise_input_errors, suggest_name


@cache
def _parse_icd_range(entry: str, setting_name: str = "codes") -> tuple[str, str] | None:
    """Return the undotted inclusive bounds of an ICD code or range, or None if `entry` is neither."""
    bounds = [bound.strip().rstrip("*").upper() for bound in re.split("[-–]", entry)]
    if len(bounds) > 2 or not all(map(has_icd_form, bounds)):
        return None
    low, high = remove_dot(bounds[0]), remove_dot(bounds[-1])
    if low[: len(high)] > high or low.isdigit() != high.isdigit():
        raise InputError(
            f"{format_setting(setting_name)} has {entry!r}, which is not an ascending range in one revision."
        )
    return low, high


def _matches_entry(entry: str, code: str) -> bool:
    if not (bounds := _parse_icd_range(entry)):
        return code == "".join(entry.upper().split())
    low, high = bounds
    if low.isdigit() and not ICD9_PATTERN.fullmatch(code):
        return False
    undotted_code = remove_dot(code)
    return low <= undotted_code and undotted_code[: len(high)] <= high


def match_codes(column: CodeColumn, entries: Sequence[str], *, zeros_kept: bool) -> dict[str, set[str]]:
    """Return the `entries` that match each distinct value of `column`.

    An ICD code matches itself and its subcodes, and a range does so for every code within its bounds.
    Any other entry must equal the normalized value.
    """
    if not zeros_kept and any(bounds and bounds[0].isdigit() for bounds in map(_parse_icd_range, entries)):
        check_leading_zeros(column, column.codes)
    matches: dict[str, set[str]] = {value: set() for value in column.row_counts}
    for value, code in column.codes.items():
        matches[value] = {entry for entry in entries if _matches_entry(entry, code)}
    return matches


def find_category_indices(codes: Sequence[str], entries: Sequence[str], system: str) -> list[int]:
    """Return the indices of the category `codes` that match any of the `entries` of the setting `index`.

    An ICD entry may be a range, and an ATC entry may be a code of a higher level.
    """
    is_icd = system.startswith("icd")

    def matches_category(entry: str, code: str) -> bool:
        if is_icd:
            return bool(_parse_icd_range(entry, "index")) and _matches_entry(entry, code)
        return code.startswith(entry.upper()) if system == "atc" else code.casefold() == entry.casefold()

    for entry in entries:
        if not any(matches_category(entry, code) for code in codes):
            hint = " Use a code of three characters, or a range." if is_icd else suggest_name(entry, codes)
            raise InputError(
                f"{format_setting('index')} has {entry!r}, which is none of the registry's categories.{hint}"
            )
    return [
        index for index, code in enumerate(codes) if any(matches_category(entry, code) for entry in entries)
    ]


def _is_category_entry(entry: str, setting_name: str) -> bool:
    """Return whether `entry` is an ICD-10 category or a range of them, to which ICD-9 codes are mapped."""
    bounds = _parse_icd_range(entry, setting_name)
    return bounds is not None and all(len(bound) == 3 and not bound.isdigit() for bound in bounds)


def _match_values(column: CodeColumn, parsed: ParsedCodes, entry: str, setting_name: str) -> set[str]:
    categories = {
        value: category.code
        for value, category in parsed.category_by_value.items()
        if isinstance(category, Category)
    }
    if parsed.system == "atc":
        return {value for value, code in column.codes.items() if code.startswith(entry.upper())}
    if not parsed.system.startswith("icd"):
        matches = {value for value, code in categories.items() if code.casefold() == entry.casefold()}
        if matches or parsed.system != "groups":
            return matches
    codes = column.codes
    if _is_category_entry(entry, setting_name) and parsed.is_icd9_mapped:
        codes = {**codes, **categories}
    return {value for value, code in codes.items() if _matches_entry(entry, code)}


def find_matching_values(
    column: CodeColumn, parsed: ParsedCodes, entries: Sequence[str], setting_name: str
) -> set[str]:
    """Return the distinct values of `column` that match any of `entries`. Each entry must match one.

    An ICD entry is as in `match_codes`, and an ATC entry is a code of any level. Any other is a category, or
    with `groups` also a code as it was recorded.
    """
    matches = {entry: _match_values(column, parsed, entry, setting_name) for entry in entries}
    category_codes = {
        entry.code for entry in parsed.category_by_value.values() if isinstance(entry, Category)
    }
    is_icd = parsed.system.startswith("icd")
    raise_input_errors(
        [
            f"{format_setting(setting_name)} has {entry!r}, which matches none of the registry's codes."
            + ("" if is_icd else suggest_name(entry, sorted(category_codes)))
            for entry, values in matches.items()
            if not values
        ]
    )
    if parsed.is_icd9_mapped and not all(_is_category_entry(entry, setting_name) for entry in entries):
        check_revisions(column, entries, setting_name)
    return set().union(*matches.values())


def check_revisions(column: CodeColumn, entries: Sequence[str], setting_name: str = "codes") -> None:
    """Reject `entries` of one ICD revision if `column` has both, since the other's cases would be missed."""
    row_counts: Counter[int] = Counter()
    for value, code in column.codes.items():
        if ICD9_PATTERN.fullmatch(code) or (ICD10_PATTERN.fullmatch(code) and code[0] not in "EV"):
            row_counts[9 if code[0].isdigit() else 10] += column.row_counts[value]
    has_both_revisions = 50 * min(row_counts[9], row_counts[10]) > row_counts.total()  # Each has over 2%.
    entry_revisions = {
        9 if bounds[0].isdigit() else 10 for bounds in map(_parse_icd_range, entries) if bounds
    }
    if has_both_revisions and len(entry_revisions) == 1:
        raise InputError(
            f"The events have both ICD-9 and ICD-10 codes, and {', '.join(entries)} covers only one "
            f"revision. Add the codes of the other revision to {format_setting(setting_name)}."
        )
