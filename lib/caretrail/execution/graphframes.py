"""GraphFrames, which is optional: it needs both its Python package and its jar."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np
from pyspark.sql import DataFrame, SparkSession

from caretrail.arrays import Array
from caretrail.errors import CaretrailError

if TYPE_CHECKING:
    from graphframes import GraphFrame


def build_graphframe(vertices: DataFrame, edges: DataFrame) -> "GraphFrame":
    if not find_spec("graphframes"):
        raise CaretrailError("This needs GraphFrames. Install caretrail with its extra: graphframes.")
    from graphframes import GraphFrame

    try:
        return GraphFrame(vertices, edges)
    except Exception as error:  # its class differs between a classic session and Spark Connect
        raise CaretrailError(
            "This Spark session cannot use GraphFrames. Start it with the jar, as spark-submit.sh "
            "--graphframes does."
        ) from error


def has_graphframes(spark: SparkSession) -> bool:
    try:
        build_graphframe(spark.range(1), spark.range(1).selectExpr("id src", "id dst"))
    except CaretrailError:
        return False
    return True


def find_components(edges: DataFrame, node_count: int) -> Array:
    """Label each node with its connected component. The driver never collects `edges` (`src`, `dst`)."""
    graph = build_graphframe(edges.sparkSession.range(node_count), edges)
    components = graph.connectedComponents(use_local_checkpoints=True)  # needs no checkpoint directory
    rows = components.select("id", "component").toPandas().sort_values("id")
    return np.unique(rows["component"].to_numpy(), return_inverse=True)[1]
