"""The flow chart of a cluster-trajectory, as in Figure 5 of Lambert et al. It wraps into bands of ages."""

from collections import defaultdict
from functools import partial

from caretrail.analyses.tracking.cohort.panel import NO_PRESCRIPTION
from caretrail.analyses.tracking.report.clusters import Cluster, format_shares, list_clusters
from caretrail.analyses.tracking.report.released import ReleasedTracking
from caretrail.reporting.column_kinds import Percentage
from caretrail.reporting.released_figure import ReleasedFigure, release_figure
from caretrail.reporting.svg import POOLED_COLOUR, render_element, render_svg, render_text, truncate_text

MAX_BOXES_PER_AGE = 5
_AGES_PER_BAND = 6
_BOX_WIDTH = 132
_BOX_GAP = 12
_COLUMN_WIDTH = 189
_LINE_HEIGHT = 15
_GREY = "#566270"
_Point = tuple[float, float]


def _list_box_lines(cluster: Cluster) -> list[tuple[str, str, str]]:
    """Return each line's left text, right text and colour."""
    lines = [(drug.name, drug.percent, "#1d2733") for drug in cluster.drugs]
    if cluster.number == NO_PRESCRIPTION:
        lines.append(("No prescription", "", _GREY))
    lines += [(illness.code, illness.percent, _GREY) for illness in cluster.illnesses]
    if cluster.men:
        lines.append(("Men", cluster.men, _GREY))
    return lines


def _render_box(x: float, y: float, height: float, cluster: Cluster, colour: str) -> str:
    tooltip = format_shares(cluster.drugs + cluster.illnesses)
    render_rectangle = partial(render_element, "rect", x=x, y=y, width=_BOX_WIDTH)
    left = x + 6
    right = x + _BOX_WIDTH - 6
    elements = [
        render_rectangle(height=height, rx=4, fill="#fff", stroke=colour, stroke_width=1.5),
        render_rectangle(height=20, rx=4, fill=colour, fill_opacity=0.45),
        render_text(left, y + 14, f"{cluster.age}.{cluster.number}", font_weight=600),
        render_text(right, y + 14, f"n = {cluster.patient_count:,}", text_anchor="end", font_size=11),
    ]
    for index, (name, value, fill) in enumerate(_list_box_lines(cluster)):
        baseline = y + 34 + _LINE_HEIGHT * index
        max_length = (18 if name[1:].islower() else 15) - len(value)  # Capital letters are wider.
        elements.append(render_text(left, baseline, truncate_text(name, max_length), fill=fill, font_size=11))
        elements.append(render_text(right, baseline, value, fill=fill, text_anchor="end", font_size=11))
    return render_element("g", "".join(elements), tooltip=tooltip)


def _render_arrow(source: _Point, target: _Point, box_height: float, count: int, max_count: int) -> list[str]:
    """Render a link between the boxes whose top left corners are `source` and `target`."""
    x0 = source[0] + _BOX_WIDTH
    y0 = source[1] + box_height / 2
    x1 = target[0]
    # Arrows from above and from below end apart, so that their heads do not overlap.
    direction = (source[1] > target[1]) - (source[1] < target[1])
    y1 = target[1] + box_height / 2 + direction * box_height / 4
    curve = f"M{x0:.0f} {y0:.0f}C{x0 + 44:.0f} {y0:.0f} {x1 - 26:.0f} {y1:.0f} {x1 - 8:.0f} {y1:.0f}"
    width = 1 + 5 * count / max_count
    elements = [
        render_element("path", d=curve, fill="none", stroke=_GREY, stroke_width=width, stroke_opacity=0.8),
        render_element("path", d=f"M{x1 - 9:.0f} {y1 - 6:.0f}l9 6l-9 6z", fill=_GREY),
    ]
    style = {"font_size": 10.5, "stroke": "#fff", "stroke_width": 3, "paint_order": "stroke"}
    elements.append(render_text(x0 + 3, y0 + 16, f"{count:,}", **style))
    return elements


