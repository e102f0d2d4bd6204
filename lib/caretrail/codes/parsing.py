"""Parse a registry's ICD codes into three-character categories.

A value's category can depend on the rest of its column, so all distinct values are parsed together.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from caretrail.codes.catalogue import (
    SYSTEM_NAMES,
    Category,
    IcdSystem,
    find_icd10_category,
    is_billable_icd9_code,
    is_icd9_code,
    load_catalogue,
)
from caretrail.codes.crosswalk import map_icd9_to_icd10
from caretrail.errors import InputError, format_setting
from caretrail.missing_values import is_missing

ExclusionReason = Literal["missing", "unknown", "supplementary"]

UNKNOWN_REVISION = 0
NOT_ICD = -1
"""The revision of a code that belongs to another system. The ICD revisions are 9 and 10."""
ICD9_MAPPING_NOTE = (
    "The ICD-9 codes were mapped to ICD-10 by the General Equivalence Mappings of the CMS. "
    "Where they allow several categories, the registry's own ICD-10 codes chose."
)
ICD9_PATTERN = re.compile(r"\d{1,3}\.\d{0,2}|\d{1,5}", re.ASCII)
ICD10_PATTERN = re.compile(r"([A-Z]\d[0-9A-Z]|QA0)\.?[0-9A-Z]{0,4}[-+*†!]?", re.ASCII)
_ICD9_SUPPLEMENTARY_PATTERN = re.compile(r"(V\d\d\.?\d{0,2}|E\d{3}\.?\d?)", re.ASCII)
_MORPHOLOGY_PATTERN = re.compile(r"M[89]\d{3,4}", re.ASCII)
_EXTERNAL_OR_ENDOCRINE_PATTERN = re.compile(r"E(0[0-3]|8\d)\d\d?", re.ASCII)
_MIN_REVISION_CATEGORIES = 20


@dataclass(frozen=True)
class CodeColumn:
    """The distinct values of a column of codes. Every mapping is keyed by the raw value.

    `codes` has the normalized code of each non-missing value, and `stated_revisions` the revision from the
    column `code_system`, if any. `is_text` is true if the source declares a string type. `cite` formats a
    value and its location for an error message.
    """

    row_counts: Mapping[str, int]
    codes: Mapping[str, str]
    stated_revisions: Mapping[str, int]
    is_text: bool
    cite: Callable[[str], str]

    def mark_all_unparsed(self) -> dict[str, Category | ExclusionReason]:
        """Return each value's default outcome, which a parser overwrites for the codes that it recognizes."""
        return {value: "unknown" if value in self.codes else "missing" for value in self.row_counts}


@dataclass(frozen=True)
class ParsedCodes:
    """The category or exclusion reason of each distinct value, with `notes` on the parsing for the report.

    If `system` is "groups", `ungrouped_categories` identifies each value's category before grouping.
    `is_icd9_mapped` is true if the ICD-9 codes of a column with both revisions were mapped to ICD-10.
    """

    system: str
    category_by_value: dict[str, Category | ExclusionReason]
    notes: list[str] = field(default_factory=list)
    ungrouped_categories: dict[str, str] = field(default_factory=dict)
    is_icd9_mapped: bool = False


def normalize_codes(texts: Mapping[str, str]) -> dict[str, str]:
    """Drop the missing `texts`. Uppercase the rest, remove whitespace and replace commas by dots."""
    codes = {
        value: "".join(text.upper().replace(",", ".").split())
        for value, text in texts.items()
        if not is_missing(text)
    }
    # A value such as 4280.0 shows that undotted codes were saved as floats.
    if any(re.fullmatch(r"\d{4,}\.0", code) for code in codes.values()):
        return {value: code.removesuffix(".0") for value, code in codes.items()}
    return codes


def remove_dot(code: str) -> str:
    """Remove the dot and pad a numeric category to three digits, so that 38.9 becomes 0389."""
    category, _, subcode = code.partition(".")
    return (category.zfill(3) if category.isdigit() else category) + subcode


def has_icd_form(value: str) -> bool:
    return _get_revision_by_pattern(value.upper().replace(",", ".")) != NOT_ICD


def _get_revision_by_pattern(code: str) -> int:
    is_icd10 = ICD10_PATTERN.fullmatch(code)
    if ICD9_PATTERN.fullmatch(code) or _ICD9_SUPPLEMENTARY_PATTERN.fullmatch(code):
        return UNKNOWN_REVISION if is_icd10 else 9
    return 10 if is_icd10 else NOT_ICD


