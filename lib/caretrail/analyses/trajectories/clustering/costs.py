"""DTW's local cost: the squared difference of the codes' numbers, their hierarchy, or the user's table."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from caretrail.analyses.trajectories.cohort.death_step import DEATH_CODE
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.arrays import Array
from caretrail.clustering.threshold import Sequences
from caretrail.codes.atc import ATC_CODE_LENGTHS
from caretrail.codes.catalogue import SYSTEM_NAMES, Category
from caretrail.errors import InputError, format_setting
from caretrail.ingest.column_mapping import ColumnSpec
from caretrail.ingest.diagnoses import ValueMappings
from caretrail.ingest.formats.csv_file import SmallTable, read_small_table
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.missing_values import is_missing

_MAX_COST = 10**9
_UNRELATED_COST = 100
_ICD_SYSTEMS = ("icd9", "icd10", "icd10cm")
_DEFAULT_THRESHOLDS = {"numbers": 1500, "hierarchy": 100, "match": 150}


@dataclass(frozen=True)
class CostTable:
    """The user's costs by pair of normalised codes. `label` names their file in error messages."""

    label: str
    pair_costs: dict[tuple[str, str], int]
    other_cost: int | None

    def build_matrix(self, codes: list[str]) -> Array:
        indices = {normalize_label(code): index for index, code in enumerate(codes)}
        matrix = np.full((len(codes), len(codes)), -1 if self.other_cost is None else self.other_cost)
        np.fill_diagonal(matrix, 0)
        for (code_a, code_b), cost in self.pair_costs.items():
            if code_a in indices and code_b in indices:
                matrix[indices[code_a], indices[code_b]] = matrix[indices[code_b], indices[code_a]] = cost
        missing_pairs = np.argwhere(np.triu(matrix < 0))
        if len(missing_pairs):
            row, column = missing_pairs[0]
            raise InputError(
                f"{self.label} has no cost for {codes[row]} with {codes[column]}, one of "
                f"{len(missing_pairs):,} such pairs in the trajectories. Add them, or set "
                f"{format_setting('other_cost')}."
            )
        return matrix


def _parse_code(cell: str, system: str, location: str) -> str:
    if system not in _ICD_SYSTEMS:
        if not is_missing(cell) and (code := normalize_label(cell)):
            return code
        raise InputError(f"{location}: {cell!r} is not a code.")
    if match := re.fullmatch(r"(\d{1,3})(?:\.0+)?|([A-Z]\d[0-9A-Z])", cell.upper(), re.ASCII):
        return normalize_label(match[2] or match[1].zfill(3))
    raise InputError(f"{location}: {cell!r} is not a three-character category.")


def _parse_cost(cell: str, location: str) -> int:
    is_ambiguous = re.search(r"[.,]\d{3}$", cell)  # 2.000 may mean two or two thousand
    with suppress(ValueError):
        cost = float(cell.replace(",", "."))
        if cost.is_integer() and 0 <= cost <= _MAX_COST and not is_ambiguous:
            return int(cost)
    raise InputError(
        f"{location}: {cell!r} is not an integer cost from 0 to {_MAX_COST}, without separators. "
        "Multiply fractional costs and the threshold by a common factor."
    )


def read_cost_table(path: str, settings: TrajectorySettings) -> SmallTable:
    return read_small_table(path, ColumnSpec(("code_a", "code_b", "cost"), (), settings))


def parse_costs(table: SmallTable, system: str, other_cost: int | None) -> CostTable:
    pair_costs: dict[tuple[str, str], int] = {}
    for line, row in table.rows:
        location = f"{table.label}, line {line}"
        *code_cells, cost_cell = row.values()
        code_a, code_b = sorted(_parse_code(cell, system, location) for cell in code_cells)
        cost = _parse_cost(cost_cell, location)
        if pair_costs.setdefault((code_a, code_b), cost) != cost:
            raise InputError(
                f"{location} gives {code_a.upper()} with {code_b.upper()} a second, different cost."
            )
    if not pair_costs:
        raise InputError(f"{table.label} has column names and no rows.")
    return CostTable(table.label, pair_costs, other_cost)


@dataclass(frozen=True)
class Costs:
    """The local cost of a run. `table` is set only if `kind` is "table"."""

    kind: Literal["numbers", "hierarchy", "match", "table"]
    system: str
    table: CostTable | None
    atc_level: int = 5
    has_sections: bool = True
    has_death_step: bool = False

    def build_sequences(self, codes: Array, categories: list[Category]) -> Sequences:
        """Encode padded trajectories over only the categories that they use, to keep the costs in cache."""
        used_codes = np.flatnonzero(np.bincount(codes[codes >= 0], minlength=1))
        symbols = np.full(len(categories) + 1, -1)
        symbols[used_codes] = np.arange(len(used_codes))
        categories = [categories[code] for code in used_codes]
        if self.kind == "numbers":
            numbers = np.array([category.number for category in categories])
            return Sequences.from_numbers(symbols[codes], numbers)
        if self.has_death_step and categories and categories[-1].code == DEATH_CODE:
            # No disease resembles death, so trajectories that end in it form their own clusters.
            matrix = np.full((len(categories), len(categories)), _MAX_COST)
            matrix[:-1, :-1] = self._build_matrix(categories[:-1])
            matrix[-1, -1] = 0
            return Sequences.from_costs(symbols[codes], matrix)
        return Sequences.from_costs(symbols[codes], self._build_matrix(categories))

    def _build_matrix(self, categories: list[Category]) -> Array:
        """Return the table's costs, or 100 × (the share of hierarchy levels at which two codes differ)²."""
        if self.table:
            return self.table.build_matrix([category.code for category in categories])
        levels = np.array([self._get_hierarchy_path(category) for category in categories]).T
        difference_counts = np.zeros((len(categories), len(categories)), np.int8)
        for labels in levels:
            _, label_indices = np.unique(labels, return_inverse=True)
            difference_counts += label_indices[:, None] != label_indices
        shares = np.arange(len(levels) + 1) / max(len(levels), 1)
        return np.rint(_UNRELATED_COST * shares**2).astype(int)[difference_counts]

    def _get_hierarchy_path(self, category: Category) -> list[str]:
        if self.kind == "match":
            return [category.code]
        if self.system == "atc":
            return [category.code[:length] for length in ATC_CODE_LENGTHS[: self.atc_level]]
        if self.has_sections:
            return [str(category.chapter), category.section, category.code]
        return [str(category.chapter), category.code]


def choose_costs(
    mappings: ValueMappings, cost_table: SmallTable | None, settings: TrajectorySettings
) -> tuple[Costs, TrajectorySettings]:
    """Return the costs, and `settings` with their default `threshold` unless the user set one."""
    system = mappings.system
    if cost_table:
        table = parse_costs(cost_table, system, settings.other_cost)
        return Costs("table", system, table, has_death_step=settings.death_step), settings
    kind = settings.cost
    if system in _ICD_SYSTEMS:
        kind = kind or "numbers"
    elif kind == "numbers":
        raise InputError(
            f"{format_setting('cost')} is numbers, which have no meaning for {SYSTEM_NAMES[system]} codes."
        )
    elif kind is None:
        chapters = {category.chapter for category in mappings.categories}
        kind = "hierarchy" if len(chapters) < len(mappings.categories) else "match"
    if "threshold" not in settings.model_fields_set:
        settings = settings.model_copy(update={"threshold": _DEFAULT_THRESHOLDS[kind]})
    has_sections = any(category.section != category.code for category in mappings.categories)
    return Costs(kind, system, None, settings.atc_level, has_sections, settings.death_step), settings
