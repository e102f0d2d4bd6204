"""Measure and wrap text for SVG, which does not wrap it. Lengths are in pixels."""

import unicodedata
from functools import lru_cache

FONT_FAMILY = "Arial,Helvetica,sans-serif"
"""Fonts with the same metrics on all common platforms, unlike `system-ui`."""

# Upper bounds of the advance widths in `FONT_FAMILY`, in ems.
_CHARACTERS_BY_WIDTH = {
    0.23: "ijl'",
    0.28: " ftI!,./:;[\\]|",
    0.36: 'r()-`{}"·',
    0.5: "cksvxyzJ*^",
    0.56: "abdeghnopquL0123456789#$?_–",
    0.67: "ABEFKPSTVXYZ&+<=>~",
    0.78: "wCDGHNOQRU",
    0.89: "æœжмфшщыюљњφψω",
    1.02: "mMW%@…",
}
_WIDTHS = {character: width for width, characters in _CHARACTERS_BY_WIDTH.items() for character in characters}


def _estimate_width(character: str) -> float:
    """Return a conservative width in ems for a character that may come from a fallback font."""
    if unicodedata.category(character) == "Mn":
        return 0
    base = unicodedata.normalize("NFD", character)[0]
    if base in _WIDTHS:
        return _WIDTHS[base] + 0.06
    if character.islower():
        return 0.62
    if unicodedata.bidirectional(character) in ("R", "AL"):  # Hebrew and Arabic
        return 0.75
    return 1.3 if unicodedata.category(character).startswith("S") else 1.05


@lru_cache(maxsize=8192)
def measure_text(text: str, font_size: int) -> float:
    return font_size * sum(_WIDTHS.get(character) or _estimate_width(character) for character in text)


def _count_fitting_characters(text: str, max_width: float, font_size: int) -> int:
    width = 0.0
    for index, character in enumerate(text):
        width += measure_text(character, font_size)
        if width > max_width:
            return max(index, 1)
    return len(text)


@lru_cache(maxsize=8192)
def wrap_text(text: str, max_width: float, font_size: int, max_line_count: int) -> tuple[str, ...]:
    """Break `text` at spaces, or within a word wider than `max_width`. End with "…" if it is truncated."""
    remainder = " ".join(text.split())
    lines: list[str] = []
    while remainder and len(lines) < max_line_count:
        length = _count_fitting_characters(remainder, max_width, font_size)
        if length < len(remainder) and len(lines) == max_line_count - 1:
            length = _count_fitting_characters(remainder, max_width - measure_text("…", font_size), font_size)
            return (*lines, remainder[:length].rstrip() + "…")
        if length < len(remainder) and " " in remainder[: length + 1]:
            length = remainder.rindex(" ", 0, length + 1)
        lines.append(remainder[:length])
        remainder = remainder[length:].lstrip()
    return tuple(lines)
