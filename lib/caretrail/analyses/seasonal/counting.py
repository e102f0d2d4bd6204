"""Count a registry's patients by site, day and outcome, where an outcome is a list of codes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from caretrail.analyses.context import InputTable, RunContext
from caretrail.analyses.seasonal.eligibility import (
    CaseEligibility,
    build_case_eligibility,
    list_rule_roles,
    relabel_exclusion,
)
from caretrail.analyses.seasonal.metadata import EventFlowStep
from caretrail.analyses.seasonal.periods import YEAR_DAYS, convert_to_days, format_count
from caretrail.analyses.seasonal.reading import SeriesTable
from caretrail.analyses.seasonal.settings import SeasonalSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.codes.lists import check_revisions, match_codes
from caretrail.cohort_flow import UNLISTED, CohortFlow, Exclusion, RowSelection
from caretrail.errors import InputError, format_setting, raise_input_errors
from caretrail.execution.partitions import Partition
from caretrail.execution.thresholds import Workload
from caretrail.ingest.column_mapping import (
    PATIENT_DATE_ROLES,
    ColumnSpec,
    format_code_role,
    map_condition_roles,
)
from caretrail.ingest.encoding import NO_DAY, build_lookups, decode_role
from caretrail.ingest.layouts.detection import open_registry
from caretrail.ingest.parsers.codes import build_code_column
from caretrail.ingest.parsers.dates import compute_date_span, parse_dates_with_fallback
from caretrail.ingest.parsers.labels import normalize_label, parse_ranks
from caretrail.ingest.partitioning import fits_in_driver
from caretrail.ingest.reading import ColumnValues, read_registry

_MAX_IGNORED_STEP_DAYS = 14
_ADJACENT_WINDOW_DAYS = 14
_MIN_EXPECTED_GAP_EVENTS = 40
# A site-day key is site * _DAY_RANGE + day - _MIN_DAY. Every date that can be parsed lies in this range.
_DAY_RANGE = 1 << 18
_MIN_DAY = -(1 << 16)
UNMATCHED_CODES_PREFIX = "No event has"
_NO_ID = Exclusion("no_id", "Listed codes with no patient id")
_NO_DATE = Exclusion("no_date", "Listed codes with no usable date")
_OTHER_SITE = Exclusion(
    "other_site", "Listed codes at no site of the series", f"Check {format_setting('event_site_column')}."
)
_NOT_PRIMARY = Exclusion(
    "not_primary", "Listed codes that are not primary", f"Check {format_setting('diagnoses')}."
)
_EXCLUSIONS = (_NO_ID, _NO_DATE, _OTHER_SITE, _NOT_PRIMARY, relabel_exclusion(UNLISTED))


@dataclass(frozen=True)
class CaseCounts:
    """`daily_counts` has a column per outcome, indexed by site and by each day that the registry covers."""

    daily_counts: pd.DataFrame
    event_flow: list[EventFlowStep]
    fingerprints: Mapping[str, Mapping[str, object]]
    notes: list[str]
    values: ColumnValues

    def sum_by_period(self, site: str, outcome: str, starts: Array, lengths: Array) -> Array:
        """Return each period's total, or NaN unless the registry covers all of its days."""
        counts = self.daily_counts[outcome][self.daily_counts.index.get_level_values(0) == site].droplevel(0)
        start, stop = np.searchsorted(counts.index, [starts, starts + lengths])
        cumulative_counts = np.append(0, counts.to_numpy().cumsum())
        return np.where(stop - start == lengths, cumulative_counts[stop] - cumulative_counts[start], np.nan)


def _parse_event_values(
    values: ColumnValues, sites: list[str], settings: SeasonalSettings
) -> tuple[ArrayDict, list[str]]:
    """Return the lookups, in which a code maps to a bit per outcome, and the entries that match no event."""
    events = values.sources["events"]
    date_format = None if events.column_types.get("date") == "date" else settings.date_format
    days = values.parse_role(
        "date", parse_dates_with_fallback, date_format=date_format, skip_bad=settings.skip_bad_dates
    )
    is_primary = {"": True}
    if "rank" in events.column_names and settings.diagnoses == "primary":
        is_primary = values.parse_role("rank", parse_ranks, primary=settings.primary_rank)
    entries = list(dict.fromkeys(entry for codes in settings.codes.values() for entry in codes))
    column, concepts = build_code_column(values)
    try:
        matches = match_codes(column, entries, zeros_kept=settings.zeros_kept)
    except InputError as error:
        values.errors += error.faults
    raise_input_errors(values.errors)
    for value, concept in concepts.items():
        matches[value] |= {concept} & set(entries)
    matched_entries = set().union(*matches.values())
    outcome_bits = dict.fromkeys(matches, 0)
    for bit, codes in enumerate(settings.codes.values()):
        if matched_entries.isdisjoint(codes):
            raise InputError(
                f"No event has any of the codes {', '.join(codes)}. Check {format_setting('codes')} and "
                f"{format_setting('code_columns')}."
            )
        check_revisions(column, codes)
        for value, value_entries in matches.items():
            if not value_entries.isdisjoint(codes):
                outcome_bits[value] |= 1 << bit
    index_by_label = {normalize_label(site): index for index, site in enumerate(sites)}
    site_indices = {site: index_by_label.get(normalize_label(site), -1) for site in values.row_counts["site"]}
    days = {value: NO_DAY if day is None else day for value, day in days.items()}
    mappings = {"date": (days, np.int32), "code": (outcome_bits, np.int32), "site": (site_indices, np.int64)}
    lookups = build_lookups(mappings | {"rank": (is_primary, bool)})
    return lookups, [entry for entry in entries if entry not in matched_entries]


