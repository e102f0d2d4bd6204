"""A result's networks, for the user's own tools. They are exact, and stay with the data."""

import re
from collections.abc import Callable
from functools import cache
from html import escape
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
from pyspark.sql import DataFrame

from caretrail.execution.graphframes import build_graphframe
from caretrail.execution.session import get_session
from caretrail.results.write_guard import check_write_location
from caretrail.storage.path import PathLike, StoragePath

if TYPE_CHECKING:
    from graphframes import GraphFrame

_TYPE_NAMES = {"i": "long", "f": "double", "b": "boolean", "O": "string"}
"""By numpy's dtype kind. Spark and GraphML use the same names."""


class Graph(NamedTuple):
    """A network. No edge is listed twice.

    Attributes
    ----------
    vertices
        A frame with `id` and any attributes.
    edges
        A frame with `src`, `dst` and any attributes.
    """

    vertices: pd.DataFrame
    edges: pd.DataFrame
    directed: bool

    def to_graphframe(self) -> "GraphFrame":
        """Convert in the existing SparkSession, or a new one. Needs the `graphframes` extra and its jar."""
        return build_graphframe(_create_spark_frame(self.vertices), _create_spark_frame(self.edges))

    def format_graphml(self) -> str:
        """Join the XML as text, which takes a tenth of the time of building a tree."""
        node_keys, nodes = _format_elements("node", self.vertices, {"id": "id"})
        edge_keys, edges = _format_elements("edge", self.edges, {"src": "source", "dst": "target"})
        header = (
            '<?xml version="1.0" encoding="utf-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
        )
        graph_tag = f'<graph edgedefault="{"directed" if self.directed else "undirected"}">'
        return "\n".join([header, *node_keys, *edge_keys, graph_tag, *nodes, *edges, "</graph></graphml>\n"])

    def write_graphml(self, file: PathLike) -> None:
        """Write the network to a path or URI, for Cytoscape or Gephi."""
        target = StoragePath.from_path(file)
        check_write_location(target)
        with target.open_for_writing() as stream:
            target.deny_other_users()
            stream.write(self.format_graphml().encode())


def _create_spark_frame(frame: pd.DataFrame) -> DataFrame:
    schema = ", ".join(f"{name} {_TYPE_NAMES[column.dtype.kind]}" for name, column in frame.items())
    return get_session().createDataFrame(frame, schema)


def _escape_xml(value: object) -> str:
    """Replace the control characters that XML 1.0 cannot represent, and escape the rest."""
    return escape(re.sub(r"[\x00-\x08\x0b-\x1f]", " ", str(value)))


def _format_elements(
    tag: str, frame: pd.DataFrame, attributes: dict[str, str]
) -> tuple[list[str], list[str]]:
    """Return the <key> declarations, and an element per row. `attributes` maps columns to XML attributes."""
    escape_cached = cache(_escape_xml)
    formatters: dict[str, Callable[..., str]] = {
        "string": escape_cached,
        "boolean": lambda value: str(value).lower(),
    }
    keys = []
    fragments = [
        [f' {attribute}="{escape_cached(value)}"' for value in frame[name]]
        for name, attribute in attributes.items()
    ]
    fragments.append([">"] * len(frame))
    for name, column in frame.drop(columns=list(attributes)).items():
        type_name = _TYPE_NAMES[column.dtype.kind]
        key = f"{tag}_{name}"
        keys.append(f'<key id="{key}" for="{tag}" attr.name="{name}" attr.type="{type_name}"/>')
        format_value = formatters.get(type_name, str)
        fragments.append(  # NaN is the only value that differs from itself
            [
                f'<data key="{key}">{format_value(value)}</data>' if value == value else ""
                for value in column.tolist()
            ]
        )
    return keys, [f"<{tag}{''.join(row)}</{tag}>" for row in zip(*fragments, strict=True)]
