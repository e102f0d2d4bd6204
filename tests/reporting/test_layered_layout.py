import random
from itertools import combinations, pairwise

import pytest

from caretrail.reporting.layered_graph import Edge, build_layered_graphs
from caretrail.reporting.layered_layout import compute_layout
from caretrail.reporting.network import Arrow, NetworkFigure, Node, build_network
from caretrail.reporting.text_layout import measure_text, wrap_text
from tests.reporting.network_geometry import assert_no_overlaps, parse_network


def generate_edges(seed):
    """Return a random graph with cycles, loops, reciprocal pairs and several components."""
    rng = random.Random(seed)
    node_count = rng.randint(1, 24)
    pairs = [(rng.randrange(node_count), rng.randrange(node_count)) for _ in range(rng.randint(1, 30))]
    pairs += [pair[::-1] for pair in pairs if rng.random() < 0.3]
    return [Edge(*pair, rng.uniform(1, 6)) for pair in dict.fromkeys(pairs)]


def draw_edges(edges, max_column_count):
    nodes = [Node(f"{index}" + " word" * (index % 7), (), "#5b93d6") for index in range(24)]
    figure = NetworkFigure()
    arrows = [Arrow(nodes[source], nodes[target], width) for source, target, width in edges]
    figure.add_network(build_network(arrows, max_column_count))
    return figure.render_svg("Network")


def lay_out_pairs(pairs):
    return compute_layout([Edge(*pair, 2) for pair in pairs], 1000, 4, lambda node, width: 40)


@pytest.mark.parametrize("seed", range(60))
def test_arrows_join_their_endpoints_and_clear_all_other_boxes(seed):
    edges = generate_edges(seed)
    svg = draw_edges(edges, max_column_count=2 + seed % 5)
    assert_no_overlaps(svg)
    _, arrows = parse_network(svg)
    actual = [(int(arrow.source.split()[0]), int(arrow.target.split()[0])) for arrow in arrows]
    assert sorted(actual) == sorted(edge[:2] for edge in edges)


def test_exactly_the_arrows_that_point_left_are_dashed():
    for seed in range(10):
        boxes, arrows = parse_network(draw_edges(generate_edges(seed), 4))
        box_x = {box.text: box.top_left[0] for box in boxes}
        for arrow in arrows:
            assert ("stroke-dasharray" in arrow.attributes) == (box_x[arrow.target] < box_x[arrow.source])


def test_crossing_count_matches_a_naive_count():
    for seed in range(60):
        for graph in build_layered_graphs(generate_edges(seed), 4):
            positions = {node: (x, y) for x, layer in enumerate(graph.layers) for y, node in enumerate(layer)}
            links = [link for path in graph.paths.values() for link in pairwise(path)]
            segments = [sorted(positions[node] for node in link) for link in links]
            assert all(end[0] - start[0] <= 1 for start, end in segments)
            expected = sum(max(end[1] - start[1] - 1, 0) for start, end in segments if start[0] == end[0])
            for (a, b), (c, d) in combinations(segments, 2):
                expected += a[0] == c[0] < b[0] == d[0] and (a[1] - c[1]) * (b[1] - d[1]) < 0
            assert graph.crossing_count == expected


def test_shuffled_tree_points_right_without_crossings():
    pairs = [((child - 1) // 2, child) for child in range(1, 15)]
    for seed in range(20):
        random.Random(seed).shuffle(pairs)
        layout = lay_out_pairs(pairs)
        assert layout.crossing_count == 0
        assert all(layout.boxes[source].x < layout.boxes[target].x for source, target in pairs)


def test_cycle_is_broken_at_its_last_edge():
    boxes = lay_out_pairs([(0, 1), (1, 2), (2, 0)]).boxes
    assert boxes[0].x < boxes[1].x < boxes[2].x


def test_chain_is_straight():
    assert len({box.y for box in lay_out_pairs([(0, 1), (1, 2), (2, 3)]).boxes.values()}) == 1


def test_small_components_share_rows():
    boxes = lay_out_pairs([(node, node + 1) for node in range(0, 12, 2)]).boxes.values()
    assert (len({box.y for box in boxes}), len({box.x for box in boxes})) == (3, 4)


def test_wrapped_text_fits_and_loses_only_a_marked_suffix():
    rng = random.Random(0)
    for _ in range(300):
        text = "".join(rng.choices("aiW心é  ", k=rng.randint(0, 60)))
        max_width = rng.randint(40, 200)
        lines = wrap_text(text, max_width, 14, 3)
        assert len(lines) <= 3
        assert all(measure_text(line, 14) <= max_width + 1e-9 for line in lines)
        actual = "".join(lines).replace(" ", "")
        expected = text.replace(" ", "")
        assert actual == expected or (actual.endswith("…") and expected.startswith(actual[:-1]))
