"""Colours and markup for figures that are written directly as SVG. Lengths are in pixels."""

from collections.abc import Mapping
from html import escape

from caretrail.errors import InputError

PALETTE = """
    #8fbf5a #c66aa8 #e9b93f #a8674f #9a86d1 #4fb3c4 #e2685f #5b93d6 #ee9a4d #56b28a #f09fbd
    #c9a77c #7f9a48 #b6c3e8 #d8cf6a #9aa5b1 #7a6fa8 #8ed0bd #cf8585 #6d8b9c #bcd48a #d4b3dd
""".split()
DISTINCT_COLOURS = [PALETTE[index] for index in (7, 8, 0, 1, 5, 6, 4, 2, 3, 9, 10, 12)]
"""Colours for series that are distinguished by colour alone."""
POOLED_COLOUR = "#d5dae0"


class Svg(str):
    """SVG markup that a notebook displays as an image."""

    def _repr_svg_(self) -> str:
        return str(self)


def get_figure(name: str, figures: Mapping[str, str]) -> Svg:
    if name not in figures:
        raise InputError(f"There is no figure {name!r}. Available figures: {', '.join(figures) or 'none'}.")
    return Svg(figures[name])


def _escape_text(content: str) -> str:
    """Escape markup, and replace unprintable characters, most of which XML cannot represent, with spaces."""
    if not content.isprintable():
        content = "".join(character if character.isprintable() else " " for character in content)
    return escape(content)


def _format_attribute(name: str, value: object) -> str:
    formatted = f"{value:.1f}" if isinstance(value, float) else _escape_text(str(value))
    return f' {name.replace("_", "-")}="{formatted}"'


def render_element(tag: str, markup: str = "", /, *, tooltip: str = "", **attributes: object) -> str:
    """Return an element that contains `markup`, unescaped. Underscores in attribute names become hyphens."""
    formatted = "".join(_format_attribute(name, value) for name, value in attributes.items())
    title = f"<title>{_escape_text(tooltip)}</title>" if tooltip else ""
    return f"<{tag}{formatted}>{title}{markup}</{tag}>"


def render_text(x: float, y: float, content: str, **attributes: object) -> str:
    return render_element("text", _escape_text(content), tooltip="", x=x, y=y, **attributes)


def truncate_text(content: str, max_length: int) -> str:
    return content if len(content) <= max_length else content[: max_length - 1].rstrip() + "…"


def render_svg(
    width: float, height: float, aria_label: str, elements: list[str], *, has_links: bool = False
) -> Svg:
    """Return the root `<svg>` element. A narrow page scales it down to 75%, and scrolls it beyond that."""
    background = render_element("rect", width="100%", height="100%", fill="#fff")
    return Svg(
        render_element(
            "svg",
            background + "".join(elements),
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width:.0f} {height:.0f}",
            style=f"min-width:{0.75 * width:.0f}px;max-width:{width:.0f}px;margin:0",
            role="group" if has_links else "img",  # an image has no accessible children
            aria_label=aria_label,
            font_family="system-ui, sans-serif",
            font_size=12,
            fill="#1d2733",
        )
    )
