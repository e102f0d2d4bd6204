"""The entry `robustness` of `run.json`."""

from typing import TypedDict


class VariantMetadata(TypedDict):
    name: str
    changes: str  # its settings as text, without paths
    stratum_sizes: list[int]


class ComparedStratumMetadata(TypedDict):
    title: str
    patients: int  # the maximum over the analyses that have this stratum


class RobustnessMetadata(TypedDict, total=False):
    controls: list[str]  # the categories that `negative_controls` matches
    unmatched_controls: list[str]  # its entries that match none
    variants: list[VariantMetadata]  # the main analysis first
    strata: dict[str, ComparedStratumMetadata]  # those of the table `sensitivity`
