"""Look up a disease by code or name, and collect its rows of a result's tables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from html import escape

import pandas as pd

from caretrail.errors import InputError, suggest_name

_MAX_LISTED_MATCHES = 8
_MAX_DISPLAYED_ROWS = 10
_CODE_COLUMNS = ("code", "code_a", "code_b", "exposure", "outcome", "next_code")


def _split_words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"['\u2019]s\b", "", text.casefold()))


def find_code(query: str, names: Mapping[str, str]) -> str:
    """Return the one code of `names` that `query` identifies: as a code, a subcode, a title, or its words."""
    if query in names:
        return query
    words = _split_words(query)
    category = query.strip().casefold().partition(".")[0]
    titles = {code: _split_words(name) for code, name in names.items()}
    matches = (
        [code for code in names if code.casefold() == category]
        or [code for code, title in titles.items() if title == words]
        or [
            code
            for code, title in titles.items()
            if words and all(any(part.startswith(word) for part in title) for word in words)
        ]
    )
    if not matches:
        hint = suggest_name(query, [*names, *names.values()])
        raise InputError(f"No disease of this result matches {query!r}.{hint}")
    if len(matches) > 1:
        listed = "; ".join(f"{code} {names[code]}" for code in matches[:_MAX_LISTED_MATCHES])
        raise InputError(f"{query!r} matches {len(matches)} diseases, such as: {listed}. Give one code.")
    return matches[0]


def add_names(table: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    """Return a copy with `COLUMN_name` after each column of codes, and `names` after `codes`."""
    named = table.copy()
    for position, column in reversed(list(enumerate(table.columns, 1))):
        if column in _CODE_COLUMNS:
            named.insert(position, f"{column}_name", table[column].map(lambda code: names.get(code, code)))
        elif column == "codes":
            paths = table[column].map(
                lambda codes: " → ".join(names.get(code, code) for code in codes), "ignore"
            )
            named.insert(position, "names", paths)
    return named


@dataclass(frozen=True, repr=False)
class Disease:
    """One disease's exact rows of a result, with names.

    Attributes
    ----------
    prevalence
        Its patients in each stratum, with their mortality where that is known.
    before, after
        The surviving steps into it and out of it, with their ratios and median gaps.
    trajectories, clusters
        Those that contain it, with the supported ones first.
    """

    code: str
    name: str
    prevalence: pd.DataFrame
    before: pd.DataFrame
    after: pd.DataFrame
    trajectories: pd.DataFrame
    clusters: pd.DataFrame

    def _list_tables(self) -> dict[str, pd.DataFrame]:
        return {field.name: getattr(self, field.name) for field in fields(self)[2:]}

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {len(table):,} rows" for name, table in self._list_tables().items())
        return f"{self.name} ({self.code}). {sizes}"

    def _repr_html_(self) -> str:
        parts = [
            f"<h4>{name} ({len(table):,} rows)</h4>"
            + table.head(_MAX_DISPLAYED_ROWS).to_html(index=False, float_format="{:.3g}".format)
            for name, table in self._list_tables().items()
        ]
        return f"<h3>{escape(self.name)} ({escape(self.code)})</h3><p>Exact counts.</p>{''.join(parts)}"
