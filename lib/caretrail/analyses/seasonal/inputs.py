"""Read the input tables into series, and describe them for `run.json` and `caretrail check`."""

from typing import NamedTuple

from caretrail.analyses.context import RunContext
from caretrail.analyses.seasonal.associations import MIN_MAPPED_PERIODS
from caretrail.analyses.seasonal.counting import CaseCounts, count_cases
from caretrail.analyses.seasonal.metadata import SeasonalMetadata
from caretrail.analyses.seasonal.periods import list_period_starts
from caretrail.analyses.seasonal.reading import SeriesTable, build_calendar_table, read_series_table
from caretrail.analyses.seasonal.report.findings import describe_excluded_periods
from caretrail.analyses.seasonal.series import Series, format_title, iter_series
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.analyses.seasonal.summary import format_exclusion_lines
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.ingest.description import CheckSections, describe_columns, describe_dates
from caretrail.reporting.disclosure import DisclosurePolicy


class SeasonalInputs(NamedTuple):
    table: SeriesTable
    cases: CaseCounts | None
    series_with_skip_reasons: list[tuple[Series, str | None]]

    @property
    def usable_series(self) -> list[Series]:
        return [series for series, reason in self.series_with_skip_reasons if not reason]


def read_inputs(context: RunContext[SeasonalSettings]) -> SeasonalInputs:
    """Read every series, and raise `InputError` if none can be analysed."""
    settings = context.settings
    series_input = context.inputs["series"]
    events = context.inputs["events"]
    if series_input is None:
        for name in ("weather", "denominator", "site_column", "event_site_column"):
            if getattr(settings, name):
                raise InputError(f"{format_setting(name)} needs a table in {format_setting('series')}.")
    if not settings.codes:
        settings.require_value("outcome" if events is None or settings.events else "codes")
    elif events is None:
        settings.require_value("events")
    table = None
    if series_input is not None:
        with context.progress.track_stage("read", "Reading and checking the series"):
            outcomes = [] if settings.codes else settings.outcomes
            table = read_series_table(series_input, outcomes, settings, context.executor)
    cases = None
    if settings.codes and events is not None:
        with context.progress.track_stage("count", "Counting the events"):
            cases = count_cases(context, events, table)
        days = cases.daily_counts.index.get_level_values(1).to_numpy()
        table = table or build_calendar_table(list_period_starts(days, settings.period or "day"))
    assert table is not None  # Without `series`, `codes` is set and `events` is required above.
    pairs = [(series, series.get_skip_reason(settings)) for series in iter_series(table, cases, settings)]
    if all(reason for _, reason in pairs):
        titles = ((format_title(series.key), reason) for series, reason in pairs[:10])
        raise_input_errors([f"The series {title!r} cannot be analysed. {reason}" for title, reason in titles])
    return SeasonalInputs(table, cases, pairs)


def build_metadata(inputs: SeasonalInputs, settings: SeasonalSettings) -> SeasonalMetadata:
    table, cases, _ = inputs
    periods = {series.period for series in inputs.usable_series}
    notes = []
    if "week" in periods:
        week_date = "last" if table.is_week_ending else "first"
        notes.append(f"Each date was read as the {week_date} day of its week.")
    if "month" in periods:
        notes.append("Where months are compared, a count is scaled to the mean month of 30.4 days.")
    if settings.denominator:
        notes.append(f"Counts are scaled to the mean of {settings.denominator}, the population at risk.")
    max_period_count = max(len(series.counts) for series in inputs.usable_series)
    if settings.weather and MIN_MAPPED_PERIODS <= settings.map_sample < max_period_count:
        notes.append(f"Only the t-SNE map is limited to a seeded sample of {settings.map_sample:,} periods.")
    fingerprints = {"series": table.fingerprint} if table.fingerprint else {}
    event_flow = None
    if cases:
        fingerprints |= cases.fingerprints
        notes += cases.notes
        event_flow = cases.event_flow
    return SeasonalMetadata(
        inputs=fingerprints, notes=notes, cohort_flow=table.cohort_flow, event_flow=event_flow
    )


def describe_inputs(context: RunContext[SeasonalSettings]) -> CheckSections:
    inputs = read_inputs(context)
    metadata = build_metadata(inputs, context.settings)
    column_values = [table.values for table in (inputs.table, inputs.cases) if table and table.values]
    sections = {
        "Columns": [line for values in column_values for line in describe_columns(values.sources)],
        "Dates": [line for values in column_values for line in describe_dates(values)] + metadata["notes"],
        "Left out": format_exclusion_lines(metadata, DisclosurePolicy(context.settings.small_count)),
        "Work": [],
    }
    for series, skip_reason in inputs.series_with_skip_reasons:
        title = format_title(series.key)
        counts = {name: f"{count:,}" for name, count in series.exclusion_counts.items()}
        if description := describe_excluded_periods(counts):
            sections["Left out"].append(f"{title}: {description}.")
        suffix = ", each pair of which is compared" if context.settings.weather else ""
        workload = f"{len(series.counts):,} {series.period}s{suffix}."
        sections["Work"].append(f"{title}: {skip_reason or workload}")
    return sections
