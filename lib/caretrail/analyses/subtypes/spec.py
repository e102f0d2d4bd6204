"""The registry's entry for this analysis."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from caretrail.analyses.spec import AnalysisSpec
from caretrail.analyses.subtypes.settings import SubtypeSettings

if TYPE_CHECKING:
    from caretrail.analyses.context import RunContext
    from caretrail.results.result import Result


class SubtypeSpec(AnalysisSpec):
    """Split patients into subtypes by categorical columns, with the discovery tree.

    TABLE has one row per patient. An id column is optional. For example:

        caretrail subtypes patients.csv --columns sex,tremor,age --bands "age=[50,65]" --out result
    """

    name = "subtypes"
    settings_class = SubtypeSettings
    input_names = ("table",)

    def load_function(self) -> Callable[..., "Result"]:
        from caretrail.analyses.subtypes.pipeline import find_subtypes

        return find_subtypes

    def load_result_class(self) -> "type[Result]":
        from caretrail.analyses.subtypes.result import SubtypeResult

        return SubtypeResult

    def describe_inputs(self, context: "RunContext[SubtypeSettings]") -> dict[str, list[str]]:
        from caretrail.analyses.subtypes.inputs import describe_inputs

        return describe_inputs(context)
