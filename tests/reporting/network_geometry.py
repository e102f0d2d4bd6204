"""Read the boxes and arrows back from a network's SVG, without using the product's geometry."""

import re
from itertools import combinations
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

SVG = "{http://www.w3.org/2000/svg}"
_T = np.linspace(0, 1, 60)[:, None]


class DrawnBox(NamedTuple):
    text: str
    top_left: np.ndarray
    bottom_right: np.ndarray

    def measure_distance(self, points):
        """Return the Chebyshev distance to the nearest of `points`, which is negative inside the box."""
        return np.maximum(self.top_left - points, points - self.bottom_right).max(axis=-1).min()


class DrawnArrow(NamedTuple):
    source: str
    target: str
    points: np.ndarray
    head: np.ndarray
    attributes: dict


def _parse_numbers(text):
    return np.array(re.findall(r"-?[\d.]+", text), float)


def _sample_path(path):
    samples = []
    for command, arguments in re.findall(r"([A-Za-z])([^A-Za-z]*)", path):
        numbers = _parse_numbers(arguments)
        if command == "M":
            samples.append(numbers[None])
            continue
        start = samples[-1][-1]
        if command == "H":
            samples.append(start + _T * [numbers[0] - start[0], 0])
        else:
            assert command == "C"
            first, second, end = numbers.reshape(3, 2)
            u = 1 - _T
            samples.append(u**3 * start + 3 * u**2 * _T * first + 3 * u * _T**2 * second + _T**3 * end)
    return np.concatenate(samples)


def _find_box(boxes, point):
    (box,) = [box for box in boxes if box.measure_distance(point) <= 1]
    return box.text


def parse_network(svg):
    """Return the boxes and arrows of the first drawing. An arrow's ends are the boxes that it touches."""
    drawing = ElementTree.fromstring(svg).find(f".//{SVG}g[@text-anchor]")
    boxes = []
    for group in drawing.findall(f".//{SVG}rect/.."):
        x, y, width, height = (
            float(group.find(f"{SVG}rect").get(name)) for name in "x y width height".split()
        )
        top_left = _parse_numbers(group.get("transform")) + np.array([x, y])
        text = " ".join(line.text for line in group.iter(f"{SVG}text"))
        boxes.append(DrawnBox(text, top_left, top_left + np.array([width, height])))
    arrows = []
    for path, polygon in zip(drawing.iter(f"{SVG}path"), drawing.iter(f"{SVG}polygon"), strict=True):
        points = _sample_path(path.get("d"))
        head = _parse_numbers(polygon.get("points")).reshape(3, 2)
        assert np.abs(points[-1] - (head[0] + head[2]) / 2).max() <= 1
        arrows.append(
            DrawnArrow(_find_box(boxes, points[0]), _find_box(boxes, head[1]), points, head, path.attrib)
        )
    return boxes, arrows


def assert_no_overlaps(svg):
    """Assert that boxes and arrowheads are disjoint, arrows clear every box, and all are in view."""
    boxes, arrows = parse_network(svg)
    size = _parse_numbers(ElementTree.fromstring(svg).get("viewBox"))[2:]
    heads = [DrawnBox("head", arrow.head.min(axis=0), arrow.head.max(axis=0)) for arrow in arrows]
    for first, second in combinations(boxes + heads, 2):
        assert max(*(first.top_left - second.bottom_right), *(second.top_left - first.bottom_right)) > 0
    for box in boxes:
        assert (box.top_left >= 0).all()
        assert (box.bottom_right < size).all()
    for arrow in arrows:
        assert ((arrow.points >= 0) & (arrow.points < size)).all()
        for box in boxes:
            clearance = 0 if box.text == arrow.source else float(arrow.attributes["stroke-width"]) / 2 + 4
            assert box.measure_distance(arrow.points) >= clearance - 1e-9
