"""The tables of outcomes and sequences after the index date."""

from functools import partial

import numpy as np
import pandas as pd

from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.index_study import schema
from caretrail.analyses.trajectories.index_study.characteristics import Histograms, Variable
from caretrail.analyses.trajectories.index_study.estimates import (
    EventCounts,
    add_verdicts,
    estimate_hazard_ratios,
)
from caretrail.analyses.trajectories.index_study.events import DEATH_TRIE, build_trie, count_shard_events
from caretrail.analyses.trajectories.index_study.sequences import Hypotheses
from caretrail.execution.executor import Executor
from caretrail.execution.partitions import PartitionStore
from caretrail.results.schema import ArrowTables, build_table


def compare_arms(
    shards: PartitionStore,
    hypotheses: Hypotheses,
    histograms: dict[str, Histograms],
    cohort: Cohort,
    fdr: float,
    backend: Executor,
) -> ArrowTables:
    """Compare the arms in each stratum of `histograms`. A single disease is a sequence of one step."""
    diseases, sequences, _ = hypotheses
    padded_diseases = np.full((len(diseases), sequences.shape[1]), -1)
    padded_diseases[:, 0] = diseases
    trie = build_trie(np.concatenate([padded_diseases, sequences]))
    disease_nodes, sequence_nodes = np.split(trie.terminal_nodes, [len(diseases)])
    partitions = backend.map_partitions(
        shards, partial(count_shard_events, trie=trie, gaps=cohort.rules.gaps)
    )
    diagnosis_counts = EventCounts.from_partitions(partitions, "diagnosis", trie)
    death_counts = EventCounts.from_partitions(partitions, "death", DEATH_TRIE)

    codes = cohort.codes
    code_lists = [[codes[code] for code in row if code >= 0] for row in sequences.tolist()]
    outcome_frames = []
    sequence_frames = []
    for stratum, histogram in histograms.items():
        strata = np.unique(histogram.strata).tolist()
        sizes = histogram.arm_sizes
        free_counts = sizes - histogram.count_values(Variable.DISEASE, len(codes))[diseases]
        at_risk = np.vstack([free_counts, histogram.count_values(Variable.IS_FOLLOWED_FOR_DEATH, 2)[1]])
        estimates = [
            estimate_hazard_ratios(diagnosis_counts, strata, disease_nodes),
            estimate_hazard_ratios(death_counts, strata, DEATH_TRIE.terminal_nodes),
        ]
        rows = pd.concat(estimates, ignore_index=True).assign(
            stratum=stratum,
            outcome=[*codes[diseases], schema.DEATH],
            index_patients=at_risk[:, 0],
            comparators=at_risk[:, 1],
        )
        if len(death_counts.risk_sets.keys):  # dates of death take precedence over a label of that name
            rows = rows.drop_duplicates("outcome", keep="last")
        outcome_frames.append(add_verdicts(rows, fdr))

        rows = estimate_hazard_ratios(diagnosis_counts, strata, sequence_nodes)
        rows = rows.assign(
            stratum=stratum,
            codes=pd.Series(code_lists, dtype=object),
            index_patients=sizes[0],
            comparators=sizes[1],
            index_share=rows["index_events"] / sizes[0],
            comparator_share=rows["comparator_events"] / sizes[1],
        )
        sequence_frames.append(add_verdicts(rows, fdr))
    tables = build_table(schema.INDEX_OUTCOMES, pd.concat(outcome_frames))
    return tables | build_table(schema.INDEX_SEQUENCES, pd.concat(sequence_frames))
