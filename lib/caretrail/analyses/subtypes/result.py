"""The result of the discovery tree."""

from collections.abc import Iterator

import pandas as pd

from caretrail.analyses.subtypes import schema
from caretrail.analyses.subtypes.metadata import SubtypeMetadata
from caretrail.analyses.subtypes.report.builder import build_report
from caretrail.analyses.subtypes.report.figures import draw_figures
from caretrail.analyses.subtypes.report.released import ReleasedSubtypes, release_result
from caretrail.analyses.subtypes.report.sentences import (
    VERDICT_EXPLANATIONS,
    describe_silhouette,
    describe_sizes,
)
from caretrail.reporting.cohort_flow import format_flow_lines
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.report import Report
from caretrail.reporting.svg import Svg, get_figure
from caretrail.results.result import Result

_MAX_SUMMARY_ROWS = 8


class SubtypeResult(Result):
    """The subtypes, each patient's assignment, and the roll-ups. docs/output.md lists the tables."""

    analysis = "subtypes"
    title = "Subtypes"
    schemas = schema.ALL
    run: SubtypeMetadata

    def _release_tables(self, *, exact: bool = False) -> ReleasedSubtypes:
        return release_result(self, DisclosurePolicy(1) if exact else self.disclosure_policy)

    def summary(self) -> str:
        released = self._release_tables()
        lines = [f"{describe_sizes(released.subtypes, released.policy)}.", describe_silhouette(released)]
        if released.verdict:
            lines.insert(0, f"Subtypes: {released.verdict}. {VERDICT_EXPLANATIONS[released.verdict]}")
        if largest := released.listed_subtypes.select_rows(slice(_MAX_SUMMARY_ROWS)):
            lines += ["", f"{'subtype':<8}{'patients':>14}"]
            lines += [f"{row['subtype']:<8}{row['patients']:>14}  {row['description']}" for row in largest]
        lines += format_flow_lines(self.run["cohort_flow"], released.policy)
        if released.policy.is_active:
            lines += ["", released.policy.describe_rule()]
        return "\n".join(lines)

    def figure(self, name: str = "tree", *, exact: bool = False) -> Svg:
        """Return one of the report's figures as SVG text.

        Parameters
        ----------
        name
            "tree" or "symptoms".
        exact
            Whether to show exact counts, and the subtypes' numbers in `subtypes`.
        """
        return get_figure(name, draw_figures(self._release_tables(exact=exact)))

    def list_members(self) -> pd.DataFrame:
        """Return one member per subtype: its description, sorted so that the order of columns is ignored."""
        subtypes = self.subtypes
        keys = subtypes["description"].map(lambda description: ", ".join(sorted(description.split(", "))))
        members = {"group": "", "member": keys, "cluster": subtypes["subtype"], "size": subtypes["patients"]}
        return pd.DataFrame(members).assign(label=subtypes["description"]).drop_duplicates("member")

    def build_report(self) -> Report:
        return build_report(self._release_tables(), self.run["settings"])

    def iter_exact_figures(self) -> Iterator[tuple[str, str | bytes]]:
        for name, svg in draw_figures(self._release_tables(exact=True)).items():
            yield f"subtypes/{name}.svg", svg

    def draw_notebook_figures(self) -> list[str]:
        return [draw_figures(self._release_tables()).get("tree", "")]
