"""The keys of the entry `mortality` of `run.json`."""

from typing import TypedDict


class MortalityMetadata(TypedDict, total=False):
    """It is null without dates of death."""

    death_years: list[int] | None  # the first and last year of mortality, or None if deaths cover none
    is_restricted: bool  # whether follow-up has other years
    adjusted_for: list[str]
    counts_diseases: bool  # whether `raised` also needs the ratio by the number of diseases
    frequent_trajectories: int | None  # how many per stratum have ratios if unsupported, or None if all do
    frequent_clusters: int | None
    landmark: str | None  # the date at which the curves start
