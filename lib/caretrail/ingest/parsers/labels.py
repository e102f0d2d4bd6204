"""Parse low-cardinality columns: sex, diagnosis rank, code system and plain labels."""

import re
from collections.abc import Callable, Collection, Mapping
from unicodedata import normalize

from caretrail.codes.parsing import NOT_ICD, UNKNOWN_REVISION
from caretrail.errors import InputError, format_setting
from caretrail.ingest.encoding import MAX_CODE_LENGTH
from caretrail.missing_values import is_missing

MALE, FEMALE = 1, 2
"""Bit flags, so that a patient recorded as both sexes differs from one recorded as neither."""
# The four-digit values are OMOP concept ids.
_DEFAULT_SEXES = dict.fromkeys(["m", "male", "man", "1", "8507"], MALE)
_DEFAULT_SEXES |= dict.fromkeys(["f", "female", "woman", "2", "8532"], FEMALE)
_OTHER_SEX_TOKENS = set("u unk unknown x o other diverse indeterminate 0 3 9 8521 8551".split())


def _normalize_token(value: str) -> str:
    """Lowercase `value`, and reduce an integer such as 01 or 1.0 to 1."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", value.strip().lower())


def parse_sexes(
    row_counts: Mapping[str, int], *, male: str | None, female: str | None, cite: Callable[[str], str]
) -> dict[str, int]:
    """Return `MALE`, `FEMALE` or 0 for each distinct value. `male` and `female` override the defaults."""
    tokens = {value: _normalize_token(value) for value in sorted(row_counts) if not is_missing(value)}
    sex_by_token = _DEFAULT_SEXES
    if male is not None and female is not None:
        sex_by_token = {_normalize_token(male): MALE, _normalize_token(female): FEMALE}
    sexes = {value: sex_by_token.get(tokens.get(value, ""), 0) for value in row_counts}
    hint = f"Set {format_setting('male')} and {format_setting('female')} to the values of this column."

    # If 0 is more frequent than 2, it is more likely to denote a sex than an unknown one.
    zeros = [value for value in tokens if tokens[value] == "0"]
    zero_rows = sum(row_counts[value] for value in zeros)
    two_rows = sum(row_counts[value] for value in tokens if tokens[value] == "2")
    if male is None and zero_rows > two_rows and ("1" in tokens.values() or not any(sexes.values())):
        raise InputError(f"{cite(zeros[0])}: sex is coded 0 and 1, and either could be male. {hint}")

    # Rare unrecognized values count as unknown. Over 20% suggest a coding in which M, say, is not male.
    unrecognized = [value for value in tokens if not sexes[value] and tokens[value] not in _OTHER_SEX_TOKENS]
    if 5 * sum(row_counts[value] for value in unrecognized) > sum(row_counts.values()):
        example = max(unrecognized, key=row_counts.__getitem__)
        raise InputError(f"{cite(example)} is neither male nor female. {hint}")
    return sexes


def describe_sex_coding(sexes: Mapping[str, int]) -> list[str]:
    """Return a report note that lists the values parsed as each sex, or no note if there are none."""
    clauses = []
    for name, sex in (("male", MALE), ("female", FEMALE)):
        if quoted_values := [f"“{value}”" for value in sorted(sexes) if sexes[value] == sex]:
            clauses.append(f"{', '.join(quoted_values)} as {name}")
    return [f"Sex was read as follows: {'; '.join(clauses)}."] if clauses else []


def parse_ranks(
    values: Collection[str], *, primary: str | None, cite: Callable[[str], str]
) -> dict[str, bool]:
    """Return whether each distinct value marks a primary diagnosis. `primary` overrides the default of 1."""
    if primary is not None:
        return {value: _normalize_token(value) == _normalize_token(primary) for value in values}
    for value in sorted(values):
        if not is_missing(value) and not re.fullmatch(r"[1-9]\d*|primary|secondary", _normalize_token(value)):
            raise InputError(
                f"{cite(value)} is not a rank of 1 or more. Set {format_setting('primary_rank')} to the "
                "value that marks a primary diagnosis."
            )
    return {value: _normalize_token(value) in ("1", "primary") for value in values}


def parse_revision(value: str) -> int:
    """Return 9, 10, `UNKNOWN_REVISION` (for a missing value, another number or a bare ICD) or `NOT_ICD`."""
    token = re.sub(r"[\W_]", "", _normalize_token(value))
    if match := re.search(r"(?:^|icd)(9|10)[a-z]{0,3}$", token):
        return int(match[1])
    return UNKNOWN_REVISION if is_missing(value) or re.fullmatch(r"\d+|icd", token) else NOT_ICD


def normalize_label(value: str) -> str:
    """Return a comparison key that ignores case, spacing, Unicode normal form and a float's trailing .0."""
    return re.sub(r"^(\d+)\.0$", r"\1", " ".join(normalize("NFKC", value).split()).casefold())


def parse_labels(row_counts: Mapping[str, int], *, cite: Callable[[str], str]) -> dict[str, str | None]:
    """Map each distinct value to the most frequent spelling of its label, or to None if it is missing."""
    spellings: dict[str, str] = {}
    for value in sorted(row_counts, key=lambda value: (-row_counts[value], value)):
        if len(value) > MAX_CODE_LENGTH:
            raise InputError(
                f"{cite(value)} exceeds the maximum code length of {MAX_CODE_LENGTH} characters."
            )
        key = normalize_label(value)
        spellings.setdefault(key, key if key.isdigit() else " ".join(value.split()))
    return {value: None if is_missing(value) else spellings[normalize_label(value)] for value in row_counts}
