"""Released clusters as records for the figures, and their colours."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

from caretrail.analyses.tracking.cohort.panel import NO_PRESCRIPTION
from caretrail.reporting.column_kinds import WITHHELD
from caretrail.reporting.released_table import ReleasedTable
from caretrail.reporting.svg import DISTINCT_COLOURS


class Share(NamedTuple):
    """A drug or illness, with the released text of its percentage of a cluster's patients."""

    code: str
    name: str
    percent: str


class Cluster(NamedTuple):
    """`patient_count` is rounded. `men` is a percentage, or "" if it is unknown or withheld."""

    age: int
    number: int
    patient_count: int
    men: str
    drugs: tuple[Share, ...]
    illnesses: tuple[Share, ...]

    @property
    def top_drug(self) -> str:
        return self.drugs[0].name if self.drugs else ""


def format_shares(shares: Iterable[Share], separator: str = "; ") -> str:
    return separator.join(
        f"{name} {percent}" if name == code else f"{name} ({code}) {percent}"
        for code, name, percent in shares
    )


def format_leading_drugs(cluster_values: pd.DataFrame) -> str:
    """Name up to three top drugs, each of whose clusters have 10% or more of the rounded patients."""
    sizes: Counter[str] = Counter()
    for drugs, size in zip(cluster_values["drugs"], cluster_values["patients"], strict=True):
        sizes.update({drug.name: size for drug in drugs[:1]})
    return "; ".join(name for name, size in sizes.most_common(3) if 10 * size >= sizes.total())


def list_clusters(table: ReleasedTable) -> list[Cluster]:
    """Convert rows of `ReleasedTracking.clusters`."""
    rows = table.values[["age", "cluster", "patients", "drugs", "illnesses"]].to_numpy()
    return [
        Cluster(age, number, int(size), "" if men == WITHHELD else men, drugs, illnesses)
        for (age, number, size, drugs, illnesses), men in zip(rows, table.text["men"], strict=True)
    ]


def exclude_states(table: ReleasedTable) -> ReleasedTable:
    return table.select_rows(table.values["cluster"].to_numpy() != NO_PRESCRIPTION)


def assign_drug_colours(clusters: ReleasedTable) -> dict[str, str]:
    """Return colours by drug name, for the top drugs of the largest clusters."""
    sizes: Counter[str] = Counter()
    for cluster in list_clusters(clusters):
        if cluster.drugs:
            sizes[cluster.top_drug] += cluster.patient_count
    return {name: colour for (name, _), colour in zip(sizes.most_common(), DISTINCT_COLOURS, strict=False)}
