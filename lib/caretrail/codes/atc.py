"""The Anatomical Therapeutic Chemical classification, in which a code's prefixes are its ancestors."""

import re

from caretrail.codes.catalogue import Category

ATC_CODE_LENGTHS = (1, 3, 4, 5, 7)
"""The length of a code at each of the levels 1 to 5."""
_MAIN_GROUP_NAMES = {
    "A": "Alimentary tract and metabolism",
    "B": "Blood and blood forming organs",
    "C": "Cardiovascular system",
    "D": "Dermatologicals",
    "G": "Genito-urinary system and sex hormones",
    "H": "Systemic hormonal preparations",
    "J": "Anti-infectives for systemic use",
    "L": "Antineoplastic and immunomodulating agents",
    "M": "Musculo-skeletal system",
    "N": "Nervous system",
    "P": "Antiparasitic products, insecticides and repellents",
    "R": "Respiratory system",
    "S": "Sensory organs",
    "V": "Various",
}
_ATC_PATTERN = re.compile(rf"[{''.join(_MAIN_GROUP_NAMES)}](\d\d([A-Z]([A-Z](\d\d)?)?)?)?", re.ASCII)


def is_unambiguous_atc(code: str) -> bool:
    """Return whether `code` is ATC and cannot be an ICD-10 category, such as C61 or the NHS's padded C61X."""
    return code[3:] not in ("", "X") and bool(_ATC_PATTERN.fullmatch(code))


def get_atc_category(code: str, level: int) -> Category | None:
    """Truncate `code` to `level`, or return None if it is not ATC. Only level 1 has descriptive names."""
    if not _ATC_PATTERN.fullmatch(code):
        return None
    code = code[: ATC_CODE_LENGTHS[level - 1]]
    section = code[:3]
    return Category(
        code=code,
        name=_MAIN_GROUP_NAMES.get(code, code),
        section=section,
        section_name=_MAIN_GROUP_NAMES.get(section, section),
        chapter=list(_MAIN_GROUP_NAMES).index(code[0]) + 1,
        chapter_name=_MAIN_GROUP_NAMES[code[0]],
        number=0,
    )
