"""Encoding of a chart as inline SVG images, with a second layout for narrow screens."""

import base64
import io
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

HALF_SIZE, WIDE_SIZE, THIRD_SIZE = (4.8, 2.6), (10.0, 2.9), (3.5, 2.2)  # in inches
NARROW_WIDTH, MAX_NARROW_HEIGHT = 4.2, 4.6
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


class Chart(NamedTuple):
    title: str
    caption: str
    data_url: str
    narrow_data_url: str | None  # for a wide chart, whose text would be illegible if scaled down
    css_class: str


def render_chart(
    title: str, caption: str, draw: Callable[..., object], size: tuple[float, float] = HALF_SIZE
) -> Chart:
    """Render the chart that `draw(ax=...)` draws, at `size` in inches."""
    css_class = {HALF_SIZE: "half", THIRD_SIZE: "third"}.get(size, "wide")
    narrow_size = NARROW_WIDTH, min(size[1], MAX_NARROW_HEIGHT)
    narrow_data_url = _encode_svg(draw, narrow_size) if css_class == "wide" else None
    return Chart(title, caption, _encode_svg(draw, size), narrow_data_url, css_class)


def _encode_svg(draw: Callable[..., object], size: tuple[float, float]) -> str:
    figure, image = Figure(size, layout="constrained"), io.BytesIO()
    draw(ax=figure.add_subplot())
    figure.savefig(image, format="svg", dpi=150, metadata=NO_METADATA, transparent=True)
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
