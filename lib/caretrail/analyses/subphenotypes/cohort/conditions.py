"""Evaluate the conditions of `where` on the columns of the table of outcomes."""

import numpy as np
import pandas as pd
import pyarrow as pa

from caretrail.errors import InputError, format_setting, suggest_name
from caretrail.ingest.eligibility.conditions import SATISFIED, describe_condition, evaluate_condition
from caretrail.ingest.eligibility.settings import Condition
from caretrail.ingest.encoding import unpack_ids
from caretrail.ingest.parsers.labels import normalize_label
from caretrail.ingest.parsers.measurements import Measurements, get_measurement_indices


def _read_cells(table: Measurements, key: str) -> tuple[pa.Array, list[str]]:
    """Return the patient id and the normalised text of each value of the variable `key`."""
    id_chunks = []
    texts = []
    for arrays in table.partitions.iter_data():
        indices = get_measurement_indices(arrays, key)
        id_chunks.append(unpack_ids(arrays).take(arrays["row_patient"][arrays["row"][indices]]))
        labels = arrays["labels"][arrays["label"][indices]].tolist()
        numbers = arrays["number"][indices].tolist()
        texts += [label or repr(number) for label, number in zip(labels, numbers, strict=True)]
    return pa.concat_arrays(id_chunks), texts


def _find_matching_ids(table: Measurements, condition: Condition) -> pa.Array:
    """Return the patients who have a value in the condition's column, and meet it with every value."""
    key = normalize_label(condition.column)
    if key not in table.variables:
        names = [variable.name for variable in table.variables.values()]
        raise InputError(
            f"{table.source.label} has no column {condition.column!r}, which {format_setting('where')} "
            f"names.{suggest_name(condition.column, names)}"
        )

    def describe_value(text: str) -> str:
        return f"{table.locate_cell(key, lambda cell: normalize_label(cell) == text)}: {text!r}"

    ids, texts = _read_cells(table, key)
    value_indices, values = pd.factorize(np.array(texts, object), sort=True)
    flags = evaluate_condition(condition, values.tolist(), describe_value)
    patients = ids.dictionary_encode()
    patient_flags = np.zeros(len(patients.dictionary), np.int32)
    np.bitwise_or.at(patient_flags, patients.indices.to_numpy(), flags[value_indices])
    return patients.dictionary.filter(patient_flags == SATISFIED)


def find_eligible_ids(table: Measurements, conditions: list[Condition]) -> dict[str, pa.Array]:
    """Return the patients who meet each of `conditions`, by its step of the cohort flow."""
    return {
        describe_condition(index, condition).step: _find_matching_ids(table, condition)
        for index, condition in enumerate(conditions)
    }