def _count_partition(
    arrays: ArrayDict,
    lookups: ArrayDict,
    outcome_count: int,
    is_primary_only: bool,
    has_patients_table: bool,
    eligibility: CaseEligibility | None,
) -> Iterator[Partition]:
    """Count, by site-day key, the events of any code (column 0) and the eligible patients with each outcome.

    Column 0 includes secondary and ineligible events, since they too show that the registry was recording.
    """
    days, outcome_bits, sites = (decode_role(arrays, lookups, role) for role in ("date", "code", "site"))
    patient = arrays["patient"]
    listed_rows = np.flatnonzero(outcome_bits)
    selection = RowSelection(patient[listed_rows], len(arrays["is_listed"]))
    row_mask = np.ones(len(days), bool)
    for exclusion, is_excluded in (
        (_NO_ID, patient < 0),
        (_NO_DATE, days == NO_DAY),
        (_OTHER_SITE, sites < 0),
    ):
        selection.exclude_rows(exclusion.step, is_excluded[listed_rows])
        row_mask &= ~is_excluded
    if is_primary_only:
        is_primary = decode_role(arrays, lookups, "rank")
        is_primary[int(arrays["first_positions"]) :] = False
        selection.exclude_rows(_NOT_PRIMARY.step, ~is_primary[listed_rows])
    if has_patients_table:
        selection.exclude_patients(UNLISTED.step, ~arrays["is_listed"])
    if eligibility:
        eligibility.exclude_rows(selection, arrays, patient[listed_rows], days[listed_rows])
    outcome_bits[listed_rows[~selection.row_mask]] = 0
    key_indices, keys = pd.factorize((sites * _DAY_RANGE + days - _MIN_DAY)[row_mask])
    visits = patient[row_mask].astype(np.int64) * len(keys) + key_indices
    outcome_bits = outcome_bits[row_mask]
    counts = [np.bincount(key_indices, minlength=len(keys))]
    for bit in range(outcome_count):
        case_visits = np.unique(visits[outcome_bits >> bit & 1 > 0])
        counts.append(np.bincount(case_visits % len(keys), minlength=len(keys)))
    yield Partition({}, {"keys": keys, "counts": np.column_stack(counts)} | selection.summary)


def find_covered_days(days: Array, event_counts: Array) -> Array:
    """Return the days on which the registry was recording, given the `days` with events of any code.

    Only a covered day without a case counts as 0. Coverage runs from the first event to the last, ignoring
    outliers, except for gaps whose dates have many events in other years. A recurring gap is an off-season.
    """
    first_day, last_day = compute_date_span(days, event_counts)
    daily = pd.Series(event_counts, days).reindex(range(first_day, last_day + 1), fill_value=0).to_numpy()
    cumulative = np.append(0, daily.cumsum())
    active_days = np.flatnonzero(daily)
    is_covered = np.ones(len(daily), bool)
    for index in np.flatnonzero(np.diff(active_days) > _MAX_IGNORED_STEP_DAYS):
        start = active_days[index] + 1
        stop = active_days[index + 1]
        length = min(stop - start, 365)
        other_starts = np.rint(np.arange(start % YEAR_DAYS, len(daily) - length, YEAR_DAYS)).astype(int)
        other_starts = other_starts[(other_starts + length <= start) | (other_starts >= stop)]
        if length == 365:
            expected_count = length * cumulative[-1] / (len(daily) - (stop - start))
        elif len(other_starts):
            other_counts = cumulative[other_starts + length] - cumulative[other_starts]
            expected_count = np.percentile(other_counts, 25, method="lower")
        else:  # With medians, an isolated case on either side does not mark true zeros as missing.
            rate_before = np.median(daily[max(start - _ADJACENT_WINDOW_DAYS, 0) : start])
            expected_count = length * min(rate_before, np.median(daily[stop : stop + _ADJACENT_WINDOW_DAYS]))
        is_covered[start:stop] = expected_count < _MIN_EXPECTED_GAP_EVENTS
    return first_day + np.flatnonzero(is_covered)


