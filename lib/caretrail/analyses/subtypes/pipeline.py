"""The stages of the analysis, as in Figure 1 of the paper."""

import numpy as np
import pandas as pd

from caretrail.analyses.context import AnalysisOutput, InputTable, RunContext, run_analysis, select_paths
from caretrail.analyses.subtypes import schema
from caretrail.analyses.subtypes.cohort import Cohort, open_patients, select_cohort
from caretrail.analyses.subtypes.independence import build_null_table
from caretrail.analyses.subtypes.metadata import SubtypeMetadata
from caretrail.analyses.subtypes.result import SubtypeResult
from caretrail.analyses.subtypes.settings import SubtypeSettings
from caretrail.analyses.subtypes.silhouette import compute_leaf_silhouettes
from caretrail.analyses.subtypes.statistics import describe_by_subtype
from caretrail.analyses.subtypes.tables import build_tree_tables, write_assignments
from caretrail.analyses.subtypes.tree import Tree, build_tree
from caretrail.arrays import Array, map_in_threads
from caretrail.config.study_file import resolve_settings
from caretrail.results.schema import build_table
from caretrail.storage.path import PathLike


def find_subtypes(
    table: InputTable | None = None, *, config: PathLike | None = None, **settings: object
) -> SubtypeResult:
    """Split patients by each of some categorical columns in turn. Each distinct combination is a subtype.

    Parameters
    ----------
    table
        One row per patient, with or without `patient_id`: a path or URI, a pandas frame or a Spark frame.
    config
        The path of a study file. Keyword arguments override its settings.
    **settings
        Any setting of docs/settings.md. `columns` is required: for example `columns=["sex", "tremor", "age"],
        bands={"age": [50, 65]}`. If `out` is set, the result is saved there.

    Returns
    -------
    SubtypeResult

    Raises
    ------
    InputError
        If the input or the settings are invalid.
    """
    inputs = {"table": table}
    resolved = resolve_settings(SubtypeSettings, "subtypes", config, settings | select_paths(inputs))
    resolved.require_value("columns")
    return run_analysis(SubtypeResult, resolved, inputs, _run_stages)


def read_tree(context: RunContext[SubtypeSettings]) -> tuple[Cohort, Tree, Array]:
    """Return the cohort, the tree, and the index in `Cohort.leaf_levels` of each of the tree's leaves."""
    with context.progress.track_stage("start", "Opening the input and preparing Spark"):
        source = open_patients(context)
    with context.progress.track_stage("read", "Reading and checking the patients"):
        cohort = select_cohort(source, context)
    with context.progress.track_stage("tree", "Building the tree"):
        patient_counts = np.bincount(cohort.leaf_index + 1, minlength=len(cohort.leaf_levels) + 1)[1:]
        order = np.lexsort(cohort.leaf_levels.T[::-1])  # so that no table depends on the order of the rows
        order = order[patient_counts[order] > 0]
        tree = build_tree(cohort.splits, cohort.leaf_levels[order], patient_counts[order], context.settings)
    return cohort, tree, order


def _run_stages(context: RunContext[SubtypeSettings]) -> AnalysisOutput:
    cohort, tree, leaf_order = read_tree(context)
    with context.progress.track_stage("describing", "Assigning and describing the patients"):
        silhouettes = compute_leaf_silhouettes(tree)
        tables = build_tree_tables(tree, silhouettes)
        leaf_subtypes = np.full(len(cohort.leaf_levels) + 1, -1, np.int32)  # the extra entry maps -1 to -1
        leaf_subtypes[leaf_order] = tree.subtype_index
        row_subtypes = leaf_subtypes[cohort.leaf_index]
        directory = context.executor.create_stage_path()
        tables[schema.ASSIGNMENTS.name] = write_assignments(cohort, row_subtypes, directory)
        columns = cohort.numeric_columns
        frames = map_in_threads(lambda name: describe_by_subtype(name, columns[name], row_subtypes), columns)
        tables |= build_table(schema.STATISTICS, pd.concat(frames) if frames else [])
    if context.settings.null_runs:
        with context.progress.track_stage("null", "Comparing with shuffled columns"):
            tables |= build_null_table(tree, context.settings.null_runs, context.settings.null_seed)
    silhouette = np.average(silhouettes, weights=tree.patient_counts)
    metadata: SubtypeMetadata = {
        "inputs": {"table": cohort.fingerprint},
        "cohort_flow": cohort.flow,
        "silhouette": None if np.isnan(silhouette) else float(silhouette),
    }
    return AnalysisOutput(metadata, tables)
