"""Read the outcomes and compare them across subphenotypes. They do not affect the clustering."""

import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import stats

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.cohort.variables import count_variable_patients
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting, raise_input_errors, suggest_name
from caretrail.ingest.encoding import unpack_ids
from caretrail.ingest.id_matching import check_cohort_join
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.measurements import Measurements, get_measurement_indices
from caretrail.results.schema import ArrowTables, build_table


class Outcomes(NamedTuple):
    table: Measurements
    values: ArrayDict  # each numeric outcome by key, in the cohort's order, with NaN where unknown
    survival_keys: list[str]  # the keys of the time and the event, or empty


def _find_survival_keys(table: Measurements, settings: SubphenotypeSettings) -> list[str]:
    columns = {"time_column": settings.time_column, "event_column": settings.event_column}
    time_key = normalize_label(settings.time_column or "time")
    event_key = normalize_label(settings.event_column or "event")
    if not any(columns.values()) and not {time_key, event_key} <= table.variables.keys():
        return []
    names = [variable.name for variable in table.variables.values()]
    errors = [
        f"{table.source.label} has no column {columns[setting] or key!r}.{suggest_name(key, names)} "
        f"Name it with {format_setting(setting)}."
        for setting, key in zip(columns, (time_key, event_key), strict=True)
        if key not in table.variables
    ]
    raise_input_errors(errors or table.list_numeric_errors(time_key))
    if min(table.variables[time_key].numbers, default=0) < 0 or not table.variables[event_key].is_binary:
        raise InputError(
            f"{table.source.label}: {time_key!r} must not be negative, and {event_key!r} must be 1 or 0. "
            f"List any code for unknown values in {format_setting('missing_values')}."
        )
    return [time_key, event_key]


def _is_identifier(key: str, column: Array) -> bool:
    """Return whether `column` appears to hold ids or dates, whose median would identify a patient."""
    known = column[~np.isnan(column)]
    if not len(known) or known.min() < 100 or (known % 1).any():
        return bool(re.search(r"(^|[\W_])(id|mrn)$", key))
    is_date = known.min() >= 1900_01_01 and known.max() < 2400_00_00
    return bool(re.search(r"(id|mrn|date)$", key)) or is_date or len(np.unique(known)) == len(known)


def join_outcomes(table: Measurements, ids: pa.Array, settings: SubphenotypeSettings) -> Outcomes:
    """Align the numeric outcomes of `table` with the cohort's `ids`."""
    survival_keys = _find_survival_keys(table, settings)
    if conflicting_keys := set(survival_keys) & set(settings.fixed_keys):
        raise InputError(
            f"{table.variables[min(conflicting_keys)].name!r} is the survival time or event. Remove it from "
            f"{format_setting('fixed_variables')} and {format_setting('adjust_for')}."
        )
    ignored_keys = {*map(normalize_label, settings.ignore), *settings.fixed_keys} - set(survival_keys)
    keys = [key for key, variable in table.variables.items() if variable.numbers and key not in ignored_keys]
    raise_input_errors([error for key in keys for error in table.list_numeric_errors(key)])
    if not settings.exact_ids:
        table_ids = pa.concat_arrays(list(map(unpack_ids, table.partitions.iter_data())))
        check_cohort_join(table_ids, ids, table.source)
    values = {key: np.full(len(ids), np.nan) for key in keys}
    for arrays in table.partitions.iter_data():
        cohort_indices = pc.index_in(unpack_ids(arrays), ids).fill_null(-1).to_numpy()
        for key, column in values.items():
            indices = get_measurement_indices(arrays, key)
            indices = indices[~np.isnan(arrays["number"][indices])]
            patients = cohort_indices[arrays["row_patient"][arrays["row"][indices]]]
            numbers = arrays["number"][indices[patients >= 0]]
            patients = patients[patients >= 0]
            column[patients] = numbers
            if (column[patients] != numbers).any():
                name = table.variables[key].name
                raise InputError(f"{table.source.label} has two values of {name!r} for one patient.")
    values = {
        key: values[key] for key in keys if key in survival_keys or not _is_identifier(key, values[key])
    }
    has_other_use = bool(settings.where) or not table.variables.keys().isdisjoint(settings.fixed_keys)
    is_descriptive = has_other_use and not settings.adjust_for
    if not is_descriptive and all(np.isnan(column).all() for column in values.values()):
        raise InputError(
            f"{table.source.label} has no numeric outcome for any patient of the cohort. Check that both "
            "tables use the same format of patient_id."
        )
    return Outcomes(table, values, survival_keys)


