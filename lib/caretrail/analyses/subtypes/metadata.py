"""The keys that the subtypes analysis adds to `run.json`."""

from caretrail.results.metadata import RunMetadata


class SubtypeMetadata(RunMetadata, total=False):
    silhouette: float | None  # the mean over patients, or None if it was not computed
