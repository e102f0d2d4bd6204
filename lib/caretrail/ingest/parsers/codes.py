"""Detect the code system of the events' code column, and map its values to categories."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from caretrail.codes.atc import get_atc_category, is_unambiguous_atc
from caretrail.codes.catalogue import Category, IcdSystem
from caretrail.codes.groups import Group, assign_groups
from caretrail.codes.parsing import (
    CodeColumn,
    ExclusionReason,
    ParsedCodes,
    check_majority_parsed,
    has_icd_form,
    normalize_codes,
    parse_icd_codes,
)
from caretrail.errors import InputError
from caretrail.ingest.code_names import read_code_names
from caretrail.ingest.column_mapping import ColumnSpec, format_code_role
from caretrail.ingest.encoding import split_qualified_code
from caretrail.ingest.formats.csv_file import SmallTable, read_small_table
from caretrail.ingest.layouts.omop import CONCEPT_SYSTEM, NO_CONCEPT, uses_concept_ids
from caretrail.ingest.parsers.labels import normalize_label, parse_labels, parse_revision
from caretrail.ingest.reading import ColumnValues
from caretrail.ingest.settings import SystemSettings, TableSettings

_GROUP_ALIASES = {
    "group": ["group", "phecode", "default_ccsr_category_ip", "ccsr_category", "ccsr_category_1"],
    "name": [
        "name",
        "group_name",
        "phecode_str",
        "phecode_string",
        "phenotype",
        "default_ccsr_category_description_ip",
    ],
    "chapter": ["chapter", "category", "phecode_category", "exclude_name"],
    "code_system": ["code_system", "icd_version", "flag", "vocabulary_id"],
}
_CODE_ALIASES = ("code", "icd", "icd_code", "icd9", "icd10", "icd10cm", "icd10cm_code")
_CCSR_UNGROUPED = "XXX000"  # The CCSR assigns this to codes that are invalid as a principal diagnosis.
_CODE_RANGE_PATTERN = re.compile(r"[A-Z]?\d{2}[\d.]* ?[-–] ?[A-Z]?\d{2}[\d.]*")
_WILDCARD_PATTERN = re.compile(r"\.?\*$|\.[xX]+$")
_ICD_SYSTEMS: dict[str, IcdSystem] = {"icd9": "icd9", "icd10": "icd10", "icd10cm": "icd10cm"}


def build_code_column(values: ColumnValues) -> tuple[CodeColumn, dict[str, str]]:
    """Return the events' code column, and each value's concept id, which is empty for non-OMOP input."""
    events = values.sources["events"]
    texts = {}
    concepts = {}
    stated_revisions = {}
    for value in values.row_counts["code"]:
        qualifier, texts[value] = split_qualified_code(value)
        if "concept" in events.column_names:
            concepts[value] = normalize_label(qualifier)
        else:
            stated_revisions[value] = parse_revision(qualifier)
    cite = values.create_locator("code")
    is_text = events.column_types.get(format_code_role(1)) == "text"
    column = CodeColumn(
        values.row_counts["code"],
        normalize_codes(texts),
        stated_revisions,
        is_text,
        lambda value: cite(texts[value]),
    )
    return column, concepts


def _detect_code_system(column: CodeColumn, concepts: Mapping[str, str], has_vocabulary: bool) -> str:
    """Return "omop", "atc", "icd" or "labels".

    A column that is only partly ICD counts as ICD, so that `check_majority_parsed` reports it.
    """
    total_rows = sum(column.row_counts.values())
    coded_rows = total_rows if concepts else sum(column.row_counts[value] for value in column.codes)

    def compute_row_share(predicate: Callable[[str], object]) -> float:
        matching_rows = sum(
            column.row_counts[value] for value, code in column.codes.items() if predicate(code)
        )
        return matching_rows / max(coded_rows, 1)

    mapped_rows = sum(
        column.row_counts[value] for value in concepts if concepts[value] not in ("", NO_CONCEPT)
    )
    if has_vocabulary and 2 * mapped_rows > total_rows:  # A source value may match ICD by coincidence.
        return CONCEPT_SYSTEM
    stated_atc_rows = sum(
        count
        for value, count in column.row_counts.items()
        if normalize_label(split_qualified_code(value)[0]) == "atc"
    )
    if compute_row_share(is_unambiguous_atc) > 0.5 or 2 * stated_atc_rows > total_rows:
        return "atc"
    icd_share = compute_row_share(lambda code: has_icd_form(code) and len(code.removesuffix(".0")) > 2)
    if concepts:
        return "icd" if icd_share > 0.9 else CONCEPT_SYSTEM
    if any(revision > 0 for revision in column.stated_revisions.values()) or not column.codes:
        return "icd"
    numeric_id_share = compute_row_share(re.compile(r"\d{6,}").fullmatch)
    return "labels" if icd_share <= 0.01 or numeric_id_share > 0.5 else "icd"


def _parse_label_codes(system: str, column: CodeColumn, texts: Mapping[str, str]) -> ParsedCodes:
    """Make each distinct label in `texts` a category, with a section and a chapter to itself."""
    row_counts = Counter[str]()
    first_values: dict[str, str] = {}
    for value, text in texts.items():
        row_counts[text] += column.row_counts[value]
        first_values.setdefault(text, value)
    labels = parse_labels(row_counts, cite=lambda text: column.cite(first_values[text]))
    valid_labels = set(filter(None, labels.values()))
    if uses_concept_ids(system):
        valid_labels.discard(NO_CONCEPT)
    categories = {
        label: Category(label, label, label, label, chapter, label, 0)
        for chapter, label in enumerate(sorted(valid_labels), 1)
    }
    category_by_value: dict[str, Category | ExclusionReason] = {
        value: categories.get(label, "unknown") if (label := labels[text]) else "missing"
        for value, text in texts.items()
    }
    return ParsedCodes(system, category_by_value)


def read_group_table(path: str, settings: TableSettings) -> SmallTable:
    """Read the file of the setting `groups`, accepting the column names of the phecode and CCSR maps."""
    required = ("code", "group")
    optional = ("name", "chapter", "code_system", "icd10")
    column_spec = ColumnSpec(
        required, optional, settings, _CODE_ALIASES, is_auxiliary=True, default_names=_GROUP_ALIASES
    )
    return read_small_table(path, column_spec)


def _parse_group_table(table: SmallTable) -> tuple[CodeColumn, dict[str, Group]]:
    """Return the table's codes and their groups, both keyed by "<line number> <role>"."""
    texts = {}
    stated_revisions = {}
    groups = {}
    first_spellings: dict[str, str] = {}
    for line, raw_row in table.rows:
        row = {role: cell.strip("' ") for role, cell in raw_row.items()}  # The CCSR single-quotes its codes.
        for role in (format_code_role(1), "icd10"):
            if not row.get(role) or row["group"] in ("", _CCSR_UNGROUPED):
                continue
            if _CODE_RANGE_PATTERN.fullmatch(row[role]):
                raise InputError(
                    f"{table.label}, line {line}: {row[role]!r} is a range. List each of its categories."
                )
            key = f"{line} {role}"
            texts[key] = _WILDCARD_PATTERN.sub("", row[role])  # Matching is by prefix in any case.
            stated_revisions[key] = parse_revision(row.get("code_system", ""))
            group_code = first_spellings.setdefault(normalize_label(row["group"]), row["group"])
            groups[key] = Group(group_code, row.get("name") or group_code, row.get("chapter", ""))
    if not groups:
        raise InputError(f"{table.label} has column names and no rows.")

    def cite_cell(key: str) -> str:
        return f"{table.label}, line {key.split()[0]}: {texts[key]!r}"

    return CodeColumn(
        dict.fromkeys(texts, 1), normalize_codes(texts), stated_revisions, False, cite_cell
    ), groups


