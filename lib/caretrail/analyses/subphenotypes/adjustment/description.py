"""Describe each fixed variable in each subphenotype, with its standardised difference from the others."""

from collections.abc import Iterator

import numpy as np

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.adjustment.fixed_variables import FixedVariable
from caretrail.arrays import Array
from caretrail.reporting.released_table import Row
from caretrail.results.schema import ArrowTables, build_table


def compute_share_differences(shares: Array, other_shares: Array) -> Array:
    """Return the standardised differences of proportions, with NaN where neither group varies."""
    pooled_sd = np.sqrt((shares * (1 - shares) + other_shares * (1 - other_shares)) / 2)
    return (shares - other_shares) / np.where(pooled_sd > 0, pooled_sd, np.nan)


def _describe_numbers(values: Array, other_values: Array) -> Iterator[Row]:
    row: Row = {}
    if len(values):
        row["mean"] = values.mean()
    if len(values) > 1:
        row["sd"] = values.std(ddof=1)
    if min(len(values), len(other_values)) > 1:
        difference = values.mean() - other_values.mean()
        pooled_sd = np.sqrt((values.var(ddof=1) + other_values.var(ddof=1)) / 2)
        row["standardised_difference"] = difference / (pooled_sd or np.nan)
    yield row


def _describe_levels(values: Array, other_values: Array, levels: list[str]) -> Iterator[Row]:
    counts = np.bincount(values.astype(int), minlength=len(levels))
    other_counts = np.bincount(other_values.astype(int), minlength=len(levels))
    shares = counts / (len(values) or np.nan)
    differences = compute_share_differences(shares, other_counts / (len(other_values) or np.nan))
    for level, count, share, difference in zip(levels, counts, shares, differences, strict=True):
        yield {"level": level, "patients": count, "mean": share, "standardised_difference": difference}


def build_fixed_variable_table(variables: list[FixedVariable], labels: Array) -> ArrowTables:
    rows = []
    for variable in variables:
        is_known = ~np.isnan(variable.values)
        for cluster in np.unique(labels):
            values = variable.values[is_known & (labels == cluster)]
            other_values = variable.values[is_known & (labels != cluster)]
            if variable.levels:
                statistics = _describe_levels(values, other_values, variable.levels)
            else:
                statistics = _describe_numbers(values, other_values)
            key = {"variable": variable.name, "cluster": cluster, "known": len(values)}
            rows += [key | row for row in statistics]
    return build_table(schema.FIXED_VARIABLES, rows)
