"""The combinatorial phases of Sugiyama's method: cycle breaking, layering and crossing reduction.

Nodes are non-negative integers, and dummy nodes are negative. The number of layers is bounded, so an edge
may point backwards or stay within one layer.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations, count, pairwise
from typing import NamedTuple

_BACK_EDGE_COST = 3  # in addition to the edge's span
_INTRALAYER_EDGE_COST = 10
_SWEEP_COUNT = 6


class Edge(NamedTuple):
    """A directed edge. `width` is its stroke width, and also its weight in layering."""

    source: int
    target: int
    width: float


class LayeredGraph(NamedTuple):
    """A connected component. `paths` maps an edge's index to its source, dummy nodes and target."""

    layers: list[list[int]]
    paths: dict[int, list[int]]
    crossing_count: int


def _split_components(edges: Sequence[Edge]) -> list[dict[int, Edge]]:
    """Return the edges of each weakly connected component by index, in order of first occurrence."""
    members = {node: [node] for edge in edges for node in (edge.source, edge.target)}
    for source, target, _ in edges:
        if members[source] is not members[target]:
            members[source].extend(members[target])
            members.update(dict.fromkeys(members[target], members[source]))
    components: dict[int, dict[int, Edge]] = defaultdict(dict)
    for index, edge in enumerate(edges):
        components[members[edge.source][0]][index] = edge
    return list(components.values())


def _compute_longest_paths(edges: Sequence[Edge], max_layer_count: int) -> dict[int, int]:
    """Return each node's depth, skipping every edge that closes a cycle or exceeds `max_layer_count`."""
    depths = {node: 0 for edge in edges for node in (edge.source, edge.target)}
    successors: dict[int, list[int]] = defaultdict(list)
    for source, target, _ in edges:
        new_depths = depths.copy()
        stack = [(target, depths[source] + 1)]
        while stack:
            node, depth = stack.pop()
            if node == source or depth == max_layer_count:
                break
            if depth > new_depths[node]:
                new_depths[node] = depth
                stack += [(successor, depth + 1) for successor in successors[node]]
        else:
            depths = new_depths
            successors[source].append(target)
    return depths


def _assign_layers(edges: Sequence[Edge], max_layer_count: int) -> dict[int, int]:
    """Start from longest paths, then move single nodes while the weighted cost of the edges decreases."""
    node_layers = _compute_longest_paths(edges, max_layer_count)
    span_costs = {0: _INTRALAYER_EDGE_COST}
    for span in range(1, max_layer_count):
        span_costs[span] = span
        span_costs[-span] = span + _BACK_EDGE_COST
    incident_edges = defaultdict(list)
    for source, target, width in edges:
        if source != target:
            weight = round(10 * width)  # integer costs guarantee termination
            incident_edges[source].append((target, 1, weight))
            incident_edges[target].append((source, -1, weight))
    converged = False
    while not converged:
        converged = True
        for node, incident in incident_edges.items():
            costs = [0] * max_layer_count
            for neighbour, sign, weight in incident:
                for layer in range(max_layer_count):
                    costs[layer] += weight * span_costs[sign * (node_layers[neighbour] - layer)]
            if min(costs) < costs[node_layers[node]]:
                node_layers[node] = costs.index(min(costs))
                converged = False
    occupied_layers = sorted(set(node_layers.values()))
    return {node: occupied_layers.index(layer) for node, layer in node_layers.items()}


class _Neighbours(NamedTuple):
    left: dict[int, list[int]]
    right: dict[int, list[int]]
    intralayer: dict[int, list[int]]


def index_nodes(layers: Sequence[Sequence[int]]) -> dict[int, int]:
    """Return each node's index within its layer."""
    return {node: index for layer in layers for index, node in enumerate(layer)}


def _count_crossings(layers: list[list[int]], neighbours: _Neighbours) -> int:
    """Count the crossings. An intralayer edge counts once for each node between its ends."""
    indexes = index_nodes(layers)
    crossing_count = sum(
        max(indexes[other] - indexes[node] - 1, 0)
        for node, others in neighbours.intralayer.items()
        for other in others
    )
    for layer in layers[:-1]:
        ends = [end for node in layer for end in sorted(map(indexes.__getitem__, neighbours.right[node]))]
        crossing_count += sum(upper > lower for upper, lower in combinations(ends, 2))
    return crossing_count