def _detect_column_revisions(column: CodeColumn, revisions: Mapping[str, int], min_share: float) -> set[int]:
    """Return the revisions that are stated, or whose unambiguous codes have enough rows or categories."""
    category_rows = {9: Counter[str](), 10: Counter[str]()}
    for value, code in column.codes.items():
        is_icd10 = _get_revision_by_pattern(code) == 10 and not _MORPHOLOGY_PATTERN.fullmatch(code)
        is_icd9 = re.match(r"\d{3}", code) and _parse_icd9(code) != "unknown"
        if (is_icd9 or is_icd10) and revisions[value] > 0:
            category_rows[revisions[value]][code[:3]] += column.row_counts[value]
    min_rows = min_share * (category_rows[9].total() + category_rows[10].total())
    return {revision for revision in column.stated_revisions.values() if revision > 0} | {
        revision
        for revision, row_counts in category_rows.items()
        if row_counts.total() > min_rows or len(row_counts) >= _MIN_REVISION_CATEGORIES
    }


def infer_revisions(column: CodeColumn, min_share: float = 0.01) -> dict[str, int]:
    """Return 9, 10 or `NOT_ICD` for each non-missing value, from its stated revision or else its pattern.

    A revision with few categories and at most `min_share` of the rows is attributed to typing errors or to
    another system, and becomes `NOT_ICD`. The rest of the column resolves V and E codes that fit both.
    """
    revisions = {
        value: column.stated_revisions.get(value) or _get_revision_by_pattern(code)
        for value, code in column.codes.items()
    }
    column_revisions = _detect_column_revisions(column, revisions, min_share)
    if column_revisions:
        accepted = {UNKNOWN_REVISION, *column_revisions}
        revisions |= {value: NOT_ICD for value, revision in revisions.items() if revision not in accepted}
    ambiguous = {
        value: column.codes[value] for value in sorted(revisions) if revisions[value] == UNKNOWN_REVISION
    }
    if len(column_revisions) < 2:
        is_endocrine = 9 not in revisions.values() and any(code[0] == "E" for code in ambiguous.values())
        return revisions | dict.fromkeys(ambiguous, max(column_revisions, default=10 if is_endocrine else 9))
    for value, code in ambiguous.items():
        if _EXTERNAL_OR_ENDOCRINE_PATTERN.fullmatch(code) and find_icd10_category(code[:3], "icd10"):
            raise InputError(
                f"{column.cite(value)} may be an external cause in ICD-9 or a disease in ICD-10, and the "
                "column has both revisions. Add a column code_system with each row's revision, or export "
                "the codes with their dots."
            )
        # Ambiguous V codes are far more frequent in ICD-9. The remaining E codes exist in only one revision.
        revisions[value] = 9 if code.startswith(("V", "E9")) else 10
    return revisions


def parse_icd_codes(column: CodeColumn, system: IcdSystem | None, *, zeros_kept: bool) -> ParsedCodes:
    """Parse `column` as `system`. If that is None, detect it, and map ICD-9 to ICD-10 if both occur."""
    if system:
        default_revision = 9 if system == "icd9" else 10
        revisions = {value: column.stated_revisions.get(value) or default_revision for value in column.codes}
    else:
        revisions = infer_revisions(column)
    icd9_codes = {value: code for value, code in column.codes.items() if revisions[value] == 9}
    icd10_codes = {value: code for value, code in column.codes.items() if revisions[value] == 10}
    is_icd9_mapped = not system and bool(icd9_codes and icd10_codes)
    system = system or (_detect_icd10_edition(icd10_codes, column.row_counts) if icd10_codes else "icd9")
    category_by_value = column.mark_all_unparsed()
    notes = []
    if system != "icd9":
        category_by_value |= {value: _parse_icd10(code, system) for value, code in icd10_codes.items()}
    if system == "icd9" or is_icd9_mapped:
        if zeros_kept:
            icd9_codes = {value: code for value, code in icd9_codes.items() if not _lacks_leading_zeros(code)}
        else:
            check_leading_zeros(column, icd9_codes)
        if any(map(_lacks_leading_zeros, icd9_codes.values())):
            notes.append(
                "ICD-9 codes had lost their leading zeros, which were restored: 38.9 was read as 038."
            )
        category_by_value |= {value: _parse_icd9(code) for value, code in icd9_codes.items()}
    if is_icd9_mapped:
        icd10_row_counts = Counter[str]()
        for value, code in icd10_codes.items():
            icd10_row_counts[code[:3]] += column.row_counts[value]
        for value, code in icd9_codes.items():
            if isinstance(category_by_value[value], Category):
                mapped_code = map_icd9_to_icd10(remove_dot(code), icd10_row_counts)
                category_by_value[value] = _parse_icd10(mapped_code or "", system)
        notes.append(ICD9_MAPPING_NOTE)
    return ParsedCodes(system, category_by_value, notes, is_icd9_mapped=is_icd9_mapped)


