from xml.etree import ElementTree

import pytest

from caretrail.reporting.sankey import SankeyNode, render_sankey


def test_node_is_as_tall_as_its_rounded_links():
    node = SankeyNode("", "10 patients", 10, "#111111")
    columns = {"A": {1: node._replace(patient_count=25)}, "B": dict.fromkeys([1, 2, 3], node)}
    svg = render_sankey(columns, {(0, 1, target): 10 for target in (1, 2, 3)}, {}, "Test", 300)
    boxes = ElementTree.fromstring(svg).findall(".//{*}rect[@fill='#111111']")
    source_height, *target_heights = (float(box.get("height")) for box in boxes)
    assert source_height == pytest.approx(sum(target_heights), abs=0.2)
