"""The chart of a dynamic time warping path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamts.errors import ArgumentError
from streamts.kernels.arrays import as_floats
from streamts.plot.canvas import (
    BLUE,
    GRAY,
    LABEL_STYLE,
    LIGHT_GRAY,
    configure_time_axis,
    downsample_points,
    format_name,
    prepare_axes,
)


def dtw_path(
    path: Any,
    band: int | None = None,
    names: Sequence[str] = ("x", "y"),
    ax: Axes | None = None,
    *,
    times: Any = None,
    step: float = 1,
    unit: str = "rows",
) -> Axes:
    """Plot a warping path's index pairs (i, j) as the offset j - i against i.

    The diagonal is horizontal, because the band of a long series would otherwise be too narrow to
    see.

    Parameters
    ----------
    path : array_like
        The index pairs, with shape (n, 2), as in the second result of `streamts.dtw_path`.
    band : int, optional
        The radius of the warping band to shade.
    names : sequence of str, default ("x", "y")
        The names of the two series.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.
    times : array_like, optional
        The timestamp of each row of the first series, for the x-axis.
    step : float, default 1
        The length of one row, in `unit`.
    unit : str, default "rows"
        The unit of the offset axis.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> dtw_path([[0, 0], [1, 2], [2, 2]], band=1).get_xlabel()
    'row of x'
    """
    path, first_name = as_floats("path", path).astype(np.int64), format_name(names[0])
    if path.ndim != 2 or path.shape[1] != 2:
        raise ArgumentError("path", "of shape (n, 2)", path.shape)
    if times is not None and len(times) < (row_count := path[:, 0].max(initial=-1) + 1):
        raise ArgumentError("times", f"of length {row_count:,}, like the first series", len(times))
    xlabel = f"row of {first_name}" if times is None else ""
    ax = prepare_axes(ax, xlabel, f"offset ({unit})")
    ax.set_title(f"↑ {first_name} leads", loc="left", **LABEL_STYLE)
    x = path[:, 0] if times is None else configure_time_axis(ax, times)[path[:, 0]]
    if band is not None:
        ax.axhspan(-band * step, band * step, color=LIGHT_GRAY, alpha=0.6, linewidth=0)
    ax.axhline(0, color=GRAY, linewidth=0.8)
    ax.plot(*downsample_points(x, (path[:, 1] - path[:, 0]) * step), color=BLUE, linewidth=1.1)
    ax.margins(x=0)
    return ax
