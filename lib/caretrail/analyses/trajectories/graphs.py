"""Build the disease networks of one stratum."""

from itertools import pairwise
from typing import TYPE_CHECKING

import pandas as pd

from caretrail.errors import InputError
from caretrail.results.graphs import Graph

if TYPE_CHECKING:
    from caretrail.analyses.trajectories.result import TrajectoryResult


def _read_stratum_rows(result: "TrajectoryResult", table: str, stratum: str) -> pd.DataFrame:
    if stratum not in result.run["strata"]:
        raise InputError(
            f"There is no stratum {stratum!r}. Available strata: {', '.join(result.run['strata'])}."
        )
    frame = result.read_arrow(table).to_pandas()
    return frame[frame["stratum"] == stratum]


def _build_graph(result: "TrajectoryResult", stratum: str, edges: pd.DataFrame, *, directed: bool) -> Graph:
    prevalence = _read_stratum_rows(result, "prevalence", stratum)
    diseases = prevalence.merge(result.read_arrow("diseases").to_pandas(), on="code").rename(
        columns={"code": "id"}
    )
    diseases = diseases[diseases["id"].isin({*edges["src"], *edges["dst"]})]
    vertices = diseases[["id", "name", "section_name", "chapter_name", "patients"]]
    return Graph(vertices.reset_index(drop=True), edges.reset_index(drop=True), directed)


def build_comorbidity_graph(result: "TrajectoryResult", stratum: str) -> Graph:
    """Return the undirected graph of the significant pairs."""
    pairs = _read_stratum_rows(result, "pairs", stratum).query("significant")
    pairs = pairs.rename(columns={"code_a": "src", "code_b": "dst"})
    pairs["odds_ratio"] = pairs["odds_ratio"].clip(upper=1e308)  # Java's GraphML parsers reject "inf"
    columns = ["src", "dst", "patients", "odds_ratio", "log10_p", "association", "direction"]
    return _build_graph(result, stratum, pairs[columns], directed=False)


def build_trajectory_graph(result: "TrajectoryResult", stratum: str, cluster: int | None) -> Graph:
    """Return the directed graph of the steps in `cluster`, or in all clusters if it is None.

    An edge has the number of `trajectories` that contain it, and their maximum support in `most_patients`.
    """
    trajectories = _read_stratum_rows(result, "trajectories", stratum).dropna(subset="cluster")
    if cluster is not None:
        trajectories = trajectories[trajectories["cluster"] == cluster]
        if trajectories.empty:
            raise InputError(f"There is no cluster {cluster} in stratum {stratum!r}.")
    rows = zip(trajectories["codes"], trajectories["patients"], strict=True)
    step_rows = [(*step, patients) for codes, patients in rows for step in pairwise(codes)]
    steps = pd.DataFrame(step_rows, columns=["src", "dst", "patients"]).astype({"patients": int})
    edges = steps.groupby(["src", "dst"])["patients"].agg(trajectories="size", most_patients="max")
    return _build_graph(result, stratum, edges.reset_index(), directed=True)
