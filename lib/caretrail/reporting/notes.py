"""Release the notes on the input, which `run.json` stores as text."""

import re
from collections.abc import Iterable
from itertools import filterfalse

from caretrail.reporting.disclosure import DisclosurePolicy

# The two notes of `ingest` that depend on rare values.
_SEX_SPELLINGS = re.compile(r"Sex was read as follows:.*“[^\d”].*")
_UNREAD_EVENTS = re.compile(r"Its other (1 to 99|[\d,]+) events were not read\.")


def release_notes(notes: Iterable[str], policy: DisclosurePolicy) -> list[str]:
    """Round the number of unread events, and omit "1 to 99", whose presence could reveal a small count.

    The note on sex is kept only for numeric codes, where it is needed. A spelling could be one patient's.
    """
    if not policy.is_active:
        return list(notes)
    released = []
    for note in filterfalse(_SEX_SPELLINGS.fullmatch, notes):
        match = _UNREAD_EVENTS.fullmatch(note)
        if not match:
            released.append(note)
        elif match[1] != "1 to 99":
            released.append(note.replace(match[1], policy.format_count(int(match[1].replace(",", "")))))
    return released
