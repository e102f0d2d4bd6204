"""Release a discovery tree. No other module of the report reads exact values.

A subtype with a redacted count is pooled, since its levels are the whole record of a few patients. The number
of pooled subtypes is not released, since with the pool's size it would give their sizes.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from caretrail.analyses.subtypes import schema
from caretrail.analyses.subtypes.rollups import RollUp, build_roll_ups
from caretrail.analyses.subtypes.settings import MIN_NULL_PATIENTS
from caretrail.analyses.subtypes.tables import restore_tree
from caretrail.analyses.subtypes.tree import Tree
from caretrail.arrays import Array
from caretrail.reporting.cohort_flow import release_flow
from caretrail.reporting.column_kinds import COUNT, LABEL, REQUIRED_COUNT, Estimate, Percentage
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.released_table import ReleasedTable, release_table
from caretrail.results.result import Result
from caretrail.stats.null_reference import NO_STRUCTURE, STRUCTURE

NOT_TESTED = "not tested"
MAX_DRAWN_SUBTYPES = 60
_SIZE_KINDS = {"patients": COUNT, "total": COUNT, "share": Percentage("patients", "total")}
_SUBTYPE_KINDS = {"subtype": LABEL, "description": LABEL, "rare": LABEL, **_SIZE_KINDS}
_ROLL_UP_KINDS = {"kind": LABEL, "by": LABEL, "group": LABEL, **_SIZE_KINDS}
_PATH_KINDS = dict.fromkeys(["subtype", "column", "order", "label", "phrase", "presence"], LABEL)
_STATISTIC_KINDS = {
    "column": LABEL,
    "subtype": LABEL,
    "known": REQUIRED_COUNT,
    "sd": Estimate("known", digits=2),
    **dict.fromkeys(["median", "q1", "q3"], Estimate("known", digits=3)),
}


@dataclass(frozen=True)
class ReleasedSubtypes:
    """The content of the report."""

    policy: DisclosurePolicy
    subtypes: ReleasedTable  # the listed subtypes and then, if `policy` is active, the pool
    paths: ReleasedTable  # the levels of the largest subtypes; `order` ranks a level within its column
    roll_ups: ReleasedTable
    statistics: ReleasedTable  # `subtype` is null for the cohort
    flow: ReleasedTable
    columns: list[str]
    symptoms: list[str]
    silhouette: str  # "" unless it is released
    verdict: str  # "" without a null run

    @property
    def listed_subtypes(self) -> ReleasedTable:
        return self.subtypes.select_rows(self.subtypes.values["subtype"].notna())

    @property
    def cohort_size(self) -> str:
        return str(self.subtypes.text["total"][0])


def _select_listed_subtypes(tree: Tree, policy: DisclosurePolicy) -> Array:
    """Return the indices of the subtypes to list, by descending rounded size and then by their levels."""
    sizes = policy.round_counts(tree.subtype_sizes)
    is_listed = ~np.isnan(sizes)
    if tree.settings.rare < policy.min_count:
        # With rare=5, two merged leaves with at least 8 patients would have exactly 4 each.
        is_listed &= tree.subtype_depths == len(tree.splits)
    indices = np.flatnonzero(is_listed)
    if not policy.is_active:
        return indices
    levels = tree.levels[tree.first_leaves[indices]]
    is_defining = np.arange(len(tree.splits)) < tree.subtype_depths[indices, None]
    paths = np.where(is_defining, levels, np.iinfo(levels.dtype).max)
    return indices[np.lexsort([*paths.T[::-1], -sizes[indices]])]


def _release_sizes(tree: Tree, listed: Array, policy: DisclosurePolicy) -> ReleasedTable:
    sizes = policy.round_counts(tree.subtype_sizes[listed])
    # The exact tables' numbers rank the exact sizes, so the report has its own identifiers.
    prefix = "R" if policy.is_active else ""
    descriptions = tree.describe_subtypes().take(listed).to_pylist()
    rows: list[tuple[object, ...]] = [
        (f"{prefix}{rank}", description, size < tree.settings.rare, size)
        for rank, (description, size) in enumerate(zip(descriptions, sizes.tolist(), strict=True), 1)
    ]
    if policy.is_active:
        rows.append((None, "All other subtypes, pooled", None, np.delete(tree.subtype_sizes, listed).sum()))
    frame = pd.DataFrame(rows, columns=["subtype", "description", "rare", "patients"], dtype=object)
    return release_table(frame.assign(total=policy.sum_counts(frame["patients"])), _SUBTYPE_KINDS, policy)


def _tabulate_groups(tree: Tree, roll_up: RollUp, listed: Array, policy: DisclosurePolicy) -> pd.DataFrame:
    """Sum each group from its listed subtypes' rounded sizes and the rounded number of its other patients.

    Rounding the group's exact size would bound those other patients by subtraction.
    """
    contained = listed[tree.subtype_depths[listed] >= roll_up.depth]
    groups = roll_up.group_index[tree.first_leaves[contained]]
    sizes = tree.subtype_sizes[contained]
    remainders = roll_up.sum_by_group(tree.patient_counts) - np.bincount(groups, sizes, len(roll_up.labels))
    rounded_sums = np.bincount(groups, policy.round_counts(sizes), len(roll_up.labels))
    # A group without a listed subtype keeps its exact size, which is pooled or rounded on release.
    sums = np.where(rounded_sums, rounded_sums + np.nan_to_num(policy.round_counts(remainders)), remainders)
    counts = pd.Series(sums, roll_up.labels).astype(int)
    if roll_up.kind == "symptoms":  # every number of symptoms has a row, and "not known" is last
        counts = counts if counts.iloc[-1] >= policy.min_count else counts.iloc[:-1]
    else:
        counts = policy.pool_rare_labels(counts, f"any with under {policy.min_count} patients")
        counts = counts[counts >= policy.min_count]
    columns = {"kind": roll_up.kind, "by": roll_up.name, "group": counts.index, "patients": counts.to_numpy()}
    return pd.DataFrame(columns)


def release_tree(tree: Tree, policy: DisclosurePolicy) -> tuple[ReleasedTable, ReleasedTable]:
    """Return the subtypes and the roll-ups."""
    listed = _select_listed_subtypes(tree, policy)
    subtypes = _release_sizes(tree, listed, policy)
    total = np.nan_to_num(subtypes.values["total"][0])
    groups = pd.concat(_tabulate_groups(tree, roll_up, listed, policy) for roll_up in build_roll_ups(tree))
    # A group's parts may be rounded up where the cohort's are rounded down.
    groups = groups.assign(patients=groups["patients"].clip(upper=total), total=total)
    return subtypes, release_table(groups, _ROLL_UP_KINDS, policy)


def _release_paths(tree: Tree, identifiers: dict[int, str], policy: DisclosurePolicy) -> ReleasedTable:
    drawn = np.array(list(identifiers)[:MAX_DRAWN_SUBTYPES], int)
    rows = []
    for index, split in enumerate(tree.splits):
        subtypes = drawn[tree.subtype_depths[drawn] > index]
        levels = tree.levels[tree.first_leaves[subtypes], index]
        ranks = np.unique(levels, return_inverse=True)[1]  # a level's own index counts the rare ones
        labels = tree.get_labels(index)
        phrases = tree.describe_levels(index)
        presence = tree.parse_presence(index) if index in tree.symptom_indices else [None] * len(labels)
        for subtype, level, rank in zip(subtypes, levels, ranks, strict=True):
            rows.append(
                (identifiers[subtype], split.name, rank, labels[level], phrases[level], presence[level])
            )
    return release_table(pd.DataFrame(rows, columns=list(_PATH_KINDS)), _PATH_KINDS, policy)


def _release_statistics(
    result: Result, identifiers: dict[int, str], policy: DisclosurePolicy
) -> ReleasedTable:
    rows = result.read_frame(schema.STATISTICS)
    is_cohort = rows["subtype"].isna()
    # The variance attains the Bhatia-Davis bound only for two values, whose counts the statistics would give.
    max_variance = (rows["maximum"] - rows["mean"]) * (rows["mean"] - rows["minimum"])
    is_binary = np.isclose(rows["sd"] ** 2 * (1 - 1 / rows["known"]), max_variance, 1e-9, 1e-18)
    withheld_columns = rows["column"][is_cohort & is_binary & policy.is_active]
    if policy.is_active:  # where most values are equal, the SD would count the others
        rows = rows.assign(sd=rows["sd"].where(rows["q1"] < rows["q3"]))[~is_binary]
        is_cohort = is_cohort[~is_binary]
    positions = (rows["subtype"] - 1).map({subtype: rank for rank, subtype in enumerate(identifiers)})
    rows = rows.assign(subtype=(rows["subtype"] - 1).map(identifiers), position=positions.mask(is_cohort, -1))
    rows = rows[rows["position"].notna() & ~rows["column"].isin(withheld_columns)]
    rows = rows.sort_values("position", kind="stable")
    table = release_table(rows[list(_STATISTIC_KINDS)], _STATISTIC_KINDS, policy)
    return table.select_columns("column", "subtype", "median", "sd", "q1", "q3")


def _release_silhouette(result: Result, has_listed_merge: bool, policy: DisclosurePolicy) -> str:
    """Withhold it without merged subtypes, where it is the share of patients who are not alone."""
    rows = pd.DataFrame({"silhouette": [result.run.get("silhouette")]}, dtype=float)
    table = release_table(rows, {"silhouette": Estimate(decimals=1 if policy.is_active else 2)}, policy)
    return str(table.text["silhouette"][0]) if has_listed_merge or not policy.is_active else ""


def _release_verdict(result: Result, total: int, policy: DisclosurePolicy) -> str:
    """Return the verdict alone: the statistics are functions of the pooled patients' levels."""
    if schema.SUBTYPE_NULL.name not in result.tables:
        return ""
    verdicts = set(result.read_frame(schema.SUBTYPE_NULL)["verdict"])
    # The rounded `total` decides, or the presence of a verdict would bound the exact one.
    if not verdicts or (policy.is_active and total <= MIN_NULL_PATIENTS):
        return NOT_TESTED
    return STRUCTURE if STRUCTURE in verdicts else NO_STRUCTURE


def release_result(result: Result, policy: DisclosurePolicy) -> ReleasedSubtypes:
    tree = restore_tree(result)
    listed = _select_listed_subtypes(tree, policy)
    subtypes, roll_ups = release_tree(tree, policy)
    identifiers = dict(zip(listed.tolist(), subtypes.text["subtype"], strict=False))
    total = int(np.nan_to_num(subtypes.values["total"][0]))
    *steps, last_step = result.run["cohort_flow"]
    has_listed_merge = bool((tree.subtype_depths[listed] < len(tree.splits)).any())
    return ReleasedSubtypes(
        policy,
        subtypes,
        _release_paths(tree, identifiers, policy),
        roll_ups,
        _release_statistics(result, identifiers, policy),
        release_flow([*steps, last_step | {"rows": total}], policy),
        columns=[split.name for split in tree.splits],
        symptoms=[tree.splits[index].name for index in tree.symptom_indices],
        silhouette=_release_silhouette(result, has_listed_merge, policy),
        verdict=_release_verdict(result, total, policy),
    )