def _sort_by_barycentre(layers: list[list[int]], neighbours: Mapping[int, list[int]]) -> None:
    """Sort each layer by its neighbours in the preceding one. A node without any keeps its index."""
    for fixed_layer, layer in pairwise(layers):
        indexes = index_nodes([fixed_layer])
        barycentres = {
            node: sum(map(indexes.__getitem__, neighbours[node])) / len(neighbours[node])
            for node in layer
            if neighbours[node]
        }
        sorted_nodes = iter(sorted(barycentres, key=barycentres.__getitem__))
        layer[:] = [next(sorted_nodes) if node in barycentres else node for node in layer]


def _sift_nodes(layers: list[list[int]], neighbours: _Neighbours) -> None:
    """Move each node in turn to the index in its layer at which it causes the fewest crossings."""
    for layer in layers:
        indexes = index_nodes(layers)
        # swap_costs[upper, lower] is the change in crossings when `upper` moves to just below `lower`.
        swap_costs = {}
        for upper, lower in combinations(layer, 2):
            cost = 0
            for side in (neighbours.left, neighbours.right):
                for upper_end in side[upper]:
                    for lower_end in side[lower]:
                        if upper_end != lower_end:
                            cost += 1 if indexes[upper_end] < indexes[lower_end] else -1
            swap_costs[upper, lower] = cost
            swap_costs[lower, upper] = -cost
        for node in layer.copy():
            old_index = layer.index(node)
            layer.remove(node)
            costs = [0]
            for other in layer:
                costs.append(costs[-1] + swap_costs[node, other])
            for other in neighbours.intralayer[node]:
                gap_index = layer.index(other) + 0.5
                costs = [cost + int(abs(index - gap_index)) for index, cost in enumerate(costs)]
            layer.insert(old_index if costs[old_index] == min(costs) else costs.index(min(costs)), node)


def _reduce_crossings(layers: list[list[int]], neighbours: _Neighbours) -> int:
    """Reorder `layers` in place by sweeps in alternate directions, and return the number of crossings."""
    min_count = _count_crossings(layers, neighbours)
    candidate = [layer.copy() for layer in layers]
    for sweep in range(_SWEEP_COUNT):
        if not min_count:
            break
        if sweep % 2:
            _sort_by_barycentre(candidate[::-1], neighbours.right)
        else:
            _sort_by_barycentre(candidate, neighbours.left)
        _sift_nodes(candidate, neighbours)
        crossing_count = _count_crossings(candidate, neighbours)
        if crossing_count < min_count:
            min_count = crossing_count
            layers[:] = [layer.copy() for layer in candidate]
        elif sweep >= 2:
            break
    return min_count


def _build_component(edges: Mapping[int, Edge], max_layer_count: int) -> LayeredGraph:
    node_layers = _assign_layers(list(edges.values()), max_layer_count)
    dummy_nodes = count(-1, -1)
    neighbours = _Neighbours(defaultdict(list), defaultdict(list), defaultdict(list))
    paths = {}
    for index, (source, target, _) in edges.items():
        step = 1 if node_layers[source] <= node_layers[target] else -1
        path = [source]
        for layer in range(node_layers[source] + step, node_layers[target], step):
            path.append(next(dummy_nodes))
            node_layers[path[-1]] = layer
        path.append(target)
        paths[index] = path
        if node_layers[source] != node_layers[target]:
            for left_node, right_node in pairwise(path[::step]):
                neighbours.right[left_node].append(right_node)
                neighbours.left[right_node].append(left_node)
        elif source != target:
            neighbours.intralayer[source].append(target)
            neighbours.intralayer[target].append(source)
    layers: list[list[int]] = [[] for _ in range(max(node_layers.values()) + 1)]
    for node, layer in node_layers.items():
        layers[layer].append(node)
    crossing_count = _reduce_crossings(layers, neighbours)
    return LayeredGraph(layers, paths, crossing_count)


def build_layered_graphs(edges: Sequence[Edge], max_layer_count: int) -> list[LayeredGraph]:
    """Return one graph per connected component. Cycle breaking favours earlier `edges`."""
    return [_build_component(component, max_layer_count) for component in _split_components(edges)]
