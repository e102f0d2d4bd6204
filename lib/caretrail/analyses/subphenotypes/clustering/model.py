"""The fitted model, which assigns patients to subphenotypes and is saved with the result."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.cohort.features import Feature
from caretrail.analyses.subphenotypes.distances.levenshtein import MldCalculator
from caretrail.analyses.subphenotypes.distances.unified import compute_costs
from caretrail.analyses.subphenotypes.result import SubphenotypeResult
from caretrail.analyses.subphenotypes.rules import Rule
from caretrail.analyses.subphenotypes.sequences import Sequences
from caretrail.arrays import Array, ArrayDict
from caretrail.execution.executor import Executor
from caretrail.execution.thresholds import Workload
from caretrail.results.schema import ArrowTables, build_table

_PATIENTS_PER_TASK = 4096


def _find_nearest_centres(
    calculator: MldCalculator, sums: Array, sizes: Array, patients: Sequences
) -> ArrayDict:
    """Label `patients`. The centres are `sums` / `sizes`, and `sums` has integers, so products are exact."""
    squared_norms = (sums**2).sum(axis=1) / sizes**2
    blocks = calculator.split_blocks(patients)
    products = np.hstack([sums @ calculator.compute_columns(patients, block) for block in blocks])
    return {"labels": (squared_norms[:, None] - 2 * products / sizes[:, None]).argmin(axis=0) + 1}


@dataclass(frozen=True)
class Model:
    """`level_distances` is φ as [feature, level, level]. `labels` are those of the `reference` patients.

    `null_tables` holds the null comparison, if any, so that assigned patients keep the clusters' verdict.
    """

    features: list[Feature]
    level_distances: Array
    threshold: float
    reference: Sequences
    labels: Array
    null_tables: ArrowTables

    def assign_patients(self, patients: Sequences, executor: Executor) -> Array:
        """Return the nearest centre to each patient's vector of distances to `reference`, as in k-means."""
        calculator = MldCalculator(self.reference, compute_costs(self.level_distances), self.threshold)
        membership = (self.labels == np.arange(1, self.labels.max() + 1)[:, None]).astype(float)
        sums = membership @ calculator.compute_matrix()
        assign_batch = partial(_find_nearest_centres, calculator, sums, membership.sum(axis=1))
        tasks = [
            partial(assign_batch, patients.select_patients(slice(start, start + _PATIENTS_PER_TASK)))
            for start in range(0, len(patients), _PATIENTS_PER_TASK)
        ]
        backend = executor.select_backend(Workload.MLD_STEPS, len(patients) * self.reference.symbols.size)
        (outputs,) = backend.run_tasks([tasks])
        return np.concatenate([arrays["labels"] for arrays in outputs])

    def build_tables(self, unusable_counts: Array) -> ArrowTables:
        rows = []
        for index, feature in enumerate(self.features):
            rule = feature.rule.model_dump_json(exclude_defaults=True)
            distances = self.level_distances[index, : len(feature.levels), : len(feature.levels)].ravel()
            columns = {"rule": rule, "level_distances": distances, "unusable_values": unusable_counts[index]}
            rows.append(vars(feature) | columns)
        levels = self.reference.slots[self.reference.symbols].reshape(len(self.labels), -1)
        reference = build_table(schema.REFERENCE, {"cluster": self.labels, "levels": list(levels)})
        return build_table(schema.FEATURES, rows) | reference | self.null_tables

    @classmethod
    def from_result(cls, result: SubphenotypeResult) -> Self:
        rows = result.read_arrow("features").to_pylist()
        max_level_count = max(len(row["levels"]) for row in rows)
        distances = np.zeros((len(rows), max_level_count, max_level_count))
        features = []
        for matrix, row in zip(distances, rows, strict=True):
            rule = Rule.model_validate_json(row["rule"])
            features.append(Feature(row["name"], row["kind"], rule, row["levels"]))
            size = len(row["levels"])
            matrix[:size, :size] = np.reshape(row["level_distances"], (size, size))
        reference = result.read_arrow("reference")
        levels = reference["levels"].combine_chunks().flatten().cast(pa.uint8()).to_numpy()
        sequences = Sequences.from_levels(levels.reshape(len(reference), -1, len(features)))
        null_name = schema.SUBPHENOTYPE_NULL.name
        null_tables = {null_name: result.read_arrow(null_name)} if null_name in result.tables else {}
        threshold = result.run["model"]["threshold"]
        return cls(features, distances, threshold, sequences, reference["cluster"].to_numpy(), null_tables)
