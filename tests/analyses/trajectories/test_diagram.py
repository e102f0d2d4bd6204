import random
import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from caretrail.analyses.trajectories.report.diagram import (
    DiagramTrajectory,
    NetworkStep,
    draw_cluster_diagram,
    draw_step_network,
    get_chapter_colour,
)
from caretrail.codes.catalogue import Category
from tests.reporting.network_geometry import SVG, assert_no_overlaps, parse_network

UNUSUAL_NAMES = [
    "<script>alert('&')</script>\x00\"",
    "Chronic obstructive pulmonary disease with acute lower respiratory infection " * 3,
    "W" * 90,
    "慢性閉塞性肺疾患および急性下気道感染症" * 4,
    "Хроническая ишемическая болезнь ШИРОЧАЙШЕЙ МЫШЦЫ",
    "Ισχαιμική καρδιοπάθεια",
    "مرض القلب الإقفاري المزمن مع قصور القلب",
    "Œdème aigu, Hjärtsvikt, Ødem",
]


def build_diseases(names):
    """Return codes C0, C1, ..., with four to a section and eight to a chapter."""
    return {
        f"C{index}": Category(
            f"C{index}",
            name,
            f"S{index // 4}",
            f"Section {index // 4}",
            index // 8 + 1,
            f"Chapter {index // 8}",
            0,
        )
        for index, name in enumerate(names)
    }


DISEASES = build_diseases(["Disease"] * 100)


def build_trajectories(*paths):
    return [
        DiagramTrajectory([f"C{index}" for index in path], "25", [f"{index}.5" for index in path[1:]])
        for path in paths
    ]


def generate_cluster(seed, code_count):
    rng = random.Random(seed)
    paths = [rng.sample(range(code_count), rng.randint(2, 7)) for _ in range(rng.choice([2, 3, 10, 200]))]
    return build_trajectories(*paths)


def generate_steps(seed, code_count, step_count):
    rng = random.Random(seed)
    pairs = dict.fromkeys(tuple(rng.sample(range(code_count), 2)) for _ in range(step_count))
    return [
        NetworkStep(f"C{a}", f"C{b}", rng.randint(10, 900), rng.uniform(1, 6), "Tooltip") for a, b in pairs
    ]


