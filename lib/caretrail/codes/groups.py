"""Map codes to user-supplied groups, such as phecodes or CCSR categories."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from caretrail.codes.catalogue import Category
from caretrail.codes.parsing import CodeColumn, ParsedCodes, check_leading_zeros, infer_revisions, remove_dot

_MULTIPLE_GROUPS_NOTE = "A code that the table puts in several groups went to the one with the longest code."


class Group(NamedTuple):
    code: str
    name: str
    chapter: str


def _build_lookup_keys(column: CodeColumn, system: str, *, zeros_kept: bool) -> dict[str, tuple[int, str]]:
    """Return `(revision, code)` for each non-missing value. The revision is 0 unless `system` is ICD."""
    if not system.startswith("icd"):
        return {value: (0, code) for value, code in column.codes.items()}
    revisions = infer_revisions(column, min_share=0)
    if not zeros_kept:
        check_leading_zeros(column, [value for value in revisions if revisions[value] == 9])
    return {value: (revision, remove_dot(column.codes[value])) for value, revision in revisions.items()}


def _build_categories(groups: Iterable[Group]) -> dict[str, Category]:
    """Infer the hierarchy from the codes: phecode 250.2 is in section 250, and CCSR CIR019 in chapter CIR."""
    group_by_code = {group.code: group for group in sorted(groups)}
    sections = {}
    chapters = {}
    for code, group in group_by_code.items():
        sections[code] = code.partition(".")[0] if re.fullmatch(r"\w+\.\d+", code) else code
        is_ccsr = re.fullmatch(r"[A-Z]{3}\d{3}", code)
        default_chapter = code[:3] if is_ccsr else group_by_code.get(sections[code], group).name
        chapters[code] = group.chapter or default_chapter
    chapter_numbers = {name: number for number, name in enumerate(sorted(set(chapters.values())), 1)}
    return {
        code: Category(
            code=code,
            name=group_by_code[code].name,
            section=section,
            section_name=group_by_code[section].name if section in group_by_code else section,
            chapter=chapter_numbers[chapters[code]],
            chapter_name=chapters[code],
            number=0,
        )
        for code, section in sections.items()
    }


def assign_groups(
    column: CodeColumn,
    table_column: CodeColumn,
    groups: Mapping[str, Group],
    system: str,
    *,
    zeros_kept: bool,
) -> ParsedCodes:
    """Assign each code of `column` to the group of its longest prefix in `table_column`.

    `groups` is keyed by the values of `table_column`. Only ICD and ATC codes match by prefix; codes of any
    other `system` must match exactly. Of several matching groups, the one with the longest code is used.
    """
    group_codes_by_key: dict[tuple[int, str], set[str]] = defaultdict(set)
    for value, key in _build_lookup_keys(table_column, system, zeros_kept=zeros_kept).items():
        group_codes_by_key[key].add(groups[value].code)
    categories = _build_categories(groups.values())
    category_by_value = column.mark_all_unparsed()
    ungrouped_categories = {}
    notes = []
    for value, (revision, code) in _build_lookup_keys(column, system, zeros_kept=zeros_kept).items():
        ungrouped_categories[value] = f"{revision} {code[:3]}" if revision else code
        min_length = 1 if system == "atc" else 3 if revision > 0 else len(code)
        for length in range(len(code), min_length - 1, -1):
            if group_codes := group_codes_by_key.get((revision, code[:length])):
                category_by_value[value] = categories[max(sorted(group_codes), key=len)]
                if len(group_codes) > 1:
                    notes = [_MULTIPLE_GROUPS_NOTE]
                break
    return ParsedCodes("groups", category_by_value, notes, ungrouped_categories)
