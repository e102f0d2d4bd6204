"""Networks as GraphML and, if GRAPHFRAMES_JAR is set, as GraphFrames."""

import os
import subprocess
import sys
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

from caretrail import CaretrailError, InputError, track_clusters
from tests.registries import ROOT

# Argument: a Parquet file of `disjoint_prescriptions`.
GRAPHFRAMES_PROGRAM = """
import sys
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from caretrail import find_trajectories, track_clusters
from caretrail.execution.graphframes import find_components
from caretrail.execution.session import get_session
from tests.registries import assert_same_tables, draw_registry
from tests.series import get_label_groups

edges = np.random.default_rng(0).integers(0, 400, (230, 2))
_, expected = connected_components(sparse.csr_array((np.ones(230), edges.T), (400, 400)), directed=False)
actual = find_components(get_session().createDataFrame(edges.tolist(), "src long, dst long"), 400)
assert get_label_groups(actual) == get_label_groups(expected)

prescriptions = pd.read_parquet(sys.argv[1])
tracking = track_clusters(prescriptions)
assert_same_tables(track_clusters(prescriptions, max_edges=2500), tracking)

result = find_trajectories(draw_registry(0, 300), min_patients=3)
for graph in (tracking.patient_graph(60), result.trajectory_graph("male"), result.comorbidity_graph("male")):
    assert graph.to_graphframe().triplets.count() == len(graph.edges)
"""


@pytest.fixture
def disjoint_prescriptions():
    """Counts for five groups of 60 patients. Each group takes two drugs that no other group takes."""
    rows = np.arange(600)
    counts = np.random.default_rng(0).integers(1, 60, 600)
    codes = rows // 120 * 2 + rows % 2
    return pd.DataFrame({"patient_id": rows // 2, "age": 60, "code": codes, "count": counts})


def test_saved_disease_graphs_match_the_tables(result, tmp_path):
    result.save(tmp_path)
    graph = nx.read_graphml(tmp_path / "figures" / "trajectories-male.graphml")
    rows = result.trajectories.query("stratum == 'male'").dropna(subset="cluster")
    assert set(graph.edges) == {step for codes in rows["codes"] for step in pairwise(codes)}
    assert graph.nodes["428"]["name"] == "Heart failure"
    pairs = result.pairs.query("stratum == 'male' and significant")
    assert len(nx.read_graphml(tmp_path / "figures" / "comorbidity-male.graphml").edges) == len(pairs)
    with pytest.raises(InputError, match="no stratum 'men'"):
        result.comorbidity_graph("men")


def test_patient_graph_matches_pairwise_cosine_similarity(disjoint_prescriptions, tmp_path):
    track_clusters(disjoint_prescriptions, quiet=True).patient_graph(60).write_graphml(tmp_path / "a.graphml")
    graph = nx.read_graphml(tmp_path / "a.graphml")
    node_by_patient = {}
    for node, patient_ids in graph.nodes(data="patient_ids"):
        node_by_patient |= dict.fromkeys(map(int, patient_ids.split("\t")), node)
    counts = disjoint_prescriptions.pivot(index="patient_id", columns="code", values="count").fillna(0)
    similar_pairs = np.argwhere(cosine_similarity(counts) >= 0.8 - 1e-12)
    node_pairs = {frozenset(node_by_patient[patient] for patient in pair) for pair in similar_pairs}
    assert set(map(frozenset, graph.edges)) == {nodes for nodes in node_pairs if len(nodes) == 2}


def test_missing_graphframes_jar_is_reported(spark, result, disjoint_prescriptions):
    with pytest.raises(CaretrailError, match="GraphFrames"):
        result.trajectory_graph("male").to_graphframe()
    with pytest.raises(InputError, match="max_edges"):
        track_clusters(disjoint_prescriptions, max_edges=2500, quiet=True)


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("GRAPHFRAMES_JAR"), reason="GRAPHFRAMES_JAR is not set")
def test_graphframes_agrees_with_scipy_and_is_used_above_max_edges(disjoint_prescriptions, tmp_path):
    disjoint_prescriptions.to_parquet(tmp_path / "prescriptions.parquet")
    command = [sys.executable, "-c", GRAPHFRAMES_PROGRAM, tmp_path / "prescriptions.parquet"]
    environment = os.environ | {
        "PYSPARK_SUBMIT_ARGS": f"--jars {os.environ['GRAPHFRAMES_JAR']} pyspark-shell"
    }
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr[-3000:]
