"""The time axis: steps of equal length, numbered from 0 at each patient's origin.

Age is the axis of years since birth. The tables and the code call a step's number `age` on every axis, so
text for a reader takes its words from here.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

TimeOrigin = Literal["birth", "prescription", "illness", "start"]
TimeStep = Literal["month", "quarter", "half-year", "year"]
_MONTHS_PER_STEP = {"month": 1, "quarter": 3, "half-year": 6, "year": 12}
_ORIGIN_NAMES = {
    "birth": "birth",
    "prescription": "the first prescription",
    "illness": "the onset",
    "start": "the start date",
}


@dataclass(frozen=True)
class TimeAxis:
    origin: TimeOrigin = "birth"
    step: TimeStep = "year"
    index_codes: tuple[str, ...] = ()

    @classmethod
    def from_saved_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Read the axis from `run["settings"]`. An older result lacks these keys, and is by age."""
        index_codes = tuple(settings.get("index_codes", ()))
        return cls(settings.get("time_origin", "birth"), settings.get("time_step", "year"), index_codes)

    @property
    def is_age(self) -> bool:
        return self.origin == "birth" and self.step == "year"

    @property
    def step_months(self) -> int:
        return _MONTHS_PER_STEP[self.step]

    @property
    def noun(self) -> str:
        """The word for a step, as in "age 60" or "quarter 2"."""
        return "age" if self.is_age else self.step

    @property
    def title(self) -> str:
        return self.noun.capitalize()

    @property
    def origin_name(self) -> str:
        codes = f" of {' or '.join(self.index_codes)}" if self.index_codes else ""
        return _ORIGIN_NAMES[self.origin] + codes

    @property
    def qualifier(self) -> str:
        """The phrase that follows `noun` to name the origin, with a leading space. Age needs none."""
        return "" if self.is_age else f" since {self.origin_name}"

    def build_template_words(self) -> dict[str, str | bool]:
        return {
            "is_age": self.is_age,
            "noun": self.noun,
            "title": self.title,
            "article": "an" if self.is_age else "a",
            "step": self.step,
            "origin_name": self.origin_name,
            "qualifier": self.qualifier,
        }
