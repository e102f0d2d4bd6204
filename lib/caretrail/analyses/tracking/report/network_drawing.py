"""The network at one age, as in Figure 3 of Lambert et al., with one circle per node."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from caretrail.analyses.tracking.clustering.networks import Network, compute_adjacency_matrix
from caretrail.analyses.tracking.report.clusters import Cluster, exclude_states, list_clusters
from caretrail.analyses.tracking.report.released import ReleasedTracking
from caretrail.arrays import Array
from caretrail.clustering.profiles import Profiles, get_row_indices, replace_csr_values
from caretrail.execution.local import SERIAL_EXECUTOR
from caretrail.kernels.layout import apply_spring_layout
from caretrail.reporting.column_kinds import Percentage
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.svg import (
    DISTINCT_COLOURS,
    POOLED_COLOUR,
    render_element,
    render_svg,
    render_text,
    truncate_text,
)

MAX_RELEASED_NODES = 200
MAX_EXACT_NODES = 1000
_MIN_RELEASED_SHARE = 0.5
_NEIGHBOUR_COUNT = 3
_WIDTH, _HEIGHT = 760, 560
_GOLDEN_ANGLE = 2.39996
_GREY = "#5b6775"


def _select_edges(nodes: pd.DataFrame, similarity: str, threshold: float) -> tuple[Array, Array]:
    """Return the ends of each node's heaviest edges, and of a spanning tree that preserves connectivity."""
    _, columns = np.unique(np.concatenate(nodes["codes"].tolist()), return_inverse=True)
    offsets = np.cumsum([0, *map(len, nodes["codes"])])
    matrix = sparse.csr_array((np.concatenate(nodes["values"].tolist()), columns, offsets))
    matrix.sort_indices()
    network = Network(Profiles(matrix, np.ones(len(nodes), np.int64)), similarity, nodes["diameter"][0])
    graph = compute_adjacency_matrix(network, threshold, SERIAL_EXECUTOR)
    rows = get_row_indices(graph)
    ranks = np.arange(graph.nnz) - graph.indptr[rows]
    heaviest = np.lexsort((-graph.data, rows))[ranks <= _NEIGHBOUR_COUNT]  # This includes the self-loop.
    tree = minimum_spanning_tree(replace_csr_values(graph, 2 - graph.data)).tocoo()
    sources = np.append(rows[heaviest], tree.row)
    pairs = np.column_stack([sources, np.append(graph.indices[heaviest], tree.col)])
    pairs = np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0)
    return pairs[:, 0].copy(), pairs[:, 1].copy()


def _compute_layout(clusters: Array, radii: Array, edges: tuple[Array, Array]) -> tuple[Array, Array]:
    """Return the centres and radii in pixels. Nodes start around their cluster's point on a spiral."""
    _, ranks = np.unique(clusters, return_inverse=True)
    angles = _GOLDEN_ANGLE * ranks
    distances = 2 * np.sqrt(len(ranks) * ranks / (ranks.max() + 1))
    centres = np.column_stack([distances * np.cos(angles), distances * np.sin(angles)])
    centres += np.random.default_rng(0).normal(size=centres.shape)
    apply_spring_layout(centres, radii, *edges, 250)
    low = (centres - radii[:, None]).min(axis=0)
    high = (centres + radii[:, None]).max(axis=0)
    scale = min(*(np.array([_WIDTH, _HEIGHT]) - 16) / (high - low), 30)
    return (centres - (low + high) / 2) * scale + [_WIDTH / 2, _HEIGHT / 2], radii * scale


def _assign_cluster_colours(clusters: list[Cluster], drug_colours: dict[str, str]) -> dict[int, str]:
    """Give each drug's largest cluster the colour of that drug, and other clusters unused colours."""
    remaining_colours = dict(drug_colours)
    colours = {cluster.number: remaining_colours.pop(cluster.top_drug, None) for cluster in clusters}
    unused_colours = (colour for colour in reversed(DISTINCT_COLOURS) if colour not in colours.values())
    return {number: colour or next(unused_colours) for number, colour in colours.items()}


def _render_legend(clusters: list[Cluster], colours: dict[int, str], node_clusters: Array) -> list[str]:
    elements = []
    y = 24
    for cluster in clusters:
        if cluster.number in node_clusters:
            title = f"{cluster.age}.{cluster.number}: {cluster.patient_count:,} patients"
            drugs = ", ".join(f"{truncate_text(drug.name, 16)} {drug.percent}" for drug in cluster.drugs[:2])
            colour = colours[cluster.number]
            elements.append(render_element("circle", cx=_WIDTH + 16, cy=y + 3, r=7, fill=colour))
            elements.append(render_text(_WIDTH + 30, y, title, font_weight=600))
            elements.append(render_text(_WIDTH + 30, y + 15, drugs))
            y += 40
    if (node_clusters > len(clusters)).any():
        elements.append(render_text(_WIDTH + 10, y, "Grey: smaller clusters.", fill=_GREY))
    return elements


def draw_network(
    released: ReleasedTracking, age: int, drug_colours: dict[str, str], max_nodes: int = MAX_RELEASED_NODES
) -> ReleasedFigure | None:
    """Draw the `max_nodes` largest released nodes, or return None if redaction would distort the network."""
    table = released.release_nodes(age)
    age_row = released.ages.filter_rows(age=age)
    if not len(table) or table.values["patients"].sum() < _MIN_RELEASED_SHARE * age_row.values["patients"][0]:
        return None
    table = table.select_rows(slice(max_nodes))
    sizes = table.values["patients"].to_numpy()
    node_clusters = table.values["cluster"].to_numpy(np.int64)
    edges = _select_edges(table.values, released.settings["similarity"], released.settings["threshold"])
    radii = 0.22 + 0.16 * np.sqrt((len(sizes) + 30) * sizes / sizes.max())
    centres, radii = _compute_layout(node_clusters, radii, edges)

    segments = np.hstack([centres[edges[0]], centres[edges[1]]])
    path = "".join("M{:.0f} {:.0f}L{:.0f} {:.0f}".format(*segment) for segment in segments)
    elements = [render_element("path", d=path, stroke="#b4bdc7", stroke_width=0.7)]
    age_clusters = exclude_states(released.clusters.filter_rows(age=age))
    clusters = list_clusters(age_clusters.select_rows(slice(len(DISTINCT_COLOURS))))
    colours = _assign_cluster_colours(clusters, drug_colours)
    for node, (x, y), radius in zip(table, centres, radii, strict=True):
        tooltip = f"Cluster {age}.{node['cluster']}: {node['drugs']} (n = {node['patients']})"
        style = {
            "fill": colours.get(int(node["cluster"]), POOLED_COLOUR),
            "stroke": _GREY,
            "stroke_width": 0.5,
        }
        elements.append(render_element("circle", tooltip=tooltip, cx=x, cy=y, r=radius, **style))
    elements += _render_legend(clusters, colours, node_clusters)

    title = f"The network of patients at {released.axis.noun} {age}{released.axis.qualifier}"
    subtitle = (
        f"{age_row.text['patients'][0]} patients. The circles represent {sizes.sum():,.0f} patients, in "
        "groups that the similarity cannot distinguish. Larger circles have more patients, and lines join "
        "similar groups."
    )
    svg = render_svg(1080, _HEIGHT, title, elements)
    return release_figure(svg, Percentage, released.policy, title=title, subtitle=subtitle)
