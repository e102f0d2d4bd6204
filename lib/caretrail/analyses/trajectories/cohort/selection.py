"""Read the registry, select the cohort, and sum its counts of codes, pairs and transitions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from caretrail.analyses.context import RunContext
from caretrail.analyses.trajectories.cohort.characteristics import count_patients
from caretrail.analyses.trajectories.cohort.death_step import add_death_category
from caretrail.analyses.trajectories.cohort.flow import tabulate_flow
from caretrail.analyses.trajectories.cohort.histories import IMPOSSIBLE_DATE_KINDS, build_histories
from caretrail.analyses.trajectories.cohort.rules import CohortRules
from caretrail.analyses.trajectories.settings import TrajectorySettings
from caretrail.arrays import Array, ArrayDict
from caretrail.codes.catalogue import Category
from caretrail.cohort_flow import FlowStep
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import PartitionStore
from caretrail.execution.thresholds import Workload
from caretrail.ingest.column_mapping import (
    PATIENT_DATE_ROLES,
    ColumnSpec,
    map_condition_roles,
    map_covariate_roles,
)
from caretrail.ingest.diagnoses import DIAGNOSIS_ROLES, ValueMappings, parse_diagnosis_values
from caretrail.ingest.formats.csv_file import SmallTable
from caretrail.ingest.layouts.detection import open_registry
from caretrail.ingest.partitioning import fits_in_driver
from caretrail.ingest.reading import Registry, read_registry


@dataclass(frozen=True)
class Cohort:
    """The selected histories, and their patient counts. `s` indexes strata, and `a` and `b` categories."""

    rules: CohortRules
    histories: PartitionStore
    categories: list[Category]
    prevalence: Array  # [s, a]: patients who have a
    step_counts: Array  # [s, a, b]: patients who have the step a → b
    unordered_counts: Array  # [s, a, b] for a < b: patients who have both, but a step in neither direction
    transition_counts: Array  # [s, a, b]: patients whose next new disease after a is b
    transition_day_sums: Array  # [s, a, b]: the sum of their days from a to b
    histograms: Array  # from `build_histograms`
    year_counts: Array | None  # from `count_patients_by_year`, if the rules need it
    impossible_dates: dict[str, int]
    flow: list[FlowStep]

    @property
    def strata(self) -> list[str]:
        return self.rules.stratum_names

    @property
    def patient_counts(self) -> Array:
        return count_patients(self.histograms)

    @property
    def codes(self) -> Array:
        return np.array([category.code for category in self.categories], object)

    def count_cooccurrences(self, stratum: int) -> Array:
        """Return the number of patients who have both a and b, as an upper triangular `[a, b]`."""
        return np.triu(
            self.step_counts[stratum] + self.step_counts[stratum].T + self.unordered_counts[stratum], 1
        )

    def select_backend(self, executor: Executor) -> Executor:
        return executor.select_backend(Workload.DIAGNOSES, self.flow[-1]["diagnoses"])


def read_diagnosis_registry(
    context: RunContext[TrajectorySettings], group_table: SmallTable | None
) -> Registry[ValueMappings]:
    settings = context.settings
    events = context.inputs["events"]
    assert events is not None  # `open_run_context` requires the first input
    column_roles = (*map_covariate_roles(settings), *map_condition_roles(settings))
    rank_roles = ("rank",) if settings.diagnoses == "primary" else ()
    strata_roles = ("strata",) if settings.strata_column else ()
    optional_roles = ("code_system", *rank_roles, "sex", *PATIENT_DATE_ROLES, *strata_roles, *column_roles)
    with context.progress.track_stage("start", "Opening the input and preparing Spark"):
        spec = ColumnSpec(("patient_id", "date", "code"), optional_roles, settings, event_kind="diagnoses")
        sources = open_registry(events, context.inputs["patients"], spec, context.executor)
        context.executor.prepare_session(is_small=fits_in_driver(sources))
    with context.progress.track_stage("read", "Reading and checking the registry"):
        parse = partial(parse_diagnosis_values, settings=settings, group_table=group_table)
        registry = read_registry(
            sources, (*DIAGNOSIS_ROLES, *column_roles), parse, settings, context.executor
        )
    return (
        replace(registry, mappings=add_death_category(registry.mappings)) if settings.death_step else registry
    )


def store_histories(
    registry: Registry[ValueMappings], rules: CohortRules, executor: Executor
) -> PartitionStore:
    backend = executor.select_backend(Workload.DIAGNOSES, registry.event_count)
    return backend.map_partitions(registry.partitions, partial(build_histories, rules=rules))


def select_cohort(registry: Registry[ValueMappings], rules: CohortRules, executor: Executor) -> Cohort:
    """Build the histories and sum their counts. Raise `InputError` if an exclusion leaves no patient."""
    histories = store_histories(registry, rules, executor)
    shape = (rules.stratum_count, rules.category_count, rules.category_count)
    pair_counts = np.zeros((*shape, 2), np.int64)
    transition_counts = np.zeros(shape, np.int64)
    transition_day_sums = np.zeros(shape, np.int64)
    totals: ArrayDict = {}
    for summary in histories.iter_summaries():
        pair_counts.ravel()[summary.pop("pair_cells")] += summary.pop("pair_counts")
        transition_cells = summary.pop("transition_cells")
        transition_counts.ravel()[transition_cells] += summary.pop("transition_counts")
        transition_day_sums.ravel()[transition_cells] += summary.pop("transition_day_sums")
        totals = {name: totals.get(name, 0) + counts for name, counts in summary.items()}
    return Cohort(
        rules,
        histories,
        registry.mappings.categories,
        totals["prevalence"],
        pair_counts[..., 0],
        pair_counts[..., 1],
        transition_counts,
        transition_day_sums,
        totals["histograms"],
        totals.get("year_counts"),
        {kind: int(totals[kind]) for kind in IMPOSSIBLE_DATE_KINDS},
        tabulate_flow(totals, rules),
    )
