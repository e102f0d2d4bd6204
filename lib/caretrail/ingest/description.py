"""Describe how the input was interpreted, in lines for `caretrail check`. No line contains a patient id."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from datetime import timedelta

from caretrail.ingest.column_mapping import is_code_role, is_named_role, is_remaining_column_role
from caretrail.ingest.parsers.dates import EPOCH
from caretrail.ingest.parsers.labels import FEMALE, MALE
from caretrail.ingest.reading import ColumnValues
from caretrail.ingest.source import Source

CheckSections = dict[str, list[str]]
"""The lines of each section, by title."""
_MAX_LISTED_ITEMS = 12
_MIN_EXAMPLE_ROWS = 5
"""A birth, death or follow-up date with fewer rows could identify a patient, and is not quoted."""


def format_truncated_list(items: list[str]) -> str:
    """Join the first items with commas, and count the rest."""
    text = ", ".join(items[:_MAX_LISTED_ITEMS])
    if len(items) > _MAX_LISTED_ITEMS:
        text += f", and {len(items) - _MAX_LISTED_ITEMS:,} more"
    return text


def _get_role_heading(role: str) -> str:
    if is_code_role(role):
        return "code"
    return "values" if is_remaining_column_role(role) or is_named_role(role) else role


def describe_columns(sources: Mapping[str, Source]) -> Iterator[str]:
    """Yield each table's label, its columns by role, its notes and its skipped files."""
    for source in sources.values():
        yield f"{source.label} ({len(source.files):,} files)" if len(source.files) > 1 else source.label
        names_by_heading = defaultdict(list)
        for role, name in source.column_names.items():
            names_by_heading[_get_role_heading(role)].append(str(name))
        yield from (
            f"  {heading:<16}{format_truncated_list(names)}" for heading, names in names_by_heading.items()
        )
        yield from (f"  {note}" for note in source.notes)
        names_by_reason = defaultdict(list)
        for path, reason in sorted(source.skipped_files.items()):
            names_by_reason[reason].append(path.removeprefix(f"{source.label}/"))
        yield from (f"  Skipped ({reason}): {', '.join(names)}" for reason, names in names_by_reason.items())


def describe_dates(values: ColumnValues) -> Iterator[str]:
    """Yield the range of years of each date role, with an example.

    The example is the most frequent date whose day and month could be swapped, which is the likely error.
    """
    for role, days in values.parsed_values.items():
        if not role.endswith("date"):
            continue
        dates = {text: EPOCH + timedelta(day) for text, day in days.items() if day is not None}
        if not dates:
            continue
        row_counts = values.row_counts[role]
        ambiguous_texts = [text for text, date in dates.items() if date.day <= 12 and date.day != date.month]
        example = max(sorted(ambiguous_texts or dates), key=row_counts.__getitem__)
        line = f"{role:<12}{min(dates.values()).year} to {max(dates.values()).year}."
        if role == "date" or row_counts[example] >= _MIN_EXAMPLE_ROWS:
            line += f" {example!r} is {dates[example].day} {dates[example]:%B %Y}."
        yield line


def describe_sexes(values: ColumnValues, min_row_count: int) -> Iterator[str]:
    """Yield the values that were read as each sex. An unknown value is quoted from `min_row_count` rows."""
    row_counts_by_sex: dict[str, Counter[str]] = defaultdict(Counter)
    for value, sex in sorted(values.parsed_values.get("sex", {}).items()):
        sex_name = {MALE: "male", FEMALE: "female"}.get(sex, "unknown")
        row_counts_by_sex[sex_name][value] = values.row_counts["sex"][value]
    for sex_name, row_counts in sorted(row_counts_by_sex.items()):
        threshold = min_row_count if sex_name == "unknown" else 0
        quoted_values = [repr(value) for value, count in row_counts.most_common() if count >= threshold]
        yield f"{sex_name:<12}{format_truncated_list(quoted_values) or 'a few values'}"
    if not row_counts_by_sex:
        yield "No sex was read."
