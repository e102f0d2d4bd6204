"""Convert a tree to the result's tables, and restore it from them."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa

from caretrail.analyses.subtypes import schema
from caretrail.analyses.subtypes.cohort import Cohort
from caretrail.analyses.subtypes.levels import Split
from caretrail.analyses.subtypes.rollups import build_roll_ups
from caretrail.analyses.subtypes.settings import TreeSettings
from caretrail.analyses.subtypes.tree import Tree
from caretrail.arrays import Array, map_in_threads
from caretrail.execution.partitions import read_partition_data
from caretrail.ingest.encoding import unpack_ids
from caretrail.results.result import Result
from caretrail.results.schema import ArrowTables, build_table
from caretrail.storage.path import StoragePath


def _build_subtype_table(tree: Tree, silhouettes: Array) -> pa.Table:
    sizes = tree.subtype_sizes
    mean_silhouettes = np.bincount(tree.subtype_index, silhouettes * tree.patient_counts) / sizes
    columns = {
        "subtype": np.arange(len(sizes)) + 1,
        "patients": sizes,
        "share": sizes / sizes.sum(),
        "rare": sizes < tree.settings.rare,
        "silhouette": pa.array(mean_silhouettes, from_pandas=True),
        "depth": tree.subtype_depths,
        "description": tree.describe_subtypes(),
    }
    table = pa.table(columns, schema.SUBTYPES.arrow_schema)
    for index, split in enumerate(tree.splits):
        name = f"{split.name} (input)" if split.name in columns else split.name
        table = table.add_column(index + 1, name, split.typed_labels.take(tree.get_subtype_levels(index)))
    return table


def build_tree_tables(tree: Tree, silhouettes: Array) -> ArrowTables:
    order = np.argsort(tree.subtype_index, kind="stable")
    offsets = np.arange(len(order) + 1) * len(tree.splits)
    levels = pa.ListArray.from_arrays(offsets, tree.levels[order].ravel().astype(np.int64))
    leaf_columns = [tree.subtype_index[order] + 1, levels, tree.patient_counts[order], tree.depths[order]]
    frames = []
    for roll_up in build_roll_ups(tree):
        frame = pd.DataFrame({"kind": roll_up.kind, "by": roll_up.name, "group": roll_up.labels})
        frame["leaves"] = roll_up.sum_by_group(np.ones(len(order)))
        frame["patients"] = roll_up.sum_by_group(tree.patient_counts)
        frames.append(frame[frame["patients"] > 0])
    groups = pd.concat(frames)
    return {
        schema.SUBTYPES.name: _build_subtype_table(tree, silhouettes),
        **build_table(schema.ROLL_UPS, groups.assign(share=groups["patients"] / tree.subtype_sizes.sum())),
        **build_table(schema.SPLITS, list(map(asdict, tree.splits))),
        schema.LEAVES.name: pa.table(leaf_columns, schema=schema.LEAVES.arrow_schema),
    }


def restore_tree(result: Result) -> Tree:
    splits = [Split(**row) for row in result.read_arrow("splits").to_pylist()]
    leaves = result.read_arrow("leaves")
    levels = leaves["levels"].combine_chunks().flatten().to_numpy().reshape(-1, len(splits))
    patient_counts, subtypes, depths = (leaves[name].to_numpy() for name in ("patients", "subtype", "depth"))
    settings = TreeSettings.model_construct(**result.run["settings"])  # the run has validated them
    return Tree(splits, levels, patient_counts, subtypes - 1, depths, settings)


def write_assignments(cohort: Cohort, row_subtypes: Array, directory: StoragePath) -> StoragePath:
    """Write a Parquet file per partition. `row_subtypes` counts from 0, and is -1 for an excluded row."""

    def write_part(index: int) -> None:
        start, stop = cohort.row_offsets[index : index + 2]
        rows = np.flatnonzero(row_subtypes[start:stop] >= 0)
        ids = pa.nulls(len(rows))
        if arrays := read_partition_data(cohort.id_files[index]):
            ids = unpack_ids(arrays).take(pa.array(rows, mask=np.diff(arrays["id_offsets"])[rows] == 0))
        columns = {"row": start + rows + 1, "patient_id": ids, "subtype": row_subtypes[start + rows] + 1}
        with (directory / f"part-{index:06}.parquet").open_for_writing() as stream:
            stream.write(schema.ASSIGNMENTS.serialize_part(columns))

    map_in_threads(write_part, range(len(cohort.id_files)))
    return directory