def count_unused_outcomes(outcomes: Outcomes, fixed_keys: list[str]) -> dict[str, int]:
    """Return the number of patients with a value in each column that is not analysed, by its name."""
    variables = outcomes.table.variables
    keys = [key for key in variables if key not in outcomes.values and key not in fixed_keys]
    counts = [count_variable_patients(arrays, keys) for arrays in outcomes.table.partitions.iter_data()]
    return {variables[key].name: int(count) for key, count in zip(keys, np.sum(counts, axis=0), strict=True)}


def _summarize_values(values: Array, is_binary: bool) -> dict[str, float]:
    if not is_binary:
        return dict(zip(("value", "lower", "upper"), np.percentile(values, [50, 25, 75]), strict=True))
    event_count = int(values.sum())
    lower, upper = stats.binomtest(event_count, len(values)).proportion_ci(method="wilson")
    return {"events": event_count, "value": values.mean(), "lower": lower, "upper": upper}


def _compute_p_value(groups: list[Array], is_binary: bool) -> float:
    if len(groups) < 2 or np.ptp(np.concatenate(groups)) == 0:
        return np.nan
    if is_binary:
        counts = [[group.sum(), len(group) - group.sum()] for group in groups]
        return stats.chi2_contingency(counts, correction=False).pvalue
    return stats.kruskal(*groups).pvalue


def _estimate_survival(times: Array, events: Array, labels: Array) -> pd.DataFrame:
    from statsmodels.duration.survfunc import SurvfuncRight, survdiff  # slow to import

    is_known = ~np.isnan(times + events)
    times, events, labels = times[is_known], events[is_known], labels[is_known]
    curves = []
    p_value = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for cluster in np.unique(labels):
            member_times, member_events = times[labels == cluster], events[labels == cluster]
            estimate = SurvfuncRight(member_times, member_events)
            unique_times, time_indices = np.unique(member_times, return_inverse=True)
            steps = np.searchsorted(estimate.surv_times, unique_times, "right")  # It omits censoring times.
            columns = {
                "at_risk": len(member_times) - np.searchsorted(np.sort(member_times), unique_times),
                "events": np.bincount(time_indices, member_events),
                "survival": np.append(1, estimate.surv_prob)[steps],
                "se": np.append(0, estimate.surv_prob_se)[steps],
            }
            curves.append(pd.DataFrame(columns).assign(time=unique_times, cluster=cluster))
        if len(curves) > 1 and events.any():
            with suppress(np.linalg.LinAlgError):  # A cluster may have no patient at risk at any event.
                _, p_value = survdiff(times, events, labels)
    return pd.concat(curves).assign(log_rank_p=p_value) if curves else pd.DataFrame()


def build_outcome_tables(outcomes: Outcomes, labels: Array) -> ArrowTables:
    rows = []
    for key, column in outcomes.values.items():
        if key in outcomes.survival_keys[:1]:  # The times are censored, so their median would be biased.
            continue
        variable = outcomes.table.variables[key]
        is_known = ~np.isnan(column)
        groups = {cluster: column[is_known & (labels == cluster)] for cluster in np.unique(labels[is_known])}
        p_value = _compute_p_value(list(groups.values()), variable.is_binary)
        for cluster, values in groups.items():
            row = {"outcome": variable.name, "cluster": cluster, "patients": len(values), "p": p_value}
            rows.append(row | _summarize_values(values, variable.is_binary))
    tables = build_table(schema.OUTCOMES, rows)
    if outcomes.survival_keys and set(outcomes.survival_keys) <= outcomes.values.keys():
        times, events = (outcomes.values[key] for key in outcomes.survival_keys)
        tables |= build_table(schema.SURVIVAL, _estimate_survival(times, events, labels))
    return tables