def _rename_category(category: Category, names: Mapping[str, str]) -> Category:
    name = names.get(normalize_label(category.code), category.name)
    section_name = names.get(normalize_label(category.section), category.section_name)
    chapter_name = name if category.chapter_name == category.code else category.chapter_name
    return replace(category, name=name, section_name=section_name, chapter_name=chapter_name)


def parse_code_column(
    values: ColumnValues,
    system: str | None,
    settings: SystemSettings,
    *,
    zeros_kept: bool,
    group_table: SmallTable | None = None,
) -> ParsedCodes:
    """Map the events' distinct codes to named categories. If `system` is None, detect it from the codes."""
    column, concepts = build_code_column(values)
    vocabulary = values.sources["events"].vocabulary
    has_vocabulary = vocabulary is not None or bool(settings.code_names)
    system = system or _detect_code_system(column, concepts, has_vocabulary)
    texts = {value: split_qualified_code(value)[1] for value in column.row_counts}
    if uses_concept_ids(system):
        texts = concepts or texts
        column = replace(column, codes=normalize_codes(texts))
    if group_table:
        table_column, groups = _parse_group_table(group_table)
        parsed = assign_groups(column, table_column, groups, system, zeros_kept=zeros_kept)
    elif system == "labels" or uses_concept_ids(system):
        parsed = _parse_label_codes(system, column, texts)
    elif system == "atc":
        parsed = ParsedCodes(system, column.mark_all_unparsed())
        for value, code in column.codes.items():
            parsed.category_by_value[value] = get_atc_category(code, settings.atc_level) or "unknown"
    else:
        parsed = parse_icd_codes(column, _ICD_SYSTEMS.get(system), zeros_kept=zeros_kept)
    check_majority_parsed(column, parsed)

    names_source = settings.code_names or (vocabulary if uses_concept_ids(system) else None)
    if names_source is not None:
        categories = {
            value: entry for value, entry in parsed.category_by_value.items() if isinstance(entry, Category)
        }
        codes = {code for category in categories.values() for code in (category.code, category.section)}
        names = read_code_names(names_source, codes, values.settings, values.executor)
        for value, category in categories.items():
            parsed.category_by_value[value] = _rename_category(category, names)
    return parsed