def _render_legend(colours: dict[str, str], width: float, top: float) -> tuple[list[str], float]:
    """Return the elements of a legend of colours by label, and the y of its lower edge."""
    elements = []
    x = 10
    for name, colour in colours.items():
        label = truncate_text(name, 34)
        if x + 18 + 7 * len(label) > width:
            x = 10
            top += 20
        style = {"fill": colour, "fill_opacity": 0.45, "stroke": colour}
        elements.append(render_element("rect", tooltip="", x=x, y=top, width=12, height=12, **style))
        elements.append(render_text(x + 17, top + 10, label))
        x += 32 + 7 * len(label)
    return elements, top + 22


def draw_flow_chart(released: ReleasedTracking, name: str, drug_colours: dict[str, str]) -> ReleasedFigure:
    boxes = list_clusters(released.clusters.filter_rows(trajectory=name))
    columns: dict[int, list[Cluster]] = defaultdict(list)
    for cluster in boxes:
        columns[cluster.age].append(cluster)
    links = released.links.filter_rows(trajectory=name).values[["age", "cluster", "next_cluster", "patients"]]
    max_count = int(links["patients"].max())
    first_age, last_age = min(columns), max(columns)
    box_height = 26 + _LINE_HEIGHT * max(len(_list_box_lines(box)) for box in boxes)
    width = max(_COLUMN_WIDTH * min(last_age - first_age, _AGES_PER_BAND - 1) + _BOX_WIDTH + 20, 620)
    top_drugs = {cluster.top_drug for cluster in boxes}
    legend = {drug: colour for drug, colour in drug_colours.items() if drug in top_drugs}
    if top_drugs - set(legend):
        legend["Another drug, or none"] = POOLED_COLOUR
    elements, top = _render_legend(legend, width, 2)
    # A band repeats the last age of the previous one, so that every link lies within a band.
    for start_age in range(first_age, max(last_age, first_age + 1), _AGES_PER_BAND - 1):
        corners = {}
        band_bottom = 0.0
        for age in range(start_age, min(start_age + _AGES_PER_BAND, last_age + 1)):
            x = 10.0 + _COLUMN_WIDTH * (age - start_age)
            clusters = sorted(columns[age], key=lambda box: box.number != NO_PRESCRIPTION)[:MAX_BOXES_PER_AGE]
            for index, cluster in enumerate(clusters):
                y = top + index * (box_height + _BOX_GAP)
                corners[age, cluster.number] = (x, y)
                colour = drug_colours.get(cluster.top_drug, POOLED_COLOUR)
                elements.append(_render_box(x, y, box_height, cluster, colour))
            bottom = top + len(clusters) * (box_height + _BOX_GAP)
            band_bottom = max(band_bottom, bottom)
            if omitted_count := len(columns[age]) - len(clusters):
                note = f"and {omitted_count} smaller"
                elements.append(render_text(x + 6, bottom + 2, note, fill=_GREY, font_size=11))
        for age, source, target, count in links.to_numpy():
            if (start := corners.get((age, source))) and (end := corners.get((age + 1, target))):
                elements += _render_arrow(start, end, box_height, int(count), max_count)
        top = band_bottom + 24
        if start_age + _AGES_PER_BAND <= last_age:
            separator = f"M10 {top - 12:.0f}H{width - 10}"
            elements.append(render_element("path", d=separator, stroke="#c3ccd5", stroke_dasharray="3 4"))
    (trajectory,) = released.trajectories.filter_rows(trajectory=name)
    title = f"Cluster-trajectory {name}"
    subtitle = (
        f"{trajectory['patients']} patients. A box is a cluster, named {released.axis.noun}.number and "
        "coloured by its most frequent drug. An arrow gives the patients who move to its most frequent "
        "destination."
    )
    if any(box.number == NO_PRESCRIPTION for box in boxes):
        subtitle += " A box of no prescription has all such patients of the cohort, and is not in the total."
    svg = render_svg(width, top - 16, title, elements)
    return release_figure(svg, Percentage, released.policy, title=title, subtitle=subtitle)
