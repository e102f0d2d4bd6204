"""Read one value per stay of each fixed variable, such as age, sex or unit."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from caretrail.analyses.context import RunContext
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array, ArrayDict
from caretrail.errors import InputError, format_setting, raise_input_errors, suggest_name
from caretrail.execution.partitions import Partition
from caretrail.execution.thresholds import Workload
from caretrail.ingest.encoding import pack_ids, unpack_ids
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.measurements import Measurements, get_measurement_indices

_MAX_LEVELS = 50


class FixedVariable(NamedTuple):
    """`values` is by stay, with NaN where unknown. If there are `levels`, it has their indices."""

    name: str
    values: Array
    levels: list[str]
    is_covariate: bool  # whether `adjust_for` names it


def _select_first_values(arrays: ArrayDict, keys: list[str], window_hours: float) -> Iterator[Partition]:
    """Yield each patient's first `number_<index>` and `label_<index>` of each of `keys`.

    A row without an hour is first, and a tie goes to the lowest value. `conflicts` counts, by key, the
    patients whose first rows have no hour and disagree.
    """
    ids = unpack_ids(arrays)
    data: ArrayDict = {}
    conflict_counts = []
    for index, key in enumerate(keys):
        measurements = get_measurement_indices(arrays, key)
        hours = np.nan_to_num(arrays["row_hour"][arrays["row"][measurements]], nan=-np.inf)
        rows = pd.DataFrame(
            {
                "patient": arrays["row_patient"][arrays["row"][measurements]],
                "hour": hours,
                "number": arrays["number"][measurements],
                "label": arrays["label"][measurements],
            }
        )
        rows = rows[hours < window_hours].drop_duplicates().sort_values(list(rows.columns))
        conflict_counts.append(rows["patient"][rows["hour"] == -np.inf].duplicated().sum())
        rows = rows.drop_duplicates("patient")
        numbers = np.full(len(ids), np.nan)
        numbers[rows["patient"]] = rows["number"]
        labels = np.zeros(len(ids), arrays["labels"].dtype)
        labels[rows["patient"]] = arrays["labels"][rows["label"]]
        data |= {f"number_{index}": numbers, f"label_{index}": labels}
    yield Partition(data | pack_ids(ids), {"conflicts": np.array(conflict_counts, np.int64)})


def _read_table(
    table: Measurements, keys: list[str], ids: pa.Array, context: RunContext[SubphenotypeSettings]
) -> Iterator[FixedVariable]:
    settings = context.settings
    backend = context.executor.select_backend(Workload.MEASUREMENTS, table.fingerprint["rows"])
    select_values = partial(_select_first_values, keys=keys, window_hours=settings.window_hours)
    store = backend.map_partitions(table.partitions, select_values)
    conflict_counts = store.sum_summaries()["conflicts"]
    partitions = list(store.iter_data())
    table_ids = pa.concat_arrays(list(map(unpack_ids, partitions)))
    indices = pc.index_in(ids, table_ids).fill_null(-1).to_numpy()
    for index, key in enumerate(keys):
        if conflict_counts[index]:
            name = table.variables[key].name
            raise InputError(f"{table.source.label} has two values of {name!r} for one patient.")
        # A stay that `table` lacks has the index -1, which selects the appended missing value.
        numbers = np.concatenate([*(arrays[f"number_{index}"] for arrays in partitions), [np.nan]])
        labels = np.concatenate([*(arrays[f"label_{index}"] for arrays in partitions), [""]])
        yield _build_variable(table, key, numbers[indices], labels[indices], settings)


def _build_variable(
    table: Measurements, key: str, numbers: Array, labels: Array, settings: SubphenotypeSettings
) -> FixedVariable:
    name = table.variables[key].name
    is_covariate = key in map(normalize_label, settings.adjust_for)
    distinct_numbers = np.unique(numbers[~np.isnan(numbers)])
    distinct_labels = np.unique(labels[labels != ""])
    level_count = len(distinct_numbers) + len(distinct_labels)
    if not level_count:
        raise InputError(f"{table.source.label} has no value of {name!r} for any stay of the cohort.")
    is_declared = key in map(normalize_label, settings.categorical_variables)
    if not is_declared and len(distinct_numbers) > 2:
        raise_input_errors(table.list_numeric_errors(key))
        return FixedVariable(name, numbers, [], is_covariate)
    if level_count > _MAX_LEVELS:
        raise InputError(
            f"{table.source.label}: {name!r} has {level_count:,} categories, and the limit for a fixed "
            f"variable is {_MAX_LEVELS}. Group its values."
        )
    values = np.where(np.isnan(numbers), np.nan, distinct_numbers.searchsorted(numbers))
    values = np.where(labels == "", values, len(distinct_numbers) + distinct_labels.searchsorted(labels))
    levels = [f"{number:.15g}" for number in distinct_numbers] + distinct_labels.tolist()
    return FixedVariable(name, values, levels, is_covariate)


def read_fixed_variables(
    tables: list[Measurements], ids: pa.Array, context: RunContext[SubphenotypeSettings]
) -> list[FixedVariable]:
    """Read each fixed variable from the first of `tables` that has it, for the stays with `ids`."""
    settings = context.settings
    names = [variable.name for table in tables for variable in table.variables.values()]
    known_keys = set(map(normalize_label, names))
    raise_input_errors(
        [
            f"{format_setting(setting)} has {name!r}, which is in neither the observations nor the outcomes."
            f"{suggest_name(name, names)}"
            for setting in ("fixed_variables", "adjust_for")
            for name in getattr(settings, setting)
            if normalize_label(name) not in known_keys
        ]
    )
    variables: dict[str, FixedVariable] = {}
    for table in tables:
        if keys := [key for key in settings.fixed_keys if key in table.variables and key not in variables]:
            variables.update(zip(keys, _read_table(table, keys, ids, context), strict=True))
    return [variables[key] for key in settings.fixed_keys]
