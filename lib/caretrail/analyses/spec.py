"""What the rest of caretrail needs to know about an analysis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from caretrail.config.settings import RunSettings

if TYPE_CHECKING:
    from caretrail.analyses.context import RunContext
    from caretrail.analyses.lineage import Lineage
    from caretrail.results.result import Result


class AnalysisSpec(ABC):
    """An analysis, from which its command, study-file section, `check`, `load` and refresh follow.

    The docstring of a subclass is the help of its command. `--help` imports every spec, so a spec imports
    only its settings at module level, and the rest inside its methods.
    """

    name: ClassVar[str]
    """The name of the command, of the study file's section, and of `analysis` in `run.json`."""
    settings_class: ClassVar[type[RunSettings]]
    input_names: ClassVar[tuple[str, ...]]
    """The input tables, each of which is also a path setting. The first is required."""
    assigns_cluster_ids: ClassVar[bool] = False
    """Whether `run_version` assigns persistent cluster ids. If not, a refresh matches clusters by overlap."""
    finding_titles: ClassVar[Mapping[str, str]] = {}
    """The title of each kind of finding in `Result.list_findings`."""

    @abstractmethod
    def load_function(self) -> Callable[..., "Result"]:
        """Return the public function, which takes the input tables, `config` and settings as keywords."""

    @abstractmethod
    def load_result_class(self) -> "type[Result]": ...

    @abstractmethod
    def describe_inputs(self, context: "RunContext[Any]") -> dict[str, list[str]]:
        """Read the input as the analysis would, and return the lines of `caretrail check` by title."""

    def load_derived_result_classes(self) -> "list[type[Result]]":
        """Return the result classes of any commands that start from a result of this analysis."""
        return []

    def list_shared_inputs(self, study_keys: Collection[str]) -> list[str]:
        """Return the inputs that this analysis takes from the arguments of a refresh.

        `study_keys` are the settings that the study file gives it.
        """
        return [name for name in self.input_names if name not in study_keys]

    def list_refresh_errors(self, settings: Any) -> list[str]:
        """Return a message for each of the `settings` that a refresh does not support."""
        return []

    def run_version(self, arguments: Mapping[str, object], lineage: "Lineage") -> "Result":
        """Run the analysis for a new version of a refresh, with these keywords of its function."""
        return self.load_function()(**arguments)
