"""The `AnalysisSpec` of the trajectory analysis."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar

from caretrail.analyses.spec import AnalysisSpec
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.errors import format_setting

if TYPE_CHECKING:
    from caretrail.analyses.context import RunContext
    from caretrail.analyses.lineage import Lineage
    from caretrail.results.result import Result


class TrajectorySpec(AnalysisSpec):
    """Find disease trajectories, and cluster them by DTW.

    EVENTS is a CSV or Parquet file, directory, glob or URI with the columns patient_id, date and code, or
    wide claims. For example:

        caretrail trajectories events.csv --patients patients.csv --out result
    """

    name = "trajectories"
    settings_class = TrajectorySettings
    input_names = ("events", "patients")
    assigns_cluster_ids = True
    finding_titles: ClassVar = {"pair": "Significant pairs", "trajectory": "Trajectories"}

    def load_function(self) -> Callable[..., "Result"]:
        from caretrail.analyses.trajectories.pipeline import find_trajectories

        return find_trajectories

    def load_result_class(self) -> "type[Result]":
        from caretrail.analyses.trajectories.result import TrajectoryResult

        return TrajectoryResult

    def describe_inputs(self, context: "RunContext[TrajectorySettings]") -> dict[str, list[str]]:
        from caretrail.analyses.trajectories.inputs import describe_inputs

        return describe_inputs(context)

    def load_derived_result_classes(self) -> "list[type[Result]]":
        from caretrail.analyses.trajectories.prediction.result import PredictionResult
        from caretrail.analyses.trajectories.replication.result import ReplicationResult

        return [PredictionResult, ReplicationResult]

    def list_refresh_errors(self, settings: TrajectorySettings) -> list[str]:
        if settings.write_matrix:
            return [
                f"A refresh writes no matrix. Set {format_setting('write_matrix')} in a run of trajectories."
            ]
        return []

    def run_version(self, arguments: Mapping[str, object], lineage: "Lineage") -> "Result":
        return self.load_function()(**arguments, lineage=lineage)
