"""The registry's entry for this analysis."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from caretrail.analyses.spec import AnalysisSpec
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings

if TYPE_CHECKING:
    from caretrail.analyses.context import RunContext
    from caretrail.results.result import Result


class SubphenotypeSpec(AnalysisSpec):
    """Cluster stays by the time course of their measurements and treatments.

    OBSERVATIONS is a CSV or Parquet file, directory, glob or URI with the columns patient_id and hour, and
    then one per variable, or variable and value. For example:

        caretrail subphenotypes observations.csv --config study.toml --out result
    """

    name = "subphenotypes"
    settings_class = SubphenotypeSettings
    input_names = ("observations", "outcomes")

    def load_function(self) -> Callable[..., "Result"]:
        from caretrail.analyses.subphenotypes.pipeline import find_subphenotypes

        return find_subphenotypes

    def load_result_class(self) -> "type[Result]":
        from caretrail.analyses.subphenotypes.result import SubphenotypeResult

        return SubphenotypeResult

    def describe_inputs(self, context: "RunContext[SubphenotypeSettings]") -> dict[str, list[str]]:
        from caretrail.analyses.subphenotypes.inputs import describe_inputs

        return describe_inputs(context)
