"""Shared chart helpers: styling, the time axis, downsampling and literal text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import NDArray

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Vector, as_vector
from streamts.operators.indexes import require_indexed_by

COLORS = "#1f66c1", "#e07b1a", "#1a9470", "#b5489a", "#6b54c6", "#c93c3c", "#2aa3bf", "#8a7a1f"
BLUE, ORANGE = COLORS[:2]
DARK_GRAY, GRAY, LIGHT_GRAY = "#1c2430", "#5d6877", "#e4e8ee"
DIVERGING_COLORMAP = LinearSegmentedColormap.from_list("diverging", [ORANGE, "white", BLUE])
FIGURE_SIZE = 7.0, 3.2
BUCKET_COUNT = 800
MAX_NAME_LENGTH = 28
NARROW_WIDTH, LEGEND_HANDLE_WIDTH, CHARACTER_WIDTH = 4.0, 0.4, 0.08  # in inches
# Without these options, matplotlib parses text between two dollar signs as mathtext.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
LABEL_STYLE: dict[str, Any] = {"color": GRAY, "fontsize": 9, **LITERAL_TEXT}


def prepare_axes(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    """Apply the common style and the labels to `ax`, or to new axes if it is None."""
    ax = ax or Figure(FIGURE_SIZE, layout="constrained").add_subplot()
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(GRAY)
    ax.tick_params(colors=GRAY, labelsize=9, left=False)
    ax.grid(axis="y", color=LIGHT_GRAY, linewidth=0.8)
    ax.set_axisbelow(True)
    ax.set_xlabel(xlabel, **LABEL_STYLE)
    ax.set_ylabel(ylabel, **LABEL_STYLE)
    return ax


def get_width(ax: Axes) -> float:
    """Return the width of `ax` in inches."""
    return float(ax.bbox.width / ax.figure.dpi)


def format_name(name: object, max_length: int = MAX_NAME_LENGTH) -> str:
    """Return `name` shortened to `max_length`, without control characters, which SVG forbids."""
    text = "".join(char if char.isprintable() else " " for char in str(name))
    half = max_length // 2
    return text if len(text) <= max_length else f"{text[: half - 1]}…{text[-half:]}"


def add_legend(ax: Axes, handles: Sequence[Artist], names: Sequence[str]) -> None:
    """Add a legend of `handles` above `ax`.

    `names` replace placeholder labels afterwards, because matplotlib omits a label that starts with
    "_".
    """
    labels = [format_name(name) for name in names]
    entry_width = LEGEND_HANDLE_WIDTH + CHARACTER_WIDTH * max(map(len, labels), default=0)
    legend_artist = ax.legend(
        handles,
        ["name"] * len(handles),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=max(1, int(get_width(ax) / entry_width)),
        handlelength=1.2,
        columnspacing=1.2,
        frameon=False,
        fontsize=9,
        borderaxespad=0,
    )
    for text, label in zip(legend_artist.get_texts(), labels, strict=True):
        text.set(text=label, color=DARK_GRAY, **LITERAL_TEXT)


def configure_time_axis(ax: Axes, times: Any) -> NDArray[Any]:
    """Configure the x-axis of `ax` for `times`, and return them as an array."""
    # numpy would convert pandas timestamps with a time zone to objects.
    if getattr(getattr(times, "dtype", None), "tz", None):
        times = getattr(times, "dt", times).tz_convert(None)
    times = np.asarray(times)
    if times.dtype.kind in "MO":
        times = times.astype("datetime64[us]")
        min_ticks, max_ticks = (3, 8) if get_width(ax) > NARROW_WIDTH else (2, 6)
        locator = AutoDateLocator(minticks=min_ticks, maxticks=max_ticks)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=False))
    ax.margins(x=0)
    return times


def prepare_points(ax: Axes, times: Any, values: Any) -> tuple[NDArray[Any], Vector]:
    """Configure the x-axis of `ax`, and return the points of a line of `values` at `times`."""
    require_indexed_by(times, {"values": values})
    return downsample_points(configure_time_axis(ax, times), values)


def downsample_points(times: NDArray[Any], values: Any) -> tuple[NDArray[Any], Vector]:
    """Return the finite points of `times` and `values`, downsampled if there are many.

    Downsampling keeps both endpoints, and the minimum and the maximum of each bucket.
    """
    values = as_vector("values", values)
    if len(times) != values.size:
        raise ArgumentError("times", f"of length {values.size:,}, like the values", len(times))
    rows = np.flatnonzero(np.isfinite(values))
    if rows.size > 2 * BUCKET_COUNT:
        bucket_size = -(-rows.size // BUCKET_COUNT)
        buckets = np.pad(rows, (0, -rows.size % bucket_size), mode="edge").reshape(-1, bucket_size)
        bucket_values, bucket_indices = values[buckets], np.arange(len(buckets))
        extremes = (
            buckets[bucket_indices, bucket_values.argmin(1)],
            buckets[bucket_indices, bucket_values.argmax(1)],
        )
        rows = np.unique(np.concatenate([rows[[0, -1]], *extremes]))
    return times[rows], values[rows]
