"""The registry's entry for this analysis."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from caretrail.analyses.spec import AnalysisSpec
from caretrail.analyses.tracking.settings import TrackingSettings

if TYPE_CHECKING:
    from caretrail.analyses.context import RunContext
    from caretrail.results.result import Result


class TrackingSpec(AnalysisSpec):
    """Cluster patients by their prescriptions at each age or time step, and track the clusters.

    EVENTS is a CSV or Parquet file, directory, glob or URI with the columns patient_id, date and code, or
    patient_id, age, code and count. Dates need a birth_date, or another --time-origin. For example:

        caretrail tracking events.csv --patients patients.csv --out result
    """

    name = "tracking"
    settings_class = TrackingSettings
    input_names = ("events", "patients", "illnesses")

    def load_function(self) -> Callable[..., "Result"]:
        from caretrail.analyses.tracking.pipeline import track_clusters

        return track_clusters

    def load_result_class(self) -> "type[Result]":
        from caretrail.analyses.tracking.result import TrackingResult

        return TrackingResult

    def describe_inputs(self, context: "RunContext[TrackingSettings]") -> dict[str, list[str]]:
        from caretrail.analyses.tracking.inputs import describe_inputs

        return describe_inputs(context)
