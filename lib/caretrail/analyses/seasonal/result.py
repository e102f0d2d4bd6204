"""The result of the seasonal analysis."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from caretrail.analyses.context import InputTable
from caretrail.analyses.seasonal import schema
from caretrail.analyses.seasonal.classification import classify_periods
from caretrail.analyses.seasonal.metadata import SeasonalMetadata
from caretrail.analyses.seasonal.report.builder import build_report
from caretrail.analyses.seasonal.report.figures import draw_figures
from caretrail.analyses.seasonal.report.released import (
    ReleasedSeries,
    release_exclusions,
    release_run_notes,
    release_series,
    release_skipped_series,
)
from caretrail.analyses.seasonal.series import format_title
from caretrail.analyses.seasonal.summary import format_summary
from caretrail.errors import InputError
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.report import Report
from caretrail.reporting.svg import Svg, get_figure
from caretrail.results.result import Result


class SeasonalResult(Result):
    """Clusters of periods, rules of thumb, peaks and risks. docs/output.md lists the tables."""

    analysis = "seasonal"
    title = "Seasonal patterns"
    schemas = schema.ALL
    run: SeasonalMetadata

    @cached_property
    def _released_series(self) -> list[ReleasedSeries]:
        """Shared by the summary, the report and the figures, so that each table is released once."""
        return release_series(self, self.disclosure_policy)

    def summary(self) -> str:
        rows = self.read_arrow("series").to_pylist()
        skip_reasons = [(format_title(row), row["problem"]) for row in rows if row["problem"]]
        return format_summary(self._released_series, skip_reasons, self.run)

    def classify(self, periods: InputTable, **settings: object) -> pd.DataFrame:
        """Classify new or forecast days, weeks or months by their weather alone.

        Parameters
        ----------
        periods
            A path or frame with `date`, the weather columns and, if the result has several sites, `site`.
            With lags, it must include the earlier periods too.
        **settings
            The input settings that differ from those of the saved series: `date_column`, `date_format`,
            `site_column`, `missing_values` or `encoding`.

        Returns
        -------
        pandas.DataFrame
            A row per site, outcome and date, with the columns of `classified` in docs/output.md.
        """
        return classify_periods(self, periods, settings)

    def figure(self, name: str = "counts", series: int = 1, *, exact: bool = False) -> Svg:
        """Return one of the report's figures as SVG text.

        Parameters
        ----------
        name
            The figure, such as "map" or "associations".
        series
            The number of the series in the report, from 1.
        exact
            Whether to draw exact counts, without disclosure control.
        """
        all_series = release_series(self, DisclosurePolicy(1)) if exact else self._released_series
        if not 1 <= series <= len(all_series):
            raise InputError(f"There is no series {series}. `series` must be from 1 to {len(all_series)}.")
        return get_figure(name, draw_figures(all_series[series - 1]))

    def list_members(self) -> pd.DataFrame:
        groups = self.days["outcome"] + (", " + self.days["site"].astype("string")).fillna("")
        return self.days.assign(group=groups, member=self.days["date"], size=1).dropna(subset="cluster")

    def build_report(self) -> Report:
        policy = self.disclosure_policy
        return build_report(
            self._released_series,
            release_skipped_series(self, policy),
            release_exclusions(self.run, policy),
            release_run_notes(self.run, policy),
            self.run["settings"],
        )

    def iter_exact_figures(self) -> Iterator[tuple[str, str | bytes]]:
        for series in release_series(self, DisclosurePolicy(1)):
            for name, svg in draw_figures(series).items():
                yield f"seasonal/{series.number}-{name}.svg", svg

    def draw_notebook_figures(self) -> list[str]:
        return [self.figure()]
