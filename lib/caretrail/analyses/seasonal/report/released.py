"""All that sentences, figures and templates may use of a seasonal result."""

from functools import cached_property

from caretrail.analyses.seasonal import schema
from caretrail.analyses.seasonal.counting import UNMATCHED_CODES_PREFIX
from caretrail.analyses.seasonal.metadata import SeasonalMetadata
from caretrail.analyses.seasonal.report import kinds
from caretrail.analyses.seasonal.report.chart_data import ChartData
from caretrail.analyses.seasonal.report.exact_series import ExactSeries, read_exact_series
from caretrail.analyses.seasonal.report.tables import ReleasedRow, ReleasedTables, release_rows
from caretrail.analyses.seasonal.series import format_title
from caretrail.reporting.disclosure import DisclosurePolicy
from caretrail.reporting.notes import release_notes
from caretrail.reporting.released_table import ReleasedTable
from caretrail.results.result import Result


class ReleasedSeries:
    """One series. `tables` is shared by all the series of a result."""

    def __init__(self, exact: ExactSeries, tables: ReleasedTables, policy: DisclosurePolicy) -> None:
        self._exact = exact
        self.tables = tables
        self.policy = policy
        self.number = str(exact.number)
        self.title = format_title(exact.row)
        self.outcome: str = exact.row["outcome"]
        self.period: str = exact.row["period"]
        self.variables: list[str] = [row["variable"] for row in exact.get_rows("series_statistics")[1:]]
        self.has_null_tests = bool(exact.get_rows(schema.SEASONAL_NULL.name))

    def get_rows(self, table_name: str) -> list[ReleasedRow]:
        return self.tables.get_rows(table_name, self._exact.number)

    def list_model_problems(self) -> list[str]:
        """Return the reason of each model that has no estimate. A reason states no count of cases."""
        names = ("peaks", "risks", "adjusted_risks", "trend_peaks", "trend_risks")
        return [row["problem"] for name in names for row in self._exact.get_rows(name) if row["problem"]]

    @property
    def totals(self) -> ReleasedRow:
        return self.get_rows("totals")[0]

    @property
    def rules(self) -> list[ReleasedRow]:
        """The rules of the clusters that may be described, with the supported ones first."""
        return self.get_rows("rules")

    @cached_property
    def charts(self) -> ChartData:
        return ChartData(self._exact, self.policy)


def release_series(result: Result, policy: DisclosurePolicy) -> list[ReleasedSeries]:
    """Return the series that were analysed. Each has at least `policy.min_count` cases."""
    all_series = read_exact_series(result)
    tables = ReleasedTables(all_series, policy)
    return [ReleasedSeries(series, tables, policy) for series in all_series]


def release_skipped_series(result: Result, policy: DisclosurePolicy) -> ReleasedTable:
    """Release the series that were not analysed. One with few cases has no name, and no specific reason."""
    named_rows = []
    unnamed_rows = []
    for row in result.read_arrow("series").to_pylist():
        # The reason "under 10 cases" would split a rounding interval. Its limit is at most 2 * min_count.
        if not policy.is_active or policy.round_counts(row["cases"]) >= 2 * policy.min_count:
            named_rows.append({"title": format_title(row), "problem": row["problem"]})
        elif row["problem"]:
            unnamed_rows.append({"title": "Not named", "problem": "It has too few cases."})
    rows = [row for row in named_rows if row["problem"]] + unnamed_rows
    return release_rows(rows, kinds.SKIPPED_SERIES, policy)


def release_exclusions(
    run: SeasonalMetadata, policy: DisclosurePolicy
) -> tuple[ReleasedTable, ReleasedTable]:
    """Release the excluded rows of `series`, which are periods, and every step that can exclude events."""
    row_steps = [dict(step) for step in run["cohort_flow"] if step["rows_left_out"]]
    event_steps = [dict(step) for step in run.get("event_flow") or []]
    return (
        release_rows(row_steps, kinds.EXCLUDED_ROWS, policy),
        release_rows(event_steps, kinds.EXCLUDED_EVENTS, policy),
    )


def release_run_notes(run: SeasonalMetadata, policy: DisclosurePolicy) -> list[str]:
    """Release the notes, except that on unmatched codes, which states a count of 0."""
    notes = release_notes(run["notes"], policy)
    return [note for note in notes if not (policy.is_active and note.startswith(UNMATCHED_CODES_PREFIX))]
