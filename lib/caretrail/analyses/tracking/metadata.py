"""The keys that cluster tracking adds to `run.json`."""

from caretrail.results.metadata import RunMetadata


class TrackingMetadata(RunMetadata, total=False):
    dated: bool  # whether the prescriptions have a date column
    years: list[int] | None  # the registry's first and last year, or None without birth dates
    without_birth: int  # the number of patients without a birth date
    illness_rows: dict[str, int] | None  # `Illnesses.unusable_row_counts`