def check_majority_parsed(column: CodeColumn, parsed: ParsedCodes) -> None:
    """Raise `InputError` if over half of the rows have a missing or unknown code."""
    unparsed = [
        value for value, category in parsed.category_by_value.items() if category in ("missing", "unknown")
    ]
    unparsed_rows = sum(column.row_counts[value] for value in unparsed)
    total_rows = sum(column.row_counts.values())
    if 2 * unparsed_rows > total_rows:
        example = max(unparsed, key=lambda value: (column.row_counts[value], value))
        raise InputError(
            f"{column.cite(example)}: {unparsed_rows:,} of {total_rows:,} diagnoses have no "
            f"{SYSTEM_NAMES[parsed.system]} code. Check {format_setting('code_columns')}. For codes of an "
            f"unsupported system, set {format_setting('code_system')} to labels."
        )


def _parse_icd9(code: str) -> Category | ExclusionReason:
    if ICD9_PATTERN.fullmatch(code):
        return load_catalogue("icd9").get(remove_dot(code)[:3], "unknown")
    return "supplementary" if _ICD9_SUPPLEMENTARY_PATTERN.fullmatch(code) else "unknown"


def _parse_icd10(code: str, system: IcdSystem) -> Category | ExclusionReason:
    if not ICD10_PATTERN.fullmatch(code):
        return "unknown"
    return "supplementary" if code[0] >= "V" else find_icd10_category(code[:3], system) or "unknown"


def _lacks_leading_zeros(code: str) -> bool:
    return len(code.partition(".")[0]) < 3 and _parse_icd9(code) != "unknown"


def _detect_icd10_edition(codes: Mapping[str, str], row_counts: Mapping[str, int]) -> IcdSystem:
    """Return the edition whose catalogue covers more rows. The WHO edition wins a tie."""

    def count_unknown_rows(system: IcdSystem) -> int:
        return sum(
            row_counts[value]
            for value, code in codes.items()
            if ICD10_PATTERN.fullmatch(code) and code[0] < "V" and code[:3] not in load_catalogue(system)
        )

    unknown_rows = count_unknown_rows("icd10")
    # The first condition avoids loading the ICD-10-CM catalogue, which is slow.
    return "icd10cm" if unknown_rows and count_unknown_rows("icd10cm") < unknown_rows else "icd10"


def check_leading_zeros(column: CodeColumn, values: Iterable[str]) -> None:
    """Reject undotted ICD-9 `values` of mixed length if restoring a leading zero could change a category.

    A code of under three digits proves that at least part of the column lost its zeros. Without such a code,
    a leading zero proves that none was lost. Dots or a string type are weaker evidence: they do not excuse a
    three-digit code such as 389, which is not billable, whereas 0389 is.
    """
    numeric = {value: column.codes[value] for value in values if ICD9_PATTERN.fullmatch(column.codes[value])}
    undotted = {value: code for value, code in sorted(numeric.items()) if "." not in code}
    lengths = {len(code) for code in undotted.values()}
    if len(lengths) < 2 or max(lengths) <= 3:
        return
    if short_code := next(filter(_lacks_leading_zeros, undotted.values()), None):
        evidence = f"the code {short_code} has lost its zeros"
    elif any(code[0] == "0" for code in numeric.values()):
        return
    else:
        evidence = "no code in the column starts with a zero"
    is_likely_intact = not short_code and (column.is_text or len(undotted) < len(numeric))
    is_valid_code = is_billable_icd9_code if is_likely_intact else is_icd9_code
    for value, code in undotted.items():
        if code[0] == "0" or (is_likely_intact and (len(code) > 3 or is_billable_icd9_code(code))):
            continue
        for padded_code in filter(is_valid_code, ("0" + code, "00" + code)):
            if padded_code[:3] != code[:3].zfill(3):
                raise InputError(
                    f"{column.cite(value)} may be {code.zfill(3)} or {padded_code}: {evidence}, which "
                    "suggests that the codes were stored as numbers. Export them as text or, if no zero was "
                    f"lost, set {format_setting('zeros_kept')}."
                )
