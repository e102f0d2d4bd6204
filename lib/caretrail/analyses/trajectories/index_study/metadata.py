"""The index study's entry of `run.json`."""

from typing import TypedDict


class IndexStudyMetadata(TypedDict, total=False):
    """The entry `index_study` of `run.json`. If the study could not run, it has only `skipped`."""

    skipped: str  # the reason
    index_codes: list[str]
    matched_on: list[str]
    diagnosed: int  # patients who ever have the index disease
    left_out: dict[str, int]  # those of them who have no matched set, by reason
    index_patients: int
    incomplete_sets: int  # sets with fewer comparators than the setting
    comparators: int  # one for each set in which a patient serves
    distinct_comparators: int
    censored_comparators: int  # whose follow-up their own index diagnosis ended
    death_years: list[int] | None  # the first and the last year of the analysis of death
    sequence_error: str | None  # why no sequences were mined
    remarks: list[str]
