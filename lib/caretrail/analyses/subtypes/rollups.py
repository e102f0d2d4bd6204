"""Group leaves by one column (the paper's Table 2), by symptom count (Figure 3), and by `roll_up`."""

from typing import Literal, NamedTuple

import numpy as np

from caretrail.analyses.subtypes.settings import SYMPTOMS
from caretrail.analyses.subtypes.tree import Tree
from caretrail.arrays import Array
from caretrail.errors import InputError, format_setting
from caretrail.stats.factorize import factorize_rows


class RollUp(NamedTuple):
    kind: Literal["column", "symptoms", "crossed"]
    name: str
    labels: list[str]
    group_index: Array  # by leaf, into `labels`
    depth: int  # a subtype of at least this depth lies within one group

    def sum_by_group(self, leaf_values: Array) -> Array:
        return np.bincount(self.group_index, leaf_values, len(self.labels)).astype(np.int64)


def _group_by_symptom_count(tree: Tree) -> RollUp:
    indices = tree.symptom_indices
    counts = np.sum([tree.parse_presence(index)[tree.levels[:, index]] for index in indices], axis=0)
    labels = [*map(str, range(len(indices) + 1)), "not known"]
    group_index = np.nan_to_num(counts, nan=len(labels) - 1).astype(int)
    return RollUp("symptoms", SYMPTOMS, labels, group_index, indices[-1] + 1)


def _cross_roll_ups(factors: list[RollUp], leaf_count: int) -> RollUp:
    group_index, first_leaves = factorize_rows((part.group_index for part in factors), leaf_count, sort=True)
    labels = [
        ", ".join(f"{factor.name}: {factor.labels[factor.group_index[leaf]]}" for factor in factors)
        for leaf in first_leaves
    ]
    name = " × ".join(factor.name for factor in factors)
    return RollUp("crossed", name, labels, group_index, max(factor.depth for factor in factors))


def build_roll_ups(tree: Tree) -> list[RollUp]:
    """Return a roll-up per split, then that of two or more symptoms, then that of the setting `roll_up`."""
    roll_ups = [
        RollUp("column", split.name, tree.get_labels(index), tree.levels[:, index], index + 1)
        for index, split in enumerate(tree.splits)
    ]
    by_name = {roll_up.name: roll_up for roll_up in roll_ups}
    if tree.symptom_indices:
        by_symptom_count = _group_by_symptom_count(tree)
        by_name.setdefault(SYMPTOMS, by_symptom_count)  # a column of this name takes precedence
        if len(tree.symptom_indices) > 1:
            roll_ups.append(by_symptom_count)
    if names := tree.settings.roll_up:
        if not by_name.keys() >= set(names):
            raise InputError(f"{format_setting('roll_up')} has {SYMPTOMS!r}, but no column is a symptom.")
        roll_ups.append(_cross_roll_ups([by_name[name] for name in names], len(tree.levels)))
    return roll_ups