def get_text(svg):
    return " ".join(element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text"))


def get_arrows_by_codes(svg):
    _, arrows = parse_network(svg)
    return {tuple(re.findall(r"\((C\d+)\)", arrow.source + arrow.target)): arrow for arrow in arrows}


def test_box_counts_the_trajectories_that_contain_its_disease():
    svg = draw_cluster_diagram(build_trajectories([0, 8], [1, 8], [0, 1, 8]), DISEASES, with_examples=False)
    boxes, _ = parse_network(svg)
    assert {box.text for box in boxes} == {
        "Disease (C0) in 2 of 3 trajectories",
        "Disease (C1) in 2 of 3 trajectories",
        "Disease (C8) in 3 of 3 trajectories",
    }
    widths = {
        codes: float(arrow.attributes["stroke-width"]) for codes, arrow in get_arrows_by_codes(svg).items()
    }
    assert widths["C1", "C8"] > widths["C0", "C8"] == widths["C0", "C1"]
    assert "Each arrow is one step" in get_text(svg)
    assert "omit" not in get_text(svg)
    assert re.findall(r"Chapter \d+", get_text(svg)) == ["Chapter 0", "Chapter 1"]
    assert svg.count(get_chapter_colour(2)) == 2  # the box and its legend entry


def test_pooled_box_counts_each_trajectory_once():
    paths = [[0, index, index + 1] for index in (4, 6, 8, 10, 12, 14)]
    svg = draw_cluster_diagram(build_trajectories(*paths), DISEASES, with_examples=False)
    boxes, arrows = parse_network(svg)
    assert "Section 1 (4 codes in S1) in 2 of 6 trajectories" in {box.text for box in boxes}
    assert sum(arrow.source == arrow.target for arrow in arrows) == 3
    assert "A loop is a step within its box." in get_text(svg)


@pytest.mark.parametrize("seed", range(12))
def test_every_step_is_drawn_or_counted_as_omitted(seed):
    trajectories = generate_cluster(seed, code_count=9)
    svg = draw_cluster_diagram(trajectories, DISEASES, with_examples=False)
    steps = {step for trajectory in trajectories for step in pairwise(trajectory.codes)}
    drawn_steps = set(get_arrows_by_codes(svg))
    assert drawn_steps <= steps
    assert set().union(*drawn_steps) == set().union(*steps)
    expected = [(str(len(steps - drawn_steps)), str(len(steps)))] if drawn_steps < steps else []
    assert re.findall(r"omit (\d+) of the (\d+) distinct steps", get_text(svg)) == expected


@pytest.mark.parametrize("seed", range(12))
def test_pooled_cluster_has_no_overlaps_and_no_ids(seed):
    svg = draw_cluster_diagram(generate_cluster(seed, code_count=60), DISEASES, with_examples=True)
    assert_no_overlaps(svg)
    assert len(parse_network(svg)[0]) <= 9
    assert " id=" not in svg


def test_examples_cover_each_length_and_show_gaps_and_patients():
    trajectories = build_trajectories([0, 1], [0, 2], [0, 3], [0, 4, 5])
    text = get_text(draw_cluster_diagram(trajectories, DISEASES, with_examples=True))
    assert re.findall(r"(\S+) y\b", text) == ["1.5", "2.5", "4.5", "5.5"]
    assert text.count("25 patients") == 3
    assert "25 patients" not in get_text(draw_cluster_diagram(trajectories, DISEASES, with_examples=False))


def test_single_long_trajectory_continues_on_another_row():
    text = get_text(draw_cluster_diagram(build_trajectories(range(8)), DISEASES, with_examples=True))
    assert re.findall(r"\(C(\d)\)", text) == list("012345567")
    assert re.findall(r"(\d)\.5 y", text) == list("1234567")


@pytest.mark.parametrize("with_examples", [False, True])
def test_trajectory_without_gaps_shows_none(with_examples):
    svg = draw_cluster_diagram(
        [DiagramTrajectory(["C0", "C1"], "10", [])], DISEASES, with_examples=with_examples
    )
    assert list(get_arrows_by_codes(svg)) == [("C0", "C1")]
    assert "gap" not in get_text(svg)


def test_plain_labels_appear_once():
    labels = {
        name: Category(name, name, name, name, index, name, 0)
        for index, name in enumerate(["Flu", "Gout"], 1)
    }
    text = get_text(
        draw_cluster_diagram([DiagramTrajectory(list(labels), "10", [])], labels, with_examples=False)
    )
    assert (text.count("Flu"), text.count("Gout"), text.count("Chapter")) == (1, 1, 0)


@pytest.mark.parametrize("code_count", [8, 25, 100])
def test_network_draws_the_first_steps_and_says_how_many(code_count):
    steps = generate_steps(code_count, code_count, step_count=2000)
    svg = draw_step_network(steps, DISEASES)
    assert_no_overlaps(svg)
    drawn_steps = set(get_arrows_by_codes(svg))
    assert 15 <= len(drawn_steps) <= 40
    assert drawn_steps == {step[:2] for step in steps[: len(drawn_steps)]}
    assert f"the first {len(drawn_steps)} of {len(steps):,} steps" in get_text(svg)


def test_width_shows_events_and_darkness_shows_the_ratio():
    values = [(0, 1.49), (10, 1.5), (500, 2.0), (1000, 40.0)]
    steps = [NetworkStep("C0", f"C{index}", *value, "a < b") for index, value in enumerate(values, 1)]
    svg = draw_step_network(steps, DISEASES)
    styles = [get_arrows_by_codes(svg)[step[:2]].attributes for step in steps]
    widths = [float(style["stroke-width"]) for style in styles]
    brightness = [sum(bytes.fromhex(style["stroke"][1:])) for style in styles]
    assert widths[0] <= widths[1] < widths[2] < widths[3]
    assert brightness[0] > brightness[1] > brightness[2] > brightness[3]
    assert "all 4 steps" in get_text(svg)
    assert [title.text for title in ElementTree.fromstring(svg).iter(f"{SVG}title")] == ["a < b"] * 4


def test_links_have_names_and_are_not_inside_an_image():
    steps = [NetworkStep("C0", "C1", 10, 2.0, "")]
    root = ElementTree.fromstring(draw_step_network(steps, DISEASES, lambda code: f'#a="1"&code={code}'))
    assert root.get("role") == "group"
    assert {link.get("href"): link.findtext(f"{SVG}title") for link in root.iter(f"{SVG}a")} == {
        '#a="1"&code=C0': "Disease (C0)",
        '#a="1"&code=C1': "Disease (C1)",
    }
    assert ElementTree.fromstring(draw_step_network(steps, DISEASES)).get("role") == "img"


def test_markup_is_escaped_and_a_truncated_name_has_a_tooltip():
    diseases = build_diseases(UNUSUAL_NAMES)
    root = ElementTree.fromstring(
        draw_cluster_diagram(build_trajectories([0, 1]), diseases, with_examples=True)
    )
    assert any("<script>alert('&')</script>" in text for text in root.itertext())
    assert [title.text for title in root.iter(f"{SVG}title")] == [UNUSUAL_NAMES[1]]


FIND_OVERFLOWING_TEXT = """() => [...document.querySelectorAll("text")].filter(text => {
  const inner = text.getBoundingClientRect();
  const isLabel = text.parentNode.matches("[text-anchor] g");
  const container = isLabel ? text.parentNode.querySelector("rect") : text.ownerSVGElement;
  const outer = container.getBoundingClientRect();
  return inner.left < outer.left || inner.right > outer.right
    || inner.top < outer.top || inner.bottom > outer.bottom;
}).map(text => text.textContent)"""


def test_text_stays_inside_its_box_in_a_browser(browser):
    diseases = build_diseases(UNUSUAL_NAMES)
    figures = [
        draw_cluster_diagram(generate_cluster(seed, 8), diseases, with_examples=True) for seed in range(6)
    ]
    figures.append(draw_step_network(generate_steps(0, 8, 20), diseases))
    with browser.new_page() as page:
        page.set_content("".join(figures))
        assert page.locator("[text-anchor] g > text").count() > 100
        assert page.evaluate(FIND_OVERFLOWING_TEXT) == []