def count_cases(
    context: RunContext[SeasonalSettings], events: InputTable, table: SeriesTable | None
) -> CaseCounts:
    """Read `events`, and count the patients with each outcome at the sites of `table`, or in all."""
    settings = context.settings
    executor = context.executor
    sites = list(table.frame.index.unique(0)) if table else [""]
    site_column = table.site_column if table else None
    if site_column and not settings.event_site_column:
        settings = settings.model_copy(update={"event_site_column": site_column})
    roles = ("patient_id", "date", "code", "site") if site_column else ("patient_id", "date", "code")
    is_primary_only = settings.diagnoses == "primary"
    rank_roles = ("rank",) if is_primary_only else ()
    setting_names = {"date": "event_date_column", "site": "event_site_column"}
    optional_roles = (*rank_roles, *list_rule_roles(settings))
    spec = ColumnSpec(roles, optional_roles, settings, setting_names=setting_names, event_kind="diagnoses")
    sources = open_registry(events, context.inputs["patients"], spec, executor)
    executor.prepare_session(is_small=fits_in_driver(sources))
    parse_values = partial(_parse_event_values, sites=sites, settings=settings)
    patient_roles = (*PATIENT_DATE_ROLES, *map_condition_roles(settings)) if settings.rule_names else ()
    read_roles = ("date", "site", *rank_roles, *patient_roles)
    registry = read_registry(sources, read_roles, parse_values, settings, executor)
    lookups, unmatched_entries = registry.mappings
    eligibility = build_case_eligibility(registry.values, lookups, settings) if settings.rule_names else None

    count_partition = partial(
        _count_partition,
        lookups=lookups,
        outcome_count=len(settings.codes),
        is_primary_only=is_primary_only,
        has_patients_table="patients" in sources,
        eligibility=eligibility,
    )
    backend = executor.select_backend(Workload.DATED_EVENTS, registry.event_count)
    totals = pd.DataFrame(columns=range(len(settings.codes) + 1), dtype=np.int64)
    flow_totals: ArrayDict = {}
    for summary in backend.map_partitions(registry.partitions, count_partition).iter_summaries():
        totals = totals.add(pd.DataFrame(summary.pop("counts"), summary.pop("keys")), fill_value=0)
        flow_totals = {name: flow_totals.get(name, 0) + counts for name, counts in summary.items()}
    if not len(totals):
        hint = f"Check {format_setting('event_site_column')}."
        raise InputError(f"No event has an id, a date and a site of the series. {hint}")
    exclusions = (*_EXCLUSIONS, *(eligibility.exclusions if eligibility else ()))
    event_flow = [
        EventFlowStep(step=step["step"], label=step["label"], events_left_out=step["rows_left_out"])
        for step in CohortFlow("rows", exclusions).tabulate_summary(flow_totals)[1:]
    ]

    counts_by_site = {}
    gap_count = 0
    for site, counts in totals.sort_index().groupby(lambda key: sites[key // _DAY_RANGE], sort=False):
        counts = counts.set_axis(counts.index % _DAY_RANGE + _MIN_DAY)
        if settings.recorded:
            first_day, last_day = convert_to_days(settings.recorded, "D")
            covered_days = np.arange(first_day, last_day + 1)
        else:
            covered_days = find_covered_days(counts.index.to_numpy(np.int64), counts[0].to_numpy())
        if eligibility:  # A day on which no patient can be eligible is missing, and not 0.
            first_day, last_day = eligibility.day_range
            covered_days = covered_days[(first_day <= covered_days) & (covered_days <= last_day)]
        gap_count += int((np.diff(covered_days) > 1).sum())
        counts_by_site[site] = counts.drop(columns=0).reindex(covered_days, fill_value=0)
    has_primary_marker = not {"rank", format_code_role(2)}.isdisjoint(sources["events"].column_names)
    position = "as the primary diagnosis" if is_primary_only and has_primary_marker else "in any position"
    notes = [f"A case is a patient with a listed code on one day, {position}.", *sources["events"].notes]
    if is_primary_only and not has_primary_marker:
        notes.append(
            f"The events mark no primary diagnosis. Select a column with {format_setting('rank_column')}."
        )
    if eligibility:
        notes.append(eligibility.describe_rules())
    if unmatched_entries:
        notes.append(f"{UNMATCHED_CODES_PREFIX} {', '.join(unmatched_entries)}.")
    if gap_count:
        notes.append(
            f"The events have {format_count(gap_count, 'long gap')} with no rows, whose days were treated as "
            f"missing. Set {format_setting('recorded')} to count them as zero."
        )
    daily_counts = pd.concat(counts_by_site).set_axis(settings.outcomes, axis=1)
    if daily_counts.empty:
        names = ", ".join(map(format_setting, ["recorded", *settings.rule_names]))
        raise InputError(f"No day is both recorded and eligible. Check {names}.")
    return CaseCounts(daily_counts, event_flow, registry.fingerprints, notes, registry.values)
