"""The keys that the subphenotype analysis adds to `run.json`."""

from typing import TypedDict

from caretrail.results.metadata import RunMetadata


class ModelMetadata(TypedDict):
    threshold: float
    clusters: int


class DiscoveryMetadata(TypedDict):
    clustered: int  # the number of patients in the consensus
    scored: int | None  # the number of patients in the threshold score
    best_threshold: float | None
    reproduced: float | None  # if a sample was clustered, the share that assignment gives the same label


class SubphenotypeMetadata(RunMetadata, total=False):
    model: ModelMetadata
    discovery: DiscoveryMetadata | None  # None with `assign_to`
    survival: list[str] | None  # the names of the time and event columns
    variable_patients: dict[str, int]  # the number of patients with each variable of `observations`
    unused_outcome_patients: dict[str, int]  # likewise, for each column of `outcomes` that is not analysed
