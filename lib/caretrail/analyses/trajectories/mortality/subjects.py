"""Choose the diseases, trajectories and clusters to estimate, and express their comparisons as states."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from caretrail.analyses.trajectories.cohort.vectors import to_offsets
from caretrail.analyses.trajectories.mining.trie import Trie
from caretrail.analyses.trajectories.mortality.schema import (
    CLUSTER,
    COHORT,
    DISEASE,
    EARLIER_STEPS,
    TRAJECTORY,
)
from caretrail.analyses.trajectories.study import Study
from caretrail.arrays import Array

FREQUENT_TRAJECTORIES = 1000
FREQUENT_CLUSTERS = 20
SUBJECT_KEYS = ["stratum", "subject", "codes", "trajectory", "cluster"]


class StateQuery(NamedTuple):
    """A `trie` of `kernels.hazards`, and the three `states` of each comparison."""

    trie: tuple[Array, ...]
    states: Array


def select_subjects(study: Study) -> pd.DataFrame:
    """Return the `SUBJECT_KEYS` and `supported`, with the `source_index` of a category or a trajectory."""
    cohort = study.cohort
    strata, categories = np.nonzero(cohort.prevalence)
    diseases = pd.DataFrame(
        {
            "stratum": np.array(cohort.strata, object)[strata],
            "subject": DISEASE,
            "codes": [[code] for code in cohort.codes[categories]],
            "source_index": categories,
            "supported": False,
        }
    )
    trajectories = study.trajectories[["stratum", "codes", "trajectory", "supported"]]
    trajectories = trajectories.assign(subject=TRAJECTORY, source_index=np.arange(len(trajectories)))
    cluster_table = study.tables["clusters"]
    assert isinstance(cluster_table, pa.Table)
    clusters = cluster_table.select(["stratum", "cluster", "supported_share"]).to_pandas()
    clusters = clusters.assign(subject=CLUSTER, source_index=-1)
    clusters["supported"] = clusters.pop("supported_share") > 0
    if cohort.rules.death_code is not None:  # nobody is at risk after a last step that is death
        death = cohort.codes[cohort.rules.death_code]
        ends_in_death = np.array([codes[-1] == death for codes in trajectories["codes"]], bool)
        death_clusters = pd.MultiIndex.from_frame(
            study.trajectories.loc[ends_in_death, ["stratum", "cluster"]].dropna()
        )
        clusters = clusters[~pd.MultiIndex.from_frame(clusters[["stratum", "cluster"]]).isin(death_clusters)]
        trajectories = trajectories[~ends_in_death]
        diseases = diseases[categories != cohort.rules.death_code]
    if not study.context.settings.all_mortality_ratios:
        # Both tables are in descending order of patients within each stratum.
        trajectories, clusters = (
            rows[rows["supported"] | (rows.groupby("stratum").cumcount() < count)]
            for rows, count in ((trajectories, FREQUENT_TRAJECTORIES), (clusters, FREQUENT_CLUSTERS))
        )
    subjects = pd.concat(
        [rows for rows in (diseases, trajectories, clusters) if len(rows)], ignore_index=True
    )
    subjects = subjects.reindex(columns=[*SUBJECT_KEYS, "supported", "source_index"])
    return subjects.astype({"trajectory": "Int64", "cluster": "Int64"})


def _list_paths(study: Study, subjects: pd.DataFrame) -> tuple[Array, Array]:
    """Return the subject index and the padded codes of each disease, trajectory and member of a cluster."""
    mined_codes = np.concatenate([stratum.codes for stratum in study.mined])
    sources = subjects["source_index"].to_numpy()
    diseases = np.flatnonzero(subjects["subject"] == DISEASE)
    disease_codes = np.full((len(diseases), mined_codes.shape[1]), -1)
    disease_codes[:, 0] = sources[diseases]
    trajectories = np.flatnonzero(subjects["subject"] == TRAJECTORY)
    keys = ["stratum", "cluster"]
    clusters = subjects[keys].assign(subject_index=np.arange(len(subjects))).dropna()
    members = study.trajectories[keys].astype({"cluster": "Int64"}).assign(row=np.arange(len(mined_codes)))
    members = members.astype({"stratum": object}).merge(clusters.astype({"stratum": object}), on=keys)
    rows = np.concatenate([sources[trajectories], members["row"]])
    subject_indices = np.concatenate([diseases, trajectories, members["subject_index"]])
    return subject_indices, np.concatenate([disease_codes, mined_codes[rows]])


def build_comparisons(study: Study, subjects: pd.DataFrame) -> tuple[pd.DataFrame, StateQuery]:
    """Return the comparisons of all subjects with the cohort, and then those with earlier steps."""
    strata = pd.Index(study.cohort.strata).get_indexer(pd.Index(subjects["stratum"]))
    path_subjects, path_codes = _list_paths(study, subjects)
    trie = Trie.from_trajectories(len(study.cohort.strata), strata[path_subjects], path_codes)
    node_count = len(trie.node_codes)
    is_cluster = (subjects["subject"] == CLUSTER).to_numpy()
    nodes = np.zeros(len(subjects), np.int64)
    nodes[path_subjects] = trie.terminal_nodes

    # State keys: a node, which trajectories with the same earlier steps share; a node in either order;
    # a cluster; and a cluster's earlier steps. The root of a stratum is its whole cohort.
    cluster_keys = 2 * node_count + 2 * np.arange(len(subjects))
    exposed = np.where(is_cluster, cluster_keys, nodes)
    earlier = np.where(is_cluster, cluster_keys + 1, trie.parents[nodes])
    with_last_step = np.where(is_cluster, cluster_keys, node_count + nodes)
    has_steps = (subjects["subject"] != DISEASE).to_numpy()
    against_cohort = np.column_stack([exposed, strata, exposed])
    against_earlier_steps = np.column_stack([exposed, earlier, with_last_step])[has_steps]
    keys, states = np.unique(np.concatenate([against_cohort, against_earlier_steps]), return_inverse=True)

    is_member = is_cluster[path_subjects]
    member_nodes = trie.terminal_nodes[is_member]
    member_keys = cluster_keys[path_subjects[is_member]]
    node_keys = keys[keys < node_count]
    link_nodes = np.concatenate([node_keys, member_nodes, trie.parents[member_nodes]])
    link_states = np.searchsorted(keys, np.concatenate([node_keys, member_keys, member_keys + 1]))
    link_nodes, link_states = np.divmod(np.unique(link_nodes * len(keys) + link_states), len(keys))
    is_unordered = (node_count <= keys) & (keys < 2 * node_count)
    unordered_states = np.full(node_count, -1, np.int32)
    unordered_states[keys[is_unordered] - node_count] = np.flatnonzero(is_unordered)
    state_trie = (
        trie.node_codes,
        trie.child_offsets,
        to_offsets(np.bincount(link_nodes, minlength=node_count)),
        link_states.astype(np.int32),
        unordered_states,
        np.bincount(trie.parents[unordered_states >= 0], minlength=node_count) > 0,
    )
    rows = [subjects.assign(reference=COHORT), subjects[has_steps].assign(reference=EARLIER_STEPS)]
    return pd.concat(rows, ignore_index=True), StateQuery(state_trie, states.reshape(-1, 3))
