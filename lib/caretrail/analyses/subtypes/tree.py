"""The discovery tree. A leaf is a distinct combination of levels. A subtype is a leaf, or merged leaves."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.subtypes.levels import Split
from caretrail.analyses.subtypes.settings import TreeSettings
from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting, suggest_name
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.numbers import parse_values
from caretrail.stats.factorize import factorize_rows

_SEX_COLUMN = re.compile(r"sex(?!ual)|gender|male", re.IGNORECASE)


@dataclass(frozen=True)
class Tree:
    splits: list[Split]
    levels: Array  # [leaf, split]
    patient_counts: Array  # by leaf
    subtype_index: Array  # by leaf, from 0
    depths: Array  # by leaf: the number of splits that define its subtype
    settings: TreeSettings

    @cached_property
    def subtype_sizes(self) -> Array:
        return np.bincount(self.subtype_index, self.patient_counts).astype(np.int64)

    @cached_property
    def first_leaves(self) -> Array:
        """The index of each subtype's first leaf, whose levels are the subtype's down to its depth."""
        return np.unique(self.subtype_index, return_index=True)[1]

    @cached_property
    def subtype_depths(self) -> Array:
        return self.depths[self.first_leaves]

    @cached_property
    def symptom_indices(self) -> list[int]:
        """The indices of the splits that are counted as symptoms."""
        if self.settings.symptoms is None:
            return [
                index
                for index, split in enumerate(self.splits)
                if split.kind == "yes_no" and len(split.labels) > 1
                if not _SEX_COLUMN.search(split.name) and split.name not in self.settings.value_names
            ]
        for split in self.splits:
            if split.name in self.settings.symptoms and split.kind != "yes_no":
                setting = format_setting("symptoms")
                raise InputError(
                    f"{setting} has {split.name!r}, whose values are not yes and no, or 1 and 0."
                )
        return [index for index, split in enumerate(self.splits) if split.name in self.settings.symptoms]

    def parse_presence(self, split_index: int) -> Array:
        """Return 1 (present), 0 (absent) or NaN (unknown) for each level of a symptom."""
        return np.append(parse_values(self.splits[split_index].labels)[0], np.nan)

    def get_subtype_levels(self, split_index: int) -> pa.Array:
        """Return each subtype's level in a split, or null if the subtype was merged above that split."""
        return pa.array(self.levels[self.first_leaves, split_index], mask=self.subtype_depths <= split_index)

    def get_labels(self, split_index: int) -> list[str]:
        """Return the label of each level, including the missing one, with `value_names` applied."""
        split = self.splits[split_index]
        value_names = self.settings.value_names.get(split.name, {})
        names = {normalize_label(value): name for value, name in value_names.items()}
        keys = list(map(normalize_label, split.labels))
        if names and not names.keys() & set(keys):
            message = f"{format_setting('value_names')} names no value of the column {split.name!r}."
            raise InputError(message + suggest_name(min(names), keys))
        return [*(names.get(key, label) for key, label in zip(keys, split.labels, strict=True)), "missing"]

    def describe_levels(self, split_index: int) -> list[str]:
        """Return a phrase for each level, such as "sex: male", "tremor" or "no tremor"."""
        name = self.splits[split_index].name
        phrases = [f"{name}: {label}" for label in self.get_labels(split_index)]
        if split_index in self.symptom_indices:
            for level, presence in enumerate(self.parse_presence(split_index)):
                phrases[level] = {1: name, 0: f"no {name}"}.get(presence, phrases[level])
        return phrases

    def describe_subtypes(self) -> pa.Array:
        phrases = [
            pa.array(self.describe_levels(index)).take(self.get_subtype_levels(index))
            for index in range(len(self.splits))
        ]
        suffix_index = pa.array(self.subtype_depths.clip(max=1), mask=self.subtype_depths == len(self.splits))
        suffixes = pa.array(["other rare combinations", "rare in the rest"]).take(suffix_index)
        return pc.binary_join_element_wise(*phrases, suffixes, ", ", null_handling="skip")


def build_tree(splits: list[Split], levels: Array, patient_counts: Array, settings: TreeSettings) -> Tree:
    """Merge rare leaves if `merge_rare` is set, and number the subtypes by descending size.

    Ties are broken by the levels, with the columns sorted by name so that their order has no effect.
    """
    depths = np.full(len(levels), len(splits))
    if settings.merge_rare:
        for depth in range(len(splits), 0, -1):
            leaves = np.flatnonzero(depths == depth)
            node_index, _ = factorize_rows(levels[leaves, :depth].T, len(leaves))
            node_sizes = np.bincount(node_index, patient_counts[leaves])
            depths[leaves[node_sizes[node_index] < settings.rare]] -= 1
    paths = np.where(np.arange(len(splits)) < depths[:, None], levels, np.iinfo(levels.dtype).max)
    node_index, first_leaves = factorize_rows(paths.T, len(paths))
    column_order = np.argsort([split.name for split in splits])[::-1]
    order = np.lexsort([*paths[first_leaves].T[column_order], -np.bincount(node_index, patient_counts)])
    return Tree(splits, levels, patient_counts, np.argsort(order)[node_index], depths, settings)
