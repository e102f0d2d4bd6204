"""Convert the cohort and the consensus results to output tables."""

from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from caretrail.analyses.subphenotypes import schema
from caretrail.analyses.subphenotypes.clustering.block_consensus import compute_block_consensus
from caretrail.analyses.subphenotypes.clustering.stability import ConsensusGrid
from caretrail.analyses.subphenotypes.cohort.features import encode_indicators
from caretrail.analyses.subphenotypes.cohort.selection import Cohort
from caretrail.analyses.subphenotypes.settings import SubphenotypeSettings
from caretrail.arrays import Array
from caretrail.clustering.agreement import compute_agreement
from caretrail.clustering.consensus import compute_consensus_matrix
from caretrail.results.schema import ArrowTables, TableSchema, build_table

_MAX_MAP_BINS = 50


def _convert_columns(table: TableSchema, *columns: object) -> ArrowTables:
    return {table.name: table.convert_columns(*columns)}


def _compute_profiles(cohort: Cohort, labels: Array, slot_hours: float) -> pd.DataFrame:
    """Count the patients by cluster, indicator and slot. Empty clusters and indicators are omitted."""
    symbols = cohort.sequences.symbols
    slot_count = symbols.shape[1]
    cells = (labels[:, None] * slot_count + np.arange(slot_count)).ravel()
    symbol_counts = sparse.csr_array((np.ones(symbols.size), (cells, symbols.ravel())))
    counts = symbol_counts @ encode_indicators(cohort.sequences.slots, cohort.features)
    sizes = np.bincount(labels)
    counts = counts.reshape(len(sizes), slot_count, -1).transpose(0, 2, 1)
    is_listed = np.outer(sizes > 0, counts.any(axis=(0, 2)))
    cluster, indicator, slot = np.nonzero(np.broadcast_to(is_listed[..., None], counts.shape))
    names = np.array([name for feature in cohort.features for name in feature.indicator_names], object)
    patient_counts = counts[cluster, indicator, slot]
    profiles = pd.DataFrame({"cluster": cluster, "feature": names[indicator], "hour": slot * slot_hours})
    return profiles.assign(patients=patient_counts, share=patient_counts / sizes[cluster])


def build_patient_tables(
    cohort: Cohort, labels: Array, is_clustered: Array, slot_hours: float
) -> ArrowTables:
    slots = cohort.sequences.slots
    return {
        **_convert_columns(schema.ASSIGNMENTS, cohort.ids, labels, is_clustered),
        **build_table(schema.FEATURE_PROFILES, _compute_profiles(cohort, labels, slot_hours)),
        **_convert_columns(schema.SEQUENCES, cohort.ids, cohort.sequences.symbols),
        **_convert_columns(schema.SLOT_STATES, np.arange(len(slots)), slots, cohort.sequences.symbol_counts),
    }


def build_consensus_tables(
    grids: dict[str, ConsensusGrid], ids: pa.Array, final_k: int, settings: SubphenotypeSettings
) -> ArrowTables:
    """Tabulate the consensus of each distance in `grids`. `ids` are those of the clustered patients."""
    bin_count = min(_MAX_MAP_BINS, len(ids) // settings.small_count)
    scores, label_frames, maps, block_frames = [], [], [], []
    for name, grid in grids.items():
        scores += grid.list_scores(distance=name)
        for k, consensus in grid.by_algorithm[settings.algorithm].items():
            key = {"distance": name, "k": k}
            columns = {"patient_id": ids.to_pandas(), "cluster": consensus.labels}
            label_frames.append(pd.DataFrame(key | columns))
            block_frames.append(
                compute_block_consensus(consensus.runs, consensus.labels).assign(distance=name, k=k)
            )
            if bin_count > 1:
                matrix = compute_consensus_matrix(consensus.runs, consensus.leaf_order, bin_count)
                maps.append(key | {"consensus": matrix.ravel()})
    tables = build_table(schema.STABILITY, scores)
    tables |= build_table(schema.CONSENSUS_LABELS, pd.concat(label_frames) if label_frames else [])
    tables |= build_table(schema.CONSENSUS_MAPS, maps)
    tables |= build_table(schema.CONSENSUS_BLOCKS, pd.concat(block_frames) if block_frames else [])
    if final := grids["mld"].get_consensus(settings.algorithm, final_k):
        order = final.leaf_order
        tables |= _convert_columns(schema.CONSENSUS_RUNS, ids.take(order), final.runs[order])
    labels = {name: grid.get_labels(settings.algorithm, final_k) for name, grid in grids.items()}
    agreements = []
    for name_a, name_b in combinations(labels, 2):
        (ari,), (nmi,) = compute_agreement(labels[name_a][:, None], labels[name_b])
        agreements.append({"distance_a": name_a, "distance_b": name_b, "ari": ari, "nmi": nmi})
    return tables | build_table(schema.AGREEMENT, agreements)
