"""Rebuild the network of patients at one age from a result's counts."""

import numpy as np
import pandas as pd
from scipy import sparse

from caretrail.analyses.tracking.clustering.networks import Network, compute_adjacency_matrix
from caretrail.analyses.tracking.limits import check_edge_count
from caretrail.analyses.tracking.settings import NetworkSettings
from caretrail.analyses.tracking.time_axis import TimeAxis
from caretrail.clustering.profiles import Profiles, convert_to_csr
from caretrail.errors import InputError
from caretrail.execution.local import THREADED_EXECUTOR
from caretrail.results.graphs import Graph
from caretrail.results.result import Result


def build_patient_graph(result: Result, age: int) -> Graph:
    noun = TimeAxis.from_saved_settings(result.run["settings"]).noun
    counts = result.read_arrow("drug_counts").to_pandas().query(f"age == {int(age)}")
    if counts.empty:
        raise InputError(f"No patient has a prescription at {noun} {age}.")
    saved_settings = {name: result.run["settings"][name] for name in NetworkSettings.model_fields}
    settings = NetworkSettings.from_values(saved_settings)
    patient_index, ids = pd.factorize(counts["patient_id"], sort=True)
    drug_index, _ = pd.factorize(counts["code"], sort=True)
    matrix = convert_to_csr(sparse.csr_array((counts["count"], (patient_index, drug_index))), "counts")
    profiles, profile_index = Profiles.from_rows(matrix)
    network, node_index = Network.from_profiles(profiles, settings.similarity)
    check_edge_count(network, f"The network at {noun} {age}", settings)
    upper = sparse.triu(compute_adjacency_matrix(network, settings.threshold, THREADED_EXECUTOR), 1).tocoo()
    memberships = result.read_arrow("memberships").to_pandas().query(f"age == {int(age)}")
    members = memberships.set_index("patient_id").loc[ids].reset_index(names="patient_id")
    vertices = members.groupby(node_index[profile_index]).agg(
        patients=("cluster", "size"), cluster=("cluster", "first"), patient_ids=("patient_id", "\t".join)
    )
    edges = {"src": upper.row.astype(np.int64), "dst": upper.col.astype(np.int64), "similarity": upper.data}
    return Graph(vertices.reset_index(names="id"), pd.DataFrame(edges), directed=False)
