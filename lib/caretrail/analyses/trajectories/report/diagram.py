"""Draw clusters, as in Figures 1 to 3 of Giannoula et al., and surviving steps as networks of diseases.

All arguments are released values: this module applies no disclosure control.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from caretrail.codes.catalogue import Category
from caretrail.reporting.network import (
    ARROW_COLOUR,
    Arrow,
    LegendEntry,
    Network,
    NetworkFigure,
    Node,
    build_network,
)
from caretrail.reporting.svg import PALETTE, POOLED_COLOUR, Svg

_MAX_NODE_COUNT = 9
_MIN_UNPOOLED_SHARE = 0.08  # a code with this share of all occurrences is never pooled with its section
_TOP_ARROW_COUNT = 13
_EXAMPLE_COUNT = 3
_MIN_ARROW_WIDTH = 1.5
_MAX_ARROW_WIDTH = 6.0
_COLUMN_COUNT = 4
_MAX_COLUMN_COUNT = 6

_MAX_STEP_COUNT = 40
_MAX_NETWORK_HEIGHT = 1050  # with the legend, fits an A4 page
_MAX_CROSSING_COUNT = 20
# The classes are fixed, so that the networks of different strata are comparable.
_RATIO_BOUNDS = (1.5, 2, 4)
_RATIO_CLASSES = (
    LegendEntry("under 1.5", "#a9b8c9", 3),
    LegendEntry("1.5 to under 2", "#7189a6", 3),
    LegendEntry("2 to under 4", "#3d587c", 3),
    LegendEntry("4 or more", "#0b1526", 3),
)

_STEP_NOTE = "Each arrow is one step, from the earlier diagnosis to the later."
_CHAIN_NOTE = "Consecutive arrows need not form a trajectory that patients follow."
_UNSUPPORTED_COLOUR = "#c3cad2"

Steps = set[tuple[str, str]] | None
"""The exposures and outcomes of steps, or None if there was no adjustment."""


class DiagramTrajectory(NamedTuple):
    """`patients` and `years` are display text. `years` has the mean gap of each step, or is empty."""

    codes: Sequence[str]
    patients: str
    years: Sequence[str]


class NetworkStep(NamedTuple):
    exposure: str
    outcome: str
    events: int
    ratio: float
    tooltip: str


class _Legend(NamedTuple):
    """`codes` are those whose chapters are listed."""

    codes: list[str]
    notes: list[str]
    arrow_entries: list[LegendEntry]


def get_chapter_colour(chapter: int) -> str:
    return PALETTE[(chapter - 1) % len(PALETTE)]


def _build_node(disease: Category, href: str | None = None) -> Node:
    details = () if disease.code == disease.name else (f"({disease.code})",)
    return Node(disease.name, details, get_chapter_colour(disease.chapter), href)


def _add_legend(figure: NetworkFigure, legend: _Legend, diseases: Mapping[str, Category]) -> None:
    # A plain label is its own chapter, whose entry would only repeat its box.
    chapter_names = {
        disease.chapter: disease.chapter_name
        for disease in map(diseases.__getitem__, legend.codes)
        if disease.chapter_name != disease.name
    }
    entries = [
        LegendEntry(name, get_chapter_colour(number)) for number, name in sorted(chapter_names.items())
    ]
    figure.add_separator()
    figure.add_text(" ".join(legend.notes))
    figure.add_legend(legend.arrow_entries)
    if entries:
        figure.add_legend([LegendEntry("Chapter:"), *entries])


def _scale_width(value: int, max_value: int) -> float:
    return _MIN_ARROW_WIDTH + (_MAX_ARROW_WIDTH - _MIN_ARROW_WIDTH) * value / max(max_value, 1)


def _build_width_legend(title: str, values: Sequence[int], max_value: int) -> list[LegendEntry]:
    samples = [
        LegendEntry(f"{value:,}", ARROW_COLOUR, _scale_width(value, max_value))
        for value in sorted({min(values), max(values)})
    ]
    return [LegendEntry(title), *samples]


def _assign_nodes(code_counts: Counter[str], diseases: Mapping[str, Category]) -> dict[str, Node]:
    """Map each code to a node. Above `_MAX_NODE_COUNT`, pool rare codes by section, then the rarest nodes."""
    min_count = _MIN_UNPOOLED_SHARE * code_counts.total() if len(code_counts) > _MAX_NODE_COUNT else 0
    section_sizes = Counter(diseases[code].section for code in code_counts)
    pool_sizes = Counter(diseases[code].section for code, count in code_counts.items() if count < min_count)
    nodes = {}
    node_sizes: Counter[Node] = Counter()
    for code, count in code_counts.items():
        disease = diseases[code]
        pool_size = pool_sizes[disease.section]
        if count >= min_count or pool_size < 2:
            nodes[code] = _build_node(disease)
        else:
            noun = "others" if pool_size < section_sizes[disease.section] else "codes"
            detail = f"({pool_size} {noun} in {disease.section.replace('-', '–')})"
            nodes[code] = Node(disease.section_name, (detail,), get_chapter_colour(disease.chapter))
        node_sizes[nodes[code]] += count
    if len(node_sizes) > _MAX_NODE_COUNT:
        largest_nodes = {node for node, _ in node_sizes.most_common(_MAX_NODE_COUNT - 1)}
        other_codes = [code for code in code_counts if nodes[code] not in largest_nodes]
        other_node = Node("Other diseases", (f"({len(other_codes):,} codes)",), POOLED_COLOUR)
        nodes |= dict.fromkeys(other_codes, other_node)
    return nodes


def _select_edges(
    edge_counts: Counter[tuple[Node, Node]], surviving_edges: set[tuple[Node, Node]]
) -> dict[tuple[Node, Node], int]:
    """Select the surviving and then the most frequent edges, and the first between each node and another."""
    selected_edges = {}
    connected_nodes: set[Node] = set()
    ranked_edges = sorted(edge_counts.most_common(), key=lambda item: item[0] not in surviving_edges)
    for rank, (edge, count) in enumerate(ranked_edges):
        if rank < _TOP_ARROW_COUNT or not connected_nodes.issuperset(edge):
            selected_edges[edge] = count
            if edge[0] != edge[1]:
                connected_nodes.update(edge)
    return selected_edges


def _add_cluster_network(
    figure: NetworkFigure,
    paths: Sequence[Sequence[str]],
    diseases: Mapping[str, Category],
    surviving_steps: Steps,
) -> _Legend:
    """Add the network of `paths`, and return its legend."""
    nodes = _assign_nodes(Counter(chain.from_iterable(paths)), diseases)
    # A pooled node or edge can recur in one trajectory, which must count once.
    node_counts: Counter[Node] = Counter()
    edge_counts: Counter[tuple[Node, Node]] = Counter()
    for node_path, count in Counter(tuple(map(nodes.__getitem__, path)) for path in paths).items():
        for node in dict.fromkeys(node_path):
            node_counts[node] += count
        for edge in dict.fromkeys(pairwise(node_path)):
            edge_counts[edge] += count
    labelled_nodes = {
        node: node._replace(details=(*node.details, f"in {count:,} of {len(paths):,} trajectories"))
        for node, count in node_counts.items()
    }
    steps = set(chain.from_iterable(map(pairwise, paths)))
    surviving_edges = {
        (nodes[source], nodes[target]) for source, target in steps & (surviving_steps or set())
    }
    edges = _select_edges(edge_counts, surviving_edges)
    max_count = max(*edges.values(), 5)  # keeps an arrow for one or two trajectories thin
    arrows = [
        Arrow(labelled_nodes[source], labelled_nodes[target], _scale_width(count, max_count))
        for (source, target), count in edges.items()
    ]
    if surviving_steps is not None:
        arrows = [
            arrow if edge in surviving_edges else arrow._replace(colour=_UNSUPPORTED_COLOUR)
            for edge, arrow in zip(edges, arrows, strict=True)
        ]
    column_count = min(max(_COLUMN_COUNT, *map(len, paths)), _MAX_COLUMN_COUNT)
    network = build_network(arrows, column_count)
    figure.add_network(network)

    notes = [_STEP_NOTE, _CHAIN_NOTE, *network.get_notes()]
    if surviving_steps is not None:
        notes.append("A dark arrow has a step that survives adjustment. A pale one may be due to chance.")
    if len(node_counts) < len(nodes):
        notes.append("A box of several codes pools rarer diseases.")
    if any(source == target for source, target in edges):
        notes.append("A loop is a step within its box.")
    if len(edges) < len(edge_counts):
        omitted_count = sum((nodes[source], nodes[target]) not in edges for source, target in steps)
        notes.append(f"The arrows omit {omitted_count:,} of the {len(steps):,} distinct steps.")
    codes = [code for code, node in nodes.items() if node.colour != POOLED_COLOUR]
    return _Legend(
        codes, notes, _build_width_legend("Trajectories with the step:", [*edges.values()], max_count)
    )


def _select_examples(trajectories: Sequence[DiagramTrajectory]) -> list[DiagramTrajectory]:
    """Select the first trajectory of each length, then the first other ones. Keep their order."""
    first_indexes: dict[int, int] = {}
    for index, trajectory in enumerate(trajectories):
        first_indexes.setdefault(len(trajectory.codes), index)
    indexes = list(dict.fromkeys(chain(first_indexes.values(), range(len(trajectories))[:_EXAMPLE_COUNT])))
    return [trajectories[index] for index in sorted(indexes[:_EXAMPLE_COUNT])]


def _add_chain(
    figure: NetworkFigure, trajectory: DiagramTrajectory, diseases: Mapping[str, Category], column_count: int
) -> None:
    nodes = [_build_node(diseases[code]) for code in trajectory.codes]
    figure.add_chain(nodes, [f"{years} y" for years in trajectory.years], column_count)


def draw_cluster_diagram(
    trajectories: Sequence[DiagramTrajectory],
    diseases: Mapping[str, Category],
    *,
    with_examples: bool,
    surviving_steps: Steps = None,
) -> Svg:
    """Draw the steps of `trajectories`, which are ordered most important first.

    `with_examples` adds up to three of them in full, with their gaps and patients. Given `surviving_steps`,
    the network's other steps are pale.
    """
    figure = NetworkFigure()
    first = trajectories[0]
    examples = _select_examples(trajectories) if with_examples else []
    if len(trajectories) == 1:
        # The network of one trajectory would repeat its example.
        legend = _Legend(list(first.codes), [_STEP_NOTE], [])
        if not examples:
            _add_chain(figure, first._replace(years=()), diseases, len(first.codes))
    else:
        legend = _add_cluster_network(
            figure, [trajectory.codes for trajectory in trajectories], diseases, surviving_steps
        )
        if examples:
            figure.add_separator()
    title = "Example trajectory" if len(trajectories) > 1 else "The only trajectory"
    for example in examples:
        figure.add_text(f"{title}: {example.patients} patients")
        _add_chain(figure, example, diseases, max(len(other.codes) for other in examples))
        legend.codes.extend(example.codes)
    if any(example.years for example in examples):
        legend.notes.append("Mean gaps are in years (y).")
    _add_legend(figure, legend, diseases)
    names = ", then ".join(diseases[code].name for code in first.codes)
    return figure.render_svg(f"Diagram of a cluster whose first trajectory is {names}")


def _build_legible_network(steps: Sequence[NetworkStep], nodes: Mapping[str, Node]) -> Network:
    """Lay out the longest prefix of `steps` that is within the limits on height and crossings."""
    for step_count in range(len(steps), 0, -1):
        max_events = max(step.events for step in steps[:step_count])
        arrows = [
            Arrow(
                nodes[step.exposure],
                nodes[step.outcome],
                _scale_width(step.events, max_events),
                _RATIO_CLASSES[bisect_right(_RATIO_BOUNDS, step.ratio)].colour,
                step.tooltip,
            )
            for step in steps[:step_count]
        ]
        network = build_network(arrows, _COLUMN_COUNT)
        layout = network.layout
        if layout.height <= _MAX_NETWORK_HEIGHT and layout.crossing_count <= _MAX_CROSSING_COUNT:
            break
    return network


def draw_step_network(
    steps: Sequence[NetworkStep], diseases: Mapping[str, Category], link: Callable[[str], str] | None = None
) -> Svg:
    """Draw as many of the first `steps` as stay legible. `link` returns the href of a code's node."""
    candidates = steps[:_MAX_STEP_COUNT]
    nodes = {
        code: _build_node(diseases[code], link(code) if link else None)
        for step in candidates
        for code in (step.exposure, step.outcome)
    }
    network = _build_legible_network(candidates, nodes)
    drawn_steps = steps[: len(network.arrows)]
    if len(drawn_steps) < len(steps):
        extent = f"the first {len(drawn_steps)} of {len(steps):,} steps"
    else:
        extent = f"all {len(steps)} steps" if len(steps) > 1 else "the only step"
    events = [step.events for step in drawn_steps]
    legend = _Legend(
        [code for step in drawn_steps for code in (step.exposure, step.outcome)],
        [f"The network shows {extent}.", _STEP_NOTE, _CHAIN_NOTE, *network.get_notes()],
        [
            *_build_width_legend("Events:", events, max(events)),
            LegendEntry("Adjusted ratio:"),
            *_RATIO_CLASSES,
        ],
    )
    figure = NetworkFigure()
    figure.add_network(network)
    _add_legend(figure, legend, diseases)
    return figure.render_svg(f"Network of diseases with {extent}")
