"""The result of the subphenotype analysis."""

from collections.abc import Iterator

import pandas as pd

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.metadata import SubphenotypeMetadata
from caretrail.analyses.subphenotypes.report.released import ReleasedResult
from caretrail.analyses.subphenotypes.report.summary import format_summary
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.report import Report
from caretrail.reporting.svg import Svg, get_figure
from caretrail.results.result import Result


class SubphenotypeResult(Result):
    """Subphenotypes, their stability and their outcomes. docs/output.md lists the tables."""

    analysis = "subphenotypes"
    title = "Subphenotypes"
    schemas = schema.ALL
    run: SubphenotypeMetadata

    def summary(self) -> str:
        return format_summary(ReleasedResult(self, self.disclosure_policy))

    def figure(self, name: str = "features", *, exact: bool = False) -> Svg:
        """Draw one of the report's figures.

        Parameters
        ----------
        name
            The name of the figure, such as "survival".
        exact
            Whether to draw it from the exact counts, without disclosure control.

        Returns
        -------
        Svg
            The SVG text, which a notebook displays.
        """
        from caretrail.analyses.subphenotypes.report.figures import draw_figures  # matplotlib loads slowly

        policy = DisclosurePolicy(1) if exact else self.disclosure_policy
        figures = draw_figures(ReleasedResult(self, policy), name)
        # The error for an unknown `name` lists all figures.
        return get_figure(name, figures or draw_figures(ReleasedResult(self, policy)))

    def list_members(self) -> pd.DataFrame:
        return self.assignments.assign(group="", member=self.assignments["patient_id"], size=1)

    def build_report(self) -> Report:
        from caretrail.analyses.subphenotypes.report.builder import build_report

        return build_report(ReleasedResult(self, self.disclosure_policy))

    def iter_exact_figures(self) -> Iterator[tuple[str, str | bytes]]:
        from caretrail.analyses.subphenotypes.report.builder import iter_exact_figures

        return iter_exact_figures(self)

    def draw_notebook_figures(self) -> list[str]:
        from caretrail.analyses.subphenotypes.report.figures import draw_figures

        return list(draw_figures(ReleasedResult(self, self.disclosure_policy), "features").values())
