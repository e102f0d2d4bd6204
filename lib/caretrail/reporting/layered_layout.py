"""The geometry of a left-to-right layered drawing of a directed graph. Lengths are in pixels.

Layers are columns of boxes. An edge bends only in the gaps between columns, and crosses a column only
horizontally, in the space reserved by its dummy node. Therefore no edge intersects a box.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from caretrail.reporting.layered_graph import Edge, LayeredGraph, build_layered_graphs, index_nodes

ARROWHEAD_LENGTH = 11
_MAX_BOX_WIDTH = 220
_MAX_GAP_WIDTH = 170
_BOX_SPACING = 14
_DUMMY_SPACING = 8
_COMPONENT_SPACING = 22
_PORT_SPACING = 3
_ALIGNMENT_SWEEP_COUNT = 3
_DUMMY_WEIGHT = 4  # keeps long edges straight
_LEFT = -1
_RIGHT = 1


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Curve(NamedTuple):
    """A cubic Bézier curve whose control points are (`control_x`, `start_y`) and (`control_x`, `end_y`)."""

    start_x: int
    start_y: int
    control_x: int
    end_x: int
    end_y: int


class Layout(NamedTuple):
    """`routes` has the curves of each edge. Horizontal lines join them to each other and to the boxes.

    A route starts and ends `ARROWHEAD_LENGTH` from its boxes.
    """

    boxes: dict[int, Box]
    routes: list[list[Curve]]
    height: int
    crossing_count: int


class Grid(NamedTuple):
    left: int
    box_width: int
    gap_width: int

    def get_column_x(self, column: int) -> int:
        return self.left + column * (self.box_width + self.gap_width)


class _Port(NamedTuple):
    """An end of a segment. `side` is `_LEFT` or `_RIGHT`, and `offset` is from the node's centre."""

    node: int
    layer: int
    side: int
    offset: int


class _Segment(NamedTuple):
    """The part of an edge within one gap."""

    edge_index: int
    start: _Port
    end: _Port


def get_arrowhead_width(stroke_width: float) -> int:
    return 2 * math.ceil(stroke_width / 2 + 3.5)


