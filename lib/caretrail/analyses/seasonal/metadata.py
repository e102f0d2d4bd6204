"""The keys that the seasonal analysis adds to `run.json`."""

from typing import TypedDict

from caretrail.results.metadata import RunMetadata


class EventFlowStep(TypedDict):
    step: str
    label: str
    events_left_out: int  # counts only events with a listed code


class SeasonalMetadata(RunMetadata, total=False):
    event_flow: list[EventFlowStep] | None  # None if the counts are columns of `series`
