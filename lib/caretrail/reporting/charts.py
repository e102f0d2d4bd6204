"""Matplotlib charts as SVG, in one style. pyplot is not used, so a notebook's figures are unaffected."""

import io
from collections.abc import Callable

from matplotlib import style
from matplotlib.figure import Figure

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "caretrail",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a94a0",
    "axes.axisbelow": True,
    "grid.color": "#e4e8ec",
    "legend.frameon": False,
}


def render_chart(draw_figure: Callable[[Figure], None], width_inches: float, height_inches: float) -> str:
    """Call `draw_figure` on a new figure, and return the figure as an `<svg>` element."""
    buffer = io.StringIO()
    with style.context(["default", _STYLE]):
        figure = Figure((width_inches, height_inches), layout="constrained")
        draw_figure(figure)
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    document = buffer.getvalue()
    return document[document.index("<svg") :]
