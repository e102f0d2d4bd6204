"""On the driver: build the `TrieQuery` that matches patients to clusters, and tabulate its totals."""

from functools import partial

import numpy as np
import pandas as pd

from caretrail.analyses.context import extract_parts
from caretrail.analyses.trajectories import schema
from caretrail.analyses.trajectories.clustering.description import describe_clusters
from caretrail.analyses.trajectories.clustering.mortality import ReferenceRates, compute_mortality
from caretrail.analyses.trajectories.clustering.review import ClusterNames
from caretrail.analyses.trajectories.clustering.trie_query import TrieQuery, match_histories
from caretrail.analyses.trajectories.cohort.selection import Cohort
from caretrail.analyses.trajectories.mining.matching import Trajectories
from caretrail.analyses.trajectories.mining.trie import Trie
from caretrail.analyses.trajectories.risks.design import has_known_time_at_risk
from caretrail.analyses.trajectories.risks.population import Population
from caretrail.analyses.trajectories.risks.segments import Calendar
from caretrail.arrays import Array
from caretrail.execution.executor import Executor
from caretrail.ingest.parsers.date_resolution import DateResolution
from caretrail.ingest.parsers.follow_up import FollowUp
from caretrail.results.result import StoredTables
from caretrail.results.schema import build_table


def build_reference_rates(follow_up: FollowUp, population: Population | None) -> ReferenceRates | None:
    """Return None if mortality is unknown. `population` gives the death rates for standardised mortality."""
    if "death_date" not in follow_up.known_roles or not has_known_time_at_risk(follow_up):
        return None
    rates = population.death_rates if population and "birth_date" in follow_up.known_roles else None
    first_day, last_day = follow_up.span
    return ReferenceRates(
        Calendar.from_span(follow_up.span, DateResolution()), rates, (first_day, last_day + 1)
    )


def _build_trie(mined: list[Trajectories], disease_strata: Array, diseases: Array) -> tuple[Trie, Array]:
    """Return the trie of `mined`, and the nodes of `diseases`, which it has as trajectories of one step."""
    codes = np.concatenate([stratum.codes for stratum in mined])
    strata = np.repeat(np.arange(len(mined)), [len(stratum.codes) for stratum in mined])
    disease_codes = np.full((len(diseases), codes.shape[1]), -1)
    disease_codes[:, 0] = diseases
    trie = Trie.from_trajectories(
        len(mined), np.concatenate([strata, disease_strata]), np.concatenate([codes, disease_codes])
    )
    trajectory_nodes, disease_nodes = np.split(trie.terminal_nodes, [len(codes)])
    return trie._replace(terminal_nodes=trajectory_nodes), disease_nodes


def _tabulate_mortality(
    cohort: Cohort,
    trajectories: pd.DataFrame,
    trie: Trie,
    disease_nodes: Array,
    value_sums: Array,
    reference: ReferenceRates,
) -> StoredTables:
    strata, diseases = np.nonzero(cohort.prevalence)
    disease_keys = pd.DataFrame(
        {"stratum": np.array(cohort.strata, object)[strata], "code": cohort.codes[diseases]}
    )
    tables: StoredTables = {}
    for table, keys, nodes in (
        (schema.MORTALITY, trajectories[["stratum", "trajectory"]], trie.terminal_nodes),
        (schema.DISEASE_MORTALITY, disease_keys, disease_nodes),
    ):
        mortality = compute_mortality(value_sums[nodes, 1:], reference.rates is not None)
        tables |= build_table(table, keys.assign(**mortality))
    return tables


def match_patients(
    cohort: Cohort,
    mined: list[Trajectories],
    trajectories: pd.DataFrame,
    names: dict[str, ClusterNames],
    reference: ReferenceRates | None,
    sample_count: int,
    executor: Executor,
) -> tuple[StoredTables, Array]:
    """Return the tables that depend on the matched patients, and their counts as `[trajectory, sample]`.

    `trajectories` is the table of `mined`. Without `reference`, mortality is not computed.
    """
    disease_strata, diseases = np.nonzero((cohort.prevalence > 0) & (reference is not None))
    trie, disease_nodes = _build_trie(mined, disease_strata, diseases)
    clusters, subclusters, groups = describe_clusters(cohort, trajectories, names)
    query = TrieQuery(
        cohort.strata,
        trie.node_codes,
        trie.child_offsets,
        trie.scatter_to_nodes(groups, -1),
        clusters["cluster"].to_numpy(np.int64),
        cohort.rules.gaps,
        reference,
        sample_count,
        cohort.rules.seed,
    )
    backend = cohort.select_backend(executor)
    parts = backend.map_partitions(cohort.histories, partial(match_histories, query=query))
    totals = parts.sum_summaries()
    clusters["patients"], subclusters["patients"] = np.split(totals["patients"], [len(clusters)])
    clusters = clusters.sort_values(["stratum_index", "patients", "cluster"], ascending=[True, False, True])
    tables = build_table(schema.CLUSTERS, clusters) | build_table(schema.SUBCLUSTERS, subclusters)
    tables[schema.PATIENT_CLUSTERS.name] = extract_parts(parts, schema.PATIENT_CLUSTERS, executor)
    keys = trajectories[["stratum", "trajectory"]]
    candidate_counts = totals["value_sums"][trie.parents[trie.terminal_nodes], 0]
    tables |= build_table(schema.CONTINUATIONS, keys.assign(diagnoses=candidate_counts))
    if reference:
        tables |= _tabulate_mortality(
            cohort, trajectories, trie, disease_nodes, totals["value_sums"], reference
        )
    return tables, totals["samples"][trie.terminal_nodes]


def restrict_mortality(
    cohort: Cohort,
    mined: list[Trajectories],
    trajectories: pd.DataFrame,
    reference: ReferenceRates,
    executor: Executor,
) -> StoredTables:
    """Return only the mortality tables of `match_patients`, for a `reference` with a shorter `death_span`."""
    trie, disease_nodes = _build_trie(mined, *np.nonzero(cohort.prevalence))
    no_groups = np.full((len(trie.node_codes), 2), -1, np.int32)
    no_clusters = np.zeros(0, np.int64)
    query = TrieQuery(
        cohort.strata,
        trie.node_codes,
        trie.child_offsets,
        no_groups,
        no_clusters,
        cohort.rules.gaps,
        reference,
    )
    parts = cohort.select_backend(executor).map_partitions(
        cohort.histories, partial(match_histories, query=query)
    )
    value_sums = parts.sum_summaries()["value_sums"]
    return _tabulate_mortality(cohort, trajectories, trie, disease_nodes, value_sums, reference)
