"""Charts of values against time."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from streamts.errors import ArgumentError
from streamts.kernels.arrays import Vector, as_vector
from streamts.operators.arguments import validate_choice
from streamts.plot.canvas import (
    BLUE,
    COLORS,
    DARK_GRAY,
    GRAY,
    LIGHT_GRAY,
    add_legend,
    prepare_axes,
    prepare_points,
)

MAX_LEGEND_ENTRIES = len(COLORS)
BACKGROUND_STYLE: dict[str, Any] = {"color": GRAY, "alpha": 0.3, "zorder": 1}


def prices(
    series: Mapping[str, tuple[Any, Any]], scale: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a line for each series. Series after the eighth are gray and have no legend entry.

    Parameters
    ----------
    series : mapping of str to tuple
        The pair (times, values) of each series, by name.
    scale : {None, "rebased", "standardised"}, default None
        The normalization of each series: none, rebased to start at 100, or z-scores.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> prices({"a": ([0, 1], [2.0, 3.0])}, scale="rebased").lines[0].get_ydata().tolist()
    [100.0, 150.0]
    """
    labels = {None: "", "rebased": "start = 100", "standardised": "standard deviations"}
    validate_choice("scale", scale, labels)
    ax, lines = prepare_axes(ax, ylabel=labels[scale]), []
    styles = itertools.chain(
        ({"color": color} for color in COLORS), itertools.repeat(BACKGROUND_STYLE)
    )
    for (name, points), style in zip(series.items(), styles, strict=False):
        if len(points) != 2:
            raise ArgumentError(f"series[{name!r}]", "a pair (times, values)", type(points))
        times, values = points
        x, y = prepare_points(ax, times, values)
        if scale == "rebased":
            if 0 in y[:1]:
                raise ValueError(f"{name!r} starts at 0, so it cannot be rebased")
            y = 100 * y / y[:1]
        elif scale == "standardised":
            y = _compute_z_scores(y, values)
        lines += ax.plot(x, y, linewidth=1.1, **style)
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 9))
    add_legend(ax, lines[:MAX_LEGEND_ENTRIES], list(series)[:MAX_LEGEND_ENTRIES])
    return ax


def returns(
    times: Any, values: Any, percent: bool = True, color: str = BLUE, ax: Axes | None = None
) -> Axes:
    """Plot returns or differences as vertical lines from zero.

    Parameters
    ----------
    times : array_like
        Timestamps or numbers for the x-axis.
    values : array_like
        The return or difference at each time.
    percent : bool, default True
        Whether to format the y-axis as percentages.
    color : str, default blue
        A matplotlib color.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> returns([0], [0.01]).lines[0].get_ydata().tolist()
    [0.0, 0.01, 0.0]
    """
    ax = prepare_axes(ax)
    x, y = prepare_points(ax, times, values)
    # One polyline that returns to zero between values is far cheaper than a line per value.
    vertices = np.column_stack([0 * y, y, 0 * y]).ravel()
    ax.plot(x.repeat(3), vertices, color=color, linewidth=0.7)
    if percent:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    return ax


def rolling_correlation(
    times: Any, corr: Any, overall: float | None = None, ax: Axes | None = None
) -> Axes:
    """Plot a rolling correlation against time.

    Parameters
    ----------
    times : array_like
        Timestamps or numbers for the x-axis.
    corr : array_like
        The correlation at each time, as from `RollingCorr`.
    overall : float, optional
        The full-sample correlation, drawn as a dashed line.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> rolling_correlation([0, 1], [0.5, 0.7], overall=0.6).get_ylabel()
    'correlation'
    """
    ax = prepare_axes(ax, ylabel="correlation")
    x, y = prepare_points(ax, times, corr)
    ax.plot(x, y, color=BLUE, linewidth=1.3)
    if overall is not None:
        ax.axhline(overall, color=DARK_GRAY, linewidth=0.8, linestyle="--")
    ax.set_ylim(-1.02 if (y < 0).any() else 0, 1.02)
    return ax


def spread(times: Any, values: Any, ax: Axes | None = None) -> Axes:
    """Plot a spread as z-scores, with the range from -2 to 2 shaded.

    Parameters
    ----------
    times : array_like
        Timestamps or numbers for the x-axis.
    values : array_like
        The spread at each time.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the chart.

    Examples
    --------
    >>> spread([0, 1], [1.0, 3.0]).lines[-1].get_ydata().tolist()
    [-1.0, 1.0]
    """
    ax = prepare_axes(ax, ylabel="standard deviations")
    x, y = prepare_points(ax, times, values)
    ax.axhspan(-2, 2, color=LIGHT_GRAY, alpha=0.6, linewidth=0)
    ax.axhline(0, color=GRAY, linewidth=0.8)
    ax.plot(x, _compute_z_scores(y, values), color=BLUE, linewidth=0.9)
    return ax


def _compute_z_scores(points: Vector, values: Any) -> Vector:
    """Standardize `points` by the mean and the sd of all `values`.

    The moments of `points` would be biased, because downsampling keeps only extremes.
    """
    values = as_vector("values", values)
    values = values[np.isfinite(values)]
    return (points - values.mean()) / (values.std() or 1.0) if values.size else points