def build_grid(width: int, column_count: int, gap_ratio: float) -> Grid:
    """Centre the columns in `width`. A gap is `gap_ratio` times as wide as a box, up to their maxima."""
    gap_count = column_count - 1
    box_width = min(int(width / (column_count + gap_ratio * gap_count)), _MAX_BOX_WIDTH)
    gap_width = min((width - column_count * box_width) // gap_count, _MAX_GAP_WIDTH)
    return Grid((width - column_count * box_width - gap_count * gap_width) // 2, box_width, gap_width)


def _assign_ports(graph: LayeredGraph, edges: Sequence[Edge]) -> tuple[list[_Segment], dict[int, int]]:
    """Give each segment its own ports. Return the segments, and the height that each node's ports need."""
    indexes = index_nodes(graph.layers)
    node_layers = {node: index for index, layer in enumerate(graph.layers) for node in layer}
    links = [(edge_index, *link) for edge_index, path in graph.paths.items() for link in pairwise(path)]
    sort_keys = defaultdict(list)
    for link_index, (_, start, end) in enumerate(links):
        for end_index, (node, other) in enumerate(((start, end), (end, start))):
            if side := node_layers[other] - node_layers[node]:
                key = (0, indexes[other], link_index)
            else:
                # Intralayer edges take the outermost ports, in the order that nests their arcs.
                side = _LEFT if 0 < node_layers[node] == len(graph.layers) - 1 else _RIGHT
                direction = 1 if indexes[other] > indexes[node] else -1
                key = (direction, -indexes[other], direction * link_index)
            sort_keys[node, side].append((key, link_index, end_index))
    ports = {}
    heights: dict[int, int] = defaultdict(int)
    for (node, side), keys in sort_keys.items():
        keys.sort()
        widths = [edges[links[link_index][0]].width for _, link_index, _ in keys]
        sizes = [get_arrowhead_width(width) + _PORT_SPACING for width in widths]
        heights[node] = max(heights[node], sum(sizes) + 4 if node >= 0 else math.ceil(widths[0]))
        top = -sum(sizes) / 2
        for (_, link_index, end_index), size in zip(keys, sizes, strict=True):
            ports[link_index, end_index] = _Port(node, node_layers[node], side, math.floor(top + size / 2))
            top += size
    return [_Segment(link[0], ports[index, 0], ports[index, 1]) for index, link in enumerate(links)], heights


def _fit_isotonic(values: list[float], weights: list[float]) -> list[float]:
    """Return the non-decreasing weighted least-squares fit, by pooling adjacent violators."""
    blocks: list[tuple[float, float, int]] = []
    for mean, weight in zip(values, weights, strict=True):
        size = 1
        while blocks and blocks[-1][0] > mean:
            block_mean, block_weight, block_size = blocks.pop()
            mean = (mean * weight + block_mean * block_weight) / (weight + block_weight)
            weight += block_weight
            size += block_size
        blocks.append((mean, weight, size))
    return [mean for mean, _, size in blocks for _ in range(size)]


def _align_nodes(
    layers: list[list[int]], segments: list[_Segment], heights: dict[int, int]
) -> dict[int, int]:
    """Return the y of each node's centre, minimizing the squared vertical extents of the segments.

    Less its offset in a tightly packed layer, y must be non-decreasing, which is isotonic regression.
    """
    packed_offsets: dict[int, float] = {}
    centres: dict[int, float] = {}
    for layer in layers:
        packed_offsets[layer[0]] = 0
        for upper, lower in pairwise(layer):
            spacing = _BOX_SPACING if min(upper, lower) >= 0 else _DUMMY_SPACING
            packed_offsets[lower] = packed_offsets[upper] + (heights[upper] + heights[lower]) / 2 + spacing
        centres |= {node: packed_offsets[node] - packed_offsets[layer[-1]] / 2 for node in layer}
    neighbours = defaultdict(list)
    for _, start, end in segments:
        weight = _DUMMY_WEIGHT if max(start.node, end.node) < 0 else 1
        neighbours[start.node].append((end.node, end.offset - start.offset, weight))
        neighbours[end.node].append((start.node, start.offset - end.offset, weight))
    for layer in (layers[1:] + layers[-2::-1]) * _ALIGNMENT_SWEEP_COUNT:
        targets = []
        weights = []
        for node in layer:
            weighted_sum = total_weight = 0.0
            for neighbour, offset, weight in neighbours[node]:
                weighted_sum += weight * (centres[neighbour] + offset)
                total_weight += weight
            targets.append(weighted_sum / total_weight - packed_offsets[node])
            weights.append(total_weight)
        for node, shift in zip(layer, _fit_isotonic(targets, weights), strict=True):
            centres[node] = shift + packed_offsets[node]
    top = min(centres[layer[0]] - heights[layer[0]] // 2 for layer in layers)
    return {node: round(centre - top) for node, centre in centres.items()}


def _route_segments(segments: list[_Segment], centres: dict[int, int], grid: Grid) -> list[Curve]:
    """Return a curve per segment. Those of one gap and slope bend at different x, so that they stay apart."""
    curves = []
    bundles = defaultdict(list)
    arcs = defaultdict(list)
    for index, (_, *ports) in enumerate(segments):
        start_x, end_x = (
            grid.get_column_x(port.layer)
            + (port.side == _RIGHT) * grid.box_width
            + port.side * ARROWHEAD_LENGTH
            for port in ports
        )
        start_y, end_y = (centres[port.node] + port.offset for port in ports)
        control_x = (start_x + end_x) // 2
        if start_x == end_x:
            arcs[start_x, ports[0].side].append((abs(end_y - start_y), index))
        elif abs(end_y - start_y) > _BOX_SPACING:
            slope = 1 if (end_y > start_y) == (end_x > start_x) else -1
            bundles[control_x, slope].append((start_y + end_y, index))
        curves.append(Curve(start_x, start_y, control_x, end_x, end_y))
    free_width = grid.gap_width - 2 * ARROWHEAD_LENGTH
    for (x, side), bundle in arcs.items():
        for rank, (height, index) in enumerate(sorted(bundle), 1):
            arc_width = min(height // 8 + 14 * rank, math.ceil(free_width * rank / len(bundle)))
            curves[index] = curves[index]._replace(control_x=x + side * arc_width)
    for (middle_x, slope), bundle in bundles.items():
        step = min(0.8 * free_width / len(bundle), 14)
        for rank, (_, index) in enumerate(sorted(bundle)):
            shift = slope * step * ((len(bundle) - 1) / 2 - rank)
            curves[index] = curves[index]._replace(control_x=middle_x + round(shift))
    return curves


def compute_layout(
    edges: Sequence[Edge], width: int, max_column_count: int, measure_height: Callable[[int, int], int]
) -> Layout:
    """Lay out `edges`, most important first, in 2 to `max_column_count` columns.

    `measure_height(node, box_width)` returns the minimum height of a node's box. Connected components
    are packed widest first, each against the side where it is nearer the top.
    """
    graphs = build_layered_graphs(edges, max_column_count)
    graphs.sort(key=lambda graph: -len(graph.layers))
    spans = [max(len(graph.layers), 2) for graph in graphs]  # a loop needs the gap on its right
    column_count = min(sum(spans), max_column_count)
    grid = build_grid(width, column_count, gap_ratio=0.6 if column_count < 5 else 0.45)
    column_tops = [0] * column_count
    boxes = {}
    routes: list[list[Curve]] = [[] for _ in edges]
    for graph, span in zip(graphs, spans, strict=True):
        segments, heights = _assign_ports(graph, edges)
        for node, port_height in heights.items():
            if node >= 0:
                heights[node] = max(port_height, measure_height(node, grid.box_width))
        top, first_column = min(
            (max(column_tops[column : column + span]), column) for column in (0, column_count - span)
        )
        centres = {node: top + y for node, y in _align_nodes(graph.layers, segments, heights).items()}
        for column, layer in enumerate(graph.layers, first_column):
            for node in layer:
                y = centres[node] - heights[node] // 2
                column_tops[column] = y + heights[node] + _COMPONENT_SPACING
                if node >= 0:
                    boxes[node] = Box(grid.get_column_x(column), y, grid.box_width, heights[node])
        curves = _route_segments(segments, centres, grid._replace(left=grid.get_column_x(first_column)))
        for segment, curve in zip(segments, curves, strict=True):
            routes[segment.edge_index].append(curve)
    crossing_count = sum(graph.crossing_count for graph in graphs)
    return Layout(boxes, routes, max(column_tops) - _COMPONENT_SPACING, crossing_count)
