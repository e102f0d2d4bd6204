"""The registry's entry for this analysis."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.analyses.spec import AnalysisSpec

if TYPE_CHECKING:
    from caretrail.analyses.context import RunContext
    from caretrail.results.result import Result


class SeasonalSpec(AnalysisSpec):
    """Cluster days by a count and the weather, and time the count's seasonal peak.

    SERIES is a table with a row per day, week or month: date, counts and weather. With --events and --codes
    it needs only the weather, and without --weather it may be omitted. For example:

        caretrail seasonal series.csv --outcome cases --weather temp,humidity --out result
    """

    name = "seasonal"
    settings_class = SeasonalSettings
    input_names = ("series", "events", "patients")

    def load_function(self) -> Callable[..., "Result"]:
        from caretrail.analyses.seasonal.pipeline import find_seasonal_patterns

        return find_seasonal_patterns

    def load_result_class(self) -> "type[Result]":
        from caretrail.analyses.seasonal.result import SeasonalResult

        return SeasonalResult

    def describe_inputs(self, context: "RunContext[SeasonalSettings]") -> dict[str, list[str]]:
        from caretrail.analyses.seasonal.inputs import describe_inputs

        return describe_inputs(context)

    def list_shared_inputs(self, study_keys: Collection[str]) -> list[str]:
        """Return no inputs unless the study sets `codes`, since events are counted only then."""
        if "events" in study_keys:  # The patients of the refresh may then belong to another registry.
            study_keys = {*study_keys, "patients"}
        return super().list_shared_inputs(study_keys) if "codes" in study_keys else []
